"""The Stable-Baselines3 `VecEnv`."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from ..core.arrays import Array
from ..core.spaces import action_sizes
from . import render
from .batch import Batch
from .members import Members


class GameVecEnv(VecEnv):
    """Many games stepped by one compiled call. It behaves as a `DummyVecEnv` of `Monitor`s does."""

    _reset_infos: list[dict[str, Any]] | None  # None while they are out of date

    def __init__(
        self,
        game: object,
        n_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        random_starts: float = 0.0,
        **settings: object,
    ) -> None:
        self.render_mode = render.checked_mode(render_mode)
        self._batch = Batch(game, settings, n_envs, max_episode_steps, random_starts)
        self._actions: Array | None = None
        self._members, self._began = Members(self, self._batch, game), time.time()
        self._returns, self._lengths = np.zeros(self._batch.count), np.zeros(self._batch.count, int)
        super().__init__(self._batch.count, *self._batch.spaces())
        self.metadata = dict(render.METADATA)
        self._start_masks: Array | None = None
        if self._batch.problem.game.masked:
            flags = sum(action_sizes(self.action_space))
            self._start_masks = np.zeros((self.num_envs, flags), np.int8)

    def reset(self) -> Array:
        if self._seeds[0] is not None:
            self._batch.simulator.seed(self._seeds[0])
        self._batch.reset()
        for i, options in enumerate(self._options):
            if options:
                self._batch.reset(np.arange(self.num_envs) == i, options)
        self._returns[:], self._lengths[:] = 0, 0
        self._reset_seeds()
        self._reset_options()
        self._note_starts(slice(None))
        return self._batch.simulator.observe()

    def _note_starts(self, envs: Array | slice) -> None:
        """Keep the masks of episodes that have just begun, for `reset_infos`."""
        if self._start_masks is not None:
            self._start_masks[envs] = self._batch.simulator.masks()[envs]
            self._reset_infos = None

    @property
    def reset_infos(self) -> list[dict[str, Any]]:
        """The info of each environment's latest reset, made when asked for to keep steps quick."""
        if self._reset_infos is None:
            assert self._start_masks is not None
            self._reset_infos = [{"action_mask": mask} for mask in self._start_masks.copy()]
        return self._reset_infos

    @reset_infos.setter
    def reset_infos(self, infos: list[dict[str, Any]]) -> None:
        self._reset_infos = infos

    def _infos(self) -> list[dict[str, Any]]:
        if self._batch.problem.game.masked:
            return [{"action_mask": mask} for mask in self._batch.simulator.masks().view(np.int8)]
        return [{} for _ in range(self.num_envs)]

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        simulator = self._batch.simulator
        rewards, terminated, truncated = self._batch.step(self._actions)
        dones, infos = terminated | truncated, self._infos()
        self._returns += rewards
        self._lengths += 1
        ended = np.flatnonzero(dones)
        if len(ended):
            endings = ended.tolist(), simulator.observe_each(ended), (~terminated[ended]).tolist()
            totals = self._returns[ended].tolist(), self._lengths[ended].tolist()
            seconds = round(time.time() - self._began, 6)
            for i, last, cut_short, total, length in zip(*endings, *totals, strict=True):
                info = infos[i]
                info["terminal_observation"], info["TimeLimit.truncated"] = last, cut_short
                info["episode"] = {"r": total, "l": length, "t": seconds}
            self._returns[ended], self._lengths[ended] = 0, 0
            self._batch.reset(dones)
            self._note_starts(ended)
        return simulator.observe(), rewards.astype(np.float32), dones, infos

    def action_masks(self) -> Array:
        """Return booleans (n_envs, actions) for the actions that are legal now."""
        return self._batch.simulator.masks()

    @property
    def random_starts(self) -> float:
        """The share of episodes that begin at a random state. `set_attr` changes it."""
        return self._batch.simulator.random_starts

    def get_images(self) -> Sequence[Array | None]:
        return render.frames(self._batch.simulator, "rgb_array")

    def render(self, mode: str | None = None) -> Any:
        if (mode or self.render_mode) == "ansi":
            return "\n".join(render.frames(self._batch.simulator, "ansi"))
        return super().render(mode)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._members.get(attr_name, self._get_indices(indices))

    def has_attr(self, attr_name: str) -> bool:
        return self._members.has(attr_name)

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Set `random_starts`, `render_mode` or an attribute of your own."""
        self._members.set(attr_name, dict.fromkeys(self._get_indices(indices), value))

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        if method_name == "action_masks" and indices is None:  # which is asked on every step
            return self.action_masks()
        return self._members.call(method_name, self._get_indices(indices), *args, **kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """Answer as a `Monitor`, so that SB3 reads raw returns from `info`, and any time limit."""
        wrappers = [Monitor, *[gym.wrappers.TimeLimit] * bool(self._batch.limit)]
        is_wrapped = any(issubclass(each, wrapper_class) for each in wrappers)
        return [is_wrapped for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Do nothing, since nothing is held open."""
