"""A figure as plain numbers and words, which any process can draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from .comparison import Group

COLOURS, DASHES = 6, 4  # that can be told apart
GREY, BLACK = -1, -2
WIDE_SPAN = 10  # from the least score to the greatest, for a log axis


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Literal["linear", "log", "symlog", "logit"] = "linear"
    threshold: float = 1.0  # a symlog axis is linear below it
    ticks: dict[float, str] = field(default_factory=dict)
    form: Literal["number", "whole", "percent", "names"] = "number"
    holds: tuple[float, ...] = ()  # values in view, whatever is drawn


class Look(NamedTuple):
    colour: int = 0
    dash: int = 0  # and marker


@dataclass(frozen=True, eq=False)
class Series:
    kind: Literal["curve", "steps", "points", "joined", "dots", "crosses", "rug", "bars", "rule"]
    x: Array
    y: Array
    label: str = ""
    look: Look = field(default_factory=Look)
    ends: tuple[Array, Array] | None = None  # of a band, or of each point's interval
    is_estimated: bool = False
    is_faint: bool = False
    shift: float = 0.0  # sideways, in points, so that intervals do not hide each other


@dataclass(frozen=True, eq=False)
class Panel:
    x: Axis
    y: Axis
    series: list[Series]
    title: str = ""
    keys: list[Series] | None = None  # the legend, if it is not the labelled series
    keys_title: str = ""
    note: str = ""  # what it leaves out

    @property
    def legend(self) -> list[Series]:
        return [each for each in self.series if each.label] if self.keys is None else self.keys


@dataclass(frozen=True, eq=False)
class Chart:
    panels: Sequence[Panel | None]  # row by row
    columns: int
    caption: str
    title: str = ""
    is_shared: bool = False  # whether all panels have the same axes
    has_one_legend: bool = True


@dataclass(frozen=True, eq=False)
class HeatMap:
    x: Axis
    y: Axis
    colour: Axis
    values: Array  # (y, x); NaN where there are no runs
    texts: list[list[str]]
    caption: str
    note: str = ""


def finite(*arrays: ArrayLike) -> Array:
    values = np.concatenate([np.empty(0), *(np.ravel(each) for each in arrays)])
    return values[np.isfinite(values)]


def _power_below(value: float) -> float:
    return 10.0 ** math.floor(math.log10(value) + 1e-9)


def regret_axis(label: str, middles: Array, others: Array) -> Axis:
    """Logarithmic if the middles span enough, with room for zero if anything comes near it."""
    positive = middles[middles > 1e-9]
    if not positive.size or positive.max() < WIDE_SPAN * positive.min():
        return Axis(label, holds=(0,))
    least = max(positive.min(), positive.max() / 1e5)
    if np.append(middles, others).min() > least / 30:
        return Axis(label, "log")
    return Axis(label, "symlog", _power_below(least), holds=(0,))


def regret_axis_for(label: str, series: Sequence[Series]) -> Axis:
    """It holds all of them, so that panels can share it."""
    middles = finite(*(each.y for each in series if not each.is_faint))
    others = finite(*(part for each in series for part in (each.y, *(each.ends or ()))))
    axis = regret_axis(label, middles, others)
    return replace(axis, holds=(*axis.holds, others.min(), others.max())) if others.size else axis


def setting_axis(label: str, numbers: dict[str, float]) -> Axis:
    """On whichever scale spreads these values most evenly, if they span enough to ask."""
    values = np.array(sorted(numbers.values()))
    positive, ticks = values[values > 0], {value: text for text, value in numbers.items()}
    form: Literal["whole", "number"] = "whole" if (values % 1 == 0).all() else "number"

    def widest_gap(places: Array) -> float:
        return round(float(np.diff(places).max() / np.ptp(places)), 9)

    if len(positive) > 1 and values[0] >= 0 and positive[-1] >= 8 * positive[0]:
        places = np.log10(np.maximum(values, positive[0] / 10))
        if widest_gap(places) <= widest_gap(values):
            return Axis(label, "log" if values[0] else "symlog", positive[0], ticks, form)
    nears_one = len(values) > 2 and 0.5 <= values[0] < values[-1] < 1  # as discounts do
    if nears_one and widest_gap(np.log(values / (1 - values))) < widest_gap(values) - 0.1:
        return Axis(label, "logit", ticks=ticks)
    return Axis(label, ticks=ticks, form=form)


def names_axis(label: str, names: Sequence[str]) -> Axis:
    return Axis(label, ticks={float(i): name for i, name in enumerate(names)}, form="names")


def score_label(score: str, groups: Sequence[Group]) -> str:
    """Says how the policies acted, and whether the score was estimated."""
    is_estimated = [
        group.is_estimated or any(p["is_estimated"] for p in group.points) for group in groups
    ]
    how = "estimated" if all(is_estimated) else "partly estimated" if any(is_estimated) else "exact"
    if score == "regret" and any(group.is_upper_bound for group in groups):
        score, how = "regret, at most", "" if how == "exact" else how
    behaviours = {group.behaviour for group in groups}
    words = [word for word in (how, behaviours.pop() if len(behaviours) == 1 else "") if word]
    return f"{score} ({', '.join(words)})" if words else score


def look_of(index: int) -> Look:
    """Dashes differ too, so that lines can be told apart in grey."""
    return Look(index % COLOURS, (index + index // (3 * DASHES)) % DASHES)


def infinities_note(series: Sequence[Series]) -> str:
    parts = (part for each in series for part in (each.y, *(each.ends or ())))
    return "infinite values are not drawn" * any(np.isinf(part).any() for part in parts)


def joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))
