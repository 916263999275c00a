"""Tables made from tables: actions renamed, or a time limit unrolled."""

from dataclasses import replace

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.limits import reserve_table
from ..solver.bellman import BellmanEquations
from ..solver.graph import Graph
from .table import CHANCE, DECISION, FINAL, Table


def remap(table: Table, action_map: Array) -> Table:
    """Return the table whose action a, in row r, is this table's action action_map[r, a]."""
    counts = np.array([action_map.shape[1], 1, 0])[table.kind]
    first_choice = offsets(counts)
    choices = np.repeat(table.graph.first_choice[:-1], counts)
    choices[first_choice[table.decisions][:, None] + np.arange(action_map.shape[1])] += action_map
    first_edge = offsets(np.diff(table.graph.first_edge)[choices])
    edges = spans(table.graph.first_edge, choices)
    successor, prob, reward = table.graph.successor[edges], table.prob[edges], table.reward[edges]
    legal = np.take_along_axis(table.legal, action_map, axis=1)
    legal[~legal.any(axis=1)] = True  # only forfeits are left there
    graph = Graph(first_choice, first_edge, successor)
    noise = table.noise and table.noise.take(edges)
    return replace(table, graph=graph, prob=prob, paid=reward, legal=legal, noise=noise)


def longest_episode(table: Table) -> int:
    """Return the most steps that an episode can have, in a table without cycles."""
    graph = table.graph
    each_edge = Graph(
        graph.first_edge[graph.first_choice], np.arange(len(graph.successor) + 1), graph.successor
    )
    steps = 1.0 * graph.per_edge(table.kind[graph.owner] != CHANCE)
    none = np.zeros(len(steps))
    return round(BellmanEquations(each_edge, none + 1, 1.0, none, steps, none).solve().values.max())


def unroll(table: Table, horizon: int) -> Table:
    """Return a copy of the table for each step: row t · rows + r is row r after t steps.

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
        noise=table.noise and table.noise._replace(kinds=np.tile(table.noise.kinds, copies)[edges]),
    )
