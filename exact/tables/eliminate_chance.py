"""Eliminating a table's chance nodes: where a choice next stops, and what it earns on the way.

A *stop* is a decision or a final node. A *row* lists (column, odds, weighted reward), the last
being the odds times the mean reward. Chance nodes have the first rows and columns, in an order in
which play only moves on, unless it goes round a cycle; stops have the later columns. There is one
operation: to replace a row's entry (o, r) for a chance node by that node's own row,

    (o', r') -> (o · o', o · r' + r · o').

It is done in three passes:

1. The row of a node on a cycle loses the nodes before it, and then its entry (o, r) for itself:
   (o', r') -> (o' / L, (r' + r · o' / L) / L). L is the sum of what leaves, never 1 - o, so nothing
   cancels however rarely play leaves (Grassmann, Taksar and Heyman, 1985). No cycle remains.
2. The rows that the choices lead to lose every chance node, last first, each using those before.
3. So do the choices' own rows.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.jit import inlined, kernel
from ...core.limits import endless_play, reserve
from ..solver.graph import Graph
from .table import CHANCE, Table

FAINT = 1e-40  # a chance node's entry is dropped if less than this of a play can ever take it
HUB = 8  # a node that this many times more edges lead to than is usual is eliminated late
WORK = 500_000  # entries added up between returns to Python, which may then compile the loop


class NextStops(NamedTuple):
    """Two sparse (choices, stops) arrays with the same entries. Columns are `Table.row`."""

    odds: Any  # the chance of stopping there next
    weighted_reward: Any  # that chance times the mean of all that is earned on the way


@inlined
def _push(heap: Array, size: int, item: int) -> None:
    at = size
    while at and heap[(at - 1) // 2] > item:
        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
    heap[at] = item


@inlined
def _pop(heap: Array, size: int) -> int:
    """Remove and return the least item of a binary heap."""
    least, item, at = heap[0], heap[size - 1], 0
    while 2 * at + 1 < size - 1:
        child = 2 * at + 1
        if child + 1 < size - 1 and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= item:
            break
        heap[at], at = heap[child], child
    heap[at] = item
    return least


@kernel
def _reduce(
    todo: Array,
    breaks_cycles: bool,
    beyond: Array,
    span: Array,
    column: Array,
    entries: Array,
    used: int,
    total: Array,
    seen: Array,
    heap: Array,
    kept: Array,
) -> tuple[int, int]:
    """Rewrite the rows `todo` from `used` on, while there is room. Return how many, and `used`.

    Row i is column[j] and entries[j] = (o, r), for j in range(*span[i]). Play never comes back to
    chance node i from the columns from beyond[i] on. The last four arrays are scratch, by
    column; `total` and `seen` are zero between rows.
    """
    rolls, work = len(beyond), 0
    for done, row in enumerate(todo):
        if used + len(kept) > len(column) or work > WORK:
            return done, used
        below = row if breaks_cycles else rolls
        node, odds, weighted_reward, waiting, count = row, 1.0, 0.0, 0, 0
        while True:
            for j in range(span[node, 0], span[node, 1] if odds else 0):
                to = column[j]
                total[to, 0] += odds * entries[j, 0]
                total[to, 1] += odds * entries[j, 1] + weighted_reward * entries[j, 0]
                if not seen[to]:
                    seen[to] = True
                    if to < below:
                        _push(heap, waiting, to)
                        waiting += 1
                    else:
                        kept[count] = to
                        count += 1
            work += span[node, 1] - span[node, 0]
            if not waiting:
                break
            node, waiting = _pop(heap, waiting), waiting - 1
            odds, weighted_reward = total[node, 0], total[node, 1]
            total[node, 0], total[node, 1], seen[node] = 0.0, 0.0, False

        leaves, loop_reward, faint = 1.0, 0.0, FAINT if row < rolls else 0.0
        if breaks_cycles:
            loop_reward, total[row, 0], leaves, gone = total[row, 1], 0.0, 0.0, 0.0
            for to in kept[:count]:
                leaves += total[to, 0]
                gone += total[to, 0] * (to >= beyond[row])
            faint *= gone  # play is here at most 1 / gone times
        span[row, 0] = used
        for to in kept[:count]:
            odds, weighted_reward = total[to, 0], total[to, 1]
            total[to, 0], total[to, 1], seen[to] = 0.0, 0.0, False
            if odds > 0 and max(odds, abs(weighted_reward)) > faint:
                column[used], entries[used, 0] = to, odds / leaves
                entries[used, 1] = (weighted_reward + loop_reward * (odds / leaves)) / leaves
                used += 1
        span[row, 1] = used
    return len(todo), used


def _in_order(table: Table) -> tuple[Array, Array, Array]:
    """Return the chance nodes in the order of their rows, which lie on cycles, and `beyond`."""
    graph, rolling = table.graph, table.kind == CHANCE
    nodes = np.flatnonzero(rolling)
    choices = graph.first_choice[nodes]
    after = graph.successor[spans(graph.first_edge, choices)]
    first_edge = offsets(rolling[after])[offsets(np.diff(graph.first_edge)[choices])]
    successor = (np.cumsum(rolling) - 1)[after[rolling[after]]].astype(np.uint32)
    blocks = Graph(np.arange(len(nodes) + 1), first_edge, successor).blocks

    order, sizes = blocks.order[::-1].astype(np.int64), np.diff(blocks.bounds)[::-1]
    cyclic, beyond = np.repeat(blocks.cyclic[::-1], sizes), np.repeat(np.cumsum(sizes), sizes)
    if cyclic.any():  # any order serves inside a cycle, and the table's own keeps neighbours near
        inside = order[cyclic]
        entering = np.bincount(successor, minlength=len(nodes))[inside]
        is_hub = entering > HUB * entering.mean()
        order[cyclic] = inside[np.lexsort((inside, is_hub, beyond[cyclic]))]
    return nodes[order], cyclic, beyond


class _Rows:
    """The rows of some choices, of which the first are the chance nodes'."""

    def __init__(self, table: Table, choices: Array, column_of: Array, beyond: Array) -> None:
        graph, width = table.graph, table.graph.nodes
        edges, first = spans(graph.first_edge, choices), offsets(np.diff(graph.first_edge)[choices])
        self.span, self.used = np.column_stack([first[:-1], first[1:]]), len(edges)
        self.column, odds = column_of[graph.successor[edges]], table.prob[edges]
        self.entries, self._beyond = np.column_stack([odds, odds * table.reward[edges]]), beyond
        self._scratch = np.zeros((width, 2)), np.zeros(width, bool), *np.empty((2, width), np.int64)

    def _make_room(self) -> None:
        needed = self.used + len(self._scratch[0])
        if needed > len(self.column):
            reserve(80 * needed, "the game's size")
            column, entries = np.empty(2 * needed, np.int32), np.empty((2 * needed, 2))
            column[: self.used] = self.column[: self.used]
            entries[: self.used] = self.entries[: self.used]
            self.column, self.entries = column, entries

    def reduce(self, todo: Array, breaks_cycles: bool = False) -> None:
        """Eliminate chance nodes from the rows `todo`: all, or those before it on its cycle."""
        todo = np.ascontiguousarray(todo)
        while len(todo):
            self._make_room()
            done, self.used = _reduce(
                todo, breaks_cycles, self._beyond, self.span, self.column, self.entries, self.used,
                *self._scratch,
            )  # fmt: skip
            todo = todo[done:]


def eliminate_chance(table: Table, choices: Array) -> NextStops:
    """Return where each of these choices of a one-player table next stops, past chance nodes."""
    from scipy import sparse

    nodes, cyclic, beyond = _in_order(table)
    rolls, column_of = len(nodes), (table.row + len(nodes)).astype(np.int32)
    column_of[nodes] = np.arange(rolls)
    rows = _Rows(table, np.append(table.graph.first_choice[nodes], choices), column_of, beyond)
    entered = np.zeros(table.graph.nodes, dtype=bool)
    entered[rows.column[rows.span[rolls - 1, 1] :]] = True

    rows.reduce(np.flatnonzero(cyclic), breaks_cycles=True)
    rows.reduce(np.flatnonzero(entered[:rolls])[::-1])
    begin = rows.used
    rows.reduce(rolls + np.arange(len(choices)))
    reserve(100 * (rows.used - begin), "the game's size")

    first = np.append(rows.span[rolls:, 0], rows.used) - begin
    column, entries = rows.column[begin : rows.used] - rolls, rows.entries[begin : rows.used]
    shape = len(choices), table.graph.nodes - rolls
    odds, weighted_reward = (
        sparse.csr_array((x, column, first), shape, copy=True) for x in entries.T
    )
    if not (
        np.allclose(odds.sum(axis=1), 1, rtol=0, atol=1e-9)
        and np.isfinite(weighted_reward.data).all()
    ):
        raise endless_play()  # the chance of leaving a cycle has underflowed
    odds.sort_indices()
    weighted_reward.sort_indices()
    return NextStops(odds, weighted_reward)
