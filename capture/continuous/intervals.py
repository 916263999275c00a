"""Interval arithmetic on forms, for one box of draws or for an array of boxes."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .forms import Applied, Form, Variable

WAVES = (np.sin, np.cos)
Ends: TypeAlias = tuple[Any, Any]  # numbers, or arrays of them


def bounds(form: Form, ends_of: Callable[[Variable], Ends] = lambda x: (x.low, x.high)) -> Ends:
    """Return numbers between which it lies, while each draw lies between its own two."""
    low = high = form.shift
    with np.errstate(all="ignore"):
        for atom, weight in form.terms.items():
            a, b = ends_of(atom) if isinstance(atom, Variable) else _applied(atom, ends_of)
            a, b = (a, b) if weight > 0 else (b, a)
            low, high = low + weight * a, high + weight * b
    is_known = low <= high
    return np.where(is_known, low, -math.inf), np.where(is_known, high, math.inf)


def _applied(atom: Applied, ends_of: Callable[[Variable], Ends]) -> Ends:
    """Return the bounds of a product, a wave, or a function that is monotone on each side of 0."""
    function, (low, high) = atom.function, bounds(atom.arguments[0], ends_of)
    if function in WAVES:
        at_ends, crest = function([low, high]), math.pi / 2 * (function is np.sin)

        def passes(phase: float) -> Any:
            return np.floor((high - phase) / math.tau) >= np.ceil((low - phase) / math.tau)

        least = np.where(passes(crest + math.pi), -1.0, at_ends.min(0))
        return least, np.where(passes(crest), 1.0, at_ends.max(0))
    if function is np.multiply:
        others = bounds(atom.arguments[1], ends_of)
        values = np.array([a * b for a in (low, high) for b in others])
        values[np.isnan(values)] = 0
    else:
        ends, has_zero = [low + 0.0, -(0.0 - high)], (low < 0) & (high > 0)  # zeros face inwards
        ends += [np.where(has_zero, zero, ends[0]) for zero in (-0.0, 0.0)]
        values = function(np.array(ends), *(each.shift for each in atom.arguments[1:]))
    return values.min(0), values.max(0)
