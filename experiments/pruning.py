"""The median stopping rule, on exact learning curves.

A trial is stopped when its least regret so far is above the median of the completed trials' at the
same share of their budgets (Golovin et al., 2017, "Google Vizier"). It is sent to its worker with
those medians, so the worker needs neither Optuna nor the search's storage.
"""

import math
import statistics
from collections.abc import Sequence

from .store.run import CurvePoint

PARTS = 20  # of a training budget
FIRST, LAST = 5, 17  # the parts between which a trial may be stopped
MIN_COMPLETED = 4


class Pruned(Exception):
    """The end of a trial that was stopped at this point of its curve."""

    def __init__(self, point: CurvePoint) -> None:
        super().__init__(point)
        self.point = point


def part_of(steps: int, budget: int) -> int:
    return min(PARTS * steps // budget, PARTS)


def _least_regret(curve: Sequence[CurvePoint], budget: int, part: int) -> float:
    """Return the least regret up to `part`, except at step 0: training may first make it worse."""
    so_far = (p.regret for p in curve if p.steps > 0 and part_of(p.steps, budget) <= part)
    return min(so_far, default=math.inf)


def median_regrets(completed: Sequence[tuple[Sequence[CurvePoint], int]]) -> tuple[float, ...]:
    """Return by part the median least regret of these curves and budgets; none if they are few."""
    parts = range(PARTS + 1) if len(completed) >= MIN_COMPLETED else ()
    return tuple(statistics.median(_least_regret(*each, i) for each in completed) for i in parts)


def prune_if_behind(medians: Sequence[float], curve: Sequence[CurvePoint], budget: int) -> None:
    """Raise `Pruned` if the curve, so far, has never been as good as the median."""
    i = part_of(curve[-1].steps, budget)
    if medians and FIRST <= i <= LAST and _least_regret(curve, budget, i) > medians[i] + 1e-12:
        raise Pruned(curve[-1])
