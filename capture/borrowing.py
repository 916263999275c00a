"""Playing in a user's own environment, and leaving it as it was, even in mid-episode.

The very objects are played and not copies, since a policy may read them.
"""

import copy
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.heap import Generator, Heap
from ..core.loaded import loaded
from ..core.randomness import GeneratorStates
from ..core.undo import undoing
from ..envs.batch import Batch, batch_of
from ..envs.simulators.base import Simulator, watched_by
from ..envs.single import SEEDED_BY_FIELD, SIMULATOR_FIELD, GameEnv, simulator_of
from .calls.driver import explaining
from .state.sandbox import Sandbox
from .workers import worker_copies
from .wrappers.recorders import Fields, frozen, silenced, stepped_past
from .wrappers.roles import Role, is_monitor, role_of
from .wrappers.stack import Stack, VectorStack


def own_simulators(env: object) -> list[Simulator]:
    """Return the simulators of our own games in `env`; copies of those in other processes."""
    stack = VectorStack(env)
    if stack.batch is not None:
        return [stack.batch.simulator]
    bares = [Stack(each).bare for each in stack.members or worker_copies(stack.vector)]
    return [simulator_of(each) for each in bares if isinstance(each, GameEnv)]


@contextmanager
def fields_replaced(thing: object, **fields: object) -> Iterator[None]:
    """Give `thing` these attributes meanwhile, and afterwards just those that it had."""
    own, saved = vars(thing), dict(vars(thing))
    with undoing(partial(own.update, saved), own.clear):
        own.update(fields)
        yield


def _spare_arrays(thing: object) -> Fields:
    listed = vars(thing).items()
    return {name: copy.copy(each) for name, each in listed if isinstance(each, np.ndarray | list)}


def _while_lent(layer: object) -> Fields:
    """Return what an environment or a wrapper needs in order to write nothing and learn nothing."""
    fields = silenced(layer) | frozen(layer)
    if "training" in fields:  # a `VecNormalize`, whose scaling of rewards is seen through
        fields["norm_reward"] = False
    if isinstance(layer, GameEnv):
        fields |= {SIMULATOR_FIELD: simulator_of(layer).fresh(), SEEDED_BY_FIELD: None}
    elif batch_of(layer) is not None:
        fields |= _spare_arrays(layer)
    elif role_of(layer) is Role.RECORDS and not is_monitor(layer):  # a policy may read its counts
        fields |= stepped_past(layer)
    return fields


class Loan:
    """An environment on loan, or None. Generators that are made meanwhile get its seeds, in order.

    Attributes:
        heap: all that the environment holds.
        batches: what plays its episodes, if it is one of our vectors.
    """

    def __init__(self, env: object, seed: int) -> None:
        stack, self.last_seed = VectorStack(gym.Env() if env is None else env), seed
        self._layers = [*stack.member_layers, *stack.vectors]
        self.batches = [] if stack.batch is None else [stack.batch]
        # What other processes hold cannot be put back, so neither are the wrappers around them.
        self._sandbox = Sandbox([gym.Env()] if stack.has_workers else self._layers)
        self.heap: Heap = self._sandbox.heap

    def _next_seed(self) -> int:
        self.last_seed += 1
        return self.last_seed % 2**32

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Seed everything, print and record nothing, and hold statistics still, meanwhile."""
        held = (each for each in self.heap.objects if issubclass(type(each), gym.Env))
        layers = {id(each): each for each in (*self._layers, *held)}.values()
        changes = [(layer, _while_lent(layer)) for layer in layers]
        for batch in self.batches:
            changes.append((batch, _spare_arrays(batch) | {"simulator": batch.simulator.fresh()}))
        playing = self._sandbox.playing(self._next_seed)
        with explaining("The environment"), watched_by(None), playing, ExitStack() as stack:
            for layer, fields in changes:
                if fields:
                    stack.enter_context(fields_replaced(layer, **fields))
            yield


class RandomSources:
    """The sources of random numbers among `things`: generators, and our own games' simulators."""

    def __init__(self, things: Iterable[Any], loan: Loan) -> None:
        self.loan, self.generators, self.simulators = loan, [], []
        generator_kinds = Generator, loaded("torch", "Generator")
        for each in {id(each): each for each in things}.values():
            kind = type(each)
            if issubclass(kind, generator_kinds):
                self.generators.append(each)
            elif issubclass(kind, GameEnv):
                self.simulators.append(simulator_of(each))
            elif kind is Batch:
                self.simulators.append(each.simulator)


class RandomStates:
    """The states of some `RandomSources` and of the global generators, as they are now."""

    def __init__(self, sources: RandomSources) -> None:
        self._sources, self._seed = sources, sources.loan.last_seed
        self._states = GeneratorStates(sources.generators)
        self._streams = [each.streams.copy() for each in sources.simulators]

    def restore(self) -> None:
        """Put them all back, so that the same numbers are drawn again."""
        self._states.restore()
        self._sources.loan.last_seed = self._seed
        for simulator, streams in zip(self._sources.simulators, self._streams, strict=True):
            simulator.streams[:] = streams
