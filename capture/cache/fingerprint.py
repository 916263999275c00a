"""Fingerprints: all that a heap holds, as a value that is equal only for heaps that are alike."""

import csv
import functools
import hashlib
import io
import logging
import threading
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, starmap
from typing import Any, NamedTuple

import numpy as np

from ...core.backup import as_array, signature
from ...core.heap import (
    Field,
    Heap,
    Namespace,
    cache_entries,
    is_library,
    is_sealed,
    is_singleton,
    is_users_cache,
    package_of,
)
from ...core.large_arrays import array_digest
from ..chance.proxy import unproxied

_CSV_WRITER = type(csv.writer(io.StringIO()))
_TRANSPARENT = {object, types.SimpleNamespace, tuple, frozenset, list, set, deque}
_TRANSPARENT |= {dict, defaultdict, OrderedDict}
_HASHED_ALIKE = (int, float, complex, np.number, np.bool_, tuple, frozenset)


class Opaque(Exception):
    """The error for a heap with an object that could change without our seeing it."""


class ByIdentity:
    """A token that is equal only for the very same object, which it keeps alive."""

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return type(other) is ByIdentity and other.thing is self.thing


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


@functools.lru_cache(1024)
def _has_compiled_base(kind: type) -> bool:
    """Return whether an instance may hold more than its attributes and items."""
    bases = set(kind.__mro__) - _TRANSPARENT
    return any(type(vars(base).get("__new__")) is types.BuiltinFunctionType for base in bases)


def natives_of(heap: Heap) -> list[Any]:
    """Return the objects that hold more than the heap has seen of them."""
    own = (s for s in heap.namespaces if s.kind is type(s.owner) and not callable(s.owner))
    compiled = (space.owner for space in own if _has_compiled_base(space.kind))
    return [*heap.natives, *compiled]


def has_random_hash(items: Iterable[object]) -> bool:
    """Return whether any of the items has another hash in each process, as text and objects do."""
    items = list(items)
    kinds = set(map(type, items))
    if any(not issubclass(kind, _HASHED_ALIKE) for kind in kinds):
        return True
    inner = [each for each in items if issubclass(type(each), tuple | frozenset)]
    return bool(inner) and has_random_hash(chain.from_iterable(inner))  # type: ignore[arg-type]


class Fingerprint(NamedTuple):
    """All that a heap holds.

    Attributes:
        digest: a hash of its data and its structure, which is the same in every process.
        identities: its code, and all else that is known by identity, as `digest` numbers them.
        orders: the items of each set whose order varies by process, which `digest` has sorted.
    """

    digest: bytes
    identities: list[types.CodeType | ByIdentity]
    orders: list[Sequence[Any]]


class _Reader:
    """A reader of one heap's parts, as values whose `repr` tells all about them."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.identities: dict[int, tuple[int, Any]] = {}  # by id: its number, and itself
        self.orders: list[Sequence[Any]] = []
        self._places = {id(space.owner): i for i, space in enumerate(heap.namespaces)}

    def identity(self, thing: object) -> int:
        return self.identities.setdefault(id(thing), (len(self.identities), thing))[0]

    def kind(self, thing: Any) -> object:
        """Return what must be the same for two objects to be alike, besides what they hold."""
        kind = type(thing)
        if kind is types.FunctionType:
            cells = [self._places.get(id(cell)) for cell in thing.__closure__ or ()]
            return self.identity(thing.__code__), thing.__globals__.get("__name__"), cells
        is_unique = kind not in _TRANSPARENT and (is_singleton(thing) or is_users_cache(thing))
        return self.identity(thing if is_unique else kind)

    def value(self, value: object) -> object:
        number = self._heap.numbers.get(id(value))
        return [value] if number is None else number

    def held(self, number: int, items: Sequence[Any]) -> object:
        if self._heap.numbers.keys().isdisjoint(map(id, items)):
            return number, None, items
        holder, values = self._heap.objects[number], list(map(self.value, items))
        if type(holder) in (set, frozenset) and len(holder) > 1 and has_random_hash(holder):
            self.orders.append(values)
            return number, sorted(values, key=repr)
        return number, values

    def fields(self, space: Namespace, leave_out: Callable[[Field], bool]) -> object:
        found: list[object] = [self._heap.numbers.get(id(space.owner))]
        found += [] if isinstance(space.kind, type) else [space.kind]
        for name in (each for each in space.names if each in space.fields):
            value, field = space.fields[name], Field(space.kind, name)
            if not self._heap.skips(field):
                found += name, self.value(value)
            elif leave_out(field):
                continue
            elif value is None or type(value) is bool:  # `is` can see these
                found += name, value
            elif not is_library(type(value).__module__):  # adding to it runs the user's code
                found += name, (self.identity(type(value)),)
        return found

    def array(self, thing: Any) -> object:
        array = as_array(thing)
        base, shared = array.base, None  # a write to one view shows in the others
        if type(base) is np.ndarray and id(base) in self._heap.numbers:
            shared = self._heap.numbers[id(base)], array.ctypes.data - base.ctypes.data
        mask = array.mask.tobytes() if isinstance(array, np.ma.MaskedArray) else None
        layout = array.dtype.descr, array.shape, array.strides, array.flags.writeable
        return layout, shared, mask, array_digest(thing, array)

    def native(self, native: object) -> object:
        if (original := unproxied(native)) is not native:
            return self.identity(original)
        if (saved := signature(native)) is not None:
            return hashlib.sha256(saved).digest()
        if not _is_inert(native):
            raise Opaque
        if isinstance(native, logging.Logger):
            return self.identity(native), native.level, native.getEffectiveLevel()
        return self.identity(native)


def exact_text(value: object) -> str:
    """Return the `repr` of plain data, which has all its types and digits.

    Raises:
        Opaque: for an integer that is too long to be written.
    """
    try:
        with np.printoptions(legacy=False):
            return repr(value)
    except ValueError:
        raise Opaque from None


def fingerprint(heap: Heap, leave_out: Callable[[Field], bool] = lambda _: False) -> Fingerprint:
    """Return a value that is equal only for heaps that are alike.

    Of a field that the heap skips, it has only what shows without using the value. Of one that
    `leave_out` picks too, it has nothing.

    Raises:
        Opaque: if the heap holds an object whose insides cannot be read.
    """
    read, hashed = _Reader(heap), hashlib.sha256()
    for part in (
        map(read.kind, heap.objects),
        starmap(read.held, heap.held.items()),
        (read.fields(space, leave_out) for space in heap.namespaces),
        map(read.array, heap.arrays),
        map(read.native, natives_of(heap)),
    ):
        hashed.update(exact_text(list(part)).encode(errors="backslashreplace"))
    things = (thing for _, thing in read.identities.values())
    identities = [each if type(each) is types.CodeType else ByIdentity(each) for each in things]
    return Fingerprint(hashed.digest(), identities, read.orders)


class CachedResults(NamedTuple):
    """The entries of a `functools` cache at one time. Later play may add to them."""

    cache: Any
    entries: list[tuple[Any, Any]]
    is_evicting: bool
    results: Fingerprint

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


def _results_fingerprint(entries: list[tuple[Any, Any]]) -> Fingerprint:
    return fingerprint(Heap([[result for _, result in entries]]))
