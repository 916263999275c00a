"""Fingerprints: all that a heap holds, as a list that is equal only for heaps that are alike."""

import csv
import functools
import hashlib
import io
import threading
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.backup import as_array, signature
from ...core.heap import (
    Field,
    Heap,
    cache_entries,
    is_library,
    is_plain_data,
    is_sealed,
    is_singleton,
    is_users_cache,
    package_of,
)

_CSV_WRITER = type(csv.writer(io.StringIO()))
_TRANSPARENT = {object, types.SimpleNamespace, tuple, frozenset, list, set, deque}
_TRANSPARENT |= {dict, defaultdict, OrderedDict}


class Opaque(Exception):
    """The error for a heap with an object that could change without our seeing it."""


class _ByIdentity:
    """A token that is equal only for the very same object, which it keeps alive."""

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return type(other) is _ByIdentity and other.thing is self.thing


def _is_inert(thing: object) -> bool:
    """Return whether it only takes output, as a window or a log does, or never changes."""
    kind, package = type(thing), package_of(type(thing))
    if isinstance(thing, io.IOBase):
        return thing.closed or not thing.readable() or package == "_pytest"
    if kind in (threading.Event, threading.local) or package in ("unittest", "pandas"):
        return False
    if package == "numba":
        return callable(thing)
    return is_sealed(kind) or kind in (types.CodeType, _CSV_WRITER)


def _insides(native: object) -> object:
    if (saved := signature(native)) is None and not _is_inert(native):
        raise Opaque
    return saved or _ByIdentity(native)


@functools.lru_cache(1024)
def _has_compiled_base(kind: type) -> bool:
    """Return whether an instance may hold more than its attributes and items."""
    bases = set(kind.__mro__) - _TRANSPARENT
    return any(type(vars(base).get("__new__")) is types.BuiltinFunctionType for base in bases)


def _digest(array: Array) -> object:
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    digest = hashlib.sha1(data, usedforsecurity=False).digest()  # type: ignore[arg-type]
    mask = array.mask.tobytes() if isinstance(array, np.ma.MaskedArray) else None
    return array.dtype, array.shape, digest, mask


def _with_types(items: Sequence[Any]) -> list[Any]:
    """Return plain data with its types: 1, True and NumPy's 1 are equal, but act differently."""
    flat = chain.from_iterable(items) if items and type(items[0]) is tuple else items
    return [items, list(map(type, flat))]


def _identity(thing: object) -> object:
    """Return what must be the same for two objects to be alike, besides what they hold."""
    if type(thing) is types.FunctionType:
        return thing.__code__
    return _ByIdentity(thing) if is_singleton(thing) or is_users_cache(thing) else type(thing)


def fingerprint(heap: Heap, leave_out: Callable[[Field], bool] = lambda _: False) -> list[Any]:
    """Return a list that is equal only for heaps that are alike.

    Of a field that the heap skips, it has only what shows without using the value. Of one that
    `leave_out` picks too, it has nothing.

    Raises:
        Opaque: if the heap holds an object whose insides cannot be read.
    """

    def token(value: object) -> object:
        number = heap.numbers.get(id(value))
        return _with_types([value]) if number is None else number

    found = list(map(_identity, heap.objects))
    for number, held in heap.held.items():
        found += number, _with_types(held) if is_plain_data(held) else list(map(token, held))
    natives = list(heap.natives)
    for space in heap.namespaces:
        for name in (each for each in space.names if each in space.fields):
            value, field = space.fields[name], Field(space.kind, name)
            if not heap.skips(field):
                found += name, token(value)
            elif leave_out(field):
                continue
            elif value is None or type(value) is bool:  # `is` can see these
                found += name, value
            elif not is_library(type(value).__module__):  # adding to it runs the user's code
                found += name, type(value)
        is_instance = space.kind is type(space.owner) and not callable(space.owner)
        natives += [space.owner] * (is_instance and _has_compiled_base(space.kind))
    return [*found, *(_digest(as_array(each)) for each in heap.arrays), *map(_insides, natives)]


class CachedResults(NamedTuple):
    """The entries of a `functools` cache at one time. Later play may add to them."""

    cache: Any
    entries: list[tuple[Any, Any]]
    is_evicting: bool
    results: list[Any]  # their fingerprint

    @classmethod
    def in_heap(cls, heap: Heap) -> list["CachedResults"]:
        """Return those of each of the user's caches in a heap."""
        found = []
        for cache in filter(is_users_cache, heap.objects):
            entries, about = cache_entries(cache), cache.cache_info()
            is_evicting = about.misses > about.currsize
            found.append(cls(cache, entries, is_evicting, _results_fingerprint(entries)))
        return found

    def is_unchanged(self) -> bool:
        """Return whether the cache still gives the same results."""
        now = {(id(key), id(result)) for key, result in cache_entries(self.cache)}
        are_kept = all((id(key), id(result)) in now for key, result in self.entries)
        return (are_kept or self.is_evicting) and _results_fingerprint(self.entries) == self.results


def _results_fingerprint(entries: list[tuple[Any, Any]]) -> list[Any]:
    return fingerprint(Heap([[result for _, result in entries]]))
