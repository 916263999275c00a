"""Kernels that write a table's edges, and number each state when it is first met.

A *key* is a state and then 1 if it ends the game. Node n has keys[n], and `slots` is a hash table
of nodes by their keys.
"""

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, inlined, kernel, lean
from .table import CHANCE, DECISION

NODES, CHOICES, EDGES = range(3)  # the places in `used`
PROB, REWARD, PASSES = range(3)  # the fields in `numbers`


@inlined
def _slot(keys: Array, slots: Array, node: int) -> int:
    """Return where keys[node] stands in the hash table `slots`, or the free slot for it."""
    h = U(0)
    for d in range(keys.shape[1]):
        h = (h + U(keys[node, d])) * U(0x9E3779B97F4A7C15) & U(0xFFFFFFFFFFFFFFFF)
        h ^= h >> U(32)
    last = len(slots) - 1
    at = SIGNED(h & U(last))
    while slots[at] >= 0:
        same, other = True, SIGNED(slots[at])
        for d in range(keys.shape[1]):
            same &= bool(keys[other, d] == keys[node, d])
        if same:
            break
        at = (at + 1) & last
    return at


@kernel(work=lambda keys, _, first, stop: (stop - first) * keys.shape[1] / 4)
def rehash(keys: Array, slots: Array, first: int, stop: int) -> None:
    """Enter the nodes from `first` to `stop` in the hash table."""
    for node in range(first, stop):
        slots[_slot(keys, slots, node)] = node


def _append_in_numpy(
    kind: Array,
    groups: Array,
    numbers: Array,
    varies: Array,
    known: Array,
    rounding: float,
    used: Array,
    *written: Array,
) -> int:
    first_edge, successor, prob, reward, passes, pending = written
    group = np.arange(len(groups) - 1).repeat(np.diff(groups))  # by branch
    has = kind[:, None] == [DECISION] * (len(groups) - 2) + [CHANCE]  # by node and group
    i, k = np.nonzero(has[:, group])
    j = has.cumsum(axis=0)[i, group[k]] - 1
    p = numbers[k, PROB, j * (varies[k, PROB] > 0)]
    i, j, k = (x[~((p <= 0) & (p >= -rounding))] for x in (i, j, k))
    edges, ends = used[EDGES] + np.arange(len(k)), np.flatnonzero(has) + 1
    successor[edges] = node = known[k, j]
    for field, array in enumerate((prob, reward, passes)):
        array[edges] = numbers[k, field, j * (varies[k, field] > 0)]
    counts = (i * has.shape[1] + group[k]).searchsorted(ends)
    first_edge[used[CHOICES] + 1 :][: len(ends)] = used[EDGES] + counts
    used[CHOICES:] += len(ends), len(edges)
    left = np.column_stack([x[node < 0] for x in (edges, k, j)])
    pending[: len(left)] = left
    return len(left)


@lean(numpy=_append_in_numpy, work=lambda kind, groups, *_: 3 * len(kind) * groups[-1])
def append(
    kind: Array,
    groups: Array,
    numbers: Array,
    varies: Array,
    known: Array,
    rounding: float,
    used: Array,
    first_edge: Array,
    successor: Array,
    prob: Array,
    reward: Array,
    passes: Array,
    pending: Array,
) -> int:
    """Write the edges of the next nodes. Return how many are left for `number`.

    Action a has branches groups[a]:groups[a + 1], and chance has the group after the last action.
    For the j-th node of its kind, branch k leads to node known[k, j]. If that is negative, the edge
    is pending as (edge, k, j). The branch's field f is numbers[k, f, j], or numbers[k, f, 0] where
    it is the same for all and varies[k, f] is 0.
    """
    actions, one = U(len(groups) - 2), U(1)
    choices, edges = U(used[CHOICES]), U(used[EDGES])
    decided, rolled, left = U(0), U(0), U(0)
    for i in range(len(kind)):
        decides, rolls = kind[i] == DECISION, kind[i] == CHANCE
        j = decided if decides else rolled
        for a in range(U(0) if decides else actions, actions + U(rolls)):
            for k in range(U(groups[a]), U(groups[a + one])):
                p, node = numbers[k, PROB, j * varies[k, PROB]], known[k, j]
                if p <= 0 and p >= -rounding:
                    continue
                successor[edges], prob[edges] = node, p
                reward[edges] = numbers[k, REWARD, j * varies[k, REWARD]]
                passes[edges] = numbers[k, PASSES, j * varies[k, PASSES]] != 0
                if node < 0:
                    pending[left, 0], pending[left, 1], pending[left, 2] = edges, k, j
                    left += one
                edges += one
            choices += one
            first_edge[choices] = edges
        decided, rolled = decided + U(decides), rolled + U(rolls)
    used[CHOICES], used[EDGES] = choices, edges
    return int(left)


@kernel(work=lambda pending, after, *_: len(pending) * after.shape[1] / 2)
def number(
    pending: Array, after: Array, keys: Array, slots: Array, used: Array, successor: Array
) -> int:
    """Give pending edges their successors while `keys` has room, and return how many got one.

    The edge (edge, k, j) leads to the key after[k, :, j]. A new key becomes the next node.
    """
    nodes, width, done = SIGNED(used[NODES]), keys.shape[1], 0
    while done < len(pending) and nodes < len(keys):
        edge, k, j = pending[done, 0], pending[done, 1], pending[done, 2]
        for d in range(width):
            keys[nodes, d] = after[k, d, j]
        at = _slot(keys, slots, nodes)
        if slots[at] < 0:
            slots[at] = nodes
            nodes += 1
        successor[edge] = slots[at]
        done += 1
    used[NODES] = nodes
    return done
