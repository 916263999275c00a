"""What `evaluate` returns: the score, and where the rest was lost."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, read_only
from ..core.checks import InputError, whole
from ..exact.policy_values import PolicyValues
from ..policies.base import PolicyAdapter
from .critics import CriticError, critic_error
from .gradients import cosine, exact_gradient, sampled_gradient
from .mistakes import Mistake, costliest_mistakes
from .policy_maps import policy_map
from .solution import bounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Evaluation:
    """A policy's exact score. Arrays are by row of `solve(env).observations`.

    Attributes:
        value: the policy's expected payoff from the start.
        optimal: that of the best reply to the same opponent, from the same seat.
        is_upper_bound: whether state is hidden, so that `optimal` and `regret` are at most these.
        error: a bound on `value`'s error, or an estimate where something is integrated.
        deterministic: whether a model's greedy action was asked for.
        scored: "greedy" or "sampled" for a model; "as given" for a name or a function.
        note: what else a reader of `optimal` must know, or "".
    """

    def __init__(
        self, policy: PolicyAdapter, values: PolicyValues, deterministic: bool = True
    ) -> None:
        policy.view.best_wrapped_actions()  # refuses wrappers that put the optimum out of reach
        self._policy, self._version, self._problem = policy, policy.version(), policy.view.problem
        self._values, self.value, self.error = values, values.value, values.error
        self.optimal = self._problem.optimum.value
        self.deterministic, self.scored = deterministic, policy.scored
        self.note, self.is_upper_bound = policy.view.note, policy.view.is_upper_bound
        if self._problem.game._interface is not None and not self._problem.index.legal.all():
            self._check_no_error()

    def _check_no_error(self) -> None:
        """A captured environment may raise one for a masked action, which then has no value."""
        index, values = self._problem.index, self._values
        taken = (values.probabilities * ~np.tile(index.legal, (self._problem.stages, 1))).any(
            axis=1
        )
        rows = np.flatnonzero(taken & (values.visits > 0))
        if len(rows):
            raise InputError(
                f"At {index.describe(rows[0] % len(index))} this policy takes a masked action, for "
                "which the environment raises an error. Use one that obeys action_masks(), such as "
                "maskable-ppo."
            )

    def __repr__(self) -> str:
        note = f", note={self.note!r}" if self.note else ""
        optimal, regret = (bounded(x, self.is_upper_bound) for x in (self.optimal, self.regret))
        return (
            f"Evaluation(value={self.value!r}, optimal={optimal}, regret={regret}, "
            f"scored={self.scored!r}{note})"
        )

    @property
    def regret(self) -> float:
        return self.optimal - self.value

    def _by_step(self, array: Array) -> Array:
        return array.reshape(self._problem.stages, -1)

    @property
    def values(self) -> Array:
        """The policy's value from each state; under a time limit, at step 0."""
        return read_only(self._by_step(self._values.values)[0])

    @cached_property
    def visits(self) -> Array:
        """Expected visits to each state in an episode, discounted if the game is."""
        return read_only(self._by_step(self._values.visits).sum(axis=0))

    @cached_property
    def regret_by_state(self) -> Array:
        """Visits times the cost of the action chosen. It sums to `regret`."""
        return read_only(self._by_step(self._values.regrets).sum(axis=0))

    @property
    def optimal_share(self) -> float:
        """The share of decisions that are optimal, by visits. If play never ends, of its tail."""
        visits = self._values.state_weights
        return float(visits @ self._values.optimal_prob / visits.sum()) if visits.any() else 1.0

    @property
    def episode_length(self) -> float:
        """Expected steps in an episode."""
        return self._values.length

    def mistakes(self, count: int = 10) -> list[Mistake]:
        """The costliest states, worst first."""
        return costliest_mistakes(self._problem, self._values, whole("count", count, 0))

    def heat_map(self) -> "Figure":
        """A Matplotlib figure of this policy, the optimal one, and regret by state."""
        from .policy_plots import plot_policy

        return plot_policy(policy_map(self._problem, self._values, self.is_upper_bound))

    def _unchanged_policy(self) -> PolicyAdapter:
        if self._policy.version() != self._version:
            raise InputError(
                "The model has been trained since it was evaluated. Evaluate it again."
            )
        return self._policy

    def critic_error(self) -> CriticError:
        """How far the model's critic or Q-function is from the truth, under its own gamma and
        reward scale. An error for a policy that has none."""
        return critic_error(self._unchanged_policy())

    def policy_gradient(self) -> Array:
        """For PPO, MaskablePPO and A2C: the exact gradient of the sampled policy's value.

        It is flat, in the order of `model.policy.parameters()`, and 0 for the critic's own weights.
        """
        return exact_gradient(self._unchanged_policy())

    def gradient_cosine(
        self,
        estimate: Any = None,
        *,
        steps: int = 65_536,
        gae_lambda: float | None = None,
        seed: int = 0,
    ) -> float:
        """The cosine between `policy_gradient()` and your `estimate` of it, flat or by parameter.

        Without one, GAE estimates it from whole episodes of about `steps` steps in all, with the
        model's critic, gamma and, unless given, `gae_lambda`.
        """
        exact = self.policy_gradient()
        if estimate is None:
            estimate = sampled_gradient(self._policy, whole("steps", steps, 1), gae_lambda, seed)
        return cosine(self._policy, exact, estimate)
