"""Comparing and copying the values that an environment puts in a cache."""

import copy
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...core.backup import as_array
from ...core.heap import (
    ABSENT,
    ATOMS,
    Heap,
    contents,
    is_library,
    is_singleton,
    is_tensor,
    package_of,
)
from ..continuous.real import Real
from .accumulator import Accumulator
from .counters import Counter, Formula

_MUTABLE = (list, set, dict, deque)


class Option(NamedTuple):
    """One thing that may lie under a key. Two are alike if their tokens are equal."""

    token: Hashable
    value: Any

    @property
    def is_singular(self) -> bool:
        """Whether `is` could tell it from a placeholder, as it can None or a member of an enum."""
        is_flag = self.value is None or type(self.value) in (bool, np.bool_)
        return type(self.token) is int or (is_flag and type(self.token) is not str)

    @property
    def is_number(self) -> bool:
        """Whether `ANY_NUMBER` stands for it. So it does for a text."""
        is_atom = type(self.value) in ATOMS or issubclass(type(self.value), np.number)
        return is_atom and not self.is_singular and self is not ANYTHING


ANY_NUMBER, ANYTHING = Option("a number", None), Option("anything", None)


class _Incomparable(Exception):
    """The error for a value with a placeholder in it, or an object that we cannot look into."""


def is_constant(heap: Heap, value: object) -> bool:
    """Return whether a value is known by its identity alone."""
    return id(value) in heap.numbers or is_singleton(value)


def holds_placeholder(value: object) -> bool:
    """Return whether one of our placeholders lies anywhere in a value."""
    return any(package_of(type(each)) == "exactgym" for each in Heap([[value]]).objects)


def _held_by(value: Any) -> list[Any] | None:
    """Return what a container or a plain object of the user's holds; None for anything else."""
    kind: Any = type(value)
    is_own = not is_library(kind.__module__)
    if issubclass(kind, (*_MUTABLE, tuple, frozenset)):
        is_ours = kind.__module__.startswith("exactgym.")
        return None if is_ours else contents(value) + contents(getattr(value, "__dict__", {}))
    is_plain = is_own and kind.__new__ is object.__new__ and not hasattr(kind, "__slots__")
    return contents(vars(value)) if is_plain else None


def option_of(heap: Heap, value: Any) -> Option:
    """Return a value with its token, or else the kind of value that it is."""
    met: dict[int, int] = {}

    def token(value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS or issubclass(kind, np.number):
            return kind, value if value == value else None  # NaN is a common marker
        if is_constant(heap, value) and not issubclass(kind, tuple):
            return id(value)
        if not issubclass(kind, tuple | frozenset):
            if id(value) in met:
                return "alias", met[id(value)]
            met[id(value)] = len(met)
        if (kind is np.ndarray and not value.dtype.hasobject) or is_tensor(value):
            return kind, value.dtype, value.shape, as_array(value).tobytes()
        if (held := _held_by(value)) is None:
            raise _Incomparable
        return kind, (frozenset if kind in (set, frozenset) else tuple)(map(token, held))

    try:
        return Option(token(value), value)
    except _Incomparable:
        is_total = type(value) is Accumulator and value.has_items
        return ANY_NUMBER if is_total or type(value) in (Counter, Formula, Real) else ANYTHING


def admission(original: Any, options: dict[Hashable, list[Option]]) -> Callable[[Any], bool]:
    """Return a test that a container is like `original`, and holds an option under each key."""
    apart = Heap([object()])  # so that all values are known by their contents

    def form(thing: Any) -> object:
        about = (getattr(thing, name, None) for name in ("default_factory", "shape", "dtype"))
        return type(thing), *about, type(thing) is list and len(thing)

    def token(option: Option) -> Hashable:
        if type(option.token) is str:
            return option.token
        found = option_of(apart, option.value).token
        return None if type(found) is str else found

    tokens, usual = {key: set(map(token, each)) for key, each in options.items()}, form(original)

    def has_option(thing: Any, key: Any) -> bool:
        found = option_of(apart, thing.get(key, ABSENT) if isinstance(thing, dict) else thing[key])
        kinds = [ANYTHING] * (not found.is_singular) + [ANY_NUMBER] * found.is_number
        return any(each.token in tokens[key] for each in (found, *kinds))

    def admits(thing: Any) -> bool:
        if form(thing) != usual or (isinstance(thing, dict) and not thing.keys() <= tokens.keys()):
            return False
        return all(has_option(thing, key) for key in tokens)

    return admits


def mutable_parts(heap: Heap, values: Iterable[Any]) -> dict[int, Any]:
    """Return by id all that can change within some values, but for the heap's own objects."""
    found: dict[int, Any] = {}
    pending = [*values]
    for each in pending:
        kind = type(each)
        if kind in ATOMS or id(each) in found or is_constant(heap, each):
            continue
        if kind is np.ndarray or is_tensor(each):
            found[id(each)] = each
            pending.append(getattr(each, "base", None))
        elif (held := _held_by(each)) is not None:
            pending += held
            if not issubclass(kind, tuple | frozenset):
                found[id(each)] = each
    return found


def shallow_token(part: Any) -> list[Any]:
    """Return what changes when one of the `mutable_parts` does. Compare its items with `is`."""
    held = _held_by(part)
    return [as_array(part).tobytes()] if held is None else held


class _Constants(dict[int, Any]):
    """A memo for `deepcopy`, by which it leaves the heap's objects as they are."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap

    def get(self, key: int, default: Any = None) -> Any:
        number = self._heap.numbers.get(key)
        return super().get(key, default) if number is None else self._heap.objects[number]


def copy_of(heap: Heap, value: Any) -> Any:
    """Return a copy of a value that has a token."""
    return value if type(value) in ATOMS else copy.deepcopy(value, _Constants(heap))
