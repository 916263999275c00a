"""The shape of a table: which choices a node has, and where each can lead."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from . import kernels


class Blocks(NamedTuple):
    """Nodes grouped so that play only moves to the same or an earlier block."""

    order: Array
    bounds: Array
    cyclic: Array

    def nodes(self, block: int) -> Array:
        return self.order[self.bounds[block] : self.bounds[block + 1]]


@dataclass(frozen=True, eq=False)
class Graph:
    first_choice: Array  # (nodes + 1,) int64; a node without choices ends play
    first_edge: Array  # (choices + 1,) int64
    successor: Array  # (edges,) uint32

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.first_choice, self.first_edge, self.successor

    @property
    def nodes(self) -> int:
        return len(self.first_choice) - 1

    @property
    def choices(self) -> int:
        return len(self.first_edge) - 1

    @cached_property
    def owner(self) -> Array:
        """The node of each choice."""
        return np.repeat(np.arange(self.nodes), np.diff(self.first_choice))

    @cached_property
    def final(self) -> Array:
        return np.diff(self.first_choice) == 0

    @cached_property
    def blocks(self) -> Blocks:
        n = self.nodes
        order, bounds, cyclic = np.empty(n, np.uint32), np.empty(n + 1, np.int64), np.empty(n, bool)
        first_out = self.first_edge[self.first_choice]
        count = kernels.components(first_out, self.successor, order, bounds, cyclic)
        return Blocks(order, bounds[: count + 1].copy(), cyclic[:count].copy())

    @cached_property
    def cyclic(self) -> bool:
        return bool(self.blocks.cyclic.any())

    @cached_property
    def endless(self) -> Array:
        """The nodes from which some way of choosing keeps play going for ever, with certainty."""
        if not self.cyclic:
            return np.zeros(self.nodes, dtype=bool)
        return ~self.reaching(self.final, every=True)[0]

    def reaching(
        self, goal: Array, allowed: Array | None = None, every: bool = False
    ) -> tuple[Array, Array]:
        """The nodes that may reach `goal` by `allowed` choices, and a choice that leads that way.

        With `every`, those that may reach it whichever allowed choices are made.
        """
        allowed = np.ones(self.choices, dtype=bool) if allowed is None else allowed
        inside, route = goal.copy(), np.full(self.nodes, -1)
        kernels.attract(*self.arrays, allowed, *self.blocks[:2], inside, route, every)
        return inside, route

    def per_edge(self, by_choice: Array) -> Array:
        return np.repeat(by_choice, np.diff(self.first_edge))

    def best(self, by_choice: Array) -> Array:
        """The greatest over each node's choices; 0 where it has none."""
        out = np.zeros(self.nodes)
        out[~self.final] = np.maximum.reduceat(by_choice, self.first_choice[:-1][~self.final])
        return out

    def matrix(self, coef: Array) -> Any:
        """(choices, nodes), sparse."""
        from scipy import sparse

        arrays = coef, self.successor.astype(np.int64), self.first_edge
        return sparse.csr_array(arrays, shape=(self.choices, self.nodes), copy=True)

    def mixer(self, weight: Array) -> Any:
        """(nodes, choices), sparse: mixes each node's choices by `weight`."""
        from scipy import sparse

        used = np.flatnonzero(weight)
        return sparse.csr_array(
            (weight[used], (self.owner[used], used)), (self.nodes, self.choices)
        )
