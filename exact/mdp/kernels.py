"""Kernels over a table's graph. They know no game.

Node n owns choices first_choice[n]:first_choice[n + 1]; choice c owns edges
first_edge[c]:first_edge[c + 1]. An `order` lists the nodes so that play only moves to the same or
an earlier block, block b being order[bounds[b]:bounds[b + 1]]. Long kernels do a bounded amount
of work and keep their place in `cursor` = (blocks done, sweeps of this block), so Ctrl-C works.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel

U: Any = np.uint64  # an unsigned index spares Numba its check for negative ones
LARGE = 1000  # nodes in a block that is worth `_follow`
INNER = 30  # sweeps of `_follow` for each full one
WIDE = 12  # edges in a choice that is not
WORK = 2_000_000  # node updates between returns to Python


@kernel
def components(
    first_out: Array, successor: Array, order: Array, bounds: Array, cyclic: Array
) -> int:
    """Tarjan's strongly connected components, without recursion. Returns the number of blocks.

    Neighbouring components without a cycle merge into one block. Nodes are listed as the search
    finishes them, which puts successors first wherever it can, inside a cycle too.
    """
    n = len(order)
    closed = n + 1
    low = np.zeros(n, np.int32)
    path, entered, resume = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.int64)
    waiting = np.empty(n, np.int32)
    seen = waits = placed = blocks = 0
    bounds[0] = 0
    for root in range(n - 1, -1, -1):
        if low[root]:
            continue
        seen += 1
        depth, path[0], entered[0], resume[0], low[root] = 0, root, seen, first_out[root], seen
        while depth >= 0:
            node, edge = path[depth], resume[depth]
            lowest, stop = low[node], first_out[node + 1]
            while edge < stop and low[successor[edge]]:
                lowest = min(lowest, low[successor[edge]])
                edge += 1
            low[node], resume[depth] = lowest, edge
            if edge < stop:
                child = successor[edge]
                depth, seen = depth + 1, seen + 1
                path[depth], entered[depth], low[child] = child, seen, seen
                resume[depth] = first_out[child]
                continue
            waiting[waits] = node
            waits += 1
            if lowest == entered[depth]:
                first = waits - 1
                while first and low[waiting[first - 1]] >= lowest:
                    first -= 1
                loops = waits - first > 1
                for e in range(first_out[node], stop):
                    loops |= successor[e] == node
                for k in range(first, waits):
                    order[placed], low[waiting[k]] = waiting[k], closed
                    placed += 1
                waits = first
                if loops or not blocks or cyclic[blocks - 1]:
                    cyclic[blocks] = loops
                    blocks += 1
                bounds[blocks] = placed
            depth -= 1
    return blocks


@kernel
def look_ahead(first_edge: Array, successor: Array, coef: Array, v: Array, out: Array) -> None:
    """out[c] += Σ_e coef[e] · v[successor[e]]"""
    for c in range(len(out)):
        total = out[c]
        for e in range(U(first_edge[c]), U(first_edge[c + 1])):
            total += coef[e] * v[successor[e]]
        out[c] = total


@kernel
def dot_by_choice(first_edge: Array, prob: Array, amount: Array, out: Array) -> None:
    """out[c] = Σ_e prob[e] · amount[e]"""
    for c in range(len(out)):
        total = 0.0
        for e in range(U(first_edge[c]), U(first_edge[c + 1])):
            total += prob[e] * amount[e]
        out[c] = total


@kernel
def _sweep(
    first_choice: Array,
    first_edge: Array,
    successor: Array,
    coef: Array,
    base: Array,
    weight: Array,
    nodes: Array,
    v: Array,
    best: Array,
) -> tuple[float, float]:
    """Update `nodes` in turn. Gives the greatest change and value, and fills `best` if asked."""
    change = size = 0.0
    averaging = len(weight) > 0
    for k in range(len(nodes)):
        node = U(nodes[k])
        first, stop = U(first_choice[node]), U(first_choice[node + U(1)])
        new = 0.0 if averaging or first == stop else -np.inf
        pick = first
        for c in range(first, stop):
            if averaging and weight[c] == 0:
                continue
            q = base[c]
            for e in range(U(first_edge[c]), U(first_edge[c + U(1)])):
                q += coef[e] * v[successor[e]]
            pick = c if q > new else pick
            new = new + weight[c] * q if averaging else max(new, q)
        step = abs(new - v[node])
        change, size, v[node] = max(change, step), max(size, abs(new)), new
        if len(best):
            best[k] = pick
    return change, size


@kernel
def _follow(
    first_edge: Array,
    successor: Array,
    coef: Array,
    base: Array,
    nodes: Array,
    best: Array,
    v: Array,
) -> None:
    """Sweep to and fro over the best choices alone, as modified policy iteration does.

    They are copied to rows of one width, which makes such a sweep about ten times cheaper.
    """
    n, width = len(nodes), 0
    for c in best:
        width = max(width, first_edge[c + 1] - first_edge[c])
    if width > WIDE:
        return
    target, share, paid = np.zeros((n, width), np.uint32), np.zeros((n, width)), base[best]
    for k in range(n):
        first = first_edge[best[k]]
        for j in range(first_edge[best[k] + 1] - first):
            target[k, j], share[k, j] = successor[first + j], coef[first + j]
    for sweep in range(INNER):
        for step in range(n):
            k = U(step if sweep & 1 else n - 1 - step)
            total = paid[k]
            for j in range(width):
                total += share[k, j] * v[target[k, j]]
            v[nodes[k]] = total


@kernel
def settle(
    first_choice: Array,
    first_edge: Array,
    successor: Array,
    coef: Array,
    base: Array,
    weight: Array,
    order: Array,
    bounds: Array,
    cyclic: Array,
    v: Array,
    cursor: Array,
    absolute: float,
    relative: float,
    patience: int,
    discounted: bool,
) -> None:
    """Gauss-Seidel value iteration: one pass over a plain block, sweeps until a cyclic one rests.

    A node takes its best choice, or their mean by `weight` if that is not empty. Returns early
    when a block has had `patience` sweeps.
    """
    work = 0
    while cursor[0] < len(cyclic) and cursor[1] < patience and work < WORK:
        block = cursor[0]
        nodes = order[bounds[block] : bounds[block + 1]]
        hasten = (
            discounted and 2 <= cursor[1] < patience // 2 and len(nodes) > LARGE and not len(weight)
        )
        best = np.empty(len(nodes), np.int64) if hasten else cursor[:0]
        change, size = _sweep(
            first_choice, first_edge, successor, coef, base, weight, nodes, v, best
        )
        work, cursor[1] = work + len(nodes) * (1 + 4 * hasten), cursor[1] + 1
        if not cyclic[block] or change <= max(absolute, relative * size):
            cursor[0], cursor[1] = block + 1, 0
        elif hasten:
            _follow(first_edge, successor, coef, base, nodes, best, v)


@kernel
def flow(
    first_choice: Array,
    first_edge: Array,
    successor: Array,
    coef: Array,
    weight: Array,
    order: Array,
    bounds: Array,
    pending: Array,
    visits: Array,
    cursor: Array,
    patience: int,
) -> None:
    """Push `pending` probability along the edges, last block first, counting it into `visits`."""
    blocks, work = len(bounds) - 1, 0
    while cursor[0] < blocks and cursor[1] < patience and work < WORK:
        block = blocks - 1 - cursor[0]
        moved = stayed = 0.0
        for k in range(bounds[block + 1] - 1, bounds[block] - 1, -1):
            node = order[k]
            mass = pending[node]
            if mass == 0:
                continue
            pending[node] = 0.0
            visits[node] += mass
            moved, stayed = moved + abs(mass), stayed + visits[node]
            for c in range(first_choice[node], first_choice[node + 1]):
                if weight[c] > 0:
                    for e in range(first_edge[c], first_edge[c + 1]):
                        pending[successor[e]] += mass * weight[c] * coef[e]
        work += bounds[block + 1] - bounds[block]
        cursor[1] += 1
        if moved <= 1e-18 * stayed:
            cursor[0], cursor[1] = cursor[0] + 1, 0


@kernel
def attract(
    first_choice: Array,
    first_edge: Array,
    successor: Array,
    allowed: Array,
    order: Array,
    bounds: Array,
    inside: Array,
    route: Array,
    every: bool,
) -> None:
    """Grow `inside` by each node where some (or `every`) allowed choice may step inside.

    `route` gets the first such choice.
    """
    for block in range(len(bounds) - 1):
        grew, backwards = True, False
        while grew:
            grew = False
            for k in range(bounds[block], bounds[block + 1]):
                node = order[bounds[block] + bounds[block + 1] - 1 - k if backwards else k]
                if inside[node]:
                    continue
                found, missed = -1, False
                for c in range(first_choice[node + 1] - 1, first_choice[node] - 1, -1):
                    if allowed[c]:
                        enters = False
                        for e in range(first_edge[c], first_edge[c + 1]):
                            enters |= inside[successor[e]]
                        found, missed = c if enters else found, missed or not enters
                if found >= 0 and not (every and missed):
                    inside[node], route[node], grew = True, found, True
            backwards = not backwards
