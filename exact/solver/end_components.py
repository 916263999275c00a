"""End components: sets of nodes, with choices, that play need never leave.

The maximal ones are found by splitting into strongly connected components and dropping the choices
that leave them, until none does (de Alfaro, 1997).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, kernel
from .equations import Equations
from .graph import Graph


class EndComponents(NamedTuple):
    """The maximal end components of a graph."""

    inner: Array  # by choice, whether it stays inside one
    leader: Array  # by node, the first node of its component, or else itself

    def members(self, graph: Graph) -> Array:
        """Return the mask of nodes that lie in one."""
        return graph.has(self.inner)


@kernel
def _drop_leaving(shape: tuple[Array, ...], label: Array, kept: Array, touched: Array) -> None:
    """Drop the choices that may leave their node's component."""
    first_choice, first_edge, successor = shape
    for node in range(len(label)):
        for c in range(U(first_choice[node]), U(first_choice[node + 1])):
            for e in range(U(first_edge[c]), U(first_edge[c + U(kept[c])])):
                if label[successor[e]] != label[node] or label[node] < 0:
                    kept[c], touched[node] = False, True


@kernel
def _peel(
    shape: tuple[Array, ...], entries: tuple[Array, ...], kept: Array, touched: Array, reach: int
) -> None:
    """Drop the choices that lead into small closed sets, from which there is no way back.

    It follows up to `reach` edges from each node that has lost a choice.
    """
    (first_choice, first_edge, successor), (first_entry, entry, owner) = shape, entries
    mark, found, search = np.zeros(len(touched), np.int64), np.empty(reach + 1, np.int64), 0
    waiting = list(np.flatnonzero(touched))
    while waiting:
        found[0], search = waiting.pop(), search + 1
        touched[found[0]], mark[found[0]], count, done, edges = False, search, 1, 0, 0
        while done < count and edges <= reach:
            for c in range(first_choice[found[done]], first_choice[found[done] + 1]):
                edges += (first_edge[c + 1] - first_edge[c]) * kept[c]
                for e in range(first_edge[c], first_edge[c + (kept[c] and edges <= reach)]):
                    if mark[successor[e]] != search:
                        found[count], mark[successor[e]], count = successor[e], search, count + 1
            done += 1
        for node in found[: count if edges <= reach else 0]:
            for c in entry[first_entry[node] : first_entry[node + 1]]:
                if kept[c] and mark[owner[c]] != search:
                    if not touched[owner[c]]:
                        waiting.append(owner[c])
                    kept[c], touched[owner[c]] = False, True


def _cycles(graph: Graph) -> Array:
    """Return each node's strongly connected component; -1 if it is on no cycle."""
    order, bounds, cyclic = graph.blocks
    label = np.empty(graph.nodes, np.int64)
    label[order] = np.where(cyclic, np.arange(len(cyclic)), -1).repeat(np.diff(bounds))
    return label


def staying_in_block(graph: Graph, allowed: Array) -> Array:
    """Return the `allowed` choices that cannot leave their strongly connected component."""
    kept = allowed.copy()
    _drop_leaving(graph.arrays, _cycles(graph), kept, np.zeros(graph.nodes, dtype=bool))
    return kept


def end_components(graph: Graph, allowed: Array) -> EndComponents:
    """Return the maximal end components of the `allowed` choices."""
    may_recur = graph.endless & (np.arange(graph.nodes) != graph.source)
    kept, leader, reach = allowed & may_recur[graph.owner], np.arange(graph.nodes), 32
    while kept.any():
        label, touched = _cycles(graph.restricted(kept)), np.zeros(graph.nodes, dtype=bool)
        _drop_leaving(graph.arrays, label, kept, touched)
        if not touched.any():
            members = np.flatnonzero(label >= 0)
            _, first, which = np.unique(label[members], return_index=True, return_inverse=True)
            leader[members] = members[first][which]
            break
        _peel(graph.arrays, (*graph.entries, graph.owner), kept, touched, reach)
        reach = min(2 * reach, max(32, int(4 * np.sqrt(len(graph.successor)))))
    return EndComponents(kept, leader)


def merged(equations: Equations, components: EndComponents) -> tuple[Equations, Array]:
    """Collapse each component into its leader, which takes over its exits and its entries.

    Barred choices are left out. It also returns the old number of each new choice.
    """
    exits, leader = np.flatnonzero(equations.usable & ~components.inner), components.leader
    exits = exits[np.argsort(leader[equations.graph.owner[exits]], kind="stable")]
    moved = equations.only(exits, leader[equations.graph.owner[exits]])
    graph = replace(moved.graph, successor=leader.astype(np.uint32)[moved.graph.successor])
    return replace(moved, graph=graph), exits
