"""A study's folder: `study.json`, which lists its runs, and those runs as they stand."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...core.checks import InputError
from .files import to_json, write_file
from .records import NewerFormatError, Versioned, read_record
from .run import Run, read_run

STUDY_FORMAT = 1


@dataclass(frozen=True)
class RunEntry:
    """How a study lists one run."""

    id: Annotated[str, Field(pattern="^[0-9a-f]+$")]  # it names a folder
    game: str
    agent: str
    seed: int
    game_label: str
    agent_label: str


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

    def __str__(self) -> str:
        entry = self.entry
        return f"{entry.game_label}, {entry.agent_label}, seed {entry.seed}: {self.error}"


@dataclass(frozen=True)
class StoredStudy:
    title: str
    source: str
    regret: float | None
    runs: list[StoredRun]
    failed: list[FailedRun]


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
    return StoredStudy(index.title, index.source, index.regret, runs, failed)
