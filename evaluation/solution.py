"""What `solve` returns."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array, read_only
from ..core.checks import InputError, whole
from ..core.limits import rounded_up
from ..core.spaces import all_actions, columns, join, read_batch
from ..exact.presentation import Presentation
from ..exact.problem import BoxProblem, Problem
from ..exact.quadrature import ACTION_GRID
from ..exact.states import ObservationIndex
from ..games.base import VectorGame
from ..policies.base import GreedyModel
from ..policies.view import View
from .controllers import Controls, Tracking
from .look_alikes import OVER, LookAlikes
from .notebook import Labels, StateReport, summary_html
from .policy_maps import policy_map

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def bounded(number: float, is_upper_bound: bool, digits: int | None = None) -> str:
    return "at most " * is_upper_bound + (f"{number:.{digits}g}" if digits else repr(number))


class Solution(GreedyModel):
    """The best that any agent can do in an environment. It also acts, as an SB3 model does.

    Attributes:
        value: the optimal expected payoff from the start; `high`, if that is all that is known.
        low: what playing `predict` earns. The optimum lies from this to `high`.
        high: the optimum, or where state is hidden a bound on it.
        is_upper_bound: whether those two differ by more than a millionth of the values' size.
        error: a bound on `value`'s error, rounding included; an estimate for a real-valued state.
        horizon: the time limit, where one cuts episodes short; otherwise None.
        note: what else a reader of `value` must know, or "".
    """

    def __init__(self, view: View) -> None:
        self._view, self._problem, self._labels = view, view.problem, Labels(view)
        if view.hides and view.problem.tabular is None:
            raise view.refusal("hides differences between the states of a game that is not finite")
        self.value, self.error = view.problem.value()
        self._controls = Controls(view)
        self.low, self.high, self.is_upper_bound = self._controls.bracket(self.value)
        self.horizon, self.note = self._controls.horizon, view.note_if(self.is_upper_bound)
        self.observation_space, self.action_space = view.observation_space, view.action_space
        self._wrapped_actions = view.best_wrapped_actions()
        self._sees_states = self._controls.sees_states

    @cached_property
    def _look_alikes(self) -> LookAlikes:
        if self._problem.grid:
            raise self._view.refusal("hides the real-valued state")
        return LookAlikes(self._view)

    def __repr__(self) -> str:
        note = f", note={self.note!r}" if self.note else ""
        value = bounded(self.value, self.is_upper_bound)
        low = f", low={self.low!r}" * self.is_upper_bound
        return f"Solution(value={value}{low}, error={rounded_up(self.error)}{note})"

    def _repr_html_(self) -> str:
        figures = {"optimal value": bounded(self.value, self.is_upper_bound, 12)}
        figures |= {"predict earns": f"{self.low:.12g}"} if self.is_upper_bound else {}
        figures |= {"error": rounded_up(self.error), "payoff": str(self._problem.game.payoff)}
        return summary_html("Solution", figures, self.note, ())

    @property
    def states(self) -> tuple[Any, ...]:
        """The label of each row: a game's own state, or an environment's observation."""
        return self._labels.states

    @property
    def actions(self) -> tuple[Any, ...]:
        """The label of each discrete action, by its number."""
        return self._labels.actions

    @property
    def _best_actions(self) -> Array:
        best = self._wrapped_actions
        return (self._problem.optimum.actions if best is None else best)[: len(self._problem.index)]

    def _of(self, nearby: Problem) -> "Solution":
        return self if nearby is self._problem else Solution(replace(self._view, problem=nearby))

    def _showing(self, batch: Array) -> "Solution":
        """This solution, or one with rows for those of these observations that it lacks."""
        return self._of(self._problem.around_observations(batch)) if self._sees_states else self

    def at(self, state: Any) -> StateReport:
        """The optimal `value`, `action` and `q_values` in one state, by labels.

        `state` is one of `states`, or anything that `exactgym advise --state` takes. It is at
        step 0 unless its words name another.
        """
        state, step = Presentation(self._problem).read_step(state)
        column, game = self._labels.read(state), self._problem.game
        nearby = self._of(self._problem.around(column))
        if nearby is self:
            return self._report(int(self._problem.index.rows_of(column)[0]), step)
        if isinstance(game, VectorGame) and not game.deciding(column)[0]:
            return StateReport(-1, float(nearby.values[0]), None, {}, {})
        return replace(nearby._report(0, 0), row=-1)

    def _report(self, row: int, step: int) -> StateReport:
        best, at = self._problem.optimum, row + step * len(self._problem.index)
        actions = best.actions if self._wrapped_actions is None else self._wrapped_actions
        return self._labels.report(row, best.values[at], actions[[at]], best.q[at])

    def to_frame(self) -> "DataFrame":
        """By row, at step 0: the `state`, its optimal `value` and `action`, and each `q`."""
        columns = {"value": self.values, "action": self._labels.chosen(self._best_actions)}
        return self._labels.frame(columns, {"q": self._problem.optimum.q[: len(self.values)]})

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the optimal policy, on the Matplotlib axes `ax` or in a new figure."""
        from ..figures.policy_plots import plot_panel

        values = self._problem.evaluate("optimal")
        return plot_panel(policy_map(self._problem, values, self.is_upper_bound), "optimal", ax)

    @cached_property
    def observations(self) -> Any:
        """One row for each decision state; in each part, for a `Dict` or `Tuple` space."""
        packed = self._view.observe(self._problem.states)
        return join(self.observation_space, map(read_only, columns(packed)))

    @property
    def values(self) -> Array:
        """The optimal value of each row of `observations`, at step 0."""
        return read_only(self._problem.optimum.values[: len(self._problem.index)])

    def _rows(self, batch: Array) -> Array:
        """Where no two states look alike."""
        if self._view.observation is None:
            return self._problem.by_observation.rows_of(batch)
        finals = self._view.observation(self._problem.final_states)
        return ObservationIndex(self._view.observation(self._problem.states), finals).rows_of(batch)

    def _step(self, step: int) -> int:
        return whole("step", step, 0) * (self.horizon is not None)

    def _best_at(self, batch: Array, step: int | Array) -> Array:
        """Where observations are the problem's own."""
        problem = self._problem
        if self.horizon is None:
            return problem.advise(batch)[1]
        rows = problem.by_observation.rows_of(batch)
        return problem.optimum.actions_at(rows, len(problem.index), step)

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
        """The value of each action, with perfect play afterwards; masked ones too.

        For a `Box` action, of each of `actions`; by default 201 evenly spaced ones. Where
        states look alike it is their mean, by how often optimal play is in each.
        """
        batch, single = read_batch(self.observation_space, observations)
        nearby = self._showing(batch)
        if nearby._problem.box:
            q = nearby._box_q_values(nearby._problem.box, batch, actions)
        else:
            if self._sees_states:
                q = nearby._problem.advise(batch, self._step(step))[0]
            else:
                alike = self._look_alikes
                classes = alike.classes_of(alike.read(batch)[0], self._step(step))
                q = alike.q[classes] * (classes != OVER)[:, None]
            q = q if actions is None else q[:, actions]
        return q[0] if single else q

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        step: int | None = None,
    ) -> tuple[Array, Any]:
        """Return a legal action for one observation or a batch, and a `state` to pass back.

        Played so, it earns `low`. The `state` holds its clock under a time limit, or its memory
        where it needs one; otherwise it is None.

        Args:
            observation: as the environment gives it.
            state: what the last call returned; None at the start of an episode.
            episode_start: in a batch, where a new episode begins, so that `state` does not count.
            deterministic: has no effect.
            action_masks: only needed where they do not follow from the observation.
            step: the steps taken so far, if you keep the clock yourself.
        """
        batch, single = read_batch(self.observation_space, observation)
        nearby, memory = self._showing(batch), None
        before = _memory_of(state, episode_start, len(batch))
        steps: int | Array = self._step(step or 0)
        if step is None and self.horizon is not None:
            steps = memory = np.minimum(before + 1, self.horizon - 1)

        if self._problem.box and self._view.wrappers:
            best = nearby._best_actions
            actions = best[nearby._rows(batch).clip(max=len(best) - 1)]
        elif self._sees_states:
            actions = nearby._best_at(batch, steps)
        else:
            controller = self._controls.controller
            if isinstance(controller, Tracking):
                numbers, memory = controller.act(batch, action_masks, before)
            else:
                numbers = controller.act(batch, action_masks, steps)
            actions = all_actions(self.action_space)[numbers]
        return (actions[0] if single else actions), memory


def _memory_of(state: Any, starts: Any, count: int) -> Array:
    """By episode, the step or the row that `predict` last acted in; OVER where one begins."""
    before = np.full(count, OVER) if state is None else np.ravel(state)
    is_new = np.ravel(False if starts is None else starts)
    if before.dtype.kind != "i" or len(before) != count or len(is_new) not in (1, count):
        raise InputError(
            f"state is {state!r:.80} and episode_start is {starts!r:.80}, which do not fit {count} "
            "observation(s). Pass the `state` that predict() last returned, or None."
        )
    return np.where(is_new, OVER, before)


def named_if_optimal(policy: Any, view: View) -> Any:
    """Return what to score for `policy`, where that is the optimum of `view`.

    If the table's optimal policy would need to see hidden state, "optimal" is what `predict` plays.
    A `Solution` that needs memory acts as the table's optimal policy, which knows the belief.
    """
    if isinstance(policy, str) and policy == "optimal" and view.is_upper_bound:
        policy = Solution(view)
    if type(policy) is Solution and policy._controls.needs_memory and policy._view.is_like(view):
        return "optimal"
    return policy
