"""A game of two whose rules are written from the mover's side, as a listed game of two seats.

It is needed only where a player has a memory, which the other seat may be unable to see.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Ints, offsets, spans
from ...core.checks import InputError
from ...games.seated import SeatedMDP, numbered_together, percept_numbers
from ..problem import TabularProblem
from ..tables.steps import arrivals_of
from .from_rules import RulesSource, seat_observing


class ListedTurns(NamedTuple):
    """The listed game, and by its deciding state the row of the game's own table."""

    game: SeatedMDP
    rows: Ints


def list_turns(both: TabularProblem) -> ListedTurns:
    """Return the listing of `Problem.both_seats`. A state is a row with the reward that led there.

    Raises:
        InputError: if chance can go too many ways between two moves.
    """
    table, rules, spaces = both.table, both.game, both.interface
    (count, width), opening = table.legal.shape, table.graph.first_choice[table.opening]
    if (found := arrivals_of(table, np.append(table.choice.ravel(), opening))) is None:
        raise InputError("This game is too large to seat a policy with memory. Make it smaller.")
    after = numbered_together(found.row, np.unique(found.reward, return_inverse=True)[1])
    one = np.unique(after, return_index=True)[1]
    row, reward, first = found.row[one], found.reward[one], offsets(np.bincount(found.choice))
    deciding, states = row[row < count], both.all_states[:, row]
    choices = np.add.outer(deciding * width, np.arange(width)).ravel()
    outcomes, starts, mover = spans(first, choices), slice(first[-2], None), 2 * deciding // count
    own = spaces.observation_space, rules.actions
    seen = rules.observe(states), rules.observe(rules.swap(states))
    seats, shown = zip(*(seat_observing(s, each, *own) for s, each in enumerate(seen)), strict=True)
    observed, legal = (
        np.choose(mover, [each[: len(mover)] for each in shown]),
        table.legal[deciding],
    )
    from_the_mover = np.where(2 * row // count == 1, rules.swap(states), states)
    game = SeatedMDP.of(
        legal,
        found.prob[outcomes],
        after[outcomes],
        choice=np.arange(len(choices)).repeat(np.diff(first)[choices]),
        start=np.bincount(after[starts], found.prob[starts], len(row)),
        seats=seats,
        mover=mover,
        paid=np.column_stack([reward, rules.total * (row >= count) - reward]),
        shown=np.column_stack(shown),
        cut=np.zeros((len(row), 2), dtype=bool),
        flags=legal if rules.masked else None,
        told=percept_numbers(mover, observed, legal),
        source=RulesSource(rules, from_the_mover),
        payoff=rules.payoff,
    )
    return ListedTurns(game, deciding % (count // 2))
