"""Tables made from tables: an opponent seated, actions renamed, a time limit unrolled."""

from dataclasses import replace

import numpy as np

from ...core.arrays import Array, offsets
from ...core.jit import kernel
from ...core.limits import reserve_table
from ...games.base import BaseGame
from .bellman import BellmanEquations
from .graph import Graph
from .table import CHANCE, DECISION, FINAL, Table


@kernel
def _copy_edges(
    choices: Array,
    weight: Array,
    theirs: int,
    total: float,
    kind: Array,
    first_edge: Array,
    successor: Array,
    prob: Array,
    reward: Array,
    passes: Array,
    new_successor: Array,
    new_prob: Array,
    new_reward: Array,
) -> None:
    """Copy the edges of `choices`. Those from position `theirs` on are the opponent's."""
    out = 0
    for i, c in enumerate(choices):
        for e in range(first_edge[c], first_edge[c + 1]):
            node = successor[e]
            new_successor[out] = node + len(kind) * (passes[e] != (i >= theirs))
            new_prob[out] = prob[e] * weight[i]
            new_reward[out] = reward[e] if i < theirs else total * (kind[node] == FINAL) - reward[e]
            out += 1


def _copied(table: Table, choices: Array, weight: Array, theirs: int, total: float) -> list[Array]:
    """first_edge, successor, prob and reward."""
    graph = table.graph
    first_edge = offsets(np.diff(graph.first_edge)[choices])
    new = [np.empty(first_edge[-1], dtype) for dtype in (np.uint32, np.float64, np.float64)]
    passes = np.zeros(len(table.prob), dtype=bool) if table.passes is None else table.passes
    _copy_edges(
        choices, weight, theirs, total, table.kind, graph.first_edge, graph.successor,
        table.prob, table.reward, passes, *new,
    )  # fmt: skip
    return [first_edge, *new]


def seat(table: Table, game: BaseGame, opponent: Array | None, other_side: bool = False) -> Table:
    """A two-player table as one player meets it, with every reward being that player's.

    Node n of N is mine to move and node N + n the opponent's. Their decisions become chance
    nodes that follow `opponent`, actions or probabilities by row, or with None stay decisions.
    """
    graph, actions = table.graph, len(game.actions)
    mine, my_first = np.arange(graph.choices), graph.first_choice
    if actions < table.legal.shape[1]:  # the table has an action that only the opponent may take
        mine = np.delete(mine, table.choice[:, actions:].ravel())
        my_first = offsets(np.array([actions, 1, 0])[table.kind])
    weight = np.ones(graph.choices) if opponent is None else table.weights(opponent)
    theirs = np.flatnonzero(weight)
    first_edge, successor, prob, reward = _copied(
        table,
        np.concatenate([mine, theirs]),
        np.concatenate([np.ones(len(mine)), weight[theirs]]),
        len(mine),
        float(game.total),
    )
    their_kind, their_first = table.kind, graph.first_choice
    legal = np.concatenate([table.legal] * 2) if opponent is None else table.legal[:, :actions]
    if opponent is not None:  # each node's choices merge into one
        their_kind, their_first = np.maximum(table.kind, np.int8(CHANCE)), offsets(~graph.final)
        merged = np.append(np.flatnonzero(np.diff(graph.owner[theirs], prepend=-1)), len(theirs))
        first_edge = np.concatenate([first_edge[: len(mine)], first_edge[len(mine) + merged]])
    return Table(
        Graph(np.concatenate([my_first[:-1], len(mine) + their_first]), first_edge, successor),
        np.concatenate([table.states, game.swap(table.states)], axis=1),
        np.concatenate([table.kind, their_kind]),
        prob,
        reward,
        legal,
        table.opening + graph.nodes * other_side,
    )


def remap(table: Table, action_map: Array) -> Table:
    """The table whose action a, in row r, is this table's action action_map[r, a]."""
    counts = np.array([action_map.shape[1], 1, 0])[table.kind]
    first_choice = offsets(counts)
    choices = np.repeat(table.graph.first_choice[:-1], counts)
    choices[first_choice[table.decisions][:, None] + np.arange(action_map.shape[1])] += action_map
    first_edge, successor, prob, reward = _copied(
        table, choices, np.ones(len(choices)), len(choices), 0.0
    )
    legal = np.take_along_axis(table.legal, action_map, axis=1)
    legal[~legal.any(axis=1)] = True  # only forfeits are left there
    graph = Graph(first_choice, first_edge, successor)
    return replace(table, graph=graph, prob=prob, paid=reward, legal=legal)


def longest_episode(table: Table) -> int:
    """The most steps that an episode can have, from any state of a table without cycles."""
    graph = table.graph
    each_edge = Graph(
        graph.first_edge[graph.first_choice], np.arange(len(graph.successor) + 1), graph.successor
    )
    steps = 1.0 * graph.per_edge(table.kind[graph.owner] != CHANCE)
    none = np.zeros(len(steps))
    return round(BellmanEquations(each_edge, none + 1, 1.0, none, steps, none).solve().values.max())


def unroll(table: Table, horizon: int) -> Table:
    """One copy of the table for each step, so that row t · rows + r is row r after t steps.

    Copy t + 1 holds the decisions of step t and all that follows them; copy 0 holds the opening,
    and its decisions are made final to serve as the end of time.
    """
    graph, copies = table.graph, horizon + 1
    reserve_table(
        copies * graph.nodes / 3, copies * len(table.prob) / 2, f"the time limit (now {horizon})"
    )
    deciding = table.kind == DECISION
    copy = np.arange(copies)[:, None] + deciding[graph.successor]
    successor = (graph.successor + graph.nodes * (copy % copies)).astype(np.uint32).ravel()
    kind = np.tile(table.kind, copies)
    kind[table.decisions] = FINAL
    choices = np.ones(copies * graph.choices, dtype=bool)
    choices[table.choice] = False
    widths = np.tile(np.diff(graph.first_edge), copies)
    edges = np.repeat(choices, widths)
    counts = np.array([table.legal.shape[1], 1, 0])[kind]
    return Table(
        Graph(offsets(counts), offsets(widths[choices]), successor[edges]),
        np.tile(table.states, copies),
        kind,
        np.tile(table.prob, copies)[edges],
        np.tile(table.reward, copies)[edges],
        np.tile(table.legal, (horizon, 1)),
        table.opening,
    )
