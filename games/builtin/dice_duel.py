"""The dice duel: one roll each, with dice picked in secret."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..base import Gauge, StateLike, Traits
from ..explicit import ExplicitMDP
from .dice import DiceGame, Die, read_dice, write_dice

PICKING, LOST, TIED, WON = range(4)  # the states: the one with a choice, and the results


def duel_odds(mine: Sequence[Die], theirs: Sequence[Die]) -> Array:
    """Return (3, mine, theirs) the chances that my die loses to, ties with and beats theirs."""
    faces = np.unique(np.concatenate([die.faces for die in (*mine, *theirs)]))
    a, b = (
        np.array([np.bincount(faces.searchsorted(d.faces), minlength=len(faces)) for d in dice])
        for dice in (mine, theirs)
    )
    pairs = np.outer(a.sum(axis=1), b.sum(axis=1))
    wins, ties = a @ (b.cumsum(axis=1) - b).T, a @ b.T  # counted in integers, so ties are exact
    return np.stack([pairs - wins - ties, ties, wins]) / pairs


@dataclass(frozen=True)
class DiceDuel(DiceGame):
    """Both pick a die unseen and roll it once; the higher face wins and a tie counts half.

    The setting `opponent` is by default `"optimal"`, who picks as the equilibrium does. Many dice
    score one half against that, so train against another opponent.

    - **State:** there is one in which to choose.
    - **Action:** a die's index.
    - **Observation:** `[1, 0]`, and after the roll 0 and the result.
    - **Reward:** 1 for a win, one half for a tie, and 0 for a loss.
    - **End:** after that one roll.

    Attributes:
        dice: any dice that `DiceRace` takes. `"equal-sum"` is the 331 dice of six non-negative
            faces that sum to 21, and `"equal-sum-positive"` the 110 of them with no zero.
            `"efron"` is Efron's four, of which each beats the next and the last beats the first.
    """

    dice: Any = "equal-sum"

    _traits = Traits(takes_turns=False, guests=("standard",))

    def __post_init__(self) -> None:
        self._set(dice=read_dice(self.dice))

    @property
    def space(self) -> tuple[Array, Array]:
        return np.zeros(2, np.float32), np.ones(2, np.float32)

    def observe(self, state: Array) -> Array:
        return np.stack([state[0] == PICKING, state[0] / WON], axis=1, dtype=np.float32)

    def describe(self, state: StateLike) -> str:
        return ("the pick", "a loss", "a tie", "a win")[state[0]]

    def gauges(self, state: StateLike) -> list[Gauge]:
        return [Gauge("my result", max(state[0] - LOST, 0) / 2, 1)]

    def settings(self) -> dict[str, Any]:
        return {"dice": write_dice(self.dice)}


def duel_against(dice: Sequence[Die], odds: Array) -> ExplicitMDP:
    """Return the duel for one player, once the other's chance of picking each die is fixed.

    Args:
        dice: my dice.
        odds: (3, dice) the chances that each of them loses, ties and wins.
    """
    results = np.tile([LOST, TIED, WON], len(dice))
    return ExplicitMDP(
        labels=range(WON + 1),
        action_names=tuple(die.name for die in dice),
        mask=np.ones((1, len(dice)), dtype=bool),
        choice=np.arange(len(dice)).repeat(3),
        prob=odds.T.ravel(),
        successor=results,
        reward=(results - LOST) / 2,
        ends=np.ones(len(results), dtype=bool),
        start=np.eye(WON + 1)[PICKING],
    )
