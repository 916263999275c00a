"""Checking the rows of one action's CSR matrix, and copying them to their place in a table."""

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, fetch_ahead, fetch_edges, kernel, lean

SLACK, DIP = 1e-9, 1e-12  # in float64: by which a sum may miss 1, and a probability fall below 0
FLOAT32 = 2.0**-23
Rows = tuple[Array, Array, Array]  # a CSR matrix's indptr, indices and data

# What `survey` says of a state.
MOVES = 1  # an available action pays or leads elsewhere
AVAILABLE = 2  # an action is available
MASKED = 4  # one is not
FILLED = 8  # one that is not has a reward other than 0


@kernel
def allowances(row: Array) -> tuple[float, float]:
    """Return how far rounding may take a row's sum from 1, and a probability below 0.

    Numbers that float32 holds exactly are taken to have been rounded to it, whatever their type.
    """
    count = 0
    for p in row:
        if np.float64(np.float32(p)) != p:
            return SLACK, DIP
        count += p != 0
    return min((8 + count) * FLOAT32, 1e-4), 4 * FLOAT32


@kernel
def tidied(row: Array) -> tuple[int, float]:
    """Return how many entries are positive, or -1 if more than rounding is wrong; and their sum."""
    slack, dip = allowances(row)
    count, total = 0, 0.0
    for p in row:
        if not p >= -dip:
            return -1, total
        if p > 0:
            count, total = count + 1, total + p
    return (count if count == 0 or abs(total - 1) <= slack else -1), total


@lean
def survey(
    a: int,
    matrix: Rows,
    reward: Array,
    terminal: Array,
    width: Array,
    mask: Array,
    flags: Array,
    trusts: bool,
    begin: int,
    end: int,
) -> int:
    """Fill in column `a` of `width`, each choice's number of edges, and `mask`; add to `flags`.

    It does states `begin` to `end`, and returns the first whose row or reward is unsound, or -1.
    If it `trusts` the rows to be plain, it does not read them: see `copy_rows`.
    """
    indptr, indices, data = matrix
    for s in range(U(begin), U(end)):
        first, stop, r, count = SIGNED(indptr[s]), SIGNED(indptr[s + U(1)]), reward[s, a], 0
        if not terminal[s] and r != -np.inf:
            if not 0 <= first <= stop <= len(data):
                return SIGNED(s)
            count = stop - first if trusts else tidied(data[first:stop])[0]
            if count < 0 or (count > 0 and not r < np.inf):
                return SIGNED(s)
        width[s, a], mask[s, a] = max(count, 1), count > 0
        if count == 0:
            flags[s] |= MASKED | FILLED * (r != 0)
        elif not flags[s] & MOVES:
            moves, e = r != 0, first
            while e < stop and not moves:
                moves, e = data[U(e)] > 0 and U(indices[U(e)]) != s, e + 1
            flags[s] |= AVAILABLE | MOVES * moves
    return -1


@lean
def copy_rows(
    a: int,
    matrix: Rows,
    reward: Array,
    is_listed: Array,
    arrival: Array,
    ending: Array,
    table: tuple[Array, Array, Array, Array],
    begin: int,
    end: int,
) -> float:
    """Copy each row that `is_listed`; any other becomes one edge to its state's `ending` node.

    Entering state t leads to node arrival[t]. `reward` is by entry, or empty. Return the most that
    a row's sum misses 1; infinity if a row that is copied whole is not *plain*, with every entry
    positive; and -1 if a column lies outside the matrix.
    """
    (indptr, indices, data), (first_edge, successor, prob, edge_reward) = matrix, table
    states, actions = is_listed.shape
    is_wide = actions * len(data) > 32 * states  # so that writes lie too far apart to be foreseen
    miss, is_plain = 0.0, True
    for s in range(U(begin), U(end)):
        out = U(first_edge[s * U(actions) + U(a)])
        if is_wide:
            soon = min(s + U(4), U(states - 1)) * U(actions) + U(a)
            fetch_edges(successor, prob, first_edge[soon], first_edge[soon + U(1)])
        if not is_listed[s, a]:
            successor[out], prob[out] = ending[s], 1.0
            continue
        first, stop, total = U(indptr[s]), U(indptr[s + U(1)]), 0.0
        is_whole = U(first_edge[s * U(actions) + U(a + 1)]) - out == stop - first
        if is_whole and not len(reward):  # so nothing need be decided for each entry
            least = 1.0
            fetch_ahead(indices, data, first, stop)
            for e in range(first, stop):
                p, t = data[e], np.uint64(indices[e])
                if t >= U(states):
                    return -1.0
                successor[out], prob[out], out = arrival[t], p, out + U(1)
                total, least = total + p, least if least < p else p
            is_plain &= least > 0
            first = stop
        for e in range(first, stop):
            p, t = data[e], np.uint64(indices[e])
            if t >= U(states):
                return -1.0
            if p > 0 or is_whole:
                if len(reward):
                    edge_reward[out] = reward[e]
                successor[out], prob[out], out = arrival[t], p, out + U(1)
                total, is_plain = total + p, is_plain & (p > 0)
        miss, is_plain = max(miss, abs(total - 1)), is_plain & (total < np.inf)
    return miss if is_plain else np.inf


@lean
def normalise(first_edge: Array, prob: Array, begin: int, end: int) -> None:
    """Divide the probabilities of each choice from `begin` to `end` by their sum, in place."""
    for c in range(begin, end):
        first, stop, total = U(first_edge[c]), U(first_edge[c + 1]), 0.0
        for e in range(first, stop):
            total += prob[e]
        if total != 1:
            for e in range(first, stop):
                prob[e] /= total
