"""Statistics over seeds, after Agarwal et al. (2021), "Deep Reinforcement Learning at the Edge of
the Statistical Precipice". `scores` is a list of runs for each task, or one task's as a flat list.

Exact evaluation removes the noise of scoring a policy, not the difference between seeds.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.checks import InputError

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

Scores: TypeAlias = Sequence[ArrayLike] | Array


class Estimate(NamedTuple):
    """With a 95% stratified percentile-bootstrap interval, unless a task has too few seeds."""

    value: float
    low: float | None
    high: float | None


def _tasks(scores: Any) -> list[Array]:
    advice = "Give a list of numbers, or one such list for each game."
    try:
        parts = [np.asarray(part, dtype=np.float64) for part in scores]
    except (TypeError, ValueError):
        raise InputError(f"The scores are not lists of numbers. {advice}") from None
    tasks = [np.array(parts)] if all(part.ndim == 0 for part in parts) else parts
    if any(task.ndim != 1 or not task.size for task in tasks):
        raise InputError(f"The scores are empty or unevenly nested. {advice}")
    if any(np.isnan(task).any() for task in tasks):
        raise InputError("A score is NaN or None. Leave that run out, or give it a number.")
    return tasks


def _bootstrap(samples: Sequence[Array], statistic: Callable[..., Array]) -> Estimate:
    """`statistic` takes one array for each sample, with runs along the last axis."""
    value = float(statistic(*samples))
    if min(map(len, samples)) < FEWEST_SEEDS or not np.isfinite(value):
        return Estimate(value, None, None)
    rng = np.random.default_rng(0)
    draws = [
        statistic(*(each[rng.integers(len(each), size=(250, len(each)))] for each in samples))
        for _ in range(RESAMPLES // 250)
    ]
    low, high = np.percentile(draws, [2.5, 97.5], method="nearest")
    return Estimate(value, float(low), float(high))


def middle_mean(*samples: ArrayLike) -> Array:
    """The interquartile mean along the last axis, of all the samples together."""
    ordered = np.sort(np.concatenate(samples, axis=-1), axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


def middle_of_present(scores: Array) -> Array:
    """The interquartile mean along the last axis, in which NaN stands for no run."""
    ordered, places = np.sort(scores), np.arange(scores.shape[-1])  # NaN goes last
    count = (~np.isnan(ordered)).sum(axis=-1, keepdims=True)
    is_kept = (places >= count // 4) & (places < count - count // 4)
    with np.errstate(invalid="ignore"):
        return np.where(is_kept, ordered, 0).sum(axis=-1) / is_kept.sum(axis=-1)


def pooled_mean(scores: Array) -> Estimate:
    """The interquartile mean of (seeds, settings) scores, NaN where a run is missing.

    Whole seeds are resampled, since one seed's runs at nearby settings can be nearly the same run.
    """

    def middle(seeds: Array) -> Array:
        return middle_of_present(scores[seeds].reshape(*seeds.shape[:-1], -1))

    return _bootstrap([np.arange(len(scores))], middle)


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half of all runs of all tasks."""
    return _bootstrap(_tasks(scores), middle_mean)


def performance_profile(scores: Scores, thresholds: ArrayLike) -> Array:
    """The share of runs that score above each threshold, with tasks weighted equally."""
    above = [task[:, None] > np.asarray(thresholds) for task in _tasks(scores)]
    return np.mean([each.mean(axis=0) for each in above], axis=0)


def _share_above(ours: Array, theirs: Array) -> Array:
    """Of all pairs of places in a common order, along the last axis. A tie counts half."""
    shape, ours, theirs = ours.shape[:-1], np.atleast_2d(ours), np.atleast_2d(theirs)
    rows, places = np.arange(len(ours))[:, None], max(ours.max(), theirs.max()) + 1
    counts = np.bincount((rows * places + theirs).ravel(), minlength=len(ours) * places)
    counts = counts.reshape(len(ours), places)
    beaten = counts.cumsum(axis=1) - counts / 2
    return (beaten[rows, ours].mean(axis=1) / theirs.shape[1]).reshape(shape)


def probability_of_improvement(scores: Scores, others: Scores) -> Estimate:
    """The chance that a run beats one of `others` on the same task, ties counting half."""
    ours, theirs = _tasks(scores), _tasks(others)
    if len(ours) != len(theirs):
        raise InputError(
            f"One agent has scores for {len(ours)} games and the other for {len(theirs)}. "
            "Give both for the same games."
        )
    for i, pair in enumerate(zip(ours, theirs, strict=True)):
        places = np.unique(np.concatenate(pair).round(12), return_inverse=True)[1]
        ours[i], theirs[i] = np.split(places, [len(pair[0])])

    def chance(*samples: Array) -> Array:
        return np.mean(list(map(_share_above, samples[: len(ours)], samples[len(ours) :])), axis=0)

    return _bootstrap([*ours, *theirs], chance)


def steps_to_regret(steps: Sequence[int], regrets: Sequence[float], goal: float) -> float:
    """The first point of a curve whose regret is at most `goal`; infinite if there is none."""
    return next(
        (s for s, regret in zip(steps, regrets, strict=True) if regret <= goal + 1e-12), np.inf
    )


def regret_area(steps: Sequence[int], regrets: Sequence[float]) -> float:
    """The area under a regret curve, divided by its length: the mean regret during training."""
    span = steps[-1] - steps[0]
    return float(np.trapezoid(regrets, steps) / span) if span else regrets[-1]


def _binomial(trials: int, p: float) -> Array:
    wins = np.arange(trials + 1)
    if not 0 < p < 1:
        return 1.0 * (wins == (trials if p >= 1 else 0))
    log_ways = np.append(0, np.log(wins[:0:-1] / wins[1:]).cumsum())
    chances = np.exp(log_ways + wins * np.log(p) + wins[::-1] * np.log1p(-p))
    return chances / chances.sum()


def misranking(better: float, worse: float, episodes: int) -> float:
    """The exact chance that, of two win probabilities, the worse wins more of `episodes` sampled
    episodes each. A tie is settled by a coin."""
    ours, theirs = _binomial(episodes, better), _binomial(episodes, worse)
    return float(ours @ (theirs[::-1].cumsum()[::-1] - theirs / 2))
