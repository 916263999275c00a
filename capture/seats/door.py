"""The listing of a game whose seats are all open: PettingZoo's, OpenSpiel's, or a copy of ours."""

from collections import deque
from typing import Any

from ...core.loaded import loaded
from ...exact.seats.game import SeatedGame
from ..calls.options import Options
from ..wrappers.roles import is_pettingzoo
from .openspiel import read_openspiel
from .pettingzoo import capture_pettingzoo

_trees: deque[tuple[Any, SeatedGame]] = deque(maxlen=4)


def own_aec_env(env: object) -> Any:
    """Return the AEC environment of ours that `env` is or steps; None if any of it is a user's."""
    if type(env) is loaded("exactgym.envs.zoo", "GameParallelEnv") and _is_unchanged(env):
        env = vars(env)["turns"]
    kinds = (loaded("exactgym.envs.zoo", name) for name in ("TurnsAECEnv", "SeatedAECEnv"))
    return env if type(env) in kinds and _is_unchanged(env) else None


def _is_unchanged(env: object) -> bool:
    return not any(callable(getattr(type(env), name, None)) for name in vars(env))


def _tree_of(game: Any) -> SeatedGame:
    """Return an OpenSpiel game's tree. That of a game in C++ is kept, since it cannot change."""
    for known, tree in list(_trees):
        if known is game:
            return tree
    tree = SeatedGame(read_openspiel(game))
    if type(game).__module__ == "pyspiel":
        _trees.append((game, tree))
    return tree


def open_seats(game: object, options: Options | None = None) -> SeatedGame:
    """Return the listing of a PettingZoo environment or a `pyspiel.Game`.

    Raises:
        InputError: if it is too large, or cannot be listed exactly.
    """
    if not is_pettingzoo(game):
        return _tree_of(game)
    listed = None if options else getattr(own_aec_env(game), "seated", None)
    return listed or capture_pettingzoo(game, options)
