"""Drawing a fast copy's noisy reward as a placeholder, for the wrappers around it to work on."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...games.noise import NoisyReward, Shape, chance_below, standard_normal
from ..chance.paths import Chance
from ..continuous.laws import NORMAL, Law
from ..continuous.real import draw


class _Stretch(Law):
    """A part of a shape that has no atoms."""

    def __init__(self, levels: Array, values: Array) -> None:
        self._levels, self._values = (levels - levels[0]) / (levels[-1] - levels[0]), values
        self.support, self.error = (float(values[0]), float(values[-1])), 0.0
        probs, middles = np.diff(self._levels), (values[1:] + values[:-1]) / 2
        self.mean = float(probs @ middles)
        self.variance = float(probs @ ((middles - self.mean) ** 2 + np.diff(values) ** 2 / 12))

    def _call(self, method: str, x: Array) -> Array:
        if method in ("ppf", "isf"):
            return np.interp(x if method == "ppf" else 1 - x, self._levels, self._values)
        below = chance_below(self._levels, self._values, x.clip(*self.support))
        return below if method == "cdf" else 1 - below


@lru_cache(1024)
def _parts(shape: Shape) -> tuple[list[Law | float], tuple[float, ...]]:
    """Return a shape's atoms and the stretches between them, and the probability of each."""
    levels, values = shape.levels, shape.values
    is_flat = np.diff(values) == 0
    ends = [0, *(np.flatnonzero(np.diff(is_flat)) + 1), len(is_flat)]
    spans = [(a, b) for a, b in pairwise(ends) if levels[b] > levels[a]]
    parts: list[Law | float] = [
        float(values[a]) if is_flat[a] else _Stretch(levels[a : b + 1], values[a : b + 1])
        for a, b in spans
    ]
    return parts, tuple(float(levels[b] - levels[a]) for a, b in spans)


def drawn(chance: Chance, reward: NoisyReward) -> Any:
    """Return a draw of the reward, with just the distribution that the simulator gives it."""
    total = reward.shift
    for scale, shape in reward.terms:
        parts, probs = ([NORMAL], (1.0,)) if shape == standard_normal() else _parts(shape)
        part = parts[chance.choose(probs)]
        total = total + (draw(chance, part, 0.0, scale) if isinstance(part, Law) else scale * part)
    return total
