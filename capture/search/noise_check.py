"""Holding the noisy rewards of real play to those of a table.

If a reward r has the distribution function F, its *rank* F(r) is uniform from 0 to 1, and so is
|2 F(r) - 1|. The first shows a wrong centre and the second a wrong spread, whatever the tails. A
uniform is sub-Gaussian with variance 1/12, so the sum of n of them is off by d or more with a
chance of at most exp(-6 d² / n). Where a rank is known only to lie in a range, it is given the
benefit of the doubt.
"""

import math
import operator
import random
from collections import defaultdict
from collections.abc import Hashable, Iterator

from ...exact.tables.likelihood import NEVER, fit, rounding_of

SHARP = 0.01  # ranks in a distribution that is known less well would blunt the others

Mixture = tuple[tuple[float, float], ...]  # the probability of each reward, plain or noisy


class NoiseTally:
    """The ranks of the rewards so far, by cell."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        # The count, and the sums of the least and the greatest rank, and likewise of the spread.
        self._sums: dict[tuple[Hashable, bool], list[float]] = defaultdict(lambda: [0.0] * 5)
        self._outside, self._may_be_outside = 0, 0.0

    def add(self, mixture: Mixture, paid: float, is_weighed: bool, cells: list[Hashable]) -> bool:
        """Count a reward in these cells, and return whether it can happen at all.

        Unless it `is_weighed`, the mixture's probabilities do not hold, given earlier rewards.
        """
        rounding = rounding_of([reward for _, reward in mixture], paid)
        fits = [(p, fit(reward, paid, rounding)) for p, reward in mixture]
        beyond = max(each.beyond for _, each in fits)
        self._may_be_outside += beyond
        if not any(each.is_inside for _, each in fits):
            if beyond <= NEVER:
                return False
            self._outside += 1

        u, is_atom = self._rng.random(), any(each.is_atom for _, each in fits)
        first, last = (u, u) if is_atom else (0, 1)  # an atom's rank is drawn from its range
        lows = [(p, each.below + first * each.at - each.distance) for p, each in fits]
        highs = [(p, each.below + last * each.at + each.distance) for p, each in fits]
        if is_weighed:
            low, high = (sum(p * rank for p, rank in each) for each in (lows, highs))
        else:
            low, high = min(rank for _, rank in lows), max(rank for _, rank in highs)
        added = 1, low, high, max(0, 2 * low - 1, 1 - 2 * high), max(1 - 2 * low, 2 * high - 1)
        # Sharp ranks are summed apart. What was paid must have no part in which those are.
        is_sharp = (is_weighed or len(fits) == 1) and all(each.distance < SHARP for _, each in fits)
        for cell in cells:
            self._sums[cell, is_sharp] = list(map(operator.add, self._sums[cell, is_sharp], added))
        return True

    def surprises(self) -> Iterator[tuple[float, Hashable, str]]:
        """Yield -ln of a bound on the chance of each discrepancy, its cell, and words for it."""
        for (cell, _), (n, low, high, narrow, wide) in self._sums.items():
            excesses = {
                "were higher": low - n / 2,
                "were lower": n / 2 - high,
                "were more spread out": narrow - n / 2,
                "were less spread out": n / 2 - wide,
            }
            yield from ((6 * d * d / n, cell, words) for words, d in excesses.items() if d > 0)
        if (count := self._outside) > (most := self._may_be_outside):
            yield count * math.log(count / most) - count + most, None, "ranged more widely"
