"""The Markov chain that a policy makes of Bellman equations."""

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, fetch_edges, kernel
from ..linear.chain import TINY, Chain
from ..linear.krylov import Moves
from .equations import Equations, Terms
from .graph import Graph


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
    """Write the policy's chain on `nodes`. Return its band's two widths and its upward drift."""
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
    """Spread `leaving` to and fro, which mostly settles it without reversing the moves."""
    rest = np.flatnonzero(~leaving)
    for _ in range(12):
        for i in rest[::-1]:
            for e in range(U(first[i]), U(first[i + 1])):
                leaving[i] |= leaving[target[e]]
        rest = rest[~leaving[rest]][::-1].copy()


def trapped(chain: Chain) -> Array:
    """Return the mask of nodes from which play never leaves the chain."""
    leaving = chain.exit > 0
    _spread_leaving(chain.moves.first, chain.moves.target, leaving)
    if not leaving.all():
        turned = chain.moves.transposed()
        leaving = Graph(np.arange(len(chain) + 1), turned.first, turned.target).reached(leaving)
    return ~leaving


def chain_of(equations: Equations, nodes: Array, place: Array, policy: Array, v: Array) -> Chain:
    """Return the chain of `policy` on `nodes`. Other nodes' values are read from `v`.

    `place` is each node's position in `nodes`, or -1.
    """
    most = _count_edges(equations.graph.first_edge, nodes, policy)
    first, rows = np.zeros(len(nodes) + 1, np.int64), np.empty((3, len(nodes)))
    target, share = np.empty(most, np.uint32), np.empty(most)
    arrays = first, target, share, rows
    below, above, rising = _extract(equations.terms, nodes, place, policy, v, *arrays)
    moves = Moves(first, target[: first[-1]], share[: first[-1]], rising / max(len(nodes), 1))
    return Chain(moves, rows[0], rows[1], rows[2], below, above, equations.room)
