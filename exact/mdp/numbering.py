"""Kernels that write a table's edges, and number each state when it is first met.

A *key* is a state and then 1 if it ends the game. Node n has keys[n], and `slots` is a hash table
of nodes by their keys.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.jit import inlined, kernel
from .table import CHANCE, DECISION

U: Any = np.uint64  # an unsigned index spares Numba its check for negative ones
NODES, CHOICES, EDGES = range(3)  # the places in `used`
PROB, REWARD, PASSES = range(3)  # the fields in `numbers`


@inlined
def _slot(keys: Array, slots: Array, node: int) -> int:
    """Where keys[node] stands in the hash table `slots`, or the free slot that it would take."""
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
    for node in range(first, stop):
        slots[_slot(keys, slots, node)] = node


@kernel
def append(
    first: int,
    resume: int,
    kind: Array,
    legal: Array,
    groups: Array,
    after: Array,
    numbers: Array,
    varies: Array,
    known: Array,
    forfeit: float,
    rounding: float,
    keys: Array,
    slots: Array,
    used: Array,
    first_edge: Array,
    successor: Array,
    prob: Array,
    reward: Array,
    passes: Array,
) -> int:
    """Write the edges of nodes first + resume onwards; stop early when `keys` is nearly full.

    Action a has branches groups[a]:groups[a + 1], and chance has the group after the last action.
    For the j-th node of its kind, branch k leads to the key after[k, :, j], which is node
    known[k, j] unless that is negative. A new key becomes the next node. The branch's field f is
    numbers[k, f, j], or numbers[k, f, 0] where it is the same for all and varies[k, f] is 0.
    """
    actions, width, one = legal.shape[1], keys.shape[1], U(1)
    nodes, choices, edges = used[NODES], U(used[CHOICES]), U(used[EDGES])
    decided, rolled = U((kind[:resume] == DECISION).sum()), U((kind[:resume] == CHANCE).sum())
    i = resume
    while i < len(kind) and nodes + len(after) + actions < len(keys):
        decides, rolls = kind[i] == DECISION, kind[i] == CHANCE
        j = decided if decides else rolled
        for a in range(U(0 if decides else actions), U(actions + rolls)):
            masked = decides and not legal[j, a]
            for k in range(U(groups[a]), U(groups[a] + 1 if masked else groups[a + one])):
                if masked:
                    prob[edges], reward[edges], passes[edges], node = 1.0, forfeit, False, -1
                else:
                    p = numbers[k, PROB, j * varies[k, PROB]]
                    if p <= 0 and p >= -rounding:
                        continue
                    prob[edges] = p
                    reward[edges] = numbers[k, REWARD, j * varies[k, REWARD]]
                    passes[edges] = numbers[k, PASSES, j * varies[k, PASSES]] != 0
                    node = known[k, j]
                if node < 0:
                    for d in range(width):
                        keys[nodes, d] = keys[first + i, d] if masked else after[k, d, j]
                    keys[nodes, width - 1] |= masked
                    at = _slot(keys, slots, nodes)
                    if slots[at] < 0:
                        slots[at] = nodes
                        nodes += 1
                    node = slots[at]
                successor[edges] = node
                edges += one
            choices += one
            first_edge[choices] = edges
        decided, rolled, i = decided + U(decides), rolled + U(rolls), i + 1
    used[NODES], used[CHOICES], used[EDGES] = nodes, choices, edges
    return i
