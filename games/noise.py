"""Rewards with continuous noise.

A noisy reward is r = shift + Σ_i scale_i · X_i, with independent X_i. Values need only its mean,
which is known to within `error`. Play needs its distribution, so each X_i has a `Shape`: a
quantile function that is linear between knots, and whose mean is exactly that of X_i.
"""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, offsets

TAIL = 2.0**-53  # the least chance that a uniform float resolves
# The levels at which a known quantile function is read. They crowd towards the tails.
LEVELS = np.unique([max(math.erfc(x) / 2, TAIL) for x in np.linspace(-5.8, 5.8, 1025)])


@dataclass(frozen=True, eq=False)
class Shape:
    """A distribution, as its quantile function. Shapes with the same numbers are equal.

    Attributes:
        levels: probabilities that rise from 0 to 1.
        values: the quantile at each level. A value that repeats is an atom.
        mean: of the real distribution, and also of this one.
        distance: about the most by which the two distribution functions differ.
        beyond: the most chance that a real draw falls outside the range of `values`.
        variance: of the real distribution; NaN unless it is known exactly.
    """

    levels: Array
    values: Array
    mean: float
    distance: float
    beyond: float
    variance: float = math.nan

    @cached_property
    def digest(self) -> bytes:
        numbers = np.concatenate([self.levels, self.values, [self.mean]]) + 0.0
        return hashlib.blake2b(numbers.tobytes(), digest_size=16).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @classmethod
    def from_quantiles(
        cls, quantile: Callable[[Array], ArrayLike], mean: float, variance: float = math.nan
    ) -> "Shape":
        """Return the shape with this quantile function, such as SciPy's `ppf`, and this mean."""
        with warnings.catch_warnings(action="ignore"):  # root finders struggle in the far tails
            values = np.asarray(quantile(LEVELS), np.float64)
        lower, upper = values[LEVELS < 0.5], values[LEVELS >= 0.5]
        outwards = np.r_[np.fmin.accumulate(lower[::-1])[::-1], np.fmax.accumulate(upper)]
        is_sound = np.isfinite(values) & (values == outwards)
        shape = cls.from_curve(LEVELS[is_sound], values[is_sound], mean)
        return replace(shape, variance=float(variance))

    @classmethod
    def from_curve(cls, uniforms: ArrayLike, values: ArrayLike, mean: float) -> "Shape":
        """Return the shape of g(U), for U uniform from 0 to 1, from g at some points.

        They may come in any order, and g need not be monotone. It is taken to be linear between
        them, so they should be a few hundred, and close in on its jumps, kinks and tails.
        """
        u, first = np.unique(np.asarray(uniforms, np.float64), return_index=True)
        x = np.asarray(values, np.float64)[first]
        widths, ends = np.diff(u, prepend=0, append=1), np.r_[x[0], x, x[-1]]
        rises = np.diff(ends)
        turns = np.flatnonzero(rises[:-1] * rises[1:] < 0)  # the real peak may be a little further
        beyond = widths[0] + widths[-1] + (widths[turns] + widths[turns + 1]).sum()
        # Leaving a point out moves its level by more than interpolating between all of them does.
        across = np.abs(rises[:-1]) + np.abs(rises[1:])
        share = np.divide(np.abs(rises[:-1]), across, out=np.zeros(len(x)), where=across > 0)
        moved = np.abs(share * (widths[:-1] + widths[1:]) - widths[:-1]) * (across > 0)
        distance = moved.max() * (1 + len(turns)) + beyond
        return cls._with_mean(*_sorted_curve(np.r_[0, u, 1], ends), mean, distance, beyond)

    @classmethod
    def from_points(cls, values: ArrayLike, weights: ArrayLike | None, mean: float) -> "Shape":
        """Return the shape of a function of several draws, from its values at many points.

        The points are scattered, as Sobol's are, and have these weights or else equal ones. A
        value that repeats is an atom; the others are spread out to their neighbours.
        """
        given = np.ravel(values).astype(np.float64)
        share = np.ones(len(given)) if weights is None else np.ravel(weights)
        share = share / share.sum()
        x, which, counts = np.unique(given, return_inverse=True, return_counts=True)
        mass = np.bincount(which, share)
        is_atom = counts > 1
        middle, half = np.cumsum(mass) - mass / 2, mass / 2 * is_atom
        levels = np.r_[0, np.column_stack([middle - half, middle + half]).ravel(), 1]
        knots = np.r_[x[0], x.repeat(2), x[-1]]
        kept = np.r_[True, is_atom.repeat(2), True]
        kept[levels.searchsorted(LEVELS[::4]).clip(max=len(kept) - 1)] = (
            True  # for a smooth density
        )
        distance = 2 * math.sqrt(np.square(share).sum())  # as for a random sample of that size
        return cls._with_mean(levels[kept], knots[kept], mean, distance, distance)

    @classmethod
    def _with_mean(
        cls, levels: Array, values: Array, mean: float, distance: float, beyond: float
    ) -> "Shape":
        """Return the shape, tilted to have `mean`. That moves no atom, nor the ends of its range.

        Each level u becomes u - λ · u · (1 - u), and the mean is linear in λ.
        """
        levels = np.maximum.accumulate(levels.clip(0, 1))
        levels[0], levels[-1] = 0, 1
        middles, bend = (values[:-1] + values[1:]) / 2 - mean, levels * (1 - levels)
        excess, slope = np.diff(levels) @ middles, -np.diff(bend) @ middles
        tilt = -excess / slope if slope > 0 else math.inf
        if not abs(tilt) <= 1:  # the knots have missed much of the mean
            tilt, values, distance, beyond = 0.0, values - excess, 1.0, 1.0
        levels = np.maximum.accumulate(levels - tilt * bend)
        return cls(levels, values, float(mean), float(distance + abs(tilt) / 4), float(beyond))

    @cached_property
    def atoms(self) -> Array:
        """The values that have a positive probability."""
        is_flat = (np.diff(self.values) == 0) & (np.diff(self.levels) > 2 * TAIL)
        return np.unique(self.values[1:][is_flat])

    def quantile(self, levels: Array) -> Array:
        return np.interp(levels, self.levels, self.values)


def chance_below(levels: Array, values: Array, x: Array, side: Any = "left") -> Array:
    """Return P(X < x) from the knots of X's quantile function, or P(X ≤ x) on the right side."""
    after = values.searchsorted(x, side)
    low, high = (after - 1).clip(0), after.clip(max=len(values) - 1)
    rise = values[high] - values[low]
    share = np.divide(x - values[low], rise, out=np.zeros(np.shape(x)), where=rise > 0)
    return levels[low] + share * (levels[high] - levels[low])


def _sorted_curve(u: Array, x: Array) -> tuple[Array, Array]:
    """Return the knots of the quantile function of a curve that is linear between points."""
    signs = np.sign(np.diff(x))
    if signs.min() >= 0:
        return u, x
    if signs.max() <= 0:
        return 1 - u[::-1], x[::-1]
    moving = np.flatnonzero(signs)
    turns = moving[1:][np.diff(signs[moving]) != 0]
    knots = np.unique(x)
    levels = np.zeros((len(knots), 2))
    for first, last in pairwise([0, *turns.tolist(), len(x) - 1]):
        run = np.arange(first, last + 1)[:: 1 if x[last] > x[first] else -1]
        for i, side in enumerate(("left", "right")):
            levels[:, i] += chance_below(np.abs(u[run] - u[run[0]]), x[run], knots, side)
    kept = np.column_stack([np.ones(len(knots), bool), levels[:, 1] > levels[:, 0]])
    return levels[kept], np.column_stack([knots, knots])[kept]


@cache
def standard_normal() -> Shape:
    """Return the one shape for normal draws, whose sums are then known to be normal."""
    from scipy.special import ndtri

    return Shape.from_quantiles(ndtri, 0.0, 1.0)


class Term(NamedTuple):
    """A draw of some shape, times a number."""

    scale: float
    shape: Shape


class NoisyReward(float):
    """The reward shift + Σ scale · X. As a float it is its mean, but it equals no plain float.

    Attributes:
        shift: a number.
        terms: independent draws, at least one. Their order does not matter.
        error: a bound on the error of the mean, apart from rounding.
    """

    __slots__ = ("_hash", "error", "shift", "terms")
    _hash: int
    error: float
    shift: float
    terms: tuple[Term, ...]

    def __new__(
        cls, shift: float, terms: Iterable[tuple[float, Shape]], error: float = 0.0
    ) -> Self:
        normal, spreads, kept = standard_normal(), [], []
        for scale, shape in terms:
            if scale and shape == normal:
                spreads.append(float(scale))
            elif scale:
                kept.append(Term(float(scale), shape))
        kept.sort(key=lambda term: (term.shape.digest, term.scale))
        kept += [Term(math.hypot(*spreads), normal)] if spreads else []
        if not kept:
            raise ValueError("A noisy reward needs a term whose scale is not 0.")
        self = super().__new__(cls, math.fsum([shift, *(s * shape.mean for s, shape in kept)]))
        self.shift, self.terms, self.error = float(shift), tuple(kept), float(error)
        self._hash = hash((self.shift, self.terms))
        return self

    @classmethod
    def of(cls, shape: Shape, error: float = 0.0) -> Self:
        """Return the reward that is one draw of this shape."""
        return cls(0.0, [(1.0, shape)], error)

    @property
    def variance(self) -> float:
        """NaN unless it is known exactly."""
        return sum(scale * scale * shape.variance for scale, shape in self.terms)

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest reward that its shapes give."""
        by_term = [sorted(scale * shape.values[[0, -1]]) for scale, shape in self.terms]
        least, greatest = self.shift + np.sum(by_term, axis=0)
        return float(least), float(greatest)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shift, self.terms, self.error)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NoisyReward):
            return False
        return (self.shift, self.terms, self.error) == (other.shift, other.terms, other.error)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"NoisyReward(mean={float(self)!r})"


def to_arrays(rewards: Sequence[NoisyReward]) -> dict[str, Array]:
    """Return the rewards as arrays of plain numbers, in which each shape is held once."""
    terms = [term for each in rewards for term in each.terms]
    shapes = {shape: i for i, shape in enumerate(dict.fromkeys(term.shape for term in terms))}
    return {
        "shifts": np.array([each.shift for each in rewards]),
        "errors": np.array([each.error for each in rewards]),
        "first_term": offsets([len(each.terms) for each in rewards]),
        "scales": np.array([term.scale for term in terms]),
        "shapes": np.array([shapes[term.shape] for term in terms], np.int64),
        "first_knot": offsets([len(each.levels) for each in shapes]),
        "levels": np.concatenate([[], *(each.levels for each in shapes)]),
        "values": np.concatenate([[], *(each.values for each in shapes)]),
        "summaries": np.array([(s.mean, s.distance, s.beyond, s.variance) for s in shapes]),
    }


def from_arrays(arrays: Mapping[str, Array]) -> list[NoisyReward]:
    """Return the rewards that `to_arrays` was given."""
    levels, values = arrays["levels"], arrays["values"]
    knots = zip(pairwise(arrays["first_knot"]), arrays["summaries"].tolist(), strict=True)
    shapes = [Shape(levels[a:b], values[a:b], *summary) for (a, b), summary in knots]
    terms = [(s, shapes[i]) for s, i in zip(arrays["scales"], arrays["shapes"], strict=True)]
    listed = zip(arrays["shifts"], pairwise(arrays["first_term"]), arrays["errors"], strict=True)
    return [NoisyReward(shift, terms[a:b], error) for shift, (a, b), error in listed]
