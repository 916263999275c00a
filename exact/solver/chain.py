"""One policy's Markov chain on some of the nodes, as a linear system.

    x = right + P · x

A row of P and its `exit` sum to 1. Moves from a node to itself are left out, and the rest is scaled
up, so the system is known to rounding however long play stays.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, fetch_edges, kernel
from .equations import Equations, Terms
from .krylov import Moves

TINY = 1e-300  # stands for a chance of leaving that is 0, or too small for float64


@kernel
def _count_edges(first_edge: Array, nodes: Array, policy: Array) -> int:
    edges = 0
    for node in nodes:
        edges += first_edge[U(policy[node] + 1)] - first_edge[U(policy[node])]
    return edges


@kernel
def _extract(
    terms: Terms,
    nodes: Array,
    place: Array,
    policy: Array,
    v: Array,
    first: Array,
    target: Array,
    share: Array,
    rows: Array,
) -> tuple[int, int, float]:
    _, first_edge, successor, coef, discount, leak, base, _ = terms
    used, below, above, rising = U(0), 0, 0, 0.0
    for i in range(len(nodes)):
        soon = policy[nodes[min(i + 12, len(nodes) - 1)]]
        fetch_edges(successor, coef, first_edge[soon], first_edge[soon + 1])
        c, begin = U(policy[nodes[i]]), used
        paid, leaves, moves, up = base[c], leak[c], 0.0, 0.0
        for e in range(U(first_edge[c]), U(first_edge[c + U(1)])):
            j, p = place[successor[e]], discount * coef[e]
            if j < 0:
                paid, leaves = paid + p * v[successor[e]], leaves + p
            elif j != i:
                target[used], share[used], used = j, p, used + U(1)
                moves, below, above = moves + p, max(below, i - j), max(above, j - i)
                up += p * (j > i)
        stay = 1 / max(leaves + moves, TINY)
        rising += (2 * up - moves) * stay
        for k in range(begin, used):
            share[k] *= stay
        first[i + 1], rows[0, i], rows[1, i], rows[2, i] = used, paid * stay, leaves * stay, stay
    return below, above, rising


@kernel
def _spread_leaving(first: Array, target: Array, leaving: Array) -> None:
    """To and fro, which mostly settles it, and spares turning the moves round."""
    rest = np.flatnonzero(~leaving)
    for _ in range(12):
        for i in rest[::-1]:
            for e in range(U(first[i]), U(first[i + 1])):
                leaving[i] |= leaving[target[e]]
        rest = rest[~leaving[rest]][::-1].copy()


@kernel
def _mark_leaving(first: Array, source: Array, leaving: Array) -> None:
    stack, count = np.empty(len(leaving), np.uint32), 0
    for i in np.flatnonzero(leaving):
        stack[count], count = i, count + 1
    while count:
        count -= 1
        for e in range(first[stack[count]], first[stack[count] + 1]):
            if not leaving[source[e]]:
                leaving[source[e]], stack[count], count = True, source[e], count + 1


@dataclass(frozen=True, eq=False)
class Chain:
    moves: Moves
    right: Array
    exit: Array
    stay: Array  # the mean number of moves that play spends in a node, once there
    below: int  # how far before the diagonal P has entries, ...
    above: int  # ... and how far after it
    room: float  # in bytes, for its factors

    def __len__(self) -> int:
        return len(self.exit)

    def moves_as(self, other: "Chain") -> bool:
        mine, theirs = (
            (c.exit, c.moves.first, c.moves.target, c.moves.share) for c in (self, other)
        )
        return all(map(np.array_equal, mine, theirs))

    def trapped(self) -> Array:
        """The nodes from which play never leaves."""
        leaving = self.exit > 0
        _spread_leaving(self.moves.first, self.moves.target, leaving)
        if not leaving.all():
            turned = self.moves.transposed()
            _mark_leaving(turned.first, turned.target, leaving)
        return ~leaving


def chain_of(equations: Equations, nodes: Array, place: Array, policy: Array, v: Array) -> Chain:
    """`place` is each node's position in `nodes`, or -1. The others' values are read from `v`."""
    most = _count_edges(equations.graph.first_edge, nodes, policy)
    first, rows = np.zeros(len(nodes) + 1, np.int64), np.empty((3, len(nodes)))
    target, share = np.empty(most, np.uint32), np.empty(most)
    arrays = first, target, share, rows
    below, above, rising = _extract(equations.terms, nodes, place, policy, v, *arrays)
    moves = Moves(first, target[: first[-1]], share[: first[-1]], rising / max(len(nodes), 1))
    return Chain(moves, rows[0], rows[1], rows[2], below, above, equations.room)
