"""The search for one agent's settings on one game. All its state is in Optuna's storage and in
the trials' run folders, so it goes on from wherever it was stopped."""

import hashlib
import math
import statistics
import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from ...core.checks import InputError
from ...core.progress import notice
from ..plan import Plan
from ..pruning import Pruned, bar_from, part_of
from ..schedule import PROBES
from ..store.results import finished_run
from ..store.run import CurvePoint
from ..store.searches import SearchRecord, TrialRecord
from ..study import Pairing
from ..study_folder import is_finished, put_aside_outdated
from .space import Space, corner

FEWEST_FOR_IMPORTANCE = 5
_STATES: dict[TrialState, Any] = {
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}


@dataclass(frozen=True)
class Budget:
    trials: int
    seeds: tuple[int, ...]  # every trial has the same, so that luck does not tell them apart
    prunes: bool


@dataclass(frozen=True)
class _Open:
    """A trial that is under way."""

    trial: optuna.Trial
    settings: dict[str, Any]
    plans: list[Plan]  # one for each tuning seed, trained in turn


def _record(trial: FrozenTrial) -> TrialRecord:
    kept = trial.user_attrs
    ends = kept.get("interval")
    return TrialRecord(
        trial.number,
        kept["settings"],
        _STATES[trial.state],
        kept.get("regret"),
        kept["steps"],
        tuple(kept["runs"]),
        kept.get("error", ""),
        ends and tuple(ends),
    )


def _regret(points: Sequence[CurvePoint]) -> dict[str, Any]:
    """The mean of these points', with its interval if any is an estimate."""
    found: dict[str, Any] = {"regret": statistics.fmean(point.regret for point in points)}
    if any(point.low is not None for point in points):
        below = statistics.fmean(0 if p.high is None else p.high - p.value for p in points)
        above = statistics.fmean(0 if p.low is None else p.value - p.low for p in points)
        found["interval"] = found["regret"] - below, found["regret"] + above
    return found


def _importances(trials: Sequence[FrozenTrial], records: Sequence[TrialRecord]) -> dict[str, float]:
    """PED-ANOVA compares the best trials with all. Pruned ones count, as worse than the others."""
    ranked = sorted(
        (pair for pair in zip(records, trials, strict=True) if pair[0].state != "failed"),
        key=lambda pair: (pair[0].state == "pruned", pair[0].regret),
    )
    if len(ranked) < FEWEST_FOR_IMPORTANCE or len({record.regret for record, _ in ranked}) < 2:
        return {}
    study, ranks = optuna.create_study(), dict[Any, int]()
    for record, trial in ranked:
        rank = ranks.setdefault((record.state, record.regret), len(ranks))
        known = {"params": trial.params, "distributions": trial.distributions}
        study.add_trial(optuna.trial.create_trial(value=rank, **known))  # type: ignore[arg-type]
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}


class SettingsSearch:
    def __init__(
        self, pairing: Pairing, space: Space, budget: Budget, storage: Any, folder: Path
    ) -> None:
        self.pairing, self._space, self._budget, self._folder = pairing, space, budget, folder
        self._study = self._current_study(storage)
        study_id, trials = (
            storage.get_study_id_from_name(self._study.study_name),
            self._study.trials,
        )
        self._interrupted = deque(
            optuna.Trial(self._study, storage.get_trial_id_from_study_id_trial_number(study_id, n))
            for n in (trial.number for trial in trials if trial.state is TrialState.RUNNING)
        )
        self._ended = [_record(trial) for trial in trials if trial.state.is_finished()]
        # Trials that failed before this call are drawn anew, as failed runs are retried.
        self._asked = self._done = sum(record.state != "failed" for record in self._ended)
        self._errors: list[str] = []
        self._open: list[_Open] = []
        self._queue: deque[Plan] = deque()
        self._rivals: dict[str, tuple[Sequence[CurvePoint], int]] = {}

    def _name(self) -> str:
        """A change to anything that decides a trial's result starts another search."""
        ids = [plan.id for plan in self._plans(corner(self._space))]
        digest = hashlib.sha256(repr([ids, sorted(self._space.items())]).encode()).hexdigest()[:12]
        return f"{self.pairing.section.keys['name']} on {self.pairing.game.task.name}, {digest}"

    def _current_study(self, storage: Any) -> optuna.Study:
        """The first of this name whose trials imported nothing that has since been edited."""
        name, (plan, *_) = self._name(), self._plans(corner(self._space))
        for edits in count():
            study = optuna.create_study(
                storage=storage,
                study_name=f"{name}, edit {edits}" if edits else name,
                direction="minimize",
                load_if_exists=True,
            )
            imported = (trial.user_attrs.get("imports", {}) for trial in study.trials)
            if all(plan.import_digests(each) == each for each in imported):
                break
        return study

    def _plans(self, settings: dict[str, Any]) -> list[Plan]:
        return self.pairing.plans(self.pairing.agent(settings), self._budget.seeds)

    @property
    def done(self) -> int:
        return self._budget.trials if self._is_hopeless else min(self._done, self._budget.trials)

    @property
    def _is_hopeless(self) -> bool:
        first = self._errors[:PROBES]
        all_failed = all(record.state == "failed" for record in self._ended)
        return all_failed and len(first) == PROBES and len(set(first)) == 1

    def _ask(self) -> None:
        self._asked += 1
        trial = self._interrupted.popleft() if self._interrupted else self._study.ask()
        # Seeded by the trial, so that a search that was interrupted does not draw its start again.
        random_trials = min(max(self._budget.trials // 4, 5), 10)
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=random_trials, seed=trial.number
        )
        settings = {name: each.suggest(trial, name) for name, each in self._space.items()}
        try:
            opened = _Open(trial, settings, self._plans(settings))
        except InputError as error:  # settings that are sound alone, and not together
            self._close(_Open(trial, settings, []), str(error))
            return
        self._open.append(opened)
        self._advance(opened)

    def _bar(self) -> tuple[float, ...]:
        for record in self._ended if self._budget.prunes else ():
            first = record.runs[0] if record.state == "complete" else None
            if first and first not in self._rivals and (run := finished_run(self._folder, first)):
                self._rivals[first] = run.curve, run.agent_settings["steps"]
        return bar_from(list(self._rivals.values()))

    def _unfinished(self, opened: _Open) -> Plan | None:
        return next((p for p in opened.plans if not is_finished(self._folder, p)), None)

    def _advance(self, opened: _Open) -> None:
        """Queue its next run, or close it. Only the first is held to the bar."""
        if (plan := self._unfinished(opened)) is None:
            self._close(opened, None)
        else:
            put_aside_outdated(self._folder, [plan])
            self._queue.append(replace(plan, bar=self._bar()) if plan is opened.plans[0] else plan)

    def _close(self, opened: _Open, ending: Pruned | str | None) -> None:
        trial, found = opened.trial, (finished_run(self._folder, p.id) for p in opened.plans)
        runs = [run for run in found if run is not None]
        kept: dict[str, Any] = {"settings": opened.settings, "runs": [run.id for run in runs]}
        kept["imports"] = {path: digest for run in runs for path, digest in run.imports.items()}
        kept["steps"] = sum(run.steps for run in runs)
        if ending is None:
            kept |= _regret([run.curve[-1] for run in runs])
        elif isinstance(ending, Pruned):
            point, budget = ending.point, opened.plans[0].agent.settings["steps"]
            kept |= _regret([point]) | {"steps": point.steps}
            trial.report(point.regret, part_of(point.steps, budget))
        else:
            kept["error"] = ending
            self._errors.append(ending)
        for name, each in kept.items():
            trial.set_user_attr(name, each)
        if ending is None:
            ended = self._study.tell(trial, kept["regret"])
        else:
            state = TrialState.PRUNED if isinstance(ending, Pruned) else TrialState.FAIL
            ended = self._study.tell(trial, state=state)
        self._ended.append(_record(ended))
        self._open = [each for each in self._open if each is not opened]
        self._done += 1

    def next(self) -> Plan | None:
        while not self._queue and self._asked < self._budget.trials and not self._is_hopeless:
            self._ask()
        return self._queue.popleft() if self._queue else None

    def tell(self, plan: Plan, ending: Pruned | str | None) -> None:
        """How a run ended; None if it is stored. Two trials with the same settings share it."""
        self._queue = deque(each for each in self._queue if each.id != plan.id)
        for opened in [each for each in self._open if plan.id in {p.id for p in each.plans}]:
            self._advance(opened) if ending is None else self._close(opened, ending)

    def plans(self) -> list[Plan]:
        """Of the trials that were completed."""
        complete = (record for record in self._ended if record.state == "complete")
        return [plan for record in complete for plan in self._plans(record.settings)]

    def record(self, game: str, agent: str) -> SearchRecord:
        trials = [trial for trial in self._study.trials if trial.state.is_finished()]
        records, pairing = tuple(map(_record, trials)), self.pairing
        complete = [record for record in records if record.state == "complete"]
        best = min(complete, key=lambda r: math.inf if r.regret is None else r.regret, default=None)
        for error in dict.fromkeys(self._errors):
            times = self._errors.count(error)
            notice(f"Failed: {times} trial{'s' * (times > 1)} of {pairing.place}: {error}")
        if self._is_hopeless:
            notice(f"Its first {PROBES} trials all failed alike, so no more were tried.")
        return SearchRecord(
            game,
            agent,
            tuple(name for name, each in self._space.items() if getattr(each, "log", False)),
            self._budget.seeds,
            records,
            best.number if best else None,
            _importances(trials, records),
        )
