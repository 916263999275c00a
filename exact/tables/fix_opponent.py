"""Fixing the opponent's policy, which turns a two-player table into an MDP."""

from typing import Any

import numpy as np

from ...core.arrays import Array, allocate, offsets
from ...core.checks import InputError
from ...core.jit import U, kernel, lean
from ...games.base import BaseGame
from ..solver.graph import Graph
from .table import CHANCE, DECISION, FINAL, Table


@kernel(work=lambda kind, *_: len(kind))
def _count_edges(
    kind: Array, first_choice: Array, first_edge: Array, actions: int, picks: Array, mix: Array
) -> int:
    """Count the edges of my first `actions` actions, and those that the opponent uses."""
    mine = theirs = row = 0
    for n in range(len(kind)):
        c, decides = first_choice[n], kind[n] == DECISION
        begin, end = first_edge[U(c)], first_edge[U(first_choice[n + 1])]
        mine += (first_edge[U(c + actions)] if decides else end) - begin
        if decides and len(picks):
            theirs += first_edge[U(c + picks[row] + 1)] - first_edge[U(c + picks[row])]
        elif decides and len(mix):
            for a in range(mix.shape[1]):
                theirs += (first_edge[U(c + a + 1)] - first_edge[U(c + a)]) * (mix[row, a] != 0)
        else:
            theirs += end - begin
        row += decides
    return mine + theirs


def _copy_side_in_numpy(
    is_theirs: bool, actions: int, picks: Array, mix: Array, total: float, *arrays: Any
) -> None:
    kind, first_choice, first_edge, successor, prob, reward, passes, *new = arrays
    action, weight = np.arange(np.diff(first_choice).max()), np.ones(len(first_edge) - 1)
    chances = mix if len(mix) else action == picks[:, None] if len(picks) else action < actions
    weight[first_choice[:-1][kind == DECISION, None] + action] = chances
    edges, widths = (weight != 0).repeat(np.diff(first_edge)), np.diff(first_edge) * (weight != 0)
    begins = first_choice[:-1][kind != FINAL] if len(picks) + len(mix) else np.flatnonzero(weight)
    choice, out, node = new[0][0], new[1][new[0][0]], successor[edges]
    for array, start, part in zip(new, (0, choice, out, out, out), (
        choice + begins.searchsorted(first_choice),
        out + offsets(widths)[np.append(begins, -1)],
        node + len(kind) * (passes[edges] != is_theirs),
        prob[edges] * weight.repeat(widths),
        total * (kind[node] == FINAL) - reward[edges] if is_theirs else reward[edges],
    ), strict=True):  # fmt: skip
        array[start : start + len(part)] = part


@lean(numpy=_copy_side_in_numpy)
def _copy_side(
    is_theirs: bool,
    actions: int,
    picks: Array,
    mix: Array,
    total: float,
    kind: Array,
    first_choice: Array,
    first_edge: Array,
    successor: Array,
    prob: Array,
    reward: Array,
    passes: Array,
    new_first_choice: Array,
    new_first_edge: Array,
    new_successor: Array,
    new_prob: Array,
    new_reward: Array,
) -> None:
    """Write one player's copy of every node, from where `new_first_choice` says that it begins.

    With `picks` or `mix`, a decision's choices merge into one. Without, the first `actions` stay.
    """
    nodes, one, merges = len(kind), U(1), len(picks) + len(mix) > 0
    choice, row = U(new_first_choice[0]), 0
    out = U(new_first_edge[choice])
    for n in range(nodes):
        decides = kind[n] == DECISION
        begin, count = first_choice[n], actions if decides else 1 if kind[n] == CHANCE else 0
        if decides and len(picks):
            begin, count = begin + picks[row], 1
        for a in range(count):
            weight = mix[row, a] if decides and len(mix) else 1.0
            if weight != 0:
                for e in range(U(first_edge[U(begin + a)]), U(first_edge[U(begin + a + 1)])):
                    node = successor[e]
                    new_successor[out] = node + nodes * (passes[e] != is_theirs)
                    new_prob[out] = prob[e] * weight
                    paid = reward[e]
                    new_reward[out] = total * (kind[node] == FINAL) - paid if is_theirs else paid
                    out += one
            if not merges or a == count - 1:
                choice += one
                new_first_edge[choice] = out
        new_first_choice[n + 1] = choice
        row += decides


def _moves(table: Table, opponent: Array | None) -> tuple[Array, Array]:
    """Return the opponent's actions by row, and their probabilities. One or both are empty."""
    (rows, actions), picks, mix = table.legal.shape, np.empty(0, np.int64), np.empty((0, 0))
    if opponent is None:
        return picks, mix
    if opponent.ndim != 1:
        return picks, np.require(np.broadcast_to(opponent, (rows, actions)), float, ["C", "W"])
    if opponent.dtype.kind not in "iub" or opponent.min() < 0 or opponent.max() >= actions:
        raise InputError(
            f"The opponent's policy gives {opponent.dtype} from {opponent.min()} to "
            f"{opponent.max()}, but actions are integers from 0 to {actions - 1}. Make it give "
            "one of those for each state, or a row of probabilities."
        )
    whole = opponent if len(opponent) == rows else np.broadcast_to(opponent, rows)
    return np.require(whole, np.int64, ["C", "W"]), mix


def fix_opponent(
    table: Table, game: BaseGame, opponent: Array | None, other_side: bool = False
) -> Table:
    """Return the one-player table, in which every reward is mine.

    Node n of N is mine to move and node N + n the opponent's. Their decisions become chance
    nodes that follow `opponent`, actions or probabilities by row, or with None stay decisions.
    The table may have an action, beyond the game's, that only the opponent can take.
    """
    assert table.passes is not None
    graph, actions, (picks, mix) = table.graph, len(game.actions), _moves(table, opponent)
    (rows, their_actions), (width, nodes) = table.legal.shape, table.states.shape
    edges = _count_edges(table.kind, graph.first_choice, graph.first_edge, actions, picks, mix)
    rolls = graph.choices - rows * their_actions
    choices = 2 * rolls + rows * (actions + (their_actions if opponent is None else 1))
    states, first_choice, first_edge, successor, prob, reward = allocate(
        (2 * table.states.size, table.states.dtype),
        (2 * nodes + 1, np.int64),
        (choices + 1, np.int64),
        *((edges, dtype) for dtype in (np.uint32, float, float)),
    )
    first_choice[0] = first_edge[0] = 0
    old = float(game.total), table.kind, *graph.arrays, table.prob, table.reward, table.passes
    new = first_edge, successor, prob, reward
    no_picks, no_mix = _moves(table, None)
    _copy_side(False, actions, no_picks, no_mix, *old, first_choice, *new)
    _copy_side(True, their_actions, picks, mix, *old, first_choice[nodes:], *new)

    states = states.reshape(width, 2 * nodes)
    states[:, :nodes], states[:, nodes:] = table.states, game.swap(table.states)
    their_kind = table.kind if opponent is None else np.maximum(table.kind, np.int8(CHANCE))
    return Table(
        Graph(first_choice, first_edge, successor),
        states,
        np.concatenate([table.kind, their_kind]),
        prob,
        reward,
        np.concatenate([table.legal] * 2) if opponent is None else table.legal[:, :actions],
        table.opening + nodes * other_side,
    )
