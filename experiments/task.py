"""A game with its settings, as the command line and study files name one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym

from ..capture.door import named_problem
from ..capture.fast_copies import environment_for
from ..core.arrays import jsonable
from ..core.checks import Percent, refuse_thousands
from ..core.spaces import Env
from ..core.user_code import UserCode
from ..envs.foreign import Foreign
from ..envs.game_file import GameFile
from ..envs.problems import against, defaults, problem_for, rules_for
from ..envs.registry import BUILT_IN, GAMES, Entry, find_game, game_in
from ..evaluation.seats.door import contest_of
from ..exact.opponents import opponent_name
from ..exact.problem import Problem
from .parsing import Settings, labelled
from .store.files import file_digest
from .store.seats import defaults_with_seat, names_a_seat, problem_of_seat, without_seat


def opponent_setting(settings: Mapping[str, Any]) -> str:
    """Return the name of the setting that says whom the agent faces."""
    return "others" if "seat" in settings and "others" in settings else "opponent"


def stored_opponent(settings: Mapping[str, Any], folder: Path = Path()) -> Path | None:
    """Return the run folder or model file that the opponent names, if it looks like a path."""
    name = settings.get(opponent_setting(settings))
    is_path = isinstance(name, str) and ("/" in name or "\\" in name or name.endswith(".zip"))
    return folder / str(name) if is_path else None


def in_order(setting: object) -> object:
    """Return a setting with each table's keys listed, since their order may number actions."""
    if isinstance(setting, dict):
        return {"keys": list(setting), "values": in_order(list(setting.values()))}
    return list(map(in_order, setting)) if isinstance(setting, list | tuple) else setting


@dataclass(frozen=True)
class Task:
    """A game with its settings. Unlike its problem, it is small enough to send to a worker.

    Attributes:
        name: the game's name in its normal spelling.
        settings: all of them, each in its normal spelling.
        changed: those that differ from the defaults.
        code: the user's file or module, if the game is named by one.
        game_file: the `.pomdp` file or the table, if it is named by one.
    """

    name: str
    settings: Settings
    changed: Settings = field(compare=False)
    code: UserCode | None = None
    game_file: GameFile | None = None

    @property
    def label(self) -> str:
        return labelled(self.name, self.changed)

    @cached_property
    def fingerprint(self) -> dict[str, object]:
        """All that decides the game, besides our own version."""
        found: dict[str, object] = {
            "name": self.name,
            "settings": {name: in_order(value) for name, value in self.settings.items()},
            "code": self.code and self.code.digest,
        }
        if self.game_file is not None:
            found["file"] = self.game_file.file.digest
        if (path := stored_opponent(self.settings)) is not None:
            files = sorted(path.glob("model.*")) if path.is_dir() else [path]
            found["opponent"] = list(map(file_digest, files))
        return found

    def environment(self, problem: Problem) -> Env:
        """Return the environment for a user's agent. A built-in game's spec has its own id."""
        has_id = self.name in BUILT_IN and "seat" not in self.settings
        if not has_id or stored_opponent(self.settings) is not None:
            return environment_for(problem)
        spec = gym.spec(str(GAMES[self.name].id))
        bare = replace(spec, order_enforce=False, disable_env_checker=True)
        return gym.make(bare, **self.settings)

    def make_problem(self) -> Problem:
        """Make the problem again, in a worker that was sent this task."""
        game = self.game_file or (game_in(self.code) if self.code else find_game(self.name).game)
        return _problem(game, self.settings)


def _seat_problem(game: object, settings: Settings) -> Problem:
    if (path := stored_opponent(settings)) is None:
        return problem_of_seat(game, settings, settings.get("others", "random"))
    from .store.models import load_policy

    contest = contest_of(game, without_seat(settings))
    seats = (s for s in range(len(contest.names)) if s != contest.read_seat(settings["seat"]))
    others = [load_policy(path, problem_of_seat(game, settings | {"seat": s})) for s in seats]
    return problem_of_seat(game, settings, others)


def _problem(game: object, settings: Settings) -> Problem:
    if names_a_seat(game, settings):
        return _seat_problem(game, settings)
    if isinstance(game, Foreign):
        return named_problem(game, settings)
    path = stored_opponent(settings)
    if path is None:
        return problem_for(game, settings)
    from .store.models import load_policy

    problem = problem_for(game, {**settings, "opponent": "random"})
    return against(problem, load_policy(path, problem))


def typed_as(name: str, usual: object, value: object) -> object:
    """Return a setting in the type of its default, `usual`, which a user's code may count on."""
    if not isinstance(usual, float):
        refuse_thousands(name, value)
    if type(usual) is int and isinstance(value, float) and value.is_integer():
        return value if isinstance(value, Percent) else int(value)
    if isinstance(value, list):
        first = next(iter(usual), None) if isinstance(usual, list | tuple) else None
        for each in value if type(first) is int else ():
            refuse_thousands(name, each)
    return tuple(value) if isinstance(usual, tuple) and isinstance(value, list) else value


def _built_in_defaults(game: object) -> Settings:
    """Return a built-in game's default settings in their normal spelling."""
    rules, opponent = rules_for(game, {})
    return rules.settings() | {"opponent": opponent and opponent_name(rules, opponent)}


def _changed(given: Settings, usual: Settings) -> Settings:
    return {k: v for k, v in given.items() if k not in usual or jsonable(v) != jsonable(usual[k])}


def make_task(
    game: Entry, settings: Mapping[str, Any], folder: Path = Path()
) -> tuple[Task, Problem]:
    """Check a game's settings, and make its problem. Paths are taken from `folder`."""
    is_seat = names_a_seat(game.game, settings)
    usual = defaults_with_seat(game.game) if is_seat else defaults(game.game)
    given: Settings = {
        name: typed_as(name, usual.get(name), value) for name, value in settings.items()
    }
    is_foreign = isinstance(game.game, Foreign)
    if (is_seat or not is_foreign) and (path := stored_opponent(given, folder)) is not None:
        given[opponent_setting(given)] = str(path) if path.parent != Path() else f"./{path}"
    if is_foreign or is_seat:  # its defaults are its own, and need not be plain data
        changed = _changed(given, usual)
        file = game.game if isinstance(game.game, GameFile) else None
        return Task(game.name, changed, changed, game.code, file), _problem(game.game, changed)
    problem = _problem(game.game, given)

    if game.code is None:
        full, usual = problem.game.settings(), _built_in_defaults(game.game)
        if (limit := given.get("max_episode_steps")) is not None:
            full["max_episode_steps"] = int(limit)
    else:
        full = usual | given
    if problem.opponent is not None:
        full["opponent"] = problem.opponent.name or given["opponent"]
    # A default that is not plain data cannot have been typed, so it is left to the class.
    plain = (str, int, float, list, tuple, dict, type(None))
    full = {name: value for name, value in full.items() if isinstance(value, plain)}
    changed = _changed({k: v for k, v in full.items() if k in given}, usual)
    if changed.get("opponent") == "equilibrium":
        changed["opponent"] = "optimal"
    return Task(game.name, full, changed, game.code), problem
