"""A study's runs, as they stand in its folder."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...core.checks import InputError
from ...core.progress import notice
from .index import RunEntry, StudyIndex, home_of, read_index, rebuilt_index
from .records import ADVICE, NewerFormatError
from .run import Run, read_run
from .searches import SearchRecord, read_searches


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


def finished_run(study_folder: Path, run_id: str) -> Run | None:
    try:
        run = read_run(run_folder(study_folder, run_id))
    except NewerFormatError:
        raise
    except InputError:
        return None
    return run if run.id == run_id else None


def _index(folder: Path) -> tuple[StudyIndex, str]:
    """With a note if it had to be rebuilt."""
    try:
        return read_index(folder), ""
    except NewerFormatError:
        raise
    except InputError as error:
        if (index := rebuilt_index(folder)) is None:
            raise
        cause = str(error).removesuffix(f" {ADVICE}")
    note = (
        "study.json is damaged or missing, so this lists every run in the folder, labelled by the "
        "settings that differ. `exactgym run` with the study's file restores the list."
    )
    notice(f"{cause} {note}")
    return index, note


def _chose(search: SearchRecord, runs: list[StoredRun]) -> bool:
    """Whether some of these runs have its winner's settings. The folder may have been reused."""
    won = [trial.settings for trial in search.trials if trial.number == search.best]
    return not won or any(
        each.entry.game_label == search.game
        and all(each.run.agent_settings.get(name) == value for name, value in won[0].items())
        for each in runs
    )


def read_results(folder: Path) -> StoredStudy:
    """A study's folder, or one run's as a study of one."""
    if (folder / "run.json").exists():
        run = read_run(folder)
        entry = RunEntry(run.id, run.game, run.agent, run.seed, run.game, run.agent)
        return StoredStudy("exactgym run", "", None, [StoredRun(entry, run, folder)], [])
    index, note = _index(folder)
    runs, failed = [], []
    for entry in index.runs:
        home = home_of(folder, entry.id)
        try:
            runs.append(StoredRun(entry, read_run(home), home))
        except NewerFormatError:
            raise
        except InputError as error:
            why = str(error) if home.exists() else "It has not been run yet."
            failed.append(FailedRun(entry, index.failures.get(entry.id, why)))
    if (stored := read_searches(folder)) is None:
        unread = (
            "search.json is damaged or is another tool's, so no search is shown. If the study was "
            "tuned, `exactgym tune` with its file restores the search."
        )
        notice(unread)
        note = f"{note} {unread}".strip()
    searches = tuple(search for search in stored or () if _chose(search, runs))
    return StoredStudy(index.title, index.source, index.regret, runs, failed, searches, note)
