"""The optimum and a policy's values under a time limit: a block of rows for each step."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ..tables import transforms
from ..tables.finite_horizon import TimedMDP
from ..tables.finite_mdp import FiniteMDP
from ..tables.returns import ReturnDistribution
from .optimum import Optimum
from .policy_values import PolicyValues, TablePolicyValues


class TimedOptimum(Optimum):
    """The optimum at each step. Q* and the actions are found when they are asked for."""

    def __init__(self, timed: TimedMDP) -> None:
        self._timed, self._solved = timed, timed.solve()
        self.value, self.error, self.values = self._solved[:3]

    @cached_property
    def q(self) -> Array:  # type: ignore[override]
        return self._timed.q(self._solved)

    @cached_property
    def actions(self) -> Array:  # type: ignore[override]
        return self._timed.best_actions(self._solved)


class TimedPolicyValues(PolicyValues):
    """A policy's values at each step. `choices` has a block for each step, or one for all."""

    def __init__(self, timed: TimedMDP, choices: Array, optimum: Callable[[], Optimum]) -> None:
        super().__init__(optimum)
        self._timed, self._given, rows = timed, choices, len(timed.stage.deciding)
        self._policy = np.ascontiguousarray(choices, np.float64).reshape(
            len(choices) // rows, rows, -1
        )
        if timed.mdp.table.legal.shape[1] == 1:
            self._policy = np.ones((1, rows, 1))
        self._solved = timed.solve(self._policy)
        self.value, self.error, self.values = self._solved[:3]

    @cached_property
    def choices(self) -> Array:  # type: ignore[override]
        return np.concatenate([self._given] * (len(self.values) // len(self._given)))

    @cached_property
    def plain_visits(self) -> Array:
        return self._timed.visits(self._policy).ravel()

    @cached_property
    def visits(self) -> Array:
        horizon, discount = self._timed.horizon, self._timed.mdp.discount
        if discount == 1:
            return self.plain_visits
        return (self.plain_visits.reshape(horizon, -1) * discount ** np.c_[:horizon]).ravel()

    @cached_property
    def q(self) -> Array:
        return self._timed.q(self._solved, self._policy)

    @cached_property
    def length(self) -> float:
        unplayed = max(1 - self._timed.mdp.opening.probs.sum(), 0)  # such an episode has one step
        return float(self.plain_visits.sum() + unplayed)

    def _unrolled(self) -> TablePolicyValues:
        mdp = self._timed.mdp
        table = transforms.unroll(mdp.table, self._timed.horizon)
        return TablePolicyValues(FiniteMDP(table, mdp.discount), self._given, self._optimum)

    @cached_property
    def return_variance(self) -> float:
        return self._unrolled().return_variance

    def return_distribution(self, from_first_decision: bool = False) -> ReturnDistribution:
        return self._unrolled().return_distribution(from_first_decision)
