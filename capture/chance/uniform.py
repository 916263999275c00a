"""A uniform draw that is never made: it is an interval, which splits when it is compared."""

import bisect
import math
import operator
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from .paths import Chance
from .signals import continuous, too_many_outcomes

ROUNDED_ONE = 1 - 2.0**-43  # above this, a threshold is a cumulative sum that fell short of 1
NARROWEST = 1e-12  # in a narrower interval, rounding may carry a float across a threshold
_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)
_ARITHMETIC: dict[Any, Callable[[Any, Any], Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
}


@lru_cache(256)
def _common_type(mine: type, other: type) -> type:
    """Return the type of arithmetic between two numbers, by Python's and NumPy's own rules."""
    return type(mine(1) + other(1)) if issubclass(other, np.number | np.bool_) else mine


class _Interval:
    """The range in which a number drawn from 0 to 1 is known to lie."""

    def __init__(self, chance: Chance) -> None:
        self.chance, self.low, self.high = chance, 0.0, 1.0
        self.narrowest = NARROWEST
        chance.uniforms.append(self)

    def middle(self) -> float | None:
        """Return a float that is on the same side of every cut; None if there is no room."""
        return (self.low + self.high) / 2 if self.high - self.low > self.narrowest else None

    def note_precision(self, kind: Any) -> None:
        """Note arithmetic of this type on the number, which may be coarser than float64."""
        if kind in (np.float32, np.float16):
            self.narrowest = max(self.narrowest, 4 * float(np.finfo(kind).eps) * self.high)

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
        i = self.chance.split(tuple([(b - a) / width for a, b in pairwise(ends)]), lost)
        self.low, self.high = ends[i : i + 2]


def uniform(chance: Chance, shift: float = 0.0, scale: float = 1.0, kind: Any = float) -> Any:
    """Return a new draw of the type `kind`: a `Uniform`, or in a concrete replay a real number."""
    if chance.is_concrete:
        return kind(shift + scale * chance.next_float())
    return Uniform(_Interval(chance), shift, scale, kind)


class Uniform:
    """A placeholder for shift + scale · u, with u drawn from 0 to 1, whose value is refused.

    It stands for a number of the type `kind`, and each result has the type that one would give.
    That matters: `~` and `+` are logical for NumPy's bool, and arithmetic for Python's.
    """

    def __init__(self, u: _Interval, shift: float, scale: float, kind: Any) -> None:
        self._u, self._shift, self._scale, self._kind = u, shift, scale, kind

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._kind

    def _kind_with(self, other: Any) -> Any:
        other_kind: Any = other.dtype.type if type(other) is np.ndarray else type(other)
        return _common_type(self._kind, other_kind)

    def _truth(self, holds: bool, other: Any) -> Any:
        return holds if self._kind_with(other) is float else np.bool_(holds)

    def _is_below(self, other: Any) -> Any:
        """Return whether it is below `other`: a bool for a number, and NumPy's for an array."""
        cut: Any
        if type(other) in (np.ndarray, list, tuple):
            cut = (np.asarray(other, dtype=np.float64) - self._shift) / self._scale
            self._u.split((np.unique(cut) if cut.size > 32 else cut.ravel()).tolist())
        else:
            cut = (self._number(other) - self._shift) / self._scale
            self._u.split([cut])
        return cut >= self._u.high if self._scale > 0 else cut <= self._u.low

    def _compare(self, other: Any, wants_below: bool) -> Any:
        if other is self:  # as `searchsorted` asks
            return self._truth(False, other)
        holds = self._is_below(other) == wants_below
        self._u.note_precision(self._kind_with(other))
        return self._truth(holds, other) if type(holds) is bool else holds

    def __lt__(self, other: Any) -> Any:
        return self._compare(other, wants_below=True)

    def __gt__(self, other: Any) -> Any:
        return self._compare(other, wants_below=False)

    __le__, __ge__ = __lt__, __gt__

    def __eq__(self, other: object) -> Any:
        return self._truth(other is self, other)

    def __ne__(self, other: object) -> Any:
        return self._truth(other is not self, other)

    def __bool__(self) -> bool:
        return True

    def _number(self, other: Any) -> float:
        if type(other) is Uniform or np.ndim(other) or math.isnan(other):
            self._refuse()
        return float(other)

    def __add__(self, other: Any) -> "Uniform":
        shift = self._shift + self._number(other)
        return Uniform(self._u, shift, self._scale, self._kind_with(other))

    def __sub__(self, other: Any) -> "Uniform":
        return -(-self + other)

    def __mul__(self, other: Any) -> Any:
        by, kind = self._number(other), self._kind_with(other)
        return Uniform(self._u, self._shift * by, self._scale * by, kind) if by else kind(0)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Uniform":
        return Uniform(self._u, -self._shift, -self._scale, self._kind)

    def __rsub__(self, other: Any) -> "Uniform":
        return -self + other

    def __truediv__(self, other: Any) -> "Uniform":
        by = self._number(other)
        return Uniform(self._u, self._shift / by, self._scale / by, self._kind_with(other))

    def __floor__(self) -> int:
        u = self._u
        low, high = sorted(self._shift + self._scale * end for end in (u.low, u.high))
        if high - low > u.chance.max_outcomes:
            raise too_many_outcomes(f"{high - low:,.0f}")
        whole = range(math.floor(low) + 1, math.ceil(high))
        u.split([(n - self._shift) / self._scale for n in whole])
        u.note_precision(self._kind)
        return math.floor(self._shift + self._scale * (u.low + u.high) / 2)

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        floor = math.floor(self)
        return floor + (floor < 0)

    __trunc__ = __int__

    def __floordiv__(self, other: Any) -> Any:
        return self._kind_with(other)(math.floor(self / other))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return math.floor(self + 0.5)
        return self._kind(round(math.floor(self * 10**digits + 0.5) / 10**digits, digits))

    def _in_numpy(self, *others: Any) -> "Uniform":
        """Return it as NumPy's functions take it: a float has the others' type, or float64."""
        kind = self._kind_with(others[0]) if others else self._kind
        return Uniform(self._u, self._shift, self._scale, np.float64 if kind is float else kind)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in (np.floor, np.ceil):
            return self._in_numpy()._kind(math.floor(self) + (ufunc is np.ceil))
        if ufunc not in (*_ORDERINGS, *_ARITHMETIC) or method != "__call__" or options:
            self._refuse()
        is_first = inputs[0] is self
        other = inputs[is_first]
        mine = self._in_numpy(other)
        if ufunc in _ORDERINGS:
            return mine._compare(other, is_first == (ufunc in (np.less, np.less_equal)))
        operands = mine, self._number(other)
        return _ARITHMETIC[ufunc](*(operands if is_first else reversed(operands)))

    def _refuse(self, *_: object) -> NoReturn:
        raise continuous("a uniform one, whose very value is used")

    __abs__ = __pow__ = __rpow__ = __mod__ = __rtruediv__ = __hash__ = _refuse
    __str__ = __reduce_ex__ = _refuse

    def __float__(self) -> NoReturn:
        self._u.chance.shadow(sys._getframe(1), ("float",))
        self._refuse()

    def __format__(self, spec: str) -> str:
        return "?" if "." in spec else self._refuse()  # a rounded figure is for people to read

    def round(self, decimals: int = 0, out: None = None) -> Any:
        return self._in_numpy().__round__(decimals)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()
