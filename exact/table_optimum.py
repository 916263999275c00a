"""The optimum of a table. Its q and its actions are found when they are asked for."""

from functools import cached_property

import numpy as np

from ..core.arrays import Array
from .optimum import Optimum
from .solver.equations import Solved
from .solver.ties import soonest
from .tables.finite_mdp import FiniteMDP


class TableOptimum(Optimum):
    def __init__(self, mdp: FiniteMDP, found: Solved) -> None:
        self._mdp, self._found, table = mdp, found, mdp.table
        used = np.zeros(table.graph.choices + 1, dtype=bool)
        used[found.policy] = True
        self.value, self.error = mdp.from_start(found, used[:-1])
        self.values = found.values[table.decisions]

    @property
    def errors(self) -> Array:
        return self._found.errors[self._mdp.table.decisions]

    @cached_property
    def q(self) -> Array:  # type: ignore[override]
        return self._mdp.equations.q(self._found.values)[self._mdp.table.choice]

    @cached_property
    def actions(self) -> Array:  # type: ignore[override]
        table = self._mdp.table
        policy = soonest(self._mdp.legal_play, self._found, table.timing())
        return policy[table.decisions] - table.first_action
