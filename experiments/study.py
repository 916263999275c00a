"""Study files: TOML that names games, agents, seeds and budgets. All of it is checked up front."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from ..core.checks import InputError, flag, number, one_of, whole
from ..envs.registry import Entry, find_game
from ..exact.problem import Problem
from .parsing import write_value
from .plan import Agent, Plan, Scoring, make_agent
from .study_values import MAX_RUNS, at, read_toml, seeds_in, table, value
from .task import Task, make_task

FILE_FORMAT = 1
_TOP: tuple[str, ...] = ("format", "title", "seeds", "steps", "regret", "cumulative_regret")
_TOP += ("games", "agents", "trials", "tuning_seeds", "prune")
_GAME = ("name", "label", "settings", "sweep", "steps")
_AGENT = (*_GAME, "seeds", "games", "output", "episodes", "search")


@dataclass(frozen=True)
class Study:
    plans: list[Plan]
    title: str
    regret: float | None  # the report gives the steps taken to reach it
    source: str  # what to repeat it from: the file's text, or the command


def _steps(keys: Mapping[str, Any]) -> dict[str, int]:
    return {"steps": whole("steps", value("steps", keys["steps"]), 1)} if "steps" in keys else {}


def labelled(label: str, settings: Mapping[str, Any]) -> str:
    return " ".join([label, *(f"{k}={write_value(v)}" for k, v in settings.items())])


@dataclass(frozen=True)
class Section:
    """One [[games]] or [[agents]] table, with its sweep still folded."""

    place: str
    keys: dict[str, Any]
    fixed: dict[str, Any]
    swept: dict[str, list[Any]]

    @cached_property
    def size(self) -> int:
        return math.prod(map(len, self.swept.values()))

    def cases(self) -> Iterator[dict[str, Any]]:
        """Each combination of the swept settings."""
        return (dict(zip(self.swept, each, strict=True)) for each in product(*self.swept.values()))

    def label(self, case: Mapping[str, Any], otherwise: str) -> str:
        return labelled(str(self.keys["label"]), case) if "label" in self.keys else otherwise

    def family(self, name: str, changed: Mapping[str, Any]) -> str:
        """The label that all its cases share, or "" if it has only one."""
        shared = {k: v for k, v in changed.items() if k not in self.swept and k != "steps"}
        return self.label({}, labelled(name, shared)) if self.swept else ""


def _section(place: str, given: Any, allowed: tuple[str, ...]) -> Section:
    keys = table({"name": given} if isinstance(given, str) else given, allowed)
    if not isinstance(keys.get("name"), str):
        raise InputError('It has no name. Add name = "...".')
    with at("settings"):
        fixed = {k: value(k, v) for k, v in table(keys.get("settings", {})).items()}
    with at("sweep"):
        swept = {k: value(k, v) for k, v in table(keys.get("sweep", {})).items()}
        for name, values in swept.items():
            if not isinstance(values, list) or not values:
                raise InputError(
                    f"{name} is {values!r}, but a sweep lists its values: {name} = [1, 2]."
                )
            if name in fixed or name in keys.keys() & {"steps"}:
                raise InputError(f"{name} is both set and swept. Keep one of the two.")
    if "steps" in fixed and "steps" in keys:
        raise InputError("steps is given twice. Keep one of the two.")
    return Section(place, keys, fixed, swept)


def _sections(top: Mapping[str, Any], key: str, allowed: tuple[str, ...]) -> list[Section]:
    listed = top.get(key)
    if not isinstance(listed, list) or not listed:
        raise InputError(
            f'The study lists no {key}. Add a [[{key}]] table, with two brackets, and name = "...".'
        )
    sections = []
    for i, given in enumerate(listed):
        with at(place := f"[[{key}]] number {i + 1}"):
            sections.append(_section(place, given, allowed))
    return sections


@dataclass(frozen=True)
class GameCase:
    """One game of a study, with one choice of its swept settings."""

    section: Section
    case: dict[str, Any]
    task: Task
    problem: Problem
    label: str
    inherited: dict[str, Any]  # the settings that it gives its agents


@dataclass(frozen=True)
class Pairing:
    """One agent of a study, with one choice of its swept settings, on one game."""

    game: GameCase
    section: Section
    case: dict[str, Any]
    seeds: Sequence[int]
    scoring: Scoring
    folder: Path

    @property
    def place(self) -> str:
        return f"{self.section.place}, on {self.game.label}"

    def agent(self, searched: Mapping[str, Any] | None = None) -> Agent:
        game, keys = self.game, self.section.keys
        own = self.section.fixed | self.case | dict(searched or {})
        settings, output = game.inherited | _steps(keys) | own, keys.get("output")
        agent = make_agent(keys["name"], game.task, game.problem, settings, self.folder, output)
        agent.check_seeds(len(self.seeds))
        return replace(agent, changed={k: v for k, v in agent.changed.items() if k in own})

    def plans(self, agent: Agent, seeds: Sequence[int]) -> list[Plan]:
        game, task = self.game, self.game.task
        swept = {f"game.{k}": task.settings.get(k, v) for k, v in game.case.items()}
        swept |= {f"agent.{k}": agent.settings.get(k, v) for k, v in self.case.items()}
        names = game.label, self.section.label(self.case, agent.label())
        families = (
            game.section.family(task.name, task.changed),
            self.section.family(agent.name, agent.changed),
        )
        return [Plan(task, agent, seed, *names, swept, *families, self.scoring) for seed in seeds]


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"The study has {min(runs, 10**18):,} runs or more, which is over {MAX_RUNS:,}. Sweep "
            "fewer values, or use fewer seeds."
        )


class StudyFile:
    """A file's contents, counted but not yet expanded. Errors say which entry is at fault."""

    def __init__(self, path: Path) -> None:
        (document, self.source), self.path = read_toml(path), path
        with at(str(path)):
            self.top = top = table(document, _TOP)
            if whole("format", top.get("format", FILE_FORMAT), 1) > FILE_FORMAT:
                raise InputError(
                    f"format is {top['format']}, but this exactgym reads up to {FILE_FORMAT}. "
                    "Upgrade it."
                )
            self.title = str(top.get("title", "exactgym study"))
            self.regret = None
            if "regret" in top:
                self.regret = number("regret", value("regret", top["regret"]), 0)
            name = "cumulative_regret"
            self._is_cumulative = flag(name, value(name, top.get(name, False)))
            self._seeds, self._budget = seeds_in(top.get("seeds", 1)), _steps(top)
            self.games = _sections(top, "games", _GAME)
            self.agents = _sections(top, "agents", _AGENT)
            self._found = [self._find(game) for game in self.games]
            self._played = self._games_by_agent()

    def _find(self, game: Section) -> Entry:
        with at(game.place):
            return find_game(game.keys["name"], self.path.parent)

    def _games_by_agent(self) -> list[set[int]]:
        """The numbers of the games that each agent plays. The runs are counted on the way."""
        known: dict[str, set[int]] = defaultdict(set)  # what an agent's `games` may say
        for i, (game, found) in enumerate(zip(self.games, self._found, strict=True)):
            known[found.name].add(i)
            known[game.label({}, found.name)].add(i)
            if game.size == 1:
                known[game.label(next(game.cases()), found.name)].add(i)
        played, runs = [], 0
        for agent in self.agents:
            if (names := agent.keys.get("games")) is None:
                games = set(range(len(self.games)))
            else:
                with at(agent.place):
                    listed = names if isinstance(names, list) and names else [names]
                    chosen = {one_of("game of this study", name, known) for name in listed}
                games = {i for name in chosen for i in known[name]}
            played.append(games)
            runs += self._pairings(agent, games) * len(self.seeds_of(agent))
            _check_count(runs)
        _check_count(sum(game.size for game in self.games))  # an unplayed game is checked too
        return played

    def _pairings(self, agent: Section, games: set[int]) -> int:
        return agent.size * sum(self.games[i].size for i in games)

    @property
    def search_count(self) -> int:
        """How many of its pairings have a search."""
        agents = zip(self.agents, self._played, strict=True)
        return sum(self._pairings(each, games) for each, games in agents if "search" in each.keys)

    def count_of(self, name: str) -> int:
        """How many [[games]] are of this game."""
        return sum(found.name == name for found in self._found)

    def seeds_of(self, agent: Section) -> Sequence[int]:
        with at(agent.place):
            return seeds_in(agent.keys["seeds"]) if "seeds" in agent.keys else self._seeds

    def _game_cases(self, game: Section, found: Entry) -> Iterator[GameCase]:
        for case in game.cases():
            settings = game.fixed | case
            starts = {k: settings.pop(k) for k in ("random_starts",) if k in settings}
            with at(game.place):
                task, problem = make_task(found, settings, self.path.parent)
                problem.check_size()
                inherited = self._budget | _steps(game.keys) | starts
            label = game.label(
                case, " ".join([task.label, *(f"{k}={v}" for k, v in starts.items())])
            )
            yield GameCase(game, case, task, problem, label, inherited)

    def _scoring(self, agent: Section) -> Scoring:
        with at(agent.place):
            episodes = value("episodes", agent.keys.get("episodes", Scoring().episodes))
            return Scoring(self._is_cumulative, whole("episodes", episodes, 2, 10**8))

    def pairings(self) -> Iterator[Pairing]:
        """Game by game."""
        for i, (section, found) in enumerate(zip(self.games, self._found, strict=True)):
            agents = [a for a, played in zip(self.agents, self._played, strict=True) if i in played]
            for game in self._game_cases(section, found):
                for agent in agents:
                    rest = self.seeds_of(agent), self._scoring(agent), self.path.parent
                    yield from (Pairing(game, agent, case, *rest) for case in agent.cases())


def _with_budget(plan: Plan) -> Plan:
    budget = f" steps={plan.agent.settings['steps']}"
    is_shared = plan.agent_family and "agent.steps" not in plan.swept
    family = plan.agent_family + budget if is_shared else plan.agent_family
    return replace(plan, agent_label=plan.agent_label + budget, agent_family=family)


def told_apart(plans: list[Plan]) -> list[Plan]:
    """One plan for each identity, with labels that never pool different things."""
    first: dict[str, Plan] = {}
    for plan in plans:  # a run that is named twice counts for the sweep that it is in
        if plan.id not in first or len(plan.swept) > len(first[plan.id].swept):
            first[plan.id] = plan
    budgets = defaultdict(set)
    for plan in first.values():
        budgets[plan.game_label, plan.agent_label].add(plan.agent.settings["steps"])
    varied = {agent for (_, agent), steps in budgets.items() if len(steps) > 1}
    plans = [_with_budget(p) if p.agent_label in varied else p for p in first.values()]
    meaning: dict[tuple[str, ...], Any] = {}
    for p in plans:
        agent = p.agent.name, p.agent.settings, p.agent.code, p.agent.output, p.scoring
        for label, meant in (((p.game_label,), p.task), ((p.game_label, p.agent_label), agent)):
            if meaning.setdefault(label, meant) != meant:
                raise InputError(
                    f"Two different entries are both called {label[-1]!r}. Give each its own label."
                )
    return plans


def read_study(path: Path) -> Study:
    """Every run that the file names."""
    file, plans = StudyFile(path), []
    with at(str(path)):
        if any("search" in agent.keys for agent in file.agents):
            raise InputError(
                "An agent has a search, so its settings are still open. Use `exactgym tune`."
            )
        for pairing in file.pairings():
            with at(pairing.place):
                plans += pairing.plans(pairing.agent(), pairing.seeds)
        return Study(told_apart(plans), file.title, file.regret, file.source)
