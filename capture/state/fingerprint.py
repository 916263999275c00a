"""All that a heap holds, as a list that is equal only for heaps that are alike."""

import functools
import gc
import hashlib
import io
import threading
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...core.heap import Field, Heap, is_library, is_plain_data, is_sealed, is_singleton
from .backup import as_array, signature

_CACHE = type(functools.cache(len))
_SEEN_WHOLE = {object, types.SimpleNamespace, tuple, frozenset, list, set, deque}
_SEEN_WHOLE |= {dict, defaultdict, OrderedDict}


class Opaque(Exception):
    """The heap holds an object that could change without our seeing it."""


class _Same:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: Any) -> bool:
        return type(other) is _Same and other.thing is self.thing


def _tells_nothing(thing: Any) -> bool:
    """Whether it only takes output, as a window or a log does, or never changes."""
    kind, package = type(thing), str(type(thing).__module__).partition(".")[0]
    if isinstance(thing, io.IOBase):
        return thing.closed or not thing.readable() or package == "_pytest"
    if kind in (threading.Event, threading.local) or package in ("unittest", "pandas"):
        return False
    if package == "numba":
        return callable(thing)
    return (
        is_sealed(kind) or kind is types.CodeType or (package, kind.__name__) == ("_csv", "writer")
    )


def _insides(native: Any) -> Any:
    if (saved := signature(native)) is None and not _tells_nothing(native):
        raise Opaque
    return saved or _Same(native)


@functools.lru_cache(1024)
def _has_compiled_base(kind: type) -> bool:
    """Whether an instance may hold more than its attributes and items."""
    bases = set(kind.__mro__) - _SEEN_WHOLE
    return any(type(vars(base).get("__new__")) is types.BuiltinFunctionType for base in bases)


def _digest(array: Any) -> Any:
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    digest = hashlib.sha1(data, usedforsecurity=False).digest()  # type: ignore[arg-type]
    mask = array.mask.tobytes() if isinstance(array, np.ma.MaskedArray) else None
    return array.dtype, array.shape, digest, mask


def _with_types(items: Sequence[Any]) -> list[Any]:
    """Of plain data. 1, True and NumPy's 1 are equal, but do not always act alike."""
    flat = chain.from_iterable(items) if items and type(items[0]) is tuple else items
    return [items, list(map(type, flat))]


def _is_users_cache(thing: Any) -> bool:
    return type(thing) is _CACHE and not is_library(getattr(thing, "__module__", None))


def _identity(thing: Any) -> Any:
    """What must be the same for two objects to be alike, besides what they hold."""
    if type(thing) is types.FunctionType:
        return thing.__code__
    return _Same(thing) if is_singleton(thing) or _is_users_cache(thing) else type(thing)


def fingerprint(heap: Heap, leave_out: Callable[[Field], bool] = lambda _: False) -> list[Any]:
    """Of a field that the heap skips, it has only what shows without using the value; and of
    one that `leave_out` picks too, nothing."""

    def token(value: Any) -> Any:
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


def _entries(cache: Any) -> list[tuple[Any, Any]]:
    """The keys and results in one of `functools`' caches, which only the garbage collector sees."""
    held = gc.get_referents(cache)
    table = [each for each in held if type(each) is dict and each is not vars(cache)][-1]
    if cache.cache_info().maxsize is None:
        return list(table.items())
    keys = set(map(id, table))
    return [(key, result) for key, result in pairwise(held) if id(key) in keys]


class CachedResults(NamedTuple):
    """What one of `functools`' caches held at one time. Later play may add to it."""

    cache: Any
    entries: list[tuple[Any, Any]]
    is_evicting: bool
    holds: list[Any]

    @classmethod
    def in_heap(cls, heap: Heap) -> list["CachedResults"]:
        found = []
        for cache in filter(_is_users_cache, heap.objects):
            entries, about = _entries(cache), cache.cache_info()
            found.append(cls(cache, entries, about.misses > about.currsize, _of_results(entries)))
        return found

    def is_unchanged(self) -> bool:
        now = {(id(key), id(result)) for key, result in _entries(self.cache)}
        are_kept = all((id(key), id(result)) in now for key, result in self.entries)
        return (are_kept or self.is_evicting) and _of_results(self.entries) == self.holds


def _of_results(entries: list[tuple[Any, Any]]) -> list[Any]:
    return fingerprint(Heap([[result for _, result in entries]]))
