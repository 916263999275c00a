"""Carrying out one plan: train, score along the way, and give the run's record and files."""

import platform
import random
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..agents.catalog import TABULAR, algorithm_of
from ..agents.custom import keywords, stages
from ..agents.training import learn, read_seed
from ..core.progress import show_progress
from ..envs.api import environment_for
from ..envs.registry import find_game
from ..evaluation.api import exploitability
from ..evaluation.baselines import baseline_name, baselines, gain
from ..evaluation.diagnosis import diagnose
from ..evaluation.policy_maps import policy_map
from ..evaluation.result import Evaluation
from ..exact.policy_values import PolicyValues
from ..exact.problem import Problem
from ..policies.adapt import as_policy
from ..policies.base import NotExact, PolicyAdapter
from ..policies.view import View
from .plan import Plan, agent_name, divide_settings, library_versions, make_agent
from .store.checkpoints import checkpoint_files, describe_spaces
from .store.files import to_json, to_npz
from .store.run import RUN_FORMAT, CurvePoint, Run, check_free, save_run
from .task import make_task


@dataclass(frozen=True)
class Trial:
    """A finished run."""

    plan: Plan
    run: Run
    files: dict[str, bytes]  # all of its folder


class _Checkpoint(NamedTuple):
    steps: int
    policy: PolicyAdapter
    values: PolicyValues
    result: Evaluation


def _own_agent(plan: Plan, problem: Problem, watch: Callable[[int, Any], None]) -> None:
    assert plan.agent.code is not None
    train, settings = plan.agent.code.load(), dict(plan.agent.settings)
    steps, env = settings.pop("steps"), environment_for(problem)
    random.seed(plan.seed)
    np.random.seed(plan.seed)  # noqa: NPY002 - the user's code may draw from it
    if (torch := sys.modules.get("torch")) is not None:
        torch.manual_seed(plan.seed)
        torch.set_num_threads(1)
    env.reset(seed=plan.seed)
    env.action_space.seed(plan.seed)
    for stage in stages(
        train, env, keywords(train, {"steps": steps, "seed": plan.seed}, settings), steps
    ):
        watch(*stage)


def _learn(plan: Plan, problem: Problem, watch: Callable[[int, Any], None]) -> None:
    name, settings, rows = plan.agent.name, plan.agent.settings, len(problem.index)
    points = 20 if rows < 50_000 else 8 if rows < 200_000 else 4  # a point costs an evaluation
    if plan.agent.code is not None:
        _own_agent(plan, problem, watch)
    else:
        learn(problem, name, settings, plan.seed, points, watch)


def _train(plan: Plan, view: View) -> tuple[dict[int, CurvePoint], _Checkpoint]:
    """The exact learning curve, by steps, and the last policy."""
    curve: dict[int, CurvePoint] = {}
    latest: list[_Checkpoint] = []

    def watch(steps: int, model: Any) -> None:
        policy = as_policy(model, view, output=plan.agent.output)
        values = policy.evaluate()
        result = Evaluation(policy, values)
        exploited = exploitability(view.problem, model) if plan.agent.name == "self-play" else None
        curve[steps] = CurvePoint(steps, result.value, result.regret, exploited)
        latest[:] = [_Checkpoint(steps, policy, values, result)]
        show_progress("Training", steps, plan.agent.settings["steps"])

    _learn(plan, view.problem, watch)
    return curve, latest[0]


def _sampled_value(policy: PolicyAdapter) -> float | None:
    with suppress(NotExact):
        return policy.sampling().evaluate().value if policy.can_sample else None
    return None


def _trial(plan: Plan, problem: Problem) -> Trial:
    started, view = time.perf_counter(), View.of(problem)
    curve, (steps, policy, values, result) = _train(plan, view)
    named, constant = baselines(problem)
    untrained = curve[0].value if 0 in curve else None
    starts = named | ({} if untrained is None else {"untrained": untrained})
    baseline = baseline_name(problem, starts)

    picture, users_own = (
        policy_map(problem, values, result.is_upper_bound),
        plan.agent.code is not None,
    )
    choices = values.choices if users_own and problem.finite else None
    files = checkpoint_files(policy, choices) | {"picture.npz": to_npz(picture.arrays())}
    run = Run(
        format=RUN_FORMAT,
        id=plan.id,
        game=plan.task.name,
        settings=plan.task.settings,
        agent=plan.agent.name,
        algorithm=None if users_own else algorithm_of(plan.agent.name),
        agent_settings=plan.agent.settings,
        seed=plan.seed,
        versions=library_versions() | {"python": platform.python_version()},
        spaces=describe_spaces(view),
        exploration_rate=policy.exploration_rate,
        steps=steps,
        payoff=str(problem.game.payoff),
        value=result.value,
        optimal=result.optimal,
        regret=result.regret,
        error=max(result.error, problem.optimum.error),
        is_upper_bound=result.is_upper_bound,
        note=" ".join(filter(None, [view.note, policy.note])),
        output=plan.agent.output,
        forfeits=result.forfeits,
        scored=result.scored,
        greedy_value=result.value if result.scored == "greedy" else None,
        sampled_value=_sampled_value(policy),
        intervals={},
        cumulative_regret=None,
        sources={},
        exploitability=curve[steps].exploitability,
        untrained=untrained,
        baseline=baseline,
        gain=gain(result.value, starts[baseline], result.optimal),
        baselines=named,
        constant=constant,
        curve=tuple(curve.values()),
        diagnosis=diagnose(result, min(steps, 16_384) if problem.finite else 0),
        picture=picture.labels,
        files={name: len(content) for name, content in files.items()},
        seconds=time.perf_counter() - started,
    )
    return Trial(plan, run, files | {"run.json": to_json(run.document()).encode()})


def run_trial(plan: Plan, problem: Problem) -> Trial:
    if plan.agent.code is not None or plan.agent.name in TABULAR:
        return _trial(plan, problem)
    from ..agents.sb3 import lean_torch

    with lean_torch():
        return _trial(plan, problem)


def train_run(
    game: str,
    agent: str,
    settings: Mapping[str, Any],
    budget: Mapping[str, int],
    seed: int,
    folder: Path,
    overwrite: bool,
    output: str | None = None,
) -> Trial:
    """Train one agent and store the run. `settings` are the game's and the agent's."""
    entry = find_game(game)
    (own,), overrides = divide_settings(settings, [entry], [agent_name(agent)])
    task, problem = make_task(entry, own)
    problem.check_size()
    check_free(folder, overwrite)
    learner = make_agent(agent, task, problem, {**overrides, **budget}, output=output)
    plan = Plan(task, learner, read_seed(seed))
    trial = run_trial(plan, problem)
    save_run(folder, trial.files, overwrite)
    return trial
