"""Groups of nodes that are solved as one system: a cyclic block, and small ones beside it."""

import numpy as np

from ...core.arrays import Array
from ..linear.solver import CALL_COST
from .graph import Graph

GROUP = 2000  # nodes; smaller blocks are taken together
SWEEPS = 4  # of the whole graph; a block that is much of it gains little from sweeps


def edges_to_sweep(graph: Graph) -> int:
    """Return how many edges sweeps of one block may read, before it is solved as a system."""
    return min(2 * CALL_COST, SWEEPS * len(graph.successor))


def group_from(graph: Graph, block: int, step: int) -> tuple[Array, int]:
    """Return the nodes of a cyclic block and of the next few, in order; and the block after those.

    The next blocks are later ones if `step` is 1, and earlier ones if it is -1. A group never ends
    in a block without a cycle, such as the start, whose long moves would spoil a band.
    """
    (order, bounds, cyclic), first, last = graph.blocks, block, block
    if step > 0:
        last = max(int(bounds.searchsorted(bounds[block] + GROUP, "right")) - 2, block)
        last -= not cyclic[last]
    else:
        first = min(int(bounds.searchsorted(bounds[block + 1] - GROUP)), block)
        first += not cyclic[first]
    members = order[bounds[first] : bounds[last + 1]]
    low, high = int(members.min()), int(members.max()) + 1
    is_whole = high - low == len(members)
    nodes = np.arange(low, high) if is_whole else np.sort(members).astype(np.int64)
    if first < last:
        nodes = nodes[~graph.final[nodes]]
    return nodes, last + 1 if step > 0 else first - 1


def key_of(nodes: Array) -> tuple[int, int]:
    """Return what tells a group from the others of its graph."""
    return int(nodes[0]), len(nodes)


def indexer(nodes: Array) -> Array | slice:
    """Return the fastest index for a group: a slice if it has no gaps, which gives views."""
    first, stop = int(nodes[0]), int(nodes[-1]) + 1
    return slice(first, stop) if stop - first == len(nodes) else nodes
