"""The one runner: train whatever a study's folder still lacks, and report on it."""

import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.checks import InputError
from ..core.progress import show_progress
from .executors.attempt import Result
from .executors.dask_cluster import run_on_cluster
from .executors.local import run_locally, usable_cores
from .line_up import line_up
from .plan import Plan
from .reports.study_report import REPORT_FILES, Report, write_report
from .store.files import UNFINISHED, write_folder
from .store.results import (
    STUDY_FORMAT,
    StudyIndex,
    check_format,
    is_finished,
    run_folder,
    write_index,
)
from .study import Study, read_study


@dataclass(frozen=True)
class PlannedRun:
    plan: Plan
    finished: bool


@dataclass(frozen=True)
class StudyOutcome:
    report: Report
    trained: int

    @property
    def reused(self) -> int:
        return len(self.report.study.runs) - self.trained


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Hold a study's folder. The system lets go of the lock however this process ends."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the study.")
    if (folder / "study.json").exists():
        check_format(folder)
    elif clashes := [name for name in (*REPORT_FILES, "run.json") if (folder / name).exists()]:
        raise InputError(f"{folder} is not a study but has a {clashes[0]}. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is using {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        yield


def _store(folder: Path, plan: Plan, result: Result) -> str | None:
    """Why the run failed, if it did."""
    if isinstance(result, str):
        return result
    home = run_folder(folder, plan.id)
    try:
        write_folder(home, result, home.with_name(f"{plan.id}.damaged-{uuid.uuid4().hex[:8]}"))
    except OSError as error:
        return f"It could not be saved: {error.strerror}."
    return None


def _train_missing(study: Study, folder: Path, workers: int | None, scheduler: str | None) -> int:
    """Returns how many finished."""
    for litter in (*folder.glob(f"{UNFINISHED}*"), *folder.glob(f"*/{UNFINISHED}*")):
        shutil.rmtree(litter) if litter.is_dir() else litter.unlink()
    entries = tuple(plan.entry() for plan in study.plans)
    index = StudyIndex(STUDY_FORMAT, study.title, study.regret, study.source, entries, {})
    write_index(folder, index)
    missing = [plan for plan in study.plans if not is_finished(folder, plan.id)]
    if not missing:
        return 0
    done, failures = 0, {}

    def show(underway: float = 0.0) -> None:
        doing = f"Training {len(missing)} runs"
        show_progress(doing, int(100 * (done + underway)), 100 * len(missing))

    if scheduler is None:
        results = run_locally(missing, workers or min(usable_cores(), 8), show)
    else:
        results = run_on_cluster(missing, scheduler)
    show()
    try:
        with closing(results):  # type: ignore[type-var]
            for plan, result in results:
                if (why := _store(folder, plan, result)) is not None:
                    failures[plan.id] = why
                done += 1
                show()
    finally:
        if failures:
            write_index(folder, replace(index, failures=failures))
    return done - len(failures)


def run_study(
    study: Study,
    folder: Path,
    workers: int | None = None,
    scheduler: str | None = None,
    tensorboard: bool = False,
) -> StudyOutcome:
    with _claimed(folder):
        trained = _train_missing(study, folder, workers, scheduler)
        return StudyOutcome(write_report(folder, tensorboard=tensorboard), trained)


def run_study_file(
    path: Path, folder: Path | None, workers: int | None, scheduler: str | None, tensorboard: bool
) -> StudyOutcome:
    study = read_study(path)
    if folder is None:
        raise InputError("A study needs a folder for its runs. Add --out DIR, or --dry-run.")
    if workers and scheduler is not None:
        raise InputError(
            "--workers counts local processes, and --scheduler uses a cluster's. Give one."
        )
    return run_study(study, folder, workers, scheduler, tensorboard)


def planned_runs(path: Path, folder: Path | None) -> list[PlannedRun]:
    """What `run_study_file` would find. Nothing is written."""
    plans = read_study(path).plans
    return [PlannedRun(p, folder is not None and is_finished(folder, p.id)) for p in plans]


def compare_agents(
    games: Sequence[str],
    agents: Sequence[str] | None,
    settings: Mapping[str, Any],
    budget: Mapping[str, int],
    seeds: int,
    *,
    command: str,
    folder: Path,
    workers: int | None,
) -> StudyOutcome:
    """`command` is what the report says to type to repeat it."""
    return run_study(line_up(games, agents, settings, budget, seeds, command), folder, workers)
