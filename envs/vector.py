"""The native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..core.actions import coordinates_of
from ..core.arrays import Array
from ..core.checks import InputError, one_of
from ..core.spaces import is_compound
from . import render
from .batch import Batch
from .members import Members


class GameVectorEnv(VectorEnv[Any, Any, Any]):
    """Many games stepped by one compiled call. It behaves as `SyncVectorEnv` does.

    `gym.make_vec` makes one. Its arguments are those of `GameEnv`, and Gymnasium's own `num_envs`,
    `autoreset_mode` and `max_episode_steps`.
    """

    metadata = render.METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        game: object,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        random_starts: float = 0.0,
        **settings: object,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            names = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(one_of("autoreset_mode", autoreset_mode, names))
        self.autoreset_mode = autoreset_mode
        self.metadata = self.metadata | {"autoreset_mode": autoreset_mode}
        self.render_mode = render.checked_mode(render_mode)
        self._batch = Batch(game, settings, num_envs, max_episode_steps, random_starts)
        self.num_envs = self._batch.count
        self.single_observation_space, self.single_action_space = self._batch.spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._over = np.zeros(self.num_envs, dtype=bool)
        self._members = Members(self, self._batch, game)

    def _info(self, where: Array | None = None) -> dict[str, Any]:
        """Return the masks of the environments that `where` picks, as Gymnasium batches info."""
        if not self._batch.problem.game.masked:
            return {}
        masks = self.action_masks() if where is None else self.action_masks() & where[:, None]
        where = np.ones(self.num_envs, dtype=bool) if where is None else where.copy()
        return {"action_mask": masks.view(np.int8), "_action_mask": where}

    def _restart(self, where: Array, options: dict[str, Any] | None = None) -> None:
        self._batch.reset(where, options)
        self._over = self._over & ~where

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes, in all the environments or in those of `options["reset_mask"]`.

        One integer seeds them all. A list gives each the episodes that a single one would have.
        """
        where = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        is_mask = isinstance(where, np.ndarray) and where.dtype == bool
        if not (is_mask and where.shape == (self.num_envs,)):
            raise InputError(
                f"reset_mask is {where!r}. Give a bool array of shape ({self.num_envs},)."
            )
        simulator = self._batch.simulator
        if seed is not None:
            kept = simulator.streams.copy()
            simulator.seed(seed)
            simulator.streams[~where] = kept[~where]
            if isinstance(seed, int | np.integer):
                super().reset(seed=int(seed))
        self._restart(where.copy(), options)
        return simulator.observe(), self._info(where)

    def _coordinates_of(self, actions: object) -> Array:
        try:
            return coordinates_of(self.single_action_space, actions, self.num_envs)
        except ValueError:
            raise InputError(
                f"The actions given, {actions!r:.80}, are outside the action space. Give one of "
                f"{self.action_space}."
            ) from None

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        mode, simulator, restart = self.autoreset_mode, self._batch.simulator, self._over
        if mode is AutoresetMode.DISABLED and restart.any():
            raise gym.error.ResetNeeded(
                f"Environment {restart.argmax()} has finished and autoreset is disabled. "
                "Call reset(options={'reset_mask': mask}) first."
            )
        if is_compound(self.single_action_space):
            actions = self._coordinates_of(actions)
        reward, terminated, truncated = self._batch.step(actions, restart)
        self._over = over = terminated | truncated if self._batch.truncates else terminated.copy()
        final: dict[str, Any] = {}
        if mode is AutoresetMode.SAME_STEP and over.any():
            last = np.full(self.num_envs, None, dtype=object)
            last[over] = np.fromiter(simulator.observe_each(over), dtype=object)
            final = {"final_obs": last, "_final_obs": over.copy()}
            final |= {"final_info": self._info(over), "_final_info": over.copy()}
            self._restart(over)
        return simulator.observe(), reward, terminated, truncated, self._info() | final

    def action_masks(self) -> Array:
        """Return booleans (num_envs, actions) for the actions that are legal now."""
        return self._batch.simulator.masks()

    def call(self, name: str, *args: object, **kwargs: object) -> tuple[Any, ...]:
        """Return each environment's result of a method, or its attribute."""
        return tuple(self._members.call(name, range(self.num_envs), *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: object) -> None:
        """Set `random_starts`, `render_mode` or an attribute of your own.

        `values` is a list or a tuple with one for each environment, or else one value for all.
        """
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(
                f"There are {len(values)} values for {self.num_envs} environments. Give one for "
                "each, or one for all."
            )
        self._members.set(name, dict(enumerate(values)))

    def render(self) -> tuple[Any, ...]:
        return tuple(render.frames(self._batch.simulator, self.render_mode))
