"""Gaussian elimination of any sparse chain, by the multifrontal method (Duff and Reid, 1983).

A group of nodes is eliminated in a dense *front*: the group, and its *border* of later nodes that
it is joined to by then. What that adds among the border is handed on to the front of the border's
first node. Pivots are sums, as in `banded.py`; the chance of leaving is the front's last column.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets
from ...core.jit import U, kernel, lean, summing
from ...core.threads import one_blas_thread
from .chain import TINY, Chain
from .dissection import Ordering

BLAS = 30_000  # multiplications from which a product is handed to BLAS


class FrontPlan(NamedTuple):
    """The shape of each group's front, in the order of elimination."""

    bounds: Array
    first_entry: Array  # the entries of P whose earlier node is in the group
    entries: Array  # (entries, 3): row, column and place in `share`
    first_border: Array
    border: Array
    child: Array  # one front that hands on to this one, or -1
    sibling: Array  # the next that hands on to the same, or -1


@kernel
def _sort_entries(
    first: Array, target: Array, position: Array, group: Array, first_entry: Array, entries: Array
) -> None:
    for i in range(len(position)):
        for e in range(U(first[i]), U(first[i + 1])):
            first_entry[group[min(position[i], position[target[e]])]] += 1
    for g in range(1, len(first_entry)):
        first_entry[g] += first_entry[g - 1]
    for i in range(len(position)):
        for e in range(U(first[i]), U(first[i + 1])):
            g = group[min(position[i], position[target[e]])]
            first_entry[g] -= 1
            at = U(first_entry[g])
            entries[at, 0], entries[at, 1], entries[at, 2] = position[i], position[target[e]], e


@kernel
def _find_borders(plan: FrontPlan, group: Array, most: float) -> bool:
    """Fill in the borders. Return False if they, or `most` numbers of factors, do not suffice."""
    bounds, first_entry, entries, first_border, border, child, sibling = plan
    seen, used, size = np.full(len(group), -1, np.int32), 0, 0.0
    for g in range(len(child)):
        stop, begin, parent = bounds[g + 1], used, len(group)
        if used + len(group) > len(border):
            return False
        for k in range(U(first_entry[g]), U(first_entry[g + 1])):
            node = max(entries[k, 0], entries[k, 1])
            if node >= stop and seen[node] != g:
                seen[node], border[used], used, parent = g, node, used + 1, min(parent, node)
        below = child[g]
        while below >= 0:
            for k in range(U(first_border[below]), U(first_border[below + 1])):
                node = border[k]
                if node >= stop and seen[node] != g:
                    seen[node], border[used], used, parent = g, node, used + 1, min(parent, node)
            below = sibling[below]
        first_border[g + 1], own = used, stop - bounds[g]
        size += own * (own + 2.0 * (used - begin))
        if size + 2.0 * (used - begin) ** 2 > most:
            return False
        if used > begin:
            sibling[g], child[group[parent]] = child[group[parent]], g
    return True


@lean
def _take_in(flat: Array, row: int, width: int, count: int, stop: int) -> None:
    """Eliminate the first `count` nodes from the row at `row`, in its columns up to `stop`."""
    one, two, three, k = U(1), U(2), U(3), U(0)
    while k + three < count:  # four at a time, which spares three passes over the row
        a = k * width
        b, c, d = a + width, a + two * width, a + three * width
        fa = flat[row + k] * flat[a + k]
        fb = (flat[row + k + one] + fa * flat[a + k + one]) * flat[b + k + one]
        fc = flat[row + k + two] + fa * flat[a + k + two] + fb * flat[b + k + two]
        fc *= flat[c + k + two]
        fd = flat[row + k + three] + fa * flat[a + k + three] + fb * flat[b + k + three]
        fd = (fd + fc * flat[c + k + three]) * flat[d + k + three]
        flat[row + k], flat[row + k + one], flat[row + k + two], flat[row + k + three] = (
            fa,
            fb,
            fc,
            fd,
        )
        k += U(4)
        if fa + fb + fc + fd:
            for j in range(k, stop):
                flat[row + j] += (
                    fa * flat[a + j] + fb * flat[b + j] + fc * flat[c + j] + fd * flat[d + j]
                )
    for last in range(k, count):
        a = last * width
        flat[row + last] = fa = flat[row + last] * flat[a + last]
        if fa:
            for j in range(last + one, stop):
                flat[row + j] += fa * flat[a + j]


@summing
def _eliminate(front: Array, own: int) -> None:
    """Eliminate the first `own` nodes. Their diagonal gets 1 / pivot, their columns multipliers."""
    (size, width), flat = front.shape, front.reshape(-1)
    by_blas = own * (size - own) ** 2 >= BLAS
    for i in range(size):
        row = U(i * width)
        _take_in(flat, row, U(width), U(min(i, own)), U(own if by_blas and i >= own else width))
        if i < own:
            pivot = 0.0
            for j in range(U(i + 1), U(width)):
                pivot += flat[row + j]
            flat[row + U(i)] = 1 / max(pivot, TINY)
    if by_blas:
        added = np.dot(front[own:, :own].copy(), front[:own, own:].copy())
        for i in range(size - own):
            for j in range(U(width - own)):
                flat[U((own + i) * width + own) + j] += added[i, j]


@kernel(work=lambda plan, *_: fronts_cost(plan) / 4)
def _factor(
    plan: FrontPlan, share: Array, leaves: Array, first_factor: Array, factors: Array
) -> None:
    """Write each group's factors: its own rows of the front, and then the border's multipliers."""
    bounds, first_entry, entries, first_border, border, child, sibling = plan
    none = np.empty((0, 0))
    fronts, place = [none] * len(child), np.empty(len(leaves), np.uint32)
    columns = np.empty(len(leaves) + 1, np.uint32)
    for g in range(len(child)):
        begin, own = bounds[g], bounds[g + 1] - bounds[g]
        size = own + first_border[g + 1] - first_border[g]
        front = np.zeros((size, size + 1))
        for i in range(own):
            place[begin + i], front[i, size] = i, leaves[begin + i]
        for i in range(own, size):
            place[border[first_border[g] + i - own]] = i
        for k in range(U(first_entry[g]), U(first_entry[g + 1])):
            front[place[entries[k, 0]], place[entries[k, 1]]] += share[entries[k, 2]]
        below = child[g]
        while below >= 0:
            handed, skipped = fronts[below], U(bounds[below + 1] - bounds[below])
            count = first_border[below + 1] - first_border[below]
            for j in range(count):
                columns[j] = place[border[first_border[below] + j]]
            columns[count] = size
            for i in range(U(count)):
                for j in range(U(count + 1)):
                    front[columns[i], columns[j]] += handed[skipped + i, skipped + j]
            fronts[below], below = none, sibling[below]
        _eliminate(front, own)
        fronts[g], at = front, U(first_factor[g])
        for i in range(size):
            count = size if i < own else own
            for j in range(U(count)):
                factors[at + j] = front[i, j]
            at += U(count)


@summing
def _solve(
    plan: FrontPlan, first_factor: Array, factors: Array, x: Array, transposed: bool
) -> None:
    bounds, first_border, border = plan.bounds, plan.first_border, plan.border
    groups, y = len(bounds) - 1, np.empty(len(x))
    for turn in range(2 * groups):  # through the groups, and back
        g = turn if turn < groups else 2 * groups - 1 - turn
        begin, own, at = bounds[g], bounds[g + 1] - bounds[g], first_factor[g]
        size = own + first_border[g + 1] - first_border[g]
        for i in range(size):
            y[i] = x[begin + i if i < own else border[first_border[g] + i - own]]
        is_lower = (turn < groups) != transposed
        count = size if is_lower else own
        for step in range(count):
            i = step if turn < groups else count - 1 - step
            row = U(at + (i * size if i < own else own * size + (i - own) * own))
            first, stop = (U(0), U(min(i, own))) if is_lower else (U(i + 1), U(size))
            total, scale = y[i], 1.0 if is_lower else factors[row + U(i)]
            if transposed:
                total *= scale
                for j in range(first, stop):
                    y[j] += factors[row + j] * total
            else:
                for j in range(first, stop):
                    total += factors[row + j] * y[j]
                total *= scale
            y[i] = total
        for i in range(size):
            x[begin + i if i < own else border[first_border[g] + i - own]] = y[i]


def plan_fronts(chain: Chain, ordering: Ordering, most: float) -> FrontPlan | None:
    """Return the plan for this ordering; None if the factors would hold over `most` numbers."""
    n, groups = len(chain), len(ordering.bounds) - 1
    position = np.empty(n, np.uint32)
    position[ordering.order] = np.arange(n)
    group = np.repeat(np.arange(groups, dtype=np.uint32), np.diff(ordering.bounds))
    plan = FrontPlan(
        ordering.bounds,
        np.zeros(groups + 1, np.int64),
        np.empty((chain.entries, 3), np.uint32),
        np.zeros(groups + 1, np.int64),
        np.empty(20 * n + 4 * chain.entries, np.uint32),
        np.full(groups, -1),
        np.full(groups, -1),
    )
    _sort_entries(*chain.moves[:2], position, group, plan.first_entry, plan.entries)
    return plan if _find_borders(plan, group, most) else None


def fronts_cost(plan: FrontPlan | None) -> float:
    """Return the cost of a plan, in the time of one edge of a sweep."""
    if plan is None:
        return np.inf
    own, border = 1.0 * np.diff(plan.bounds), 1.0 * np.diff(plan.first_border)
    size = own + border
    return float((1000 + 5 * size**2 + own**2 * size / 3 + own * border**2 / 10).sum())


class FrontFactors:
    """The LU factors of I - P, with the number of `roundings` that made them."""

    def __init__(self, chain: Chain, ordering: Ordering, plan: FrontPlan) -> None:
        own, self._order, self._plan = np.diff(plan.bounds), ordering.order, plan
        size = 1.0 * own + np.diff(plan.first_border)
        self.roundings = float((2 * own * size * (size + 5)).sum())
        self._first = offsets(own * (own + 2 * np.diff(plan.first_border)))
        self._factors = np.empty(self._first[-1])
        with one_blas_thread():
            _factor(plan, chain.moves[2], chain.exit[self._order], self._first, self._factors)

    def solve(self, right: Array, transposed: bool = False) -> Array:
        """Return x = right + P · x, or the same with P transposed."""
        ordered, x = right[self._order], np.empty(len(right))
        _solve(self._plan, self._first, self._factors, ordered, transposed)
        x[self._order] = ordered
        return x
