"""What the two vector environments share: a simulator, a time limit and rendering."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import whole
from ..core.spaces import Space
from .problems import problem_for
from .simulators.dispatch import simulator_for_env


class Batch:
    """Many episodes of one game. When they restart is for the vector environment to say.

    Attributes:
        problem: the problem without its time limit.
        limit: the most steps in an episode, or None.
        truncates: whether an episode can be cut short, by that limit or by the rules.
    """

    def __init__(
        self,
        game: object,
        settings: Mapping[str, object],
        count: int,
        max_episode_steps: int | None,
        random_starts: float,
    ) -> None:
        limited = problem_for(game, settings)
        self.problem = limited.unlimited
        self.simulator = simulator_for_env(self.problem, count, random_starts)
        self.count = self.simulator.count
        unlimited = max_episode_steps in (None, -1)
        self.limit = None if unlimited else whole("max_episode_steps", max_episode_steps, 1)
        if limited.objective.horizon is not None:
            self.limit = min(self.limit or limited.objective.horizon, limited.objective.horizon)
        self.truncates = bool(self.limit) or self.simulator.truncates
        self._steps = np.zeros(self.count, np.int64)

    def spaces(self) -> tuple[Space, Space]:
        """Return one environment's observation space and action space."""
        return self.problem.interface.observation_space, self.problem.interface.action_space

    def reset(self, where: Array | None = None, options: dict[str, Any] | None = None) -> None:
        """Start new episodes where `where` says, or everywhere."""
        self.simulator.reset(where, options)
        if self.limit:
            self._steps[slice(None) if where is None else where] = 0

    def step(self, actions: object, restart: Array | None = None) -> tuple[Array, Array, Array]:
        """Return rewards, terminations and truncations. Where `restart` says, reset instead."""
        rewards, terminated = self.simulator.step(actions, restart)
        truncated = np.zeros(self.count, dtype=bool)
        if self.simulator.truncates:
            truncated = self.simulator.truncated()
            terminated &= ~truncated
        if not self.limit:
            return rewards, terminated, truncated
        self._steps += 1
        if restart is not None:
            self._steps[restart] = 0
        truncated = truncated | (self._steps >= self.limit)
        if (onlooker := self.simulator.onlooker) is not None:
            onlooker.cut(self.simulator, truncated)
        return rewards, terminated, truncated


def batch_of(vector: object) -> Batch | None:
    """Return the batch of one of our native vector environments, or None for anything else."""
    batch = getattr(vector, "__dict__", {}).get("_batch")
    return batch if isinstance(batch, Batch) else None
