"""Sampled play for a learner that keeps a table. It is told rows, rewards and masks alone."""

import numpy as np

from ..core.arrays import Array
from ..envs.simulators.table import TableSimulator
from ..exact.problem import TabularProblem
from ..policies.tabular import TabularModel, first_aliased_rows
from .spec import Settings


class Episodes:
    """Many episodes, played side by side. A row past the last of `legal` is an episode's end.

    The model is learned for `problem`, from play in `simulated`, which under self-play has both
    seats. Where `restart` is set, the next step starts a new episode and is no sample.
    """

    def __init__(
        self, problem: TabularProblem, simulated: TabularProblem, settings: Settings, seed: int
    ) -> None:
        self._problem, self.legal = problem, problem.index.legal
        self.count = max(1, min(settings["n_envs"], settings["steps"] // 200))
        self.turns = -(-settings["steps"] // self.count)
        self._simulator = TableSimulator(simulated, self.count, settings["random_starts"])
        env_seed, own_seed = np.random.SeedSequence(seed).generate_state(2)
        self._simulator.seed(env_seed)
        self._rng = np.random.SFC64(own_seed)
        self._limit, self._age = settings["episode_steps"], np.zeros(self.count, np.int64)
        self._aliases: Array | None = None
        if not problem.interface.shows_state:
            endings = len(self.legal) + np.arange(problem.final_states.shape[1])
            self._aliases = np.append(first_aliased_rows(problem), endings)
        self._simulator.reset()
        self.restart = np.ones(self.count, dtype=bool)

    def rows(self) -> Array:
        """Return each episode's row. One stands for all with the same observation and masks."""
        rows = self._simulator.rows
        return rows.copy() if self._aliases is None else self._aliases[rows]

    def bits(self) -> Array:
        """Return a random word for each episode, for the learner's own draws."""
        return self._rng.random_raw(self.count).view(np.int64)

    def step(self, actions: Array) -> tuple[Array, Array]:
        """Take the actions, and return the rewards and terminations."""
        rewards, terminated = self._simulator.step(actions, self.restart)
        if self._limit:
            self._age = (self._age + 1) * ~self.restart
        self.restart = terminated | (self._age >= self._limit) if self._limit else terminated
        return rewards, terminated

    def model(self, q: Array, gamma: float, actions: Array | None = None) -> TabularModel:
        """Return the model of a learned table, in which aliased rows share their entries."""
        if self._aliases is not None:
            rows = self._aliases[: len(q)]
            q, actions = q[rows], None if actions is None else actions[rows]
        return TabularModel(self._problem, q, gamma, actions)
