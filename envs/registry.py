"""Which games there are, by name and by Gymnasium id."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from .. import games
from ..core.checks import InputError, one_of
from ..core.user_code import UserCode, is_reference, locate
from ..games.base import BaseGame, VectorGame
from ..games.game import Game


@dataclass(frozen=True)
class Entry:
    """What a game's name stands for."""

    name: str  # in its normal spelling
    game: Any  # a class of rules, or one game of such a class
    id: str | None = None  # if it is registered
    code: UserCode | None = None  # if it was named by its file or module


GAMES: dict[str, Entry] = {}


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
    gym.register(
        env_id,
        entry_point="exactgym.envs.single:GameEnv",
        vector_entry_point="exactgym.envs.vector:GameVectorEnv",
        kwargs={"game": stored or name},
    )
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


def find_game(name: str, folder: Path = Path()) -> Entry:
    """By command-line name, class name or environment id; or as `file.py:Name` or `module:Name`.

    Those last two are imported, from `folder`.
    """
    name = name.strip()
    for entry in GAMES.values():
        title = str(entry.id).removeprefix("exactgym/")
        if name.removeprefix("exactgym:") in (entry.id, title, title.rpartition("-v")[0]):
            return entry
    if not is_reference(name):
        return GAMES[one_of("game", name, GAMES)]
    code = locate(name, folder)
    game = code.load()
    if not is_game(game):
        raise InputError(f"{name} is not a game. It must subclass exactgym.Game or VectorGame.")
    return Entry(code.name, game, code=code)


def built_in_name(game: BaseGame) -> str | None:
    return next((name for name in BUILT_IN if GAMES[name].game is type(game)), None)
