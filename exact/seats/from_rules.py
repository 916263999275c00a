"""Listing a game of several seats from its rules, by way of the referee's table."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from ...core.arrays import Array, Ints
from ...core.spaces import Numbering, Space
from ...games.base import BaseGame, Gauge
from ...games.seated import Seat, SeatedMDP, SeatedRules, Source, percept_numbers
from ..tables.build import build_table
from ..tables.eliminate_chance import eliminate_chance


@dataclass(frozen=True, eq=False)
class RulesSource(Source):
    """The rules of a listed game, and the coordinates of each of its states in them."""

    rules: BaseGame
    states: Array

    def describe(self, game: SeatedMDP, state: int) -> str:
        return self.rules.describe(self.states[:, state].tolist())

    def gauges(self, state: int) -> list[Gauge]:
        return self.rules.gauges(self.states[:, state].tolist())


def seat_observing(
    seat: int, seen: Array, space: Space, actions: tuple[str, ...]
) -> tuple[Seat, Ints]:
    """Return a seat of one of our games, and the number of each of the observations `seen`."""
    observations, shown = np.unique(seen, axis=0, return_inverse=True)
    numbering = Numbering(space, spaces.Discrete(len(actions)), observations)
    return Seat(f"player_{seat}", numbering, actions), shown


def _seat(rules: SeatedRules, seat: int, states: Array) -> tuple[Seat, Ints]:
    space = spaces.Box(*rules.bounds(seat), dtype=np.float32)
    return seat_observing(seat, rules.seen_by(seat, states), space, rules.actions_by_seat[seat])


def list_rules(rules: SeatedRules) -> SeatedMDP:
    """Return the game that these rules give.

    Raises:
        InputError: if it would pass the memory limit.
    """
    table = build_table(rules)
    deciding, final = table.decision_states, table.states[:, table.finals]
    states, mover = np.hstack([deciding, final]), rules.mover(deciding)
    seats, shown = zip(*(_seat(rules, seat, states) for seat in range(2)), strict=True)
    widths = np.array([len(seat.actions) for seat in seats])
    choices = np.flatnonzero(np.arange(widths.max()) < widths[mover, None])
    opening = table.graph.first_choice[table.opening]
    odds = eliminate_chance(table, np.append(table.choice.ravel()[choices], opening)).odds
    moves, observed = odds[:-1], np.choose(mover, [each[: len(mover)] for each in shown])
    return SeatedMDP.of(
        table.legal,
        moves.data,
        moves.indices.astype(np.int64),
        choice=choices.repeat(np.diff(moves.indptr)),
        start=odds[[-1]].toarray()[0],
        named={name: policy(deciding) for name, policy in rules.policies().items()},
        seats=seats,
        mover=mover,
        paid=np.vstack([np.zeros((len(mover), len(seats))), rules.payoffs(final)]),
        shown=np.column_stack(shown),
        cut=np.zeros((states.shape[1], len(seats)), dtype=bool),
        flags=table.legal,
        told=percept_numbers(mover, observed, table.legal),
        source=RulesSource(rules, states),
        payoff=rules.payoff,
    )
