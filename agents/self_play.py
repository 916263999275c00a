"""The agent that learns every seat: which games it takes, and which method it uses on each.

Where two players take turns and nothing is hidden, some equilibrium is pure, and Q-learning of the
minimax values finds it. Anywhere else it may be mixed, which takes mirror descent.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..envs.seated import seated_defaults, whole_game
from ..exact.problem import Problem, TabularProblem
from ..exact.seats.game import SeatMDP
from ..games.base import traits_of
from .mirror_descent import MIRROR_SETTINGS, learn_mixed
from .spec import Settings, SettingTypes, TableAgent, typed
from .tabular import TD_SETTINGS, learn_table


def is_mixed(problem: Problem) -> bool:
    """Return whether self-play on this problem's game is by mirror descent."""
    game = problem.game
    return isinstance(game, SeatMDP) or (game.players == 2 and not traits_of(game).takes_turns)


def _learn(
    problem: TabularProblem, settings: Settings, seed: int, points: int
) -> Iterator[tuple[int, Any]]:
    if is_mixed(problem):
        seated = whole_game(problem.game)
        assert seated is not None
        return learn_mixed(seated, settings, seed, points)
    return learn_table(problem, settings, seed, points, self_play=True)


@dataclass(frozen=True)
class MirrorDescent(TableAgent):
    """The settings that self-play takes where it is by mirror descent."""

    @property
    def accepted(self) -> SettingTypes:
        return typed(whole="steps n_envs") | dict(self.settings)


@dataclass(frozen=True)
class SelfPlay(TableAgent):
    """The agent `self-play`."""

    def unfit(self, problem: Problem) -> str:
        game = problem.game
        if game.players == 1 and seated_defaults(game) is not None:
            return "it needs the game with two seats (set seat=0)"
        if reason := super().unfit(problem):
            return reason
        if game.players == 1 and not isinstance(game, SeatMDP):
            return "it needs two players"
        is_whole = problem is problem.bare if is_mixed(problem) else problem.unlimited.both_seats
        if not is_whole:
            return "it plays both seats, and wrappers of rewards or masks are for one"
        why = game.original.why_not_a_contest if isinstance(game, SeatMDP) else ""
        return why and f"it needs a constant-sum game of two, but {why}"


SELF_PLAY = SelfPlay("self-play", _learn, {**MIRROR_SETTINGS, **TD_SETTINGS}, plays_both_seats=True)
BY_Q_LEARNING = TableAgent("self-play", _learn, TD_SETTINGS)
BY_MIRROR_DESCENT = MirrorDescent("self-play", _learn, MIRROR_SETTINGS)
