"""Optimistic value iteration: a bound that needs no count of moves, for play that hardly ends.

Values that no choice can improve on lie above the optimum. So they are raised, rounding up, until
that holds. A choice that pays nothing never raises a value past its greatest successor, which lets
a plateau become exactly level, and there differences have no rounding. The same, upside down and
for one policy, gives values below that policy's. See Hartmanns and Kaminski, "Optimistic Value
Iteration" (2020), for the idea of checking a guess at the upper bound.
"""

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, lean
from ...core.limits import ROUNDING
from .equations import Equations, Terms
from .sweeps import WORK

OVERSHOOT = 1 / 8  # a value raised for the k-th time goes k times this many roundings too far


@lean
def _raised(terms: Terms, node: int, v: Array, overshoot: float) -> float:
    """Return the least value of `node`, rounded up, on which none of its choices improves."""
    first_choice, first_edge, successor, coef, discount, leak, base, base_error, merged = terms
    own = new = v[node]
    for c in range(U(first_choice[node]), U(first_choice[node + U(1)])):
        first, stop = U(first_edge[c]), U(first_edge[c + U(1)])
        moved = spread = leaves = 0.0
        top = 0.0 if leak[c] else -np.inf
        for e in range(first, stop):
            term = coef[e] * (v[successor[e]] - own)
            moved, spread = moved + term, spread + abs(term)
            if successor[e] != node:
                top, leaves = max(top, v[successor[e]]), leaves + coef[e]
        others = abs(base[c]) + leak[c] * abs(own)
        width = float(stop - first) + (merged[c] if len(merged) else 0.0)
        slack = base_error[c] + ROUNDING * (2 * width + 12) * (spread + others)
        gain = base[c] + discount * moved - leak[c] * own + slack
        if gain > 0:  # which a barred choice's NaN is not
            level = np.nextafter(own + gain / (leaves + leak[c]) + overshoot * abs(own), np.inf)
            new = max(new, min(level, top) if base[c] + base_error[c] <= 0 else level)
    return new


@lean(work=lambda *given: given[-1] / 8)
def _raise_until_stable(
    terms: Terms,
    entries: tuple[Array, ...],
    order: Array,
    v: Array,
    due: Array,
    times: Array,
    most: int,
) -> bool:
    """Sweep the nodes that are `due`, over about `most` edges. Return whether none is left."""
    (first_entry, entry, owner), work, moved = entries, 0, True
    while moved and work < most:
        moved, work = False, work + len(order) // 4
        for node in order:
            if due[node]:
                due[node], new = False, _raised(terms, node, v, OVERSHOOT * ROUNDING * times[node])
                work += 10 + 3 * (terms[1][terms[0][node + 1]] - terms[1][terms[0][node]])
                if new > v[node]:
                    v[node], due[node], moved, times[node] = new, True, True, times[node] + 1
                    for k in range(U(first_entry[node]), U(first_entry[node + U(1)])):
                        due[owner[entry[k]]] = True
    return not moved


def upper_bound(equations: Equations, v: Array, rounds: int) -> Array:
    """Return values that lie above the optimum; infinite if `rounds` of work do not find any."""
    graph = equations.graph
    above, due, times = v.copy(), ~graph.final, np.zeros(graph.nodes)
    entries, work = (*graph.entries, graph.owner), min(WORK, 500 * len(graph.successor) + 10_000)
    for _ in range(rounds):
        if _raise_until_stable(
            equations.terms, entries, graph.blocks.order, above, due, times, work
        ):
            return above
    return np.full(graph.nodes, np.inf)


def lower_bound(equations: Equations, v: Array, policy: Array, rounds: int) -> Array:
    """Return values that lie below those of `policy`, under which play must end."""
    played = equations.only(policy[policy >= 0])
    return -upper_bound(played.with_rewards(-played.base, played.base_error), -v, rounds)
