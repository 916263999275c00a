"""The equations of one policy: each node's choices are mixed into one.

Edges that then lead to the same successor are merged, since with many actions most of them do.
"""

from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, fetch_ahead, lean
from ...core.limits import ROUNDING
from .equations import Equations, Terms
from .graph import Graph


@lean
def _count_edges(first_edge: Array, weight: Array) -> int:
    edges = 0
    for c in range(len(weight)):
        edges += (first_edge[c + 1] - first_edge[c]) * (weight[c] != 0)
    return edges


@lean
def _mix(terms: Terms, weight: Array, mixed: Terms, total: Array) -> int:
    """Write the `mixed` terms, and return their number of choices. `total` is zero, by node."""
    first_choice, first_edge, successor, coef, _, leak, base, base_error, _ = terms
    new_first_choice, new_first_edge, new_successor, new_coef = mixed[:4]
    new_leak, new_base, new_base_error, merged = mixed[5:]
    choices, out = 0, U(0)
    for node in range(len(total)):
        first, stop = U(first_choice[node]), U(first_choice[node + 1])
        count, edges, begin = 0, 0, out
        leaks = paid = size = error = 0.0
        for c in range(first, stop):
            if weight[c]:
                count, leaks, error = (
                    count + 1,
                    leaks + weight[c] * leak[c],
                    error + weight[c] * base_error[c],
                )
                paid, size = paid + weight[c] * base[c], size + weight[c] * abs(base[c])
        for c in range(first, stop):
            share, e, end = weight[c], U(first_edge[c]), U(first_edge[c + U(1)])
            if not share:
                continue
            edges += SIGNED(end - e)
            fetch_ahead(successor, coef, e, end)
            while e < end and count == 1:
                new_successor[out], new_coef[out] = successor[e], share * coef[e]
                out, e = out + U(1), e + U(1)
            while e < end:  # without a branch, since none could be foreseen
                new_successor[out] = to = successor[e]
                before = total[to]
                total[to], out, e = before + share * coef[e], out + U(before == 0), e + U(1)
        for e in range(begin, out if count > 1 else begin):
            new_coef[e], total[new_successor[e]] = total[new_successor[e]], 0.0
        new_leak[choices], new_base[choices] = leaks, paid
        new_base_error[choices] = error + 2 * ROUNDING * (count - 1) * size
        merged[choices], new_first_edge[choices + 1] = edges - SIGNED(out - begin), out
        new_first_choice[node + 1] = choices = choices + (count > 0)
    return choices


def under(equations: Equations, weight: Array) -> Equations:
    """Return one player's equations with each node's choices mixed by `weight`."""
    n, most = equations.graph.nodes, _count_edges(equations.graph.first_edge, weight) + 1
    first_choice, first_edge = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64)
    successor, coef, by_choice = np.empty(most, np.uint32), np.empty(most), np.empty((4, n))
    mixed = first_choice, first_edge, successor, coef, equations.discount, *by_choice
    choices = _mix(equations.terms, weight, mixed, np.zeros(n))
    (leak, base, base_error, merged), edges = by_choice[:, :choices], first_edge[choices]
    return replace(
        equations.beside_evaluation(),
        graph=Graph(
            first_choice, first_edge[: choices + 1], successor[:edges], equations.graph.source
        ),
        coef=coef[:edges],
        leak=leak,
        base=base,
        base_error=base_error,
        merged=merged,
    )
