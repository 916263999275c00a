"""Scores as text, to the digits that they deserve."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..comparison import Group, Score
from ..text_table import percent

ESTIMATED = "≈"


def _places(size: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(size))


def decimals(groups: Sequence[Group]) -> int:
    """For one game: three digits of its largest regret, two of its smallest, and one of the usual
    interval's width, as far as the values are known."""
    regrets = [group.regret for group in groups]
    sizes = [abs(r.value) for r in regrets if 1e-9 < abs(r.value) < math.inf]
    widths = [r.high - r.low for r in regrets if r.low is not None and r.high is not None]
    wanted = [_places(max(sizes), 3), _places(min(sizes), 2)] if sizes else [4]
    if widths := [width for width in widths if 1e-9 < width < math.inf]:
        wanted.append(_places(float(np.median(widths)), 1))
    error = max(max(group.each("error")) for group in groups)
    return max(0, min(max(wanted), _places(min(max(error, 1e-6), 1), 1)))


def fixed(places: int) -> Callable[[float], str]:
    return lambda number: f"{round(number, places) + 0.0:.{places}f}"


def share(number: float) -> str:
    return percent(number).replace("inf%", "inf")


def count(number: float) -> str:
    return "never" if number == math.inf else f"{number:,.0f}"


def brief(number: float) -> str:
    """Three digits, or more of a whole number."""
    return f"{number:,.0f}" if 999 < abs(number) < 1e12 else f"{round(number, 12) + 0.0:.3g}"


def written(score: Score | None, form: Callable[[float], str]) -> str:
    """As "0.12 [0.10, 0.15]", or without the interval if it has none."""
    if score is None:
        return ""
    text = ESTIMATED * score.is_estimated + form(score.value)
    if score.low is None or score.high is None:
        return text
    return f"{text} [{form(score.low)}, {form(score.high)}]"


def listed(names: Sequence[str], most: int = 4) -> str:
    """As "a, b and c", or "a, b and 7 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def counted(number: int, thing: str) -> str:
    return f"one {thing}" if number == 1 else f"{number:,} {thing}s"
