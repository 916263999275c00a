"""The Markov chain that a policy makes of Bellman equations."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, fetch_edges, lean
from ..linear.chain import TINY, Chain, Rows
from .equations import Equations, Terms
from .graph import Graph

RIGHT, EXIT, STAY, RISING = range(4)


class Played(NamedTuple):
    """A chain, and the choice that each of its rows was made from."""

    chain: Chain
    choices: Array
    rows: Array  # (4, rows): the chain's arrays by row


@lean
def _count_edges(first_edge: Array, choices: Array) -> int:
    edges = 0
    for c in choices:
        edges += first_edge[U(c + 1)] - first_edge[U(c)]
    return edges


@lean
def _extract(
    terms: Terms,
    choices: Array,
    place: Array,
    v: Array,
    held: Array,
    old: Rows,
    new: Rows,
    rows: Array,
) -> tuple[int, int]:
    """Write the rows of `choices`. Where one was `held` before, copy its `old` moves instead.

    Return how far the other rows reach before the diagonal, and after it.
    """
    first_edge, successor, coef, discount, leak, base = terms[1:7]
    (first, target, share), (old_first, old_target, old_share), n = new, old, len(choices)
    i, used, below, above = 0, U(0), 0, 0
    while i < n:
        run = i
        while i < len(held) and held[i] == choices[i]:
            first[i + 1], i = old_first[i + 1] - old_first[run] + first[run], i + 1
        if i > run:
            begin = U(old_first[run])
            for k in range(U(first[i]) - used):
                target[used + k], share[used + k] = old_target[begin + k], old_share[begin + k]
            used = U(first[i])
            continue
        soon = U(choices[min(i + 12, n - 1)])
        fetch_edges(successor, coef, first_edge[soon], first_edge[soon + U(1)])
        c, begin, lowest, highest = U(choices[i]), used, i, i
        paid, leaves, moves, up = base[c], leak[c], 0.0, 0.0
        for e in range(U(first_edge[c]), U(first_edge[c + U(1)])):
            j, p = SIGNED(place[successor[e]]), discount * coef[e]
            if j < 0:
                paid, leaves = paid + p * v[successor[e]], leaves + p
                continue
            target[used], share[used], used = j, p, used + U(j != i)
            moves, up = moves + p * (j != i), up + p * (j > i)
            lowest, highest = min(lowest, j), max(highest, j)
        stay, below, above = (
            1 / max(leaves + moves, TINY),
            max(below, i - lowest),
            max(above, highest - i),
        )
        while begin < used:
            share[begin], begin = share[begin] * stay, begin + U(1)
        rows[RIGHT, i], rows[EXIT, i], rows[STAY, i] = paid * stay, leaves * stay, stay
        rows[RISING, i], first[i + 1], i = (2 * up - moves) * stay, used, i + 1
    return below, above


@lean
def _spread_leaving(first: Array, target: Array, leaving: Array, rest: Array) -> None:
    """Spread `leaving` among the `rest` to and fro, for as long as that settles many."""
    count, settled, step = len(rest), len(rest), -1
    begin, turns = count - 1, 0
    while count and (turns < 4 or 64 * settled > count):
        kept = 0
        for k in range(count):
            i = rest[U(begin + step * k)]
            leaves, e, stop = False, U(first[i]), U(first[i + U(1)])
            while e < stop:
                leaves, e = leaves | leaving[target[e]], e + U(1)
            leaving[i], rest[U(begin + step * kept)], kept = leaves, i, kept + (not leaves)
        begin, step, turns = begin + step * (kept - 1), -step, turns + 1
        count, settled = kept, count - kept


def trapped(chain: Chain) -> Array:
    """Return the mask of nodes from which play never leaves the chain."""
    leaving, (first, target, _) = chain.exit > 0, chain.moves
    _spread_leaving(first, target, leaving, np.flatnonzero(~leaving).astype(np.uint32))
    if not leaving.all():
        leaving = Graph(np.arange(len(chain) + 1), first, target).reaching(leaving)
    return ~leaving


def play(
    equations: Equations, choices: Array, place: Array, v: Array, before: Played | None = None
) -> Played:
    """Return the chain of `choices`, which are those of some nodes in order.

    Args:
        equations: whose choices they are.
        choices: one for each row of the chain.
        place: each node's row, or -1.
        v: the values of the nodes that have no row.
        before: the chain of other choices on the same terms, whose rows may be taken over.
    """
    n, most = len(choices), _count_edges(equations.graph.first_edge, choices) + 1
    new: Rows = np.zeros(n + 1, np.int64), np.empty(most, np.uint32), np.empty(most)
    if before is None:
        held, old, rows, reach = choices[:0], new, np.empty((4, n)), (0, 0)
    else:
        chain, held, rows = before
        old, reach = chain.moves, (chain.below, chain.above)
        rows = rows.copy()
    below, above = _extract(equations.terms, choices, place, v, held, old, new, rows)
    (first, target, share), (right, leaves, stay, rising) = new, rows
    moves, band = (
        (first, target[: first[-1]], share[: first[-1]]),
        (max(below, reach[0]), max(above, reach[1])),
    )
    return Played(Chain(moves, right, leaves, stay, rising, *band, equations.room), choices, rows)


def chain_of(equations: Equations, nodes: Array, place: Array, policy: Array, v: Array) -> Chain:
    """Return the chain of `policy` on `nodes`. See `play`."""
    return play(equations, policy[nodes], place, v).chain
