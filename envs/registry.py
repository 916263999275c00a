"""Which games there are, by name and by Gymnasium id."""

import re
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import gymnasium as gym

from .. import games
from ..core.checks import InputError, one_of, plain_name, unknown
from ..core.heap import is_library
from ..core.user_code import UserCode, is_reference, locate
from ..games.base import BaseGame, VectorGame
from ..games.game import Game
from .foreign import Foreign, registered_id


@dataclass(frozen=True)
class Entry:
    """What a game's name stands for."""

    name: str  # in its normal spelling
    game: Any  # a class of rules, one game of such a class, or a `Foreign`
    id: str | None = None  # if it is registered
    code: UserCode | None = None  # if it was named by its file or module


GAMES: dict[str, Entry] = {}
ENTRY_POINTS: dict[str, Any] = {
    "entry_point": "exactgym.envs.single:GameEnv",
    "vector_entry_point": "exactgym.envs.vector:GameVectorEnv",
}


def is_game(game: Any, kind: Any = Game | BaseGame) -> bool:
    """Whether `game` is a subclass of `kind`, or an instance."""
    return issubclass(game if isinstance(game, type) else type(game), kind)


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
    gym.register(env_id, kwargs={"game": stored or name}, **ENTRY_POINTS)
    GAMES[name] = Entry(name, game, env_id)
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
    if not is_game(game, Game | VectorGame):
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


def game_in(code: UserCode) -> Any:
    """What `module:Name` or `file.py:Name` stands for. The name may be an id that it registers."""
    if not hasattr(code.imported(), code.attribute) and (found := registered_id(code.attribute)):
        return Foreign(found)
    game = code.load()
    if is_game(game):
        return game
    is_function = isinstance(game, FunctionType) and not is_library(game.__module__)
    if not (hasattr(game, "step") and isinstance(game, type)) and not is_function:
        raise InputError(
            f"{code.name} is not a game. It must subclass exactgym.Game, VectorGame or "
            "gymnasium.Env, or be a function that makes an environment."
        )
    return Foreign(game)


def find_game(name: str, folder: Path = Path()) -> Entry:
    """By command-line name, class name or Gymnasium id; or as `file.py:Name` or `module:Name`.

    Those last two are imported, from `folder`.
    """
    name = name.strip()
    for entry in GAMES.values():
        title = str(entry.id).removeprefix("exactgym/")
        if name.removeprefix("exactgym:") in (entry.id, title, title.rpartition("-v")[0]):
            return entry
    if is_reference(name):
        code = locate(name, folder)
        return Entry(code.name, game_in(code), code=code)
    if plain_name(name) in GAMES or not (found := _their_id(name)):
        return GAMES[one_of("game", name, GAMES)]
    return Entry(found, Foreign(found), found)


def _their_id(name: str) -> str | None:
    """One that is registered with Gymnasium. What only looks like one is refused here."""
    theirs = [each for each in gym.registry if not each.startswith("exactgym/")]
    spelled = (each for each in theirs if each.lower() == name.lower())
    found = registered_id(name) or next(spelled, None)
    if found is None and re.search(r"-v\d+$", name) and not name.startswith("exactgym"):
        hint = str(unknown("Gymnasium id", name, theirs)).partition(" Choose from")[0]
        raise InputError(f"{hint} If a module registers it, write module:{name}.")
    return found


def as_game(thing: Any) -> Any:
    """What a name stands for; an environment's class as a `Foreign`; anything else as it is."""
    if isinstance(thing, str):
        return find_game(thing).game
    return Foreign(thing) if isinstance(thing, type) and issubclass(thing, gym.Env) else thing


def built_in_name(game: BaseGame) -> str | None:
    return next((name for name in BUILT_IN if GAMES[name].game is type(game)), None)
