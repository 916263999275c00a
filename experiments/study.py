"""Study files: TOML that names games, agents, seeds and budgets. All of it is checked up front."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from ..agents.training import read_seed
from ..core.checks import InputError, number, one_of, plain_name, unknown, whole
from ..envs.registry import find_game
from ..exact.problem import Problem
from .parsing import read_value, setting_name, write_value
from .plan import Plan, make_agent
from .task import Task, make_task

FILE_FORMAT = 1
MOST_RUNS = 1_000_000
_TOP = ("format", "title", "seeds", "steps", "regret", "games", "agents")
_GAME = ("name", "label", "settings", "sweep", "steps")
_AGENT = (*_GAME, "seeds", "games", "output")


@dataclass(frozen=True)
class Study:
    plans: list[Plan]
    title: str
    regret: float | None  # the report gives the steps taken to reach it
    source: str  # what to repeat it from: the file's text, or the command


class _Grouped(float):
    """A number such as 200.000, whose point may be meant to group thousands."""


def _read_float(text: str) -> float:
    return _Grouped(text) if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) else float(text)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _table(value: Any, allowed: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{value!r} is not a table. Write it like {{ target = 30 }}.")
    found: dict[str, Any] = {}
    for key, each in value.items():
        name = setting_name(key) if allowed is None else plain_name(key)
        if allowed is not None and name not in allowed:
            hint = " A setting goes inside settings = { ... }." if "settings" in allowed else ""
            raise InputError(f"{unknown('key', key, allowed)}{hint}")
        if name in found:
            raise InputError(f"The key {key!r} is given twice, in two spellings. Keep one.")
        found[name] = each
    return found


def _value(name: str, value: Any) -> Any:
    if isinstance(value, _Grouped) and value.is_integer():
        raise InputError(
            f"{name} is {value:.3f}, which could mean {value:.0f} or {value * 1000:.0f}. Write one"
            " of those."
        )
    if isinstance(value, str) and re.fullmatch(
        r"[-+\d._eE]+|true|false", value.strip(), re.IGNORECASE
    ):
        text = value.strip()
        return _value(
            name, _Grouped(text) if re.fullmatch(r"[1-9]\d{0,2}\.000", text) else read_value(text)
        )
    if isinstance(value, list):
        return [_value(name, each) for each in value]
    return float(value) if isinstance(value, float) else value


def _seeds(value: Any) -> list[int]:
    value = _value("seeds", value)
    if not isinstance(value, list):
        return list(range(whole("seeds", value, 1, MOST_RUNS)))
    seeds = [read_seed(each) for each in value]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds is {value}, but it must list one or more different seeds.")
    return seeds


def _steps(table: Mapping[str, Any]) -> dict[str, int]:
    return {"steps": whole("steps", _value("steps", table["steps"]), 1)} if "steps" in table else {}


def _cases(entry: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each combination of the swept settings, with the fixed ones; and the entry's own label."""
    with _at("settings"):
        fixed = {k: _value(k, v) for k, v in _table(entry.get("settings", {})).items()}
    with _at("sweep"):
        swept = {k: _value(k, v) for k, v in _table(entry.get("sweep", {})).items()}
        for name, values in swept.items():
            if not isinstance(values, list) or not values:
                raise InputError(
                    f"{name} is {values!r}, but a sweep lists its values: {name} = [1, 2]."
                )
            if name in fixed or name in entry.keys() & {"steps"}:
                raise InputError(f"{name} is both set and swept. Keep one of the two.")
    for values in product(*swept.values()):
        case = dict(zip(swept, values, strict=True))
        words = (
            [str(entry["label"]), *(f"{k}={write_value(v)}" for k, v in case.items())]
            if "label" in entry
            else []
        )
        yield fixed | case, " ".join(words)


def _entries(
    study: Mapping[str, Any], key: str, allowed: tuple[str, ...]
) -> list[tuple[str, dict[str, Any]]]:
    listed = study.get(key)
    if not isinstance(listed, list) or not listed:
        raise InputError(
            f'The study lists no {key}. Add a [[{key}]] table, with two brackets, and name = "...".'
        )
    entries = []
    for i, given in enumerate(listed):
        place = f"[[{key}]] number {i + 1}"
        with _at(place):
            entry = _table({"name": given} if isinstance(given, str) else given, allowed)
            if not isinstance(entry.get("name"), str):
                raise InputError('It has no name. Add name = "...".')
        entries.append((place, entry))
    return entries


def told_apart(plans: list[Plan]) -> list[Plan]:
    """One plan for each identity, with labels that never pool different things."""
    first: dict[str, Plan] = {}
    plans = [plan for plan in plans if first.setdefault(plan.id, plan) is plan]
    budgets = defaultdict(set)
    for plan in plans:
        budgets[plan.game_label, plan.agent_label].add(plan.agent.settings["steps"])
    varied = {agent for (_, agent), steps in budgets.items() if len(steps) > 1}
    plans = [
        (
            replace(p, agent_label=f"{p.agent_label} steps={p.agent.settings['steps']}")
            if p.agent_label in varied
            else p
        )
        for p in plans
    ]
    meaning: dict[tuple[str, ...], Any] = {}
    for p in plans:
        agent = p.agent.name, p.agent.settings, p.agent.code, p.agent.output
        for label, meant in (((p.game_label,), p.task), ((p.game_label, p.agent_label), agent)):
            if meaning.setdefault(label, meant) != meant:
                raise InputError(
                    f"Two different entries are both called {label[-1]!r}. Give each its own label."
                )
    return plans


def _plan_study(document: Mapping[str, Any], source: str, folder: Path) -> Study:
    """Every run that `document` names. Errors say which entry is at fault."""
    study = _table(document, _TOP)
    if whole("format", study.get("format", FILE_FORMAT), 1) > FILE_FORMAT:
        raise InputError(
            f"format is {study['format']}, but this exactgym reads up to {FILE_FORMAT}. Upgrade it."
        )
    seeds, budget = _seeds(study.get("seeds", 1)), _steps(study)
    games, agents = _entries(study, "games", _GAME), _entries(study, "agents", _AGENT)
    known: dict[str, list[int]] = defaultdict(list)  # what an agent's `games` may say
    found = []
    for i, (place, game) in enumerate(games):
        with _at(place):
            found.append(find_game(game["name"], folder))
            known[found[i].name].append(i)
            if "label" in game:
                known[str(game["label"])].append(i)

    def wanted(agent: Mapping[str, Any], i: int) -> bool:
        names = agent.get("games", list(known))
        names = names if isinstance(names, list) and names else [names]
        return any([i in known[one_of("game of this study", name, known)] for name in names])  # noqa: C419

    plans: list[Plan] = []
    for i, (game_place, game) in enumerate(games):
        with _at(game_place):
            cases, own_budget = list(_cases(game)), _steps(game)
        for settings, game_label in cases:
            starts = {k: settings.pop(k) for k in ("random_starts",) if k in settings}
            with _at(game_place):
                task, problem = make_task(found[i], settings, folder)
                problem.check_size()
            game_label = game_label or " ".join(
                [task.label, *(f"{k}={v}" for k, v in starts.items())]
            )
            for place, agent in agents:
                with _at(f"{place}, on {game_label}"):
                    if wanted(agent, i):
                        inherited = budget | own_budget | starts
                        plans += _plans(task, problem, game_label, agent, inherited, seeds, folder)
            if len(plans) > MOST_RUNS:
                raise InputError(f"The study has over {MOST_RUNS:,} runs. Sweep fewer values.")
    regret = (
        None if "regret" not in study else number("regret", _value("regret", study["regret"]), 0)
    )
    return Study(told_apart(plans), str(study.get("title", "exactgym study")), regret, source)


def _plans(
    task: Task,
    problem: Problem,
    game_label: str,
    entry: Mapping[str, Any],
    inherited: dict[str, Any],
    seeds: list[int],
    folder: Path,
) -> Iterator[Plan]:
    seeds = _seeds(entry["seeds"]) if "seeds" in entry else seeds
    for settings, label in _cases(entry):
        if "steps" in settings and "steps" in entry:
            raise InputError("steps is given twice. Keep one of the two.")
        agent = make_agent(
            entry["name"],
            task,
            problem,
            inherited | _steps(entry) | settings,
            folder,
            entry.get("output"),
        )
        agent = replace(agent, changed={k: v for k, v in agent.changed.items() if k in settings})
        yield from (Plan(task, agent, seed, game_label, label or agent.label()) for seed in seeds)


def read_study(path: Path) -> Study:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from None
    try:
        document = tomllib.loads(text, parse_float=_read_float)
    except tomllib.TOMLDecodeError as error:
        text = text.replace("\N{NO-BREAK SPACE}", "<a no-break space>")
        at = re.search(r"line (\d+)", str(error))
        line = f" The line is: {text.split(chr(10))[int(at[1]) - 1].strip()}" if at else ""
        raise InputError(
            f'{path} is not valid TOML: {error}.{line}\nPut text in straight quotes ("ppo"), and '
            "write numbers like 1_000_000, 1e6 or 0.5."
        ) from None
    with _at(str(path)):
        return _plan_study(document, text, path.parent)
