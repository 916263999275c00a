"""One seat of a game as commands, studies and runs name it: by the settings `seat` and `others`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym

from ...capture.wrappers.roles import has_open_seats
from ...core.checks import InputError
from ...envs.foreign import Foreign
from ...envs.game_file import GameFile
from ...envs.libraries import LibraryGame
from ...envs.problems import defaults
from ...envs.seated import seated_defaults
from ...evaluation.seats.api import seat_problem
from ...evaluation.seats.contest import Reading
from ...evaluation.seats.door import contest_of
from ...exact.problem import Problem

SEAT_DEFAULTS = {"seat": None, "others": "random"}


def without_seat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the whole game."""
    return {name: value for name, value in settings.items() if name not in SEAT_DEFAULTS}


def has_seats(game: Any, settings: Mapping[str, Any]) -> bool:
    """Return whether an entry's game has several seats, and no setting `seat` of its own."""
    if not isinstance(game, Foreign):
        return "seat" not in defaults(game) and (game.players == 2 or bool(seated_defaults(game)))
    if isinstance(game, LibraryGame):
        return True
    is_one = isinstance(game.maker, str) or (
        isinstance(game.maker, type) and issubclass(game.maker, gym.Env)
    )
    if isinstance(game, GameFile) or is_one or game.takes("seat"):
        return False
    for given in (without_seat(settings), {}):  # making it in earnest will say what is wrong
        with suppress(InputError):
            return has_open_seats(game.make(given)[0])
    return False


def names_a_seat(game: Any, settings: Mapping[str, Any]) -> bool:
    """Return whether these settings ask for one seat of an entry's game."""
    return "seat" in settings and has_seats(game, settings)


def with_first_seat(game: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with `seat=0`, if the game has seats but no agent with an opponent."""
    has_opponent = not isinstance(game, Foreign) and game.players == 2
    return ({} if has_opponent or not has_seats(game, settings) else {"seat": 0}) | dict(settings)


def defaults_with_seat(game: Any) -> dict[str, Any]:
    """Return every setting that one seat of a game takes, with its default."""
    own = (not isinstance(game, Foreign) and seated_defaults(game)) or defaults(game)
    return {name: each for name, each in own.items() if name != "opponent"} | SEAT_DEFAULTS


def problem_of_seat(game: Any, settings: Mapping[str, Any], others: object = "random") -> Problem:
    """Return the problem of the seat that `settings` name, against `others`."""
    if "opponent" in settings:
        raise InputError("With a seat, the opponent is called others. Set that instead.")
    contest = contest_of(game, without_seat(settings))
    return seat_problem(contest, settings["seat"], others, Reading())
