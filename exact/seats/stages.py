"""A game of several seats as a graph of stages, each in the sequence form.

A seat remembers all that it has been shown, been paid and done. Histories that it cannot tell apart
make an *information state*, which is one of its *rows*. A *sequence* is a row with an action: it
stands for all of the seat's own moves up to then (von Stengel, 1996).

Listing every history would be hopeless in a long game. But where every seat will know that play
has passed through some state, the past no longer matters there. Such a state is a *root*. A *stage*
is the tree of histories from one root to the next roots or the endings, which are its *leaves*, and
rows count only from their stage's root. In poker the whole game is one stage, in the relay each leg
is, and where nothing is hidden each move is.

A seat's sequence (row, action) has the number row · actions + action. Its empty sequence in a stage
follows those, in the order of the stages. The last stage is the opening, which has no root.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints, offsets, spans
from ...core.limits import memory_limit
from ...games.seated import SeatedMDP, numbered_together
from ..solver.graph import Graph

BYTES_A_SEAT = 250  # for each history, while they are listed and numbered
SPARE = 3_000_000  # histories that may be listed, besides two for each outcome of the game
MOVES_BETWEEN_ROOTS = 2_000
NONE = -1  # in place of a history: the seat has not acted in this stage
DIGITS = 11  # after the point, in which the rewards that a seat has seen can differ


class Histories(NamedTuple):
    """Some paths from the roots of their stages.

    Attributes:
        state: where each has arrived.
        chance: the product of chance's probabilities on the way.
        sequence: (seats, n) each seat's sequence.
        unseen: (seats, n) what each seat has been paid since its last action in the stage.
        earned: (seats, n) what it has been paid in the stage.
    """

    stage: Ints
    state: Ints
    chance: Floats
    sequence: Ints
    unseen: Floats
    earned: Floats

    def at(self, picked: Ints | Bools | slice) -> "Histories":
        """Return some of these histories."""
        return Histories._make(each[..., picked] for each in self)


class Rows(NamedTuple):
    """One seat's information states, in the order of their stages' levels and then their depths.

    Attributes:
        state: one of the states in each.
        parent: the sequence that leads to each.
        legal: (rows, actions).
        raises: (rows, actions) whether the game raises an error for an action, in any state there.
        blocks: by level, the runs of rows that follow equally many of the seat's own actions.
        histories: those in which the seat is to act, ...
        row: ... and the row of each.
    """

    stage: Ints
    state: Ints
    parent: Ints
    legal: Bools
    raises: Bools
    blocks: list[list[slice]]
    histories: Histories
    row: Ints

    @property
    def uniform(self) -> Floats:
        """The policy that takes the legal actions evenly."""
        return self.legal / self.legal.sum(axis=1, keepdims=True)

    @property
    def anything(self) -> Floats:
        """The policy that takes evenly all the actions that can be played, masked or not."""
        return ~self.raises / (~self.raises).sum(axis=1, keepdims=True).clip(1)


class Level(NamedTuple):
    """Some stages and their leaves. Unless play can go round, they lead only to earlier levels."""

    stages: slice
    leaves: slice


@dataclass(frozen=True, eq=False)
class Stages:
    """The stages of a game.

    Attributes:
        roots: the root of each stage but the opening.
        leaves: in the order of their stages.
        after: by leaf, the stage that follows; or the number of stages, at an ending.
        rows: by seat.
        is_cyclic: whether play can come back to a stage. They are then all in one level.
    """

    game: SeatedMDP
    roots: Ints
    leaves: Histories
    after: Ints
    rows: tuple[Rows, ...]
    levels: list[Level]
    is_cyclic: bool

    @property
    def count(self) -> int:
        return len(self.roots) + 1

    @cached_property
    def most_moves(self) -> int:
        """A bound on the moves in an episode, unless play can go round."""
        return sum(len(blocks) for rows in self.rows for blocks in rows.blocks)

    @cached_property
    def graph(self) -> Graph:
        """The graph whose nodes are the stages and then the end, and whose choices are leaves."""
        first = offsets(np.bincount(self.leaves.stage, minlength=self.count + 1))
        return Graph(first, np.arange(first[-1] + 1), self.after.astype(np.uint32))


def _joined(parts: list[Histories]) -> Histories:
    return Histories(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


def _list_histories(game: SeatedMDP, roots: Ints) -> tuple[Histories, Histories] | None:
    """Return the histories in which a seat acts, and the leaves; None if they are too many.

    Until rows are known, a `sequence` is the number of a history · the game's actions + an action.
    """
    (deciding, width), seats = game.mask.shape, len(game.seats)
    room = min(SPARE + 2 * len(game.prob), memory_limit() / BYTES_A_SEAT / seats) - len(roots)
    stops = np.arange(len(game.paid)) >= deciding
    stops[roots] = True

    def beginning(stage: Ints, state: Ints, chance: Floats, paid: Floats) -> Histories:
        return Histories(stage, state, chance, np.full(paid.shape, NONE), paid, paid)

    starts, count = np.flatnonzero(game.start), len(roots)
    opening = beginning(0 * starts + count, starts, game.start[starts], game.paid[starts].T)
    at_roots = beginning(np.arange(count), roots, np.ones(count), np.zeros((seats, count)))
    now, leaves = _joined([at_roots, opening.at(~stops[starts])]), [opening.at(stops[starts])]
    inner, listed = [now], 0
    while len(now.state):
        widths = game.first_outcome[now.state + 1] - game.first_outcome[now.state]
        if (room := room - widths.sum()) < 0 or len(inner) > MOVES_BETWEEN_ROOTS:
            return None
        outcomes = spans(game.first_outcome, now.state)
        before = np.arange(len(widths)).repeat(widths)
        stage, state, chance, sequence, unseen, earned = now.at(before)
        moved = game.mover[state], np.arange(len(before))
        sequence[moved], unseen[moved] = (
            (listed + before) * width + game.choice[outcomes] % width,
            0,
        )
        state, chance = game.successor[outcomes], chance * game.prob[outcomes]
        paid, listed = game.paid[state].T, listed + len(widths)
        then = Histories(stage, state, chance, sequence, unseen + paid, earned + paid)
        leaves.append(then.at(stops[state]))
        inner.append(now := then.at(~stops[state]))
    return _joined(inner), _joined(leaves)


def _levels(game: SeatedMDP, roots: Ints, leaves: Histories) -> Ints | None:
    """Return by stage the most stages that can follow it; None if play can go round."""
    count, stage_at = len(roots) + 1, np.full(len(game.paid), -1)
    stage_at[roots] = np.arange(len(roots))
    goes_on = leaves.at(stage_at[leaves.state] >= 0)
    first = offsets(np.bincount(goes_on.stage, minlength=count))
    successor = stage_at[goes_on.state[np.argsort(goes_on.stage, kind="stable")]]
    graph, level = Graph(np.arange(count + 1), first, successor.astype(np.uint32)), np.zeros(count)
    if len(roots) and graph.cyclic:
        return None
    for number, stages in enumerate(graph.levels if len(roots) else ()):
        level[stages] = number
    level[-1] = level[:-1].max(initial=-1) + 1  # the opening comes last
    return level.astype(np.int64)


def _rows_by_depth(game: SeatedMDP, own: Histories, seat: int, numbers: Ints) -> tuple[Ints, Ints]:
    """Return the row of each of a seat's histories, and how many of its own actions came before.

    `numbers` are theirs among all the histories.
    """
    width, sequence = game.mask.shape[1], own.sequence[seat]
    reward = np.unique(own.unseen[seat].round(DIGITS) + 0.0, return_inverse=True)[1]
    signal = numbered_together(game.told[own.state], reward)
    before = numbers.searchsorted(sequence // width)
    row, depth = np.full((2, len(signal)), -1)
    now, waiting = np.flatnonzero(sequence == NONE), np.flatnonzero(sequence != NONE)
    past, count, done = own.stage[now], 0, 0
    while len(now):
        row[now], depth[now] = count + numbered_together(past, signal[now]), done
        is_next, count = depth[before[waiting]] == done, row[now].max() + 1
        now, waiting, done = waiting[is_next], waiting[~is_next], done + 1
        past = row[before[now]] * width + sequence[now] % width
    return row, depth


def _number_rows(
    game: SeatedMDP, inner: Histories, leaves: Histories, level: Ints, seat: int
) -> tuple[Ints, Ints, list[list[slice]]]:
    """Give one seat's sequences their final numbers, in place.

    Returns:
        The seat's histories, the row of each, and the blocks of rows by level.
    """
    numbers, width = np.flatnonzero(game.mover[inner.state] == seat), game.mask.shape[1]
    own = inner.at(numbers)
    row, depth = _rows_by_depth(game, own, seat, numbers)
    block = numbered_together(level[own.stage], depth)
    row = numbered_together(block, game.observed[own.state], row)
    one = np.unique(row, return_index=True)[1]
    actions, row_of = len(game.seats[seat].actions), np.zeros(len(inner.state), np.int64)
    row_of[numbers] = row
    for each in (inner, leaves):
        history, action = np.divmod(each.sequence[seat], width)
        empty = len(one) * actions + each.stage
        each.sequence[seat] = np.where(history < 0, empty, row_of[history] * actions + action)
    blocks: list[list[slice]] = [[] for _ in range(level.max() + 1)]
    for first, stop in pairwise(offsets(np.bincount(block[one])).tolist()):
        blocks[level[own.stage[one[first]]]].append(slice(first, stop))
    return numbers, row, blocks


def _rows(game: SeatedMDP, seat: int, own: Histories, row: Ints, blocks: list[list[slice]]) -> Rows:
    one, actions = own.at(np.unique(row, return_index=True)[1]), len(game.seats[seat].actions)
    legal = np.ascontiguousarray(game.mask[one.state, :actions])
    raises, (history, action) = np.zeros_like(legal), np.nonzero(~game.listed[own.state, :actions])
    raises[row[history], action] = True
    return Rows(one.stage, one.state, one.sequence[seat], legal, raises, blocks, own, row)


def stages_from(game: SeatedMDP, is_root: Bools) -> Stages | None:
    """Return the stages that begin at these deciding states; None if they are too large."""
    roots = np.flatnonzero(is_root)
    if (listed := _list_histories(game, roots)) is None:
        return None
    found, count = _levels(game, roots, listed[1]), len(roots) + 1
    level = np.zeros(count, np.int64) if found is None else found
    order = np.argsort(level, kind="stable")
    rank, level, roots = np.argsort(order), level[order], roots[order[:-1]]
    inner, leaves = (each._replace(stage=rank[each.stage]) for each in listed)
    leaves = leaves.at(np.argsort(leaves.stage, kind="stable"))
    leaves = Histories._make(map(np.ascontiguousarray, leaves))
    numbered = [_number_rows(game, inner, leaves, level, seat) for seat in range(len(game.seats))]
    rows = (
        _rows(game, seat, inner.at(own), row, blocks)
        for seat, (own, row, blocks) in enumerate(numbered)
    )
    stage_at, bounds = np.full(len(game.paid), count), offsets(np.bincount(level)).tolist()
    stage_at[roots] = np.arange(len(roots))
    runs = zip(pairwise(bounds), pairwise(leaves.stage.searchsorted(bounds).tolist()), strict=True)
    levels = [Level(slice(*stages), slice(*own)) for stages, own in runs]
    return Stages(game, roots, leaves, stage_at[leaves.state], tuple(rows), levels, found is None)
