"""What `solve` returns."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array, read_only
from ..core.checks import InputError, whole
from ..exact.box_problem import ACTION_GRID, BoxProblem
from ..exact.optimum import Optimum, tied
from ..exact.states import ObservationIndex
from ..exact.table_problem import TableProblem
from ..policies.base import GreedyModel
from ..policies.view import View


def time_note(horizon: int | None) -> str:
    if horizon is None:
        return ""
    steps = "1 step" if horizon == 1 else f"{horizon} steps"
    return f"The time limit of {steps} counts: the optimum is that of an agent that knows the step."


class Solution(GreedyModel):
    """The best that any agent can do in an environment. It also acts, as an SB3 model does.

    Attributes:
        value: the optimal expected payoff from the start.
        error: a bound on `value`'s error; 0 where there is only rounding.
        horizon: the time limit, where one cuts episodes short; otherwise None.
        note: what else a reader of `value` must know, or "".
    """

    def __init__(self, view: View) -> None:
        self._view, self._problem = view, view.problem
        self.value, self.error = view.problem.value()
        self.horizon, self.note = view.problem.horizon, time_note(view.problem.horizon)
        self.observation_space, self.action_space = view.observation_space, view.action_space
        self._wrapped_actions = view.best_wrapped_actions()
        self._wrapped_rows: ObservationIndex | None = None
        if view.see is not None and view.problem.finite:  # now, while running statistics hold still
            finals = view.see(view.problem.final_states)
            self._wrapped_rows = ObservationIndex(self.observations, finals)
            self._agreed = self._agreed_optimum(self._wrapped_rows.rows_of(self.observations))

    def _agreed_optimum(self, twin: Array) -> Optimum:
        """With the same action wherever a wrapper shows two states alike."""
        problem, best = self._problem, self._problem.optimum
        if (twin == np.arange(len(twin))).all():
            return best
        good = tied(best.q).reshape(problem.stages, len(twin), -1)
        for stage in good:
            np.logical_and.at(stage, twin, stage.copy())
        sure_to_end = isinstance(problem, TableProblem) and not problem.mdp.endless
        if not (sure_to_end and good.any(axis=2).all()):
            raise self._view.refusal("hides differences between states")
        return best._replace(actions=good.argmax(axis=2).ravel())

    def __repr__(self) -> str:
        note = f", note={self.note!r}" if self.note else ""
        return f"Solution(value={self.value!r}, error={self.error:.1e}{note})"

    @cached_property
    def observations(self) -> Array:
        """One row for each decision state."""
        return read_only(self._view.observe(self._problem.states))

    @property
    def values(self) -> Array:
        """The optimal value of each row of `observations`, at step 0."""
        return read_only(self._problem.optimum.values[: len(self._problem.index)])

    def _batch(self, observation: Any) -> tuple[Array, bool]:
        shape, given = self.observation_space.shape or (), np.asarray(observation)
        if given.dtype.kind not in "iufb" or shape not in (given.shape, given.shape[1:]):
            raise InputError(
                f"The observations are {given.dtype} of shape {given.shape}. Give one of shape "
                f"{shape}, or a batch of them."
            )
        if not np.isfinite(given).all():
            raise InputError("The observations hold NaN or infinity. Pass them unchanged.")
        return given.reshape(-1, *shape), given.shape == shape

    def _rows(self, batch: Array) -> Array:
        return (self._wrapped_rows or self._problem.by_observation).rows_of(batch)

    def _advise(self, batch: Array, step: int) -> tuple[Array, Array]:
        step = whole("step", step, 0) * (self.horizon is not None)
        if self._view.see is None:
            return self._problem.advise(batch, step)
        if self._wrapped_rows is None:
            raise self._view.refusal("hides the real-valued state")
        return self._agreed.at(self._rows(batch), len(self._problem.index), step)

    def _box_q_values(self, problem: BoxProblem, batch: Array, actions: Any) -> Array:
        space, count = self.action_space, len(problem.index)
        assert isinstance(space, spaces.Box)
        low, high = np.nan_to_num([space.low[0], space.high[0]], posinf=1, neginf=-1)
        asked = low + (high - low) * (ACTION_GRID + 1) / 2 if actions is None else np.ravel(actions)
        if not ((asked >= space.low) & (asked <= space.high)).all():
            raise InputError(f"actions is {actions!r}, but they must lie in {space}.")
        asked = np.tile(asked.astype(np.float64), (count, 1))
        q = problem.q(self._view.own_actions(problem.states, asked))
        return np.vstack([q, np.zeros(q.shape[1])])[self._rows(batch).clip(max=count)]

    def q_values(self, observations: Any, step: int = 0, actions: Any = None) -> Array:
        """The value of each action, with perfect play afterwards; a masked one's is the forfeit.

        For a `Box` action, of each of `actions`; by default 201 evenly spaced ones.
        """
        batch, single = self._batch(observations)
        if isinstance(self._problem, BoxProblem):
            q = self._box_q_values(self._problem, batch, actions)
        else:
            q = self._advise(batch, step)[0]
            q = q if actions is None else q[:, actions]
        return q[0] if single else q

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        step: int = 0,
    ) -> tuple[Array, None]:
        """An optimal legal action for one observation or a batch, after `step` steps."""
        batch, single = self._batch(observation)
        if self._wrapped_actions is None:
            actions = self._advise(batch, step)[1]
        else:
            actions = self._wrapped_actions[
                self._rows(batch).clip(max=len(self._wrapped_actions) - 1)
            ]
        return (actions[0] if single else actions), None
