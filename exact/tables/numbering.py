"""Kernels that write a table's edges, and number each state when it is first met.

A *key* is a state and then 1 if it ends the game. Node n has keys[n], and `slots` is a hash table
of nodes by their keys.
"""

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, inlined, kernel, lean
from .table import CHANCE, DECISION

NODES, CHOICES, EDGES = range(3)  # the places in `used`
PROB, REWARD, PASSES = range(3)  # the fields in `numbers`


@inlined
def _slot(keys: Array, slots: Array, node: int) -> int:
    """Return where keys[node] stands in the hash table `slots`, or the free slot for it."""
    h = np.uint64(0)
    for d in range(keys.shape[1]):
        h = (h + np.uint64(keys[node, d])) * np.uint64(0x9E3779B97F4A7C15)
        h ^= h >> np.uint64(32)
    last = len(slots) - 1
    at = np.int64(h & np.uint64(last))
    while slots[at] >= 0:
        same = True
        for d in range(keys.shape[1]):
            same &= keys[slots[at], d] == keys[node, d]
        if same:
            break
        at = (at + 1) & last
    return at  # type: ignore[return-value]


@kernel
def rehash(keys: Array, slots: Array, first: int, stop: int) -> None:
    """Enter the nodes from `first` to `stop` in the hash table."""
    for node in range(first, stop):
        slots[_slot(keys, slots, node)] = node


@lean
def append(
    first: int,
    kind: Array,
    legal: Array,
    groups: Array,
    numbers: Array,
    varies: Array,
    known: Array,
    forfeit: float,
    rounding: float,
    used: Array,
    first_edge: Array,
    successor: Array,
    prob: Array,
    reward: Array,
    passes: Array,
    pending: Array,
) -> int:
    """Write the edges of the nodes from `first` on. Return how many are left for `number`.

    Action a has branches groups[a]:groups[a + 1], and chance has the group after the last action.
    For the j-th node of its kind, branch k leads to node known[k, j]. If that is negative, the edge
    is pending as (edge, k, j); a forfeit is as (edge, -1, node). The branch's field f is
    numbers[k, f, j], or numbers[k, f, 0] where it is the same for all and varies[k, f] is 0.
    """
    actions, one = U(legal.shape[1]), U(1)
    choices, edges = U(used[CHOICES]), U(used[EDGES])
    decided, rolled, left = U(0), U(0), U(0)
    for i in range(len(kind)):
        decides, rolls = kind[i] == DECISION, kind[i] == CHANCE
        j = decided if decides else rolled
        for a in range(U(0) if decides else actions, actions + U(rolls)):
            if decides and not legal[j, a]:
                prob[edges], reward[edges], passes[edges] = 1.0, forfeit, False
                pending[left, 0], pending[left, 1], pending[left, 2] = edges, -1, first + i
                edges, left = edges + one, left + one
            else:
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


@kernel
def number(
    pending: Array, after: Array, keys: Array, slots: Array, used: Array, successor: Array
) -> int:
    """Give pending edges their successors while `keys` has room, and return how many got one.

    The edge (edge, k, j) leads to the key after[k, :, j]. A new key becomes the next node.
    """
    nodes, width, done = used[NODES], keys.shape[1], 0
    while done < len(pending) and nodes < len(keys):
        edge, k, j = pending[done, 0], pending[done, 1], pending[done, 2]
        for d in range(width):
            keys[nodes, d] = keys[j, d] if k < 0 else after[k, d, j]
        keys[nodes, width - 1] |= k < 0
        at = _slot(keys, slots, nodes)
        if slots[at] < 0:
            slots[at] = nodes
            nodes += 1
        successor[edge] = slots[at]
        done += 1
    used[NODES] = nodes
    return done
