"""What `evaluate` returns: the score, and where the rest was lost."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, read_only
from ..core.checks import InputError, whole
from ..exact.actions import BoxActions
from ..exact.policy_values import PolicyValues
from ..exact.tables.returns import ReturnDistribution
from ..policies.base import PolicyAdapter
from .baselines import baseline_value, gain
from .controllers import Bracket, Controls
from .critics import CriticError, critic_error, given_critic_error, return_distance
from .forfeits import check_no_error, forfeit_note, forfeit_probability
from .gradients import cosine, exact_gradient, sampled_gradient
from .mistakes import Mistake, costliest_mistakes
from .notebook import Labels, StateReport, summary_html
from .policy_maps import policy_map
from .solution import bounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Evaluation:
    """A policy's exact score. Arrays are by row of `solve(env).observations`.

    Attributes:
        value: the policy's expected payoff from the start.
        optimal: that of the best reply to the same opponent, from the same seat.
        error: a bound on `value`'s error, or an estimate where something is integrated.
        deterministic: whether a model's greedy action was asked for.
        scored: "greedy" or "sampled"; or "as given" for actions and probabilities.
    """

    def __init__(
        self, policy: PolicyAdapter, values: PolicyValues, deterministic: bool = True
    ) -> None:
        policy.view.best_wrapped_actions()  # refuses wrappers that put the optimum out of reach
        self._policy, self._version, self._problem = policy, policy.version(), policy.view.problem
        self._values, self.value, self.error = values, values.value, values.error
        self.optimal = self._problem.optimum.value
        self.deterministic, self.scored = deterministic, policy.scored
        self._labels = Labels(policy.view)
        check_no_error(self._problem, values)

    @cached_property
    def _bracket(self) -> Bracket:
        return Controls(self._policy.view).bracket(self.optimal)

    @property
    def is_upper_bound(self) -> bool:
        """Whether state is hidden, so that `optimal` and `regret` are only upper bounds."""
        return self._bracket.is_open

    @cached_property
    def forfeits(self) -> float:
        """The chance that it takes a masked action in an episode."""
        return forfeit_probability(self._problem, self._values)

    @cached_property
    def note(self) -> str:
        """What else a reader of these figures must know, or ""."""
        about_optimum = self._policy.view.note_if(self.is_upper_bound)
        notes = about_optimum, self._policy.note, forfeit_note(self.forfeits, self._problem)
        return " ".join(filter(None, notes))

    def __repr__(self) -> str:
        note = f", note={self.note!r}" if self.note else ""
        optimal, regret = (bounded(x, self.is_upper_bound) for x in (self.optimal, self.regret))
        low = f"regret_low={self.regret_low!r}, " * self.is_upper_bound
        return (
            f"Evaluation(value={self.value!r}, optimal={optimal}, regret={regret}, {low}"
            f"scored={self.scored!r}{note})"
        )

    def _repr_html_(self) -> str:
        figures = {
            "value": f"{self.value:.10g}",
            "optimal": bounded(self.optimal, self.is_upper_bound, 10),
            "regret": bounded(self.regret, self.is_upper_bound, 6),
            "optimal decisions": f"{self.optimal_share:.1%}",
            "episode length": f"{self.episode_length:.4g}",
        }
        if self.error > 1e-9:
            figures["error"] = f"{self.error:.0e}"
        return summary_html(f"Evaluation ({self.scored})", figures, self.note, self.mistakes(3))

    @property
    def regret(self) -> float:
        return self.optimal - self.value

    @property
    def regret_low(self) -> float:
        """The true regret lies from this to `regret`. It is measured from `Solution.low`."""
        gap = self._bracket.low - self.value
        if gap >= 0 or not self.is_upper_bound or self.forfeits:
            return gap
        return min(0.0, self.regret)  # the optimum is also at least what this policy earns

    @cached_property
    def gain(self) -> float | None:
        """The share of the way from the game's baseline to the optimum; None if there is none."""
        return gain(self.value, baseline_value(self._problem), self.optimal)

    def _by_action(self, name: str) -> None:
        if isinstance(space := self._problem.action_space, BoxActions):
            raise InputError(f"A Box action has no {name} by action. Set {space.discrete_setting}.")

    @property
    def probabilities(self) -> Array:
        """π(a | s), by row and action; under a time limit, at step 0."""
        self._by_action("probabilities")
        return read_only(self._values.probabilities[: len(self._problem.index)])

    @property
    def q_values(self) -> Array:
        """Each action's value if this policy plays on; under a time limit, at step 0."""
        self._by_action("q_values")
        return read_only(self._values.q[: len(self._problem.index)])

    @cached_property
    def occupancy(self) -> Array:
        """`visits`, by row and action."""
        self._by_action("occupancy")
        probs = self._values.probabilities
        by_step = np.where(probs > 0, self._values.visits[:, None], 0) * probs
        return read_only(
            by_step.reshape(self._problem.objective.stages, -1, probs.shape[1]).sum(axis=0)
        )

    @property
    def return_std(self) -> float:
        """The standard deviation of an episode's discounted return."""
        return float(np.sqrt(max(self._values.return_variance, 0)))

    def return_distribution(self) -> ReturnDistribution:
        """The `returns` that an episode can have, in rising order, and their `probabilities`."""
        return self._values.return_distribution()

    def _by_step(self, array: Array) -> Array:
        return array.reshape(self._problem.objective.stages, -1)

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

    def at(self, state: Any) -> StateReport:
        """Its `value`, `action`, `probabilities` and `q_values` in one of `solve(env).states`."""
        row, values = self._labels.row(state), self._values
        return self._labels.report(row, values.values[row], values.choices[[row]], values.q[row])

    def to_frame(self) -> "DataFrame":
        """By row: the `state`, what the policy does and earns there, and what is optimal."""
        rows, best, labels = len(self._problem.index), self._problem.optimum, self._labels
        columns = {
            "action": labels.chosen(self._values.choices[:rows]),
            "optimal_action": labels.chosen(best.actions[:rows]),
            "value": self.values,
            "optimal_value": best.values[:rows],
            "visits": self.visits,
            "regret": self.regret_by_state,
        }
        by_action = {"p": self.probabilities, "q": self.q_values} if labels.actions else {}
        return labels.frame(columns, by_action)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw this policy, on the Matplotlib axes `ax` or in a new figure."""
        from ..figures.policy_plots import plot_panel

        return plot_panel(
            policy_map(self._problem, self._values, self.is_upper_bound), "policy", ax
        )

    def heat_map(self, ax: Any = None) -> "Figure":
        """A Matplotlib figure of this policy, the optimal one, and regret by state.

        Args:
            ax: three axes to draw those on; or one, for the regret alone.
        """
        from ..figures.policy_plots import plot_on, plot_policy

        picture = policy_map(self._problem, self._values, self.is_upper_bound)
        return plot_policy(picture) if ax is None else plot_on(picture, ax)

    def _unchanged_policy(self) -> PolicyAdapter:
        if self._policy.version() != self._version:
            raise InputError(
                "The model has been trained since it was evaluated. Evaluate it again."
            )
        return self._policy

    def critic_error(self, critic: Any = None, *, gamma: float | None = None) -> CriticError:
        """How far a critic or Q-function is from the truth.

        Args:
            critic: a module, a function or an array, with one number for each state or for each
                action. It is held to the policy as evaluated. By default the model's own is used,
                under its own gamma and reward scale.
            gamma: that `critic` was trained for; by default the discount.
        """
        if critic is not None:
            return given_critic_error(self._policy.view, self._values, critic, gamma)
        return critic_error(self._unchanged_policy(), gamma)

    def return_distance(self) -> float:
        """For a QR-DQN: the 1-Wasserstein distance of its first action's quantiles from the true
        returns of its greedy policy, under its own gamma and reward scale."""
        return return_distance(self._unchanged_policy())

    def policy_gradient(self) -> Array:
        """For a torch module or an actor-critic: the exact gradient of the sampled policy's value.

        It is flat, in the order of the module's `parameters()` or of `model.policy.parameters()`.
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
