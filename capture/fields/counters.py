"""A placeholder for a step counter, so that one run of `step` can serve for many of its values.

It can be added to and compared, and notes for which other steps each comparison would have had the
same answer. Other arithmetic on it gives a formula, which may be paid as a reward. Any other use,
even asking for its type, stops the run, which is then made again with a plain integer and serves
for its own step alone.
"""

import math
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...core.heap import Field
from ..chance.signals import Interrupt


class ValueNeeded(Interrupt):
    """The signal that the user's code needs the very value of a counter."""


class StepRange:
    """The step `t` that is being run, and the range of steps for which it would run the same.

    Attributes:
        shadow: as `Chance.shadow`.
        has_formulas: whether arithmetic on a counter may be put off.
    """

    def __init__(
        self, t: int, shadow: Callable[[FrameType, tuple[str, ...]], None], has_formulas: bool
    ) -> None:
        self.t, self.first, self.last = t, 0, math.inf
        self.shadow, self.has_formulas = shadow, has_formulas


# A function and its arguments. None stands for a counter, with its value at step 0 and its slope.
Expression = tuple[Any, ...]
_NUMBERS = (int, float, np.int64, np.float64, np.float32)


def _evaluate(expression: Expression, t: int) -> Any:
    function, *arguments = expression
    if function is None:
        return arguments[0] + arguments[1] * t
    return function(*(_evaluate(each, t) if type(each) is tuple else each for each in arguments))


class StepReward(NamedTuple):
    """A reward that is a function of the number of steps before it."""

    expression: Expression

    def at(self, t: int) -> float:
        """Return the reward after `t` steps; NaN if working it out fails."""
        try:
            with np.errstate(all="raise", under="ignore"):
                return float(_evaluate(self.expression, t))
        except (ArithmeticError, TypeError, ValueError):
            return math.nan


def _may_raise(function: Callable[..., Any], first: Any, second: Any = None, *_: Any) -> bool:
    """Return whether arithmetic might raise an error on some step, which its code could catch."""
    if function is operator.truediv:  # comparing a counter leaves out the step on which it is 0
        return type(second) is Formula or second == 0
    if function is operator.pow and type(second) is Counter:
        return type(first) not in _NUMBERS or not (
            0 < first <= 1 and second.slope > 0 and second._compare(operator.ge, 0)
        )
    if function is operator.pow:
        return type(second) is not int or not 0 <= second <= 4
    return function is np.power


class _OfTheStep:
    """A number that depends on the step, and is only known as an `expression` of it."""

    __slots__ = ("when",)
    when: StepRange
    expression: Expression

    def _need_value(self, *_: object, **__: object) -> NoReturn:
        raise ValueNeeded

    __class__ = property(_need_value)

    def __getattr__(self, name: str) -> NoReturn:
        self._need_value()

    def apply(self, function: Callable[..., Any], *arguments: Any) -> "Formula":
        """Return the formula for `function` of some numbers, of which this is one."""
        kinds = [*_NUMBERS, Counter, Formula] * self.when.has_formulas
        if not all(type(each) in kinds for each in arguments) or _may_raise(function, *arguments):
            self._need_value()
        given = ((type(x), x) if type(x) in _NUMBERS else x.expression for x in arguments)
        return Formula(self.when, (function, *given))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout > 1:
            self._need_value()
        return self.apply(ufunc, *inputs)

    def __neg__(self) -> "Formula":
        return self.apply(operator.neg, self)

    def as_reward(self) -> StepReward:
        """Return it as the reward that `step` gave."""
        return StepReward(self.expression)


class Formula(_OfTheStep):
    """The result of arithmetic on a counter, which can only be paid or go into more arithmetic."""

    __slots__ = ("expression",)

    def __init__(self, when: StepRange, expression: Expression) -> None:
        self.when, self.expression = when, expression

    def __float__(self) -> NoReturn:
        self.when.shadow(sys._getframe(1), ("float",))
        self._need_value()


class Counter(_OfTheStep):
    """An integer that is `value` now, and `slope` more on each later step.

    It keeps NumPy's type or Python's.
    """

    __slots__ = ("field", "slope", "value")

    def __init__(self, when: StepRange, field: Field | None, value: Any, slope: int) -> None:
        self.when, self.field, self.value, self.slope = when, field, value, slope

    @property
    def expression(self) -> Expression:  # type: ignore[override]
        return None, self.value - self.slope * self.when.t, self.slope

    def __add__(self, other: Any) -> "Counter | Formula":
        if type(other) not in (int, np.int64):
            return self.apply(operator.add, self, other)
        return Counter(self.when, self.field, self.value + other, self.slope)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Counter | Formula":
        if type(other) not in (int, np.int64):
            return self.apply(operator.sub, self, other)
        return self + -other

    def __rsub__(self, other: Any) -> "Counter | Formula":
        if type(other) not in (int, np.int64):
            return self.apply(operator.sub, other, self)
        return Counter(self.when, None, other - self.value, -self.slope)

    def _compare(self, holds: Callable[[Any, Any], Any], other: Any) -> Any:
        """Return the comparison's answer, and narrow the range of steps to where it holds."""
        if type(other) not in (int, float, np.int64, np.float64):
            self._need_value()
        answer, when = holds(self.value, other), self.when
        if math.isfinite(other):
            equal_in = math.floor((other - self.value) * self.slope)
            for steps in (equal_in - 1, equal_in, equal_in + 1):
                if holds(self.value + self.slope * steps, other) == answer:
                    continue
                if steps > 0:
                    when.last = min(when.last, when.t + steps - 1)
                else:
                    when.first = max(when.first, when.t + steps + 1)
        return answer

    def __bool__(self) -> bool:
        return bool(self._compare(operator.ne, 0))


def _comparing(holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda counter, other: counter._compare(holds, other)


def _applying(function: Callable[[Any, Any], Any], is_reflected: bool) -> Callable[..., Formula]:
    def method(number: _OfTheStep, other: Any, *modulus: object) -> Formula:
        pair = (other, number) if is_reflected else (number, other)
        return number._need_value() if modulus else number.apply(function, *pair)

    return method


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Counter, f"__{_name}__", _comparing(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(_OfTheStep, f"__{_name}__", _applying(getattr(operator, _name), False))
    setattr(_OfTheStep, f"__r{_name}__", _applying(getattr(operator, _name), True))
for _name in {*vars(int), "__reduce_ex__", "__str__"} - vars(_OfTheStep).keys():
    if _name.startswith("__") and _name not in ("__new__", "__getattribute__"):
        setattr(_OfTheStep, _name, _OfTheStep._need_value)
