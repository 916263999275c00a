"""Nested dissection (George, 1973): an order of elimination that keeps a matrix sparse.

Trees that hang on the graph go first, since they cause no fill, and hubs last. The rest is cut in
two along a level of a breadth-first search; each half is ordered likewise, and then the cut.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, kernel
from .chain import Sparse

SMALL = 12  # nodes in a piece that is not cut further
LOPSIDED = 16  # a cut with less than one in this many nodes on a side is a last resort
HUB = 10  # times the mean number of neighbours


class Ordering(NamedTuple):
    """The nodes in their order of elimination, in groups."""

    order: Array
    bounds: Array  # order[bounds[k]:bounds[k + 1]] are eliminated together


@kernel
def _peel(first: Array, neighbour: Array, degree: Array, order: Array) -> int:
    """List the nodes that have one neighbour left or none, again and again. Return how many."""
    count = done = 0
    for node in np.flatnonzero(degree <= 1):
        order[count], count = node, count + 1
    while done < count:
        for other in neighbour[first[order[done]] : first[order[done] + 1]]:
            degree[other] -= 1
            if degree[other] == 1:
                order[count], count = other, count + 1
        done += 1
    return count


@kernel
def _search(
    first: Array, neighbour: Array, root: int, mark: Array, new: int, found: Array, levels: Array
) -> int:
    """Mark anew all that is joined to `root` and marked as it is. Return the number of levels.

    Level k is found[levels[k]:levels[k + 1]].
    """
    old, count, depth = mark[root], U(1), 0
    found[0], mark[root], levels[0] = root, new, 0
    while levels[depth] < count:
        depth += 1
        levels[depth] = count
        for k in range(U(levels[depth - 1]), U(levels[depth])):
            node = found[k]
            for e in range(U(first[node]), U(first[node + U(1)])):
                other = neighbour[e]
                is_new = mark[other] == old
                found[count], mark[other] = other, new if is_new else mark[other]
                count += U(is_new)
    return depth


@kernel(work=lambda _, neighbour, *__: 4 * len(neighbour))
def _dissect(first: Array, neighbour: Array, order: Array, begins: Array) -> None:
    """Rearrange `order`, and set `begins` at the first of each group."""
    n = len(first) - 1
    mark, marks = np.zeros(n, np.int32), 0
    found, levels = np.empty(n + 1, np.uint32), np.empty(n + 2, np.int64)
    pieces = [(0, len(order))]
    while pieces:
        at, stop = pieces.pop()
        members, marks = order[at:stop].copy(), marks + 1
        for node in members:
            mark[node] = marks
        piece = marks
        for node in members:  # each connected part in turn
            if mark[node] != piece:
                continue
            marks += 2
            size = levels[_search(first, neighbour, SIGNED(node), mark, marks - 1, found, levels)]
            low = high = 0
            if size > SMALL:  # search again from a far end, and cut where that is cheapest
                far, least = SIGNED(found[size - 1]), np.inf
                for k in range(1, _search(first, neighbour, far, mark, marks, found, levels) - 1):
                    before, after = levels[k], size - levels[k + 1]
                    cost = (size - before - after) / (before * after)
                    if LOPSIDED * min(before, after) < size:
                        cost = size + 1 / min(before, after)
                    if cost < least:
                        least, low, high = cost, levels[k], levels[k + 1]
            cut = at + size - (high - low) if high else at
            for k in range(size):
                is_cut = low <= k < high
                order[cut + k - low if is_cut else at + k - (high - low) * (k >= high)] = found[k]
            if high:
                pieces.append((at, at + low))
                pieces.append((at + low, cut))
            begins[cut], at = True, at + size


def nested_dissection(pattern: Sparse) -> Ordering:
    """Order a symmetric SciPy CSR matrix that has nothing on its diagonal."""
    first, neighbour = pattern.indptr.astype(np.int64), pattern.indices.astype(np.uint32)
    degree, n = np.diff(first), len(first) - 1
    order, begins = np.empty(n, np.uint32), np.zeros(n + 1, dtype=bool)
    trees = _peel(first, neighbour, degree, order)
    is_hub = degree > HUB * len(neighbour) / n
    is_hub[order[:trees]] = False
    hubs = n - np.count_nonzero(is_hub)
    order[trees:hubs], order[hubs:] = np.flatnonzero((degree > 1) & ~is_hub), np.flatnonzero(is_hub)
    _dissect(first, neighbour, order[trees:hubs], begins[trees:hubs])
    begins[:trees] = begins[hubs] = begins[n] = True
    return Ordering(order, np.flatnonzero(begins))
