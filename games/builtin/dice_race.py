"""The dice race: Don Elgee's model of pulling the goalie."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, one_of, whole
from ..base import Outcome, VectorGame
from .dice import STANDARD, read_dice, write_dice
from .race import Race


@dataclass(frozen=True)
class DiceRace(Race, VectorGame):
    """Pick a die, roll it, add the face to your score; the first to `target` wins.

    Two players roll in turn, and the mover picks a die before each roll. It is Don Elgee's model
    of pulling the goalie. The setting `opponent` is by default `"standard"`, who always rolls the
    standard die.

    - **State:** my score and theirs.
    - **Action:** a die's index.
    - **Observation:** as `observation` says.
    - **Reward:** 1 for a win, and otherwise 0.
    - **End:** as soon as a score reaches the target.

    Attributes:
        target: the score that wins.
        dice: the name of a set, a list of lists of faces, or a mapping from names to faces. The
            sets are `"elgee"`, `"equal-mean"`, `"equal-sum"`, `"equal-sum-positive"` and
            `"efron"`. Faces may be zero or negative.
        turns: `"alternate"`, or `"coin"` for a fair coin to pick the roller before every roll.
        first: whether I roll first. False is an error with coin turns.
        start: my score and theirs, or text such as `"88-95"`.
        floor: the score below which none drops.
        observation: `"features"` for 44 floats that describe both distances to the target and the
            lead, `"scores"` for both scores over the target, or `"index"` for one `Discrete`
            number. Networks learn far better from `"features"`.
    """

    target: int = 100
    dice: Any = "elgee"
    turns: str = "alternate"
    first: bool = True
    start: tuple[int, int] = (0, 0)
    floor: int = 0
    observation: str = "features"

    _checked_score = staticmethod(whole)

    def __post_init__(self) -> None:
        self._set(
            target=whole("target", self.target, 1),
            floor=whole("floor", self.floor),
            dice=read_dice(self.dice),
            observation=one_of("observation", self.observation, ("features", "scores", "index")),
        )
        if self.floor >= self.target:
            raise InputError(f"floor is {self.floor}, but it must be below target={self.target}.")
        self._check_opening()

    def _next_roll(self, prob: float, mine: Any, theirs: Any, passes: bool) -> Iterator[Outcome]:
        """Give the outcomes in which the scores are these, one for each player who may roll."""
        wins = mine >= self.target
        turns = ((0.5, False), (0.5, True)) if self.turns == "coin" else ((1.0, passes),)
        for share, other in turns:
            state = (theirs, mine) if other else (mine, theirs)
            yield Outcome(prob * share, state, reward=wins, ends=wins, passes=other)

    def openings(self) -> Iterator[Outcome]:
        return self._next_roll(1.0, *self.start, passes=not self.first)

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        mine, theirs = state
        for face, prob in self.dice[action].odds():
            score = np.minimum(np.maximum(mine + face, self.floor), self.target)
            yield from self._next_roll(prob, score, theirs, passes=True)

    def seeds(self) -> Array:
        return np.indices((self.span, self.span)).reshape(2, -1) + self.floor

    def size(self) -> tuple[int, int, str]:
        branches = sum(len(die.odds()) for die in self.dice) * (2 if self.turns == "coin" else 1)
        advice = f"target (now {self.target}) or the number of dice (now {len(self.dice)})"
        if self.floor < 0:
            advice += f", or raise floor (now {self.floor})"
        return self.span**2, self.span**2 * branches, advice

    def hosting(self, opponent: str) -> "DiceRace":
        if opponent == "standard" and opponent not in self.actions:
            return replace(self, dice=(*self.dice, STANDARD))
        return self

    @property
    def space(self) -> int | tuple[Array, Array]:
        if self.observation == "index":
            return self.span * (self.span + 2)
        if self.observation == "scores":
            return np.full(2, self.floor / self.target, np.float32), np.ones(2, np.float32)
        return super().space

    def observe(self, state: Array) -> Array:
        if self.observation == "scores":
            return (state.T / self.target).astype(np.float32, order="C")
        if self.observation == "features":
            return super().observe(state)
        (mine, theirs), n = state - self.floor, self.span
        # Unfinished games come first, then those that I won, then those that I lost.
        return np.select(
            [mine == n, theirs == n], [n * n + theirs, n * n + n + mine], mine * n + theirs
        )

    def scores(self, observations: Array) -> Array:
        """Return the states that give these observations."""
        n = self.span
        if self.observation == "index":
            row, column = np.divmod(observations, n)
            mine = np.select([row == n, row > n], [n, column], row)
            return np.stack([mine, np.where(row > n, n, column)]) + self.floor
        head = observations[:, :2].T.astype(np.float64)
        scaled = self.observation == "scores"
        scores = head * self.target if scaled else self.target - (head + 1) * n / 2
        return np.rint(scores).astype(np.int64).clip(self.floor, self.target)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"dice": write_dice(self.dice)}
