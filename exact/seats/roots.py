"""Finding the states from which a game's stages can begin: those that every seat will know of.

At first every state is a root. A seat *keeps track* if its next row always follows from its last
row, its action, and what it is then shown and paid. Where two rows can follow, the seat cannot know
which stage it is in, so those stages lose their roots and become part of the stages before them.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.checks import InputError
from ...games.seated import SeatedMDP, numbered_together
from ..tables.steps import arrivals_of
from .fix_others import fix_others
from .sequence_form import any_plans
from .stages import DIGITS, Stages, stages_from


class NextRows(NamedTuple):
    """Each way in which one seat can come to a row, whatever the others do.

    The start counts as the sequence after the last one that has an action.
    """

    sequence: Ints
    reward: Floats
    row: Ints


def next_rows(stages: Stages, seat: int) -> NextRows | None:
    """Return the rows that can follow each of a seat's sequences; None if that is too much."""
    plans = any_plans(stages)
    table = fix_others(stages, seat, plans, plans).table
    opening = table.graph.first_choice[table.opening]
    if (found := arrivals_of(table, np.append(table.choice.ravel(), opening))) is None:
        return None
    goes_on = found.row < len(table.legal)
    return NextRows(found.choice[goes_on], found.reward[goes_on], found.row[goes_on])


def confusable(sequence: Ints, signal: Ints, reward: Floats, row: Ints) -> Bools:
    """Return which of these arrivals share their sequence, signal and reward with another row's."""
    paid = np.unique(reward.round(DIGITS) + 0.0, return_inverse=True)[1]
    group = numbered_together(sequence, signal, paid)
    any_one = np.zeros(len(group), np.int64)
    any_one[group] = row
    return np.isin(group, group[any_one[group] != row])


def _unknown_stages(stages: Stages, seat: int) -> Ints | None:
    """Return the stages of whose roots a seat cannot keep track; None if that cannot be told."""
    rows, told = stages.rows[seat], stages.game.told[stages.rows[seat].state]
    if len(np.unique(told)) == len(told):
        return np.empty(0, np.int64)
    if (found := next_rows(stages, seat)) is None:
        return None
    unsure = found.row[confusable(found.sequence, told[found.row], found.reward, found.row)]
    firsts = rows.stage[unsure[rows.parent[unsure] >= rows.legal.size]]
    return firsts[firsts < len(stages.roots)]


def _is_tree(game: SeatedMDP) -> bool:
    """Return whether there is only one way to each state."""
    ways = np.bincount(game.successor, minlength=len(game.start)) + (game.start > 0)
    return bool(ways[: len(game.mask)].max() == 1)


def find_stages(game: SeatedMDP) -> tuple[Stages, bool]:
    """Return the smallest stages of which every seat keeps track, and whether there are any.

    If they would be too large, each state is a stage, and so a seat's rows hold hidden state.

    Raises:
        InputError: if even that passes the memory limit.
    """
    is_root, hides_nothing = np.ones(len(game.mask), bool), game.told.max() + 1 == len(game.told)
    if not hides_nothing and _is_tree(game) and (whole := stages_from(game, ~is_root)):
        return whole, True
    smallest = stages = stages_from(game, is_root)
    if smallest is None:
        raise InputError(
            f"This game has {len(game.mask):,} states and {len(game.prob):,} outcomes, which need "
            "more memory than the limit. Make it smaller, or raise EXACTGYM_MEMORY_GB."
        )
    while stages is not None:
        unknown = [_unknown_stages(stages, seat) for seat in range(len(game.seats))]
        if any(each is None for each in unknown):
            break
        if not len(lost := np.concatenate([each for each in unknown if each is not None])):
            return stages, True
        is_root[stages.roots[lost]] = False
        stages = stages_from(game, is_root)
    return smallest, False
