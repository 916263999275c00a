"""The dice duel as a matrix game.

With edge[i, j] = P(i beats j) - P(j beats i), a mixture p is an equilibrium when no die has an
edge over it: edge @ p <= 0.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, as_probabilities
from ...core.checks import InputError, whole
from ...core.limits import reserve
from ...games.base import Choices, Policy
from ...games.builtin.dice import STANDARD, Die, read_dice
from ...games.builtin.dice_duel import PICKING, DiceDuel, duel_against, duel_odds
from ..actions import DiscreteActions
from ..opponents import Opponent, read_opponent
from ..problem import Problem, TabularProblem
from ..tables.build import build_table
from ..tables.table import Table


def _odds(mine: tuple[Die, ...], theirs: tuple[Die, ...]) -> Array:
    reserve(200 * len(mine) * len(theirs), f"the number of dice (now {len(mine)})")
    return duel_odds(mine, theirs)


def _support(edge: Array) -> Array:
    """Return the mask of dice that some equilibrium uses.

    A symmetric game has an equilibrium in which each die is either used or strictly worse
    (Tucker's theorem), and the linear program finds it by making the least of those margins large.
    """
    from scipy.optimize import linprog

    n = len(edge)
    rows = np.block([[edge, np.zeros((n, 1))], [edge - np.eye(n), np.ones((n, 1))]])
    found = linprog(-np.eye(n + 1)[n], rows, np.zeros(2 * n), [[1.0] * n + [0.0]], [1.0])
    return found.x[:n] > -edge @ found.x[:n]


@lru_cache(maxsize=8)
def _equilibrium(dice: tuple[Die, ...]) -> Array:
    """Return the equilibrium of most entropy: p ∝ exp(-λ · edge) on the support, λ by the dual."""
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    loses, _, wins = _odds(dice, dice)
    used = _support(wins - loses)
    edge = (wins - loses)[:, used]

    def dual(prices: Array) -> tuple[float, Array]:
        return logsumexp(-prices @ edge), -edge @ softmax(-prices @ edge)

    bounds = [(None if free else 0, None) for free in used]
    options = {"ftol": 0, "gtol": 1e-13, "maxiter": 20_000, "maxfun": 50_000}
    prices = minimize(dual, np.zeros(len(dice)), jac=True, bounds=bounds, options=options).x
    tight = used | (prices > 1e-7)
    for _ in range(50):  # Newton's method makes the tight constraints hold to rounding
        p = softmax(-prices @ edge)
        tight |= edge @ p > 1e-14
        if np.abs(edge[tight] @ p).max() < 1e-15:
            break
        curvature = edge[tight] @ (np.diag(p) - np.outer(p, p)) @ edge[tight].T
        prices[tight] += np.linalg.lstsq(curvature, edge[tight] @ p, rcond=1e-12)[0]
    if (edge @ p).max() > 1e-12:
        raise InputError(
            "The equilibrium of these dice could not be found to 1e-12. Use fewer dice."
        )
    mixture = np.zeros(len(dice))
    mixture[used] = p
    return mixture


class Duel(NamedTuple):
    """A set of dice, solved.

    Attributes:
        names: the name of each die.
        scores: `[i, j]` is what die i scores against die j, a tie counting half.
        beats: `[i, j]` is whether die i wins against die j more often than it loses.
        equilibrium: the chance of picking each die, in the equilibrium of greatest entropy.
    """

    names: tuple[str, ...]
    scores: Array
    beats: Array
    equilibrium: Array

    def cycles(self, length: int = 3) -> list[tuple[str, ...]]:
        """Find every ring of dice in which each beats the next, and the last beats the first.

        Args:
            length: the number of dice in a ring, at least 3.

        Returns:
            The names of the dice in each ring.

        Raises:
            InputError: if `length` is under 3, or the rings would not fit in memory.
        """
        paths = np.arange(len(self.names))[:, None]
        for step in range(whole("length", length, 3) - 1, 0, -1):
            reserve(40 * len(paths) * len(self.names), f"length (now {length})")
            free = self.beats[paths[:, -1]] & (np.arange(len(self.names)) > paths[:, :1])
            np.put_along_axis(free, paths, False, axis=1)
            if step == 1:
                free &= self.beats.T[paths[:, 0]]
            path, die = np.nonzero(free)
            paths = np.column_stack([paths[path], die])
        return list(map(tuple, np.array(self.names, dtype=object)[paths].tolist()))


def dice_duel(dice: object = "equal-sum") -> Duel:
    """Solve the dice duel as a matrix game.

    Args:
        dice: the name of a built-in set, or the dice themselves, as for `DiceDuel-v0`.

    Returns:
        Which die beats which, and the equilibrium of greatest entropy.

    Raises:
        InputError: if the dice cannot be read, or are too many to solve to 1e-12.
    """
    read = read_dice(dice)
    loses, ties, wins = _odds(read, read)
    names = tuple(die.name for die in read)
    return Duel(names, wins + ties / 2, wins > loses, _equilibrium(read).copy())


class DuelProblem(TabularProblem):
    """The dice duel. The opponent's pick is hidden, so their mixture is folded into my odds."""

    game: DiceDuel
    opponent: Opponent

    def __init__(
        self, game: DiceDuel, opponent: str | Policy | None = None, other_side: bool = False
    ) -> None:
        seated = read_opponent(game, opponent, other_side)
        picked = seated and seated.asked(lambda: self.states)
        super().__init__(game, DiscreteActions(game.actions), picked)

    def against(self, opponent: str | Policy, other_side: bool = False) -> Problem:
        return DuelProblem(self.game, opponent, other_side)  # the two seats are alike

    @cached_property
    def states(self) -> Array:
        return np.array([[PICKING]])

    def _equilibrium(self, states: Array) -> Array:
        return self.index.select(_equilibrium(self.game.dice)[None], states)

    @cached_property
    def table(self) -> Table:
        dice, name, named = self.game.dice, self.opponent.name, self.policies()
        if name is not None and name not in named:  # the guest, who brings a standard die
            return build_table(duel_against(dice, _odds(dice, (STANDARD,))[..., 0]))
        picks: Choices = self.opponent.choices if name is None else named[name](self.states)
        odds = _odds(dice, dice) @ as_probabilities(picks, len(dice))[0]
        return build_table(duel_against(dice, odds))
