"""Putting a heap back as it was."""

import pickle
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from operator import is_
from typing import Any

import numpy as np

from .arrays import Array
from .heap import ABSENT, Heap, Namespace, contents, is_tensor, package_of
from .large_arrays import PIECE, FileCopy, file_copy, pieces
from .limits import reserve

Fields = list[tuple[Namespace, dict[str, Any]]]


def as_array(thing: Any) -> Any:
    """Return a tensor's own memory as an array, and anything else as it is."""
    return thing.detach().cpu().numpy() if is_tensor(thing) else thing


def fill(container: Any, items: list[Any]) -> None:
    """Make `items` the contents of a container. It reverses `contents`."""
    if isinstance(container, np.ndarray):
        for i, item in enumerate(items):
            container.flat[i] = item
    elif isinstance(container, list):
        list.__setitem__(container, slice(None), items)
    else:
        container.clear()
        if isinstance(container, dict):
            for key, value in zip(items, items[len(items) // 2 :]):  # noqa: B905
                container[key] = value
        else:
            (container.extend if isinstance(container, deque) else container.update)(items)


def pickled(native: object) -> bytes | None:
    """Return a native object's pickle; None if it has none, or its changes mean nothing."""
    if package_of(type(native)) not in ("exactgym", "matplotlib", "numba"):
        with suppress(Exception):
            return pickle.dumps(native)
    return None


def signature(native: object) -> bytes | None:
    """Return what changes when a native object does. Reading a DataFrame changes its pickle."""
    if package_of(type(native)) == "pandas":
        with suppress(TypeError):
            hashes = sys.modules["pandas"].util.hash_pandas_object(native).to_numpy()
            return pickle.dumps((hashes, list(getattr(native, "columns", ()))))
    return pickled(native)


def are_identical(a: list[Any], b: list[Any]) -> bool:
    """Return whether two lists hold the very same items."""
    return len(a) == len(b) and all(map(is_, a, b))


def same_bits(array: Array, saved: Array | FileCopy) -> bool:
    """Return whether an array equals its copy, bit for bit."""
    if isinstance(saved, FileCopy):
        return saved.equals(array)
    if array.nbytes <= PIECE:
        return array.tobytes() == saved.tobytes()
    pairs = zip(pieces(array), pieces(saved), strict=True)
    return all(a.tobytes() == b.tobytes() for a, b in pairs)


def changed_fields(saved: Fields) -> Iterator[tuple[Namespace, str, object]]:
    """Yield each field that is not as it was saved, with its saved value."""
    for space, before in saved:
        now = space.read()
        for name in sorted(now.keys() | before.keys()):
            if now.get(name, ABSENT) is not before.get(name, ABSENT):
                yield space, name, before.get(name, ABSENT)


class Backup:
    """A copy of all that a heap's objects hold, from which they can be put back in place."""

    def __init__(self, heap: Heap) -> None:
        writable = [each for each in heap.arrays if as_array(each).flags.writeable]
        reserve(sum(each.nbytes for each in writable), "the size of the environment's arrays")
        self._fields = [(space, space.read()) for space in heap.namespaces]
        self._orders = [(s.fields, list(s.fields)) for s in heap.namespaces if s.is_instance]
        self.contents = [(each, contents(each)) for each in heap.containers]
        self.arrays: list[tuple[Any, Any]] = [
            (each, file_copy(each, as_array(each)) or as_array(each).copy()) for each in writable
        ]
        self._pickles = {id(each): saved for each in heap.natives if (saved := pickled(each))}
        self.natives = [(n, signature(n) or b"") for n in heap.natives if id(n) in self._pickles]
        self._forks = {id(n): _fork(n) for n, _ in self.natives if _is_plain_iterator(n)}
        self._heap = heap

    def changed_fields(self) -> Iterator[tuple[Namespace, str, object]]:
        """Yield each field that is not as it was, with the value that it had."""
        return changed_fields(self._fields)

    def restore(self, iterators: bool = True) -> None:
        """Undo every change since the backup was made. If interrupted, it can be called again.

        With `iterators`, one that cannot be wound back is replaced by a copy from before.
        """
        for space, name, value in self.changed_fields():
            space.put(name, value)
        for fields, order in self._orders:
            for name in order if list(fields) != order else ():
                fields[name] = fields.pop(name)
        for container, items in self.contents:
            if not are_identical(contents(container), items):
                fill(container, items)
        for array, values in self.arrays:
            if isinstance(values, FileCopy):
                values.restore(as_array(array))
            elif not same_bits(as_array(array), values):
                as_array(array)[...] = values
        forks = {}
        for native, before in self.natives:
            if signature(native) != before:
                _restore_native(native, pickle.loads(self._pickles[id(native)]))
            if iterators and id(native) in self._forks and signature(native) != before:
                forks[id(native)] = _fork(self._forks[id(native)])
        self._heap.replace_everywhere(forks)


def _is_plain_iterator(value: object) -> bool:
    """Return whether it is one of Python's own iterators, whose `__reduce__` says where it is."""
    return isinstance(value, Iterator) and package_of(type(value)) in ("builtins", "itertools")


def _fork(value: Any) -> Any:
    """Return an iterator that goes on apart from this one, over the very same items."""
    if type(value) is list:
        return value[:]
    if type(value) is tuple:
        return tuple(map(_fork, value))
    if not _is_plain_iterator(value):
        return value
    make, arguments, *state = value.__reduce__()
    fork = make(*_fork(arguments))
    if state and state[0] is not None:
        fork.__setstate__(_fork(state[0]))
    return fork


def _restore_native(native: Any, copy: Any) -> None:
    """Make a native object like `copy` in place, where that can be done.

    Of iterators, only one whose state is an index can be wound back.
    """
    if hasattr(native, "__dict__"):
        vars(native).update(vars(copy))
    elif hasattr(native, "__setitem__"):
        native[:] = copy
    elif hasattr(native, "__setstate__") and len(recipe := copy.__reduce__()) > 2:
        state = recipe[2]
        if type(state) is int or not _is_plain_iterator(native):
            native.__setstate__(state)
