"""What stands for a step counter, so that one run of `step` can serve for many values of it.

It can be added to and compared, and notes for which other steps each comparison would have had
the same answer. Any other use, even asking for its type, stops the run, which is then made again
with a plain integer and serves for its own step alone.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...core.heap import Field
from ..chance.signals import Stop


class Pinned(Stop):
    """The very value of a counter is wanted."""


class Moment:
    """The step `t` that is being run, and the range of steps for which it would run the same."""

    def __init__(self, t: int) -> None:
        self.t, self.first, self.last = t, 0, math.inf


class Counter:
    """`value` now, and `slope` more for each later step. It keeps NumPy's type or Python's."""

    __slots__ = ("field", "moment", "slope", "value")

    def __init__(self, moment: Moment, field: Field | None, value: Any, slope: int) -> None:
        self.moment, self.field, self.value, self.slope = moment, field, value, slope

    def pin(self, *_: Any, **__: Any) -> NoReturn:
        raise Pinned

    __class__ = property(pin)

    def _integer(self, other: Any) -> Any:
        return other if type(other) in (int, np.int64) else self.pin()

    def __add__(self, other: Any) -> "Counter":
        return Counter(self.moment, self.field, self.value + self._integer(other), self.slope)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Counter":
        return self + -self._integer(other)

    def __rsub__(self, other: Any) -> "Counter":
        return Counter(self.moment, None, self._integer(other) - self.value, -self.slope)

    def _compare(self, holds: Callable[[Any, Any], Any], other: Any) -> Any:
        if type(other) not in (int, float, np.int64, np.float64):
            self.pin()
        answer, moment = holds(self.value, other), self.moment
        if math.isfinite(other):
            equal_in = math.floor((other - self.value) * self.slope)
            for steps in (equal_in - 1, equal_in, equal_in + 1):
                if holds(self.value + self.slope * steps, other) == answer:
                    continue
                if steps > 0:
                    moment.last = min(moment.last, moment.t + steps - 1)
                else:
                    moment.first = max(moment.first, moment.t + steps + 1)
        return answer

    def __bool__(self) -> bool:
        return bool(self._compare(operator.ne, 0))

    def __getattr__(self, name: str) -> NoReturn:
        self.pin()


def _comparing(holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda counter, other: counter._compare(holds, other)


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Counter, f"__{_name}__", _comparing(getattr(operator, _name)))
for _name in {*vars(int), "__array_ufunc__", "__reduce_ex__", "__str__"} - vars(Counter).keys():
    if _name.startswith("__") and _name not in ("__new__", "__getattribute__"):
        setattr(Counter, _name, Counter.pin)
