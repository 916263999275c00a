"""The one problem that all the environments of a vector share."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.checks import InputError
from ...exact.game_problem import BothSeats
from ...exact.opponents import Opponent
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from ...policies.view import View, shown
from ..batch import Batch
from .capture.expansions import Options
from .single_envs import unwrap_single
from .stack import MONITORS
from .unwrapped import Unwrapped
from .vector_wrappers import inner_of, single_spaces, through_vector_wrapper, vector_stepper


def _unlike() -> InputError:
    return InputError(
        "The environments in this vector differ, in settings, wrappers or running statistics, so "
        "they have no single value. Pass one of them."
    )


def wrapper_names(printed: str) -> list[str]:
    """From an environment's `str()`."""
    return re.findall(r"<(\w+)", re.sub(r"<[^<>]*-v\d+>", "", printed))[:-1]


def _from_workers(ask: Callable[[str], Any], names: Any, options: Any) -> list[Unwrapped]:
    """The bare environments of other processes, whose wrappers can only be known by name."""
    wrappers = wrapper_names(names[0])
    for name in wrappers:
        if name not in MONITORS and name != "TimeLimit":
            raise InputError(
                f"The wrapper {name} is in another process, where it cannot be followed. Pass one "
                "environment made in this process with the same wrappers."
            )
    limits = set(ask("_max_episode_steps")) if "TimeLimit" in wrappers else {None}
    if len(set(names)) > 1 or len(limits) > 1 or wrappers.count("TimeLimit") > 1:
        raise _unlike()
    (limit,) = limits
    limited = (gym.wrappers.TimeLimit(bare, limit) if limit else bare for bare in ask("unwrapped"))
    return [unwrap_single(each, options) for each in limited]


def _who_plays(opponent: Opponent | None) -> Any:
    return opponent and (opponent.name or getattr(opponent.policy, "source", opponent.policy))


def _same_problem(a: Problem, b: Problem) -> bool:
    if a is b:
        return True
    if not (isinstance(a, TableProblem) and isinstance(b, TableProblem)):
        return a.game == b.game and _who_plays(a.opponent) == _who_plays(b.opponent)
    tables = [
        (p.table.graph.successor, p.table.prob, p.table.reward, shown(p, p.states), p.discount)
        for p in (a, b)
    ]
    mine, theirs = (View.of(p).masks(p.states) for p in (a, b))
    return all(map(np.array_equal, *tables)) and np.array_equal(mine, theirs)


def _alike(a: Unwrapped, b: Unwrapped) -> bool:
    if (a.horizon, a.wrappers) != (b.horizon, b.wrappers) or not _same_problem(
        a.problem, b.problem
    ):
        return False
    space, states = a.action_space, a.problem.states
    if isinstance(space, spaces.Box):
        low, high = np.clip([space.low[0], space.high[0]], -1e6, 1e6)
        offered = np.linspace(low, high, 33)
    else:
        offered = np.arange(getattr(space, "n", 1))
    asked = {"see": (), "mask": (), "act": (np.tile(offered, (states.shape[1], 1)),)}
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
    if stepper == "AsyncVectorEnv":
        return _from_workers(env.get_attr, env.call("__str__"), options)
    if stepper == "SubprocVecEnv":
        return _from_workers(env.get_attr, env.env_method("__str__"), options)
    raise InputError(
        f"{type(env).__name__} steps many environments in its own way, which cannot be followed. "
        "Pass one environment, as gym.make gives it."
    )


def is_vector(env: Any) -> bool:
    return isinstance(env, gym.vector.VectorEnv) or hasattr(type(env), "step_wait")


def parts_of(env: Any) -> tuple[list[Any], list[Any]]:
    """A vector with its wrappers, outermost first; and the single environments in this process."""
    if not is_vector(env):
        return [], [env]
    layers = [env]
    while (inner := inner_of(layers[-1])) is not None:
        layers.append(inner)
    in_process = vector_stepper(layers[-1]) in ("SyncVectorEnv", "DummyVecEnv")
    return layers, list(layers[-1].envs) if in_process else []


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
