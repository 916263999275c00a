"""Statistics over seeds, after Agarwal et al. (2021), "Deep Reinforcement Learning at the Edge of
the Statistical Precipice". `scores` is always one array of runs for each task.

Exact evaluation removes the noise of scoring a policy, not the difference between seeds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array

__all__ = [
    "Estimate",
    "interquartile_mean",
    "misranking",
    "performance_profile",
    "probability_of_improvement",
    "regret_area",
    "steps_to_regret",
]

FEWEST_SEEDS = 5  # with three, a "95%" interval covers the truth about 73% of the time
RESAMPLES = 2000


class Estimate(NamedTuple):
    """With a 95% stratified percentile-bootstrap interval, unless a task has too few seeds."""

    value: float
    low: float | None
    high: float | None


def _bootstrap(samples: Sequence[ArrayLike], statistic: Callable[..., Array]) -> Estimate:
    """`statistic` takes one array for each sample, with runs along the last axis."""
    arrays = [np.asarray(sample, dtype=np.float64) for sample in samples]
    value = float(statistic(*arrays))
    if min(map(len, arrays)) < FEWEST_SEEDS or not np.isfinite(value):
        return Estimate(value, None, None)
    rng = np.random.default_rng(0)
    draws = [
        statistic(*(each[rng.integers(len(each), size=(250, len(each)))] for each in arrays))
        for _ in range(RESAMPLES // 250)
    ]
    low, high = np.percentile(draws, [2.5, 97.5], method="nearest")
    return Estimate(value, float(low), float(high))


def _middle(*samples: Array) -> Array:
    from scipy.stats import trim_mean

    return trim_mean(np.concatenate(samples, axis=-1), 0.25, axis=-1)


def interquartile_mean(scores: Sequence[ArrayLike]) -> Estimate:
    """The mean of the middle half of all runs of all tasks."""
    return _bootstrap(scores, _middle)


def performance_profile(scores: Sequence[ArrayLike], thresholds: ArrayLike) -> Array:
    """The share of runs that score above each threshold, with tasks weighted equally."""
    return np.mean(
        [(np.asarray(task)[:, None] > np.asarray(thresholds)).mean(axis=0) for task in scores],
        axis=0,
    )


def probability_of_improvement(
    scores: Sequence[ArrayLike], others: Sequence[ArrayLike]
) -> Estimate:
    """The chance that a run beats one of `others` on the same task, ties counting half."""
    from scipy.stats import rankdata

    def chance(*samples: Array) -> Array:
        shares = []
        for a, b in zip(samples[: len(scores)], samples[len(scores) :], strict=True):
            n, m = a.shape[-1], b.shape[-1]
            ranks = rankdata(np.concatenate([a, b], axis=-1).round(12), axis=-1)
            shares.append((ranks[..., :n].sum(axis=-1) - n * (n + 1) / 2) / (n * m))
        return np.mean(shares, axis=0)

    return _bootstrap([*scores, *others], chance)


def steps_to_regret(steps: Sequence[int], regrets: Sequence[float], goal: float) -> float:
    """The first point of a curve whose regret is at most `goal`; infinite if there is none."""
    return next(
        (s for s, regret in zip(steps, regrets, strict=True) if regret <= goal + 1e-12), np.inf
    )


def regret_area(steps: Sequence[int], regrets: Sequence[float]) -> float:
    """The area under a regret curve, divided by its length: the mean regret during training."""
    span = steps[-1] - steps[0]
    return float(np.trapezoid(regrets, steps) / span) if span else regrets[-1]


def misranking(better: float, worse: float, episodes: int) -> float:
    """The exact chance that, of two win probabilities, the worse wins more of `episodes` sampled
    episodes each. A tie is settled by a coin."""
    from scipy.stats import binom

    wins, (p, q) = np.arange(episodes + 1), np.clip([better, worse], 0, 1)
    return float(
        binom.pmf(wins, episodes, p)
        @ (binom.sf(wins, episodes, q) + binom.pmf(wins, episodes, q) / 2)
    )
