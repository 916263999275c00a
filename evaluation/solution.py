"""What `solve` returns."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Lookup
from ..core.checks import InputError, whole
from ..envs.unwrap.wrappers import refusal
from ..exact.box_problem import MENU, PaceProblem
from ..exact.problem import tied
from ..games.base import Array
from ..policies.view import View


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def time_note(layers: int) -> str:
    if layers == 1:
        return ""
    return (
        f"The time limit of {layers} steps counts: the optimum is that of an agent that knows the"
        " step."
    )


def wrapped_best_actions(view: View) -> Array:
    """(rows, 1): the wrapped `Box` actions that become the optimal ones, found by bisection."""
    problem, space, act = view.problem, view.action_space, view.act
    assert isinstance(problem, PaceProblem) and isinstance(space, spaces.Box) and act is not None
    rows, wanted = np.arange(problem.states.shape[1])[:, None], problem.optimum.actions
    ends = np.clip([space.low[0], space.high[0]], -1e6, 1e6)
    fast, slow = (np.full(rows.shape, end, np.float32) for end in ends)
    if (act(rows, fast) > act(rows, slow)).any():
        fast, slow = slow, fast
    for _ in range(64):
        middle = fast + (slow - fast) / 2
        too_slow = act(rows, middle) > wanted
        fast, slow = np.where(too_slow, fast, middle), np.where(too_slow, middle, slow)
    if (problem.worth(rows, act(rows, fast))[:, 0] < problem.optimum.values - 1e-6).any():
        raise refusal(", ".join(view.wrappers), "puts the best pace out of reach")
    return fast


class Solution:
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
        self.horizon = view.problem.layers if view.problem.layers > 1 else None
        self.note = time_note(view.problem.layers)
        self.observation_space, self.action_space = view.observation_space, view.action_space
        self._wrapped_actions = None if view.act is None else wrapped_best_actions(view)
        self._lookup: Lookup | None = None
        if view.see is not None and view.problem.finite:  # now, while running statistics hold still
            seen = np.concatenate([self.observations, view.see(view.problem.final_states)])
            self._lookup = Lookup(seen)
            self._agreed = self._agreed_actions(self._lookup.find(self.observations))

    def _agreed_actions(self, twin: Array) -> Array:
        """Optimal actions by layer and row, the same wherever a wrapper shows two states alike."""
        best, shape = self._problem.optimum, (self._problem.layers, len(twin), -1)
        if (twin == np.arange(len(twin))).all():
            return best.actions
        good = tied(best.q).reshape(shape)
        for layer in good:
            np.logical_and.at(layer, twin, layer.copy())
        if (
            not self._problem.actions
            or not good.any(axis=2).all()
            or getattr(self._problem, "endless", False)
        ):
            raise refusal(", ".join(self._view.wrappers), "hides differences between states")
        return good.argmax(axis=2).ravel()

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
        return read_only(self._problem.optimum.values[: self._problem.states.shape[1]])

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
        return (
            self._problem.rows_seen(batch) if self._lookup is None else self._lookup.require(batch)
        )

    def _advise(self, batch: Array, step: int) -> tuple[Array, Array]:
        step = whole("step", step, 0) * (self.horizon is not None)
        if self._view.see is None:
            return self._problem.advise(batch, step)
        if self._lookup is None:
            raise refusal(", ".join(self._view.wrappers), "hides the real-valued scores")
        return self._problem.advice(self._rows(batch), step, self._agreed)

    def q_values(self, observations: Any, step: int = 0, actions: Any = None) -> Array:
        """The worth of each action, with perfect play afterwards; a masked one's is the forfeit.

        For a `Box` action, of each of `actions`; by default 201 evenly spaced ones.
        """
        batch, single = self._batch(observations)
        problem, space = self._problem, self.action_space
        if isinstance(problem, PaceProblem) and isinstance(space, spaces.Box):
            low, high = np.nan_to_num([space.low[0], space.high[0]], posinf=1, neginf=-1)
            asked = low + (high - low) * (MENU + 1) / 2 if actions is None else np.ravel(actions)
            if not ((asked >= space.low) & (asked <= space.high)).all():
                raise InputError(f"actions is {actions!r}, but they must lie in {space}.")
            rows = np.arange(problem.states.shape[1])[:, None]
            asked = np.tile(asked.astype(np.float64), (len(rows), 1))
            q = problem.worth(
                rows, asked if self._view.act is None else self._view.act(rows, asked)
            )
            q = np.vstack([q, np.zeros(q.shape[1])])[self._rows(batch).clip(max=len(rows))]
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
