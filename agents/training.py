"""Training any built-in agent."""

from collections.abc import Callable
from typing import Any

from ..capture.door import named_problem, view_of
from ..core.checks import InputError, one_of, whole
from ..core.jit import reproducibly
from ..envs.registry import built_in_name
from ..evaluation.seats.door import with_a_seat
from ..exact.problem import Problem
from .catalog import CATALOG, settings_for
from .spec import NetworkAgent, Settings


def read_seed(value: object) -> int:
    return whole("seed", value, 0, 2**32 - 1)


@reproducibly()
def learn(
    problem: Problem,
    name: str,
    settings: Settings,
    seed: int,
    points: int,
    watch: Callable[[int, Any], None],
    callback: object = None,
) -> Any:
    """Train the agent of that name with complete `settings`, and return its model.

    `watch` is given the steps and the model before, about `points` times during, and after.
    """
    if isinstance(agent := CATALOG[name], NetworkAgent):
        from .sb3 import learn_network

        return learn_network(problem, agent, settings, seed, points, watch, callback)
    assert problem.tabular
    for steps, model in agent.learn(problem.tabular, settings, seed, points):
        watch(steps, model)
    return model


def train(env: Any, agent: str, *, seed: int = 0, callback: Any = None, **settings: Any) -> Any:
    """Train a built-in agent on the game of `env`, through the batched simulator.

    Args:
        env: As for `solve`, without wrappers that change observations or actions. Give the game's
            own settings to `gym.make`. For `"self-play"` it may be any game that `as_player` takes.
        agent: A name from `exactgym list`, such as `"ppo"` or `"q-learning"`.
        seed: The seed of the agent and of its environments, from 0 to 2³² − 1.
        callback: As Stable-Baselines3's `learn` takes one. A tabular agent takes only an
            `ExactCallback`.
        **settings: Changes to the agent's tuned settings, such as `steps=1_000_000`.

    Returns:
        The trained model: one of Stable-Baselines3's, or a table with the same `predict`. With a
        `frame_stack` it acts under SB3's `VecFrameStack`, around `FlattenObservation`. Where
        self-play may have to mix, it is a `MixedPolicy` for each seat.

    Raises:
        InputError: If the agent cannot learn this game, a wrapper changes observations or actions,
            or a setting is unknown, out of range, or needs more memory than the limit.
    """
    name = one_of("agent", agent, CATALOG)
    view = view_of(with_a_seat(env) if CATALOG[name].plays_both_seats else env)
    if view.wrappers:
        raise InputError(
            f"The batched simulator cannot apply {', '.join(view.wrappers)}. Remove the wrappers, "
            "or train on this environment with Stable-Baselines3 directly."
        )
    problem, spec = view.problem, CATALOG[name]
    if view.mask and isinstance(spec, NetworkAgent) and spec.takes_masks and not problem.grid:
        problem = named_problem(env, {})  # with the environment's own masks in it
    # Our games' settings are tuned to their own rewards.
    game = built_in_name(problem.game) if problem.root is problem.bare else None
    complete = settings_for(name, game or "this game", problem, settings)
    if callback is None or not spec.is_tabular:
        return learn(problem, name, complete, read_seed(seed), 1, lambda *_: None, callback)
    from .callback import table_watcher

    has_all_seats = spec.plays_both_seats and problem is problem.bare
    points, watch = table_watcher(callback, problem, complete["steps"], has_all_seats)
    return learn(problem, name, complete, read_seed(seed), points, watch)
