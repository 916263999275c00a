"""The graph of a table: which choices a node has, and where each can lead."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.jit import runs_compiled
from . import graph_kernels


class Blocks(NamedTuple):
    """The nodes in strongly connected blocks. Play only moves to the same or an earlier one."""

    order: Array
    bounds: Array
    cyclic: Array


def _listed(nodes: Array) -> tuple[Array, int]:
    """Return a list with room for every node that begins with the masked ones, and their number."""
    listed, first = np.empty(len(nodes), np.uint32), np.flatnonzero(nodes)
    listed[: len(first)] = first
    return listed, len(first)


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes, their choices and each choice's edges, in compressed sparse rows."""

    first_choice: Array  # (nodes + 1,) int64; a node without choices ends play
    first_edge: Array  # (choices + 1,) int64
    successor: Array  # (edges,) uint32
    source: int = -1  # a node that no edge enters, if one is known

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
        """The mask of nodes that have no choice, and so end play."""
        return np.diff(self.first_choice) == 0

    @cached_property
    def is_chain(self) -> bool:
        """Whether no node has more than one choice."""
        return self.choices <= self.nodes and self.choices == np.count_nonzero(~self.final)

    @cached_property
    def blocks(self) -> Blocks:
        n = self.nodes
        order, bounds, cyclic = np.empty(n, np.uint32), np.empty(n + 1, np.int64), np.empty(n, bool)
        first_out = self.first_edge[self.first_choice]
        scratch = np.zeros(n, np.int32), *np.empty((3, n), np.int32), np.empty(n, np.int64)
        count = graph_kernels.components(
            first_out, self.successor, self.source, order, bounds, cyclic, scratch
        )
        return Blocks(order, bounds[: count + 1].copy(), cyclic[:count].copy())

    @cached_property
    def cyclic(self) -> bool:
        return bool(self.blocks.cyclic.any())

    @cached_property
    def levels(self) -> list[Array]:
        """The nodes of a graph without cycles, in groups that lead only to earlier groups."""
        first_out, successor = self.first_edge[self.first_choice].data, self.successor.data
        level = [0] * self.nodes
        for node in self.blocks.order.data:
            if after := successor[first_out[node] : first_out[node + 1]]:
                level[node] = 1 + max(map(level.__getitem__, after))
        order = np.argsort(level, kind="stable").astype(np.uint32)
        return np.split(order, np.bincount(level).cumsum()[:-1])

    def batches(self, kernel: Callable[..., object]) -> list[Array]:
        """Return the nodes of a graph without cycles, successors first, as `kernel` can take them.

        Compiled, it takes all at once. Its NumPy form takes nodes that do not lead to each other.
        """
        work = 2 * len(self.successor) + 20 * self.nodes
        return [self.blocks.order] if runs_compiled(kernel, work) else self.levels

    def part(self, first_choice: Array, first_edge: Array, successor: Array) -> "Graph":
        """Return a graph of the same nodes, each with only some of the successors that it has here.

        Where there is no cycle, this graph's order serves for that one too.
        """
        part = Graph(first_choice, first_edge, successor)
        if not self.cyclic:
            vars(part).update({k: v for k, v in vars(self).items() if k in ("blocks", "levels")})
        return part

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The reversed edges: where each node's run begins, and the choices that lead there."""
        first, entry = np.zeros(self.nodes + 1, np.int64), np.empty(len(self.successor), np.uint32)
        graph_kernels.list_entries(self.first_edge, self.successor, first, entry)
        return first, entry

    @cached_property
    def endless(self) -> Array:
        """The nodes from which some way of choosing keeps play going for ever, with certainty."""
        if not self.cyclic:
            return np.zeros(self.nodes, dtype=bool)
        return self.distances(self.final, needed=np.diff(self.first_choice)) < 0

    def _or_all(self, allowed: Array | None) -> Array:
        return np.ones(self.choices, dtype=bool) if allowed is None else allowed.copy()

    def distances(
        self, goal: Array, allowed: Array | None = None, needed: Array | None = None
    ) -> Array:
        """Return by node the fewest moves in which `allowed` choices may reach `goal`, or -1.

        With `needed`, by node, that many of a node's choices must each have such a chance.
        """
        distance = goal - np.int64(1)
        needed = np.ones(self.nodes, np.int64) if needed is None else needed.copy()
        allowed = self._or_all(allowed)
        graph_kernels.attract(*self.entries, self.owner, allowed, needed, distance, *_listed(goal))
        return distance

    def reaching(self, goal: Array, allowed: Array | None = None) -> Array:
        """Return the mask of nodes that may reach `goal` by `allowed` choices."""
        return self.distances(goal, allowed) >= 0 if goal.any() else goal.copy()

    def reached(self, start: Array, allowed: Array | None = None) -> Array:
        """Return the mask of `start` and the nodes that `allowed` choices may lead to from it."""
        reached = start.copy()
        graph_kernels.spread(*self.arrays, self._or_all(allowed), reached, *_listed(start))
        return reached

    def enters(self, nodes: Array) -> Array:
        """Return by choice whether it may lead to one of `nodes`."""
        first, entry = self.entries
        found = np.zeros(self.choices, dtype=bool)
        found[entry[spans(first, np.flatnonzero(nodes))]] = True
        return found

    def has(self, choices: Array) -> Array:
        """Return the mask of nodes that have any of the masked `choices`."""
        found = np.zeros(self.nodes, dtype=bool)
        found[self.owner[choices]] = True
        return found

    def first_of(self, choices: Array) -> Array:
        """Return each node's first among the masked `choices`, or -1."""
        first, listed = np.full(self.nodes, -1), np.flatnonzero(choices)[::-1]
        first[self.owner[listed]] = listed
        return first

    def restricted(self, choices: Array) -> "Graph":
        """Return this graph with edges for the masked `choices` alone."""
        first_edge = offsets(np.diff(self.first_edge) * choices)
        return Graph(self.first_choice, first_edge, self.successor[self.per_edge(choices)])

    def per_edge(self, by_choice: Array) -> Array:
        """Repeat each choice's entry for each of its edges."""
        return np.repeat(by_choice, np.diff(self.first_edge))

    def best(self, by_choice: Array) -> Array:
        """Return the greatest entry among each node's choices; 0 where it has none."""
        out = np.zeros(self.nodes)
        out[~self.final] = np.maximum.reduceat(by_choice, self.first_choice[:-1][~self.final])
        return out
