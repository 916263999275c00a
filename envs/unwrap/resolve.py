"""From whatever a user calls an environment to the problem inside it, as its agent sees it."""

import copy
import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.checks import InputError, probability
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from ...games.base import Array
from ...games.from_tables import list_transitions
from ...policies.view import View
from ..registry import is_game
from ..single import GameEnv
from .wrappers import BOOKKEEPING, Effects, refusal


def _foreign(env: Any) -> Problem:
    """The problem of a Gymnasium environment that has a `P` table."""
    name = type(env).__name__
    both = getattr(env, "observation_space", None), getattr(env, "action_space", None)
    sizes = [int(s.n) for s in both if isinstance(s, spaces.Discrete) and s.start == 0]
    if len(sizes) < 2 or not hasattr(env, "P"):
        raise InputError(
            f"{name} cannot be solved: it is not an exactgym environment, and it has no transition "
            "table `P` over Discrete spaces that start at 0. Write it as an exactgym.Game."
        )
    if getattr(env, "fickle_passenger", False):
        raise InputError(f"{name} has fickle_passenger=True, which its P leaves out. Turn it off.")
    start = getattr(env, "initial_state_distrib", getattr(env, "isd", None))
    if start is None:
        probe = copy.deepcopy(env)
        start, *others = {int(probe.reset(seed=seed)[0]) for seed in range(1000)}
        if others:
            raise InputError(
                f"{name} starts at random, and does not say how. Give it `initial_state_distrib`, "
                "an array with each state's probability."
            )
    return TableProblem(list_transitions(env.P, sizes[0], sizes[1], start))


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
    if not isinstance(getattr(env, "_problem", None), Problem):
        return _foreign(env)
    own = next(k for k in type(env).__mro__ if k.__module__.startswith("exactgym."))
    for method in ("step", "step_wait", "reset"):
        if getattr(type(env), method, None) is not getattr(own, method, None):
            raise refusal(type(env).__name__, f"overrides {method}()")
    if not hasattr(env, "_limit") and not isinstance(env, GameEnv):
        raise InputError("Both players of a PettingZoo environment are open. Use gym.make instead.")
    effects.limit(getattr(env, "_limit", None))
    return env._problem


def _visiting(env: Any, state: Array) -> Iterator[int]:
    """Put `env` in each state in turn, for wrappers that read it, and then restore it."""
    if not isinstance(env, GameEnv):
        before = dict(vars(env))
        try:
            for i, number in enumerate(state[0].tolist()):
                env.s = number
                yield i
        finally:
            vars(env).clear()
            vars(env).update(before)
        return
    simulator = env._simulator
    try:
        env._simulator = copy.copy(simulator)
        yield from env._simulator.tour(state)
    finally:
        env._simulator = simulator


class _Wrapped:
    """Applies the wrappers of one environment."""

    def __init__(self, env: Any, problem: Problem, effects: Effects) -> None:
        self.env, self.problem, self.effects = env, problem, effects
        self.names = ", ".join(effects.names)

    def _steady(self, apply: Callable[[], Array]) -> Array:
        result = apply()
        if result.dtype.kind not in "iufb":
            raise refusal(self.names, "gives values that are not plain arrays")
        if not np.array_equal(result, apply(), equal_nan=True):
            raise refusal(self.names, "is random or has a memory")
        return result

    def _see(self, state: Array) -> Array:
        seen = self.problem.observe(state).copy()
        if self.effects.observation:
            rows = []
            for i in _visiting(self.env, state):
                row = seen[i] if seen.ndim > 1 else int(seen[i])
                for change in reversed(self.effects.observation):
                    row = change(row)
                rows.append(copy.copy(row))
            seen = np.array(rows)
        for change in reversed(self.effects.observations):
            seen = np.asarray(change(seen))
        return seen

    def see(self, state: Array) -> Array:
        return self._steady(lambda: self._see(state))

    def _act(self, actions: Array, space: spaces.Space[Any]) -> Array:
        width = actions.shape[1]
        flat = actions.reshape(-1, *(space.shape or ())).astype(
            space.dtype if not space.shape else float
        )
        for change in self.effects.actions:
            flat = change(flat)
        if self.effects.action:
            done = []
            for row in _visiting(self.env, self.problem.states):
                for action in flat[row * width : (row + 1) * width]:
                    for change in self.effects.action:
                        action = change(action)
                    done.append(action)
            flat = np.array(done)
        count = len(self.problem.actions)
        slack = 0 if count else 1e-6  # float32 wrappers overshoot the bounds by a rounding
        if (
            flat.size != actions.size
            or flat.dtype.kind not in ("iu" if count else "iuf")
            or not (
                ((flat >= 0) & (flat < count)).all() if count else (np.abs(flat) <= 1 + slack).all()
            )
        ):
            raise refusal(self.names, "gives actions outside the game's action space")
        return (
            flat.reshape(actions.shape).astype(np.int64)
            if count
            else flat.reshape(actions.shape).astype(float).clip(-1, 1)
        )

    def act(self, actions: Array, space: spaces.Space[Any]) -> Array:
        """The game's own action for each of (rows, n) wrapped ones."""
        return self._steady(lambda: self._act(actions, space))

    def mask(self, state: Array) -> Array:
        ask = self.effects.mask
        assert ask is not None
        return np.array([ask() for _ in _visiting(self.env, state)], dtype=bool)

    def pay(self, rewards: Array) -> Array:
        for change in reversed(self.effects.rewards):
            rewards = np.asarray(change(rewards), dtype=np.float64)
        return rewards


def _same_problem(a: Problem, b: Problem) -> bool:
    if a is b:
        return True
    if not (isinstance(a, TableProblem) and isinstance(b, TableProblem)):
        mine, theirs = (getattr(p.opponent, "policy", p.opponent) for p in (a, b))
        return a.game == b.game and mine == theirs
    tables = [
        (p.table.graph.successor, p.table.prob, p.table.reward, p.observations, p.discount)
        for p in (a, b)
    ]
    return all(map(np.array_equal, *tables))


def _traits(member: Any, wrapped: _Wrapped) -> tuple[Any, ...]:
    """What one environment's own wrappers do, on a few states and actions."""
    effects, states, seen, done = wrapped.effects, wrapped.problem.states, None, []
    if effects.observation:
        seen = wrapped.see(states[:, :: max(1, states.shape[1] // 16)]).tolist()
    if effects.action:
        space = copy.deepcopy(member.action_space)
        space.seed(0)
        for _ in _visiting(wrapped.env, states[:, np.zeros(32, int)]):
            action = reduce(lambda a, change: change(a), effects.action, space.sample())
            done.append(np.asarray(action).tolist())
    return effects.names, effects.horizon, seen, done


def view_of(env: Any, discount: float | None = None) -> View:
    """`env` is an environment, a vector environment, an SB3 VecEnv, or a game's name or class."""
    if isinstance(env, str | Problem) or is_game(env):
        env = GameEnv(env)
    outer, members = Effects(), []
    for member in (inside := _peel(env, outer)):
        effects = outer.branch()
        (bare,) = _peel(member, effects)
        members.append(_Wrapped(bare, _problem_in(bare, effects), effects))
    wrapped, effects = members[0], members[0].effects
    if len(members) > 1:
        traits = _traits(inside[0], wrapped)
        for member, other in zip(inside[1:], members[1:], strict=True):
            if (
                not _same_problem(wrapped.problem, other.problem)
                or _traits(member, other) != traits
            ):
                raise _unlike()

    observation_space = getattr(env, "single_observation_space", None) or env.observation_space
    action_space = getattr(env, "single_action_space", None) or env.action_space
    problem, act = wrapped.problem, None
    if effects.action or effects.actions:
        if isinstance(action_space, spaces.Discrete) and action_space.start == 0 and problem.finite:
            offered = np.tile(np.arange(action_space.n), (problem.states.shape[1], 1))
            problem = problem.remapped(wrapped.act(offered, action_space))
        elif (
            isinstance(action_space, spaces.Box)
            and action_space.shape == (1,)
            and not problem.actions
        ):

            def act(rows: Array, actions: Array) -> Array:
                return wrapped.act(actions, action_space)
        else:
            raise refusal(wrapped.names, f"turns this game's actions into {action_space}")
    discount = None if discount is None else probability("discount", discount)
    return View(
        problem.limited(effects.horizon, discount),
        observation_space,
        action_space,
        see=wrapped.see if effects.observation or effects.observations else None,
        act=act,
        mask=wrapped.mask if effects.mask else None,
        pay=wrapped.pay if effects.rewards else None,
        wrappers=tuple(effects.names),
        normalized=effects.normalized,
    )
