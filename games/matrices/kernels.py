"""Checking the rows of one action's CSR matrix, and copying them to their place in a table."""

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, fetch_edges, kernel, lean

SLACK, DIP = 1e-9, 1e-12  # in float64: by which a sum may miss 1, and a probability fall below 0
FLOAT32 = 2.0**-23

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
    indptr: Array,
    indices: Array,
    data: Array,
    reward: Array,
    terminal: Array,
    width: Array,
    mask: Array,
    flags: Array,
) -> tuple[int, float]:
    """Fill in column `a` of `width`, each choice's number of edges, and `mask`; add to `flags`.

    Return the first state whose row or reward is unsound, or -1; and the most that a sum misses 1.
    """
    miss = 0.0
    for s in range(U(len(flags))):
        first, stop, r = U(indptr[s]), U(indptr[s + U(1)]), reward[s, a]
        count, total = 0, 0.0
        if not terminal[s] and r != -np.inf:
            if stop < first or stop > U(len(data)):
                return SIGNED(s), miss
            is_plain = True
            for e in range(first, stop):
                total += data[e]
                is_plain &= data[e] > 0
            count = SIGNED(stop - first)
            if not (is_plain and abs(total - 1) <= SLACK):
                count, total = tidied(data[first:stop])
            if count < 0 or (count > 0 and not r < np.inf):
                return SIGNED(s), miss
        width[s, a], mask[s, a] = max(count, 1), count > 0
        if count == 0:
            flags[s] |= MASKED | FILLED * (r != 0)
            continue
        miss = max(miss, abs(total - 1))
        if not flags[s] & MOVES:
            moves, e = r != 0, first
            while e < stop and not moves:
                moves, e = data[e] > 0 and U(indices[e]) != s, e + U(1)
            flags[s] |= AVAILABLE | MOVES * moves
    return -1, miss


@lean
def copy_rows(
    a: int,
    indptr: Array,
    indices: Array,
    data: Array,
    reward: Array,
    is_listed: Array,
    arrival: Array,
    ending: Array,
    first_edge: Array,
    successor: Array,
    prob: Array,
    edge_reward: Array,
) -> int:
    """Copy each row that `is_listed`; any other becomes one edge to its state's `ending` node.

    Entering state t leads to node arrival[t]. `reward` is by entry, or empty. Return the first
    state with a column outside the matrix, or -1.
    """
    states, actions = is_listed.shape
    is_wide = actions * len(data) > 32 * states  # so that writes lie too far apart to be foreseen
    for s in range(U(states)):
        out = U(first_edge[s * U(actions) + U(a)])
        if is_wide:
            soon = min(s + U(6), U(states - 1)) * U(actions) + U(a)
            fetch_edges(successor, prob, first_edge[soon], first_edge[soon + U(1)])
        if not is_listed[s, a]:
            successor[out], prob[out] = ending[s], 1.0
            continue
        first, stop, at = U(indptr[s]), U(indptr[s + U(1)]), out
        if U(first_edge[s * U(actions) + U(a + 1)]) - out == stop - first and not len(reward):
            highest = U(0)  # no entry is dropped, so nothing need be decided for each
            for k in range(stop - first):
                t = U(indices[first + k])
                successor[out + k], highest = arrival[min(t, U(states - 1))], max(highest, t)
                prob[out + k] = data[first + k]
            if highest >= U(states):
                return SIGNED(s)
            continue
        for e in range(first, stop):
            p, t = data[e], U(indices[e])
            if t >= U(states):
                return SIGNED(s)
            if p > 0:
                successor[at], prob[at], at = arrival[t], p, at + U(1)
        if len(reward):
            for e in range(first, stop):
                if data[e] > 0:
                    edge_reward[out], out = reward[e], out + U(1)
    return -1


@kernel
def normalise(first_edge: Array, prob: Array) -> None:
    """Divide each choice's probabilities by their sum, in place."""
    for c in range(len(first_edge) - 1):
        first, stop, total = U(first_edge[c]), U(first_edge[c + 1]), 0.0
        for e in range(first, stop):
            total += prob[e]
        if total != 1:
            for e in range(first, stop):
                prob[e] /= total
