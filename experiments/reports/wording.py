"""Scores as text, to the digits that they deserve."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..summaries.text_table import percent
from .comparison import Group, Score

ESTIMATED = "≈"


def _places(size: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(size))


def decimals(groups: Sequence[Group]) -> int:
    """For one game: four digits of its values, three of its largest regret, two of its smallest
    and one of the usual interval's width, as far as the values are known."""

    def sizes(numbers: Iterable[float]) -> list[float]:
        return [abs(number) for number in numbers if 1e-9 < abs(number) < math.inf]

    scores = [group.regret for group in groups]
    widths = [0.0 if s.low is None or s.high is None else s.high - s.low for s in scores]
    regrets = sizes(max(abs(s.value), width) for s, width in zip(scores, widths, strict=True))
    values = sizes([groups[0].typical["optimal"], *(group.value.value for group in groups)])
    wanted = [_places(max(values), 4) if values else 4]
    wanted += [_places(max(regrets), 3), _places(min(regrets), 2)] if regrets else []
    wanted += [_places(float(np.median(sizes(widths))), 1)] if sizes(widths) else []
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
