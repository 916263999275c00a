"""Many episodes of one problem at once. Every kind of environment is a thin face on this."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from ...core.arrays import Lookup
from ...core.checks import InputError, probability, whole
from ...core.limits import endless_play
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from ...games.base import Array
from . import kernels as sampling


def stream_from(generator: np.random.Generator) -> int:
    return int(generator.integers(2**64, dtype=np.uint64))


class Simulator:
    """Subclasses give `_start`, `_place`, `_step` and `states`."""

    def __init__(self, problem: Problem, count: int, random_starts: float = 0.0) -> None:
        self.problem, self.count = problem, whole("The number of environments", count, 1, 10**8)
        self.random_starts = probability("random_starts", random_starts)
        self.streams: Array = np.zeros(self.count, np.uint64)
        self.started = False
        self._nobody = np.zeros(self.count, dtype=bool)
        self.seed(None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def seed(self, seed: int | Sequence[int | None] | None) -> None:
        """One integer gives unrelated streams. A list gives each what a single env would have."""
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
        return sampling.uniforms(self.streams, envs)

    def reset(self, where: Array | None = None, options: dict[str, Any] | None = None) -> None:
        if where is None:
            where = ~self._nobody
        elif not where.all():
            self.require_started()
        if options and "state" in options:
            self._place(where, self.problem.game.read_state(options["state"]))
        else:
            self._start(where)
        self.started = True

    def require_started(self) -> None:
        if not self.started:
            raise gym.error.ResetNeeded("No episode has started. Call reset() first.")

    def step(self, actions: Any, restart: Array | None = None) -> tuple[Array, Array]:
        """Rewards and terminations. Where `restart` says, a new episode starts instead."""
        self.require_started()
        restart = self._nobody if restart is None else restart
        return self._step(self._checked(actions, restart), restart)

    def _checked(self, given: Any, skip: Array) -> Array:
        choices = len(self.problem.actions)
        try:
            actions = np.asarray(given)
        except ValueError:
            actions = np.array(None)
        kinds, shapes = "iu" if choices else "iuf", ((self.count,), (self.count, 1))
        space = f"integers from 0 to {choices - 1}" if choices else "numbers from -1 to 1"
        if actions.dtype.kind not in kinds or actions.shape not in shapes:
            what = repr(given) if actions.size < 9 else f"{actions.dtype} of shape {actions.shape}"
            raise InputError(
                f"The actions given, {what}, are outside the action space. Give {space}, one for "
                f"each of the {self.count} environment(s)."
            )
        if choices:
            actions = np.ascontiguousarray(actions.reshape(-1), dtype=np.int64)
            wrong = sampling.first_outside(actions, skip, choices)
        else:
            actions = actions.reshape(-1).astype(np.float64)
            sound = skip | (np.abs(actions) <= 1)
            wrong = -1 if sound.all() else int(sound.argmin())
        if wrong >= 0:
            where = f" of environment {wrong}" if self.count > 1 else ""
            raise InputError(
                f"The action {actions[wrong]}{where} is outside the action space. Actions are"
                f" {space}."
            )
        return actions

    def observe(self, envs: Array | slice = slice(None)) -> Array:
        return self.problem.game.observe(self.states(envs))

    def masks(self) -> Array:
        return np.ones((self.count, len(self.problem.actions)), dtype=bool)

    def states(self, envs: Array | slice = slice(None)) -> Array:
        raise NotImplementedError

    def decided(self) -> Array:
        """Which games are over, as one can be before the first decision."""
        return self._nobody

    def tour(self, states: Array) -> Iterator[int]:
        """Stand in each of `states` in turn. Only for a throwaway copy of a single simulator."""
        raise NotImplementedError

    def _start(self, where: Array) -> None:
        raise NotImplementedError

    def _place(self, where: Array, state: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        raise NotImplementedError


class _Tables:
    """What table simulators of one problem share. Arrays are by row, finals included."""

    def __init__(self, problem: TableProblem, random_starts: float) -> None:
        starts = None
        if random_starts:
            starts = problem.game.practice(problem.states)
            starts = random_starts * starts / starts.sum()
        drawn = sampling.sampler(problem.table, starts)
        self.arrays = drawn.span, drawn.entry, drawn.other, drawn.pay, drawn.sizes
        self.states = np.concatenate([problem.states, problem.final_states], axis=1)
        last = problem.game.observe(problem.final_states)
        self.observations = np.concatenate(
            [problem.observations, last], dtype=problem.observations.dtype
        )
        self.masks = np.concatenate(
            [problem.legal, np.ones((len(last), len(problem.actions)), bool)]
        )


_shared: WeakKeyDictionary[Problem, dict[float, _Tables]] = WeakKeyDictionary()


class TableSimulator(Simulator):
    problem: TableProblem

    def __init__(self, problem: TableProblem, count: int, random_starts: float = 0.0) -> None:
        super().__init__(problem, count, random_starts)
        self.rows, self._owed = np.zeros(self.count, np.int64), np.zeros(self.count)

    @cached_property
    def _tables(self) -> _Tables:
        made = _shared.setdefault(self.problem, {})
        if self.random_starts not in made:
            made[self.random_starts] = _Tables(self.problem, self.random_starts)
        return made[self.random_starts]

    def _advance(self, actions: Array, restart: Array, others_step: bool) -> tuple[Array, Array]:
        reward, done = np.zeros(self.count), np.empty(self.count, dtype=bool)
        if not sampling.advance(
            *self._tables.arrays, actions, restart, others_step,
            self.streams, self.rows, self._owed, reward, done,
        ):  # fmt: skip
            self.started = False
            raise endless_play()
        return reward, done

    def _start(self, where: Array) -> None:
        self._advance(self.rows, where, False)

    def _place(self, where: Array, state: tuple[Any, ...]) -> None:
        self.rows[where], self._owed[where] = self.problem.row_of(state), 0

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        return self._advance(actions, restart, True)

    def states(self, envs: Array | slice = slice(None)) -> Array:
        return self._tables.states[:, self.rows[envs]]

    def decided(self) -> Array:
        return self.rows >= self.problem.states.shape[1]

    def tour(self, states: Array) -> Iterator[int]:
        self.started = True
        for i, row in enumerate(Lookup(self._tables.states.T).find(states.T)):
            self.rows = np.array([row])
            yield i

    def observe(self, envs: Array | slice = slice(None)) -> Array:
        return self._tables.observations.take(self.rows[envs], axis=0, mode="clip")

    def masks(self) -> Array:
        return self._tables.masks.take(self.rows, axis=0)
