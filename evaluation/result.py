"""What `evaluate` returns: the score, and where the rest was lost."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.checks import InputError, whole
from ..core.limits import TIE
from ..exact.problem import Play
from ..games.base import Array
from ..policies.functions import is_network
from ..policies.view import View
from .solution import read_only, time_note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .critics import CriticError


@dataclass(frozen=True)
class Mistake:
    """A state where the policy loses value. `str()` puts it in words."""

    row: int  # of `solve(env).observations`
    step: int  # under a time limit; otherwise 0
    visits: float
    cost: float  # of one visit
    regret: float
    text: str

    def __str__(self) -> str:
        return self.text


def _weights_version(policy: Any) -> int:
    """Torch counts every change to a tensor."""
    weights = getattr(policy, "policy", policy).parameters() if is_network(policy) else ()
    return sum(each._version for each in weights)


class Evaluation:
    """A policy's exact score. Arrays are by row of `solve(env).observations`.

    Attributes:
        value: the policy's expected payoff from the start.
        optimal: that of the best reply to the same opponent, from the same seat.
        error: a bound on `value`'s error, or an estimate where something is integrated.
        deterministic: whether a model's greedy action was asked for.
        scored: "greedy" or "sampled" for a model; "as given" for a name or a function.
        note: what else a reader of `optimal` must know, or "".
    """

    def __init__(
        self, view: View, play: Play, policy: Any, deterministic: bool, scored: str
    ) -> None:
        self._view, self._play, self._problem = view, play, view.problem
        self._policy, self._version = policy, _weights_version(policy)
        self.value, self.error, self.optimal = play.value, play.error, view.problem.optimum.value
        self.deterministic, self.scored = deterministic, scored
        self.note = time_note(view.problem.layers)

    def __repr__(self) -> str:
        note = f", note={self.note!r}" if self.note else ""
        return (
            f"Evaluation(value={self.value!r}, optimal={self.optimal!r}, regret={self.regret!r}, "
            f"scored={self.scored!r}{note})"
        )

    @property
    def regret(self) -> float:
        return self.optimal - self.value

    def _by_step(self, array: Array) -> Array:
        return array.reshape(self._problem.layers, -1)

    @property
    def values(self) -> Array:
        """The policy's value from each state; under a time limit, at step 0."""
        return read_only(self._by_step(self._play.values)[0])

    @cached_property
    def visits(self) -> Array:
        """Expected visits to each state in an episode, discounted if the game is."""
        return read_only(self._by_step(self._play.visits).sum(axis=0))

    @cached_property
    def regret_by_state(self) -> Array:
        """Visits times the cost of the action chosen. It sums to `regret`."""
        return read_only(self._by_step(self._play.regrets).sum(axis=0))

    @property
    def optimal_share(self) -> float:
        """The share of decisions that are optimal, by visits. If play never ends, of its tail."""
        visits = self._play.emphasis
        return float(visits @ self._play.right / visits.sum()) if visits.any() else 1.0

    @property
    def episode_length(self) -> float:
        """Expected steps in an episode."""
        return self._play.length

    def mistakes(self, count: int = 10) -> list[Mistake]:
        """The costliest states, worst first."""
        play, rows = self._play, self._problem.states.shape[1]
        costly = np.flatnonzero((play.regrets > 0) & ((play.costs > TIE) | np.isinf(play.visits)))
        worst = costly[np.argsort(-play.regrets[costly], kind="stable")[: whole("count", count, 0)]]
        return [
            Mistake(
                int(i % rows),
                int(i // rows),
                float(play.visits[i]),
                float(play.costs[i]),
                float(play.regrets[i]),
                self._in_words(int(i)),
            )
            for i in worst
        ]

    def _in_words(self, i: int) -> str:
        problem, play, game = self._problem, self._play, self._problem.game
        step, row = divmod(i, problem.states.shape[1])
        where = game.describe(problem.states[:, row].tolist())
        where += f" on step {step}" if problem.layers > 1 else ""
        chosen, gain, often = play.choices[i], play.costs[i], ""
        if problem.actions:
            gaps = problem.optimum.values[i] - problem.optimum.q[i]
            shares = play.probabilities[i]
            chosen = (shares * (gaps + TIE)).argmax()
            gain, often = (
                gaps[chosen],
                "" if shares[chosen] > 0.9995 else f" {shares[chosen]:.1%} of the time",
            )
            often += "" if problem.legal[row, chosen] else ", which is masked"
        elif self.scored == "sampled" or play.error:
            often = " (the median of its draws)"
        does = game.verb(problem.own_action(row, chosen))
        better = game.name_action(problem.own_action(row, problem.optimum.actions[i]))
        if gain <= TIE:
            return f"at {where} it {does} and never finishes; {better} does"
        if game.payoff == "win probability":
            return f"at {where} it {does}{often}; {better} wins {_short(100 * gain)} points more"
        return f"at {where} it {does}{often}; {better} earns {_short(gain)} more"

    def heat_map(self) -> "Figure":
        """A Matplotlib figure of this policy, the optimal one, and regret by state."""
        from .policy_maps import draw, picture_of

        return draw(picture_of(self._play))

    def _model(self) -> Any:
        if _weights_version(self._policy) != self._version:
            raise InputError(
                "The model has been trained since it was evaluated. Evaluate it again."
            )
        return self._policy

    def critic_error(self) -> "CriticError":
        """How far the model's critic or Q-function is from the truth, under its own gamma and
        reward scale. An error for a policy that has none."""
        from .critics import critic_error

        return critic_error(self._view, self._model())

    def policy_gradient(self) -> Array:
        """For PPO, MaskablePPO and A2C: the exact gradient of the sampled policy's value.

        It is flat, in the order of `model.policy.parameters()`, and 0 for the critic's own weights.
        """
        from .gradients import exact_gradient

        return exact_gradient(self._view, self._model())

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
        from .gradients import cosine, sampled_gradient

        exact = self.policy_gradient()
        if estimate is None:
            steps = whole("steps", steps, 1)
            estimate = sampled_gradient(self._view, self._model(), steps, gae_lambda, seed)
        return cosine(exact, estimate, self._model())


def _short(number: float) -> str:
    return np.format_float_positional(
        number, precision=2 if number < 10 else 3, fractional=False, trim="-"
    )
