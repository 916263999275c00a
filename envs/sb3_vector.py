"""The Stable-Baselines3 `VecEnv`."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from ..core.arrays import Array
from ..core.checks import InputError
from ..exact.actions import BoxActions
from ..exact.problem import Problem
from ..games.explicit import ExplicitMDP
from . import render
from .batch import Batch
from .problems import defaults
from .registry import find_game, is_game

_LIMITS = ("max_episode_steps", "_max_episode_steps", "spec")


class GameVecEnv(VecEnv):
    """Many games stepped by one compiled call. It behaves as a `DummyVecEnv` of `Monitor`s does."""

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
        self._batch = Batch(game, settings, n_envs, max_episode_steps, random_starts)
        self._actions: Any = None
        self._stored: dict[str, list[Any]] = {}
        self._source = game
        self._returns, self._lengths = np.zeros(self._batch.count), np.zeros(self._batch.count, int)
        super().__init__(self._batch.count, *self._batch.spaces())
        self.metadata = dict(render.METADATA)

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
        self.reset_infos = self._infos()
        return self._batch.simulator.observe()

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
            for i, last, cut_short, earned, length in zip(*endings, *totals, strict=True):
                info = infos[i]
                info["terminal_observation"], info["TimeLimit.truncated"] = last, cut_short
                info["episode"] = {"r": earned, "l": length}
            self._returns[ended], self._lengths[ended] = 0, 0
            self._batch.reset(dones)
        return simulator.observe(), rewards.astype(np.float32), dones, infos

    def action_masks(self) -> Array:
        """(n_envs, actions): which actions are legal now."""
        return self._batch.simulator.masks()

    def get_images(self) -> Sequence[Array | None]:
        return self._batch.frames("rgb_array")

    def render(self, mode: str | None = None) -> Any:
        return (
            "\n".join(self._batch.frames("ansi"))
            if (mode or self.render_mode) == "ansi"
            else super().render(mode)
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name in self._stored:
            return [self._stored[attr_name][i] for i in self._get_indices(indices)]
        if attr_name == "action_masks" and isinstance(self._batch.problem.action_space, BoxActions):
            raise AttributeError(attr_name)
        value = None if attr_name == "spec" else getattr(self, attr_name)
        return [value] * len(list(self._get_indices(indices)))

    @property
    def random_starts(self) -> float:
        return self._batch.simulator.random_starts

    def _is_fixed(self, name: str) -> bool:
        """Whether setting it would seem to change the rules, which are listed already."""
        game = self._batch.problem.game
        if isinstance(game, ExplicitMDP) and game.note:  # someone's environment may read anything
            return True
        source = find_game(self._source).game if isinstance(self._source, str) else self._source
        names = {*game.settings(), *(defaults(source) if is_game(source) else ()), *_LIMITS}
        return name in names or any(hasattr(each, name) for each in (game, source, self))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """`random_starts` and `render_mode` take effect, and a name of the user's own is kept."""
        chosen = set(self._get_indices(indices))
        if attr_name in ("random_starts", "render_mode"):
            if len(chosen) < self.num_envs:
                raise InputError(f"These environments share one {attr_name}. Leave out indices.")
            if attr_name == "render_mode":
                self.render_mode = render.checked_mode(value)
            else:
                self._batch.simulator.set_random_starts(value)
        elif self._is_fixed(attr_name):
            raise InputError(f"{attr_name} is fixed once an environment is made. Make a new one.")
        else:
            stored = self._stored.setdefault(attr_name, [None] * self.num_envs)
            for i in chosen:
                stored[i] = value

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        if method_name not in ("action_masks", "render"):
            raise AttributeError(
                f"{method_name}: these environments offer action_masks and render."
            )
        results = (
            self._batch.frames(self.render_mode) if method_name == "render" else self.action_masks()
        )
        return results if indices is None else [results[i] for i in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Nothing is held open."""


def as_in_training(problem: Problem, statistics: Path | None, frames: int) -> VecEnv:
    """Under the `VecNormalize` saved at `statistics`, which is unpickled, and a frame stack."""
    env: VecEnv = GameVecEnv(problem, 64)
    if statistics is not None:
        try:
            env = VecNormalize.load(str(statistics), env)
        except (
            OSError,
            pickle.PickleError,
            AssertionError,
            AttributeError,
            EOFError,
            ValueError,
        ) as error:
            raise InputError(
                f"{statistics} does not hold statistics for this game ({error}). Give the file "
                "that VecNormalize.save() wrote, and the settings that it was trained with."
            ) from None
    return VecFrameStack(env, frames) if frames > 1 else env
