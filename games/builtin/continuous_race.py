"""The dice race with real-valued scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, number
from .densities import read_densities
from .race import Race


@dataclass(frozen=True)
class ContinuousDiceRace(Race):
    """The dice race where each die is a probability density and scores are real numbers.

    Its values come from a grid, so their `error` is an estimate and not a bound. The setting
    `opponent` is by default `"standard"`.

    - **State:** my score and theirs.
    - **Action:** a die's index.
    - **Observation:** the 44 `"features"` of the dice race.
    - **Reward:** 1 for a win, and otherwise 0.
    - **End:** as soon as a score reaches the target.

    Attributes:
        target: the score that wins.
        dice: a list of continuous SciPy distributions, or a mapping from names to them. Text such
            as `"uniform(0, 7)"` works too. Each needs non-negative support and a finite mean. By
            default `standard` is uniform on 0 to 7, `risky` is exponential with mean 3.5, and
            `safe` is uniform on 2.5 to 4.5.
        turns: `"alternate"`, or `"coin"` for a fair coin to pick the roller before every roll.
        first: whether I roll first. False is an error with coin turns.
        start: my score and theirs, or text such as `"88-95"`.
    """

    target: float = 100
    dice: Any = None
    turns: str = "alternate"
    first: bool = True
    start: tuple[float, float] = (0, 0)

    def __post_init__(self) -> None:
        if number("target", self.target) <= 0:
            raise InputError(f"target is {self.target}, but it must be above 0.")
        self._set(target=float(self.target), dice=read_densities(self.dice))
        self._check_opening()

    def scores(self, observations: Array) -> Array:
        """Return the states that give these observations, to float32 precision."""
        return self.target * (1 - observations[:, :2].T.astype(np.float64)) / 2

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"dice": {die.name: die.source for die in self.dice}}
