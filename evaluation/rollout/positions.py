"""Where episodes are in their problem.

A *position* is a row where states are listed, and the state itself where they are real numbers.
A row past the last means that no decision is left. Only this module tells the two forms apart.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Floats, Ints, Lookup
from ...core.checks import InputError
from ...envs.simulators.base import Simulator, State
from ...envs.simulators.table import TableSimulator
from ...exact.problem import Problem


class Positions(NamedTuple):
    """The positions of episodes that are played side by side.

    Attributes:
        at: each one's position, along the last axis; the likeliest, where it is uncertain.
        belief: if any is uncertain, every episode and row that are possible, and the probability.
    """

    at: Array
    belief: tuple[Ints, Ints, Floats] | None = None


def states_at(problem: Problem, at: Array) -> Array:
    """Return the states at these positions. A decision state stands in where none is left."""
    return at if problem.grid else problem.states.take(at, axis=1, mode="clip")


def rows_at(problem: Problem, at: Array) -> Ints:
    """Return the rows that stand for these positions."""
    return problem.grid.nearest_rows(at) if problem.grid else at


def by_position(
    problem: Problem, function: Callable[[Array], Array], with_endings: bool = False
) -> Callable[[Array], Array]:
    """Return a function of states as one of positions. Listed states are asked about only once."""
    if problem.grid:
        return function

    @cache
    def by_row() -> Array:
        states = problem.states
        return function(np.hstack([states, problem.final_states]) if with_endings else states)

    return lambda at: by_row().take(at, axis=0, mode="clip")


class Locator:
    """Reads positions from our own simulators of one problem."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._lookup = problem, None
        if problem.box:
            self._lookup = Lookup(problem.all_states.T)

    def __call__(self, simulator: Simulator) -> Array:
        """Return the positions of a simulator's episodes."""
        if not isinstance(simulator, TableSimulator):
            return self._of_states(simulator.states().copy())
        if simulator.unlisted is not None:
            raise self._unlisted(simulator.states()[:, simulator.unlisted.argmax()])
        return simulator.rows.copy()

    def of_saved(self, saved: Sequence[State]) -> Array:
        """Return the positions of states that `get_state` gave."""
        states = np.array([each.coordinates for each in saved]).T
        if self._problem.tabular:
            return self._listed(np.array([each.row for each in saved]), states)
        return self._of_states(states)

    def _of_states(self, states: Array) -> Array:
        return states if self._lookup is None else self._listed(self._lookup.find(states.T), states)

    def _listed(self, rows: Ints, states: Array) -> Ints:
        if rows.min() < 0:
            raise self._unlisted(states[:, rows.argmin()])
        return rows

    def _unlisted(self, state: Array) -> InputError:
        return InputError(
            f"An episode was reset to {self._problem.game.describe(state.tolist())}, which play "
            "itself never meets, so its regret is not recorded. Reset to one of solve(env).states, "
            "or price its actions with solve(env).q_values(observation)."
        )
