"""What `Solution.predict` plays where an observation need not show the state, and what that earns.

It is shown observations, masks and its own memory, but no rewards. Its exact value is a lower bound
on the optimum, and the optimum of the problem's own table is an upper one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, Lookup
from ..core.checks import InputError
from ..core.limits import EXACT
from ..exact.optimum import Optimum
from ..exact.problem import TabularProblem
from ..exact.tables.steps import arrivals_of
from ..policies.view import View
from .look_alikes import OVER, LookAlikes

CLOSED = 1e-6  # the share of the values' size within which a bracket counts as one number


@dataclass(frozen=True)
class Reactive:
    """Acts by what it sees and by the step."""

    alike: LookAlikes
    actions: Array  # by class
    value: float

    def act(self, observations: Array, masks: Any, step: int | Array) -> Array:
        classes = self.alike.classes_of(self.alike.read(observations, masks)[0], step)
        return self.actions[classes] * (classes != OVER)


class Tracking:
    """Plays optimally by remembering its row, where the next one follows from what it sees."""

    def __init__(self, problem: TabularProblem, alike: LookAlikes) -> None:
        table, best = problem.table, problem.optimum
        self.alike, self.value, self._actions = alike, best.value, best.actions
        self._count = len(table.decisions)  # fewer than the rows, under a time limit
        taken = np.resize(table.first_action, len(best.actions)) + best.actions
        opening = table.graph.first_choice[table.opening]
        choices, self._choice = np.unique(np.append(taken, opening), return_inverse=True)
        self.is_possible = False
        if (found := arrivals_of(table, choices)) is not None:
            goes_on = found.row < self._count
            self._next = found.row[goes_on]
            pairs = np.column_stack([found.choice[goes_on], alike.looks[self._next]])
            self._lookup = Lookup(pairs)
            is_unsure = self._next[self._lookup.find(pairs)] != self._next
            is_met = np.append(problem.evaluate("optimal").visits > 0, True)
            self.is_possible = not np.isin(self._choice[is_met], pairs[is_unsure, 0]).any()

    def act(self, observations: Array, masks: Any, before: Array) -> tuple[Array, Array]:
        """Return the actions and the rows that they are for. `before` is OVER at a start."""
        looks, may_end = self.alike.read(observations, masks)
        edges = self._lookup.find(np.column_stack([self._choice[before], looks]))
        is_timed = self._count < len(self._actions)
        rows = self._next[edges] + (before // self._count + 1) * self._count * is_timed
        if ((edges < 0) & ~may_end & (rows < len(self._actions))).any():
            raise InputError(
                "Optimal play here needs memory, and this observation cannot follow from what is "
                "remembered. Play each action given, and pass predict() the `state` that it last "
                "returned, with `episode_start` or state=None for a new episode."
            )
        rows = np.where((edges < 0) | (rows >= len(self._actions)), OVER, rows)
        return self._actions[rows] * (rows != OVER), rows


def _size(best: Optimum) -> float:
    return float(np.abs(best.values).max(where=np.isfinite(best.values), initial=abs(best.value)))


def best_controller(view: View) -> Reactive | Tracking:
    """Return the simplest controller that attains the table's optimum, or else a reactive one."""
    problem, best, fallbacks = view.problem, view.problem.optimum, []
    assert problem.tabular
    for by_masks in (False, True)[: 1 + view.has_masks]:
        alike = LookAlikes(view, by_masks)
        if (actions := alike.actions) is not None:
            if alike.tells_rows_apart:
                return Reactive(alike, actions, best.value)
            value = problem.evaluate_choices(actions[alike.classes]).value
            if value >= best.value - EXACT * _size(best):
                return Reactive(alike, actions, best.value)
            fallbacks.append(Reactive(alike, actions, value))
        if (tracking := Tracking(problem.tabular, alike)).is_possible:
            return tracking
    return fallbacks[0]


class Bracket(NamedTuple):
    """The optimum lies from `low` to `high`."""

    low: float
    high: float
    is_open: bool


class Controls:
    """How the optimum of one view is played. Nothing is worked out until it is asked for."""

    def __init__(self, view: View) -> None:
        self.view, self.horizon = view, view.problem.time_limit
        self.sees_states = view.observation is None and view.problem.interface.shows_state

    @cached_property
    def controller(self) -> Reactive | Tracking:
        if self.view.problem.tabular is None:
            raise self.view.refusal("hides the real-valued state")
        return best_controller(self.view)

    @property
    def _may_be_unsure(self) -> bool:
        """Whether two rows may give one observation."""
        return not self.view.problem.interface.shows_state or self.view.has_look_alikes

    @property
    def needs_memory(self) -> bool:
        has_table = self.view.problem.tabular is not None
        return has_table and self._may_be_unsure and isinstance(self.controller, Tracking)

    def bracket(self, high: float) -> Bracket:
        """Around the problem's own optimum, `high`."""
        if not self._may_be_unsure:
            return Bracket(high, high, False)
        if self.view.problem.tabular is None:
            return Bracket(0.0, high, True)  # such a problem is won or lost
        best, value = self.view.problem.optimum, self.controller.value
        low = high if value == best.value else value
        return Bracket(low, high, high - low > CLOSED * _size(best))


def has_open_bracket(view: View) -> bool:
    """Whether the optimum of `view` is only known to be at most that of its problem."""
    return Controls(view).bracket(view.problem.optimum.value).is_open
