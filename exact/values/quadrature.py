"""Policy evaluation where the one decision of an episode is a real number.

A random action is a monotone function a(z) of a standard normal z, so

    V(s) = ∫ q(s, a(z)) φ(z) dz.

The range of z is cut wherever q has a kink or a jump, and each piece is integrated by
Gauss-Legendre quadrature.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.limits import TIE
from .optimum import Optimum
from .policy_values import PolicyValues

REACH = 9.0  # standard deviations; the normal tails beyond hold 2e-19
NINETY = 1.6448536269514722  # standard deviations, within which 90% of draws fall
ACTION_GRID = np.linspace(-1, 1, 201)  # the actions that `Optimum.q` is given for


class ContinuousPolicy(NamedTuple):
    """Random `Box` actions in n states: `action(z)`, monotone, for standard normal z of (n, k)."""

    action: Callable[[Array], Array]


class Integrand(Protocol):
    """What quadrature reads from a `BoxProblem`."""

    @property
    def optimum(self) -> Optimum: ...
    @property
    def start_probs(self) -> Array: ...
    def q(self, actions: Array) -> Array: ...
    def kinks(self) -> Array: ...


class Quadrature(NamedTuple):
    """The nodes z of a rule, their weights under the normal density, and q: each (rows, nodes)."""

    z: Array
    weight: Array
    q: Array


def uniform_actions(z: Array) -> Array:
    """Map standard normal draws to uniform actions from -1 to 1."""
    from scipy.special import ndtr

    return 2 * ndtr(z) - 1


def smooth_pieces(problem: Integrand, policy: ContinuousPolicy) -> Array:
    """Return (rows, k) points in z between which q is smooth and gentle, found by bisection."""
    kinks = problem.kinks()
    grid = np.broadcast_to(np.linspace(-REACH, REACH, 25), (len(kinks), 25))
    rises = np.diff(policy.action(grid), axis=1)
    sign = np.where(rises.sum(axis=1, keepdims=True) < 0, -1, 1)
    if (sign * rises < 0).any():
        raise InputError(
            "An action wrapper does not keep actions in order, so a random action cannot be "
            "integrated through it. Remove the wrapper, or use deterministic=True."
        )
    towards_bounds = 1 - 4.0 ** -np.arange(1, 20)
    fixed = np.concatenate([np.linspace(-1, 1, 9), towards_bounds, -towards_bounds])
    # Where the action stops moving is a kink too, wherever a wrapper has put the bounds.
    bounds = policy.action(grid[:, [0, -1]])
    levels = np.hstack([kinks, np.broadcast_to(fixed, (len(kinks), len(fixed))), bounds])
    top = levels >= bounds.max(axis=1, keepdims=True)
    low, high = np.full(levels.shape, -REACH), np.full(levels.shape, REACH)
    for _ in range(56):
        middle = (low + high) / 2
        action = policy.action(sign * middle)
        above = np.where(top, action >= levels, action > levels)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.sort(np.hstack([sign * high, grid]), axis=1)


def gauss_legendre(
    problem: Integrand, policy: ContinuousPolicy, pieces: Array, points: int = 16
) -> Quadrature:
    """Return the rule with `points` nodes in each of the `pieces`."""
    x, w = np.polynomial.legendre.leggauss(points)
    half = np.diff(pieces)[..., None] / 2
    z = (pieces[:, :-1, None] + half * (x + 1)).reshape(len(pieces), -1)
    weight = (half * w).reshape(z.shape) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return Quadrature(z, weight, problem.q(policy.action(z)))


class BoxPolicyValues(PolicyValues):
    """A policy's values by quadrature. `error` is the gap to a rule with half as many nodes."""

    def __init__(self, problem: Integrand, choices: Array | ContinuousPolicy) -> None:
        super().__init__(lambda: problem.optimum)
        best = problem.optimum.values
        rows = len(best)
        self.visits, self.length, self.q = problem.start_probs, 1.0, problem.optimum.q
        if isinstance(choices, ContinuousPolicy):
            pieces = smooth_pieces(problem, choices)
            coarse = gauss_legendre(problem, choices, pieces, 8)
            _, weight, wins = gauss_legendre(problem, choices, pieces)
            self.choices = choices.action(np.zeros((rows, 1)))
            self.spread = choices.action(np.tile([-NINETY, NINETY], (rows, 1)))
            self.values = (weight * wins).sum(axis=1)
            gap = np.abs(self.values - (coarse.weight * coarse.q).sum(axis=1))
            self.error = float(self.visits @ gap) + 1e-14
        else:
            self.choices, self.error = choices, 0.0
            weight, wins = np.ones((rows, 1)), problem.q(choices)
            self.values = wins[:, 0]
        self.value, self.costs = float(self.visits @ self.values), best - self.values
        self.optimal_prob = (weight * (wins >= best[:, None] - TIE)).sum(axis=1)
