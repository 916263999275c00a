"""Fixing the other seats' policies, which turns a game's stages into one seat's table.

Its rows are the seat's own, whoever the others are. The weight of a history is the chance that
chance and the others lead to it, and a transition's probability is a ratio of weights: Bayes' rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints, offsets
from ...core.limits import reserve_table
from ...games.seated import numbered_together
from ..solver.graph import Graph
from ..tables.table import CHANCE, DECISION, FINAL, Table
from .sequence_form import weights_of
from .stages import Stages


class SeatTable(NamedTuple):
    """One seat's table, and by final node what the seat observes and whether it is cut short.

    The last final node is that of an action for which the game would raise an error.
    """

    table: Table
    observed: Ints
    is_cut: Bools


def _forfeit(stages: Stages, seat: int) -> float:
    """Return what an action pays for which the game would raise an error: no more than any play."""
    game = stages.game
    least = min(0.0, float(game.paid[:, seat].min()))
    if not game.paid[: len(game.mask), seat].any():
        return least
    return least * stages.most_moves - 1


def fix_others(
    stages: Stages, seat: int, plans: Sequence[Floats], otherwise: Sequence[Floats]
) -> SeatTable:
    """Return a seat's table against the others' plans, with a chance node for each stage.

    From a row to which those never lead, the others play by the plans `otherwise`.
    """
    game, rows, leaves = stages.game, stages.rows[seat], stages.leaves
    count, choices = len(rows.legal), rows.legal.size + stages.count
    ends = leaves.state[is_end := stages.after == stages.count]
    ending = numbered_together(game.shown[ends, seat], 1 * game.cut[ends, seat])
    endings = ends[np.unique(ending, return_index=True)[1]]
    after, nodes = count + stages.after, count + stages.count + len(endings) + 1
    after[is_end] += ending

    both, raising = (rows.histories, leaves), np.flatnonzero(rows.raises)
    choice = np.concatenate([each.sequence[seat] for each in both])
    reserve_table(nodes, len(choice) + len(raising), "the game's size")
    weight, fallback = (
        np.concatenate([weights_of(each, given, seat) for each in both])
        for given in (plans, otherwise)
    )
    weight = np.where(np.bincount(choice, weight, choices)[choice] > 0, weight, fallback)
    kept = (weight > 0) & ~np.append(rows.raises, np.zeros(stages.count, bool))[choice]
    refused = np.flatnonzero(np.bincount(choice[kept], minlength=choices) == 0)
    choice = np.append(choice[kept], refused)
    order = np.argsort(choice, kind="stable")

    def by_edge(listed: Floats | Ints, for_refused: float) -> Floats:
        return np.append(listed[kept], np.full(len(refused), for_refused))[order]

    weight, choice = by_edge(weight, 1.0), choice[order]
    sizes = [count, stages.count, len(endings) + 1]
    kind = np.repeat(np.array([DECISION, CHANCE, FINAL], np.int8), sizes)
    graph = Graph(
        offsets(np.array([rows.legal.shape[1], 1, 0])[kind]),
        offsets(np.bincount(choice)),
        by_edge(np.append(rows.row, after), nodes - 1).astype(np.uint32),
    )
    reward = by_edge(np.concatenate([each.unseen[seat] for each in both]), _forfeit(stages, seat))
    prob, opening = weight / np.bincount(choice, weight)[choice], count + stages.count - 1
    table = Table(graph, np.arange(nodes)[None], kind, prob, reward, rows.legal, opening)
    shown = np.append(endings, endings[0] if len(endings) else rows.state[0])
    return SeatTable(table, game.shown[shown, seat], np.append(game.cut[endings, seat], False))
