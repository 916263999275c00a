"""`study.json`, which lists a study's runs; and that list as the runs themselves give it."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ...core.checks import InputError
from ..parsing import write_value
from .files import to_json, write_file, write_folder
from .records import NewerFormatError, SettingValues, read_record, with_checksum
from .run import Run, read_run

STUDY_FORMAT = 3
EARLIER = "earlier"  # holds a numbered folder for each list that was replaced


@dataclass(frozen=True)
class RunEntry:
    """How a study lists one run."""

    id: Annotated[str, Field(pattern="^[0-9a-f]+$")]  # it names a folder
    game: str
    agent: str
    seed: int
    game_label: str
    agent_label: str
    # The rest came with format 2.
    swept: SettingValues = field(default_factory=dict)  # by column, such as "agent.gamma"
    game_family: str = ""  # each label without its swept settings; "" if none are
    agent_family: str = ""


@dataclass(frozen=True)
class StudyIndex:
    """`study.json`, field for field."""

    format: int
    title: str
    regret: float | None
    source: str
    runs: tuple[RunEntry, ...]
    failures: dict[str, str]  # by id, why it failed when it was last tried


def read_index(folder: Path) -> StudyIndex:
    return read_record(folder / "study.json", StudyIndex, "study", STUDY_FORMAT, checked_since=3)


def write_index(folder: Path, index: StudyIndex) -> None:
    write_file(folder / "study.json", with_checksum(asdict(index)))


def keep_earlier(folder: Path, index: StudyIndex) -> Path:
    """The folder from which `index`'s runs can be reported, once another has taken its place."""
    taken = (int(path.name) for path in folder.glob(f"{EARLIER}/*") if path.name.isdecimal())
    home = folder / EARLIER / str(max(taken, default=0) + 1)
    write_index(home, replace(index, format=STUDY_FORMAT))
    return home


def copy_to_earlier_lists(study_folder: Path, run: Run) -> None:
    """Give each earlier list of this run a copy of its own, before another run takes its id."""
    original = study_folder / "runs" / run.id
    for home in study_folder.glob(f"{EARLIER}/*/"):
        with suppress(InputError):  # it has no list, or one that cannot be reported
            is_listed = any(each.id == run.id for each in read_index(home).runs)
            if is_listed and not (copy := home / "runs" / run.id).exists():
                names = ("run.json", *run.files)
                write_folder(copy, {name: (original / name).read_bytes() for name in names})


def home_of(study_folder: Path, run_id: str) -> Path:
    """An earlier list's runs are with those of its study, unless it has copies of its own."""
    parent, own = study_folder.resolve().parent, study_folder / "runs" / run_id
    is_earlier = parent.name == EARLIER and (parent.parent / "runs").is_dir()
    has_own = own.exists() or (study_folder / ".lock").exists()
    return parent.parent / "runs" / run_id if is_earlier and not has_own else own


def whole_runs(study_folder: Path) -> Iterator[Run]:
    for path in sorted(study_folder.glob("runs/*/run.json")):
        try:
            run = read_run(path.parent)
        except NewerFormatError:
            raise
        except InputError:
            continue
        if run.id == path.parent.name:
            yield run


def _differing(tables: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for each in tables for name in each)
    return [name for name in names if len({to_json(each.get(name)) for each in tables}) > 1]


def _labels(
    runs: Sequence[Run], kind: Callable[[Run], str], traits: Callable[[Run], dict[str, Any]]
) -> list[dict[str, Any]]:
    """By run, the traits that tell it from the others of its kind."""
    tables, by_kind = list(map(traits, runs)), defaultdict(list)
    for run, table in zip(runs, tables, strict=True):
        by_kind[kind(run)].append(table)
    names = {each: _differing(found) for each, found in by_kind.items()}
    listed = zip(runs, tables, strict=True)
    return [{name: table.get(name) for name in names[kind(run)]} for run, table in listed]


def _game_traits(run: Run) -> dict[str, Any]:
    return run.settings | {"(file)": run.sources.get("game", "")[:8]}


def _agent_traits(run: Run) -> dict[str, Any]:
    versions = {f"({name})": each for name, each in run.versions.items() if name != "python"}
    how = {"(output)": run.output, "(file)": run.sources.get("agent", "")[:8]}
    return run.agent_settings | versions | how


def _words(name: str, traits: dict[str, Any]) -> str:
    return " ".join([name, *(f"{k.strip('()')}={write_value(v)}" for k, v in traits.items())])


def rebuilt_index(study_folder: Path) -> StudyIndex | None:
    """Every whole run in the folder, labelled by what differs. None if there are none."""
    runs = sorted(whole_runs(study_folder), key=lambda run: run.seed)
    games = _labels(runs, lambda run: run.game, _game_traits)
    agents = _labels(runs, lambda run: json.dumps([run.agent, run.settings]), _agent_traits)
    names = [
        (_words(run.game, game), _words(run.agent, agent))
        for run, game, agent in zip(runs, games, agents, strict=True)
    ]
    seen, twins = set(), set()  # runs that differ in nothing that is stored are never pooled
    for run, labels in zip(runs, names, strict=True):
        twins |= {labels} if (labels, run.seed) in seen else set()
        seen.add((labels, run.seed))
    entries = []
    for run, game, agent, labels in zip(runs, games, agents, names, strict=True):
        swept = {f"game.{k}": v for k, v in game.items() if k in run.settings}
        swept |= {f"agent.{k}": v for k, v in agent.items() if k in run.agent_settings}
        if labels in twins or len(swept) < len(game) + len(agent):
            swept, game, agent = {}, {}, {}
        label = labels[1] + f" id={run.id[:8]}" * (labels in twins)
        families = run.game * bool(game), run.agent * bool(agent)
        entries.append(
            RunEntry(run.id, run.game, run.agent, run.seed, labels[0], label, swept, *families)
        )
    entries.sort(key=lambda entry: (entry.game_label, entry.agent_label))
    return (
        StudyIndex(STUDY_FORMAT, "exactgym study", None, "", tuple(entries), {}) if runs else None
    )
