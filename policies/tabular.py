"""Policies that are a table of action values."""

from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, Lookup
from ..core.checks import InputError
from ..core.spaces import allowed_actions
from ..exact.problem import Problem
from ..exact.states import first_alike
from .base import Critic, GreedyModel, PolicyAdapter
from .functions import PredictAdapter


def first_aliased_rows(problem: Problem) -> Array:
    """Return for each row the first that shows the same observation and allows the same actions."""
    index = problem.index
    return first_alike(np.column_stack([first_alike(index.observations), index.legal]))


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
        own = self._problem.interface.own_observations(observations)
        return self._problem.by_observation.rows_of(own)

    @cached_property
    def _by_masks(self) -> Lookup | None:
        """Finds a row from its first look-alike and its masks; None if no masks are needed."""
        index = self._problem.index
        if self._problem.interface.shows_state or index.legal.all():
            return None
        alike = first_alike(index.observations)
        if np.array_equal(index.legal, index.legal[alike]):
            return None
        return Lookup(np.column_stack([alike, index.legal]))

    def _told_apart(self, rows: Array, action_masks: Any) -> Array:
        if self._by_masks is None:
            return rows
        if action_masks is None:
            raise InputError(
                "In this environment the legal actions do not follow from the observation. Pass "
                "its masks, as in predict(observation, action_masks=masks)."
            )
        masks = np.asarray(action_masks, dtype=bool).reshape(len(rows), -1)
        allowed = allowed_actions(self._problem.interface.action_space, masks)
        found = self._by_masks.find(np.column_stack([rows, allowed]))
        if ((found < 0) & (rows < len(self.q))).any():
            raise InputError(
                "These action_masks never come with this observation. Pass both unchanged, from "
                "the environment that the model was trained in."
            )
        return np.where(found < 0, rows, found)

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
        action_masks: Any = None,
    ) -> tuple[Array, None]:
        """`action_masks` are read only where they do not follow from the observation."""
        interface = self._problem.interface
        batch, single = interface.read_observations(observation)
        rows = self._told_apart(self._problem.by_observation.rows_of(batch), action_masks)
        numbers = self.actions.take(rows, mode="clip") * (rows < len(self.actions))
        actions = interface.actions(numbers)
        return (actions[0] if single else actions), None


class TabularAdapter(PredictAdapter):
    source: TabularModel

    def sampling(self, sampled: bool = True) -> PolicyAdapter:
        return self

    @property
    def critic(self) -> Critic:
        return Critic("Q", self.source._q_values, float(self.source.gamma))
