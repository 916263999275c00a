"""What stands for a step counter, so that one run of `step` can serve for many values of it.

It acts as the integer that it is at step t, and notes for which other t all that was asked of it
would have had the same answer. Adding to it asks nothing, a comparison bounds t on one side, and
any other use pins t.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.heap import Field


class Moment:
    """The step `t` that is being run, and the range of steps for which it would run the same."""

    def __init__(self, t: int) -> None:
        self.t, self.first, self.last = t, 0, math.inf

    def pin(self) -> None:
        self.first = self.last = self.t


class Counter:
    """`value` now, and `slope` more for each later step. `moved` has been added in this step."""

    __slots__ = ("field", "moment", "moved", "slope", "value")

    def __init__(self, moment: Moment, field: Field | None, value: int, slope: int, moved: int = 0):
        self.moment, self.field = moment, field
        self.value, self.slope, self.moved = value, slope, moved

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def pinned(self) -> int:
        self.moment.pin()
        return self.value

    def __add__(self, other: Any) -> Any:
        if not _is_integer(other):
            return _pinning(operator.add)(self, other)
        by = int(other)
        return Counter(self.moment, self.field, self.value + by, self.slope, self.moved + by)

    def __radd__(self, other: Any) -> Any:
        return self + other if _is_integer(other) else other + self.pinned()

    def __sub__(self, other: Any) -> Any:
        return self + -int(other) if _is_integer(other) else _pinning(operator.sub)(self, other)

    def __rsub__(self, other: Any) -> Any:
        if not _is_integer(other):
            return other - self.pinned()
        return Counter(self.moment, None, int(other) - self.value, -self.slope)

    def _compare(self, holds: Callable[[Any, Any], Any], other: Any) -> Any:
        if not (_is_integer(other) or type(other) in (float, np.float64)):
            return False if other is None and holds is operator.eq else holds(self.pinned(), other)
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

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(_plain, inputs), **options)

    def __copy__(self, *_: Any) -> "Counter":
        return self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        getattr(0, name)  # what an integer lacks pins nothing
        return getattr(self.pinned(), name)


def _is_integer(value: Any) -> bool:
    return type(value) in (int, np.int64)


def _plain(value: Any) -> Any:
    return value.pinned() if type(value) is Counter else value


def _pinning(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*values: Any) -> Any:
        return function(*map(_plain, values[::-1] if reflected else values))

    return method


def _comparing(holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda counter, other: counter._compare(holds, other)


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Counter, f"__{_name}__", _comparing(getattr(operator, _name)))
for _name in ("mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Counter, f"__{_name}__", _pinning(getattr(operator, f"__{_name}__")))
    setattr(Counter, f"__r{_name}__", _pinning(getattr(operator, f"__{_name}__"), reflected=True))
_FUNCTIONS: list[Any] = [int, float, abs, round, hash, str, repr, format, divmod]
for _function in (*_FUNCTIONS, operator.index, operator.neg, operator.pos, operator.invert):
    setattr(Counter, f"__{_function.__name__}__", _pinning(_function))
