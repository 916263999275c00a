"""Finding a potential h that explains some choices' rewards: r + h(s′) - h(s) = 0, to rounding.

Rewards by edge must do so on every edge, so a spanning tree gives h. A loop that breaks even only
on average then has none. Rewards by choice are expectations, which must satisfy r + P·h - h = 0;
least squares gives that h.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, spans
from ...core.limits import ROUNDING
from ...core.threads import one_blas_thread
from .equations import Equations
from .undiscounted import EVEN

SINGLE = 2.0**-23  # twice what one operation in float32 is off by, as a share of its result
ROUND = 2.0**-6  # multiples of this, if they have few digits, are taken to have been typed
RIDGE = 1e-13  # makes the normal equations regular; refinement takes its effect out again
PROBES = 4  # random right-hand sides, which show how far rounding can move a potential


class Rewards(NamedTuple):
    """A table's rewards as they were given, and what is known of their rounding."""

    paid: Array  # by edge, or by choice
    by_edge: bool
    are_single: bool  # whether they have been rounded to float32
    greatest: float

    @classmethod
    def of(cls, equations: Equations, paid: Array, on_loops: Array) -> "Rewards":
        """Read `paid`. Numbers that float32 holds were rounded to it, unless they look typed."""
        by_edge = len(paid) == len(equations.coef)
        looping = paid[equations.graph.per_edge(on_loops) if by_edge else on_loops]
        with np.errstate(over="ignore"):
            are_single = (looping.astype(np.float32) == looping).all()
        are_single = are_single and (looping % np.where(np.abs(looping) < 2**16, ROUND, 1)).any()
        return cls(paid, by_edge, bool(are_single), float(np.abs(paid).max()))

    def leeway(self, equations: Equations, choices: Array, span: float = 0.0) -> Array:
        """Return how far rounding may have moved the mean rewards of the listed choices.

        P·Φ - Φ is off by a few of the last digits of Φ, however small the difference is. That
        digit is then the reward's last. `span` is how large Φ is known to be.
        """
        first_edge, share = equations.graph.first_edge, EVEN + SINGLE * self.are_single
        widths = first_edge[choices + 1] - first_edge[choices]
        if self.by_edge:
            edges, row = spans(first_edge, choices), np.arange(len(choices)).repeat(widths)
            return share * np.bincount(row, equations.coef[edges] * np.abs(self.paid[edges]))
        size = np.abs(self.paid[choices])
        fraction, exponent = np.frexp(size)
        digits = np.ldexp(fraction, 53).astype(np.int64)
        last = np.ldexp(1.0 * (digits & -digits), exponent - 53)
        last *= (widths > 1) & (self.are_single | (last < ROUND))
        most = (4 * SINGLE if self.are_single else EVEN) * max(self.greatest, span)
        return share * size + 8 * np.minimum(last, most / 8)


class Fit(NamedTuple):
    """A potential on the nodes that some choices touch."""

    nodes: Array
    part: Array  # nodes that the choices connect have the same number here
    potential: Array
    error: Array  # how far it is from one that explains the rewards exactly, if there is one
    blur: Array  # by part, about how far the rewards' own rounding has moved it
    fails: Array  # by part, whether more than rounding is left unexplained


def _greatest(part: Array, amounts: Array, parts: int) -> Array:
    greatest = np.zeros(parts)
    np.maximum.at(greatest, part, amounts)
    return greatest


def _spanning_forest(tail: Array, head: Array, size: Array, part: Array) -> tuple[Array, Array]:
    """Return each node's parent, and the edge to it, in a forest of the smallest edges.

    A root is its own parent. No edge of the forest is larger than one that closes a cycle with it.
    """
    from scipy.sparse import csgraph, csr_array

    n, order = len(part), np.argsort(size, kind="stable")
    low, high = np.minimum(tail, head)[order], np.maximum(tail, head)[order]
    rank = np.unique(low * n + high, return_index=True)[1]
    rank = rank[low[rank] < high[rank]]
    ends = low[rank].astype(np.int32), high[rank].astype(np.int32)
    forest = csgraph.minimum_spanning_tree(csr_array((rank + 1.0, ends), (n, n)))
    roots, edges = np.unique(part, return_index=True)[1], order[forest.data.astype(np.int64) - 1]
    depth = csgraph.dijkstra(forest, False, roots, unweighted=True, min_only=True)
    child = np.where(depth[tail[edges]] > depth[head[edges]], tail[edges], head[edges])
    parent, link = np.arange(n), np.zeros(n, np.int64)
    parent[child], link[child] = tail[edges] + head[edges] - child, edges
    return parent, link


def _sums_to_root(parent: Array, amounts: Array) -> Array:
    """Return each node's sum of `amounts` on its way to the root, by pointer jumping."""
    total = amounts * (parent != np.arange(len(parent)))
    while (parent[parent] != parent).any():
        total, parent = total + total[parent], parent[parent]
    return total


def _by_tree(
    tail: Array, head: Array, reward: Array, part: Array, are_single: bool
) -> tuple[Array, Array, Array, Array]:
    """Return a `Fit`'s potential, error, blur and failures, from rewards by edge."""
    size, parts = np.abs(reward), int(part.max()) + 1
    parent, link = _spanning_forest(tail, head, size, part)
    sign = np.where(tail[link] == np.arange(len(part)), 1.0, -1.0)
    potential, left = np.zeros(len(part)), reward
    for _ in range(2):  # a second term keeps large potentials from hiding small rewards
        term = _sums_to_root(parent, sign * left[link])
        potential, left = potential + term, left + (term[head] - term[tail])
    depth, way = _sums_to_root(parent, np.ones(len(part))), _sums_to_root(parent, size[link])
    cycle = size + np.minimum(way[tail] + way[head], size * (depth[tail] + depth[head]))
    beyond = np.abs(left) - 4 * EVEN * size - 64 * ROUNDING * np.abs(term[tail]) * (tail != head)
    beyond -= (SINGLE if are_single else 4 * ROUNDING) * cycle
    if not (are_single or (reward % ROUND).any()):  # typed numbers have not been rounded
        beyond = np.abs(left)
    blur = 4 * _greatest(part[tail], np.abs(left), parts)
    return potential, 4 * ROUNDING * way, blur, _greatest(part[tail], beyond, parts) > 0


def _least_squares(matrix: Any) -> Callable[[Array], Array]:
    """Return a solver of matrix · x ≈ b. It iterates where that ends soon, as factors fill in."""
    from scipy.sparse import eye_array, linalg

    turned, n = matrix.T.tocsr(), matrix.shape[1]
    normal = linalg.LinearOperator((n, n), lambda x: turned @ (matrix @ x) + RIDGE * x, dtype=float)

    def iterate(right: Array) -> Any:
        return linalg.cg(normal, right, rtol=1e-5, maxiter=100)

    factors = None
    if n < 500 or iterate(turned @ (matrix @ np.random.default_rng(0).normal(size=n)))[1]:
        factors = linalg.splu((turned @ matrix + RIDGE * eye_array(n)).tocsc(), "MMD_AT_PLUS_A", 0)

    def solve(b: Array) -> Array:
        x, scale = np.zeros(n), np.abs(b).max() or 1.0
        for _ in range(5):
            right = turned @ (b - matrix @ x) / scale
            x += scale * (factors.solve(right) if factors else iterate(right)[0])
        return x

    return solve


@one_blas_thread()
def _by_least_squares(
    moves: Any, tail: Array, reward: Array, part: Array, leeway: Callable[[float], Array]
) -> tuple[Array, Array, Array, Array]:
    """Return a `Fit`'s potential, error, blur and failures, from rewards by choice.

    `moves` is P without the chance of staying. The error is by statistical condition estimation
    (Kenney and Laub, 1994). A part also fails where a random potential cannot be found again.
    """
    from scipy.sparse import csr_array, diags_array

    leaves, parts, own = moves.sum(axis=1), int(part.max()) + 1, part[tail]
    scale, rng = 1 / np.where(leaves > 0, leaves, 1).clip(1e-100), np.random.default_rng(0)
    stays = csr_array((leaves, (np.arange(len(tail)), tail)), moves.shape)
    matrix = diags_array(scale) @ (stays - moves)
    solve = _least_squares(matrix)

    def mean_square(by_row: Array) -> Array:
        unit = _greatest(own, np.abs(by_row), parts).clip(1e-300)  # squares could overflow
        return unit * np.sqrt(np.bincount(own, (by_row / unit[own]) ** 2) / np.bincount(own))

    potential = solve(scale * reward)
    left = mean_square(scale * reward - matrix @ potential)
    rounding = 8 * ROUNDING * mean_square(abs(matrix) @ np.abs(potential))
    fails = ~(left <= rounding + mean_square(scale * leeway(float(np.ptp(potential)))))
    if fails.all():
        return potential, np.zeros(len(part)), left, fails
    known = matrix @ rng.normal(size=len(part))
    fails |= ~(_greatest(own, np.abs(known - matrix @ solve(known)), parts) <= 64 * ROUNDING)
    moved = np.abs([solve(rng.normal(size=len(tail))) for _ in range(PROBES)]).max(axis=0)
    growth = 4 * (1 + _greatest(part, moved, parts))
    return potential, (growth * rounding)[part], growth * left, fails


def fit_potential(equations: Equations, rewards: Rewards, choices: Array) -> Fit:
    """Return the potential that comes nearest to explaining the rewards of the listed choices."""
    from scipy.sparse import csgraph, csr_array

    graph, count = equations.graph, len(choices)
    edges = spans(graph.first_edge, choices)
    row = np.arange(count).repeat(graph.first_edge[choices + 1] - graph.first_edge[choices])
    touched = np.append(graph.owner[choices], graph.successor[edges])
    nodes, place = np.unique(touched, return_inverse=True)
    owner, head, n = place[:count], place[count:], len(nodes)
    tail = owner[row]
    part = csgraph.connected_components(
        csr_array((np.ones(len(row)), (tail, head)), (n, n)), False
    )[1]
    if rewards.by_edge:
        found = _by_tree(tail, head, rewards.paid[edges], part, rewards.are_single)
        return Fit(nodes, part, *found)
    moves = csr_array((equations.coef[edges] * (tail != head), (row, head)), (count, n))
    found = _by_least_squares(
        moves,
        owner,
        rewards.paid[choices],
        part,
        lambda span: rewards.leeway(equations, choices, span),
    )
    return Fit(nodes, part, *found)
