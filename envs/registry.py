"""Which games there are, and how a name and settings become a problem."""

import copy
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from .. import games
from ..core.checks import InputError, is_list, one_of, unknown
from ..games.base import Rules, VectorGame
from ..games.game import Game, list_game

if TYPE_CHECKING:
    from ..exact.problem import Problem

ENV_SETTINGS = ("random_starts",)


@dataclass(frozen=True)
class Entry:
    name: str
    id: str
    game: Any  # a class of rules, or one game of such a class


GAMES: dict[str, Entry] = {}


def is_game(game: Any) -> bool:
    return issubclass(game if isinstance(game, type) else type(game), Game | Rules)


def _enter(game: Any, name: str | None, stored: Any = None) -> str:
    title = (game if isinstance(game, type) else type(game)).__name__
    if name is not None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
            raise InputError(f"name is {name!r}. Use letters, digits and hyphens, as in 'my-game'.")
        title = name
    title, version = re.fullmatch(r"(.*?)(-v\d+)?", title).groups()  # type: ignore[union-attr]
    title = "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", title))
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", title).lower()
    env_id = f"exactgym/{title}{version or '-v0'}"
    if name in BUILT_IN:
        raise InputError(f"{name!r} is the name of a built-in game. Pass another as name=.")
    gym.registry.pop(env_id, None)
    gym.register(
        env_id,
        entry_point="exactgym.envs.single:GameEnv",
        vector_entry_point="exactgym.envs.vector:GameVectorEnv",
        kwargs={"game": stored or name},
    )
    GAMES[name] = Entry(name, env_id, game)
    return env_id


def register(game: Any, name: str | None = None) -> str:
    """Make your own game available to `gym.make`, `gym.make_vec` and `make_vec_env`.

    Args:
        game: a subclass of `Game` or `VectorGame`, whose constructor's arguments become the
            environment's settings, or an instance of one.
        name: by default the class's name. Registering a name again replaces it.

    Returns:
        The environment's id, such as "exactgym/Gambler-v0".
    """
    if not issubclass(game if isinstance(game, type) else type(game), Game | VectorGame):
        raise InputError(f"{game!r} is not a game. Subclass exactgym.Game or exactgym.VectorGame.")
    return _enter(game, name, stored=game)


BUILT_IN: tuple[str, ...] = ()
for _game in (
    games.DiceRace,
    games.FencingRelay,
    games.TimeTrial,
    games.Pig,
    games.GoaliePull,
    games.DiceDuel,
    games.ContinuousDiceRace,
):
    _enter(_game, None)
BUILT_IN = tuple(GAMES)


def find(name: str) -> Entry:
    """By command-line name, class name or environment id."""
    for entry in GAMES.values():
        title = entry.id.removeprefix("exactgym/")
        if name.removeprefix("exactgym:") in (entry.id, title, title.rpartition("-v")[0]):
            return entry
    return GAMES[one_of("game", name, GAMES)]


def defaults(game: Any) -> dict[str, Any]:
    """Every setting that `game` takes, with its default."""
    found = {}
    if isinstance(game, type):
        for p in inspect.signature(game).parameters.values():
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL):
                found[p.name] = p.default
    if game.players == 2:
        found["opponent"] = getattr(game, "opponent", "optimal")
        if issubclass(game if isinstance(game, type) else type(game), Game):
            found.setdefault("first", True)
    return found


def rules_for(game: Any, settings: Mapping[str, Any]) -> tuple[Rules, Any]:
    """The rules that `settings` describe, and the opponent that they name."""
    game = find(game).game if isinstance(game, str) else game
    if not is_game(game):
        raise InputError(f"{game!r} is not a game. Give a game's name, or subclass exactgym.Game.")
    known, given = defaults(game), dict(settings)
    for name in given:
        if name in ENV_SETTINGS:
            raise InputError(f"{name} only changes how an agent trains, so it has no use here.")
        if name not in known:
            raise unknown("setting", name, [*known, *ENV_SETTINGS])
    for name in known:
        if known[name] is inspect.Parameter.empty and name not in given:
            raise InputError(f"The setting {name!r} has no default. Give it a value.")
    opponent = given.pop("opponent", known.get("opponent")) if game.players == 2 else None
    if is_list(opponent) or type(opponent) is int:  # a die named by its faces
        opponent = ",".join(map(str, opponent if is_list(opponent) else [opponent]))  # type: ignore[arg-type]
    plain = issubclass(game if isinstance(game, type) else type(game), Game)
    first = given.pop("first", True) if plain and game.players == 2 else True
    made = game(**given) if isinstance(game, type) else game
    return (list_game(made, first) if plain else made), opponent


def problem_for(game: Any, settings: Mapping[str, Any]) -> "Problem":
    from ..exact.dispatch import pose
    from ..exact.problem import Problem
    from ..policies.functions import greedy_rule, is_network
    from ..policies.view import View

    if isinstance(game, Problem):
        return game
    rules, opponent = rules_for(game, settings)
    if opponent is None or isinstance(opponent, str):
        return pose(rules, opponent)
    neutral = pose(rules, "random")
    rule = greedy_rule(opponent, View.of(neutral))
    if not neutral.finite and is_network(opponent):  # it is asked as play goes on, so freeze it
        rule = greedy_rule(copy.deepcopy(getattr(opponent, "policy", opponent)), View.of(neutral))
    return neutral.against(rule)
