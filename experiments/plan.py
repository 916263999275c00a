"""One run before it is trained, and the identity that says when two runs are the same."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ..agents.catalog import AGENTS, accepted_settings, algorithm_of, settings_for
from ..agents.custom import check_call, default_settings
from ..core.arrays import jsonable
from ..core.checks import InputError, one_of, unknown, whole
from ..core.user_code import UserCode, is_reference, locate, source_digest
from ..envs.problems import defaults
from ..envs.registry import Entry
from ..exact.problem import Problem
from ..policies.answers import Output, read_output
from .parsing import write_value
from .pruning import Bar
from .store.files import to_json
from .store.index import RunEntry
from .task import Task, in_order, typed_as

LIBRARIES = ("exactgym", "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")
PLUGIN_STEPS = 100_000


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name).partition("+")[0] for name in LIBRARIES}


@dataclass(frozen=True)
class Agent:
    name: str
    settings: dict[str, Any]  # all of them, steps included
    changed: dict[str, Any]
    code: UserCode | None = None
    output: Output = None  # what the floats of a user's own policy are
    defaults: dict[str, Any] = field(default_factory=dict)  # of a user's own function

    def label(self) -> str:
        shown = {k: v for k, v in self.changed.items() if k != "steps"}
        shown |= {"output": self.output} if self.output else {}
        return " ".join([self.name, *(f"{k}={write_value(v)}" for k, v in shown.items())])

    def check_seeds(self, count: int) -> None:
        if count > 1 and "seed" in self.settings:
            raise InputError(
                f"The setting seed={self.settings['seed']} would give all {count:,} seeds the same "
                "run. Leave it out: the agent is passed each of the study's `seeds`."
            )


def agent_name(name: str) -> str:
    return name if is_reference(name) else one_of("agent", name, AGENTS)


def divide_settings(
    settings: Mapping[str, Any], games: Sequence[Entry], agents: Sequence[str]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The settings of each game, and those left for the agents."""
    known = [defaults(entry.game) for entry in games]
    of_games = [name for each in known for name in each]
    rest = {k.removeprefix("agent."): v for k, v in settings.items() if k not in of_games}
    for name in rest:
        if name not in of_games and {name, f"agent.{name}"} <= settings.keys():
            raise InputError(f"--set gives {name} twice, once as agent.{name}. Keep one of them.")
    if rest and set(agents) <= set(AGENTS):
        of_agents = {name for agent in agents for name in accepted_settings(algorithm_of(agent))}
        for name in rest:
            if name not in of_agents:
                raise unknown("setting", name, [*of_games, *sorted(of_agents)])
    return [{k: v for k, v in settings.items() if k in each} for each in known], rest


def _check_module_names(code: UserCode, task: Task) -> None:
    """One process runs both the agent and the game, and has one module of each name."""
    of_game = {each.name: each for each in task.code.modules} if task.code else {}
    for each in code.modules:
        if (other := of_game.get(each.name, each)).source != each.source:
            raise InputError(
                f"{code.name} imports {each.path}, and {task.name} imports {other.path}, but both "
                f"are called {each.name}. Rename one of the two."
            )


def make_agent(
    name: str,
    task: Task,
    problem: Problem,
    overrides: Mapping[str, Any],
    folder: Path = Path(),
    output: str | None = None,
) -> Agent:
    """Check an agent's name and settings against a game."""
    name = agent_name(name)
    if name in AGENTS:
        if output is not None:
            raise InputError(
                f"output is for your own agent's policy, and {name} is built in. Leave it out."
            )
        settings = settings_for(name, task.name, problem, overrides)
        return Agent(name, settings, {key: settings[key] for key in overrides})
    code, own = locate(name, folder), {k: v for k, v in overrides.items() if k != "steps"}
    _check_module_names(code, task)
    train = code.load()
    if not callable(train):
        raise InputError(f"{name} is not a function. An agent is a function that trains on an env.")
    check_call(train, own)
    usual = default_settings(train)
    own = {k: typed_as(k, usual.get(k), v) for k, v in own.items()}
    return Agent(
        code.name,
        own | {"steps": whole("steps", overrides.get("steps", PLUGIN_STEPS), 1)},
        own,
        code,
        read_output(output),
        json.loads(to_json(usual)),
    )


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_canonical(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Scoring(NamedTuple):
    """What a study may ask of how its runs are measured."""

    cumulative_regret: bool = False
    episodes: int = 1000  # for each estimate, where a policy has no exact value


@dataclass(frozen=True)
class Plan:
    task: Task
    agent: Agent
    seed: int
    game_label: str = ""  # labels are for reports, and no part of the identity
    agent_label: str = ""
    swept: dict[str, Any] = field(default_factory=dict)
    game_family: str = ""
    agent_family: str = ""
    scoring: Scoring = field(default_factory=Scoring)
    bar: Bar = ()  # for a trial of a search

    @cached_property
    def id(self) -> str:
        """A hash of all that decides the result."""
        agent, code = self.agent, self.agent.code
        settings = {name: in_order(value) for name, value in agent.settings.items()}
        learner = agent.name, settings, code and code.digest, agent.output
        decisive = _canonical(
            jsonable([self.task.fingerprint, learner, self.seed, self.scoring, library_versions()])
        )
        return hashlib.sha256(
            json.dumps(decisive, sort_keys=True, default=repr).encode()
        ).hexdigest()[:20]

    @property
    def codes(self) -> list[UserCode]:
        """The user's own game and agent, if they are."""
        return [code for code in (self.task.code, self.agent.code) if code is not None]

    @property
    def shares_modules(self) -> bool:
        """Whether the game and the agent are in one file, or import the same local module."""
        game, agent = self.task.code, self.agent.code
        return bool(game and agent and game.module_names & agent.module_names)

    def import_digests(self, paths: Iterable[str]) -> dict[str, str]:
        """The digest of each file as it is now, or "", by its path from the user's own code."""
        home = Path(self.codes[-1].folder if self.codes else "")
        files = {Path(os.path.relpath(home / path, home)).as_posix(): home / path for path in paths}
        return {
            name: source_digest(file.read_bytes()) if file.is_file() else ""
            for name, file in files.items()
        }

    def entry(self) -> RunEntry:
        return RunEntry(
            self.id,
            self.task.name,
            self.agent.name,
            self.seed,
            self.game_label or self.task.label,
            self.agent_label or self.agent.label(),
            jsonable(self.swept),
            self.game_family,
            self.agent_family,
        )
