"""Run every search of a study file, then its winners on the study's own seeds."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...core.checks import InputError, flag, whole
from ...core.progress import notice, show_progress
from ..executors.base import Executor
from ..executors.dispatch import executor_for
from ..plan import Plan
from ..reports.comparison import Score, grouped, summarise
from ..reports.export import rows_of
from ..reports.study_report import REPORT_FILES
from ..runner import StudyOutcome, complete
from ..store.files import to_json, write_file
from ..store.results import StoredRun, finished_run
from ..store.searches import SearchRecord, read_searches
from ..study import Pairing, StudyFile, read_study
from ..study_folder import LOCK, check_is_ours, claimed, list_runs, store
from ..study_values import MAX_BYTES, MAX_RUNS, at, value
from .best_file import best_file, labels_of
from .search import Budget, SettingsSearch
from .space import Space, corner, read_space
from .storage import STORAGE, opened_storage

FIRST_TUNING_SEED = MAX_RUNS  # above any that a count of seeds gives


@dataclass(frozen=True)
class Winner:
    """With its runs on the study's own seeds, which are the result."""

    search: SearchRecord
    game: str
    agent: str
    settings: dict[str, Any]  # the fixed, the swept and the searched
    runs: list[StoredRun]

    @property
    def regret(self) -> Score | None:
        """As the report gives it."""
        return summarise(grouped(rows_of(self.runs)), "regret")


@dataclass(frozen=True)
class Tuning:
    searches: list[SearchRecord]
    winners: list[Winner]
    outcome: StudyOutcome | None  # None if no trial was completed


def _budget(file: StudyFile) -> Budget:
    top = {
        name: value(name, file.top[name])
        for name in ("trials", "tuning_seeds", "prune")
        if name in file.top
    }
    if not any("search" in agent.keys for agent in file.agents):
        raise InputError(
            "No agent has a search. Add one, such as search = { learning_rate = { low = 1e-4, "
            "high = 1e-2, log = true } }, or use `exactgym run`."
        )
    if "trials" not in top:
        raise InputError(
            "It does not say how many trials a search gets. Add trials = 30 at the top."
        )
    lists = [seeds for seeds in map(file.seeds_of, file.agents) if isinstance(seeds, list)]
    taken = {seed for seeds in lists for seed in seeds}
    free = (seed for seed in count(FIRST_TUNING_SEED) if seed not in taken)
    seeds = tuple(islice(free, whole("tuning_seeds", top.get("tuning_seeds", 1), 1, 1000)))
    trials = whole("trials", top["trials"], 1, MAX_RUNS)
    if (runs := file.search_count * trials * len(seeds)) > MAX_RUNS:
        raise InputError(
            f"Its searches have {runs:,} runs, which is over {MAX_RUNS:,}. Use fewer trials or "
            "tuning seeds, or sweep fewer values."
        )
    return Budget(trials, seeds, flag("prune", top.get("prune", True)))


class _Entry(NamedTuple):
    pairing: Pairing
    space: Space  # empty for an agent that is not tuned
    labels: tuple[str, str]


def _entries(file: StudyFile) -> list[_Entry]:
    entries = []
    for pairing in file.pairings():
        with at(pairing.place):
            space = read_space(pairing) if "search" in pairing.section.keys else {}
            labels = labels_of(file, pairing, pairing.agent(corner(space)))
        entries.append(_Entry(pairing, space, labels))
    counts = Counter(entry.labels for entry in entries)
    for entry in entries:
        if entry.space and counts[entry.labels] > 1:
            raise InputError(
                f"Two entries are both called {entry.labels[1]!r} on {entry.labels[0]}. Give each "
                "its own label."
            )
    return entries


def _run_trials(
    searches: Sequence[SettingsSearch], trials: int, folder: Path, executor: Executor
) -> None:
    running: set[str] = set()
    completed = {plan.id: plan for search in searches for plan in search.plans()}
    damaged = [plan for plan in completed.values() if finished_run(folder, plan.id) is None]

    def feed() -> Plan | None:
        if damaged:
            running.add(damaged[-1].id)
            return damaged.pop()
        for search in searches:
            while (plan := search.next()) is not None:
                if plan.id not in running:
                    running.add(plan.id)
                    return plan
        return None

    def show(underway: float = 0.0) -> None:
        total, done = trials * len(searches), sum(search.done for search in searches)
        show_progress(f"Tuning with {total:,} trials", done, total)

    show()
    with closing(executor.train(feed, show)) as results:
        for plan, result in results:
            ending = store(folder, plan, result) if isinstance(result, dict) else result
            running.remove(plan.id)
            for search in searches:
                search.tell(plan, ending)
            show()
    completed = {plan.id: plan for search in searches for plan in search.plans()}
    list_runs(folder, list(completed.values()), "Tuning trials, which are no results", None, "")


def _won(record: SearchRecord) -> dict[str, Any]:
    return next(trial.settings for trial in record.trials if trial.number == record.best)


def _write_best(path: Path, text: str) -> None:
    """One that is not as it would be written is kept, since it may have been edited."""
    if path.exists() and path.read_bytes() != text.encode():
        spare = (path.with_name(f"best.earlier-{n}.toml") for n in count(1))
        kept = path.rename(next(each for each in spare if not each.exists()))
        notice(f"The {path.name} that was there is now {kept}.")
    write_file(path, text)


def _winner(entry: _Entry, record: SearchRecord, outcome: StudyOutcome) -> Winner:
    """Its runs are found by their settings: an agent that was not tuned may have the same."""
    pairing, won = entry.pairing, _won(record)
    agent = pairing.agent(won)
    is_its = to_json([agent.defaults | agent.settings, agent.code and agent.code.digest])
    runs = [
        each
        for each in outcome.report.study.runs
        if (each.entry.game_label, each.entry.agent_label) == entry.labels
        or (
            each.entry.game_label == record.game
            and each.run.agent == agent.name
            and each.run.seed in pairing.seeds
            and to_json([each.run.agent_settings, each.run.sources.get("agent")]) == is_its
        )
    ]
    settings = pairing.section.fixed | pairing.case | won
    return Winner(record, pairing.game.task.name, agent.name, settings, runs)


def planned_searches(path: Path) -> tuple[Budget, list[tuple[str, str, Space]]]:
    """What `tune_study_file` would search, by the labels of game and agent. Nothing is written."""
    file = StudyFile(path)
    with at(str(path)):
        return _budget(file), [(*each.labels, each.space) for each in _entries(file) if each.space]


def tune_study_file(
    path: Path, folder: Path, workers: int | None, scheduler: str | None, tensorboard: bool
) -> Tuning:
    file, best, trials = StudyFile(path), folder / "best.toml", folder / "trials"
    with at(str(path)):
        budget, entries = _budget(file), _entries(file)
        widest = best_file(file, [(e.pairing, corner(e.space)) for e in entries], folder)
        if len(widest.encode()) > MAX_BYTES / 2:  # the winners' numbers may have more digits
            raise InputError(
                f"Its {len(entries):,} pairs of a game and an agent are too many for best.toml, "
                f"which may have {MAX_BYTES:,} bytes. Sweep fewer values."
            )
    if path.resolve() == best.resolve():
        raise InputError(f"{path} is where the winner is written. Give the study another name.")
    was_begun = (folder / STORAGE).exists() and (folder / LOCK).exists()
    is_a_search = was_begun or any(trials.glob("runs/*/run.json"))
    if not is_a_search:
        check_is_ours(trials, ())
        if read_searches(folder) is None:
            raise InputError(
                f"{folder} is not a search but has a search.json. Choose another --out."
            )
    written = REPORT_FILES if is_a_search else (*REPORT_FILES, best.name, STORAGE)
    with closing(executor_for(workers, scheduler)) as executor, claimed(folder, written):
        with opened_storage(folder) as storage:
            searches = {
                entry.labels: SettingsSearch(entry.pairing, entry.space, budget, storage, trials)
                for entry in entries
                if entry.space
            }
            _run_trials(list(searches.values()), budget.trials, trials, executor)
            records = {labels: search.record(*labels) for labels, search in searches.items()}
        won = {labels: _won(each) for labels, each in records.items() if each.best is not None}
        if not won:
            return Tuning(list(records.values()), [], None)
        chosen = [
            (e.pairing, won.get(e.labels, {})) for e in entries if e.labels in won or not e.space
        ]
        _write_best(best, best_file(file, chosen, folder))
        outcome = complete(read_study(best), folder, executor, tensorboard, list(records.values()))
    winners = [_winner(e, records[e.labels], outcome) for e in entries if e.labels in won]
    return Tuning(list(records.values()), winners, outcome)
