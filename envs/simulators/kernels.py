"""Kernels that draw episodes from a table, and the random streams that they use.

Each environment owns one SplitMix64 stream (Steele, Lea and Flood, 2014), a single uint64, so its
episodes do not depend on the others. An edge is drawn in constant time by Walker's alias method.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import inlined, kernel
from ...exact.tables.table import CHANCE, Table

# A *code* says where an edge leads: 2 · place, plus 1 if the edge pays a reward. A place is a row
# (decisions, then finals) or, after those, a chance node.
CUT, CODE, OTHER_CODE = range(3)
GAMMA = np.uint64(0x9E3779B97F4A7C15)
IDLE = np.uint32(2**32 - 1)  # in place of a choice: nothing to draw
LONGEST_WAIT = 100_000_000


@inlined
def _mix(state: np.uint64) -> np.uint64:
    """Return SplitMix64's output for a state."""
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def uniforms(streams: Array, envs: Array) -> Array:
    """Return the next number, strictly between 0 and 1, of each listed environment's stream."""
    out = np.empty(len(envs))
    for k, i in enumerate(envs):
        streams[i] += GAMMA
        out[k] = ((_mix(streams[i]) >> np.uint64(12)) + 0.5) * 2.0**-52
    return out


@kernel
def _alias(first_edge: Array, prob: Array, code: Array, entry: Array, other: Array) -> None:
    """Give each edge's equal slot a cut, below which it is itself and above it `other`."""
    widest = np.max(np.diff(first_edge))
    share, small, large = np.empty(widest), np.empty(widest, np.int64), np.empty(widest, np.int64)
    for c in range(len(first_edge) - 1):
        first, n = first_edge[c], first_edge[c + 1] - first_edge[c]
        smalls = larges = 0
        for k in range(n):
            e = first + k
            share[k] = prob[e] * n
            entry[e, CUT], entry[e, CODE], entry[e, OTHER_CODE] = 0, code[e], code[e]
            other[e] = e
            if share[k] < 1:
                small[smalls], smalls = k, smalls + 1
            else:
                large[larges], larges = k, larges + 1
        while smalls and larges:
            smalls -= 1
            k, giver = small[smalls], large[larges - 1]
            e = first + k
            entry[e, CUT] = min(share[k] * 2.0**32, 2.0**32 - 1)
            entry[e, OTHER_CODE], other[e] = code[first + giver], first + giver
            share[giver] -= 1 - share[k]
            if share[giver] < 1:
                small[smalls], smalls, larges = giver, smalls + 1, larges - 1


@kernel
def _draw_all(
    span: Array,
    entry: Array,
    other: Array,
    edge_reward: Array,
    streams: Array,
    choice: Array,
    code: Array,
    reward: Array,
) -> None:
    """Draw an edge of each choice. Short loops without branches let memory reads overlap."""
    u32, u64 = np.uint32, np.uint64
    n, last = len(choice), u32(len(span) - 1)
    edge, bits, flat = np.empty(n, u32), np.empty(n, u64), entry.reshape(-1)
    for i in range(n):
        streams[i] = state = streams[i] + (GAMMA if choice[i] != IDLE else u64(0))
        bits[i] = _mix(state)
    for i in range(n):  # the high half of the bits picks a slot, and the low half a side of its cut
        both = span[min(choice[i], last)]
        edge[i] = u32(both) + (((bits[i] >> u64(32)) * (both >> u64(32))) >> u64(32))
    any_reward = u32(0)
    for i in range(n):
        at = u64(edge[i]) * u64(3)
        code[i] = drawn = flat[at + u64(CODE) + u64(u32(bits[i]) >= flat[at])]
        any_reward |= drawn
    if any_reward & 1:
        for i in range(n):
            if code[i] & 1 and choice[i] != IDLE:
                e = edge[i]
                reward[i] += edge_reward[other[e] if u32(bits[i]) >= entry[e, CUT] else e]


@kernel
def _move(code: Array, stops: np.uint32, shift: np.uint32, choice: Array, places: Array) -> int:
    """Go where each draw led, and note the choice to draw next. Returns how many have one."""
    u32, waiting = np.uint32, np.uint32(0)
    for i in range(len(choice)):
        place, drawn, before = u32(code[i] >> u32(1)), choice[i] != IDLE, places[i]
        goes_on = drawn & (place >= stops)
        places[i] = before + (place - before) * drawn
        choice[i] = u32(place + shift) | u32(u32(goes_on) - u32(1))  # all ones is IDLE
        waiting = u32(waiting + u32(goes_on))
    return int(waiting)


@kernel
def advance(
    span: Array,
    entry: Array,
    other: Array,
    edge_reward: Array,
    sizes: Array,
    actions: Array,
    restart: Array,
    others_step: bool,
    streams: Array,
    rows: Array,
    owed: Array,
    reward: Array,
    done: Array,
) -> bool:
    """Start a new episode where `restart` says; step the others, if `others_step`.

    What is earned before the first decision is `owed`, and paid with the first step. Returns
    False if chance never hands the move back.
    """
    u32 = np.uint32
    decisions, stops, width = u32(sizes[0]), u32(sizes[1]), u32(sizes[2])
    shift, n = u32(decisions * width - stops), len(rows)  # from a chance node's place to its choice
    opening, choice, code = u32(sizes[3] + shift), np.empty(n, u32), np.empty(n, u32)
    for i in range(n):
        row = u32(rows[i])
        mine = u32(row * width + u32(actions[i])) if others_step & (row < decisions) else IDLE
        choice[i] = opening if restart[i] else mine
    waiting = n if others_step else int(restart.sum())
    envs, rngs, places, earned, packed = rows[:0], streams, rows, reward, False
    for _ in range(LONGEST_WAIT // n + 100_000):
        if 2 * waiting < len(choice):  # pack those still waiting for chance into shorter arrays
            for k, i in enumerate(envs):
                streams[i], rows[i], reward[i] = rngs[k], places[k], earned[k]
            if not waiting:
                break
            kept = np.flatnonzero(choice != IDLE)
            envs, choice, packed = envs[kept] if packed else kept, choice[kept], True
            rngs, places, earned = streams[envs], rows[envs], reward[envs]
        _draw_all(span, entry, other, edge_reward, rngs, choice, code, earned)
        waiting = _move(code, stops, shift, choice, places)
    for i in range(n):
        done[i] = others_step & ~restart[i] & (u32(rows[i]) >= decisions)
    for i in range(n if sizes[4] else 0):
        steps, total = others_step & ~restart[i], reward[i] + owed[i]
        owed[i] = reward[i] if restart[i] else 0.0 if steps else owed[i]
        reward[i] = total if steps else 0.0
    return waiting == 0


@kernel
def first_outside(actions: Array, skip: Array, count: int) -> int:
    """Return the first position not skipped whose action is not in range(count), or -1."""
    wrong = False
    for i in range(len(actions)):
        wrong |= (np.uint64(actions[i]) >= np.uint64(count)) & ~skip[i]
    if wrong:
        for i in range(len(actions)):
            if not (skip[i] or 0 <= actions[i] < count):
                return i
    return -1


class Sampler(NamedTuple):
    """A table laid out for drawing.

    Attributes:
        span: by choice, the decisions' first: its first edge + 2³² · its number of edges.
        entry: (edges, 3) all that most draws read, kept small to stay in cache.
        other: by edge, its alias.
        edge_reward: by edge, its reward.
        sizes: the numbers of decisions, of decisions and finals, and of actions; the opening's
            place; and whether a reward can come before the first decision.
    """

    span: Array
    entry: Array
    other: Array
    edge_reward: Array
    sizes: Array


def sampler(table: Table, random_starts: Array | None = None) -> Sampler:
    """Lay a table out. `random_starts` gives each row's chance of replacing the real start."""
    graph, (rows, actions) = table.graph, table.legal.shape
    rolling, stops = np.flatnonzero(table.kind == CHANCE), rows + len(table.finals)
    place = table.row.astype(np.uint32)
    place[rolling] = stops + np.arange(len(rolling))
    first_edge, prob, opening = graph.first_edge, table.prob, place[table.opening]
    reward = table.reward
    code = 2 * place[graph.successor] + (reward != 0)
    choices = np.concatenate([table.choice.ravel(), graph.first_choice[rolling]])
    first = slice(*first_edge[graph.first_choice[table.opening] + np.arange(2)])
    early = reward[first].any() or (table.kind[graph.successor[first]] == CHANCE).any()
    if random_starts is not None:  # one more chance node, before the real opening
        code = np.concatenate([code, 2 * np.append(np.arange(rows), opening)]).astype(np.uint32)
        prob = np.concatenate([prob, random_starts, [max(1 - random_starts.sum(), 0)]])
        first_edge, choices = np.append(first_edge, len(prob)), np.append(choices, graph.choices)
        opening = stops + len(rolling)
    entry, other = np.empty((len(prob), 3), np.uint32), np.empty(len(prob), np.uint32)
    _alias(first_edge, prob, code, entry, other)
    span = (first_edge[choices] | np.diff(first_edge)[choices] << 32).astype(np.uint64)
    sizes = np.array([rows, stops, actions, opening, early], np.int64)
    return Sampler(span, entry, other, reward, sizes)
