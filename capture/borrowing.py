"""Playing in a user's own environment, and leaving it as it was, even in mid-episode.

The very objects are played and not copies, since a policy may read them.
"""

import copy
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from ..core.heap import Generator, Heap
from ..core.randomness import GeneratorStates
from ..envs.batch import Batch
from ..envs.simulators.base import watched_by
from ..envs.single import GameEnv
from .state.sandbox import Sandbox
from .workers import worker_copies
from .wrappers.stack import Role, Stack, library_stepper, role_of
from .wrappers.vector_mappings import MONITORS, inner_of, parts_of, vector_stepper

# These recorders go on counting, since a policy may read them. The others are stepped past.
_COUNTING = {"Monitor", "VecMonitor", "RecordEpisodeStatistics", "DictInfoToList", "VectorWrapper"}
_STEPPING = ("reset", "step", "step_async", "step_wait")
_MEANWHILE: dict[str, Any] = {
    "results_writer": None,  # a monitor's file
    "allow_early_resets": True,
    "_update_running_mean": False,
}


def has_workers(env: Any) -> bool:
    """Whether it is a vector whose environments are in other processes."""
    layers, members = parts_of(env)
    return not members and "_batch" not in vars(layers[-1])


def own_simulators(env: Any) -> list[Any]:
    """Those of our own games, wherever they lie in `env`. Of other processes', copies."""
    layers, members = parts_of(env)
    if layers and "_batch" in vars(layers[-1]):
        return [layers[-1]._batch.simulator]
    bares = [Stack(each).bare for each in members or worker_copies(layers[-1])]
    return [each._simulator for each in bares if isinstance(each, GameEnv)]


@contextmanager
def fields_replaced(thing: Any, **fields: Any) -> Iterator[None]:
    """Give `thing` these attributes meanwhile, and afterwards just those that it had."""
    own, saved = vars(thing), dict(vars(thing))
    own.update(fields)
    try:
        yield
    finally:
        own.clear()
        own.update(saved)


def _spare_arrays(thing: Any) -> dict[str, Any]:
    listed = vars(thing).items()
    return {name: copy.copy(each) for name, each in listed if isinstance(each, np.ndarray | list)}


def _spare_simulator(simulator: Any) -> Any:
    """A new one, whose episodes begin at the real start."""
    return type(simulator)(simulator.problem, simulator.count)


def _changes(layer: Any) -> dict[str, Any]:
    """What an environment or a wrapper needs in order to write nothing and learn nothing."""
    own = vars(layer)
    changes = {name: value for name, value in _MEANWHILE.items() if name in own}
    if "ret_rms" in own:
        changes |= {"training": False, "norm_reward": False}
    if own.get("render_mode") == "human":
        changes["render_mode"] = None
    if isinstance(layer, GameEnv):
        changes |= {"_simulator": _spare_simulator(layer._simulator), "_seeded_by": None}
    elif "_batch" in own:
        changes |= _spare_arrays(layer)
    if isinstance(layer, gym.Wrapper):
        inner, name, records = layer.env, library_stepper(layer), role_of(layer) is Role.RECORDS
    else:
        inner = inner_of(layer)
        name = inner and vector_stepper(layer)
        records = name in MONITORS
    if records and name not in _COUNTING:
        changes |= {each: _Forward(inner, each) for each in _STEPPING if hasattr(type(layer), each)}
    return changes


class _Forward:
    """A method of the environment inside a recorder, as it is when it is called."""

    def __init__(self, inner: Any, name: str) -> None:
        self._inner, self._name = inner, name

    def __call__(self, *args: Any, **options: Any) -> Any:
        return getattr(self._inner, self._name)(*args, **options)


class Loan:
    """An environment on loan. Generators that are made meanwhile get its seeds, in order."""

    def __init__(self, env: Any, seed: int) -> None:
        self.last_seed = seed
        self.vectors, members = ([], []) if env is None else parts_of(env)
        self._singles = [layer for each in members for layer in Stack(each).layers]
        self.batches = [each._batch for each in self.vectors[-1:] if "_batch" in vars(each)]
        # What other processes hold cannot be put back, so neither are the wrappers around them.
        is_here = env is not None and not has_workers(env)
        self._rig = Sandbox([*self._singles, *self.vectors] if is_here else [gym.Env()])
        self.heap: Heap = self._rig.heap

    def _next_seed(self) -> int:
        self.last_seed += 1
        return self.last_seed % 2**32

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Meanwhile all is seeded, nothing is printed or recorded, and statistics stand still."""
        held = (each for each in self.heap.objects if issubclass(type(each), gym.Env))
        layers = {id(each): each for each in (*self._singles, *held, *self.vectors)}.values()
        changes = [(layer, _changes(layer)) for layer in layers]
        for batch in self.batches:
            spare = {"simulator": _spare_simulator(batch.simulator)}
            changes.append((batch, _spare_arrays(batch) | spare))
        with watched_by(None), self._rig.playing(self._next_seed), ExitStack() as stack:
            for layer, fields in changes:
                if fields:
                    stack.enter_context(fields_replaced(layer, **fields))
            yield


class Sources:
    """Some sources of random numbers: generators, and the streams of our own games."""

    def __init__(self, things: Iterable[Any], loan: Loan) -> None:
        """`things` may hold anything else as well."""
        self.loan, self.generators, self.simulators = loan, [], []
        torchs = getattr(sys.modules.get("torch"), "Generator", ())
        for each in {id(each): each for each in things}.values():
            kind = type(each)
            if issubclass(kind, (Generator, torchs)):
                self.generators.append(each)
            elif issubclass(kind, GameEnv):
                self.simulators.append(each._simulator)
            elif kind is Batch:
                self.simulators.append(each.simulator)


class Draws:
    """Where those sources and the global generators stand now."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self._seed = sources, sources.loan.last_seed
        self._states = GeneratorStates(sources.generators)
        self._streams = [each.streams.copy() for each in sources.simulators]

    def restore(self) -> None:
        self._states.restore()
        self._sources.loan.last_seed = self._seed
        for simulator, streams in zip(self._sources.simulators, self._streams, strict=True):
            simulator.streams[:] = streams
