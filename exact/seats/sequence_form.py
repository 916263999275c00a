"""Values and best responses, by passes over the sequences of a game's stages.

A seat's *plan* x gives each of its sequences the probability that its policy takes all the actions
in it. A leaf z is then reached from its stage's root with probability

    chance(z) · Π_j x_j(sequence_j(z)).

With the others' plans fixed, a seat's value is linear in its own. So a best response is one pass
from its last rows to its first, which takes the best legal action in each (Koller, Megiddo and von
Stengel, 1996). It has one action for each row, and so knows only what the seat has seen.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ...core.arrays import Bools, Floats, offsets
from ..solver.graph import Graph
from ..tables.table import CHANCE, FINAL, Table
from .stages import Histories, Level, Rows, Stages

Profile: TypeAlias = Sequence[Floats]  # by seat, the probabilities (rows, actions)
# From a block of rows and the values (rows, actions) of their sequences, to the rows' values.
Backup: TypeAlias = Callable[[slice, Floats], Floats]


def replan(rows: Rows, policy: Floats, level: int, plan: Floats) -> None:
    """Write the entries of a seat's plan that belong to one level."""
    by_row = plan[: policy.size].reshape(policy.shape)
    for block in rows.blocks[level]:
        np.multiply(plan[rows.parent[block], None], policy[block], out=by_row[block])


def plan_of(stages: Stages, seat: int, policy: Floats) -> Floats:
    """Return the probability of each of a seat's sequences, as far as its own policy decides it."""
    plan = np.ones(policy.size + stages.count)
    for level in range(len(stages.levels)):
        replan(stages.rows[seat], policy, level, plan)
    return plan


def plans_of(stages: Stages, profile: Profile) -> list[Floats]:
    """Return every seat's plan."""
    return [plan_of(stages, seat, policy) for seat, policy in enumerate(profile)]


def any_plans(stages: Stages) -> list[Floats]:
    """Return plans that take every action that can be played, masked or not."""
    return plans_of(stages, [rows.anything for rows in stages.rows])


def weights_of(histories: Histories, plans: Sequence[Floats], without: int | None = None) -> Floats:
    """Return each history's chance from its root, if the seat `without` plays to get there."""
    weights = histories.chance
    for seat, plan in enumerate(plans):
        if seat != without:
            weights = weights * plan.take(histories.sequence[seat])
    return weights


def leaf_values(stages: Stages, seat: int, level: Level, values: Floats) -> Floats:
    """Return what a seat earns at each leaf of a level and after it, given the stages' values."""
    earned = stages.leaves.earned[seat, level.leaves]
    return earned + values.take(stages.after[level.leaves]) if stages.count > 1 else earned


def best_legal(rows: Rows) -> Backup:
    """Return the backup of a best response."""
    return lambda block, q: np.maximum.reduce(np.where(rows.legal[block], q, -np.inf).T)


def back_up(
    stages: Stages, seat: int, number: int, weighted: Floats, backup: Backup, totals: Floats
) -> Floats:
    """Return the values of one level's stages to a seat.

    Args:
        stages: the game.
        seat: whose values they are.
        number: that of the level.
        weighted: by leaf of the level, its value times the chance that the others lead there.
        backup: how the seat acts.
        totals: by sequence, 0 for those of this level. It gets their counterfactual values.
    """
    rows, level = stages.rows[seat], stages.levels[number]
    np.add.at(totals, stages.leaves.sequence[seat, level.leaves], weighted)
    by_row = totals[: rows.legal.size].reshape(rows.legal.shape)
    for block in reversed(rows.blocks[number]):
        np.add.at(totals, rows.parent[block], backup(block, by_row[block]))
    return totals[rows.legal.size :][level.stages]


def best_response_value(stages: Stages, seat: int, plans: Sequence[Floats]) -> float:
    """Return the most that a seat can expect against the others' plans, if play cannot go round."""
    weights, backup = weights_of(stages.leaves, plans, seat), best_legal(stages.rows[seat])
    values, totals = np.zeros(stages.count + 1), np.zeros(len(plans[seat]))
    for number, level in enumerate(stages.levels):
        weighted = weights[level.leaves] * leaf_values(stages, seat, level, values)
        values[level.stages] = back_up(stages, seat, number, weighted, backup, totals)
    return float(values[-2])


def _values_round_cycles(stages: Stages, weights: Floats) -> Floats:
    """Return `stage_values` by the solver, for which each stage is a chance node."""
    graph, count, taken = stages.graph, stages.count, weights > 0
    first_edge = offsets(taken)[graph.first_choice[:-1]]
    chain = Graph(np.arange(count + 2).clip(max=count), first_edge, graph.successor[taken])
    kind, no_rows = (
        np.repeat(np.array([CHANCE, FINAL], np.int8), [count, 1]),
        np.empty((0, 1), bool),
    )
    states, prob = np.arange(count + 1)[None], weights[taken]
    tables = (
        Table(chain, states, kind, prob, each[taken], no_rows, count - 1)
        for each in stages.leaves.earned
    )
    return np.array([each.equations().evaluate(np.ones(count)).values for each in tables])


def stage_values(stages: Stages, plans: Sequence[Floats]) -> Floats:
    """Return (seats, stages + 1) what each seat expects from each stage on, and then 0."""
    weights, values = weights_of(stages.leaves, plans), np.zeros((len(plans), stages.count + 1))
    if stages.is_cyclic:
        return _values_round_cycles(stages, weights)
    for level in stages.levels:
        for seat, own in enumerate(values):
            weighted = weights[level.leaves] * leaf_values(stages, seat, level, own)
            stage = stages.leaves.stage[level.leaves] - level.stages.start
            own[level.stages] = np.bincount(stage, weighted) if stage[-1] else weighted.sum()
    return values


def stages_reached(stages: Stages, plans: Sequence[Floats]) -> Bools:
    """Return which stages play can come to."""
    is_opening = np.arange(stages.count + 1) == stages.count - 1
    return stages.graph.reached(is_opening, weights_of(stages.leaves, plans) > 0)


def rows_reached(stages: Stages, seat: int, plans: Sequence[Floats]) -> Bools:
    """Return which of a seat's rows play can come to."""
    rows = stages.rows[seat]
    is_met = (weights_of(rows.histories, plans) > 0) & stages_reached(stages, plans)[
        rows.histories.stage
    ]
    return np.bincount(rows.row[is_met], minlength=len(rows.legal)) > 0
