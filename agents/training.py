"""Training any built-in agent."""

from collections.abc import Callable, Mapping
from typing import Any

from ..capture.door import named_problem, view_of
from ..core.checks import InputError, one_of, whole
from ..envs.registry import built_in_name
from ..exact.problem import Problem
from .catalog import AGENTS, TABULAR, algorithm_of, settings_for
from .model_based import learn_model
from .tabular import learn_table


def read_seed(value: Any) -> int:
    return whole("seed", value, 0, 2**32 - 1)


def learn(
    problem: Problem,
    agent: str,
    settings: Mapping[str, Any],
    seed: int,
    points: int,
    watch: Callable[[int, Any], None],
    callback: Any = None,
) -> Any:
    """`watch` is shown the steps and the model before, about `points` times during, and after."""
    if agent not in TABULAR:
        from .sb3 import learn_network

        return learn_network(problem, algorithm_of(agent), settings, seed, points, watch, callback)
    tabular = problem.unlimited.tabular  # `settings` hold its time limit
    assert tabular
    if agent == "model-based":
        stages = learn_model(tabular, settings, seed, points)
    else:
        stages = learn_table(tabular, agent, settings, seed, points)
    for steps, model in stages:
        watch(steps, model)
    return model


def train(env: Any, agent: str, *, seed: int = 0, callback: Any = None, **settings: Any) -> Any:
    """Train a built-in agent on `env`'s game, through the batched simulator, and return the model.

    Args:
        env: as for `solve`, without wrappers that change observations or actions.
        agent: a name from `exactgym list`, such as "ppo" or "q-learning".
        callback: as SB3's `learn` takes one. A tabular agent takes only an `ExactCallback`.
        settings: changes to the agent's ready settings, such as `steps=1_000_000`.
    """
    view, agent = view_of(env), one_of("agent", agent, AGENTS)
    if view.wrappers:
        raise InputError(
            f"The batched simulator cannot apply {', '.join(view.wrappers)}. Remove the wrappers, "
            "or train on this environment with Stable-Baselines3 directly."
        )
    problem = view.problem
    if view.mask and algorithm_of(agent) == "maskable-ppo" and problem.grid is None:
        problem = named_problem(env, {})  # with the environment's own masks in it
    # Our games' settings are tuned to their own rewards.
    name = built_in_name(problem.game) if problem.root is problem.bare else None
    ready = settings_for(agent, name or "this game", problem, settings)
    if callback is None or agent not in TABULAR:
        return learn(problem, agent, ready, read_seed(seed), 1, lambda *_: None, callback)
    from .callback import watching_table

    points, watch = watching_table(callback, problem, ready["steps"])
    return learn(problem, agent, ready, read_seed(seed), points, watch)
