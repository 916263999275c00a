"""One run before it is trained, and the identity that says when two runs are the same."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from ..agents.catalog import CATALOG, settings_for
from ..agents.custom import check_call, default_settings
from ..agents.spec import AgentSpec, NetworkAgent
from ..core.arrays import jsonable
from ..core.checks import InputError, one_of, unknown, whole
from ..core.user_code import UserCode, is_reference, locate, source_digest
from ..envs.foreign import Foreign
from ..envs.problems import defaults
from ..envs.registry import Entry
from ..exact.problem import Problem
from ..policies.user_code.answers import Output, read_output
from .parsing import Settings, labelled
from .pruning import Medians
from .store.files import digest_of, map_leaves, to_json
from .store.index import RunEntry
from .store.seats import defaults_with_seat, names_a_seat
from .task import Task, in_order, typed_as

LIBRARIES = ("exactgym", "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")
USER_AGENT_STEPS = 100_000


@cache
def library_versions() -> dict[str, str]:
    """Return the version of each library that can change a run's result."""
    return {name: version(name).partition("+")[0] for name in LIBRARIES}


@dataclass(frozen=True)
class Agent:
    """A built-in agent or a user's own, with settings that were checked against a game.

    Attributes:
        name: the agent's name in its normal spelling.
        settings: all that it is given, `steps` included.
        changed: those that the user chose.
        code: the user's file or module, for their own agent.
        output: what the floats of a user's own policy are.
        defaults: the default arguments of a user's own function.
    """

    name: str
    settings: Settings
    changed: Settings
    code: UserCode | None = None
    output: Output = None
    defaults: Settings = field(default_factory=dict)

    @property
    def label(self) -> str:
        chosen = {k: v for k, v in self.changed.items() if k != "steps"}
        return labelled(self.name, chosen | ({"output": self.output} if self.output else {}))

    @property
    def built_in(self) -> AgentSpec | None:
        """Its entry in the catalog; None for a user's own agent."""
        return CATALOG.get(self.name)

    @property
    def steps(self) -> int:
        return self.settings["steps"]

    @property
    def has_memory(self) -> bool:
        """Whether it is built in, and stacks frames or has an LSTM."""
        spec = self.built_in
        return isinstance(spec, NetworkAgent) and bool(
            spec.sizes.lstm_hidden_size or self.settings.get("frame_stack", 1) > 1
        )

    def check_seeds(self, count: int) -> None:
        """Refuse a setting that would make the runs on `count` seeds all the same."""
        if count > 1 and "seed" in self.settings:
            raise InputError(
                f"The setting seed={self.settings['seed']} would give all {count:,} seeds the same "
                "run. Leave it out: the agent is passed each of the study's `seeds`."
            )


def agent_name(name: str) -> str:
    """Return a built-in agent's name in its normal spelling, or a user's as it is."""
    return name if is_reference(name) else one_of("agent", name, CATALOG)


def _names_of(entry: Entry, settings: Settings, agents: Sequence[str]) -> list[str]:
    """Return the names of a game's settings. PettingZoo's take all that no agent does."""
    of_agents = {name for agent in agents if agent in CATALOG for name in CATALOG[agent].accepted}
    rest = {k: v for k, v in settings.items() if k not in of_agents and "." not in k}
    if not names_a_seat(entry.game, rest):
        return list(defaults(entry.game))
    takes_any = isinstance(entry.game, Foreign) and set(agents) <= set(CATALOG)
    return [*defaults_with_seat(entry.game), *(rest if takes_any else ())]


def divide_settings(
    settings: Settings, games: Sequence[Entry], agents: Sequence[str]
) -> tuple[list[Settings], Settings]:
    """Return the settings of each game, and those left for the agents."""
    known = [_names_of(entry, settings, agents) for entry in games]
    of_games = [name for each in known for name in each]
    rest = {k.removeprefix("agent."): v for k, v in settings.items() if k not in of_games}
    for name in rest:
        if name not in of_games and {name, f"agent.{name}"} <= settings.keys():
            raise InputError(f"--set gives {name} twice, once as agent.{name}. Keep one of them.")
    if rest and set(agents) <= set(CATALOG):
        of_agents = {name for agent in agents for name in CATALOG[agent].accepted}
        for name in rest:
            if name not in of_agents:
                raise unknown("setting", name, [*of_games, *sorted(of_agents)])
    return [{k: v for k, v in settings.items() if k in each} for each in known], rest


def _check_module_names(code: UserCode, task: Task) -> None:
    """Refuse two modules of one name, since one process runs both the agent and the game."""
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
    overrides: Settings,
    folder: Path = Path(),
    output: str | None = None,
) -> Agent:
    """Check an agent's name and settings against a game."""
    name = agent_name(name)
    if name in CATALOG:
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
    settings = own | {"steps": whole("steps", overrides.get("steps", USER_AGENT_STEPS), 1)}
    return Agent(code.name, settings, own, code, read_output(output), json.loads(to_json(usual)))


def _whole_as_int(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Scoring(NamedTuple):
    """What a study may ask of how its runs are measured."""

    cumulative_regret: bool = False
    episodes: int = 1000  # for each estimate, where a policy has no exact value
    points: int | None = None  # of a built-in agent's curve, after its start; None for the usual


@dataclass(frozen=True)
class Plan:
    """A game, an agent and a seed.

    The labels, families and swept settings are those of `RunEntry`. They are no part of the
    identity. Nor are `median_regrets`, which a trial of a search must keep up with, and
    `is_refereed`, which holds a user's agent to its budget and to the game's own starts.
    """

    task: Task
    agent: Agent
    seed: int
    game_label: str = ""
    agent_label: str = ""
    swept: Settings = field(default_factory=dict)
    game_family: str = ""
    agent_family: str = ""
    scoring: Scoring = field(default_factory=Scoring)
    median_regrets: Medians | None = None
    is_refereed: bool = False

    @cached_property
    def id(self) -> str:
        """A hash of all that decides the result."""
        agent, code = self.agent, self.agent.code
        settings = {name: in_order(value) for name, value in agent.settings.items()}
        learner = agent.name, settings, code and code.digest, agent.output
        decisive = [self.task.fingerprint, learner, self.seed, self.scoring, library_versions()]
        plain = map_leaves(_whole_as_int, jsonable(decisive))
        return digest_of(json.dumps(plain, sort_keys=True, default=repr).encode())[:20]

    @property
    def codes(self) -> list[UserCode]:
        """The code of the game and of the agent, where that is the user's."""
        return [code for code in (self.task.code, self.agent.code) if code is not None]

    @property
    def shares_modules(self) -> bool:
        """Whether the game and the agent are in one file, or import the same local module."""
        game, agent = self.task.code, self.agent.code
        return bool(game and agent and game.module_names & agent.module_names)

    def import_digests(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the digest of each file as it is now, or "", by its path from the user's code."""
        home = Path(self.codes[-1].folder if self.codes else "")
        files = {Path(os.path.relpath(home / path, home)).as_posix(): home / path for path in paths}
        return {
            name: source_digest(file.read_bytes()) if file.is_file() else ""
            for name, file in files.items()
        }

    def entry(self) -> RunEntry:
        """Return how a study lists this run."""
        names = self.id, self.task.name, self.agent.name, self.seed
        labels = self.game_label or self.task.label, self.agent_label or self.agent.label
        return RunEntry(*names, *labels, jsonable(self.swept), self.game_family, self.agent_family)
