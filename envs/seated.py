"""From the name of one of our games, and its settings, to that game with a player in each seat."""

from collections.abc import Mapping
from typing import Any

from ..core.checks import InputError, typed_chances, unknown
from ..exact.dispatch import seated_game, two_seat_rules
from ..exact.seats.game import SeatedGame, SeatMDP
from ..games.base import BaseGame
from .foreign import parameters_of
from .registry import as_game


def seated_defaults(game: object) -> dict[str, Any] | None:
    """Return the settings of a game with two seats, and their defaults; None if it has one."""
    kind = two_seat_rules(game)
    return None if kind is None else parameters_of(kind)[0]


def seated_for(game: object, settings: Mapping[str, Any]) -> SeatedGame | None:
    """Return the duel, the relay or the time trial with two seats; None for any other game.

    `game` is a name, a class of rules, or one game of such a class, whose own settings count.
    """
    game = as_game(game)
    kind, known = two_seat_rules(game), seated_defaults(game)
    if kind is None or known is None:
        return None
    if "opponent" in settings:
        raise InputError("Both players are agents here, so there is no opponent to set.")
    for name in settings.keys() - known.keys():
        raise unknown("setting of the game with two seats", name, known)
    own = vars(game) if isinstance(game, BaseGame) else {}
    shared = {name: own[name] for name in known.keys() & own.keys() if own[name] is not None}
    return seated_game(kind(**shared | typed_chances(settings, known)))


def whole_game(game: object) -> SeatedGame | None:
    """Return the listed game of which a problem's game is one seat; None if there is none."""
    return game.original if isinstance(game, SeatMDP) else seated_for(game, {})
