"""What each operator and each of NumPy's ufuncs makes of forms.

A rule gives a form or a truth value, or None if the very values are needed. `eps` is the precision
of the type in which the user's code works.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .forms import SLIVER, Form, Variable
from .intervals import WAVES
from .narrowing import MONOTONE, floor, is_stepwise, is_whole, narrow, settled

Rule: TypeAlias = Callable[..., Form | bool | None]
ZERO, HALF = Form(0.0), Form(0.5)
_MIRRORED = {np.less: np.greater, np.less_equal: np.greater_equal}
_MIRRORED |= {after: before for before, after in _MIRRORED.items()}
ORDERINGS = frozenset(_MIRRORED)


def _compare(test: Any, eps: float, a: Form, b: Form) -> bool:
    if not a.terms:
        test, a, b = _MIRRORED[test], b, a
    elif b.terms:
        a, b = a.plus(b, -1), ZERO
    value = narrow(a, [b.shift], test, eps)
    if value == b.shift:
        return test in (np.less_equal, np.greater_equal)
    return value < b.shift if test in (np.less, np.less_equal) else value > b.shift


def _is_negative(eps: float, a: Form) -> bool:
    return _compare(np.less, eps, a, ZERO)


def _equal(eps: float, a: Form, b: Form) -> bool:
    """Return whether they are equal. Only a whole number can be, or a function that levels off."""
    if is_stepwise(a) and is_stepwise(b) and (a.has_pins or b.has_pins):
        a, b = settled(a), settled(b)
    gap = a.given_pins().plus(b.given_pins(), -1)
    if not gap.terms:
        return gap.shift == 0
    is_linear = all(type(atom) is Variable for atom in gap.terms)
    if is_linear or (len(gap.variables()) > 1 and not is_stepwise(gap)):
        return False
    if _compare(np.less, eps, a, b):
        return False
    return _compare(np.less_equal, eps, a.current(), b.current())


def _multiply(_: float, a: Form, b: Form) -> Form:
    if a.terms and b.terms:
        a, b = settled(a), settled(b)
    if not (a.terms and b.terms):
        return a.times(b.shift) if a.terms else b.times(a.shift)
    atom, weight = next(iter(a.terms.items()))
    scaled = a.times(ratio := b.terms.get(atom, 0.0) / weight)
    ends = zip((scaled.shift, *scaled.terms.values()), (b.shift, *b.terms.values()), strict=True)
    if [*scaled.terms] == [*b.terms] and all(math.isclose(*x, rel_tol=SLIVER) for x in ends):
        return Form.of(np.power, a, Form(2.0)).times(ratio)  # whose turning point is then known
    return Form.of(np.multiply, a, b)


def _divide(eps: float, a: Form, b: Form) -> Form | None:
    if (b := settled(b)).terms:
        return _multiply(eps, a.current(), Form.of(np.power, b, Form(-1.0)))
    if not b.shift:
        return None
    return Form(a.shift / b.shift, {atom: weight / b.shift for atom, weight in a.terms.items()})


def _power(eps: float, a: Form, b: Form) -> Form | None:
    a, b = settled(a), settled(b)
    if b.terms:
        log = _function(np.log, eps, a) if a.terms or a.shift > 0 else None
        return log and Form.of(np.exp, _multiply(eps, b.current(), log.current()))
    if b.shift in (0, 1):
        return a if b.shift else Form(1.0)
    if not a.terms or (not b.shift.is_integer() and _is_negative(eps, a)):
        return None
    return Form.of(np.power, a, b)


def _function(function: Any, eps: float, a: Form) -> Form | None:
    a = settled(a)
    low, high = MONOTONE.get(function.__name__, (-math.inf, math.inf))
    if low > -math.inf and _compare(np.less, eps, a, Form(low)):
        return None
    if high < math.inf and _compare(np.greater, eps, a.current(), Form(high)):
        return None
    return Form.of(function, a)


def _floor(eps: float, a: Form) -> Form:
    return floor(a, eps)


def _ceil(eps: float, a: Form) -> Form:
    return floor(a.times(-1), eps).times(-1).plus(ZERO)


def _trunc(eps: float, a: Form) -> Form:
    return (_ceil if _is_negative(eps, a) else _floor)(eps, a.current())


def _rint(eps: float, a: Form) -> Form:
    if is_whole(a):
        return a
    a = settled(a)
    return floor(a.plus(HALF), eps) if a.terms else Form(float(round(a.shift)))


def _floor_divide(eps: float, a: Form, b: Form) -> Form | None:
    quotient = _divide(eps, a, b) if (a := settled(a)).terms or b.terms else None
    return quotient and floor(quotient, eps)


def _remainder(whole: Rule, eps: float, a: Form, b: Form) -> Form | None:
    quotient = _divide(eps, a, b) if (a := settled(a)).terms or b.terms else None
    if quotient is None:
        return None
    times = whole(eps, quotient)
    assert isinstance(times, Form)
    return a.plus(_multiply(eps, settled(times), b.current()), -1)


def _greater_of(eps: float, a: Form, b: Form) -> Form:
    return b if _compare(np.less, eps, a, b) else a


def _lesser_of(eps: float, a: Form, b: Form) -> Form:
    return b if _compare(np.greater, eps, a, b) else a


def _absolute(eps: float, a: Form) -> Form:
    return a.times(-1) if _is_negative(eps, a) else a


def _sign(eps: float, a: Form) -> Form:
    return ZERO if _equal(eps, a, ZERO) else Form(-1.0 if _is_negative(eps, a.current()) else 1.0)


def _hypot(eps: float, a: Form, b: Form) -> Form:
    return Form.of(np.sqrt, _multiply(eps, a, a).plus(_multiply(eps, b, b)))


# These take infinities as they take other numbers.
COMPARING: dict[Any, Rule] = {
    **{test: partial(_compare, test) for test in ORDERINGS},
    np.equal: _equal,
    np.not_equal: lambda eps, a, b: not _equal(eps, a, b),
    np.maximum: _greater_of,
    np.minimum: _lesser_of,
    np.fmax: _greater_of,
    np.fmin: _lesser_of,
    np.add: lambda _, a, b: a.plus(b),
    np.subtract: lambda _, a, b: a.plus(b, -1),
}
_RULES: dict[Any, Rule] = {
    **COMPARING,
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.floor_divide: _floor_divide,
    np.remainder: partial(_remainder, _floor),
    np.fmod: partial(_remainder, _trunc),
    np.power: _power,
    np.float_power: _power,
    np.square: lambda eps, a: _multiply(eps, a, a),
    np.reciprocal: lambda eps, a: _divide(eps, Form(1.0), a),
    np.hypot: _hypot,
    np.negative: lambda _, a: a.times(-1),
    np.positive: lambda _, a: a,
    np.conjugate: lambda _, a: a,
    np.deg2rad: lambda _, a: a.times(math.pi / 180),
    np.rad2deg: lambda _, a: a.times(180 / math.pi),
    np.absolute: _absolute,
    np.fabs: _absolute,
    np.sign: _sign,
    np.signbit: _is_negative,
    np.heaviside: lambda eps, a, b: (
        b if _equal(eps, a, ZERO) else Form(float(not _is_negative(eps, a.current())))
    ),
    np.floor: _floor,
    np.ceil: _ceil,
    np.trunc: _trunc,
    np.rint: _rint,
    np.isfinite: lambda _, a: True,
    np.isinf: lambda _, a: False,
    np.isnan: lambda _, a: False,
}


def rule_for(ufunc: Any) -> Rule | None:
    """Return the rule for a ufunc, if it has one."""
    if ufunc in _RULES:
        return _RULES[ufunc]
    is_known = ufunc.__name__ in MONOTONE or ufunc in (*WAVES, np.cosh)
    return partial(_function, ufunc) if is_known and type(ufunc) is np.ufunc else None
