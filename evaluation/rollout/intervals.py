"""A 95% interval for a value, from episodes' returns G and their summed costs C.

Both G and V* - C have the value as their mean, and so has every blend

    X = (1 - b)·G + b·(V* - C)        0 ≤ b ≤ 1

The narrowest blend is used, so it is never much worse than the same bound on plain returns.

Near the optimum most episodes cost nothing, and a sample may hold none of the rare costly ones, so
a normal interval would be too narrow. Each end is therefore Gaffke's (2005): a quantile of the mean
under flat Dirichlet weights, on the sample and one more episode as extreme as any could be. For
wins and losses alone that is Clopper and Pearson's interval.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats

TAIL = 0.025
BLENDS = np.linspace(0, 1, 21)


class Extremes(NamedTuple):
    """What one episode could do that no sampled one has. The least may be minus infinity."""

    least_return: float
    greatest_return: float
    greatest_cost: float


class Interval(NamedTuple):
    """An estimate, and the ends of its interval."""

    value: float
    low: float
    high: float


def upper_end(samples: Floats, extreme: float) -> float:
    """Return Gaffke's upper bound on the mean, where no sample can exceed `extreme`.

    The quantile is taken from the gamma distribution with the same three moments.
    """
    from scipy.special import gammaincinv, ndtri

    if extreme == np.inf:
        return np.inf
    points = np.append(samples, max(extreme, samples.max()))
    n, mean = len(points), points.mean()
    squares = (points - mean) ** 2
    std = np.sqrt(squares.mean() / (n + 1))
    if not std > 1e-100:
        return float(mean)
    skew = 2 * (squares * (points - mean)).mean() / ((n + 1) * (n + 2)) / std**3
    z = ndtri(1 - TAIL)
    if abs(skew) > 1e-4:
        shape = 4 / skew**2
        z = (gammaincinv(shape, 1 - TAIL if skew > 0 else TAIL) - shape) * skew / 2
    return float(min(mean + z * std, points[-1]))


def _by_waves(samples: Floats, width: int) -> float:
    """Return half of Student's interval for the waves' sums, which are independent."""
    from scipy.special import stdtrit

    totals = np.add.reduceat(samples - samples.mean(), np.arange(0, len(samples), width))
    waves = len(totals)
    spread = np.sqrt((totals**2).sum() * waves / (waves - 1)) / len(samples)
    return float(stdtrit(waves - 1, 1 - TAIL) * spread)


def _widened(value: float, low: float, high: float, samples: Floats, width: int) -> Interval:
    """Return an interval that allows for dependence among each `width` episodes in turn."""
    half = _by_waves(samples, width) if 1 < width < len(samples) else 0.0
    return Interval(value, min(low, value - half), max(high, value + half))


def interval_of_returns(returns: Floats, extremes: Extremes, width: int) -> Interval:
    """Return the interval of an agent that may know more than the optimal one, so has no costs."""
    low = -upper_end(-returns, -extremes.least_return)
    high = upper_end(returns, extremes.greatest_return)
    return _widened(float(returns.mean()), low, high, returns, width)


def interval(
    returns: Floats | None,
    costs: Floats,
    optimal: float,
    of_step: Extremes,
    of_episode: Extremes,
    width: int,
    least_cost: float,
) -> Interval:
    """Return the interval of the narrowest blend.

    Args:
        returns: G; None to go by the costs alone.
        costs: C.
        optimal: V*.
        of_step: the extremes of an episode with one reward or one mistake, which pick the blend.
        of_episode: those of any episode, which give its interval.
        width: how many episodes in turn shared a batch.
        least_cost: negative where breaking the masks can earn more than the optimum.
    """
    if np.isinf(costs).any():
        return Interval(-np.inf, -np.inf, -np.inf)
    blends, returns = (BLENDS[-1:], np.zeros(len(costs))) if returns is None else (BLENDS, returns)
    sampled = Extremes(returns.min(), returns.max(), costs.max())

    def blended(b: float, extremes: Extremes) -> tuple[Floats, float, float]:
        least = min(extremes.least_return, sampled.least_return)
        greatest = max(extremes.greatest_return, sampled.greatest_return)
        costliest = max(extremes.greatest_cost, sampled.greatest_cost)
        samples = (1 - b) * returns + b * (optimal - costs)
        low = -upper_end(-samples, -((1 - b) * least + b * (optimal - costliest)))
        return samples, low, upper_end(samples, (1 - b) * greatest + b * (optimal - least_cost))

    # An episode's extremes are alike for all blends: by those, the luckiest sample would be chosen.
    widths = [high - low for _, low, high in (blended(b, of_step) for b in blends)]
    best = blends[np.argmin(widths)]
    if np.isinf(of_episode.least_return):
        finite = of_step._replace(greatest_return=of_episode.greatest_return)
        (samples, _, high), low = blended(best, finite), -np.inf
    else:
        samples, low, high = blended(best, of_episode)
    found = _widened(float(samples.mean()), low, high, samples, width)
    return found if least_cost < 0 else Interval(*(min(each, optimal) for each in found))
