"""The time trial with a real-valued pace: one decision, scored by the closed forms."""

from functools import cached_property
from typing import Any

import numpy as np

from ..core.checks import InputError
from ..core.limits import TIE, reserve
from ..games.base import Array, Rule
from ..games.builtin.time_trial import TimeTrial
from ..games.explicit import Listed
from .builtin.time_trial import leaders, win_chance
from .mdp.build import tabulate
from .problem import Noisy, Optimum, Play, Problem
from .table_problem import Variant

REACH = 9.0  # standard deviations; the normal tails beyond hold 2e-19
MENU = np.linspace(-1, 1, 201)  # the actions whose values `q_values` gives unless told others


class PaceProblem(Problem):
    game: TimeTrial

    @cached_property
    def states(self) -> Array:
        return self.game.seeds()

    @cached_property
    def final_states(self) -> Array:
        return np.array([[0, 0], [0, 0], [0, 1]])

    def worth(self, rows: Array, actions: Array) -> Array:
        """The win probability of each action in its row; the two broadcast."""
        return win_chance(self.game, self.game.pace(actions), leaders(self.game)[0][rows])

    @cached_property
    def best_pace(self) -> Array:
        return np.minimum(leaders(self.game)[0], 1 / self.game.left)

    @cached_property
    def optimum(self) -> Optimum:
        leader, chance = leaders(self.game)
        values = win_chance(self.game, self.best_pace, leader)
        q = self.worth(np.arange(len(leader))[:, None], MENU)
        actions = self.game.action_for(self.best_pace, np.float32)[:, None]
        return Optimum(float(chance @ values), 0.0, values, q, actions)

    def _optimal(self, state: Array) -> Any:
        return self.game.action_for(self.best_pace)[:, None]

    def _random(self, state: Array) -> Any:
        from scipy.special import ndtr

        return Noisy(lambda rows, z: 2 * ndtr(z) - 1)

    def play(self, policy: Rule) -> "PacePlay":
        return PacePlay(self, policy(self.states))

    def limited(self, horizon: int | None, discount: float | None) -> Problem:
        return self  # an episode has one step

    def remapped(self, meaning: Array) -> Problem:
        rows, actions = meaning.shape
        wins = self.worth(np.arange(rows)[:, None], meaning).ravel()
        menu = Listed(
            labels=range(rows),
            action_names=("",) * actions,
            mask=np.ones(meaning.shape, dtype=bool),
            choice=np.tile(np.arange(wins.size), 2),
            prob=np.concatenate([wins, 1 - wins]),
            successor=np.zeros(2 * wins.size, np.int64),
            reward=np.repeat([1.0, 0.0], wins.size),
            ends=np.ones(2 * wins.size, dtype=bool),
            start=leaders(self.game)[1],
        )
        return Variant(self, tabulate(menu), 1, 1.0, meaning)

    def pieces(self, noisy: Noisy) -> Array:
        """(rows, n): points in z between which the win probability is smooth and gentle."""
        game, rows = self.game, np.arange(self.states.shape[1])[:, None]
        reserve(600 * len(rows) * (game.left + 100), f"teams (now {game.teams})")
        grid = np.broadcast_to(np.linspace(-REACH, REACH, 25), (len(rows), 25))
        rises = np.diff(noisy.action(rows, grid), axis=1)
        sign = np.where(rises.sum(axis=1, keepdims=True) < 0, -1, 1)
        if (sign * rises < 0).any():
            raise InputError(
                "An action wrapper does not keep actions in order, so a random action cannot be "
                "integrated through it. Remove the wrapper, or use deterministic=True."
            )
        towards_bounds = 1 - 4.0 ** -np.arange(1, 20)
        kinks = game.action_for(1 / np.arange(1, game.left + 1))
        levels = np.concatenate([kinks, np.linspace(-1, 1, 9), towards_bounds, -towards_bounds])
        cliff = game.action_for(leaders(game)[0])[:, None]
        levels = np.hstack([np.broadcast_to(levels, (len(rows), len(levels))), cliff])
        # Where the action stops moving is a kink too, wherever a wrapper has put the bounds.
        levels = np.hstack([levels, noisy.action(rows, grid[:, [0, -1]])])
        top = levels >= levels[:, -2:].max(axis=1, keepdims=True)
        low, high = np.full(levels.shape, -REACH), np.full(levels.shape, REACH)
        for _ in range(56):
            middle = (low + high) / 2
            action = noisy.action(rows, sign * middle)
            above = np.where(top, action >= levels, action > levels)
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return np.sort(np.hstack([sign * high, grid]), axis=1)

    def quadrature(self, noisy: Noisy, pieces: Array, points: int) -> tuple[Array, Array, Array]:
        """Gauss-Legendre nodes z, their normal weights and the win probability at each, by row."""
        x, w = np.polynomial.legendre.leggauss(points)
        half, rows = np.diff(pieces)[..., None] / 2, np.arange(len(pieces))[:, None]
        z = (pieces[:, :-1, None] + half * (x + 1)).reshape(len(pieces), -1)
        weight = (half * w).reshape(z.shape) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return z, weight, self.worth(rows, noisy.action(rows, z))


class PacePlay(Play):
    problem: PaceProblem

    def __init__(self, problem: PaceProblem, choices: Array | Noisy) -> None:
        super().__init__(problem)
        rows, best = np.arange(problem.states.shape[1]), problem.optimum.values
        self.visits, self.length, self.q = leaders(problem.game)[1], 1.0, problem.optimum.q
        if isinstance(choices, Noisy):
            pieces = problem.pieces(choices)
            _, coarse_weight, coarse = problem.quadrature(choices, pieces, 8)
            _, weight, wins = problem.quadrature(choices, pieces, 16)
            self.choices = choices.action(rows[:, None], np.zeros((len(rows), 1)))
            self.values = (weight * wins).sum(axis=1)
            gap = np.abs(self.values - (coarse_weight * coarse).sum(axis=1))
            self.error = float(self.visits @ gap) + 1e-14
        else:
            self.choices, self.error = choices, 0.0
            weight, wins = np.ones((len(rows), 1)), problem.worth(rows[:, None], choices)
            self.values = wins[:, 0]
        self.value, self.costs = float(self.visits @ self.values), best - self.values
        self.right = (weight * (wins >= best[:, None] - TIE)).sum(axis=1)
