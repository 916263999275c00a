"""The one runner: train whatever a study's folder still lacks, and report on it."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.checks import InputError
from ..core.progress import notice, show_progress
from .executors.base import Executor
from .executors.dispatch import executor_for
from .line_up import line_up
from .plan import Plan
from .reports.study_report import REPORT_FILES, Report, write_report
from .schedule import NOT_TRIED, Schedule
from .store.files import put_aside
from .store.index import StudyIndex, write_index
from .store.searches import SearchRecord, read_searches, write_searches
from .study import Study, read_study
from .study_folder import (
    claimed,
    is_finished,
    list_runs,
    listed_before,
    put_aside_outdated,
    store,
    unlisted_runs,
)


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


def _train_missing(
    study: Study, folder: Path, executor: Executor, index: StudyIndex, tried: set[str]
) -> int:
    """Return how many finished. `tried` has the ids of the runs that failed last time."""
    missing: list[Plan] = []
    finished: list[Plan] = []
    for plan in study.plans:
        (finished if is_finished(folder, plan) else missing).append(plan)
    if not missing:
        return 0
    put_aside_outdated(folder, missing)
    schedule, failures, trained = Schedule(missing, finished, tried), dict[str, str](), 0

    def show(underway: float = 0.0) -> None:
        doing = f"Training {len(missing):,} run{'s' * (len(missing) > 1)}"
        show_progress(doing, int(100 * (trained + len(failures) + underway)), 100 * len(missing))

    show()
    try:
        with closing(executor.train(schedule.next, show)) as results:
            for plan, result in results:
                why = store(folder, plan, result) if isinstance(result, dict) else str(result)
                failures |= {} if why is None else {plan.id: why}
                failures |= {each.id: NOT_TRIED for each in schedule.tell(plan, why)}
                trained += why is None
                show()
    finally:
        if failures:
            write_index(folder, replace(index, failures=failures))
    return trained


def complete(
    study: Study,
    folder: Path,
    executor: Executor,
    tensorboard: bool,
    searches: Sequence[SearchRecord] = (),
) -> StudyOutcome:
    """Run a study in a folder that is claimed. `searches` are those that chose its settings."""
    failures = before.failures if (before := listed_before(folder)) else {}
    index = list_runs(folder, study.plans, study.title, study.regret, study.source)
    if searches:
        if read_searches(folder) is None:
            kept = put_aside(folder / "search.json", "damaged")
            notice(f"search.json could not be read, so it is rebuilt. The old one is now {kept}.")
        write_searches(folder, searches)
    tried = {key for key, why in failures.items() if why != NOT_TRIED}
    trained = _train_missing(study, folder, executor, index, tried)
    return StudyOutcome(write_report(folder, None, tensorboard, executor.share), trained)


def run_study(
    study: Study,
    folder: Path,
    workers: int | None = None,
    scheduler: str | None = None,
    tensorboard: bool = False,
) -> StudyOutcome:
    with closing(executor_for(workers, scheduler)) as executor, claimed(folder, REPORT_FILES):
        return complete(study, folder, executor, tensorboard)


def run_study_file(
    path: Path, folder: Path | None, workers: int | None, scheduler: str | None, tensorboard: bool
) -> StudyOutcome:
    study = read_study(path)
    if folder is None:
        raise InputError("A study needs a folder for its runs. Add --out DIR, or --dry-run.")
    return run_study(study, folder, workers, scheduler, tensorboard)


def planned_runs(path: Path, folder: Path | None) -> list[PlannedRun]:
    """What `run_study_file` would find. Nothing is written."""
    plans = read_study(path).plans
    if folder is None:
        return [PlannedRun(plan, False) for plan in plans]
    if words := unlisted_runs(folder, listed_before(folder), plans):
        notice(words)
    return [PlannedRun(plan, is_finished(folder, plan)) for plan in plans]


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
