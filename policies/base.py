"""The one policy type, and what it may offer besides its actions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from ..core.arrays import Array, as_probabilities
from ..core.checks import InputError
from ..exact.actions import DiscreteActions
from ..exact.policy_values import PolicyValues
from ..exact.quadrature import ContinuousPolicy
from .view import View

Behaviour: TypeAlias = Literal["greedy", "sampled", "as given"]
Answer: TypeAlias = Array | ContinuousPolicy


class NotExact(InputError):
    """The policy can be played, but has no exact value that we could find."""


def not_exact(why: str) -> NotExact:
    return NotExact(
        f"{why} exactgym.estimate scores it by playing episodes, as does `evaluate --episodes N`."
    )


class Critic(NamedTuple):
    """A learned value function, and the units that it was trained in."""

    kind: Literal["V", "Q"]
    estimate: Callable[[Array], Array]  # n observations to (n, 1), or to (n, actions)
    gamma: float
    reward_scale: float = 1.0  # it was shown this times each reward, ...
    reward_shift: float = 0.0  # ... plus this when an episode ended
    quantiles: Callable[[Array], Array] | None = None  # of the return: (n, quantiles, actions)


class Parameters(Protocol):
    """The weights θ of a differentiable policy π. Every gradient is by θ, and flat.

    `masks` are read only by a policy that takes them.
    """

    @property
    def gae_lambda(self) -> float | None:
        """The λ that it was trained with, if that is known."""

    def probabilities(self, observations: Array, masks: Array) -> Array:
        """(n, actions), as they are before any rounding is made good."""

    def gaussian(self, observations: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of a `Box` action, each (n, 1), before it is clipped."""

    def probability_gradient(self, observations: Array, masks: Array, weights: Array) -> Array:
        """Of Σ_i Σ_a weights[i, a] · π(a | observations[i])."""

    def gaussian_gradient(self, observations: Array, by_mean: Array, by_std: Array) -> Array:
        """Of Σ_i by_mean[i] · mean[i] + by_std[i] · std[i]."""

    def flatten(self, gradient: Any) -> Array:
        """A user's gradient, flat or by tensor, as one vector."""


class GreedyModel:
    """Marks a model of ours with no distribution to sample, so that `predict` is all of it."""


class PolicyAdapter:
    """Anything that can act, as a `Policy` over the states of `view.problem`.

    Calling it gives its choices in their most compact form, for whichever states it is asked about.
    """

    exploration_rate: float | None = None
    note = ""  # what a reader of its score must know, once it has been asked

    def __init__(self, source: Any, view: View) -> None:
        self.source, self.view = source, view

    def __call__(self, states: Array) -> Answer:
        raise NotImplementedError

    @property
    def scored(self) -> Behaviour:
        return "as given"

    @property
    def can_sample(self) -> bool:
        """Whether `source` has an action distribution besides its greedy action."""
        return False

    def sampling(self, sampled: bool = True) -> "PolicyAdapter":
        """The same source acting by that distribution, or else greedily."""
        return self

    def probabilities(self, states: Array, step: int = 0) -> Array:
        """(n, actions). `step` counts under a time limit."""
        space, n = self.view.problem.action_space, states.shape[1]
        if not isinstance(space, DiscreteActions):
            raise InputError("A Box action has no probabilities. Call the policy for its actions.")
        choices = np.asarray(self(states))
        by_step = len(choices) > n
        return as_probabilities(choices[step * n : (step + 1) * n] if by_step else choices, space.n)

    def evaluate(self) -> PolicyValues:
        return self.view.problem.evaluate(self)

    @property
    def critic(self) -> Critic | None:
        return None

    @property
    def parameters(self) -> Parameters | None:
        return None

    @contextmanager
    def resting(self) -> Iterator[Any]:
        """Hold a network in evaluation mode, so that many small questions need not each set it."""
        yield

    def version(self) -> int:
        """A number that changes when `source` is trained, as far as that can be seen."""
        return 0

    def frozen(self) -> "PolicyAdapter":
        """This policy as it is now, whatever `source` goes on to learn."""
        return self

    def zipped(self) -> bytes | None:
        """The file that `source`'s own library would save it as."""
        return None
