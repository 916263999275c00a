"""A table by whole steps, as `step` shows them: from one decision to the next, past chance nodes.

A step's reward is the sum over the edges that it crosses. What is earned before the first decision
is paid with the first step, and an episode that is over before any decision still has one step.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.limits import memory_limit
from ..solver.graph import Graph
from .beliefs import Outcomes
from .table import CHANCE, DECISION, FINAL, Table

MAX_OUTCOMES = 4_000_000  # that are weighed in listing steps
BYTES_AN_OUTCOME = 200
NEGLIGIBLE = 1e-20  # a way through chance nodes is dropped once it is this unlikely


class StepOutcomes(NamedTuple):
    """Each way that some choices can end, in the order of the choices."""

    choice: Array  # its place among those asked about
    row: Array  # as in `Table.row`
    reward: Array
    prob: Array


class Steps(NamedTuple):
    """A table without chance nodes."""

    outcomes: Outcomes
    rows: Array  # by state, the row of the original that it shows
    lost: float  # the most probability that one step leaves out


def _merged(choice: Array, node: Array, reward: Array, prob: Array) -> tuple[Array, ...]:
    """Sort outcomes, and add up the probabilities of equal ones."""
    order = np.lexsort((reward, node, choice))
    keys = [each[order] for each in (choice, node, reward)]
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = np.logical_or.reduce([np.diff(each) != 0 for each in keys])
    return *(each[is_new] for each in keys), np.bincount(is_new.cumsum() - 1, prob[order])


def arrivals_of(table: Table, choices: Array) -> StepOutcomes | None:
    """Return where these choices lead, with each total reward apart; None if that is too much."""
    graph, room = table.graph, min(MAX_OUTCOMES, memory_limit() // BYTES_AN_OUTCOME)
    asked, reward, prob = np.arange(len(choices)), np.zeros(len(choices)), np.ones(len(choices))
    arrived = []
    while len(choices):
        widths = graph.first_edge[choices + 1] - graph.first_edge[choices]
        if (room := room - widths.sum() - 1000) < 0:  # a round costs as much as 1,000 outcomes
            return None
        edges = spans(graph.first_edge, choices)
        found = _merged(
            asked.repeat(widths),
            graph.successor[edges].astype(np.int64),
            reward.repeat(widths) + table.reward[edges],
            prob.repeat(widths) * table.prob[edges],
        )
        is_chance = table.kind[found[1]] == CHANCE
        arrived.append([each[~is_chance] for each in found])
        asked, node, reward, prob = (each[is_chance & (found[3] > NEGLIGIBLE)] for each in found)
        choices = graph.first_choice[node]
    asked, node, reward, prob = _merged(*map(np.concatenate, zip(*arrived, strict=True)))
    return StepOutcomes(asked, table.row[node].astype(np.int64), reward, prob)


def steps_of(table: Table) -> Steps | None:
    """Return the table with its chance nodes multiplied out; None if that is too big.

    Its states are the decisions; then each start at which something is owed, or at which play is
    over already; then the endings.
    """
    (count, actions), opening = table.legal.shape, table.graph.first_choice[table.opening]
    found = arrivals_of(table, np.append(table.choice.ravel(), opening))
    if found is None:
        return None
    first = offsets(np.bincount(found.choice))
    starts = StepOutcomes(*(each[first[-2] :] for each in found))
    odd = np.flatnonzero((starts.reward != 0) | (starts.row >= count))

    # An odd start has the outcomes of its row, or else ends at once; either way it pays its debt.
    rows, owed = starts.row[odd].repeat(actions), starts.reward[odd].repeat(actions)
    is_over = rows >= count
    copied = np.where(is_over, 0, rows * actions + np.tile(np.arange(actions), len(odd)))
    widths = np.where(is_over, 1, np.diff(first)[copied])
    edges = np.repeat(first[copied] - offsets(widths)[:-1], widths) + np.arange(widths.sum())
    over = is_over.repeat(widths)
    own = slice(first[-2])
    after = np.append(found.row[own], np.where(over, rows.repeat(widths), found.row[edges]))
    begins = starts.row.copy()
    begins[odd] = count + np.arange(len(odd))
    outcomes = Outcomes(
        count + len(odd),
        actions,
        offsets(np.concatenate([np.diff(first)[:-1], widths, [len(begins)]])),
        np.concatenate([found.prob[own], np.where(over, 1, found.prob[edges]), starts.prob]),
        np.append(after + len(odd) * (after >= count), begins),
        np.concatenate(
            [found.reward[own], owed.repeat(widths) + ~over * found.reward[edges], 0 * begins]
        ),
    )
    shown = [np.arange(count), starts.row[odd], count + np.arange(len(table.finals))]
    may_circle = table.graph.cyclic and np.count_nonzero(table.kind == CHANCE) > 1
    return Steps(outcomes, np.concatenate(shown), NEGLIGIBLE * len(table.prob) * may_circle)


def with_step_rewards(table: Table, change: Callable[[Array], Array]) -> Table | None:
    """Return the table in which a step that paid r pays change(r).

    None unless each step's reward lies on its last edge, as where only an ending pays. The chance
    nodes before the first decision are copied, since the way through them is no step.
    """
    assert table.noise is None
    graph, reward, is_chance = table.graph, table.reward, table.kind == CHANCE
    early = np.flatnonzero(
        graph.reached(np.arange(graph.nodes) == table.opening, is_chance[graph.owner]) & is_chance
    )
    early_edges = spans(graph.first_edge, graph.first_choice[early])
    kind_after = table.kind[graph.successor]
    is_start = kind_after[early_edges] == DECISION
    if reward[kind_after == CHANCE].any() or reward[early_edges[is_start]].any():
        return None

    copied = early[early != table.opening]
    copy_of = np.arange(graph.nodes, dtype=np.uint32)
    copy_of[copied] = graph.nodes + np.arange(len(copied))
    choices = graph.first_choice[copied]
    edges = np.append(np.arange(len(reward)), spans(graph.first_edge, choices))
    is_early = np.arange(len(edges)) >= len(reward)
    is_early[spans(graph.first_edge, graph.first_choice[[table.opening]])] = True
    successor = graph.successor[edges]
    successor[is_early] = copy_of[successor[is_early]]

    pays = np.where(is_early, kind_after[edges] == FINAL, kind_after[edges] != CHANCE)
    amounts, which = np.unique(reward[edges[pays]], return_inverse=True)
    paid = np.zeros(len(edges))
    paid[pays] = change(amounts)[which]
    widths = np.diff(graph.first_edge)
    return replace(
        table,
        graph=Graph(
            np.append(graph.first_choice, graph.choices + 1 + np.arange(len(copied))),
            offsets(np.append(widths, widths[choices])),
            successor,
        ),
        states=np.hstack([table.states, table.states[:, copied]]),
        kind=np.append(table.kind, table.kind[copied]),
        prob=table.prob[edges],
        paid=paid,
    )
