"""The dice race with real-valued scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, number
from .densities import read_densities
from .race import Race, feature_bounds, race_features


@dataclass(frozen=True)
class ContinuousDiceRace(Race):
    """The dice race where each die is a probability density and scores are real numbers."""

    target: float = 100
    dice: Any = None
    turns: str = "alternate"
    first: bool = True
    start: tuple[float, float] = (0, 0)

    def __post_init__(self) -> None:
        if number("target", self.target) <= 0:
            raise InputError(f"target is {self.target}, but it must be above 0.")
        self._set(target=float(self.target), dice=read_densities(self.dice))
        self._check_turns()
        self._set(start=self.read_state(self.start, "start"))

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(die.name for die in self.dice)

    @property
    def space(self) -> tuple[Array, Array]:
        return feature_bounds()

    def observe(self, state: Array) -> Array:
        return race_features(self.target - state[0], self.target - state[1], self.target)

    def scores(self, observations: Array) -> Array:
        """The inverse of `observe`, to float32 precision."""
        return self.target * (1 - observations[:, :2].T.astype(np.float64)) / 2

    def read_state(self, value: Any, name: str = "state") -> tuple[float, ...]:
        scores = tuple(number(f"A score in {name}", x) for x in self._two_scores(name, value))
        return self._check_unfinished(name, scores, 0)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"dice": {die.name: die.source for die in self.dice}}
