"""Policies that are a table of action values."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..exact.problem import Problem
from .base import Critic, GreedyModel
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

    def _q_values(self, observations: Array) -> Array:
        """0 once the episode is over."""
        rows = self._problem.by_observation.rows_of(observations)
        return self.q.take(rows, axis=0, mode="clip") * (rows < len(self.q))[:, None]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Array, None]:
        given, shape = np.asarray(observation), self._problem.index.observations.shape[1:]
        rows = self._problem.by_observation.rows_of(given.reshape(-1, *shape))
        actions = np.append(self.actions, 0)[rows.clip(max=len(self.actions))]
        return (actions[0] if given.shape == shape else actions), None


class TabularAdapter(PredictAdapter):
    source: TabularModel
    repeatable = True

    @property
    def critic(self) -> Critic:
        return Critic("Q", self.source._q_values, float(self.source.gamma))
