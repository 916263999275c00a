"""A uniform draw that is never made: it is an interval, which splits when it is compared."""

import bisect
import math
import operator
import sys
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from .branches import Chance
from .signals import continuous, too_many_outcomes

ROUNDED_ONE = 1 - 2.0**-43  # above this, a threshold is a cumulative sum that fell short of 1
_UFUNCS: dict[Any, Callable[[Any, Any], Any]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
}


class _Interval:
    """Where a number drawn from 0 to 1 is known to lie."""

    def __init__(self, chance: Chance) -> None:
        self.chance, self.low, self.high = chance, 0.0, 1.0

    def split(self, cuts: Iterable[float]) -> None:
        """Settle on which side of each cut the number lies."""
        inside = sorted({cut for cut in cuts if self.low < cut < self.high})
        if not inside:
            return
        width, lost = self.high - self.low, 0.0
        if inside[-1] > ROUNDED_ONE and self.low < ROUNDED_ONE:
            *inside, top = inside[: bisect.bisect(inside, ROUNDED_ONE) + 1]
            lost, width, self.high = (self.high - top) / width, top - self.low, top
        ends = [self.low, *inside, self.high]
        i = self.chance.choose(tuple([(b - a) / width for a, b in pairwise(ends)]), lost)
        self.low, self.high = ends[i : i + 2]


class Uniform:
    """shift + scale · u, for u drawn from 0 to 1. Asking for its very value is refused."""

    def __init__(self, source: Chance | _Interval, shift: float = 0.0, scale: float = 1.0) -> None:
        self._u = source if isinstance(source, _Interval) else _Interval(source)
        self._shift, self._scale = shift, scale

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def _below(self, other: Any) -> Any:
        if other is self:  # as `searchsorted` asks
            return False
        cut: Any
        if type(other) in (np.ndarray, list, tuple):
            cut = (np.asarray(other, dtype=np.float64) - self._shift) / self._scale
            self._u.split((np.unique(cut) if cut.size > 32 else cut.ravel()).tolist())
        else:
            cut = (self._number(other) - self._shift) / self._scale
            self._u.split([cut])
        return cut >= self._u.high if self._scale > 0 else cut <= self._u.low

    def _above(self, other: Any) -> Any:
        return other is not self and self._below(other) ^ True

    __lt__ = __le__ = _below
    __gt__ = __ge__ = _above

    def __eq__(self, other: object) -> bool:
        return other is self

    def __bool__(self) -> bool:
        return True

    def _number(self, other: Any) -> float:
        if type(other) is Uniform or np.ndim(other) or math.isnan(other):
            self._refuse()
        return float(other)

    def __add__(self, other: Any) -> "Uniform":
        return Uniform(self._u, self._shift + self._number(other), self._scale)

    def __mul__(self, other: Any) -> "Uniform | float":
        by = self._number(other)
        return Uniform(self._u, self._shift * by, self._scale * by) if by else 0.0

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Uniform":
        return Uniform(self._u, -self._shift, -self._scale)

    def __sub__(self, other: Any) -> "Uniform":
        return self + -self._number(other)

    def __rsub__(self, other: Any) -> "Uniform":
        return -self + other

    def __truediv__(self, other: Any) -> "Uniform":
        by = self._number(other)
        return Uniform(self._u, self._shift / by, self._scale / by)

    def __floor__(self) -> int:
        u = self._u
        low, high = sorted(self._shift + self._scale * end for end in (u.low, u.high))
        if high - low > u.chance.most:
            raise too_many_outcomes(f"{high - low:,.0f}")
        whole = range(math.floor(low) + 1, math.ceil(high))
        u.split([(n - self._shift) / self._scale for n in whole])
        return math.floor(self._shift + self._scale * (u.low + u.high) / 2)

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        return math.floor(self) + (self < 0)

    __trunc__ = __int__

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __round__(self, digits: int | None = None) -> float:
        if digits is None:
            return math.floor(self + 0.5)
        return round(math.floor(self * 10**digits + 0.5) / 10**digits, digits)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in (np.floor, np.ceil):
            return float(math.floor(self) + (ufunc is np.ceil))
        if ufunc not in _UFUNCS or method != "__call__" or options:
            self._refuse()
        if ufunc in (np.less, np.less_equal, np.greater, np.greater_equal):
            mine_first = inputs[0] is self
            below = self._below(inputs[mine_first])
            return below ^ (mine_first != (ufunc in (np.less, np.less_equal)))
        return _UFUNCS[ufunc](*(x if x is self else self._number(x) for x in inputs))

    def _refuse(self, *_: Any) -> NoReturn:
        raise continuous("a uniform one, whose very value is used")

    __abs__ = __pow__ = __rpow__ = __mod__ = __rtruediv__ = __hash__ = _refuse
    __str__ = __reduce_ex__ = _refuse

    def __float__(self) -> NoReturn:
        self._u.chance.shadow(sys._getframe(1), ("float",))
        self._refuse()

    def __format__(self, spec: str) -> str:
        return "?" if "." in spec else self._refuse()  # a rounded figure is for people to read

    def round(self, decimals: int = 0, out: None = None) -> float:
        return float(self.__round__(decimals))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()
