"""Problems of one decision, won or lost, whose action is a real number.

A random action is a monotone function of a standard normal z, so its value is an integral over z.
That is cut wherever q has a kink or a jump, and each piece is done by Gauss-Legendre quadrature.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.limits import TIE
from ..games.explicit import ExplicitMDP
from .actions import BoxActions
from .policy_values import PolicyValues
from .problem import Problem
from .tables.build import build_table
from .tables.table import Table

REACH = 9.0  # standard deviations; the normal tails beyond hold 2e-19
NINETY = 1.6448536269514722  # standard deviations, within which 90% of draws fall
ACTION_GRID = np.linspace(-1, 1, 201)  # the actions that `Optimum.q` is given for


class ContinuousPolicy(NamedTuple):
    """Random `Box` actions in n states: `action(z)`, monotone, for standard normal z of (n, k)."""

    action: Callable[[Array], Array]


class Quadrature(NamedTuple):
    """Each is (rows, nodes)."""

    z: Array
    weight: Array
    q: Array


class BoxProblem(Problem):
    """Subclasses give `states`, `start_probs`, `optimum`, `q`, `kinks` and `constant_actions`."""

    action_space: BoxActions

    def q(self, actions: Array, rows: Any = None) -> Array:
        """The win probability of actions (rows, k), or of those that broadcast with `rows`."""
        raise NotImplementedError

    def kinks(self) -> Array:
        """(rows, k): the actions at which q is not smooth."""
        raise NotImplementedError

    def constant_actions(self) -> Array:
        """Candidates for the best single action to take in every state."""
        raise NotImplementedError

    def _random(self, states: Array) -> ContinuousPolicy:
        from scipy.special import ndtr

        return ContinuousPolicy(lambda z: 2 * ndtr(z) - 1)

    def evaluate_choices(self, choices: Array | ContinuousPolicy) -> PolicyValues:
        return BoxPolicyValues(self, choices)

    def table_of(self, offered: Array) -> Table:
        """The table in which row r has only the actions offered[r]."""
        wins = self.q(offered).ravel()
        listed = ExplicitMDP(
            labels=range(len(offered)),
            action_names=("",) * offered.shape[1],
            mask=np.ones(offered.shape, dtype=bool),
            choice=np.tile(np.arange(wins.size), 2),
            prob=np.concatenate([wins, 1 - wins]),
            successor=np.zeros(2 * wins.size, np.int64),
            reward=np.repeat([1.0, 0.0], wins.size),
            ends=np.ones(2 * wins.size, dtype=bool),
            start=self.start_probs,
        )
        return build_table(listed)

    def pieces(self, policy: ContinuousPolicy) -> Array:
        """(rows, k): points in z between which q is smooth and gentle."""
        kinks, rows = self.kinks(), len(self.index)
        grid = np.broadcast_to(np.linspace(-REACH, REACH, 25), (rows, 25))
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
        levels = np.hstack([kinks, np.broadcast_to(fixed, (rows, len(fixed))), bounds])
        top = levels >= bounds.max(axis=1, keepdims=True)
        low, high = np.full(levels.shape, -REACH), np.full(levels.shape, REACH)
        for _ in range(56):
            middle = (low + high) / 2
            action = policy.action(sign * middle)
            above = np.where(top, action >= levels, action > levels)
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return np.sort(np.hstack([sign * high, grid]), axis=1)

    def quadrature(self, policy: ContinuousPolicy, pieces: Array, points: int = 16) -> Quadrature:
        x, w = np.polynomial.legendre.leggauss(points)
        half = np.diff(pieces)[..., None] / 2
        z = (pieces[:, :-1, None] + half * (x + 1)).reshape(len(pieces), -1)
        weight = (half * w).reshape(z.shape) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return Quadrature(z, weight, self.q(policy.action(z)))


class BoxPolicyValues(PolicyValues):
    def __init__(self, problem: BoxProblem, choices: Array | ContinuousPolicy) -> None:
        super().__init__(lambda: problem.optimum)
        rows, best = len(problem.index), problem.optimum.values
        self.visits, self.length, self.q = problem.start_probs, 1.0, problem.optimum.q
        if isinstance(choices, ContinuousPolicy):
            pieces = problem.pieces(choices)
            coarse = problem.quadrature(choices, pieces, 8)
            _, weight, wins = problem.quadrature(choices, pieces)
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
