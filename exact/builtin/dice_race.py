"""The dice race without a table, for alternate turns and positive faces.

With V my value when I am to roll and W my value when the opponent is,

    V[i, j] = max over my dice of    Σ_face p · W[i + face, j]
    W[i, j] = mean or min over dice  Σ_face p · V[i, j + face]

A row of V needs only later rows of W, and a row of W only the same row of V, so each is computed
as whole vectors and only W is kept: 8 bytes a state.
"""

from functools import cached_property

import numpy as np

from ...core.arrays import Array, offsets
from ...core.jit import kernel
from ...core.limits import ROUNDING, TIE, reserve
from ...core.progress import show_progress
from ...core.spaces import unknown_observation
from ...games.base import State
from ...games.builtin.dice import STANDARD, Die
from ...games.builtin.dice_race import DiceRace
from ..opponents import Opponent
from ..problems.from_rules import GameProblem


def _work(w: Array, _: Array, top: int, bottom: int, *dice: Array) -> float:
    return (top - bottom) * len(w) * (len(dice[1]) + len(dice[4])) / 8


@kernel(work=_work)
def _rows(
    w: Array,
    v: Array,
    top: int,
    bottom: int,
    my_first: Array,
    my_faces: Array,
    my_odds: Array,
    their_first: Array,
    their_faces: Array,
    their_odds: Array,
) -> None:
    """Fill rows top - 1 down to bottom of `w`. Its last row, for a game that I won, is all 1."""
    n = w.shape[1]
    total = np.empty(n)
    for i in range(top - 1, bottom - 1, -1):
        v[:n] = 0.0
        for die in range(len(my_first) - 1):
            total[:] = 0.0
            for k in range(my_first[die], my_first[die + 1]):
                ahead, p = w[min(i + my_faces[k], n)], my_odds[k]
                for j in range(n):
                    total[j] += p * ahead[j]
            for j in range(n):
                v[j] = max(v[j], total[j])
        row = w[i]
        row[:] = np.inf
        for die in range(len(their_first) - 1):
            total[:] = 0.0
            for k in range(their_first[die], their_first[die + 1]):
                ahead, p = v[min(their_faces[k], n) :], their_odds[k]
                for j in range(n):
                    total[j] += p * ahead[j]
            for j in range(n):
                row[j] = min(row[j], total[j])


def _packed(dice: list[list[tuple[int, float]]]) -> tuple[Array, Array, Array]:
    faces, odds = zip(*(pair for die in dice for pair in die), strict=True)
    return offsets([len(die) for die in dice]), np.array(faces, np.int64), np.array(odds)


class RaceProblem(GameProblem):
    """The dice race, which answers `solve` without a table where it can."""

    game: DiceRace
    opponent: Opponent

    @cached_property
    def _their_dice(self) -> list[list[tuple[int, float]]] | None:
        """The dice that the opponent picks the best of, or None if a table is needed."""
        game, name = self.game, self.opponent.name
        positive = all(min(die.faces) > 0 for die in game.dice)
        if game.turns == "coin" or not positive or self.opponent.other_side:
            return None
        if name == "equilibrium":
            return [die.odds() for die in game.dice]
        if name == "random":
            return [[(face, p / len(game.dice)) for die in game.dice for face, p in die.odds()]]
        fixed: dict[str, Die] = {die.name: die for die in (STANDARD, *game.dice)}
        return [fixed[name].odds()] if name in fixed else None

    @cached_property
    def _waiting(self) -> Array:
        """The array W, with scores counted from the game's floor."""
        game, n = self.game, self.game.span
        assert self._their_dice is not None
        reserve(8 * n * (n + 1), game.size()[2])
        w, v = np.empty((n + 1, n)), np.zeros(2 * n)
        w[n] = 1
        dice = (*_packed([die.odds() for die in game.dice]), *_packed(self._their_dice))
        stride = max(1, 200_000_000 // (n * len(dice[1])))
        for top in range(n, 0, -stride):
            _rows(w, v, top, max(top - stride, 0), *dice)
            show_progress("Solving", n - max(top - stride, 0), n)
        return w

    def _q(self, state: Array) -> Array:
        """Return Q* by state and die."""
        (i, j), n = state - self.game.floor, self.game.span
        w = self._waiting
        return np.stack(
            [sum(p * w[np.minimum(i + f, n), j] for f, p in die.odds()) for die in self.game.dice],
            1,
        )

    @cached_property
    def _rounding(self) -> float:
        """A bound on each value's error, as a share of it. No term is negative."""
        assert self._their_dice is not None
        both = [die.odds() for die in self.game.dice], self._their_dice
        rolls = 1 + self.game.span / max(min(f for die in dice for f, _ in die) for dice in both)
        return rolls * sum(max(map(len, dice)) + 3 for dice in both) * ROUNDING

    @cached_property
    def _rolls(self) -> Array:
        """The mean number of rolls to finish as fast as I can, by my score and first die."""
        n, odds = self.game.span, [die.odds() for die in self.game.dice]
        rolls, fewest = np.zeros((n, len(odds))), [0.0] * (n + 1)
        for i in range(n - 1, -1, -1):
            rolls[i] = [1 + sum(p * fewest[min(i + f, n)] for f, p in die) for die in odds]
            fewest[i] = rolls[i].min()
        return rolls

    def value(self) -> tuple[float, float]:
        if self._their_dice is None:
            return super().value()
        start, first = np.array(self.game.start), self.game.first
        value = self._q(start[:, None]).max() if first else self._waiting[*start - self.game.floor]
        return float(value), float(value) * self._rounding

    def advise(self, observations: Array, step: int = 0) -> tuple[Array, Array]:
        if self._their_dice is None:
            return super().advise(observations, step)
        game = self.game
        whole = observations.astype(np.int64) if game.observation == "index" else observations
        state = game.scores(whole).clip(game.floor, game.target)
        again = game.observe(state)
        given = observations if again.ndim == 1 else observations.astype(np.float32)
        if (again != given).any():
            raise unknown_observation(observations[np.argwhere(again != given)[0, 0]])
        live = state.max(axis=0) < game.target
        state = np.minimum(state, game.target - 1)
        q = self._q(state) * live[:, None]
        tied = q >= q.max(axis=1, keepdims=True) * (1 - min(2 * self._rounding, TIE))
        rolls = np.where(tied, self._rolls[state[0] - game.floor], np.inf)
        return q, (rolls <= rolls.min(axis=1, keepdims=True) * (1 + 1e-9)).argmax(axis=1) * live

    def action_values_at(self, state: State, step: int = 0) -> tuple[Array, Array]:
        if self._their_dice is None:
            return super().action_values_at(state)
        return np.arange(self.action_space.n), self._q(np.array(state)[:, None])[0]
