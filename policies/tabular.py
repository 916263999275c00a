"""Policies that are a table of action values."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.spaces import read_batch
from ..exact.problem import Problem
from .base import Critic, GreedyModel, PolicyAdapter
from .functions import PredictAdapter


class TabularModel(GreedyModel):
    """Greedy play from a table of action values, with SB3's `predict`."""

    def __init__(
        self, problem: Problem, q: Array, gamma: float, actions: Array | None = None
    ) -> None:
        self._problem, self.q, self.gamma = problem, q, gamma
        if actions is None:
            actions = np.where(problem.index.legal, q, -np.inf).argmax(axis=1)
        self.actions = actions

    def _rows(self, observations: Array) -> Array:
        interface = self._problem.game._interface
        own = observations if interface is None else interface.numbers_of(observations)
        return self._problem.by_observation.rows_of(own)

    def _q_values(self, observations: Array) -> Array:
        """0 once the episode is over."""
        rows = self._rows(observations)
        return self.q.take(rows, axis=0, mode="clip") * (rows < len(self.q))[:, None]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Array, None]:
        interface = self._problem.game._interface
        if interface is None:
            given, shape = np.asarray(observation), self._problem.index.observations.shape[1:]
            batch, single = given.reshape(-1, *shape), given.shape == shape
        else:
            batch, single = read_batch(interface.observation_space, observation)
        rows, count = self._rows(batch), len(self.actions)
        actions = self.actions.take(rows, mode="clip") * (rows < count)
        actions = actions if interface is None else interface.actions[actions]
        return (actions[0] if single else actions), None


class TabularAdapter(PredictAdapter):
    source: TabularModel

    def sampling(self, sampled: bool = True) -> PolicyAdapter:
        return self

    @property
    def critic(self) -> Critic:
        return Critic("Q", self.source._q_values, float(self.source.gamma))
