"""A placeholder for a step counter, so that one run of `step` can serve for many of its values.

It can be added to and compared, and notes for which other steps each comparison would have had the
same answer. Any other use, even asking for its type, stops the run, which is then made again with a
plain integer and serves for its own step alone.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...core.heap import Field
from ..chance.signals import Interrupt


class ValueNeeded(Interrupt):
    """The signal that the user's code needs the very value of a counter."""


class StepRange:
    """The step `t` that is being run, and the range of steps for which it would run the same."""

    def __init__(self, t: int) -> None:
        self.t, self.first, self.last = t, 0, math.inf


class Counter:
    """An integer that is `value` now, and `slope` more on each later step.

    It keeps NumPy's type or Python's.
    """

    __slots__ = ("field", "slope", "value", "when")

    def __init__(self, when: StepRange, field: Field | None, value: Any, slope: int) -> None:
        self.when, self.field, self.value, self.slope = when, field, value, slope

    def _need_value(self, *_: object, **__: object) -> NoReturn:
        raise ValueNeeded

    __class__ = property(_need_value)

    def _integer(self, other: Any) -> Any:
        return other if type(other) in (int, np.int64) else self._need_value()

    def __add__(self, other: Any) -> "Counter":
        return Counter(self.when, self.field, self.value + self._integer(other), self.slope)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Counter":
        return self + -self._integer(other)

    def __rsub__(self, other: Any) -> "Counter":
        return Counter(self.when, None, self._integer(other) - self.value, -self.slope)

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

    def __getattr__(self, name: str) -> NoReturn:
        self._need_value()


def _comparing(holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda counter, other: counter._compare(holds, other)


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Counter, f"__{_name}__", _comparing(getattr(operator, _name)))
for _name in {*vars(int), "__array_ufunc__", "__reduce_ex__", "__str__"} - vars(Counter).keys():
    if _name.startswith("__") and _name not in ("__new__", "__getattribute__"):
        setattr(Counter, _name, Counter._need_value)
