"""Drawing episodes from the very table that the solver uses."""

from collections.abc import Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array, Lookup
from ...core.limits import endless_play
from ...exact.problem import Problem, TabularProblem
from ...games.base import State as Coordinates
from .base import ALL, Envs, Simulator, State
from .noisy import Payments, pay
from .rows import ByRow
from .sampler import sampler
from .streams import scratch
from .walk import advance

LONGEST_WAIT = 100_000_000  # draws, after which chance is taken never to hand the move back


class _Tables:
    """What table simulators of one problem share. Arrays are by row, finals included."""

    def __init__(self, problem: TabularProblem, random_starts: float) -> None:
        starts = None
        if random_starts:
            starts = problem.game.practice(problem.states)
            starts = random_starts * starts / starts.sum()
        table, amounts = problem.table.coded()
        self.sampler, noise = sampler(table, starts), problem.table.noise
        self.payments = None if noise is None or amounts is None else Payments.of(noise, amounts)
        self.states = problem.all_states
        deciding, last = problem.index.observations, problem.game.observe(problem.final_states)
        self.observations = ByRow(np.concatenate([deciding, last], dtype=deciding.dtype))
        masks = problem.index.legal if problem.captured else problem.interface.masks(problem.states)
        ended = np.ones((len(last), problem.action_space.n), bool)
        self.masks = ByRow(np.concatenate([masks, ended]))

    def __deepcopy__(self, _: object) -> "_Tables":
        return self

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.states.T)


_shared: WeakKeyDictionary[Problem, dict[float, _Tables]] = WeakKeyDictionary()


class TableSimulator(Simulator):
    """A simulator that draws each step from the problem's table.

    Attributes:
        rows: by episode, its state's row. The final states are numbered after the others.
        unlisted: by episode, whether it is in a state that has no row; None if none is.
    """

    problem: TabularProblem
    unlisted: Array | None = None

    def __init__(self, problem: TabularProblem, count: int, random_starts: float = 0.0) -> None:
        super().__init__(problem, count, random_starts)
        self.rows, self._owed = np.zeros(self.count, np.int64), np.zeros(self.count)

    @cached_property
    def _tables(self) -> _Tables:
        made = _shared.setdefault(self.problem, {})
        if self.random_starts not in made:
            made[self.random_starts] = _Tables(self.problem, self.random_starts)
        return made[self.random_starts]

    @property
    def states_by_row(self) -> Array:
        """The states (coordinates, rows): those with a decision, and then the final ones."""
        return self._tables.states

    def _advance(self, actions: Array, restart: Array, others_step: bool) -> tuple[Array, Array]:
        """Start new episodes where `restart` says, and step the others if `others_step`."""
        reward, done = np.zeros(self.count), np.empty(self.count, dtype=bool)
        rounds = 100 + 1000 // self.count  # few enough that a long wait gets the kernel compiled
        tables = self._tables
        try:
            for waited in range(0, LONGEST_WAIT // self.count + 100_000, rounds):
                if advance(
                    *tables.sampler, scratch.words, scratch.numbers, rounds, waited > 0,
                    others_step, actions, restart, self.streams, self.rows, self._owed,
                    reward, done,
                ):  # fmt: skip
                    if others_step and tables.payments is not None:
                        pay(*tables.payments, self.streams, reward)
                    return reward, done
            raise endless_play()
        except BaseException:  # such as Ctrl-C, which can leave places where rows should be
            self.rows[:], self.started = 0, False
            raise

    def _start(self, where: Array) -> None:
        self._advance(self.rows, where, False)

    def _place(self, where: Array, state: Coordinates) -> None:
        self.rows[where], self._owed[where] = self.problem.index.row_of(state), 0

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        return self._advance(actions, restart, True)

    def states(self, envs: Envs = ALL) -> Array:
        return self._tables.states[:, self.rows[envs]]

    def decided(self) -> Array:
        return self.rows >= len(self.problem.index)

    def state_at(self, coordinates: Array) -> State:
        row = int(self._tables.lookup.find(coordinates[None])[0])
        return State(tuple(coordinates.tolist()), row, is_over=row >= len(self.problem.index))

    def saved(self) -> State:
        self.require_started()
        row = int(self.rows[0])
        return State(tuple(self._tables.states[:, row].tolist()), row, float(self._owed[0]))

    def restore(self, state: State) -> bool:
        found = self._tables.states[:, state.row : state.row + 1]
        if tuple(found.ravel().tolist()) != state.coordinates:
            return False
        self.rows[:], self._owed[:], self.started = state.row, state.owed, True
        return True

    def tour(self, states: Array) -> Iterator[int]:
        self.started = True
        for i, row in enumerate(self._tables.lookup.find(states.T)):
            self.rows = np.array([row])
            yield i

    def observe(self, envs: Envs = ALL) -> Array:
        return self._tables.observations.take(self.rows[envs])

    def masks(self) -> Array:
        return self._tables.masks.take(self.rows)
