"""Carrying out one plan: train, score along the way, and give the run's record and files."""

import platform
import random
import sys
import time
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..agents.catalog import CATALOG
from ..agents.custom import Stage, stages
from ..agents.training import learn, read_seed
from ..capture.training.missing_info import explaining_fast_copies
from ..core.progress import Scope, show_progress
from ..envs.registry import find_game
from ..envs.simulators.base import watched_by
from ..evaluation.baselines import baseline_name, baselines, gain
from ..evaluation.bounds import slack_of
from ..evaluation.brackets import bracket_of
from ..evaluation.policy_maps import policy_map
from ..evaluation.recording.meter import RegretMeter
from ..evaluation.seats.api import exploitability
from ..exact.problem import Problem
from ..policies.view import View
from .parsing import Settings
from .plan import Plan, agent_name, divide_settings, library_versions, make_agent
from .pruning import prune_if_behind
from .scoring import MeasuredValue, PolicyScorer, ScoredPolicy, as_score
from .store.files import digest_of, to_npz
from .store.models import describe_spaces, table_files
from .store.run import RUN_FILES, RUN_FORMAT, CurvePoint, Run, check_free, run_files, save_run
from .store.seats import with_first_seat
from .task import make_task


class _CurveRecorder:
    """The learning curve of a run, from scoring each policy that training gives.

    Attributes:
        last: the latest policy.
        steps: the steps after which it was given.
        notes: what a reader of the run must know.
    """

    last: ScoredPolicy
    steps: int

    def __init__(self, plan: Plan, view: View) -> None:
        self._plan, self._problem, self._scorer = plan, view.problem, PolicyScorer(plan, view)
        self.meter = RegretMeter(view.problem) if plan.scoring.cumulative_regret else None
        self.curve: dict[int, CurvePoint] = {}
        self.untrained: MeasuredValue | None = None
        self.notes: list[str] = []

    @watched_by(None)
    def __call__(self, steps: int, model: object) -> None:
        """Record a built-in agent's model."""
        self._record(steps, self._scorer(model), {})

    @watched_by(None)
    def record_stage(self, stage: Stage) -> None:
        """Record what a user's agent has yielded or returned."""
        try:
            found = self._scorer(stage.policy)
        except Exception as error:
            if not stage.is_afterword:
                raise
            why = str(error).partition(". ")[0][:200]
            self.notes += [f"Its last yield is scored, as what it then returned cannot be ({why})."]
            return
        found.snapshot()
        is_old = stage.is_afterword and found.score == self.last.score
        self._record(self.steps if is_old else stage.steps, found, stage.metrics)

    def _record(self, steps: int, found: ScoredPolicy, metrics: Mapping[str, float | None]) -> None:
        plan, problem, model = self._plan, self._problem, found.policy.source
        self.last, self.steps = found, steps
        (value, interval), spec = found.score, plan.agent.built_in
        self.untrained = found.score if steps == 0 else self.untrained
        earlier = self.curve[steps].metrics if steps in self.curve else {}
        self.curve[steps] = CurvePoint(
            steps,
            value,
            found.bracket.high - value,
            exploitability(problem, model) if spec and spec.plays_both_seats else None,
            interval.low if interval else None,
            interval.high if interval else None,
            self.meter.so_far if self.meter else None,
            earlier | dict(metrics),
        )
        show_progress("Training", steps, plan.agent.steps, Scope.TRAINING)
        prune_if_behind(plan.median_regrets, list(self.curve.values()), plan.agent.steps)

    def finish_meter(self) -> str:
        """Drop a cumulative regret that saw no step, and return what a reader of it must know."""
        if self.meter is None or self.meter.calls >= self.steps:
            return ""
        if self.meter.steps:
            return (
                f"Its cumulative regret is of the {self.meter.steps:,} steps that it took in this "
                "game's environments, in its own process."
            )
        self.curve = {k: replace(p, cumulative_regret=None) for k, p in self.curve.items()}
        return "It has no cumulative regret: it took no step in this game, in its own process."


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - the user's code may draw from it
    if (torch := sys.modules.get("torch")) is not None:
        torch.manual_seed(seed)
        torch.set_num_threads(1)


def fresh_problem(plan: Plan) -> Problem:
    """Run the user's modules anew, under the run's seed, and make the game from them."""
    for code in plan.codes:
        code.imported()  # which imports torch, if it is to be seeded
    for code in plan.codes:
        code.forget()
    _seed_globals(plan.seed)  # for a network that a shared file makes as it loads
    if plan.shares_modules:
        for code in plan.codes:
            code.imported()
    return plan.task.make_problem()


def _train_users_agent(plan: Plan, problem: Problem, recorder: _CurveRecorder) -> None:
    code, settings = plan.agent.code, dict(plan.agent.settings)
    assert code is not None
    code.load()  # which imports torch, if it is to be seeded
    if not plan.shares_modules:  # else they were run anew with the game, whose classes must stay
        code.forget()
        _seed_globals(plan.seed)  # for a network that the file makes as it loads
    train, steps, env = code.load(), settings.pop("steps"), plan.task.environment(problem)
    _seed_globals(plan.seed)
    training = stages(train, env, steps, plan.seed, settings)
    with explaining_fast_copies(problem), code.importable(), closing(training):
        for stage in training:
            recorder.record_stage(stage)
    if "seed" in settings:
        recorder.notes += [f"It was passed its own setting seed={settings['seed']}, not the run's."]
    if recorder.last.has_changed:
        recorder.notes += ["It trained on after its last yield. That yield is scored and stored."]


def _train(plan: Plan, view: View) -> _CurveRecorder:
    recorder, rows = _CurveRecorder(plan, view), len(view.problem.index)
    points = 20 if rows < 50_000 else 8 if rows < 200_000 else 4  # a point costs an evaluation
    points = plan.scoring.points or points
    with watched_by(recorder.meter) if recorder.meter else nullcontext():
        if plan.agent.code is not None:
            _train_users_agent(plan, view.problem, recorder)
        else:
            learn(view.problem, plan.agent.name, plan.agent.settings, plan.seed, points, recorder)
    return recorder


def _trial(plan: Plan, problem: Problem) -> tuple[Run, dict[str, bytes]]:
    bracket_of(view := View.of(problem))  # its search is made once, and is no run's own time
    started = time.perf_counter()
    recorder, spec = _train(plan, view), plan.agent.built_in
    last, steps, about_meter = recorder.last, recorder.steps, recorder.finish_meter()
    value, (greedy, sampled) = last.score.value, last.greedy_and_sampled
    untrained, (named, constant) = recorder.untrained, baselines(problem)
    named = {name: as_score(each) for name, each in named.items()}
    scores = {"value": last.score, "greedy_value": greedy, "sampled_value": sampled}
    scores |= {"untrained": untrained}
    starts = named | ({} if untrained is None else {"untrained": untrained.value})
    baseline = baseline_name(problem, starts)

    best = last.bracket
    picture = policy_map(problem, last.values, best.rows_know_more)
    files = last.files | table_files(last.policy, None if spec else last.table)
    files["picture.npz"] = to_npz(picture.arrays())
    sources = {"game": plan.task.code, "agent": plan.agent.code}
    run = Run(
        format=RUN_FORMAT,
        id=plan.id,
        game=plan.task.name,
        settings=plan.task.settings,
        agent=plan.agent.name,
        algorithm=spec.algorithm if spec else None,
        agent_settings=plan.agent.defaults | plan.agent.settings,
        seed=plan.seed,
        versions=library_versions() | {"python": platform.python_version()},
        sources={whose: code.digest for whose, code in sources.items() if code is not None},
        imports={},
        spaces=describe_spaces(view),
        exploration_rate=last.policy.exploration_rate,
        steps=steps,
        criterion=problem.criterion,
        payoff=problem.payoff,
        value=value,
        optimal=best.high,
        optimal_at_least=best.low if best.is_open and best.low > -np.inf else None,
        regret=best.high - value,
        error=max(last.error, problem.optimum.error, slack_of(best)),
        is_upper_bound=best.is_open,
        note=" ".join(filter(None, [last.note, *recorder.notes, about_meter])),
        old_defaults=(),
        output=plan.agent.output,
        forfeits=last.forfeits,
        scored=last.policy.scored,
        greedy_value=greedy and greedy.value,
        sampled_value=sampled and sampled.value,
        intervals={name: each.interval for name, each in scores.items() if each and each.interval},
        cumulative_regret=recorder.curve[steps].cumulative_regret,
        metered_steps=recorder.meter.steps if recorder.meter else None,
        exploitability=recorder.curve[steps].exploitability,
        untrained=untrained and untrained.value,
        baseline=baseline,
        gain=gain(value, starts[baseline], best.high),
        baselines=named,
        constant=replace(constant, value=as_score(constant.value)),
        curve=tuple(recorder.curve.values()),
        diagnosis=last.diagnosis(steps),
        picture=picture.labels,
        files={name: len(content) for name, content in files.items()},
        digests={name: digest_of(content) for name, content in files.items()},
        seconds=time.perf_counter() - started,
    )
    return run, files


def run_trial(plan: Plan, problem: Problem) -> tuple[Run, dict[str, bytes]]:
    """Train and score an agent. Return its record, and the files of its model and its picture."""
    if plan.agent.built_in is None or plan.agent.built_in.is_tabular:
        return _trial(plan, problem)
    from ..agents.sb3 import single_threaded_torch

    with single_threaded_torch():
        return _trial(plan, problem)


def train_run(
    game: str,
    agent: str,
    settings: Settings,
    budget: Settings,
    seed: int,
    folder: Path,
    overwrite: bool,
    output: str | None,
) -> tuple[Plan, Run]:
    """Train one agent and store the run. `settings` are the game's and the agent's."""
    entry, agent = find_game(game), agent_name(agent)
    if agent in CATALOG and CATALOG[agent].plays_both_seats:
        settings = with_first_seat(entry.game, {}) | settings
    (own,), overrides = divide_settings(settings, [entry], [agent])
    task, problem = make_task(entry, own)
    problem.check_size()
    is_table = agent in CATALOG and CATALOG[agent].is_tabular
    check_free(folder, overwrite, ("model.npz", "picture.npz") if is_table else RUN_FILES)
    learner = make_agent(agent, task, problem, overrides | budget, output=output)
    plan = Plan(task, learner, read_seed(seed))
    run, arrays = run_trial(plan, fresh_problem(plan) if plan.shares_modules else problem)
    save_run(folder, run_files(run, arrays), overwrite)
    return plan, run
