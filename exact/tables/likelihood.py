"""How well a reward that was really paid fits a noisy reward of a table."""

from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...games.noise import LEVELS, NoisyReward, Term, chance_below

ROUNDING = 1e-6  # a reward may have been worked out in float32
NEVER = 1e-14  # a reward that has no more chance than this is taken not to happen
FAINT = 1e-20  # the chance of one that may happen, where knots are too coarse to show it
_COARSE = np.r_[0, LEVELS[::4], 1]  # the levels at which the terms of a sum are read


class Distribution(NamedTuple):
    """The distribution of Σ scale · X. Its fields are as those of a `Shape`."""

    levels: Array
    values: Array
    distance: float
    beyond: float
    atoms: Array
    spread: float  # between the quantiles at 1% and 99%

    @classmethod
    def of(
        cls, levels: Array, values: Array, distance: float, beyond: float, atoms: Array
    ) -> "Distribution":
        low, high = np.interp([0.01, 0.99], levels, values)
        return cls(levels, values, distance, beyond, atoms, float(high - low))

    def below(self, x: Array) -> Array:
        return chance_below(self.levels, self.values, x)

    def below_one(self, x: float) -> float:
        """Return `below` for one number, without the cost of arrays."""
        levels, values = self.levels.data, self.values.data
        high = bisect_left(values, x)
        if high in (0, len(values)):
            return 1.0 * (high > 0)
        share = (x - values[high - 1]) / (values[high] - values[high - 1])
        return levels[high - 1] + share * (levels[high] - levels[high - 1])


def _sum(one: Distribution, other: Distribution) -> Distribution:
    """Return the distribution of the sum: F(x) = Σ_j p_j · F_wide(x - narrow_j)."""
    narrow, wide = sorted((one, other), key=lambda each: each.spread)
    x = np.unique(sum(np.interp(_COARSE, each.levels, each.values) for each in (one, other)))
    middles = np.interp((_COARSE[1:] + _COARSE[:-1]) / 2, narrow.levels, narrow.values)
    levels = np.maximum.accumulate(wide.below(x[:, None] - middles) @ np.diff(_COARSE))
    levels[0], levels[-1] = 0, 1
    coarseness = np.diff(_COARSE).max() / 2 + np.diff(levels).max()
    distance, beyond = one.distance + other.distance + coarseness, one.beyond + other.beyond
    return Distribution.of(levels, x, float(distance), beyond, np.empty(0))


@lru_cache(1024)
def distribution_of(terms: tuple[Term, ...]) -> Distribution:
    """Return the distribution of a noisy reward, less its shift."""
    if len(terms) > 1:
        return _sum(distribution_of(terms[:1]), distribution_of(terms[1:]))
    ((scale, shape),) = terms
    levels, values = shape.levels, scale * shape.values
    if scale < 0:
        levels, values = 1 - levels[::-1], values[::-1].copy()
    return Distribution.of(levels, values, shape.distance, shape.beyond, scale * shape.atoms)


class Fit(NamedTuple):
    """Where a reward that was paid lies in a distribution, to within rounding.

    Attributes:
        below: the chance of a lesser reward.
        at: the chance of this one.
        is_atom: whether that chance is more than the work of rounding.
        is_inside: whether it is within the distribution's range.
        distance: about the most by which `below` may be off.
        beyond: the most chance of a reward outside the range.
    """

    below: float
    at: float
    is_atom: bool
    is_inside: bool
    distance: float = 0.0
    beyond: float = 0.0


def fit(reward: float, paid: float, rounding: float) -> Fit:
    """Return how `paid`, which may be off by `rounding`, fits a plain or a noisy reward."""
    if not isinstance(reward, NoisyReward):
        is_same = abs(paid - reward) <= rounding
        return Fit(1.0 * (paid > reward and not is_same), 1.0 * is_same, is_same, is_same)
    found, x = distribution_of(reward.terms), paid - reward.shift
    low, high = found.below_one(x - rounding), found.below_one(np.nextafter(x + rounding, np.inf))
    is_atom = bool(len(found.atoms)) and np.abs(found.atoms - x).min() <= rounding
    is_inside = found.values[0] - rounding <= x <= found.values[-1] + rounding
    return Fit(low, high - low, bool(is_atom), bool(is_inside), found.distance, found.beyond)


def rounding_of(rewards: list[float], paid: float) -> float:
    """Return by how much rounding may have moved a draw of one of these rewards."""
    noisy = (each for each in rewards if isinstance(each, NoisyReward))
    size = max(abs(each.shift) + distribution_of(each.terms).spread for each in noisy)
    return ROUNDING * (abs(paid) + size)


def likelihoods(rewards: list[float], paid: float) -> list[float]:
    """Return numbers in proportion to the chance that each reward is within rounding of `paid`.

    So an atom outweighs a density. Some of the rewards must be noisy.
    """
    rounding = rounding_of(rewards, paid)
    fits = [fit(each, paid, rounding) for each in rewards]
    chances = [max(each.at, FAINT * (each.is_inside or each.beyond > NEVER)) for each in fits]
    return [each / (max(chances) or 1) for each in chances]
