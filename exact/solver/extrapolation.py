"""Extrapolating the changes of policy iteration, where the border between two choices creeps.

It does so in the optimal stopping of a long walk. Each change is tried on the nodes behind it too.
"""

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, kernel
from .equations import Terms


@kernel
def spread_changes(
    terms: Terms,
    entries: tuple[Array, ...],
    nodes: Array,
    place: Array,
    before: Array,
    policy: Array,
    reach: float,
) -> None:
    """Copy each change of choice, by position, to the nodes up to `reach` moves before it.

    `before` holds the choices of `nodes` before they changed.
    """
    first_choice, base, (first_entry, entry, owner) = terms[0], terms[6], entries
    is_changed = before != policy[nodes]
    queue = [(i, before[i] - first_choice[nodes[i]], 0) for i in np.flatnonzero(is_changed)]
    done = 0
    while done < len(queue) and queue[done][2] < reach:
        (i, old, moves), done = queue[done], done + 1
        new = policy[nodes[i]] - first_choice[nodes[i]]
        for c in entry[first_entry[nodes[i]] : first_entry[nodes[i] + 1]]:
            node = owner[c]
            first, j = first_choice[node], place[node]
            is_alike = j >= 0 and not is_changed[j] and policy[node] == first + old
            if is_alike and first + new < first_choice[node + 1] and base[first + new] > -np.inf:
                policy[node], is_changed[j] = first + new, True
                queue.append((SIGNED(j), old, moves + 1))
