"""The native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..core.checks import InputError, one_of, whole
from ..games.base import Array
from ..policies.view import action_space, observation_space
from . import render
from .registry import problem_for
from .simulators.continuous import simulator_for


class GameVectorEnv(VectorEnv[Any, Any, Any]):
    """Many games stepped by one compiled call. It behaves as `SyncVectorEnv` does."""

    metadata = render.METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        game: Any,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        random_starts: float = 0.0,
        **settings: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            names = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(one_of("autoreset_mode", autoreset_mode, names))
        self.autoreset_mode = autoreset_mode
        self.metadata = self.metadata | {"autoreset_mode": autoreset_mode}
        self.render_mode = render.checked_mode(render_mode)
        self._problem = problem_for(game, settings)
        self._simulator = simulator_for(self._problem, num_envs, random_starts)
        self.num_envs = self._simulator.count
        self.single_observation_space = observation_space(self._problem)
        self.single_action_space = action_space(self._problem)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        unlimited = max_episode_steps in (None, -1)
        self._limit = None if unlimited else whole("max_episode_steps", max_episode_steps, 1)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._over = np.zeros(self.num_envs, dtype=bool)

    def _info(self, where: Array | None = None) -> dict[str, Any]:
        if not self._problem.game.masked:
            return {}
        where = np.ones(self.num_envs, dtype=bool) if where is None else where.copy()
        masks = self.action_masks() & where[:, None]
        return {"action_mask": masks.view(np.int8), "_action_mask": where}

    def _restart(self, where: Array, options: dict[str, Any] | None = None) -> None:
        self._simulator.reset(where, options)
        self._over = self._over & ~where
        if self._limit:
            self._steps[where] = 0

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        where = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        if not (
            isinstance(where, np.ndarray)
            and where.dtype == bool
            and where.shape == (self.num_envs,)
        ):
            raise InputError(
                f"reset_mask is {where!r}. Give a bool array of shape ({self.num_envs},)."
            )
        if seed is not None:
            kept = self._simulator.streams.copy()
            self._simulator.seed(seed)
            self._simulator.streams[~where] = kept[~where]
            if isinstance(seed, int | np.integer):
                super().reset(seed=int(seed))
        self._restart(np.ascontiguousarray(where), options)
        return self._simulator.observe(), self._info(where)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        mode, simulator, restart = self.autoreset_mode, self._simulator, self._over
        if mode is AutoresetMode.DISABLED and restart.any():
            raise gym.error.ResetNeeded(
                f"Environment {restart.argmax()} has finished and autoreset is disabled. "
                "Call reset(options={'reset_mask': mask}) first."
            )
        reward, terminated = simulator.step(actions, restart)
        if self._limit:
            self._steps = np.where(restart, 0, self._steps + 1)
        truncated = self._steps >= self._limit if self._limit else np.zeros(self.num_envs, bool)
        self._over = over = terminated | truncated
        final: dict[str, Any] = {}
        if mode is AutoresetMode.SAME_STEP and over.any():
            last = np.full(self.num_envs, None, dtype=object)
            last[over] = np.fromiter(simulator.observe(over), dtype=object)
            final = {"final_obs": last, "_final_obs": over.copy()}
            final |= {"final_info": self._info(over), "_final_info": over.copy()}
            self._restart(over)
        return simulator.observe(), reward, terminated, truncated, self._info() | final

    def action_masks(self) -> Array:
        """(num_envs, actions): which actions are legal now."""
        return self._simulator.masks()

    def render(self) -> tuple[Any, ...]:
        self._simulator.require_started()
        return tuple(render.frames(self._problem.game, self._simulator.states(), self.render_mode))
