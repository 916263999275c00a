"""The one problem that all the environments of a vector share."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.checks import InputError
from ..envs.batch import Batch
from ..exact.game_problem import BothSeats
from ..exact.problem import Problem
from ..policies.view import View
from .search.expansions import Options
from .single_envs import unwrap_single
from .unwrapped import Unwrapped
from .workers import worker_copies
from .wrappers.vector_mappings import (
    inner_of,
    is_vector,
    single_spaces,
    through_vector_wrapper,
    vector_stepper,
)


def _unlike() -> InputError:
    return InputError(
        "The environments in this vector differ, in settings, wrappers or running statistics, so "
        "they have no single value. Pass one of them."
    )


def same_rules(a: Problem, b: Problem) -> bool:
    """Whether two problems play, show and pay alike. Time limits and discounts are not compared."""
    a, b = a.unlimited, b.unlimited
    return a is b or (a.has_outcomes_of(b) and View.of(a).shows_as(View.of(b)))


def _alike(a: Unwrapped, b: Unwrapped) -> bool:
    mine, theirs = (
        (x.horizon, x.problem.objective.horizon, x.problem.objective.discount, x.wrappers)
        for x in (a, b)
    )
    if mine != theirs or not same_rules(a.problem, b.problem):
        return False
    space, states = a.action_space, a.problem.states
    if isinstance(space, spaces.Box):
        low, high = np.clip([space.low[0], space.high[0]], -1e6, 1e6)
        offered = np.linspace(low, high, 33)
    else:
        offered = np.arange(getattr(space, "n", 1))
    asked = {"observation": (), "mask": (), "action": (np.tile(offered, (states.shape[1], 1)),)}
    for name, more in asked.items():
        one, other = getattr(a, name), getattr(b, name)
        if one is not other and not (
            one and other and np.array_equal(one(states, *more), other(states, *more))
        ):
            return False
    return True


def shared(members: list[Unwrapped]) -> Unwrapped:
    first, *others = members
    if not all(_alike(first, other) for other in others):
        raise _unlike()
    return first


def _members(env: Any, options: Options | None) -> list[Unwrapped]:
    stepper = vector_stepper(env)
    if stepper in ("GameVectorEnv", "GameVecEnv"):
        batch: Batch = env._batch
        return [Unwrapped.of(batch.problem, batch.limit)]
    if stepper in ("SyncVectorEnv", "DummyVecEnv"):
        return [unwrap_single(each, options) for each in env.envs]
    if stepper in ("AsyncVectorEnv", "SubprocVecEnv"):
        return [unwrap_single(each, options) for each in worker_copies(env)]
    raise InputError(
        f"{type(env).__name__} steps many environments in its own way, which cannot be followed. "
        "Pass one environment, as gym.make gives it."
    )


def unwrap(env: Any, options: Options | None = None) -> Unwrapped:
    """An environment, or what each of a vector's is like. `options` are `unwrap_single`'s."""
    if isinstance(getattr(env, "__dict__", {}).get("_problem"), BothSeats) or hasattr(
        type(env), "agent_iter"
    ):
        raise InputError("Both players of a PettingZoo environment are open. Use gym.make instead.")
    if any(kind.__module__.startswith("torchrl.") for kind in type(env).__mro__):
        raise InputError(
            "That is TorchRL's environment. Pass the id or the Gymnasium one inside it."
        )
    if not is_vector(env):
        return unwrap_single(env, options)
    if (inner := inner_of(env)) is not None:
        return through_vector_wrapper(unwrap(inner, options), env)
    first = shared(_members(env, options))
    observation_space, action_space = single_spaces(env)
    return replace(first, observation_space=observation_space, action_space=action_space)
