"""What a sample of episodes earned and cost, and the interval that follows from it."""

from functools import cached_property

import numpy as np

from ...capture.target import Target
from ...core.arrays import Floats
from ...exact.values.policy_values import PolicyValues
from ...policies.base import PolicyAdapter
from .episodes import Step
from .intervals import Extremes, Interval, interval, interval_of_returns
from .positions import rows_at
from .regret import Costs, RegretAccumulator


class Sample:
    """The episodes that one policy has played. Read it only once every step has been added.

    Attributes:
        returns: by episode, discounted.
        regrets: likewise.
        lengths: by episode.
        is_normalised: whether a running normaliser stands between the rewards and the agent.
        has_returns: whether `returns` are in the problem's own rewards.
        width: how many episodes in turn shared a batch, and so may depend on each other.
        may_know_more: whether the agent may read what the optimal one cannot.
        exact: the policy's exact values, if it is a name or a table.
    """

    width, may_know_more = 1, False
    exact: PolicyValues | None = None

    def __init__(self, target: Target, policy: PolicyAdapter, episodes: int) -> None:
        self.target, self.policy, self.problem = target, policy, target.view.problem
        self.is_normalised = target.view.reward is not None or target.scales_rewards
        self.has_returns = target.agent_view is None or not self.is_normalised
        self.returns, self.regrets = np.zeros((2, episodes))
        self.lengths, self._was_masked = np.zeros(episodes, np.int64), np.zeros(episodes, bool)
        self._costs = Costs(target.view)
        self._cut_at = 0.0  # the discount at which episodes were cut, if any were
        # By row, each action's discounted count; or for a `Box` the visits, actions and costs.
        rows, actions = self._costs.gaps.shape
        self._sums = np.zeros((rows, 3 if self.problem.box else actions))

    def add(self, step: Step) -> None:
        """Count one step of a wave, whose actions are the problem's own."""
        problem, live = self.problem, np.flatnonzero(step.live)
        episodes = step.first + live
        if step.step == 0:
            self._wave = RegretAccumulator(self._costs, len(step.live))
        self._wave.add(step.positions, step.actions)
        self.regrets[episodes] = self._wave.regrets[live]
        self.returns[episodes] += step.weight * step.rewards[live]
        self.lengths[episodes] += 1
        if step.is_cut and not step.terminated[live].all():
            self._cut_at = step.weight * problem.objective.discount

        rows = rows_at(problem, step.positions.at)
        deciding = live[rows[live] < len(problem.index)]
        rows, actions = rows[deciding], step.actions[deciding]
        staged = rows + min(step.step, problem.objective.stages - 1) * len(problem.index)
        if problem.box:  # an episode has one decision, so its regret is that action's cost
            added = np.ones(len(rows)), actions, self._wave.regrets[deciding]
            np.add.at(self._sums, staged, np.column_stack(added))
        else:
            self._was_masked[step.first + deciding] |= ~problem.index.legal[rows, actions]
            np.add.at(self._sums, (staged, actions), step.weight)

    @property
    def forfeits(self) -> float:
        """The share of episodes that had a masked action."""
        return float(self._was_masked.mean())

    @cached_property
    def values(self) -> PolicyValues:
        """The policy's visits, choices and costs by row, as far as they were sampled."""
        problem, sums = self.problem, self._sums
        values = PolicyValues(lambda: problem.optimum)
        visits = sums[:, 0] if problem.box else sums.sum(axis=1)
        means = sums / np.where(visits > 0, visits, 1)[:, None]
        values.visits, values.error = visits / len(self.returns), 0.0
        if problem.box:
            values.choices, values.costs = means[:, 1:2], means[:, 2]
        else:
            values.choices = means
            values.costs = (means * np.where(means > 0, self._costs.gaps, 0)).sum(axis=1)
        return values

    @cached_property
    def _step_extremes(self) -> Extremes:
        """The extremes of an episode with one reward, or one mistake."""
        problem, costliest = self.problem, self._costs.greatest
        if problem.tabular is None:  # it is won or lost
            return Extremes(0.0, 1.0, costliest)
        table, optimal = problem.tabular.table, problem.optimum.value
        least = greatest = optimal  # where play goes on for good, one reward says little
        if not self._cut_at:
            rewards = table.reward[table.graph.per_edge(table.weights(1.0 * table.legal) > 0)]
            least, greatest = float(rewards.min()), float(rewards.max())
        least, greatest = min(least, optimal - costliest), max(greatest, optimal)
        return Extremes(least + self._noise[0], greatest + self._noise[1], costliest)

    @cached_property
    def _noise(self) -> Floats:
        """The most by which one noisy reward falls short of its mean, and passes it."""
        noise = self.problem.tabular and self.problem.tabular.table.noise
        gaps = [np.subtract(each.ends, float(each)) for each in noise.rewards] if noise else [[0]]
        return np.array([np.min(gaps), np.max(gaps)], np.float64)

    @cached_property
    def extremes(self) -> Extremes:
        """The extremes of an episode that goes on from any state as well or as badly as any can.

        Where play can lose without limit, only the policy's `exact` values give a bound.
        """
        problem, best, step = self.problem, self.problem.optimum.values, self._step_extremes
        worst: Floats | None = problem.tabular.worst_values if problem.tabular else np.zeros(1)
        if worst is None and self.exact is not None and np.isfinite(self.exact.value):
            worst = self.exact.values
        greatest = max(step.greatest_return, float(best[np.isfinite(best)].max() + self._noise[1]))
        if worst is None:
            return Extremes(-np.inf, greatest, np.inf)
        reachable = np.isfinite(best) & np.isfinite(worst)
        best, worst = best[reachable], np.broadcast_to(worst, reachable.shape)[reachable]
        costliest = max(step.greatest_cost, float((best - worst).max(initial=0)))
        least = float((worst + self._noise[0]).min(initial=step.least_return))
        return Extremes(least, greatest, costliest)

    def _least_regret(self) -> float:
        """Return the least of an episode, which is negative where a masked action is best."""
        least = float(self._costs.gaps.min(where=np.isfinite(self._costs.gaps), initial=0))
        return min(least, float(self.regrets.min())) if least < 0 else 0.0

    def interval(self) -> Interval:
        """Return the estimate. Its interval also covers the optimum's error and any cut tail."""
        best = self.problem.optimum
        if self.may_know_more:
            found = interval_of_returns(self.returns, self.extremes, self.width)
        else:
            returns = self.returns if self.has_returns else None
            bounds = self._step_extremes, self.extremes, self.width, self._least_regret()
            found = interval(returns, self.regrets, best.value, *bounds)
        slack = best.error
        if self._cut_at:
            lost = self._costs.greatest / (1 - self.problem.objective.discount)
            slack = float(slack + self._cut_at * (np.abs(best.values).max() + lost))
        return Interval(found.value, found.low - slack, found.high + slack)
