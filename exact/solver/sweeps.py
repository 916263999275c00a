"""Gauss-Seidel value iteration: v[n] ← max_c q[c], node after node, in place."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, fetch_ahead, fetch_edges, kernel, lean, prefetch
from ...core.limits import ROUNDING
from .equations import Terms

RESTING = 4 * ROUNDING  # a value that moves by a smaller share of itself has come to rest
WORK = 20_000_000  # edges between returns to Python, so that Ctrl-C works


@lean
def _q(terms: Terms, c: int, v: Array) -> float:
    _, first_edge, successor, coef, discount, _, base = terms[:7]
    total, other, e, stop = 0.0, 0.0, U(first_edge[c]), U(first_edge[c + U(1)])
    if base[c] == -np.inf:
        return -np.inf
    fetch_ahead(successor, coef, e, stop)
    if (stop - e) & U(1):
        total, e = coef[e] * v[successor[e]], e + U(1)
    while e < stop:  # in two sums, so that neither waits for the other
        total += coef[e] * v[successor[e]]
        other += coef[e + U(1)] * v[successor[e + U(1)]]
        e += U(2)
    return base[c] + discount * (total + other)


@lean
def _sweep(terms: Terms, nodes: Array, v: Array, policy: Array, floor: float) -> bool:
    """Update `nodes` in turn. Return whether any moved by more than rounding and `floor`."""
    first_choice, moved = terms[0], False
    for node in nodes:
        first, stop = U(first_choice[node]), U(first_choice[node + U(1)])
        best, pick = -np.inf if first < stop else 0.0, SIGNED(-1)
        for c in range(first, stop):
            q = _q(terms, c, v)
            best, pick = q if q > best else best, SIGNED(c) if q > best else pick
        moved |= abs(best - v[node]) > max(floor, RESTING * abs(best))
        v[node], policy[node] = best, pick
    return moved


@lean
def sweep(terms: Terms, nodes: Array, v: Array, policy: Array) -> None:
    """Update the value and the best choice of `nodes` in turn."""
    _sweep(terms, nodes, v, policy, 0.0)


@lean
def _solve_alone(terms: Terms, node: int, v: Array, policy: Array) -> None:
    """Solve a node whose only cycle is to itself, by repeating each choice until it leaves."""
    first_choice, first_edge, successor, coef, discount, leak, base = terms[:7]
    v[node] = -np.inf
    for c in range(first_choice[node], first_choice[node + 1]):
        total, leaves = base[c], leak[c]
        for e in range(first_edge[c], first_edge[c + 1]):
            if successor[e] != node:
                total += discount * coef[e] * v[successor[e]]
                leaves += discount * abs(coef[e])
            elif coef[e] < 0:
                leaves -= 2 * discount * coef[e]
        if leaves > 0 and total / leaves > v[node]:
            v[node], policy[node] = total / leaves, c


def _settling_work(terms: Terms, _: Array, __: Array, cyclic: Array, *rest: Any) -> float:
    (sweeps, edges), size = rest[-1], len(terms[2])
    return float(min(WORK, size + (sweeps * size + np.count_nonzero(cyclic) * edges) / 4))


@kernel(work=_settling_work)
def settle(
    terms: Terms,
    order: Array,
    bounds: Array,
    cyclic: Array,
    v: Array,
    policy: Array,
    cursor: Array,
    floor: float,
    patience: tuple[int, int],
) -> bool:
    """Solve block after block: one pass without a cycle, and with one, sweeps until it rests.

    `cursor` holds the block and its sweeps so far. Return whether that block is stuck, after as
    many sweeps as `patience` says, if a few more would pass its edges. Between two players a small
    value can be a difference of large ones, so patient sweeps overlook ever more of their rounding.
    """
    first_choice, first_edge = terms[0], terms[1]
    work = 0
    while cursor[0] < len(cyclic) and work < WORK:
        block = cursor[0]
        nodes, edges, moved, noise = order[bounds[block] : bounds[block + 1]], 0, True, floor
        for node in nodes:
            edges += 2 + first_edge[first_choice[node + 1]] - first_edge[first_choice[node]]
            if cyclic[block] and len(nodes) > 1 and not patience[0] and 4 * edges > patience[1]:
                return True
        if cyclic[block] and len(nodes) == 1:
            _solve_alone(terms, SIGNED(nodes[0]), v, policy)
            moved, work = False, work + edges
        while moved and work < WORK:
            if cyclic[block] and cursor[1] >= patience[0] and (cursor[1] + 4) * edges > patience[1]:
                return True
            if patience[0] and (cursor[1] % 8 == 7 or not work):
                for node in nodes:
                    noise = max(noise, RESTING * abs(v[node]) * (cursor[1] // 8) / 8)
            moved = _sweep(terms, nodes, v, policy, noise) and cyclic[block]
            cursor[1], work = cursor[1] + 1, work + edges
        if not moved:
            cursor[0], cursor[1] = block + 1, 0
    return False


@lean
def greediest(terms: Terms, nodes: Array, policy: Array) -> int:
    """Pick the greatest reward at each node. Return in how many that tells choices apart."""
    first_choice, base, telling = terms[0], terms[6], 0
    for node in nodes:
        first, stop = U(first_choice[node]), U(first_choice[node + U(1)])
        pick, best, worst, c = first, base[first], base[first], first + U(1)
        while c < stop:
            pick += (c - pick) * U(base[c] > best)
            best, worst, c = max(best, base[c]), min(worst, base[c]), c + U(1)
        policy[node], telling = pick, telling + (worst < best or stop == first + U(1))
    return telling


@lean
def improve(
    terms: Terms,
    nodes: Array,
    v: Array,
    policy: Array,
    margin: float,
    floor: float,
    safe: Array,
    drift: float,
) -> tuple[int, int, float, float]:
    """Sweep once, changing a node's choice only for one that is clearly better.

    Clearly is by `floor`, and by `margin` as a share of what is summed. `drift` is how far values
    have moved against each other so far; a node's choice is `safe`, and is not looked at, until
    that passes its lead. Return the changes, the nodes looked at, and the greatest rise and fall.
    """
    first_choice, first_edge, successor, coef, discount, _, base = terms[:7]
    switched, seen, rise, fall = 0, 0, 0.0, 0.0
    ahead = -128 if len(nodes) and nodes[0] > nodes[-1] else 0
    for node in nodes:
        if safe[node] > drift:
            continue
        if ahead:  # the processor does not foresee a sweep that goes down
            c = first_choice[node]
            prefetch(first_edge, c + ahead)
            prefetch(base, c + ahead)
            fetch_edges(
                successor,
                coef,
                first_edge[c] + 2 * ahead,
                first_edge[first_choice[node + U(1)]] + 2 * ahead - 7,
            )
        first, stop, held = U(first_choice[node]), U(first_choice[node + U(1)]), U(policy[node])
        pick, best, second, kept = held, -np.inf, -np.inf, -np.inf
        for c in range(first, stop):  # without a branch, since none could be foreseen
            q = _q(terms, c, v)
            pick = c if q > best else pick
            lesser, kept = q if q < best else best, q if c == held else kept
            best, second = q if q > best else best, lesser if lesser > second else second
        if best - kept > floor:
            size = abs(base[pick])
            for e in range(U(first_edge[pick]), U(first_edge[pick + U(1)])):
                size += discount * abs(coef[e] * v[successor[e]])
            if best - kept > margin * size:
                policy[node], kept, switched = pick, best, switched + 1
        change, seen = kept - v[node], seen + 1
        rise, fall = change if change > rise else rise, -change if -change > fall else fall
        v[node] = kept  # a node with one choice is always looked at, to pass changes on
        safe[node] = drift + (kept - second) / 2 if second > -np.inf else 0.0
    return switched, seen, rise, fall
