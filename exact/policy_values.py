"""How one policy fares on a table: values, visits, and regret by state."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..games.base import Array
from .mdp.end_components import trapped
from .problem import Play

if TYPE_CHECKING:
    from .table_problem import TableProblem


class TablePlay(Play):
    problem: "TableProblem"

    def __init__(self, problem: "TableProblem", choices: Array) -> None:
        super().__init__(problem)
        table, system = problem.table, problem.system
        if len(choices) < len(table.decisions):
            choices = np.concatenate([choices] * problem.layers)
        self.choices, self.weight = choices, table.weights(choices)
        weight = self.weight
        if problem.discount == 1 and problem.endless:
            _ = problem.optimum  # refuses rules whose loops gain reward
            recurring, doomed = self._trapped
            weight = weight * ~(recurring | doomed)[table.graph.owner]
        self._v, self.error = system.solve(weight)
        if weight is not self.weight:
            self._v[self._trapped[1]] = -np.inf
        self.value, self.values = problem.from_start(self._v), self._v[table.decisions]

    @cached_property
    def _trapped(self) -> tuple[Array, Array]:
        if self.problem.endless:
            return trapped(self.problem.system, self.weight)
        return (np.zeros(self.problem.table.graph.nodes, dtype=bool),) * 2

    def _entries(self, discount: float) -> Array:
        """By node: visits, with play that stays for ever counted only where it settles."""
        table, weight = self.problem.table, self.weight
        system = (
            self.problem.system if discount == self.problem.discount else table.system(discount)
        )
        if discount == 1 and self.problem.endless:
            weight = weight * ~self._trapped[0][table.graph.owner]
        if discount == 1:
            return system.visits(weight, table.opening)
        source = np.zeros(table.graph.nodes)
        source[table.decisions] = self.problem.opening[0]
        return system.visits(weight, source)

    @cached_property
    def entries(self) -> Array:
        return self._entries(self.problem.discount)

    @cached_property
    def _stays(self) -> Array:
        """By node, whether play can come to recur there for ever, undiscounted."""
        graph = self.problem.table.graph
        settled = self._trapped[0] & (self.entries > 0) & (self.problem.discount == 1)
        if not settled.any():
            return settled
        return graph.reaching(settled, self.weight > 0)[0] & self._trapped[0]

    @cached_property
    def visits(self) -> Array:
        return np.where(self._stays, np.inf, self.entries)[self.problem.table.decisions]

    @cached_property
    def regrets(self) -> Array:
        """Staying for ever gives up all that could still be had; that is charged on settling."""
        table, best = self.problem.table, self.problem.optimum
        rows = table.decisions
        regrets = self.entries[rows] * self.costs
        settled = self._stays & (self.entries > 0)
        if settled.any():
            # Chance nodes pass their share on to the decisions that follow them.
            arrived = self.problem.system.visits(table.weights(None), self.entries * settled)
            here = self._stays[rows] & (arrived[rows] > 0)
            regrets[self._stays[rows]] = 0
            regrets[here] = arrived[rows][here] * (best.values - self.values)[here]
        return regrets

    @cached_property
    def q(self) -> Array:
        return self.problem.system.q(self._v)[self.problem.table.choice]

    @cached_property
    def length(self) -> float:
        entries = self.entries if self.problem.discount == 1 else self._entries(1.0)
        if entries[self._trapped[0]].any():
            return np.inf
        unplayed = max(1 - self.problem.opening[0].sum(), 0)  # such an episode still has one step
        return float(entries[self.problem.table.decisions].sum() + unplayed)
