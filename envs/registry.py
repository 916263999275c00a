"""Which games there are, by name and by Gymnasium id."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, UnionType
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import get_env_id, parse_env_id

from ..core.checks import InputError, one_of, plain_name, suggestion
from ..core.heap import is_library
from ..core.user_code import UserCode, is_reference, locate
from ..games import BUILT_IN_CLASSES
from ..games.base import BaseGame, VectorGame
from ..games.game import Game
from ..games.pomdp import POMDPTable
from .foreign import Foreign, registered_id
from .game_file import GameFile, is_game_file
from .libraries import library_game

Rules: TypeAlias = Game | VectorGame | type[Game] | type[VectorGame]


@dataclass(frozen=True)
class Entry:
    """What a game's name stands for.

    Attributes:
        name: the name in its normal spelling.
        game: a class of rules, one game of such a class, or a `Foreign`, as a file is too.
        id: its Gymnasium id, if it is registered.
        code: its source, if it was named by its file or module.
    """

    name: str
    game: Any
    id: str | None = None
    code: UserCode | None = None


GAMES: dict[str, Entry] = {}
ENTRY_POINTS: dict[str, Any] = {
    "entry_point": "exactgym.envs.single:GameEnv",
    "vector_entry_point": "exactgym.envs.vector:GameVectorEnv",
}


def _class_of(game: object) -> type:
    return game if isinstance(game, type) else type(game)


def is_game(game: object, kind: type | UnionType = Game | BaseGame) -> bool:
    """Return whether `game` is a subclass of `kind`, or an instance."""
    return issubclass(_class_of(game), kind)


def _spellings(given: str) -> tuple[str, str]:
    """Return the name and the id, such as "my-game" and "exactgym/MyGame-v0", for any spelling."""
    _, title, version = parse_env_id(given)
    title = "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", title))
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=^[A-Z])(?=[A-Z][a-z])", "-", title).lower()
    return name, get_env_id("exactgym", title, version or 0)


def _enter(game: object, name: str, env_id: str, stored: object) -> None:
    """Register a game here and with Gymnasium, whose spec holds `stored` in its place."""
    gym.registry.pop(env_id, None)
    gym.register(env_id, kwargs={"game": stored}, **ENTRY_POINTS)
    GAMES[name] = Entry(name, game, env_id)


for _game in BUILT_IN_CLASSES:
    _name, _id = _spellings(_game.__name__)
    _enter(_game, _name, _id, stored=_name)
BUILT_IN = tuple(GAMES)


def register(game: Rules, name: str | None = None) -> str:
    """Make your own game available to `gym.make`, `gym.make_vec` and `make_vec_env`.

    Args:
        game: a subclass of `Game` or `VectorGame`, whose constructor's arguments become the
            environment's settings; or an instance of one.
        name: a name of letters, digits and hyphens, by default the class's. Registering a name
            again replaces its game.

    Returns:
        The environment's id, such as `"exactgym/Gambler-v0"`.

    Raises:
        InputError: if `game` is not a game, or the name is malformed or is a built-in game's.
    """
    if not is_game(game, Game | VectorGame):
        raise InputError(f"{game!r} is not a game. Subclass exactgym.Game or exactgym.VectorGame.")
    if name is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise InputError(f"name is {name!r}. Use letters, digits and hyphens, as in 'my-game'.")
    name, env_id = _spellings(name or _class_of(game).__name__)
    if name in BUILT_IN:
        raise InputError(f"{name!r} is the name of a built-in game. Pass another as name=.")
    _enter(game, name, env_id, stored=game)
    return env_id


def game_in(code: UserCode) -> Any:
    """Return what `module:Name` or `file.py:Name` stands for. `Name` may be an id it registers."""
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
    """Return the game with this command-line name, class name or Gymnasium id.

    A name such as `file.py:Name` or `module:Name` is imported, from `folder`. One such as
    `tiger.pomdp` or `table.csv` is read from there. One such as `openspiel:kuhn_poker`
    or `pettingzoo:classic/rps-v2` is that library's.
    """
    name = name.strip()
    if is_game_file(name):
        file = GameFile.at(name, folder)
        return Entry(file.name, file)
    if ":" in name and (theirs := library_game(name)):
        return Entry(theirs.name, theirs)
    for entry in GAMES.values():
        title = str(entry.id).removeprefix("exactgym/")
        if name.removeprefix("exactgym:") in (entry.id, title, title.rpartition("-v")[0]):
            return entry
    if is_reference(name):
        code = locate(name, folder)
        return Entry(code.name, game_in(code), code=code)
    if plain_name(name) not in GAMES and os.path.isfile(folder / name):
        raise InputError(
            f"{name} is a file of no known kind. Give a .pomdp file, a table saved as .csv, or "
            "file.py:Name."
        )
    if plain_name(name) in GAMES or not (found := _their_id(name)):
        return GAMES[one_of("game", name, GAMES)]
    return Entry(found, Foreign(found), found)


def _their_id(name: str) -> str | None:
    """Return the Gymnasium id that `name` spells, or None. Refuse what only looks like one."""
    theirs = [each for each in gym.registry if not each.startswith("exactgym/")]
    spelled = (each for each in theirs if each.lower() == name.lower())
    found = registered_id(name) or next(spelled, None)
    if found is None and re.search(r"-v\d+$", name) and not name.startswith("exactgym"):
        raise InputError(
            f"Unknown Gymnasium id {name!r}.{suggestion(name, theirs)} If a module registers it, "
            f"write module:{name}."
        )
    return found


def as_game(thing: object) -> Any:
    """Return what a name stands for, an environment's class as a `Foreign`, or else `thing`."""
    if isinstance(thing, str | os.PathLike):
        return find_game(os.fspath(thing)).game
    return Foreign(thing) if isinstance(thing, type) and issubclass(thing, gym.Env) else thing


def built_in_name(game: BaseGame) -> str | None:
    """Return the command-line name of a built-in game, and None for any other."""
    rules = game.source if isinstance(game, POMDPTable) else game
    return next((name for name in BUILT_IN if GAMES[name].game is type(rules)), None)
