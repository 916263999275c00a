"""What `Solution.predict` plays where an observation need not show the state, and what that earns.

A *controller* is given observations, masks and its own memory, but no rewards. Its exact value is a
lower bound on the optimum, and the optimum of the problem's own table is an upper one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Ints
from ..core.checks import InputError
from ..core.limits import EXACT
from ..exact.problem import TabularProblem
from ..exact.tables.beliefs import PointUpdate
from ..exact.tables.steps import arrivals_of
from ..exact.values.optimum import Optimum
from ..policies.view import View
from .aliasing import OVER, AliasClasses

CLOSED = 1e-6  # the share of the values' size within which a bracket counts as one number


@dataclass(frozen=True)
class ReactiveController:
    """A controller that acts by what it observes and by the step."""

    aliasing: AliasClasses
    actions: Ints  # by class
    value: float

    def act(self, observations: Array, masks: ArrayLike | None, step: int | Ints) -> Ints:
        """Return the actions; 0 where the episode is over."""
        classes = self.aliasing.classes_of(self.aliasing.read(observations, masks)[0], step)
        return self.actions[classes] * (classes != OVER)


class MemoryController:
    """A controller that plays optimally by remembering its row.

    Attributes:
        is_possible: whether, wherever optimal play goes, the next row follows from the signal.
    """

    def __init__(self, problem: TabularProblem, aliasing: AliasClasses) -> None:
        table, best = problem.table, problem.optimum
        self._aliasing, self.value, self._actions = aliasing, best.value, best.actions
        self._states = len(table.decisions)  # fewer than the rows, under a time limit
        taken = np.resize(table.first_action, len(best.actions)) + best.actions
        opening = table.graph.first_choice[table.opening]
        # The opening comes last, where the row OVER finds it.
        choices, self._choice = np.unique(np.append(taken, opening), return_inverse=True)
        self.is_possible = False
        if (found := arrivals_of(table, choices)) is not None:
            goes_on = found.row < self._states
            rows = found.row[goes_on]
            self._update = PointUpdate(found.choice[goes_on], aliasing.signals[rows], rows)
            is_visited = np.append(problem.evaluate("optimal").visits > 0, True)
            self.is_possible = not np.isin(self._choice[is_visited], self._update.ambiguous).any()

    def act(self, observations: Array, masks: ArrayLike | None, before: Ints) -> tuple[Ints, Ints]:
        """Return the actions and the rows that they are for. `before` is OVER at a start."""
        signals, may_end = self._aliasing.read(observations, masks)
        states = self._update(self._choice[before], signals)
        is_timed = self._states < len(self._actions)
        stage_begins = (before // self._states + 1) * self._states * is_timed
        has_time = stage_begins < len(self._actions)
        if ((states < 0) & ~may_end & has_time).any():
            raise InputError(
                "Optimal play here needs memory, and this observation cannot follow from what is "
                "remembered. Play each action given, and pass predict() the `state` that it last "
                "returned, with `episode_start` or state=None for a new episode."
            )
        rows = np.where((states >= 0) & has_time, stage_begins + states, OVER)
        return self._actions[rows] * (rows != OVER), rows


def _size(best: Optimum) -> float:
    """Return the scale of a problem's values."""
    return float(np.abs(best.values).max(where=np.isfinite(best.values), initial=abs(best.value)))


class Bracket(NamedTuple):
    """Bounds on the optimum, and whether they are too far apart to count as one number."""

    low: float
    high: float
    is_open: bool


class OptimalControl:
    """How the optimum of one view is played. Nothing is worked out until it is asked for."""

    def __init__(self, view: View) -> None:
        self._view = view

    @cached_property
    def controller(self) -> ReactiveController | MemoryController:
        """The simplest controller that attains the table's optimum, or else a reactive one."""
        view, problem, fallbacks = self._view, self._view.problem.tabular, []
        if problem is None:
            raise view.refusal("hides the real-valued state")
        best = problem.optimum
        for by_masks in (False, True) if view.has_masks else (False,):
            aliasing = AliasClasses(view, by_masks)
            if (actions := aliasing.actions) is not None:
                if aliasing.tells_rows_apart:
                    return ReactiveController(aliasing, actions, best.value)
                value = problem.evaluate_choices(actions[aliasing.classes]).value
                if value >= best.value - EXACT * _size(best):
                    return ReactiveController(aliasing, actions, best.value)
                fallbacks.append(ReactiveController(aliasing, actions, value))
            if (remembering := MemoryController(problem, aliasing)).is_possible:
                return remembering
        return fallbacks[0]

    @property
    def _may_be_aliased(self) -> bool:
        return not self._view.problem.interface.shows_state or self._view.has_look_alikes

    @property
    def needs_memory(self) -> bool:
        """Whether the controller is one that remembers."""
        has_table = self._view.problem.tabular is not None
        return has_table and self._may_be_aliased and isinstance(self.controller, MemoryController)

    def bracket(self, high: float) -> Bracket:
        """Return the bounds on the view's optimum, given that of its problem as `high`."""
        if not self._may_be_aliased:
            return Bracket(high, high, False)
        if self._view.problem.tabular is None:
            return Bracket(0.0, high, True)  # such a problem is won or lost
        best, value = self._view.problem.optimum, self.controller.value
        low = high if value == best.value else value
        return Bracket(low, high, high - low > CLOSED * _size(best))


def has_open_bracket(view: View) -> bool:
    """Return whether the optimum of `view` is only known to be at most that of its problem."""
    return OptimalControl(view).bracket(view.problem.optimum.value).is_open
