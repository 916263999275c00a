"""From rules to a table: a search that asks the rules about each state, a batch at a time."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ...core.arrays import Array, allocate, offsets
from ...core.checks import InputError, probability
from ...core.jit import kernel
from ...core.limits import reserve_table
from ...core.progress import show_progress
from ...core.randomness import without_draws
from ...games import is_built_in
from ...games.base import ROUNDING, BaseGame, Outcome, VectorGame
from ...games.explicit import ExplicitMDP
from ..solver.graph import Graph
from .from_lists import from_lists
from .numbering import CHOICES, EDGES, NODES, append, number, rehash
from .table import CHANCE, DECISION, FINAL, Table
from .table_checks import check_table

BATCH = 75_000  # outcomes handled at a time, to stay in cache
MAX_BATCHES = 20_000  # batches, for a game that does not state its size


def _among_seeds_in_numpy(after: Array, low: Array, sides: Array, box: Array, known: Array) -> None:
    x = after[:, :-1] - low[:, None]
    inside = ((x >= 0) & (x < sides[:, None])).all(axis=1) & (after[:, -1] == 0)
    known[:] = box[np.where(inside, _cells(x.swapaxes(0, 1), sides), -1)]


def _cells(coordinates: Iterable[Array], sides: Iterable[int]) -> Array:
    """Return the places of states in a box, from their coordinates within it."""
    cells: Any = 0
    for x, side in zip(coordinates, sides, strict=True):
        cells = cells * side + x
    return np.asarray(cells)


@kernel(numpy=_among_seeds_in_numpy)
def _among_seeds(after: Array, low: Array, sides: Array, box: Array, known: Array) -> None:
    """Write the node of each outcome that is a seed, else -1. It is far cheaper than hashing."""
    for k in range(len(after)):
        cell = known[k]
        for i in range(len(cell)):
            cell[i] = -1 if after[k, len(sides), i] else 0  # -1 stands for outside the box
        for d in range(len(sides)):
            for i in range(len(cell)):
                x = after[k, d, i] - low[d]
                cell[i] = (
                    cell[i] * sides[d] + x if (cell[i] >= 0) & (x >= 0) & (x < sides[d]) else -1
                )
        for i in range(len(cell)):
            cell[i] = box[cell[i]]


def _boxed(seeds: Array | None, width: int) -> tuple[Array, Array, Array]:
    """Return the corner and sides of a box around the seeds, and each cell's node, then a -1."""
    if seeds is not None and seeds.size:
        seeds = np.ascontiguousarray(seeds, np.int64)
        low, high = seeds.min(axis=1), seeds.max(axis=1)
        sides = [b - a + 1 for a, b in zip(low.tolist(), high.tolist(), strict=True)]
        if len(sides) == width and math.prod(sides) <= 4 * seeds.shape[1]:
            box = np.full(math.prod(sides) + 1, -1, np.int32)
            box[_cells(seeds - low[:, None], sides)] = np.arange(seeds.shape[1], dtype=np.int32)
            return low, np.array(sides), box
    return np.zeros(width, np.int64), np.zeros(width, np.int64), np.full(1, -1, np.int32)


def _longer(array: Array, size: int, used: int) -> Array:
    """Return `array`, or a copy of its `used` entries with room for at least `size`."""
    if size <= len(array):
        return array
    rest = array.shape[1:]
    (flat,) = allocate((max(size, 2 * len(array)) * math.prod(rest), array.dtype))
    grown = flat.reshape(-1, *rest)
    grown[:used] = array[:used]
    return grown


def _picked(state: Array, where: Array) -> Array:
    """Return a contiguous copy of these states."""
    return state.copy() if where.all() else state.compress(where, axis=1)


def _or_forfeit(
    outcomes: Iterable[Any], legal: Array, state: Array, forfeit: float
) -> Iterable[Outcome]:
    """Return an action's outcomes where it is `legal`. Elsewhere it ends the game for `forfeit`."""
    if legal.all():
        return outcomes
    played = [Outcome(np.where(legal, prob, 0.0), *rest) for prob, *rest in outcomes]
    return [*played, Outcome(~legal, tuple(state), forfeit, ends=True)]


class _Builder:
    """A breadth-first search that expands nodes in the order of their numbers."""

    def __init__(self, game: VectorGame) -> None:
        self.game, self.actions = game, len(game.actions)
        self.states, outcomes, self.advice = game.size()
        reserve_table(self.states, outcomes, self.advice)
        self.openings = list(game.openings())
        self.width = len(self.openings[0].state) + 1
        seeds = game.seeds()
        count = 0 if seeds is None else seeds.shape[1]
        nodes, room = max(self.states, count) * 9 // 8 + 4096, outcomes + 2 * BATCH
        keys, self.first_edge = allocate(
            (nodes * self.width, np.int64), (nodes * self.actions if outcomes else 1, np.int64)
        )
        self.keys, self.first_edge[0] = keys.reshape(nodes, self.width), 0
        if seeds is not None:
            for d, column in enumerate([*np.broadcast_to(seeds, (self.width - 1, count)), 0]):
                self.keys[:count, d] = column
        self.keys[count, :-1], self.keys[count, -1] = self.openings[0].state, -1  # the opening
        self.opening, self.used = count, np.array([count + 1, 0, 0])
        self.box = _boxed(seeds, self.width - 1)
        self.unhashed = count if len(self.box[2]) > 1 else 0  # nodes that the box finds
        self.edges = [allocate((room, t))[0] for t in (np.uint32, float, float, bool)]
        # Both are reused, since fresh memory is slow to touch.
        self.scratch, self.pending = np.empty(0, np.int64), np.empty((0, 3), np.int64)
        self.kinds: list[Array] = []
        self.masks: list[Array] = []
        self._make_room(nodes)

    def _make_room(self, nodes: int) -> None:
        self.keys = _longer(self.keys, nodes, self.used[NODES])
        self.slots = np.full(1 << (2 * (len(self.keys) - self.unhashed)).bit_length(), -1, np.int32)
        rehash(self.keys, self.slots, self.unhashed, self.used[NODES])

    def _branches(
        self, groups: list[tuple[int, Iterable[Outcome]]]
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Stack each group's outcomes, for its number of states, as `append` takes them."""
        listed = [(states, list(outcomes)) for states, outcomes in groups]
        sizes = [len(outcomes) for _, outcomes in listed]
        count, width, n = sum(sizes), self.width, max(1, *(states for states, _ in listed))
        self.scratch = _longer(self.scratch, count * (width + 4) * n, 0)
        rows = self.scratch[: count * (width + 4) * n].reshape(-1, n)
        known, after = rows[:count], rows[count : count * (width + 1)].reshape(count, width, n)
        numbers = rows[count * (width + 1) :].view(np.float64).reshape(count, 3, n)
        varies, k = np.zeros((count, 3), np.uint64), 0
        for states, outcomes in listed:
            for prob, state, reward, ends, passes in outcomes:
                if len(state) != width - 1 or any(np.result_type(x).kind == "f" for x in state):
                    raise InputError(
                        f"{type(self.game).__name__} gives the state {state!r}, but every state "
                        f"must be {width - 1} integers, as the opening is."
                    )
                for d, coordinate in enumerate((*state, ends)):
                    after[k, d, :states] = coordinate
                for field, value in enumerate((prob, reward, np.bool_(passes))):
                    if isinstance(value, int | float | np.generic):
                        numbers[k, field, 0] = value
                    else:
                        numbers[k, field, :states], varies[k, field] = value, 1
                k += 1
        _among_seeds(after, *self.box, known)
        return offsets(sizes), after, numbers, varies, known

    def _number(self, pending: Array, after: Array) -> None:
        while len(pending):
            if self.used[NODES] == len(self.keys):
                self._make_room(len(self.keys) + 1)
            done = number(pending, after, self.keys, self.slots, self.used, self.edges[0])
            pending = pending[done:]

    def _expand(self, first: int, stop: int) -> int:
        """Write the edges of nodes `first` to `stop`, and return the most that one can have."""
        game, n = self.game, stop - first
        state, ended = self.keys[first:stop, :-1].T.copy(), self.keys[first:stop, -1]
        kind, live = np.where(ended == 1, np.int8(FINAL), np.int8(CHANCE)), ended == 0
        if live.any():
            asks = game.deciding(_picked(state, live))
            kind[live] = np.where(asks, np.int8(DECISION), np.int8(CHANCE))
        mine, rolled = _picked(state, kind == DECISION), _picked(state, kind == CHANCE)
        mine.flags.writeable = rolled.flags.writeable = False
        asked, rolling = mine.shape[1], rolled.shape[1]
        legal = np.empty((asked, self.actions), dtype=bool)
        if asked:
            legal[:] = game.legal(mine)
        forfeit = float(game.forfeit or 0)
        groups = [
            (
                asked,
                _or_forfeit(game.outcomes(mine, a), legal[:, a], mine, forfeit) if asked else (),
            )
            for a in range(self.actions)
        ]
        by_chance = (
            self.openings if first == self.opening else game.chance(rolled) if rolling else ()
        )
        bounds, after, numbers, varies, known = self._branches([*groups, (rolling, by_chance)])

        widest = max(len(after), 1)
        reserve_table(self.used[NODES], self.used[EDGES], self.advice)
        self.edges = [
            _longer(x, self.used[EDGES] + n * widest, self.used[EDGES]) for x in self.edges
        ]
        choices = self.used[CHOICES] + 1
        self.first_edge = _longer(self.first_edge, choices + n * self.actions, choices)
        self.pending = _longer(self.pending, n * widest, 0)
        successor, prob, reward, passes = self.edges
        left = append(
            kind, bounds, numbers, varies, known, ROUNDING,
            self.used, self.first_edge, successor, prob, reward, passes, self.pending,
        )  # fmt: skip
        self._number(self.pending[:left], after)
        self.kinds.append(kind)
        self.masks.append(legal)
        return widest

    def table(self) -> Table:
        """Expand nodes until none is left, and return the table."""
        first, batch = 0, 512
        while first < self.used[NODES]:
            if len(self.kinds) > MAX_BATCHES and not self.states:
                where = self.game.describe(self.keys[first, :-1].tolist())
                raise InputError(
                    f"New states, such as {where}, still appear after {MAX_BATCHES:,} moves, so "
                    "they may never end. Bound the state, or list the states in seeds()."
                )
            limit = (
                self.opening + (first == self.opening)
                if first <= self.opening
                else self.used[NODES]
            )
            stop = int(min(first + batch, limit))
            widest = self._expand(first, stop)
            first, batch = stop, max(1024, min(BATCH // widest, 4 * batch))
            show_progress("Listing states", first, max(int(self.used[NODES]), self.states))
        nodes, choices, edges = self.used
        kind = np.concatenate(self.kinds)
        successor, prob, reward, passes = (x[:edges] for x in self.edges)
        first_choice = offsets(np.array([self.actions, 1, 0], np.int32).take(kind))
        return Table(
            Graph(first_choice, self.first_edge[: choices + 1], successor),
            self.keys[:nodes, :-1].T,
            kind,
            prob,
            reward,
            np.concatenate(self.masks),
            self.opening,
            passes if self.game.players == 2 else None,
        )


def is_users_vector_game(game: BaseGame) -> bool:
    """Return whether a user's code makes the table, so that what it gives must be checked."""
    return isinstance(game, VectorGame) and not is_built_in(game)


def build_table(game: BaseGame) -> Table:
    """Return the table of a finite game.

    Raises:
        InputError: if the rules are broken. It names the state and the action at fault.
    """
    assert isinstance(game, ExplicitMDP | VectorGame)
    if probability("discount", game.discount) < 1 and game.players == 2:
        raise InputError(
            f"discount is {game.discount}, but a two-player VectorGame cannot have one. Give each "
            "move an outcome that ends the game instead."
        )
    if not len(game.actions):
        raise InputError(f"{type(game).__name__}.actions is empty. Name at least one action.")
    if isinstance(game, ExplicitMDP):
        table = from_lists(game)
    else:
        with without_draws(game) if is_users_vector_game(game) else nullcontext():
            table = _Builder(game).table()
    check_table(game, table)
    return table
