"""Picking the solver for a game."""

import math
from collections import deque
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from ..games import ContinuousDiceRace, DiceDuel, DiceRace, FencingRelay, TimeTrial
from ..games.base import Rule, Rules
from .box_problem import PaceProblem
from .builtin.continuous_race import ContinuousProblem
from .builtin.dice_duel import DuelProblem
from .builtin.dice_race import RaceProblem
from .builtin.fencing_relay import MOST_ORDERS, RelayOrder, ranked_orders
from .problem import Problem
from .table_problem import TableProblem


class RelayProblem(TableProblem):
    """Adds the named policies that need the line-ups ranked."""

    game: FencingRelay

    @cached_property
    def orders(self) -> list[RelayOrder]:
        return ranked_orders(self.game)

    def policies(self) -> dict[str, Rule]:
        def ranked(rank: int) -> Rule:
            return lambda state: self.game.in_order(self.orders[: rank + 1][-1].order)(state)

        if math.perm(len(self.game.fencers), len(self.game.places)) > MOST_ORDERS:
            return super().policies()
        return super().policies() | {"best-order": ranked(0), "second-best-order": ranked(1)}


_SPECIAL: dict[type, type[Problem]] = {
    DiceRace: RaceProblem,
    FencingRelay: RelayProblem,
    DiceDuel: DuelProblem,
    ContinuousDiceRace: ContinuousProblem,
}

# Environments with the same settings share one table, and the latest two outlive their users.
_shared: WeakValueDictionary[Any, Problem] = WeakValueDictionary()
_latest: deque[Problem] = deque(maxlen=2)


def pose(game: Rules, opponent: str | Rule | None = None) -> Problem:
    """The problem that an agent faces in `game`. Nothing is solved until it is asked for."""
    kind = _SPECIAL.get(type(game), TableProblem)
    if isinstance(game, TimeTrial) and game.paces is None:
        kind = PaceProblem
    problem = kind(game, opponent)
    if callable(opponent) or not type(game).__module__.startswith("exactgym."):
        return problem
    problem = _shared.setdefault((game, problem.opponent), problem)
    if problem not in _latest:
        _latest.append(problem)
    return problem
