"""A one-player table with its discount: all that solving and policy evaluation need."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .bellman import BellmanEquations
from .table import CHANCE, Table


class Opening(NamedTuple):
    """What happens before the first decision."""

    probs: Array  # by row, the chance of being the first decision
    reward: float  # the mean earned on the way there


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    table: Table
    discount: float

    @cached_property
    def equations(self) -> BellmanEquations:
        return self.table.equations(self.discount)

    @cached_property
    def endless(self) -> bool:
        """Whether some policy can keep play going for ever."""
        return bool(self.table.graph.endless.any())

    @property
    def undiscounted(self) -> BellmanEquations:
        return self.equations if self.discount == 1 else self.table.equations()

    @cached_property
    def opening(self) -> Opening:
        table, graph = self.table, self.table.graph
        edges = slice(*graph.first_edge[graph.first_choice[table.opening] + np.arange(2)])
        if (table.kind[graph.successor[edges]] != CHANCE).all():
            reached = np.bincount(graph.successor[edges], table.prob[edges], graph.nodes)
            return Opening(reached[table.decisions], float(table.prob[edges] @ table.reward[edges]))
        plain, weight = self.undiscounted, table.weights(None)
        visits = plain.visits(weight, table.opening)
        return Opening(visits[table.decisions], float(visits @ plain.backup(plain.base, weight)))

    def from_start(self, v: Array) -> float:
        """The value of an episode, given each node's. The first step is not discounted."""
        if self.discount == 1:
            return float(v[self.table.opening])
        return self.opening.reward + float(self.opening.probs @ v[self.table.decisions])
