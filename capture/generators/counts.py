"""The distributions of counts, such as the binomial, as lists of values and their chances."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..chance.paths import NEGLIGIBLE, Listed
from ..chance.signals import too_many_outcomes

SMALL = 64  # a distribution with no value above this is listed whole, however rare its tails


def from_pmf(
    pmf: Callable[[Array], Array], low: float, high: float, near: float, max_outcomes: int
) -> Listed:
    """Return a distribution on the integers from `low` to `high`, without its negligible tails.

    A window around `near` is doubled until it holds all the mass, and its outer halves none that
    counts. Each tail is then cut where its whole chance is negligible.
    """
    reach, middle = SMALL, int(min(max(near, low), high))
    while True:
        values = np.arange(int(max(low, middle - reach)), int(min(high, middle + reach)) + 1)
        probs = np.asarray(pmf(values), dtype=np.float64)
        if values[0] == low and values[-1] == high:
            break
        if probs.sum() > 1 - 1e-9 and probs[abs(values - middle) > reach // 2].sum() < NEGLIGIBLE:
            break
        if reach > 4 * max_outcomes:
            raise too_many_outcomes(f"over {max_outcomes:,}")
        reach *= 2
    kept = probs > 0
    if high - low > SMALL:
        kept &= (probs.cumsum() > NEGLIGIBLE) & (probs[::-1].cumsum()[::-1] > NEGLIGIBLE)
    if kept.sum() > max_outcomes:
        raise too_many_outcomes(f"{kept.sum():,}")
    shares = probs[kept] / probs[kept].sum()
    return values[kept].tolist(), tuple(shares.tolist()), float(probs[~kept].sum())


def _from_scipy(name: str, max_outcomes: int, near: float, *parameters: float) -> Listed:
    from scipy import stats

    law = getattr(stats, name)
    low, high = law.support(*parameters)
    return from_pmf(lambda k: law.pmf(k, *parameters), low, high, near, max_outcomes)


def _from_weights(weights: list[Any]) -> Listed:
    """Return the distribution of an index, whose chances are in proportion to `weights`."""
    total = sum(weights)
    values = [k for k, weight in enumerate(weights) if weight]
    return values, tuple([weights[k] / total for k in values]), 0.0


def _certain(value: int) -> Listed:
    return [value], (1.0,), 0.0


@lru_cache(4096)
def binomial(max_outcomes: int, n: float, p: float) -> Listed:
    """Return the distribution of the successes in `n` trials."""
    n = int(n)
    if n > SMALL:
        return _from_scipy("binom", max_outcomes, n * p, n, p)
    return _from_weights([math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)])


@lru_cache(4096)
def poisson(max_outcomes: int, mean: float) -> Listed:
    """Return Poisson's distribution."""
    return _from_scipy("poisson", max_outcomes, mean, mean)


@lru_cache(4096)
def geometric(max_outcomes: int, p: float) -> Listed:
    """Return the distribution of the trials up to the first success."""
    return _certain(1) if p == 1 else _from_scipy("geom", max_outcomes, 1, p)


@lru_cache(4096)
def negative_binomial(max_outcomes: int, n: float, p: float) -> Listed:
    """Return the distribution of the failures before success number `n`."""
    return _certain(0) if p == 1 else _from_scipy("nbinom", max_outcomes, n * (1 - p) / p, n, p)


@lru_cache(4096)
def hypergeometric(max_outcomes: int, good: float, bad: float, drawn: float) -> Listed:
    """Return the distribution of the good items among some drawn without replacement."""
    good, bad, drawn = int(good), int(bad), int(drawn)
    if drawn > 4 * SMALL:
        total = good + bad
        return _from_scipy("hypergeom", max_outcomes, drawn * good / total, total, good, drawn)
    return _from_weights([math.comb(good, k) * math.comb(bad, drawn - k) for k in range(drawn + 1)])


@lru_cache(256)
def logseries(max_outcomes: int, p: float) -> Listed:
    """Return the distribution in which k has a chance in proportion to p^k / k."""
    return _certain(1) if p == 0 else _from_scipy("logser", max_outcomes, 1, p)


@lru_cache(16)
def zipf(max_outcomes: int, a: float) -> Listed:
    """Return the distribution in which k has a chance in proportion to 1 / k^a."""
    return _from_scipy("zipf", max_outcomes, 1, float(a))
