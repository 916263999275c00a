"""The Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from ..core.checks import InputError, whole
from ..games.base import Array
from ..policies.view import action_space, observation_space
from . import render
from .registry import problem_for
from .simulators.continuous import simulator_for


class GameVecEnv(VecEnv):
    """Many games stepped by one compiled call. It behaves as `DummyVecEnv` does."""

    def __init__(
        self,
        game: Any,
        n_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        random_starts: float = 0.0,
        **settings: Any,
    ) -> None:
        self.render_mode = render.checked_mode(render_mode)
        self._problem = problem = problem_for(game, settings)
        self._simulator = simulator_for(problem, n_envs, random_starts)
        unlimited = max_episode_steps in (None, -1)
        self._limit = None if unlimited else whole("max_episode_steps", max_episode_steps, 1)
        self._steps = np.zeros(self._simulator.count, np.int64)
        self._actions: Any = None
        self._stored: dict[str, list[Any]] = {}
        super().__init__(self._simulator.count, observation_space(problem), action_space(problem))
        self.metadata = dict(render.METADATA)

    def reset(self) -> Array:
        if self._seeds[0] is not None:
            self._simulator.seed(self._seeds[0])
        self._simulator.reset()
        for i, options in enumerate(self._options):
            if options:
                self._simulator.reset(np.arange(self.num_envs) == i, options)
        self._reset_seeds()
        self._reset_options()
        self._steps[:] = 0
        self.reset_infos = self._infos()
        return self._simulator.observe()

    def _infos(self) -> list[dict[str, Any]]:
        if self._problem.game.masked:
            return [{"action_mask": mask} for mask in self._simulator.masks().view(np.int8)]
        return [{} for _ in range(self.num_envs)]

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        simulator = self._simulator
        rewards, terminated = simulator.step(self._actions)
        dones, infos = terminated, self._infos()
        if self._limit:
            self._steps += 1
            dones = terminated | (self._steps >= self._limit)
            self._steps[dones] = 0
        if len(ended := np.flatnonzero(dones)):
            cut = (~terminated[ended]).tolist()
            for i, last, truncated in zip(
                ended.tolist(), simulator.observe(ended), cut, strict=True
            ):
                info = infos[i]
                info["terminal_observation"], info["TimeLimit.truncated"] = last, truncated
            simulator.reset(dones)
        return simulator.observe(), rewards.astype(np.float32), dones, infos

    def action_masks(self) -> Array:
        """(n_envs, actions): which actions are legal now."""
        return self._simulator.masks()

    def _frames(self, mode: str | None) -> list[Any]:
        self._simulator.require_started()
        return render.frames(self._problem.game, self._simulator.states(), mode)

    def get_images(self) -> Sequence[Array | None]:
        return self._frames("rgb_array")

    def render(self, mode: str | None = None) -> Any:
        return (
            "\n".join(self._frames("ansi"))
            if (mode or self.render_mode) == "ansi"
            else super().render(mode)
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name in self._stored:
            return [self._stored[attr_name][i] for i in self._get_indices(indices)]
        if attr_name == "action_masks" and not self._problem.actions:
            raise AttributeError(attr_name)
        value = None if attr_name == "spec" else getattr(self, attr_name)
        return [value] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name in self._problem.game.settings() or attr_name == "opponent":
            raise InputError(f"{attr_name} is fixed once an environment is made. Make a new one.")
        stored = self._stored.setdefault(attr_name, [None] * self.num_envs)
        for i in self._get_indices(indices):
            stored[i] = value

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        if method_name not in ("action_masks", "render"):
            raise AttributeError(
                f"{method_name}: these environments offer action_masks and render."
            )
        results = self._frames(self.render_mode) if method_name == "render" else self.action_masks()
        return results if indices is None else [results[i] for i in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Nothing is held open."""


def make_vec_env(game: Any, n_envs: int = 1, seed: int | None = None, **settings: Any) -> VecEnv:
    """A game, by id, name or class, as a batched Stable-Baselines3 `VecEnv`.

    `settings` are the game's, and also `render_mode`, `max_episode_steps` and `random_starts`.
    """
    env = GameVecEnv(game, n_envs, **settings)
    if seed is not None:
        env.seed(whole("seed", seed, 0, 2**200))
    return env
