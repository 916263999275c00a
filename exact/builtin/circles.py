"""The two equal-area circle problems. All circles have radius 1."""

import math
from typing import NamedTuple

from ...core.checks import whole


class Circles(NamedTuple):
    """The answer to an equal-area circle problem.

    Attributes:
        distance: the distance between any two centres.
        areas: the area of one region of each kind, by how many circles cover it.
    """

    distance: float
    areas: dict[str, float]


def _lens(d: float) -> float:
    """Return the area shared by two circles whose centres are d apart."""
    return 2 * math.acos(d / 2) - d / 2 * math.sqrt(4 - d * d)


def region_areas(circles: int, d: float) -> dict[str, float]:
    """Return the area of one region of each kind, for centres that are d apart."""
    if circles == 2:
        return {"one circle": math.pi - _lens(d), "two circles": _lens(d)}
    # The centre is an equilateral triangle with a circular segment on each side.
    side = math.sqrt(3) * math.sqrt(1 - d * d / 4) - d / 2
    angle = 2 * math.asin(side / 2)
    centre = math.sqrt(3) / 4 * side**2 + 1.5 * (angle - math.sin(angle))
    return {
        "one circle": math.pi - 2 * _lens(d) + centre,
        "two circles": _lens(d) - centre,
        "three circles": centre,
    }


def equal_area_circles(circles: int = 2) -> Circles:
    """Find the distance between unit circles that makes their regions most nearly equal.

    Args:
        circles: 2 or 3.

    Returns:
        The distance that brings the largest and the smallest region closest, and their areas.

    Raises:
        InputError: if `circles` is neither 2 nor 3.
    """
    circles = whole("circles", circles, 2, 3)

    def spread(d: float) -> float:
        areas = region_areas(circles, d).values()
        return max(areas) - min(areas)

    # The least spread is at a kink, so narrowing a scan finds it to rounding, where SciPy's
    # minimisers stop at the square root of that. Past √3, three circles share no region.
    low, high = 0.0, math.sqrt(3)
    while high - low > 1e-15:
        step = (high - low) / 64
        best = min((low + k * step for k in range(1, 64)), key=spread)
        low, high = best - step, best + step
    return Circles(best, region_areas(circles, best))
