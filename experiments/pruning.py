"""The median stopping rule, on exact learning curves.

A trial is sent to its worker with the bar that it must meet, so the worker needs neither Optuna nor
the search's storage.
"""

import math
import statistics
from collections.abc import Sequence
from typing import TypeAlias

from .store.run import CurvePoint

PARTS = 20  # of a training budget
FIRST, LAST = 5, 17  # the parts between which a trial may be stopped
FEWEST_RIVALS = 4

Bar: TypeAlias = tuple[float, ...]  # by part, the median of the rivals' least regret until then


class Pruned(Exception):
    """Training was stopped at this point of its curve."""

    def __init__(self, point: CurvePoint) -> None:
        super().__init__(point)
        self.point = point


def part_of(steps: int, budget: int) -> int:
    return min(PARTS * steps // budget, PARTS)


def _least_regret(curve: Sequence[CurvePoint], budget: int, part: int) -> float:
    """The untrained policy does not count: it may be better than any that has just begun."""
    so_far = (p.regret for p in curve if p.steps > 0 and part_of(p.steps, budget) <= part)
    return min(so_far, default=math.inf)


def bar_from(rivals: Sequence[tuple[Sequence[CurvePoint], int]]) -> Bar:
    """From the curves and budgets of the trials that were completed."""
    if len(rivals) < FEWEST_RIVALS:
        return ()
    parts = range(PARTS + 1)
    return tuple(statistics.median(_least_regret(*each, part) for each in rivals) for part in parts)


def check_against(bar: Bar, curve: Sequence[CurvePoint], budget: int) -> None:
    """Raise `Pruned` if the curve, so far, has never been as good as the bar."""
    part = part_of(curve[-1].steps, budget)
    if bar and FIRST <= part <= LAST and _least_regret(curve, budget, part) > bar[part] + 1e-12:
        raise Pruned(curve[-1])
