"""Carrying out one plan: train, score along the way, and return the run's files."""

import platform
import random
import sys
import time
from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np

from ..agents.catalog import TABULAR, algorithm_of
from ..agents.custom import keywords, stages
from ..agents.tabular import TabularModel
from ..agents.training import learn
from ..core.limits import progress
from ..envs.single import GameEnv
from ..evaluation.api import exploitability, score
from ..evaluation.baselines import gain, yardsticks
from ..evaluation.diagnosis import diagnose
from ..evaluation.policy_maps import picture_of
from ..evaluation.result import Evaluation
from ..exact.problem import Problem
from ..policies.functions import describe_space, is_network
from ..policies.view import View
from .plan import Plan, library_versions
from .store.files import to_json
from .store.run import FORMAT


def _own_agent(plan: Plan, problem: Problem, watch: Callable[[int, Any], None]) -> None:
    assert plan.agent.code is not None
    train, settings = plan.agent.code.load(), dict(plan.agent.settings)
    steps, env = settings.pop("steps"), GameEnv(problem)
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
    name, settings, rows = plan.agent.name, plan.agent.settings, problem.states.shape[1]
    points = 20 if rows < 50_000 else 8 if rows < 200_000 else 4  # a point costs an evaluation
    if plan.agent.code is not None:
        _own_agent(plan, problem, watch)
    else:
        learn(problem, name, settings, plan.seed, points, watch)


def _npz(**arrays: Any) -> bytes:
    buffer = BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _model_files(plan: Plan, problem: Problem, model: Any, result: Evaluation) -> dict[str, bytes]:
    files = {}
    if is_network(model) and hasattr(model, "learn"):
        buffer = BytesIO()
        model.save(buffer)
        files["model.zip"] = buffer.getvalue()
    if isinstance(model, TabularModel):
        files["model.npz"] = _npz(
            observations=problem.observations, q=model.q.astype(np.float32), actions=model.actions
        )
    elif plan.agent.code is not None and problem.finite:  # what it does needs none of its code
        files["model.npz"] = _npz(observations=problem.observations, actions=result._play.choices)
    return files


def train(plan: Plan, problem: Problem) -> dict[str, bytes]:
    """The files of the finished run, by name."""
    if plan.agent.code is not None or plan.agent.name in TABULAR:
        return _train(plan, problem)
    from ..agents.sb3 import lean_torch

    with lean_torch():
        return _train(plan, problem)


def _train(plan: Plan, problem: Problem) -> dict[str, bytes]:
    started, view = time.perf_counter(), View.of(problem)
    curve: dict[int, dict[str, float]] = {}
    latest: list[Any] = []

    def watch(steps: int, model: Any) -> None:
        result = score(view, model)
        curve[steps] = {"steps": steps, "value": result.value, "regret": result.regret}
        if plan.agent.name == "self-play":
            curve[steps]["exploitability"] = exploitability(problem, model)
        latest[:] = steps, model, result
        progress.get()("Training", steps, plan.agent.settings["steps"])

    _learn(plan, problem, watch)
    steps, model, result = latest
    has_dice = is_network(model) and not getattr(model, "use_sde", False)
    marks, untrained = yardsticks(problem), curve[0]["value"] if 0 in curve else None
    starts = marks.named | ({} if untrained is None else {"untrained": untrained})
    baseline = problem.game.baseline if problem.game.baseline in starts else "random"
    picture = picture_of(result._play)
    files = _model_files(plan, problem, model, result) | {"picture.npz": _npz(**picture.arrays)}
    record = {
        "format": FORMAT,
        "id": plan.id,
        "game": plan.task.name,
        "settings": plan.task.settings,
        "agent": plan.agent.name,
        "algorithm": None if plan.agent.code else algorithm_of(plan.agent.name),
        "agent_settings": plan.agent.settings,
        "seed": plan.seed,
        "versions": library_versions() | {"python": platform.python_version()},
        "spaces": [describe_space(view.observation_space), describe_space(view.action_space)],
        "exploration_rate": getattr(model, "exploration_rate", None),
        "steps": steps,
        "payoff": problem.game.payoff,
        "value": result.value,
        "optimal": result.optimal,
        "regret": result.regret,
        "error": max(result.error, problem.optimum.error),
        "scored": result.scored,
        "sampled_value": score(view, model, deterministic=False).value if has_dice else None,
        "exploitability": curve[steps].get("exploitability"),
        "untrained": untrained,
        "baseline": baseline,
        "gain": gain(result.value, starts[baseline], result.optimal),
        "baselines": marks.named,
        "constant": marks.constant,
        "curve": list(curve.values()),
        "diagnosis": diagnose(result, min(steps, 16_384) if problem.finite else 0),
        "picture": picture.labels,
        "files": {name: len(content) for name, content in files.items()},
        "seconds": time.perf_counter() - started,
    }
    return files | {"run.json": to_json(record).encode()}
