"""Picking the solver for a game. A finite game needs none of its own."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from ..core.jit import compile_mode
from ..games import ContinuousDiceRace, DiceDuel, DiceRace, FencingRelay, TimeTrial, is_built_in
from ..games.base import BaseGame
from ..games.builtin.contests import OF_TWO
from ..games.files.named_mdp import NamedMDP
from ..games.matrices.game import MatrixMDP
from ..games.pomdp import HiddenStateGame
from ..games.seated import SeatedRules
from .builtin.continuous_race import ContinuousRaceProblem
from .builtin.dice_duel import DuelProblem
from .builtin.dice_race import RaceProblem
from .builtin.fencing_relay import RelayProblem
from .builtin.time_trial import PaceGridProblem, PaceProblem
from .problem import Problem
from .problems.from_files import NamedProblem
from .problems.from_matrices import MatrixProblem
from .problems.from_rules import GameProblem
from .seats.from_rules import list_rules
from .seats.game import SeatedGame
from .tables.from_pomdp import list_pomdp

_OWN_SOLVERS: dict[type, Callable[[Any, str | None], Problem]] = {
    DiceRace: RaceProblem,
    FencingRelay: RelayProblem,
    TimeTrial: PaceGridProblem,
    DiceDuel: DuelProblem,
    ContinuousDiceRace: ContinuousRaceProblem,
}

# Environments with the same settings share one table, and the latest two outlive their users.
# A study shares none with work that may have run uncompiled, since its rounding would be stored.
_shared: WeakValueDictionary[tuple[BaseGame, object, str], Problem] = WeakValueDictionary()
_latest: deque[Problem] = deque(maxlen=2)


def make_problem(game: BaseGame, opponent: str | None = None) -> Problem:
    """Return the problem that an agent faces. `Problem.against` seats an unnamed opponent."""
    if isinstance(game, MatrixMDP):
        return NamedProblem(game) if isinstance(game, NamedMDP) else MatrixProblem(game)
    if isinstance(game, HiddenStateGame):
        known = _shared.get((game, None, compile_mode())) if is_built_in(game) else None
        problem: Problem = known or GameProblem(list_pomdp(game))
    elif isinstance(game, TimeTrial) and game.paces is None:
        problem = PaceProblem(game)
    else:
        problem = _OWN_SOLVERS.get(type(game), GameProblem)(game, opponent)
    if not is_built_in(game):  # its settings may not be all that its rules depend on
        return problem
    key = game, problem.opponent and problem.opponent.name, compile_mode()
    problem = _shared.setdefault(key, problem)
    if problem not in _latest:
        _latest.append(problem)
    return problem


def two_seat_rules(game: object) -> type[SeatedRules] | None:
    """Return the rules with a player in each seat, for one of our games or for its class."""
    return OF_TWO.get(game if isinstance(game, type) else type(game))


@lru_cache(maxsize=4)
def _listed(rules: SeatedRules, *_: object) -> SeatedGame:
    return SeatedGame(list_rules(rules))


def seated_game(rules: SeatedRules) -> SeatedGame:
    """Return the listing of these rules. The latest few are shared."""
    return _listed(rules, rules.actions_by_seat, compile_mode())
