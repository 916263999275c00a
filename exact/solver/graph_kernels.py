"""Kernels over a table's graph. They know no game.

Node n owns choices first_choice[n]:first_choice[n + 1]; choice c owns edges
first_edge[c]:first_edge[c + 1]. An `order` lists the nodes so that play only moves to the same or
an earlier block, block b being order[bounds[b]:bounds[b + 1]].
"""

import numpy as np

from ...core.arrays import Array, spans
from ...core.jit import U, kernel, lean
from ...core.limits import ROUNDING


def run_sums(widths: Array, amounts: Array) -> Array:
    """Return the sums of runs of these widths, each added from the left as a loop would add it."""
    return np.bincount(np.arange(len(widths)).repeat(widths), amounts, len(widths))


@lean
def _first_unlisted(successor: Array, low: Array, edge: int, stop: int) -> int:
    while edge < stop and low[successor[edge]]:
        edge += U(1)
    return edge


@kernel
def _list_in_order(first_out: Array, successor: Array, low: Array, order: Array) -> int:
    """List and close the nodes that are nearly in order by their numbers, down and then up.

    Such a node only leads to listed ones, or to ones that do.
    """
    n, placed = len(order), 0
    for k in range(2 * n):
        node = U(n - 1 - k if k < n else k - n)
        edge, stop = U(first_out[node]), U(first_out[node + U(1)])
        while not low[node]:
            ready, edge = node, _first_unlisted(successor, low, edge, stop)
            if edge < stop:
                ready = U(successor[edge])
                end = U(first_out[ready + U(1)])
                if _first_unlisted(successor, low, U(first_out[ready]), end) < end:
                    break
            order[placed], low[ready], placed = ready, n + 1, placed + 1
    return placed


@kernel(work=lambda first_out, successor, *_: len(first_out) / 2 + len(successor) / 8)
def components(
    first_out: Array,
    successor: Array,
    source: int,
    order: Array,
    bounds: Array,
    cyclic: Array,
    scratch: tuple[Array, ...],
) -> int:
    """Find strongly connected components, by Tarjan (1972) without recursion; return the count.

    Neighbouring components without a cycle merge into one block. Nodes are listed as the search
    finishes them, which puts successors first wherever it can, inside a cycle too. No edge
    enters `source`, unless that is -1. `scratch` is five arrays by node, the first of zeros.
    """
    n = len(order)
    closed = n + 1
    low, path, entered, waiting, resume = scratch
    placed = _list_in_order(first_out, successor, low, order)
    seen, waits, blocks = 0, 0, min(placed, 1)
    bounds[0], bounds[blocks], cyclic[0] = 0, placed, False
    enterable = n - placed - (source >= 0 and not low[source])
    for k in range(n - 1, -2, -1):
        root = k if k >= 0 else source
        if (k >= 0 and k == source) or root < 0 or low[root]:
            continue
        seen += 1
        depth, path[0], entered[0], resume[0], low[root] = 0, root, seen, first_out[root], seen
        while depth >= 0:
            node, edge = path[depth], U(resume[depth])
            lowest, stop = low[node], U(first_out[node + 1])
            while edge < stop and low[successor[edge]]:
                lowest = min(lowest, low[successor[edge]])
                # Once all are seen, a node that leads back to the root has no more to learn.
                edge = stop if seen >= enterable and lowest == entered[0] and depth else edge + U(1)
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
                for e in range(U(first_out[node]), stop):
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


def _dot_in_numpy(first_edge: Array, prob: Array, amount: Array, out: Array) -> None:
    out[:] = run_sums(np.diff(first_edge), prob * amount)


@kernel(numpy=_dot_in_numpy)
def dot_by_choice(first_edge: Array, prob: Array, amount: Array, out: Array) -> None:
    """Write out[c] = Σ_e prob[e] · amount[e]."""
    for c in range(len(out)):
        total = 0.0
        for e in range(U(first_edge[c]), U(first_edge[c + 1])):
            total += prob[e] * amount[e]
        out[c] = total


def _means_in_numpy(
    first_edge: Array, prob: Array, reward: Array, mean: Array, base_error: Array
) -> None:
    widths, first = np.diff(first_edge), reward.take(first_edge[:-1], mode="clip")
    varies = run_sums(widths, reward != first.repeat(widths)) > 0
    size = np.where(varies, run_sums(widths, prob * np.abs(reward)), 0)
    mean[:] = np.where(varies, run_sums(widths, prob * reward), first)
    base_error[:] = (2 * widths + 10) * ROUNDING * size


@kernel(numpy=_means_in_numpy)
def mean_rewards(
    first_edge: Array, prob: Array, reward: Array, mean: Array, base_error: Array
) -> None:
    """Write each choice's mean reward, and a bound on its rounding."""
    for c in range(len(mean)):
        first, stop = U(first_edge[c]), U(first_edge[c + 1])
        total, size, varies = 0.0, 0.0, False
        for e in range(first, stop):
            varies |= reward[e] != reward[first]
        for e in range(first, stop if varies else first):
            total, size = total + prob[e] * reward[e], size + prob[e] * abs(reward[e])
        mean[c] = total if varies else reward[first]
        base_error[c] = (2 * float(stop - first) + 10) * ROUNDING * size * varies


def _copy_in_numpy(
    first_edge: Array, successor: Array, coef: Array, choices: Array, weight: Array, *new: Array
) -> None:
    edges, widths = spans(first_edge, choices), first_edge[choices + 1] - first_edge[choices]
    new[0][:], new[1][:] = successor[edges], coef[edges] * weight.repeat(widths)


@kernel(numpy=_copy_in_numpy, work=lambda *arguments: len(arguments[-1]))
def copy_edges(
    first_edge: Array,
    successor: Array,
    coef: Array,
    choices: Array,
    weight: Array,
    new_successor: Array,
    new_coef: Array,
) -> None:
    """Copy the edges of `choices` in turn, each times its choice's `weight`."""
    out = U(0)
    for i, c in enumerate(choices):
        for e in range(U(first_edge[c]), U(first_edge[c + 1])):
            new_successor[out], new_coef[out] = successor[e], coef[e] * weight[i]
            out += U(1)


@kernel(work=lambda first_edge, successor, *_: len(successor) / 2)
def list_entries(first_edge: Array, successor: Array, first_entry: Array, entry: Array) -> None:
    """List the choices that may lead to node n, as entry[first_entry[n]:first_entry[n + 1]]."""
    for node in successor:
        first_entry[node] += 1
    for n in range(1, len(first_entry)):
        first_entry[n] += first_entry[n - 1]
    for c in range(len(first_edge) - 2, -1, -1):
        for e in range(U(first_edge[c]), U(first_edge[c + 1])):
            first_entry[successor[e]] -= 1
            entry[U(first_entry[successor[e]])] = c


@kernel(work=lambda first_entry, entry, *_: len(entry) / 3)
def attract(
    first_entry: Array,
    entry: Array,
    owner: Array,
    allowed: Array,
    needed: Array,
    distance: Array,
    queue: Array,
    count: int,
) -> None:
    """Search breadth first, back from the nodes whose `distance` is 0; the others' is -1.

    A node joins once `needed` of its `allowed` choices may lead to nodes that have. Both of those
    arrays are used up. The first nodes are queue[:count].
    """
    done = 0
    while done < count:
        node, done = queue[done], done + 1
        for k in range(U(first_entry[node]), U(first_entry[node + 1])):
            c = entry[k]
            if allowed[c]:
                source, allowed[c] = U(owner[c]), False
                needed[source] -= 1
                if needed[source] == 0 and distance[source] < 0:
                    distance[source], queue[count], count = distance[node] + 1, source, count + 1


@kernel(work=lambda first_choice, first_edge, successor, *_: len(successor) / 6)
def spread(
    first_choice: Array,
    first_edge: Array,
    successor: Array,
    allowed: Array,
    reached: Array,
    stack: Array,
    count: int,
) -> None:
    """Grow `reached`, whose nodes are stack[:count], by all that `allowed` choices may lead to."""
    while count:
        count -= 1
        for c in range(first_choice[stack[count]], first_choice[stack[count] + 1]):
            for e in range(U(first_edge[c]), U(first_edge[c + allowed[c]])):
                if not reached[successor[e]]:
                    reached[successor[e]], stack[count], count = True, successor[e], count + 1
