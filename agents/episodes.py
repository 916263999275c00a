"""Sampled play for a learner that keeps a table. It is told rows, rewards and masks alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..envs.simulators.table import TableSimulator
from ..exact.problem import TabularProblem
from ..policies.tabular import TabularModel, looks_of


class Episodes:
    """Many at once. A row past the last of `legal` is an episode's end.

    Where `restart` is set, the next step starts a new episode and is no sample.
    """

    def __init__(
        self, problem: TabularProblem, world: TabularProblem, settings: Mapping[str, Any], seed: int
    ) -> None:
        self._problem, self.legal = problem, problem.index.legal
        self.count = max(1, min(settings["n_envs"], settings["steps"] // 200))
        self.turns = -(-settings["steps"] // self.count)
        self._simulator = TableSimulator(world, self.count, settings["random_starts"])
        env_seed, own_seed = np.random.SeedSequence(seed).generate_state(2)
        self._simulator.seed(env_seed)
        self._rng = np.random.SFC64(own_seed)
        self._limit, self._age = settings["episode_steps"], np.zeros(self.count, np.int64)
        self._alike: Array | None = None
        if not problem.interface.shows_state:
            endings = len(self.legal) + np.arange(problem.final_states.shape[1])
            self._alike = np.append(looks_of(problem), endings)
        self._simulator.reset()
        self.restart = np.ones(self.count, dtype=bool)

    def rows(self) -> Array:
        """Where state is hidden, one row stands for all that look alike, masks included."""
        rows = self._simulator.rows
        return rows.copy() if self._alike is None else self._alike[rows]

    def bits(self) -> Array:
        """A random word for each episode, for the learner's own draws."""
        return self._rng.random_raw(self.count).view(np.int64)

    def step(self, actions: Array) -> tuple[Array, Array]:
        """Rewards and terminations."""
        rewards, terminated = self._simulator.step(actions, self.restart)
        if self._limit:
            self._age = (self._age + 1) * ~self.restart
        self.restart = terminated | (self._age >= self._limit) if self._limit else terminated
        return rewards, terminated

    def model(self, q: Array, gamma: float, actions: Array | None = None) -> TabularModel:
        if self._alike is not None:
            rows = self._alike[: len(q)]
            q, actions = q[rows], None if actions is None else actions[rows]
        return TabularModel(self._problem, q, gamma, actions)
