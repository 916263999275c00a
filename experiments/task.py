"""A game with its settings, as the command line and study files name one."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.checks import InputError
from ..core.user_code import UserCode, is_reference, locate
from ..envs.registry import defaults, find, is_game, problem_for
from ..exact.problem import Problem
from ..games.base import jsonable
from .parsing import write_value


def game_class(name: str, folder: Path = Path()) -> tuple[str, Any, UserCode | None]:
    """A game's normal name, its class, and its source if it is a user's."""
    if not is_reference(name):
        entry = find(name.strip())
        return entry.name, entry.game, None
    code = locate(name, folder)
    if not is_game(game := code.load()):
        raise InputError(f"{name} is not a game. It must subclass exactgym.Game or VectorGame.")
    return code.name, game, code


def stored_opponent(settings: Mapping[str, Any], folder: Path = Path()) -> Path | None:
    """The run folder or model file that the opponent names, if it looks like a path."""
    name = settings.get("opponent")
    looks = isinstance(name, str) and ("/" in name or "\\" in name or name.endswith(".zip"))
    return folder / str(name) if looks else None


@dataclass(frozen=True)
class Task:
    name: str
    settings: dict[str, Any]  # all of them, each in its normal spelling
    changed: dict[str, Any] = field(compare=False)  # those that differ from the defaults
    code: UserCode | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "problem"}

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"{k}={write_value(v)}" for k, v in self.changed.items())])

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """What decides the game, besides our own version."""
        found: dict[str, Any] = {
            "name": self.name,
            "settings": self.settings,
            "code": self.code and self.code.digest,
        }
        if isinstance(dice := self.settings.get("dice"), dict):
            found["actions"] = list(dice)  # their order matters, and hashing sorts keys
        if (path := stored_opponent(self.settings)) is not None:
            files = sorted(path.glob("model.*")) if path.is_dir() else [path]
            found["opponent"] = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
        return found

    def pose(self) -> Problem:
        return _pose(self.name if self.code is None else self.code.load(), self.settings)

    @cached_property
    def problem(self) -> Problem:
        return self.pose()


def _pose(game: Any, settings: Mapping[str, Any]) -> Problem:
    path = stored_opponent(settings)
    if path is None:
        return problem_for(game, settings)
    from .store.checkpoints import load_policy

    opponent = load_policy(path, problem_for(game, {**settings, "opponent": "random"}))
    return problem_for(game, {**settings, "opponent": opponent})


def _normal(
    game: Any, problem: Problem, given: Mapping[str, Any], built_in: bool
) -> dict[str, Any]:
    settings = problem.game.settings() if built_in else defaults(game) | dict(given)
    if game.players == 2:
        named = isinstance(problem.opponent, str)
        settings["opponent"] = problem.opponent if named else given["opponent"]
    # A default that is not plain data cannot have been typed, so it is left to the class.
    plain = (str, int, float, list, tuple, dict, type(None))
    return {name: value for name, value in settings.items() if isinstance(value, plain)}


def make_task(name: str, settings: Mapping[str, Any], folder: Path = Path()) -> Task:
    """Check a game's name and settings. Paths are taken from `folder`."""
    name, game, code = game_class(name, folder)
    usual, given = defaults(game), dict(settings)
    for key, value in settings.items():  # a user's game gets the types that its defaults have
        if type(usual.get(key)) is int and isinstance(value, float) and value.is_integer():
            given[key] = int(value)
        elif isinstance(usual.get(key), tuple) and isinstance(value, list):
            given[key] = tuple(value)
    if (path := stored_opponent(given, folder)) is not None:
        given["opponent"] = str(path) if path.parent != Path() else f"./{path}"
    problem = _pose(game, given)
    full = _normal(game, problem, given, code is None)
    usual = _normal(game, problem_for(game, {}), {}, True) if code is None else usual
    changed = {k: v for k, v in full.items() if k in given and jsonable(v) != jsonable(usual[k])}
    if changed.get("opponent") == "equilibrium":
        changed["opponent"] = "optimal"
    task = Task(name, full, changed, code)
    vars(task)["problem"] = problem
    return task
