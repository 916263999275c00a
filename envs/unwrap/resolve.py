"""From whatever a user calls an environment to the problem inside it, as its agent sees it."""

import copy
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.checks import InputError, probability
from ...exact.actions import BoxActions
from ...exact.derived import with_action_map, with_limits
from ...exact.game_problem import BothSeats
from ...exact.opponents import Opponent
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from ...policies.view import View, refusal
from ..batch import Batch
from ..problems import problem_for
from ..registry import is_game
from .p_tables import problem_from_p_table
from .wrapped import WrappedEnv, visiting
from .wrappers import BOOKKEEPING, Effects


def _from_worker(ask: Callable[[str], Any], names: Any, effects: Effects) -> Any:
    """The bare environment of another process, whose wrappers can only be known by name."""
    *wrappers, _ = re.findall(r"<(\w+)", re.sub(r"<[^<>]*-v\d+>", "", names[0]))
    for name in wrappers:
        if name not in BOOKKEEPING and name != "TimeLimit":
            raise InputError(
                f"The wrapper {name} is in another process, where it cannot be followed. Pass one "
                "environment made in this process with the same wrappers."
            )
    limits = set(ask("_max_episode_steps")) if "TimeLimit" in wrappers else {None}
    if len(set(names)) > 1 or len(limits) > 1 or wrappers.count("TimeLimit") > 1:
        raise _unlike()
    effects.limit(limits.pop())
    return ask("unwrapped")


def _unlike() -> InputError:
    return InputError(
        "The environments in this vector differ, in settings, wrappers or running statistics, so "
        "they have no single value. Pass one of them."
    )


def _peel(env: Any, effects: Effects) -> list[Any]:
    """Note each wrapper, and return what is inside: one environment, or a vector's many."""
    while True:
        if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
            effects.add(env)
            env = env.env
        elif any(kind.__name__ == "VecEnvWrapper" for kind in type(env).__mro__):
            effects.add(env)
            env = env.venv
        elif isinstance(env, gym.vector.AsyncVectorEnv):
            return list(_from_worker(env.get_attr, env.call("__str__"), effects))
        elif type(env).__name__ == "SubprocVecEnv":
            return list(_from_worker(env.get_attr, env.env_method("__str__"), effects))
        else:
            return list(env.envs) if hasattr(env, "envs") else [env]


def _problem_in(env: Any, effects: Effects) -> Problem:
    batch = getattr(env, "_batch", None)
    problem = batch.problem if isinstance(batch, Batch) else getattr(env, "_problem", None)
    if not isinstance(problem, Problem):
        return problem_from_p_table(env)
    own = next(k for k in type(env).__mro__ if k.__module__.startswith("exactgym."))
    for method in ("step", "step_wait", "reset"):
        if getattr(type(env), method, None) is not getattr(own, method, None):
            raise refusal(type(env).__name__, f"overrides {method}()")
    if isinstance(problem, BothSeats):
        raise InputError("Both players of a PettingZoo environment are open. Use gym.make instead.")
    if isinstance(batch, Batch):
        effects.limit(batch.limit)
    return problem


def _who_plays(opponent: Opponent | None) -> Any:
    return opponent and (opponent.name or getattr(opponent.policy, "source", opponent.policy))


def _same_problem(a: Problem, b: Problem) -> bool:
    if a is b:
        return True
    if not (isinstance(a, TableProblem) and isinstance(b, TableProblem)):
        return a.game == b.game and _who_plays(a.opponent) == _who_plays(b.opponent)
    tables = [
        (p.table.graph.successor, p.table.prob, p.table.reward, p.index.observations, p.discount)
        for p in (a, b)
    ]
    return all(map(np.array_equal, *tables))


def _traits(member: Any, wrapped: WrappedEnv) -> tuple[Any, ...]:
    """What one environment's own wrappers do, on a few states and actions."""
    effects, states, seen, done = wrapped.effects, wrapped.problem.states, None, []
    if effects.observation:
        seen = wrapped.see(states[:, :: max(1, states.shape[1] // 16)]).tolist()
    if effects.action:
        space = copy.deepcopy(member.action_space)
        space.seed(0)
        for _ in visiting(wrapped.env, states[:, np.zeros(32, int)]):
            action = reduce(lambda a, change: change(a), effects.action, space.sample())
            done.append(np.asarray(action).tolist())
    return effects.names, effects.horizon, seen, done


def _unwrapped(env: Any) -> WrappedEnv:
    """The one environment that `env` is, or that each of its members is like."""
    outer, members = Effects(), []
    inside = _peel(env, outer)
    for member in inside:
        effects = outer.branch()
        (bare,) = _peel(member, effects)
        members.append(WrappedEnv(bare, _problem_in(bare, effects), effects))
    first, *others = members
    if others:
        traits = _traits(inside[0], first)
        for member, other in zip(inside[1:], others, strict=True):
            if not _same_problem(first.problem, other.problem) or _traits(member, other) != traits:
                raise _unlike()
    return first


def view_of(env: Any, discount: float | None = None) -> View:
    """`env` is an environment, a vector environment, an SB3 VecEnv, or a game's name or class."""
    discount = None if discount is None else probability("discount", discount)
    if isinstance(env, str | Problem) or is_game(env):
        return View.of(with_limits(problem_for(env, {}), None, discount))
    wrapped = _unwrapped(env)
    problem, effects, act = wrapped.problem, wrapped.effects, None
    observation_space = getattr(env, "single_observation_space", None) or env.observation_space
    action_space = getattr(env, "single_action_space", None) or env.action_space
    if effects.action or effects.actions:
        discrete = isinstance(action_space, spaces.Discrete) and action_space.start == 0
        one_number = isinstance(action_space, spaces.Box) and action_space.shape == (1,)
        if discrete and problem.finite:
            offered = np.tile(np.arange(action_space.n), (len(problem.index), 1))
            problem = with_action_map(problem, wrapped.act(action_space, problem.states, offered))
        elif one_number and isinstance(problem.action_space, BoxActions):
            act = partial(wrapped.act, action_space)
        else:
            raise refusal(wrapped.names, f"turns this game's actions into {action_space}")
    return View(
        with_limits(problem, effects.horizon, discount),
        observation_space,
        action_space,
        see=wrapped.see if effects.observation or effects.observations else None,
        act=act,
        mask=wrapped.mask if effects.mask else None,
        pay=wrapped.pay if effects.rewards else None,
        wrappers=tuple(effects.names),
        normalized=effects.normalized,
    )
