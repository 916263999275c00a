"""The distributions of continuous draws, before any shift or scale."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.arrays import Array

NUMERICAL = 1.5e-8  # the accuracy that SciPy asks for, where it must integrate a density


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the warnings that come of looking far into a tail."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _in_order(bits: Array) -> Array:
    """Map the bits of floats to integers that are ordered as the floats are, or map those back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def first_where(holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Return, for each pair of ends, the first float between them from which a test holds."""
    low, high = _in_order(low.view(np.int64)), _in_order(high.view(np.int64))
    bits, pairs = 6 if len(low) <= 4 else 1, np.arange(len(low))  # for few, each call tries many
    steps = np.arange(2**bits + 1)[:, None]
    while (low + 1 < high).any():
        points = np.minimum(low + steps * np.maximum((high >> bits) - (low >> bits) - 1, 1), high)
        points[-1], is_past = high, np.ones(points.shape, bool)
        is_past[0], is_past[1:-1] = False, holds(_in_order(points[1:-1]).view(np.float64))
        first = (is_past | (points == high)).argmax(axis=0).clip(1)
        low, high = points[first - 1, pairs], points[first, pairs]
    return _in_order(high).view(np.float64)


class Law:
    """A continuous distribution of `scipy.stats`, with these shape parameters.

    Chances in the upper half come from the survival function, so both tails keep their digits.

    Attributes:
        support: the least and the greatest value.
        error: a bound on the error of its distribution function, apart from rounding.
    """

    _is_searched = False

    def __init__(self, family: Any, *shapes: float) -> None:
        self._family, self._shapes = family, shapes
        low, high = map(float, family.support(*shapes))
        if not low < high:
            raise ValueError(f"{family.name}{shapes} is not a distribution")
        self.support, self.error = (low, high), 0.0 if self._defines("_cdf") else NUMERICAL
        is_bounded = math.isfinite(high - low)
        self._is_searched = is_bounded and self._defines("_cdf") and not self._defines("_ppf")
        if family.name == "vonmises_line" and shapes[0] >= 50:  # SciPy then approximates
            self.error = 1e-5

    def _defines(self, method: str) -> bool:
        from scipy.stats import rv_continuous

        return getattr(type(self._family), method) is not getattr(rv_continuous, method)

    def _call(self, method: str, x: Array) -> Array:
        with quietly():
            return np.asarray(getattr(self._family, method)(x, *self._shapes), np.float64)

    @cached_property
    def mean(self) -> float | None:
        """The mean, which need not be finite; None if no formula is known."""
        if not (self._defines("_stats") or self._defines("_munp")):
            return None
        with quietly():
            return float(self._family.mean(*self._shapes))

    @cached_property
    def variance(self) -> float:
        """The variance; NaN if no formula is known."""
        with quietly():
            return math.nan if self.mean is None else float(self._family.var(*self._shapes))

    @lru_cache(4096)  # noqa: B019
    def masses(self, ends: tuple[float, ...]) -> tuple[float, ...]:
        """Return the probability between each end and the next."""
        below, above = self._call("cdf", np.array(ends)), self._call("sf", np.array(ends))
        return tuple(np.where(below[:-1] < 0.5, np.diff(below), -np.diff(above)).clip(0).tolist())

    def quantiles(self, low: float, high: float, scores: Array) -> Array:
        """Return the values that have these normal scores, given a draw between the two ends."""
        from scipy.special import ndtr

        before, mass, after = self.masses((-math.inf, low, high, math.inf))
        below, above = before + mass * ndtr(scores), after + mass * ndtr(-scores)
        values, is_low = np.empty(len(scores)), below < 0.5
        if self._is_searched:  # SciPy would search for one value at a time
            ends = (np.full(len(scores), each) for each in (low, high))
            found = first_where(lambda x: self._call("cdf", x) >= below, *ends)
            return np.where(below < 1, found, high)
        for method, chances, where in ("ppf", below, is_low), ("isf", above, ~is_low):
            try:
                values[where] = self._call(method, chances[where])
            except (ArithmeticError, RuntimeError, ValueError):  # too far out for a search
                values[where] = math.nan
        return values.clip(low, high)

    @lru_cache(4096)  # noqa: B019
    def quantile(self, low: float, high: float, score: float) -> float:
        """Return `quantiles` for one score."""
        return float(self.quantiles(low, high, np.array([score]))[0])


class _Normal(Law):
    """The standard normal distribution, without the cost of `scipy.stats`."""

    mean, variance = 0.0, 1.0

    def __init__(self) -> None:
        self.support, self.error = (-math.inf, math.inf), 0.0

    def _call(self, method: str, x: Array) -> Array:
        from scipy.special import ndtr, ndtri

        if method in ("cdf", "sf"):
            return ndtr(x if method == "cdf" else -x)
        return ndtri(x) if method == "ppf" else -ndtri(x)


class _Uniform(Law):
    """The uniform distribution from 0 to 1."""

    mean, variance = 0.5, 1 / 12

    def __init__(self) -> None:
        self.support, self.error = (0.0, 1.0), 0.0

    def masses(self, ends: tuple[float, ...]) -> tuple[float, ...]:  # type: ignore[override]
        return tuple([b - a for a, b in pairwise(ends)])

    def quantiles(self, low: float, high: float, scores: Array) -> Array:
        return np.array([self.quantile(low, high, score) for score in scores.tolist()])

    def quantile(self, low: float, high: float, score: float) -> float:  # type: ignore[override]
        inside = (high - low) * math.erfc(abs(score) / math.sqrt(2)) / 2
        return low + inside if score < 0 else high - inside


NORMAL, UNIFORM = _Normal(), _Uniform()


@lru_cache(4096)
def _named(name: str, *shapes: float) -> Law:
    from scipy import stats

    return {"norm": NORMAL, "uniform": UNIFORM}.get(name) or Law(getattr(stats, name), *shapes)


def law(name: str, *shapes: Any) -> Law:
    """Return the distribution that has this name in `scipy.stats`."""
    return _named(name, *map(float, shapes))


@lru_cache(256)
def _custom(family: Any, _: bytes, *shapes: float) -> Law:
    return Law(family, *shapes)


def laws_of(family: Any) -> Callable[..., Law]:
    """Return the function from shape parameters to the law, for any `rv_continuous`."""
    from scipy import stats

    def custom(*given: Any) -> Law:
        shapes = list(map(float, given))
        probes = np.clip([-1.0, 0.1, 0.5, 0.9, 3.0, 30.0], *family.support(*shapes))
        return _custom(family, family.cdf(probes, *shapes).tobytes(), *shapes)  # it may change

    name = "vonmises_line" if family.name == "vonmises" else str(family.name)  # `rvs` wraps it
    is_named = type(getattr(stats, name, None)) is type(family)
    return (lambda *shapes: law(name, *shapes)) if is_named else custom
