"""A study's folder: `study.json`, which lists its runs, and those runs as they stand."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...core.checks import InputError
from .files import to_json, write_file
from .records import NewerFormatError, SettingValues, Versioned, read_record
from .run import Run, read_run
from .searches import SearchRecord, read_searches

STUDY_FORMAT = 2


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


@dataclass(frozen=True)
class StoredRun:
    entry: RunEntry
    run: Run
    folder: Path


@dataclass(frozen=True)
class FailedRun:
    """Or one that has not been tried yet."""

    entry: RunEntry
    error: str


@dataclass(frozen=True)
class Failure:
    """The runs that are missing for one reason."""

    error: str
    entries: list[RunEntry]

    def __str__(self) -> str:
        first, count = self.entries[0], len(self.entries)
        name = f"{first.game_label}, {first.agent_label}, seed {first.seed}"
        return f"{name if count == 1 else f'{count:,} runs, such as {name}'}: {self.error}"


def by_error(failed: Iterable[FailedRun]) -> list[Failure]:
    found: dict[str, list[RunEntry]] = defaultdict(list)
    for each in failed:
        found[each.error].append(each.entry)
    return [Failure(*pair) for pair in found.items()]


@dataclass(frozen=True)
class StoredStudy:
    title: str
    source: str
    regret: float | None
    runs: list[StoredRun]
    failed: list[FailedRun]
    searches: tuple[SearchRecord, ...] = ()  # if `exactgym tune` chose its settings
    note: str = ""  # what a reader must know about the list of runs


def run_folder(study_folder: Path, run_id: str) -> Path:
    return study_folder / "runs" / run_id


def check_format(folder: Path) -> None:
    read_record(folder / "study.json", Versioned, "study", STUDY_FORMAT)


def write_index(folder: Path, index: StudyIndex) -> None:
    write_file(folder / "study.json", to_json(asdict(index)))


def is_finished(folder: Path, run_id: str) -> bool:
    try:
        return read_run(run_folder(folder, run_id)).id == run_id
    except NewerFormatError:
        raise
    except InputError:
        return False


def read_results(folder: Path) -> StoredStudy:
    """A study's folder, or one run's as a study of one."""
    if (folder / "run.json").exists():
        run = read_run(folder)
        entry = RunEntry(run.id, run.game, run.agent, run.seed, run.game, run.agent)
        return StoredStudy("exactgym run", "", None, [StoredRun(entry, run, folder)], [])
    index = read_record(folder / "study.json", StudyIndex, "study", STUDY_FORMAT)
    runs, failed = [], []
    for entry in index.runs:
        home = run_folder(folder, entry.id)
        try:
            runs.append(StoredRun(entry, read_run(home), home))
        except NewerFormatError:
            raise
        except InputError as error:
            why = str(error) if home.exists() else "It has not been run yet."
            failed.append(FailedRun(entry, index.failures.get(entry.id, why)))
    return StoredStudy(index.title, index.source, index.regret, runs, failed, read_searches(folder))
