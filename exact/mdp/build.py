"""From rules to a table: find every state, number it, and check what the rules say about it."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ...core.arrays import Array, offsets
from ...core.checks import InputError, probability
from ...core.entropy import without_draws
from ...core.jit import inlined, kernel
from ...core.limits import reserve_table
from ...core.progress import show_progress
from ...games.base import BaseGame, Outcome, VectorGame
from ...games.explicit import ExplicitMDP
from .graph import Graph
from .table import CHANCE, DECISION, FINAL, Table

BATCH = 150_000  # outcomes handled at a time, to stay in cache
DEEPEST = 20_000  # batches, for a game that does not state its size
NODES, CHOICES, EDGES = range(3)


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
def _rehash(keys: Array, slots: Array, count: int) -> None:
    for node in range(count):
        slots[_slot(keys, slots, node)] = node


@kernel
def _among_seeds(after: Array, low: Array, sides: Array, box: Array, known: Array) -> None:
    """The node of each outcome that is a seed, else -1: a far cheaper lookup than hashing."""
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


@kernel
def _append(
    first: int,
    resume: int,
    kind: Array,
    legal: Array,
    groups: Array,
    after: Array,
    chance: Array,
    paid: Array,
    turns: Array,
    known: Array,
    forfeit: float,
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
    A key is a state and then 1 if it ends the game. A new one becomes the next node.
    """
    actions, width = legal.shape[1], keys.shape[1]
    nodes, choices, edges = used[NODES], used[CHOICES], used[EDGES]
    i = resume
    while i < len(kind) and nodes + len(chance) + actions < len(keys):
        begin = 0 if kind[i] == DECISION else actions
        stop = actions + 1 if kind[i] == CHANCE else actions
        for a in range(begin, stop):
            masked = a < actions and not legal[i, a]
            for k in range(groups[a], groups[a] + 1 if masked else groups[a + 1]):
                if masked:
                    prob[edges], reward[edges], passes[edges], node = 1.0, forfeit, False, -1
                elif chance[k, i] != 0:
                    prob[edges], reward[edges], passes[edges] = (
                        chance[k, i],
                        paid[k, i],
                        turns[k, i],
                    )
                    node = known[k, i]
                else:
                    continue
                if node < 0:
                    for d in range(width):
                        keys[nodes, d] = keys[first + i, d] if masked else after[k, d, i]
                    keys[nodes, width - 1] |= masked
                    at = _slot(keys, slots, nodes)
                    if slots[at] < 0:
                        slots[at] = nodes
                        nodes += 1
                    node = slots[at]
                successor[edges] = node
                edges += 1
            choices += 1
            first_edge[choices] = edges
        i += 1
    used[NODES], used[CHOICES], used[EDGES] = nodes, choices, edges
    return i


def _boxed(seeds: Array | None, width: int) -> tuple[Array, Array, Array]:
    """The corner and sides of a box around the seeds, and each cell's node, with -1 appended."""
    if seeds is not None and seeds.size:
        low, sides = seeds.min(axis=1).astype(np.int64), np.ptp(seeds, axis=1).astype(np.int64) + 1
        if (volume := math.prod(sides.tolist())) <= 4 * seeds.shape[1]:
            box = np.full(volume + 1, -1, np.int32)
            box[np.ravel_multi_index(tuple(seeds - low[:, None]), sides)] = np.arange(
                seeds.shape[1]
            )
            return low, sides, box
    return np.zeros(width, np.int64), np.zeros(width, np.int64), np.full(1, -1, np.int32)


def _longer(array: Array, size: int, used: int) -> Array:
    if size <= len(array):
        return array
    grown = np.empty((max(size, 2 * len(array)), *array.shape[1:]), array.dtype)
    grown[:used] = array[:used]
    return grown


class _Builder:
    """Expands nodes in the order that they were numbered, until none is left."""

    def __init__(self, game: VectorGame) -> None:
        self.game, self.actions = game, len(game.actions)
        self.states, outcomes, self.advice = game.size()
        reserve_table(self.states, outcomes, self.advice)
        self.openings = list(game.openings())
        self.width = len(self.openings[0].state) + 1
        seeds = game.seeds()
        count = 0 if seeds is None else seeds.shape[1]
        self.keys = np.zeros((count + 1, self.width), np.int64)
        if seeds is not None:
            self.keys[:count, :-1] = seeds.T
        self.keys[count, :-1], self.keys[count, -1] = self.openings[0].state, -1  # the opening
        self.opening, self.used = count, np.array([count + 1, 0, 0])
        self.box = _boxed(seeds, self.width - 1)
        self.first_edge = np.zeros(1, np.int64)
        room = outcomes + 2 * BATCH
        self.edges: list[Array] = [np.empty(room, t) for t in (np.uint32, float, float, bool)]
        self.kinds: list[Array] = []
        self.masks: list[Array] = []
        self._make_room(max(self.states, count) * 9 // 8 + 4096)

    def _make_room(self, nodes: int) -> None:
        self.keys = _longer(self.keys, nodes, self.used[NODES])
        self.slots = np.full(1 << (2 * len(self.keys)).bit_length(), -1, np.int32)
        _rehash(self.keys, self.slots, self.used[NODES])

    def _branches(
        self, groups: list[tuple[Array, Iterable[Outcome]]], n: int
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Every group's outcomes, each for the states that its mask picks, stacked."""
        listed = [(where, list(outcomes)) for where, outcomes in groups]
        count = sum(len(outcomes) for _, outcomes in listed)
        after = np.zeros((count, self.width, n), np.int64)  # a group leaves other states' unset
        chance, paid, turns = np.empty((count, n)), np.empty((count, n)), np.empty((count, n), bool)
        k = 0
        for where, outcomes in listed:
            at = slice(None) if where.all() else where
            for prob, state, reward, ends, passes in outcomes:
                if len(state) != self.width - 1 or any(
                    np.result_type(x).kind == "f" for x in state
                ):
                    raise InputError(
                        f"{type(self.game).__name__} gives the state {state!r}, but every state "
                        f"must be {self.width - 1} integers, as the opening is."
                    )
                for d, coordinate in enumerate((*state, ends)):
                    after[k, d, at] = coordinate
                chance[k, at], paid[k, at], turns[k, at] = prob, reward, passes
                k += 1
        return offsets([len(outcomes) for _, outcomes in listed]), after, chance, paid, turns

    def _expand(self, first: int, stop: int) -> int:
        game, n = self.game, stop - first
        state, ended = self.keys[first:stop, :-1].T.copy(), self.keys[first:stop, -1]
        kind, live = np.where(ended == 1, FINAL, CHANCE).astype(np.int8), ended == 0
        if live.any():
            kind[live] = np.where(game.deciding(state[:, live]), DECISION, CHANCE)
        deciding, rolling = kind == DECISION, kind == CHANCE
        mine, rolled = (np.ascontiguousarray(state[:, where]) for where in (deciding, rolling))
        mine.flags.writeable = rolled.flags.writeable = False
        legal, asked = np.zeros((n, self.actions), dtype=bool), deciding.any()
        if asked:
            legal[deciding] = game.legal(mine)
        groups = [(deciding, game.outcomes(mine, a) if asked else ()) for a in range(self.actions)]
        by_chance = (
            self.openings if first == self.opening else game.chance(rolled) if rolling.any() else ()
        )
        branches = self._branches([*groups, (rolling, by_chance)], n)

        known = np.empty(branches[2].shape, np.int64)
        _among_seeds(branches[1], *self.box, known)
        widest = len(branches[1]) + self.actions
        reserve_table(self.used[NODES], self.used[EDGES], self.advice)
        self.edges = [
            _longer(x, self.used[EDGES] + n * widest, self.used[EDGES]) for x in self.edges
        ]
        choices = self.used[CHOICES] + 1
        self.first_edge = _longer(self.first_edge, choices + n * self.actions, choices)
        done = 0
        while True:
            done = _append(
                first, done, kind, legal, *branches, known, float(game.forfeit or 0),
                self.keys, self.slots, self.used, self.first_edge, *self.edges,
            )  # fmt: skip
            if done == n:
                break
            self._make_room(len(self.keys) + widest)
        self.kinds.append(kind)
        self.masks.append(legal[deciding])
        return widest

    def table(self) -> Table:
        first, batch = 0, 512
        while first < self.used[NODES]:
            if len(self.kinds) > DEEPEST and not self.states:
                where = self.game.describe(self.keys[first, :-1].tolist())
                raise InputError(
                    f"New states, such as {where}, still appear after {DEEPEST:,} moves, so they "
                    "may never end. Bound the state, or list the states in seeds()."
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
        first_choice = offsets(np.array([self.actions, 1, 0])[kind])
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


def _from_lists(game: ExplicitMDP) -> Table:
    (rows, actions), barred = game.mask.shape, np.flatnonzero(~game.mask.ravel())
    reserve_table(rows, len(game.prob) + len(barred), "the number of states or actions")
    kept = slice(None) if game.prob.all() else game.prob != 0
    starts = np.flatnonzero(game.start)

    def column(listed: Array, forfeits: Any, opening: Any) -> Array:
        parts = np.broadcast_to(forfeits, barred.shape), np.broadcast_to(opening, starts.shape)
        return np.concatenate([listed[kept], *parts])

    choice = column(game.choice, barred, rows * actions)
    order = np.argsort(choice, kind="stable")
    label, ends = column(game.successor, barred // actions, starts), column(game.ends, True, False)
    endings, ending = np.unique(label[ends], return_inverse=True)
    label[ends] = rows + 1 + ending
    kind = np.repeat(np.array([DECISION, CHANCE, FINAL], np.int8), [rows, 1, len(endings)])
    graph = Graph(
        offsets(np.array([actions, 1, 0])[kind]),
        offsets(np.bincount(choice, minlength=rows * actions + 1)),
        label[order].astype(np.uint32),
    )
    return Table(
        graph,
        np.concatenate([np.arange(rows), [0], endings])[None],
        kind,
        column(game.prob, 1.0, game.start[starts])[order],
        column(game.reward, float(game.forfeit or 0), 0.0)[order],
        game.mask,
        rows,
        None if game.passes is None else column(game.passes, False, not game.first)[order],
    )


def name_choice(game: BaseGame, table: Table, choice: int) -> str:
    """A choice in the user's words."""
    node = int(table.graph.owner[choice])
    if node == table.opening:
        return "the start"
    where = game.describe(table.states[:, node].tolist())
    if table.kind[node] == CHANCE:
        return f"the move that follows {where}"
    return f"{game.actions[choice - table.graph.first_choice[node]]!r} at {where}"


def _check(game: BaseGame, table: Table) -> None:
    graph = table.graph
    for sound, what, numbers in (
        (table.prob >= 0, "probability", table.prob),
        (np.isfinite(table.reward), "reward", table.reward),
    ):
        if not sound.all():
            edge = int(sound.argmin())
            where = name_choice(game, table, int(graph.first_edge.searchsorted(edge, "right")) - 1)
            raise InputError(
                f"An outcome of {where} has the {what} {numbers[edge]}. Probabilities must be "
                "from 0 to 1 and rewards finite."
            )
    total = table.mean(np.broadcast_to(1.0, table.prob.shape))
    off = np.abs(total - 1)
    if not off.max() <= 1e-9:
        choice = int((off <= 1e-9).argmin())
        raise InputError(
            f"The probabilities of {name_choice(game, table, choice)} sum to {total[choice]:.12g}, "
            "not 1. Look for a missing or repeated outcome, and compute them in float64."
        )
    if off.max() > 1e-15:
        table.prob[:] /= graph.per_edge(total)
    if not len(table.decisions):
        raise InputError("This game never asks for an action. Give it a state that does.")
    if not table.legal.all():
        stuck = ~table.legal.any(axis=1)
        if stuck.any():
            where = game.describe(table.decision_states[:, stuck.argmax()].tolist())
            raise InputError(f"No action is legal at {where}. Allow one, or end the game before.")
        if game.forfeit is None and table.reward.min() < 0:
            raise InputError(
                "This game has illegal actions and negative rewards, so the usual forfeit of 0 "
                "would reward an illegal move. Set `forfeit` on the class to a reward no better "
                "than the worst return."
            )


def build_table(game: BaseGame) -> Table:
    """The table of a finite game. Broken rules are reported with the state and action at fault."""
    assert isinstance(game, ExplicitMDP | VectorGame)
    if probability("discount", game.discount) < 1 and game.players == 2:
        raise InputError(
            f"discount is {game.discount}, but a two-player VectorGame cannot have one. Give each "
            "move an outcome that ends the game instead."
        )
    if not len(game.actions):
        raise InputError(f"{type(game).__name__}.actions is empty. Name at least one action.")
    if isinstance(game, ExplicitMDP):
        table = _from_lists(game)
    else:
        with (
            nullcontext() if type(game).__module__.startswith("exactgym.") else without_draws(game)
        ):
            table = _Builder(game).table()
    _check(game, table)
    return table
