"""The values of a controller with memory, from its product with the table.

The value, the episode's length and the return's spread are those of the product. Everything by row
is summed or averaged over the memories with which play comes there, weighted by the visits d:

    d(s) = Σ_m d(m, s)        π(a | s) = Σ_m d(m, s) π(a | m, s) / d(s)
    V(s) = Σ_m d(m, s) V(m, s) / d(s)

So V(s) is the mean return that follows a visit to s, and Q(s, a) the mean that follows taking a
there. They are NaN where that never happens, and π is then all zero. The regrets by row still sum
to the regret, since the performance difference lemma holds for any policy.
"""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array, Floats, Ints, as_probabilities
from ...core.limits import EXACT, InexactWarning, reserve, warn_inexact
from ...games.base import BaseGame
from ..tables.finite_horizon import TimedMDP, stage_of
from ..tables.finite_mdp import FiniteMDP
from ..tables.product import MAX_CUT, Controller, TooManyHistories, check_fits, product_of
from ..tables.returns import ReturnDistribution
from ..tables.table import Table
from .finite_horizon import TimedPolicyValues
from .optimum import Optimum
from .policy_values import PolicyValues, TablePolicyValues
from .table_optimum import negated, worst_legal_play

# It finds the values of choices by row on a table, given the optimum of that table.
Evaluator: TypeAlias = Callable[[FiniteMDP, Array, Callable[[], Optimum]], PolicyValues]


def _timed(mdp: FiniteMDP, horizon: int) -> TimedMDP:
    stage = stage_of(mdp.table)
    assert stage is not None
    return TimedMDP(mdp, stage, horizon)


def greatest_values(game: BaseGame, mdp: FiniteMDP, horizon: int | None) -> Floats:
    """Return by row a bound on |V| for any policy, masks or none, on any step. It may be inf."""
    free = FiniteMDP(replace(mdp.table, legal=np.ones_like(mdp.table.legal)), mdp.discount)
    bounds = []
    for each in (free, negated(free)):
        if horizon is None:
            least = worst_legal_play(game, each)
            bounds.append(np.full(len(free.table.legal), np.inf) if least is None else abs(least))
        else:
            with warnings.catch_warnings(action="ignore", category=InexactWarning):
                best = _timed(each, horizon).solve()
            bounds.append(abs(best.values).reshape(horizon, -1).max(axis=0) + best.errors.max())
    return np.nan_to_num(np.maximum(*bounds), nan=np.inf, posinf=np.inf)


class _Entries(NamedTuple):
    """The rows of the product that play visits, on each step under a time limit."""

    at: Ints  # in the product's arrays by row
    rows: Ints  # the problem's own
    weights: Floats  # the visits; but 1 or 0 in a row where those are infinite, or all 0


class FiniteMemoryValues(PolicyValues):
    """The values of a controller, by the rows of the problem that it plays.

    Attributes:
        controller: whose values they are.
        product: the table of its play.
        joint: its values there.
        cut: the probability that an episode comes to a history that was cut off.
    """

    has_memory = True

    def __init__(
        self,
        mdp: FiniteMDP,
        horizon: int | None,
        controller: Controller,
        optimum: Callable[[], Optimum],
        greatest: Callable[[], Floats],
        evaluator: Evaluator,
    ) -> None:
        """Find the values. `greatest` gives `greatest_values`, if a history is cut off."""
        super().__init__(optimum)
        self._table, self._horizon, self.controller = mdp.table, horizon, controller
        self.product = product_of(
            mdp, controller, horizon, lambda: bool(np.isfinite(greatest()).all())
        )
        self.joint = self.joint_on(self.product.table, mdp.discount, evaluator)
        self.temperature = self.joint.temperature
        self.value, self.error, self.cut = self.joint.value, self.joint.error, 0.0
        if self.product.is_cut.any():
            self._allow_for_cut(greatest())

    def joint_on(
        self, table: Table, discount: float, evaluator: Evaluator = TablePolicyValues
    ) -> PolicyValues:
        """Return the values of the same play on a table with the product's rows and choices."""
        mdp, choices = FiniteMDP(table, discount), self.product.choices
        if self._horizon is None or self.product.steps is not None:
            return evaluator(mdp, choices, lambda: self._joint_optimum)
        check_fits(table.footprint.solving + 40 * self._horizon * len(choices))
        return TimedPolicyValues(_timed(mdp, self._horizon), choices, self._optimum)

    @cached_property
    def _joint_optimum(self) -> Optimum:
        """The problem's optimum by the product's rows, which a plain return seldom needs."""
        product = self.product
        return self._optimum().in_rows(product.rows, product.actions, product.sources)

    def _at_cut(self, visits: Floats) -> Floats:
        return visits.reshape(-1, len(self.product.rows)).sum(axis=0)[self.product.is_cut]

    def _allow_for_cut(self, greatest: Floats) -> None:
        """Add to the error all that play could earn or lose after the histories that are cut."""
        at_stake = greatest[self.product.rows[self.product.is_cut]]
        error = float(self._at_cut(self.joint.visits) @ at_stake) * (1 + MAX_CUT)
        values = self.joint.values
        scale = float(np.abs(values).max(where=np.isfinite(values), initial=1))
        if error > MAX_CUT * scale:
            raise TooManyHistories(
                "This policy's histories are too many to list. Those that were cut off could "
                f"change its value by {error:.1e}."
            )
        self.error += error
        self.cut = float(self._at_cut(self.joint.plain_visits).sum())
        if error > EXACT * scale and np.isfinite(self.value):
            warn_inexact(self.value, self.error)

    # From the start

    @cached_property
    def length(self) -> float:
        """The expected number of steps. It is unknown if only the discount let play be cut off."""
        if self.cut <= MAX_CUT:
            return self.joint.length - self.cut
        return np.nan if len(self._table.finals) else float(self._horizon or np.inf)

    @property
    def steps_before_settling(self) -> float:
        return self.joint.steps_before_settling

    @property
    def return_variance(self) -> float:
        return self.joint.return_variance

    def return_distribution(self, from_first_decision: bool = False) -> ReturnDistribution:
        return self.joint.return_distribution(from_first_decision)

    # By row

    @property
    def _shape(self) -> tuple[int, int]:
        rows, actions = self._table.legal.shape
        return (self._horizon or 1) * rows, actions

    @cached_property
    def _entries(self) -> _Entries:
        product, visits = self.product, self.joint.visits
        at = np.flatnonzero(self.joint.reached & np.resize(~product.is_cut, len(visits)))
        cells = np.prod(self._shape) + len(at) * product.actions.shape[1]
        reserve(product.table.footprint.solving + 48.0 * cells, "the size of the policy's memory")
        steps, own = np.divmod(at, max(len(product.rows), 1))
        if self._horizon and product.steps is not None:
            steps = product.steps[own]
        rows, is_endless = steps * len(self._table.legal) + product.rows[own], np.isinf(visits[at])
        stays = np.bincount(rows, is_endless)[rows] > 0
        is_passed = np.bincount(rows, visits[at])[rows] == 0  # it has no share in the long run
        return _Entries(at, rows, np.where(stays, is_endless, visits[at]) + is_passed)

    def _summed(self, by_entry: Floats) -> Floats:
        return np.bincount(self._entries.rows, by_entry, self._shape[0]).astype(np.float64)

    def _summed_by_action(self, factor: Floats | float) -> Floats:
        """Return Σ_m d(m, s) π(a | m, s) · factor, by row and action."""
        (at, rows, weights), product = self._entries, self.product
        own = at % max(len(product.rows), 1)
        taken = weights[:, None] * as_probabilities(product.choices[own], product.actions.shape[1])
        cells = rows[:, None] * self._shape[1] + product.actions[own]
        amounts = taken * np.where(taken > 0, factor, 0)
        summed = np.bincount(cells.ravel(), amounts.ravel(), self._shape[0] * self._shape[1])
        return summed.astype(np.float64).reshape(self._shape)

    @cached_property
    def visits(self) -> Array:
        return self._summed(self.joint.visits[self._entries.at])

    @cached_property
    def reached(self) -> Array:
        return self._summed(self._entries.weights) > 0

    @property
    def plain_visits(self) -> Array:
        return self._summed(self.joint.plain_visits[self._entries.at])

    @cached_property
    def choices(self) -> Array:  # type: ignore[override]
        """π(a | s). On a step when play is never in a state, it is that of the other steps."""
        by_step = self._summed_by_action(1.0).reshape(-1, *self._table.legal.shape)
        taken = np.where(by_step.any(axis=2, keepdims=True), by_step, by_step.sum(axis=0))
        totals = taken.sum(axis=2, keepdims=True)
        return (taken / np.where(totals > 0, totals, 1)).reshape(self._shape)

    def _mean(self, by_joint_row: Floats) -> Floats:
        at, _, weights = self._entries
        with np.errstate(invalid="ignore"):
            amounts = weights * np.where(weights > 0, by_joint_row[at], 0)
            return self._summed(amounts) / self._summed(weights)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return self._mean(self.joint.values)

    @property
    def relative_values(self) -> Array:
        return self._mean(self.joint.relative_values)

    @cached_property
    def q(self) -> Array:
        with np.errstate(invalid="ignore"):
            amounts = self._summed_by_action(self.joint.q[self._entries.at])
            return amounts / self._summed_by_action(1.0)

    @cached_property
    def regrets(self) -> Array:
        if np.isinf(self.visits).any() or self.temperature or self._optimum().bias is not None:
            return self._summed(self.joint.regrets[self._entries.at])
        return self.visits * np.where(self.visits > 0, self.costs, 0)

    def losses_against(self, other: PolicyValues) -> Array:
        reference, measured = other.as_reference(), copy(self)
        measured._optimum, measured.joint = lambda: reference, copy(self.joint)
        measured.joint._optimum = lambda: measured._joint_optimum
        for name in ("costs", "regrets", "_joint_optimum"):
            vars(measured).pop(name, None)
            vars(measured.joint).pop(name, None)
        return measured.regrets
