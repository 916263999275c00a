"""Narrowing continuous draws until a comparison or a rounding has one answer.

That is exact for a monotone function of one draw, whose interval splits where the answer changes.
Other forms are brought to that: a function is split where it turns, a sum of normal draws is made
one draw, and failing those a draw is pinned to a value, over which the call is then integrated.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ..chance.paths import FLOAT32
from ..chance.signals import Restart, too_many_outcomes
from .forms import Applied, Atom, Form, Parts, Variable, cached_by_formula
from .intervals import WAVES, bounds
from .laws import NORMAL, first_where

COARSE = 2e-6  # floats that are this far apart, for a draw's scale, are not taken as continuous
FEW = 1_000  # values; a rounding that has more may be put off

# By name, since some are SciPy's. Each is monotone, and is defined on the range that is given.
_EVERYWHERE = "exp exp2 expm1 cbrt tanh arctan sinh arcsinh expit log_expit ndtr erf erfc"
MONOTONE = dict.fromkeys(_EVERYWHERE.split(), (-math.inf, math.inf))
MONOTONE |= dict.fromkeys(("log", "log2", "log10", "sqrt"), (0.0, math.inf))
MONOTONE |= dict.fromkeys(("arcsin", "arccos", "arctanh", "erfinv"), (-1.0, 1.0))
MONOTONE |= {"log1p": (-1.0, math.inf), "logit": (0.0, 1.0), "ndtri": (0.0, 1.0)}
TURNING = (np.power, np.cosh)  # monotone on each side of 0; an exponent is always a number


def gather_normals(form: Form) -> Form:
    """Return it with one normal draw in place of all those among its terms that are yet whole.

    A reflection turns independent normal draws into others, of which the first is their sum.
    """
    free = [atom for atom in form.terms if isinstance(atom, Variable) and atom.is_whole_normal]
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
    if function is floored:
        return inward
    side = -1 if function in TURNING and narrow(inner, [0.0]) < 0 else 1
    near, far = function(side * np.array([0.25, 0.5]), *(each.shift for each in others))
    return inward * side * (1 if far > near else -1)


def monotone(form: Form) -> Form:
    """Return it as a number, or as a monotone function of one draw."""
    form = form.given_pins()
    if len(form.variables()) > 1:
        form = gather_within(form)
    while len(variables := form.variables()) > 1 or (variables and not direction(form)):
        min(variables, key=_order_of_pinning).pin()
        form = gather_within(form.given_pins())
    return form


def _order_of_pinning(draw: Variable) -> tuple[bool, float]:
    """Put normal draws last, as they may be gathered, and early ones first, as most shared."""
    made = draw.chance.uniforms
    return draw.is_whole_normal, made.index(draw) if draw in made else math.inf


def note_test(form: Form, thresholds: Sequence[float], value: float) -> None:
    """Note among which thresholds a form has been found to lie, if the call is being integrated."""
    if form.terms and (draw := form.variables()[0]).chance.scores:
        cuts = -math.inf, -math.inf, *sorted(thresholds), math.inf, math.inf
        at = bisect(cuts, value, 2, len(cuts) - 2)
        draw.ledger.tests += ((form, cuts[at - 2 : at + 2]),)


def _parts(
    form: Form,
    thresholds: Sequence[float],
    test: Callable[..., Any],
    within: tuple[float, float] | None = None,
) -> Parts:
    """Return the parts of a monotone form's draw, in each of which `test` has one answer."""
    atom, weight = next(iter(form.terms.items()))
    if isinstance(atom, Variable) and len(form.terms) == 1:
        return atom.parts([(each - form.shift) / weight for each in thresholds], within)
    return form.variables()[0].parts(_crossings(form, tuple(thresholds), test), within)


@cached_by_formula
def _crossings(form: Form, thresholds: Sequence[float], test: Callable[..., Any]) -> list[float]:
    """Return the values of a monotone form's draw at which `test` of a threshold changes."""
    levels = np.array(thresholds)

    def holds(x: Array) -> Array:
        return test(form.at(lambda _: x), levels)

    low, high = (np.full(len(levels), end) for end in form.variables()[0].inner_ends())
    with np.errstate(all="ignore"):
        at_first = holds(low)
        found = first_where(lambda x: holds(x) != at_first, low, high)
        return found[at_first != holds(high)].tolist()


def _density_at_cuts(parts: Parts) -> float:
    """Return about the sum of a standard draw's density over the ends of its parts, or more."""
    widths = (high - low if math.isfinite(high - low) else 0.1 for low, high in parts.ends)
    return sum(min(1.0, prob / width) for prob, width in zip(parts.probs, widths, strict=True))


def _split(form: Form, parts: Parts, precision: float) -> float:
    """Settle in which part the draw of a monotone form lies, and return a typical value."""
    atom, weight = next(iter(form.terms.items()))
    chance = atom.chance if isinstance(atom, Variable) else form.variables()[0].chance
    if precision >= FLOAT32 or chance.is_coarse:  # float32's grid moves each cut a little
        chance.blur(2 * FLOAT32 * (1 + abs(form.shift / weight)) * _density_at_cuts(parts))
    if isinstance(atom, Variable) and len(form.terms) == 1:
        grid, eager = precision * abs(form.shift / weight), atom.chance.eager
        if grid > COARSE and len(parts.probs) > 1 and isinstance(eager, set):
            eager.add(atom.law)
            raise Restart
        atom.narrow_to(parts)
        value = form.shift + weight * atom.typical()
        atom.blur = max(atom.blur, 4 * (grid + precision * abs(value / weight)))
        return value
    (variable,) = form.variables()
    variable.narrow_to(parts)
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
    first = next(iter(form.terms), None)
    if len(form.terms) == 1 and isinstance(first, Variable) and not first.ledger.pinned:
        value = _split(form, _parts(form, thresholds, test), precision)
        if not first.chance.scores:  # which is the usual case, and must be quick
            return value
    else:
        if form.has_pins or not is_whole(form):  # else its own rounding could not break a tie
            form = settled(form)
        value = _narrow_any(form.given_pins(), thresholds, test, precision)
    note_test(form, thresholds, value)
    return value


def _narrow_any(
    form: Form, thresholds: Sequence[float], test: Callable[..., Any], precision: float
) -> float:
    if len(form.terms) > 1 or type(next(iter(form.terms), None)) is Applied:
        low, high = map(float, bounds(form))
        ends = (low, high) if len(form.variables()) == 1 else ()  # a function may level off there
        if not any(low < each < high or each in ends for each in thresholds):
            with np.errstate(all="ignore"):
                return form.typical()
        form = monotone(form)
    return _split(form, _parts(form, thresholds, test), precision) if form.terms else form.shift


def floored(x: Any, per_unit: Any) -> Any:
    """Return the floor of x, over `per_unit`. As an atom, it is a rounding yet to be settled."""
    return np.floor(x) / per_unit


def roundings(form: Form) -> list[Applied]:
    """Return those of its atoms that are roundings."""
    return [atom for atom in form.terms if type(atom) is Applied and atom.function is floored]


def is_stepwise(form: Form) -> bool:
    """Return whether it is made only of roundings."""
    return len(roundings(form)) == len(form.terms)


def is_whole(form: Form) -> bool:
    """Return whether it is sure to be a whole number."""
    whole = [each for each in roundings(form) if each.arguments[1].shift == 1]
    numbers = form.shift, *form.terms.values()
    return len(whole) == len(form.terms) and all(each.is_integer() for each in numbers)


class Span(NamedTuple):
    """The whole numbers that a monotone form passes, while its draw is `within` two ends."""

    first: float
    last: float
    within: tuple[float, float]
    is_heavy: bool  # whether most of them lie in a far tail

    @property
    def size(self) -> float:
        """How many they are."""
        return self.last - self.first if math.isfinite(self.last - self.first) else math.inf


@cached_by_formula
def span_of(form: Form) -> Span:
    """Return the whole numbers that a form passes, but for those in a negligible tail."""
    (variable,) = form.variables()
    ends = np.array([variable.likely_ends(), variable.inner_ends(), variable.likely_ends(3.7)])
    with np.errstate(all="ignore"):
        likely, possible, usual = np.floor(form.at(lambda _: ends))
        is_heavy = not np.ptp(likely) <= 10 * np.ptp(usual)
    low, high = np.where(likely != possible, ends[0], (variable.low, variable.high)).tolist()
    return Span(float(likely.min()), float(likely.max()), (low, high), is_heavy)


def whole_parts(form: Form) -> Parts:
    """Return the parts of a monotone form's draw, in each of which it has one floor."""
    span = span_of(form)
    return _parts(form, range(int(span.first) + 1, int(span.last) + 1), np.less, span.within)


_whole_parts = cached_by_formula(whole_parts, 256)


def floor(form: Form, precision: float = 2.0**-52, per_unit: float = 1.0) -> Form:
    """Return the greatest whole number that is not above it, over `per_unit`.

    With many values, it is left unsettled if it is a fraction, which may only be paid, or has a
    heavy tail, which may yet be clipped.
    """
    if is_whole(form) and per_unit == 1:
        return form
    inner = monotone(form := settled(form))
    if inner.terms:
        is_put_off = (span := span_of(inner)).size > FEW and (per_unit > 1 or span.is_heavy)
    else:
        is_put_off = per_unit > 1 and form.has_pins
    if is_put_off:
        return Form.of(floored, form.current(), Form(per_unit))
    return Form(_settle(form, inner, precision) / per_unit)


def _settle(form: Form, inner: Form, precision: float = 2.0**-52) -> float:
    """Return the floor of a form. `inner` is it made monotone, whose draw is split."""
    if inner.terms and (size := span_of(inner).size) > inner.variables()[0].chance.max_outcomes:
        raise too_many_outcomes(f"{min(size, 1e300):,.3g}")
    value = _split(inner, _whole_parts(inner), precision) if inner.terms else inner.shift
    whole = float(math.floor(value))
    note_test(form, (whole - 1, whole, whole + 1, whole + 2), value)
    return whole


def settled(form: Form, most: float = math.inf) -> Form:
    """Return it with its roundings settled, but for any that have over `most` values."""
    for atom in roundings(form):
        if atom.equals is None:
            inner, (whole, per_unit) = monotone(atom.arguments[0]), atom.arguments
            size = span_of(inner).size if inner.terms else math.inf if whole.has_pins else 1
            if size <= most:
                atom.equals = Form(_settle(whole, inner) / per_unit.shift)
    return form.current()


def pinned(form: Form) -> float:
    """Return its very value, for which its draws are pinned."""
    form = settled(form.current())
    if not is_stepwise(form):
        form.variables()[0].ledger.has_float = True
    form = gather_within(form.given_pins())
    while variables := form.variables():
        variables[0].pin()
        form = gather_within(form.given_pins())
    return form.shift
