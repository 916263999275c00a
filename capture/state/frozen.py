"""Values in a form that is hashable, and equal just when they play alike.

A *frozen* value is an atom, or a tuple that starts with the method of `Thawing` which thaws it.
"""

import pickle
import sys
from typing import Any

import numpy as np

from ...core.heap import Field
from .accumulator import Accumulator
from .backup import fill
from .counters import Counter, Moment
from .field_roles import FieldRoles

NUMBERS = (int, float, np.number)


def forget(item: Any) -> None:
    pass


class Thawing:
    """Each method makes one kind of value. `made` lists the mutable ones, as they were frozen."""

    def __init__(
        self, known: list[Any], levels: FieldRoles, moment: Moment | int, totals: dict[Field, Any]
    ) -> None:
        """`totals` are real values for some of the fields that would be unseen."""
        self.known, self.levels, self.moment, self.totals = known, levels, moment, totals
        self.made: list[Any] = []
        self.counters: set[tuple[Field, int]] = set()  # each with its value at step 0

    def __call__(self, frozen: Any) -> Any:
        return frozen[0](self, *frozen[1:]) if type(frozen) is tuple else frozen

    def _keep(self, value: Any) -> Any:
        self.made.append(value)
        return value

    def same(self, number: int) -> Any:
        return self.known[number]

    def alias(self, number: int) -> Any:
        return self.made[number]

    def scalar(self, kind: type, value: Any) -> Any:
        return kind(value)

    def flat_tuple(self, items: tuple[Any, ...]) -> Any:
        return items

    def immutable(self, kind: Any, items: Any) -> Any:
        base = tuple if issubclass(kind, tuple) else frozenset
        return base.__new__(kind, map(self, items))

    def flat(self, kind: type, items: Any) -> Any:
        return self._keep(kind(items))

    def container(self, kind: type, items: tuple[Any, ...]) -> Any:
        made = self._keep(kind())
        fill(made, [item[0](self, *item[1:]) if type(item) is tuple else item for item in items])
        return made

    def array(self, dtype: Any, shape: tuple[int, ...], data: Any) -> Any:
        made = self._keep(np.empty(shape, dtype))
        if dtype.hasobject:
            fill(made, list(map(self, data)))
        else:
            made[...] = np.frombuffer(data, dtype).reshape(shape)
        return made

    def view(self, base: Any, *layout: Any) -> Any:
        shape, dtype, offset, strides = layout
        return self._keep(np.ndarray(shape, dtype, self(base).ravel("K"), offset, strides))

    def tensor(self, array: Any) -> Any:
        return self._keep(sys.modules["torch"].from_numpy(self(array)))

    def instance(self, kind: type, *fields: Any) -> Any:
        made: Any = self._keep(object.__new__(kind))
        own = made.__dict__
        for name, value in fields:
            own[name] = value[0](self, *value[1:]) if type(value) is tuple else value
        return made

    def reduced(self, make: Any, args: Any, state: Any, items: Any, pairs: Any) -> Any:
        """By the protocol of `pickle`."""
        made = self._keep(self(make)(*self(args)))
        state = self(state)
        if state is not None and hasattr(made, "__setstate__"):
            made.__setstate__(state)
        elif state is not None:
            for fields in state if type(state) is tuple else [state]:
                for name, value in (fields or {}).items():
                    object.__setattr__(made, name, value)
        for item in self(items):
            made.append(item)
        for key, value in self(pairs):
            made[key] = value
        return made

    def unpickled(self, saved: bytes) -> Any:
        return self._keep(pickle.loads(saved))

    def unseen(self, field: Field, *about: Any) -> Any:
        if field in self.totals:
            return self.totals[field]
        return Accumulator(self.levels, frozenset([field]), *about)

    def recorder(self) -> Any:
        """For the `append` of a list that is never read."""
        return forget

    def counter(self, field: Field, at_start: int, slope: int) -> Any:
        self.counters.add((field, at_start))
        if isinstance(self.moment, int):
            return at_start + slope * self.moment
        return Counter(self.moment, field, at_start + slope * self.moment.t, slope)


def is_flat(frozen: Any) -> bool:
    """Whether it holds nothing mutable, so that its place in a set's order means nothing."""
    return type(frozen) is not tuple or frozen[0] is Thawing.flat_tuple


def has_same_types(a: Any, b: Any) -> bool:
    """For two frozen values that are equal, as True, 1 and NumPy's True all are."""
    for x, y in zip(a, b, strict=True):
        if x is not y and (
            type(x) is not type(y) or (type(x) is tuple and not has_same_types(x, y))
        ):
            return False
    return True


def fits(found: Any, listed: Any) -> bool:
    """Whether two frozen values are equal, but for whatever `listed` leaves unseen."""
    if found == listed:
        return True
    if type(listed) is not tuple or not listed:
        return False
    if listed[0] is Thawing.recorder or (listed[0] is Thawing.unseen and len(listed) == 3):
        return True
    return type(found) is tuple and len(found) == len(listed) and all(map(fits, found, listed))


def numbers_in(frozen: Any) -> list[Any] | None:
    """Those of a number, or of a flat tuple, list or array; None for anything else."""
    if type(frozen) is not tuple:
        items = [frozen]
    elif frozen[0] in (Thawing.flat_tuple, Thawing.flat) and type(frozen[-1]) is tuple:
        items = list(frozen[-1])
    elif frozen[0] is Thawing.scalar:
        items = [frozen[-1]]
    elif frozen[0] is Thawing.array and frozen[1].kind in "iufb":
        items = np.frombuffer(frozen[3], frozen[1]).tolist()
    elif frozen[0] is Thawing.immutable and type(frozen[2]) is tuple:
        inner = [numbers_in(each) for each in frozen[2]]
        items = [each[0] if each and len(each) == 1 else None for each in inner]
    else:
        return None
    return items if all(isinstance(each, (*NUMBERS, np.bool_)) for each in items) else None


def has_fraction(frozen: Any) -> bool:
    """Whether a number that is not whole lies anywhere in a frozen value."""
    numbers = numbers_in(frozen)
    if numbers is not None:
        return any(isinstance(each, float) and not each.is_integer() for each in numbers)
    return type(frozen) is tuple and any(map(has_fraction, frozen))


def size_of(frozen: Any) -> int:
    """About how many bytes a frozen value takes."""
    if type(frozen) in (tuple, frozenset):
        return sys.getsizeof(frozen) + sum(map(size_of, frozen))
    return sys.getsizeof(frozen) if type(frozen) in (bytes, float) else 0
