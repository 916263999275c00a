"""The dice duel: one roll each, with dice picked in secret."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..base import Always, BaseGame, Gauge, Outcome, Policy, Traits, VectorGame
from .dice import Die, read_dice, write_dice

PICKING, LOST, TIED, WON = range(4)


def duel_odds(mine: Sequence[Die], theirs: Sequence[Die]) -> Array:
    """(3, mine, theirs): the chances that my die loses to, ties with and beats theirs."""
    faces = np.unique(np.concatenate([die.faces for die in (*mine, *theirs)]))
    a, b = (
        np.array([np.bincount(faces.searchsorted(d.faces), minlength=len(faces)) for d in dice])
        for dice in (mine, theirs)
    )
    pairs = np.outer(a.sum(axis=1), b.sum(axis=1))
    wins, ties = a @ (b.cumsum(axis=1) - b).T, a @ b.T  # counted in integers, so ties are exact
    return np.stack([pairs - wins - ties, ties, wins]) / pairs


class _OneRoll(BaseGame):
    """The only state with a choice is PICKING; the others say how the duel ended."""

    payoff = "win probability"
    dice: Any

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(die.name for die in self.dice)


@dataclass(frozen=True)
class DiceDuel(_OneRoll):
    """Both pick a die unseen and roll it once; the higher face wins and a tie counts half."""

    dice: Any = "equal-sum"

    players = 2
    total = 1.0
    _traits = Traits(takes_turns=False, guests=("standard",))

    def __post_init__(self) -> None:
        self._set(dice=read_dice(self.dice))

    @property
    def space(self) -> tuple[Array, Array]:
        return np.zeros(2, np.float32), np.ones(2, np.float32)

    def observe(self, state: Array) -> Array:
        return np.stack([state[0] == PICKING, state[0] / WON], axis=1, dtype=np.float32)

    def policies(self) -> dict[str, Policy]:
        return {name: Always(i) for i, name in enumerate(self.actions)}

    def describe(self, state: Sequence[Any]) -> str:
        return ("the pick", "a loss", "a tie", "a win")[state[0]]

    def gauges(self, state: Sequence[Any]) -> list[Gauge]:
        return [Gauge("my result", max(state[0] - LOST, 0) / 2, 1)]

    def settings(self) -> dict[str, Any]:
        return {"dice": write_dice(self.dice)}


@dataclass(frozen=True, eq=False)
class DuelAgainst(_OneRoll, VectorGame):
    """A duel for one player, once the other's chance of picking each of their dice is fixed."""

    dice: tuple[Die, ...]
    odds: Array  # (3, my dice): loss, tie and win

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, (PICKING,))

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        for result, prob in zip((LOST, TIED, WON), self.odds[:, action], strict=True):
            yield Outcome(prob, (result,), reward=(result - LOST) / 2, ends=True)
