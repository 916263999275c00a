"""Picking the solver for a game."""

from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from ..games.base import BaseGame
from ..games.builtin.continuous_race import ContinuousDiceRace
from ..games.builtin.dice_duel import DiceDuel
from ..games.builtin.dice_race import DiceRace
from ..games.builtin.fencing_relay import FencingRelay
from ..games.builtin.time_trial import TimeTrial
from ..games.matrices.game import MatrixMDP
from .builtin.continuous_race import ContinuousRaceProblem
from .builtin.dice_duel import DuelProblem
from .builtin.dice_race import RaceProblem
from .builtin.fencing_relay import RelayProblem
from .builtin.time_trial import PaceGridProblem, PaceProblem
from .game_problem import GameProblem
from .matrix_problem import MatrixProblem
from .problem import Problem

_OWN_SOLVERS: dict[type, Callable[[Any, str | None], Problem]] = {
    DiceRace: RaceProblem,
    FencingRelay: RelayProblem,
    TimeTrial: PaceGridProblem,
    DiceDuel: DuelProblem,
    ContinuousDiceRace: ContinuousRaceProblem,
}

# Environments with the same settings share one table, and the latest two outlive their users.
_shared: WeakValueDictionary[Any, Problem] = WeakValueDictionary()
_latest: deque[Problem] = deque(maxlen=2)


def make_problem(game: BaseGame, opponent: str | None = None) -> Problem:
    """The problem that an agent faces in `game`. `Problem.against` seats any other opponent."""
    if isinstance(game, MatrixMDP):  # no other is equal to it, so there is nothing to share
        return MatrixProblem(game)
    if isinstance(game, TimeTrial) and game.paces is None:
        problem: Problem = PaceProblem(game)
    else:
        problem = _OWN_SOLVERS.get(type(game), GameProblem)(game, opponent)
    if not type(game).__module__.startswith("exactgym."):
        return problem
    problem = _shared.setdefault((game, problem.opponent and problem.opponent.name), problem)
    if problem not in _latest:
        _latest.append(problem)
    return problem
