"""Tests on ranks, which need no normal scores and take ties and infinities as they come."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array

MAX_EXACT = 60  # scores, in both samples


def ranks(scores: Array, tolerance: float = 0.0) -> Array:
    """From 1. Neighbours within `tolerance` are tied, and share the mean of their ranks."""
    order = np.argsort(scores, kind="stable")
    ordered = scores[order]
    ties = np.append(0, ordered[1:] > ordered[:-1] + tolerance).cumsum()
    sizes, found = np.bincount(ties), np.empty(len(scores))
    found[order] = (sizes.cumsum() - (sizes - 1) / 2)[ties]
    return found


@lru_cache(256)
def _sums(numbers: tuple[int, ...], chosen: int) -> Array:
    """By total, the chance that `chosen` of the numbers, drawn without replacement, sum to it."""
    ways = np.zeros((chosen + 1, sum(numbers) + 1))
    ways[0, 0] = 1
    for number in numbers:
        ways[1:, number:] = ways[1:, number:] + ways[:-1, :-number]
    return ways[chosen] / ways[chosen].sum()


def p_higher(ours: ArrayLike, theirs: ArrayLike, tolerance: float = 0.0) -> float:
    """Wilcoxon's rank-sum test: the chance that `ours` would rank so high if all were alike."""
    n, m, pooled = np.size(ours), np.size(theirs), ranks(np.append(ours, theirs), tolerance)
    if n + m <= MAX_EXACT:
        doubled = (2 * pooled).astype(int)
        return float(_sums(tuple(sorted(doubled.tolist())), n)[doubled[:n].sum() :].sum())
    spread = math.sqrt(n * m * pooled.var(ddof=1) / (n + m))
    step = np.diff(np.unique(pooled)).min(initial=n + m)  # the least by which the sum can change
    excess = pooled[:n].sum() - n * pooled.mean() - step / 2
    return math.erfc(excess / spread / math.sqrt(2)) / 2 if spread else 1.0


def _chi_square_tail(statistic: float, degrees: int) -> float:
    """With x half the statistic, Q(a + 1, x) = Q(a, x) + xᵃ·e⁻ˣ / Γ(a + 1), up to a = degrees/2."""
    if (x := statistic / 2) <= 0:
        return 1.0
    first = math.erfc(math.sqrt(x)) if degrees % 2 else 0.0
    powers = (twice / 2 for twice in range(degrees % 2, degrees, 2))
    return first + sum(math.exp(a * math.log(x) - x - math.lgamma(a + 1)) for a in powers)


def p_differ(samples: Sequence[ArrayLike], tolerance: float = 0.0) -> float:
    """Kruskal and Wallis's test: the chance that samples would differ so if all were alike."""
    sizes, pooled = np.array(list(map(np.size, samples))), ranks(np.concatenate(samples), tolerance)
    if not pooled.var():
        return 1.0
    totals = np.add.reduceat(pooled - pooled.mean(), sizes.cumsum() - sizes)
    return _chi_square_tail((totals**2 / sizes).sum() / pooled.var(ddof=1), len(sizes) - 1)
