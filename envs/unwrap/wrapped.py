"""Running an environment's wrappers on any state that we choose."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...exact.actions import DiscreteActions
from ...exact.problem import Problem
from ...policies.view import refusal
from ..single import GameEnv
from .wrappers import Effects


def visiting(env: Any, state: Array) -> Iterator[int]:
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


class WrappedEnv:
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
            for i in visiting(self.env, state):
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

    def _act(self, space: spaces.Space[Any], state: Array, actions: Array) -> Array:
        width = actions.shape[1]
        flat = actions.reshape(-1, *(space.shape or ())).astype(
            float if space.shape else space.dtype
        )
        for change in self.effects.actions:
            flat = change(flat)
        if self.effects.action:
            done = []
            for i in visiting(self.env, state):
                for action in flat[i * width : (i + 1) * width]:
                    for change in self.effects.action:
                        action = change(action)
                    done.append(action)
            flat = np.array(done)
        own = self.problem.action_space
        if flat.size == actions.size:
            flat, kind = flat.reshape(actions.shape), flat.dtype.kind
            if isinstance(own, DiscreteActions):
                if kind in "iu" and ((flat >= 0) & (flat < own.n)).all():
                    return flat.astype(np.int64)
            elif kind in "iuf" and (np.abs(flat) <= 1 + 1e-6).all():  # float32 wrappers overshoot
                return flat.astype(float).clip(-1, 1)
        raise refusal(self.names, "gives actions outside the game's action space")

    def act(self, space: spaces.Space[Any], state: Array, actions: Array) -> Array:
        """The game's own for actions from `space`, k for each of the n states."""
        return self._steady(lambda: self._act(space, state, actions))

    def mask(self, state: Array) -> Array:
        ask = self.effects.mask
        assert ask is not None
        return np.array([ask() for _ in visiting(self.env, state)], dtype=bool)

    def pay(self, rewards: Array) -> Array:
        for change in reversed(self.effects.rewards):
            rewards = np.asarray(change(rewards), dtype=np.float64)
        return rewards
