"""Narrowing continuous draws until a comparison or a rounding has one answer.

That is exact for a monotone function of one draw, whose interval splits where the answer changes.
Other forms are brought to that: a function is split where it turns, a sum of normal draws is made
one draw, and failing those a draw is pinned to a value, over which the call is then integrated.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import Array
from .forms import FAR, Applied, Atom, Form, Keyed, Variable
from .laws import NORMAL
from .signals import too_many_outcomes

FEW = 1_000  # whole numbers; a heavy tail with more is not split until it must be

# By name, since some are SciPy's. Each is monotone, and is defined on the range that is given.
_EVERYWHERE = "exp exp2 expm1 cbrt tanh arctan sinh arcsinh expit log_expit ndtr erf erfc"
MONOTONE = dict.fromkeys(_EVERYWHERE.split(), (-math.inf, math.inf))
MONOTONE |= dict.fromkeys(("log", "log2", "log10", "sqrt"), (0.0, math.inf))
MONOTONE |= dict.fromkeys(("arcsin", "arccos", "arctanh", "erfinv"), (-1.0, 1.0))
MONOTONE |= {"log1p": (-1.0, math.inf), "logit": (0.0, 1.0), "ndtri": (0.0, 1.0)}
TURNING = (np.power, np.cosh)  # monotone on each side of 0; an exponent is always a number
WAVES = (np.sin, np.cos)


def bounds(form: Form) -> tuple[float, float]:
    """Return numbers between which it lies, by interval arithmetic."""
    low = high = form.shift
    for atom, weight in form.terms.items():
        a, b = sorted(weight * end for end in _atom_bounds(atom))
        low, high = low + a, high + b
    return (low, high) if low <= high else (-math.inf, math.inf)


def _atom_bounds(atom: Atom) -> tuple[float, float]:
    if isinstance(atom, Variable):
        return atom.low, atom.high
    if atom.function in WAVES:
        return -1.0, 1.0
    (low, high), *others = map(bounds, atom.arguments)
    with np.errstate(all="ignore"):
        if atom.function is np.multiply:
            values = np.outer([low, high], others[0])
            values[np.isnan(values)] = 0
        else:
            ends = [low + 0.0, high or -0.0, *[-0.0, 0.0] * (low < 0 < high)]
            values = atom.function(np.array(ends), *(each[0] for each in others))
    return (-math.inf, math.inf) if np.isnan(values).any() else (values.min(), values.max())


def gather_normals(form: Form) -> Form:
    """Return it with one normal draw in place of all those among its terms that are yet whole.

    A reflection turns independent normal draws into others, of which the first is their sum.
    """
    free = [
        atom
        for atom in form.terms
        if isinstance(atom, Variable) and atom.law is NORMAL
        if (atom.low, atom.high) == NORMAL.support
    ]
    if len(free) < 2:
        return form
    axis = np.array([form.terms[each] for each in free])
    axis /= np.abs(axis).max()
    axis[0] += math.copysign(np.linalg.norm(axis), axis[0])
    reflection = np.eye(len(free)) - 2 * np.outer(axis, axis) / (axis @ axis)
    new = [Variable(each.chance, NORMAL, each.score) for each in free]
    for old, row in zip(free, reflection.tolist(), strict=True):
        old.equals = Form(0.0, {each: w for each, w in zip(new, row, strict=True) if w})
    return form.current()


def gather_within(form: Form) -> Form:
    """Return it with `gather_normals` done at every depth."""
    for atom in form.terms:
        if isinstance(atom, Applied):
            for each in atom.arguments:
                gather_within(each.current())
    return gather_normals(form.current())


def direction(form: Form) -> int:
    """Return 1 if it rises with its one draw, -1 if it falls, and 0 if neither is known.

    The draw is first split wherever a function of it turns.
    """
    signs = {_slope(atom) * (1 if weight > 0 else -1) for atom, weight in form.terms.items()}
    return signs.pop() if len(signs) == 1 else 0


def _slope(atom: Atom) -> int:
    if isinstance(atom, Variable):
        return 1
    function, (inner, *others) = atom.function, atom.arguments
    inward = direction(inner) if function is not np.multiply and function not in WAVES else 0
    if not inward:
        return 0
    if function is np.floor:
        return inward
    side = -1 if function in TURNING and narrow(inner, [0.0]) < 0 else 1
    near, far = function(side * np.array([0.25, 0.5]), *(each.shift for each in others))
    return inward * side * (1 if far > near else -1)


def monotone(form: Form) -> Form:
    """Return it as a number, or as a monotone function of one draw."""
    form = form.current()
    if len(form.variables()) > 1:
        form = gather_within(form)
    while len(variables := form.variables()) > 1 or (variables and not direction(form)):
        min(variables, key=lambda each: (each.low, each.high) == NORMAL.support).pin()
        form = gather_within(form.current())
    return form


def _in_order(bits: Array) -> Array:
    """Map the bits of floats to integers that are ordered as the floats are, or map those back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


@lru_cache(4096)
def _crossings(
    keyed: Keyed, thresholds: tuple[float, ...], test: Callable[..., Any]
) -> list[float]:
    """Return the values of a monotone form's draw at which `test` of a threshold changes."""
    form, levels = keyed.form, np.array(thresholds)

    def holds(x: Array) -> Array:
        return test(form.at(lambda _: _in_order(x).view(np.float64)), levels)

    ends = _in_order(np.array(form.variables()[0].inner_ends()).view(np.int64))
    low, high = (np.full(len(levels), end) for end in ends)
    with np.errstate(all="ignore"):
        at_first = holds(low)
        changes = at_first != holds(high)
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            is_before = holds(middle) == at_first
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return _in_order(high[changes]).view(np.float64).tolist()


def _split(
    form: Form,
    thresholds: Sequence[float],
    test: Callable[..., Any],
    precision: float,
    within: tuple[float, float] | None = None,
) -> float:
    """Split the draw of a monotone form at these thresholds, and return a typical value."""
    if not form.terms:
        return form.shift
    atom, weight = next(iter(form.terms.items()))
    if isinstance(atom, Variable) and len(form.terms) == 1:
        atom.split([(each - form.shift) / weight for each in thresholds], within)
        value = form.shift + weight * atom.typical()
        atom.blur = max(atom.blur, 4 * precision * (abs(value) + abs(form.shift)) / abs(weight))
        return value
    (variable,) = form.variables()
    variable.split(_crossings(Keyed(form), tuple(thresholds), test), within)
    variable.blur = max(variable.blur, 1e3 * precision * (1 + abs(variable.typical())))
    with np.errstate(all="ignore"):
        return form.typical()


def narrow(
    form: Form,
    thresholds: Sequence[float],
    test: Callable[..., Any] = np.less,
    precision: float = 2.0**-52,
) -> float:
    """Settle `test(form, threshold)` for each threshold, and return a value that tests alike.

    `precision` is that of the type in which the user's code makes the test.
    """
    if len(form.terms) > 1 or type(next(iter(form.terms), None)) is Applied:
        low, high = bounds(form)
        ends = (low, high) if len(form.variables()) == 1 else ()  # a function may level off there
        if not any(low < each < high or each in ends for each in thresholds):
            with np.errstate(all="ignore"):
                return form.typical()
        form = monotone(form)
    return _split(form, thresholds, test, precision)


def is_stepwise(form: Form) -> bool:
    """Return whether it is made only of whole numbers that are yet to be settled."""
    return all(type(atom) is Applied and atom.function is np.floor for atom in form.terms)


def _span(form: Form, ends: tuple[float, float]) -> Array:
    with np.errstate(all="ignore"):
        return np.floor(form.at(lambda _: np.array(ends)))


def _count(form: Form, reach: float = FAR) -> float:
    """Return how many whole numbers a monotone form may pass, within a normal score of `reach`."""
    first, last = _span(form, form.variables()[0].likely_ends(reach)).tolist()
    return abs(last - first) if math.isfinite(last - first) else math.inf


def floor(form: Form, precision: float = 2.0**-52, most: float = math.inf) -> Form:
    """Return the greatest whole number that is not above it.

    That is left unsettled if it has over `most` values, or a heavy tail that may yet be clipped.
    """
    if is_stepwise(form) and all(x.is_integer() for x in (form.shift, *form.terms.values())):
        return form
    form = monotone(settled(form))
    count = _count(form) if form.terms else 0
    if count > FEW and (count > most or count > 10 * _count(form, 3.7)):
        return Form.of(np.floor, form)
    return Form(_settle(form, precision))


def _settle(form: Form, precision: float = 2.0**-52) -> float:
    """Split the draw of a monotone form at each whole number, and return the floor."""
    if not form.terms:
        return float(math.floor(form.shift))
    (variable,) = form.variables()
    if (count := _count(form)) > variable.chance.max_outcomes:
        raise too_many_outcomes(f"{min(count, 1e300):,.3g}")
    likely = variable.likely_ends()
    span = _span(form, likely)
    is_cut = span != _span(form, variable.inner_ends())
    low, high = np.where(is_cut, likely, (variable.low, variable.high)).tolist()
    wholes = range(int(span.min()) + 1, int(span.max()) + 1)
    return float(math.floor(_split(form, wholes, np.less, precision, (low, high))))


def settled(form: Form, most: float = math.inf) -> Form:
    """Return it with the unsettled whole numbers settled, but for any with over `most` values."""
    for atom in form.terms:
        if type(atom) is Applied and atom.function is np.floor and atom.equals is None:
            inner = atom.arguments[0].current()
            if not inner.terms or _count(inner := monotone(inner)) <= most:
                atom.equals = Form(_settle(inner))
    return form.current()


def pinned(form: Form) -> float:
    """Return its very value, for which its draws are pinned."""
    form = gather_within(settled(form.current()))
    while variables := form.variables():
        variables[0].pin()
        form = gather_within(form.current())
    return form.shift
