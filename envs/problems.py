"""The one way from a game's name and settings to its problem: name -> game -> rules -> problem."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..core.checks import InputError, is_list, typed_chances, unknown
from ..exact.dispatch import make_problem
from ..exact.problem import Problem
from ..games.base import BaseGame
from ..games.game import Game, list_game
from ..policies.adapt import as_policy
from ..policies.view import View
from .foreign import Foreign
from .registry import find_game, is_game

ENV_SETTINGS = ("random_starts",)


class _NoFrameSkip(InputError, TypeError):
    """TorchRL offers `frameskip` to every environment, and takes it back on Python's own error."""


def defaults(game: Any) -> dict[str, Any]:
    """Every setting that `game` takes, with its default."""
    if isinstance(game, Foreign):
        return game.defaults()
    found = {}
    if isinstance(game, type):
        for p in inspect.signature(game).parameters.values():
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
                found[p.name] = p.default
    if game.players == 2:
        found["opponent"] = getattr(game, "opponent", "optimal")
        if is_game(game, Game):
            found.setdefault("first", True)
    return found


def _check_names(known: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    for name in settings:
        if name in ENV_SETTINGS:
            raise InputError(f"{name} only changes how an agent trains, so it has no use here.")
        if name == "frameskip" and name not in known:
            raise _NoFrameSkip("This game got an unexpected keyword argument 'frameskip'.")
        if name not in known:
            raise unknown("setting", name, [*known, *ENV_SETTINGS])
    for name in known:
        if known[name] is inspect.Parameter.empty and name not in settings:
            raise InputError(f"The setting {name!r} has no default. Give it a value.")


def rules_for(game: Any, settings: Mapping[str, Any]) -> tuple[BaseGame, Any]:
    """The rules that `settings` describe, and the opponent that they name.

    `game` is a name, a class of rules or one game of such a class.
    """
    game = find_game(game).game if isinstance(game, str) else game
    if isinstance(game, Foreign):
        raise InputError(f"{game.name} is an environment for one player, and no game of ours.")
    if not is_game(game):
        raise InputError(f"{game!r} is not a game. Give a game's name, or subclass exactgym.Game.")
    known = defaults(game)
    given = typed_chances(settings, known)
    _check_names(known, given)
    opponent = given.pop("opponent", known.get("opponent")) if game.players == 2 else None
    if not callable(opponent) and (is_list(opponent) or type(opponent) is int):
        # A name such as 1,2,6 has been read as numbers.
        opponent = ",".join(map(str, opponent if is_list(opponent) else [opponent]))  # type: ignore[arg-type]
    plain = is_game(game, Game)
    first = given.pop("first", True) if plain and game.players == 2 else True
    made = game(**given) if isinstance(game, type) else game
    return (list_game(made, first) if plain else made), opponent


def problem_for(game: Any, settings: Mapping[str, Any]) -> Problem:
    """`game` is as for `rules_for`, or a problem already."""
    if isinstance(game, Problem):
        return game
    rules, opponent = rules_for(game, settings)
    if opponent is None or isinstance(opponent, str):
        return make_problem(rules, opponent)
    return against(make_problem(rules, "random"), opponent)


def against(problem: Problem, opponent: Any) -> Problem:
    """`problem` against a model or a function, as that plays now."""
    policy = as_policy(opponent, View.of(problem))
    # A finite problem asks it once. Any other asks as play goes on.
    return problem.against(policy if problem.grid is None else policy.frozen())
