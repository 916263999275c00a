"""A table laid out for drawing an edge in constant time, by Walker's alias method.

An episode is always at a *place*. The places are numbered in this order: the decisions and the
finals, which are the rows, and where a step *stops*; the chance nodes; and then the decisions again
for each action, once that is taken. An edge is kept as a *move*: twice the change of place, plus 1
if it pays a reward. So places whose edges are alike share one alias table, and a regular game's
tables fit in the cache.

A chance node with two edges is a *coin*. Where one coin is tossed on and on, as in a leg of the
relay, the tosses do not depend on the place. They are drawn ahead, and one *leap* takes several.
Each uses the random numbers that it would have used alone.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import lean
from ...exact.tables.table import CHANCE, Table
from .rows import distinct_rows

HALF, TOP = 2**32 - 1, 2**63  # the low half of a word, and its highest bit
CUT, BELOW, ABOVE, PAYS = range(4)  # the fields of a slot
FIELDS = 4
LEAP = 4  # tosses
PLACE_BIT = LEAP + 6
MAX_LEAPING = 2**18  # places
PIECE = 2**16  # edges that are laid out at a time, which bounds the memory that it takes


class Sampler(NamedTuple):
    """A table laid out for drawing.

    An alias table has an equally likely *slot* for each edge. A slot gives its own edge below its
    cut, and another from there up. Slot 0 moves nowhere, and is that of every stop.

    Attributes:
        spans: by place, its first slot + 2³² · its number of slots.
        slots: four int32 for each: its cut out of 2³², to be read as unsigned; its two moves; and
            where their rewards are, if either pays.
        rewards: two for each slot that pays.
        coins: by place, 2⁶³ · the slot of its rarer edge + the cut below which that comes up.
        leaps: by place and `LEAP` tosses, a bit for each that gives the rarer edge: how many are
            used + 2^PLACE_BIT · the change of place. Both are empty unless most runs are long.
        decisions: the number of decisions.
        stops: the number of decisions and finals.
        first_action: the place of action 0 in row 0.
        opening: the place where an episode begins.
        pays_early: whether a reward can come before the first decision.
    """

    spans: Array
    slots: Array
    rewards: Array
    coins: Array
    leaps: Array
    decisions: int
    stops: int
    first_action: int
    opening: int
    pays_early: bool


class _Edges(NamedTuple):
    """The edges from some places that have equally many. All but `source` are (places, edges)."""

    source: Array
    target: Array
    prob: Array
    reward: Array


@lean
def _alias(shares: Array, stacks: Array, cuts: Array, aliases: Array) -> None:
    """Fill each row's slots by Vose's method (1991). `shares` have a mean of 1, and are used up."""
    small, large = stacks[0], stacks[1]
    for row in range(len(shares)):
        share, smalls, larges = shares[row], 0, 0
        for k in range(len(share)):
            cuts[row, k], aliases[row, k] = 0, k
            if share[k] < 1:
                small[smalls], smalls = k, smalls + 1
            else:
                large[larges], larges = k, larges + 1
        while smalls and larges:
            smalls -= 1
            taker, giver = small[smalls], large[larges - 1]
            cuts[row, taker], aliases[row, taker] = share[taker] * 2.0**32, giver
            share[giver] -= 1 - share[taker]
            if share[giver] < 1:
                small[smalls], smalls, larges = giver, smalls + 1, larges - 1


def _alias_tables(prob: Array) -> tuple[Array, Array]:
    """Return the cut and the other edge of each slot, for rows of probabilities."""
    kept, which = distinct_rows(prob)
    shares = prob[kept] * prob.shape[1]
    cuts, aliases = np.empty(shares.shape, np.uint32), np.empty(shares.shape, np.int64)
    _alias(shares, np.empty((2, prob.shape[1]), np.int64), cuts, aliases)
    return cuts.take(which, axis=0), aliases.take(which, axis=0)


def _pieces(table: Table, choices: Array, stops: int, place: Array) -> Iterator[_Edges]:
    """Give the edges of `choices`, whose places follow the `stops`. `place` is by node."""
    graph = table.graph
    first, widths = graph.first_edge[choices], np.diff(graph.first_edge)[choices]
    order = np.argsort(widths, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(widths[order])) + 1):
        width = widths[alike[0]]
        for piece in np.array_split(alike, min(len(alike) * width // PIECE + 1, len(alike))):
            edges = first[piece, None] + np.arange(width)
            target = place[graph.successor[edges]]
            yield _Edges(stops + piece, target, table.prob[edges], table.reward[edges])


def _lay_out(pieces: Iterator[_Edges], places: int, edges: int) -> tuple[Array, Array, Array]:
    """Return a `Sampler`'s `spans`, `slots` and `rewards`, for at most so many places and edges."""
    spans, slots = np.zeros(places, np.uint64), np.zeros((1 + edges, FIELDS), np.int32)
    rewards, size, paying = np.empty((edges, 2)), 1, 0  # what is never written takes no memory
    for source, target, prob, reward in pieces:
        move, width = 2 * (target - source[:, None]) + (reward != 0), prob.shape[1]
        kept, which = distinct_rows(np.hstack([move.view(np.float64), prob, reward]))
        spans[source] = (size + which * width) | width << 32
        cut, alias = _alias_tables(prob.take(kept, axis=0))
        first = kept[:, None] * width
        own, other = (first + np.arange(width)).ravel(), (first + alias).ravel()
        new = slots[size : size + cut.size]
        new[:, CUT], new[:, BELOW], new[:, ABOVE] = cut.ravel(), move.take(own), move.take(other)
        pays = np.flatnonzero((new[:, BELOW] | new[:, ABOVE]) & 1)
        new[pays, PAYS] = paying + np.arange(len(pays))
        rewards[paying : paying + len(pays)].T[:] = reward.take(own[pays]), reward.take(other[pays])
        size, paying = size + cut.size, paying + len(pays)
    return spans, slots[:size], rewards[:paying]


def _leaps(spans: Array, slots: Array, stops: int) -> tuple[Array, Array]:
    """Return a `Sampler`'s `coins` and `leaps`, from the `spans` of its stops and chance nodes.

    A leap ends before an edge that pays, or that leads to another coin.
    """
    nothing = np.zeros(0, np.uint64), np.zeros(0, np.int32)
    is_coin, own = spans >> 32 == 2, np.arange(len(spans))[:, None]
    if is_coin[stops:].mean() < 0.75 or len(spans) > MAX_LEAPING:
        return nothing
    first = (spans & HALF).astype(np.int64) * is_coin
    is_mixed = slots[:, BELOW] != slots[:, ABOVE]  # as is true of one of a coin's two at most
    rare = is_mixed[first + 1].astype(np.int64)
    cut = np.where(
        is_mixed[first + rare], slots[first + rare, CUT].astype(np.uint32), np.uint64(2**32)
    )
    coins = rare.astype(np.uint64) << 63 | cut
    move = slots[first[:, None] + np.stack([1 - rare, rare], axis=1), BELOW] * is_coin[:, None]
    target = own + (move >> 1)
    is_alike = (coins[target] == coins[own]) | ~is_coin[target]
    goes = is_coin[own] & is_alike & (move & 1 == 0)
    target = np.where(goes, target, own).astype(np.int32)
    tosses, used = np.arange(2**LEAP, dtype=np.int32), np.zeros(1, np.int32)
    at = own.astype(np.int32)
    for _ in range(LEAP):
        edge = 2 * at + (tosses >> used & 1)
        at, used = target.take(edge), used + goes.take(edge)
    if used[stops:].mean() < 0.75 * LEAP:
        return nothing
    return coins, ((at - own << PLACE_BIT) + used).astype(np.int32).ravel()


def sampler(table: Table, random_starts: Array | None = None) -> Sampler:
    """Lay a table out. `random_starts` gives each row's chance of replacing the real start."""
    graph, decisions = table.graph, len(table.legal)
    rolling, stops = np.flatnonzero(table.kind == CHANCE), decisions + len(table.finals)
    place = table.row.astype(np.int64)
    place[rolling] = stops + np.arange(len(rolling))
    choices = np.concatenate([graph.first_choice[rolling], table.choice.T.ravel()])
    opening, last = int(place[table.opening]), stops + len(choices)
    first = slice(*graph.first_edge[graph.first_choice[table.opening] + np.arange(2)])
    early = table.reward[first].any() or (table.kind[graph.successor[first]] == CHANCE).any()

    pieces = _pieces(table, choices, stops, place)
    if random_starts is not None:  # one more place, before the real opening
        target = np.append(np.arange(decisions), opening)[None]
        prob = np.append(random_starts, max(1 - random_starts.sum(), 0))[None]
        pieces = chain(pieces, [_Edges(np.array([last]), target, prob, np.zeros(prob.shape))])
        opening = last
    spans, slots, rewards = _lay_out(pieces, last + 1, len(table.prob) + decisions + 1)
    first_action = stops + len(rolling)
    coins, leaps = _leaps(spans[:first_action], slots, stops)
    numbers = decisions, stops, first_action, opening
    return Sampler(spans, slots.ravel(), rewards, coins, leaps, *numbers, bool(early))
