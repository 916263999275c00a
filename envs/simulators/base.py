"""Many episodes of one problem at once, each with its own random stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import gymnasium as gym
import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, probability, whole
from ...core.jit import SIGNED, lean
from ...exact.actions import DiscreteActions
from ...exact.presentation import Presentation
from ...exact.problem import Problem
from ...games.base import State as Coordinates
from .streams import uniforms

Envs: TypeAlias = Array | list[int] | slice  # which of a simulator's episodes
ALL = slice(None)


def stream_from(rng: np.random.Generator) -> int:
    """Draw the first state of a random stream."""
    return int(rng.integers(2**64, dtype=np.uint64))


@lean
def _are_indices(actions: Array, count: int) -> bool:
    """Return whether every action is in range(count)."""
    outside = 0
    for i in range(len(actions)):
        outside |= SIGNED(actions[i]) | (count - 1 - SIGNED(actions[i]))
    return outside >= 0


@lean
def _are_within_one(actions: Array) -> bool:
    """Return whether every action is a number from -1 to 1."""
    inside = 0
    for i in range(len(actions)):
        inside += SIGNED(abs(actions[i]) <= 1)
    return inside == len(actions)


class State(NamedTuple):
    """All that decides how an episode goes on, but for its random numbers.

    Attributes:
        row: the state's row in a table, or -1.
        owed: what was earned before the first decision, and is paid with the first step.
    """

    coordinates: Coordinates
    row: int = -1
    owed: float = 0.0
    is_over: bool = False


class Onlooker(Protocol):
    """An observer of every simulator's play, which changes none of it."""

    def restart(self, simulator: "Simulator", where: Array) -> None:
        """Note that these episodes have just been reset."""

    def cut(self, simulator: "Simulator", where: Array) -> None:
        """Note that these episodes have met their environment's own time limit."""

    def step(self, simulator: "Simulator", actions: Array, restart: Array) -> tuple[Array, Array]:
        """Take the step with `simulator.advance`, and return what that gives."""


@contextmanager
def watched_by(onlooker: Onlooker | None) -> Iterator[None]:
    """Set the whole process's onlooker meanwhile. None is for play that only scores or checks."""
    before, Simulator.onlooker = Simulator.onlooker, onlooker
    try:
        yield
    finally:
        Simulator.onlooker = before


class Simulator:
    """Many episodes of one problem. A subclass gives the methods that raise `NotImplementedError`.

    Attributes:
        truncates: whether the rules themselves can cut an episode short.
        streams: by episode, the state of its random stream.
        started: whether there has been a reset.
    """

    truncates = False
    onlooker: ClassVar[Onlooker | None] = None

    def __init__(self, problem: Problem, count: int, random_starts: float = 0.0) -> None:
        self.problem, self.count = problem, whole("The number of environments", count, 1, 10**8)
        self.set_random_starts(random_starts)
        self.streams: Array = np.zeros(self.count, np.uint64)
        self.started = False
        self._nobody = np.zeros(self.count, dtype=bool)
        self.seed(None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def fresh(self) -> "Simulator":
        """Return a new simulator like this one, whose episodes all begin at the real start."""
        return type(self)(self.problem, self.count)

    def set_random_starts(self, share: float) -> None:
        """Set the share of episodes that begin at a random state."""
        self.random_starts = probability("random_starts", share)
        vars(self).pop("_tables", None)

    def seed(self, seed: int | Sequence[int | None] | None) -> None:
        """Seed unrelated streams from one integer, or from a list each as a single env would be."""
        if seed is None or isinstance(seed, int | np.integer):
            entropy = None if seed is None else whole("seed", seed, 0, 2**200)
            self.streams = np.random.SeedSequence(entropy).generate_state(self.count, np.uint64)
            return
        if not isinstance(seed, Sequence | np.ndarray) or len(seed) != self.count:
            raise InputError(f"seed is {seed!r}. Give one integer, or a list of {self.count}.")
        for i, each in enumerate(seed):
            if each is not None:
                self.streams[i] = stream_from(np.random.default_rng(whole("seed", each, 0, 2**200)))

    def draw(self, envs: Array) -> Array:
        """Return a uniform number from the stream of each listed episode."""
        out = np.empty(len(envs))
        uniforms(self.streams, envs, out)
        return out

    def reset(self, where: Array | None = None, options: dict[str, Any] | None = None) -> None:
        """Start new episodes where `where` says, or everywhere; at `options["state"]` if given."""
        if where is None:
            where = ~self._nobody
        elif not where.all():
            self.require_started()
        if options and "state" in options:
            self._place(where, Presentation(self.problem).read_state(options["state"]))
        else:
            self._start(where)
        self.started = True
        if self.onlooker is not None:
            self.onlooker.restart(self, where)

    def require_started(self) -> None:
        if not self.started:
            raise gym.error.ResetNeeded("No episode has started. Call reset() first.")

    def step(self, actions: object, restart: Array | None = None) -> tuple[Array, Array]:
        """Return rewards and terminations. Where `restart` says, a new episode starts instead."""
        self.require_started()
        restart = self._nobody if restart is None else restart
        if self.onlooker is not None:
            return self.onlooker.step(self, self._checked(actions, restart), restart)
        return self._step(self._checked(actions, restart), restart)

    def advance(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        """Take the step that an onlooker was shown, and return its rewards and terminations."""
        return self._step(actions, restart)

    def _checked(self, given: object, skip: Array) -> Array:
        """Return the actions as a flat array, if all but those to `skip` are in the space."""
        try:
            actions = np.asarray(given)
        except ValueError:
            actions = np.array(None)
        space = self.problem.action_space
        kinds = "iu" if isinstance(space, DiscreteActions) else "iuf"
        if actions.dtype.kind not in kinds or actions.shape not in ((self.count,), (self.count, 1)):
            what = repr(given) if actions.size < 9 else f"{actions.dtype} of shape {actions.shape}"
            raise InputError(
                f"The actions given, {what}, are outside the action space. Give {space}, one for "
                f"each of the {self.count} environment(s)."
            )
        if isinstance(space, DiscreteActions):
            actions = actions.ravel().astype(np.int64, copy=not actions.flags.writeable)
            if _are_indices(actions, space.n):
                return actions
            sound = skip | ((actions >= 0) & (actions < space.n))
        else:
            actions = actions.ravel().astype(np.float64)
            if _are_within_one(actions):
                return actions
            sound = skip | (np.abs(actions) <= 1)
        if not sound.all():
            wrong = sound.argmin()
            where = f" of environment {wrong}" if self.count > 1 else ""
            raise InputError(
                f"The action {actions[wrong]}{where} is outside the action space. Actions are"
                f" {space}."
            )
        return np.where(skip, 0, actions)

    def observe(self, envs: Envs = ALL) -> Array:
        """Return the observations, as a vector environment batches them."""
        return self.problem.game.observe(self.states(envs))

    def observe_each(self, envs: Envs = ALL) -> Any:
        """Return the observations as a sequence with one for each episode."""
        return self.observe(envs)

    def truncated(self) -> Array:
        """Return which of the episodes that are over were cut short by the rules."""
        return self._nobody

    def masks(self) -> Array:
        """Return (episodes, actions) the action masks."""
        return self.problem.game.legal(self.states())

    def states(self, envs: Envs = ALL) -> Array:
        """Return (coordinates, episodes) the states."""
        raise NotImplementedError

    def decided(self) -> Array:
        """Return which games are over, as one can be before the first decision."""
        raise NotImplementedError

    def state_at(self, coordinates: Array) -> State:
        """Return the `State` with these coordinates, which is over if no decision is left there."""
        raise NotImplementedError

    def saved(self) -> State:
        """Return the first episode's `State`."""
        self.require_started()
        return self.state_at(self.states()[:, 0])

    def restore(self, state: State) -> bool:
        """Put every episode in `state`, and return whether that is a state of this problem."""
        raise NotImplementedError

    def tour(self, states: Array) -> Iterator[int]:
        """Stand in each of `states` in turn. Only for a throwaway copy of a single simulator."""
        raise NotImplementedError

    def _start(self, where: Array) -> None:
        """Draw a start for the episodes that `where` picks."""
        raise NotImplementedError

    def _place(self, where: Array, state: Coordinates) -> None:
        """Put the episodes that `where` picks in one state."""
        raise NotImplementedError

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        """Do the work of `step`, for checked actions."""
        raise NotImplementedError
