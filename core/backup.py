"""Putting a heap back as it was, and noticing quickly when any of it has changed."""

import pickle
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import is_
from typing import Any

import numpy as np

from .arrays import Array
from .heap import ABSENT, Heap, Namespace, Slot, contents, is_tensor, package_of
from .limits import reserve

FREQUENT = 400  # items of data that are compared after every call; the rest, now and then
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


def _identical(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(is_, a, b))


def _same_bits(a: Array, b: Array) -> bool:
    if a.nbytes < 2**20 or a.itemsize not in (1, 2, 4, 8):
        return a.tobytes() == b.tobytes()
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def _changed_fields(saved: Fields) -> Iterator[tuple[Namespace, str, object]]:
    """Yield each field that is not as it was saved, with its saved value."""
    for space, before in saved:
        now = space.read()
        for name in sorted(now.keys() | before.keys()):
            if now.get(name, ABSENT) is not before.get(name, ABSENT):
                yield space, name, before.get(name, ABSENT)


def _live_views(container: Any) -> list[Any]:
    """Return collections that between them always hold the container's present items."""
    if isinstance(container, np.ndarray):
        array = np.atleast_1d(np.asarray(container))
        return [array[row] for row in np.ndindex(array.shape[:-1])]
    return [container, container.values()] if isinstance(container, dict) else [container]


class Backup:
    """A copy of all that a heap's objects hold, from which they can be put back in place."""

    def __init__(self, heap: Heap) -> None:
        writable = [each for each in heap.arrays if as_array(each).flags.writeable]
        reserve(sum(each.nbytes for each in writable), "the size of the environment's arrays")
        self._fields = [(space, space.read()) for space in heap.namespaces]
        self._orders = [(s.fields, list(s.fields)) for s in heap.namespaces if s.is_instance]
        self.contents = [(each, contents(each)) for each in heap.containers]
        self.arrays = [(each, as_array(each).copy()) for each in writable]
        self._pickles = {id(each): saved for each in heap.natives if (saved := pickled(each))}
        self.natives = [(n, signature(n) or b"") for n in heap.natives if id(n) in self._pickles]
        self._forks = {id(n): _fork(n) for n, _ in self.natives if _is_plain_iterator(n)}
        self._heap = heap

    def changed_fields(self) -> Iterator[tuple[Namespace, str, object]]:
        """Yield each field that is not as it was, with the value that it had."""
        return _changed_fields(self._fields)

    def restore(self, iterators: bool = True) -> None:
        """Undo every change since the backup was made.

        With `iterators`, one that cannot be wound back is replaced by a copy from before.
        """
        for space, name, value in self.changed_fields():
            space.put(name, value)
        for fields, order in self._orders:
            for name in order if list(fields) != order else ():
                fields[name] = fields.pop(name)
        for container, items in self.contents:
            if not _identical(contents(container), items):
                fill(container, items)
        for array, values in self.arrays:
            if not _same_bits(as_array(array), values):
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


class _Group:
    """Things that should stay as they are, held so that one pass in C can tell if they have."""

    def __init__(self) -> None:
        self.views: list[Any] = []
        self.picked: list[tuple[Any, list[str], list[Any], set[str]]] = []
        self.arrays: list[tuple[Array, Array]] = []
        self.size = 0

    def _now(self) -> list[Any]:
        return list(chain.from_iterable(self.views))

    def record(self) -> None:
        self._recorded, self._lengths = self._now(), list(map(len, self.views))

    def is_unchanged(self) -> bool:
        for fields, names, values, known in self.picked:
            if not all(map(is_, map(fields.get, names), values)):
                return False
            if len(fields) != len(known) if len(known) > 64 else not known.issuperset(fields):
                return False
        for array, saved in self.arrays:
            if not _same_bits(array, saved):
                return False
        lengths = list(map(len, self.views))
        return lengths == self._lengths and all(map(is_, self._now(), self._recorded))


class ChangeDetector:
    """A detector of changes to a heap, but for the `slots` and `changing` things known to vary.

    A field that is given a value of the type `ours` has not changed.
    """

    def __init__(
        self,
        heap: Heap,
        backup: Backup,
        slots: Collection[Slot],
        changing: Iterable[object],
        ours: type | None = None,
    ) -> None:
        exempt, self._slots, self._ours = set(map(id, changing)), slots, ours
        self._fields = [(space, space.read()) for space in heap.namespaces]
        self._contents = [(c, contents(c)) for c in heap.containers if id(c) not in exempt]
        self._arrays = [pair for pair in backup.arrays if id(pair[0]) not in exempt]
        self._natives, self._calls = backup.natives, 0
        self._regroup()

    def _regroup(self) -> None:
        """Sort all into a small group, compared after each call, and the rest."""
        self._frequent, self._occasional = frequent, occasional = _Group(), _Group()
        varying = {space for space, _ in self._slots}

        def group(size: int) -> _Group:
            chosen = frequent if frequent.size + size <= FREQUENT else occasional
            chosen.size += size
            return chosen

        for space, saved in self._fields:
            if space.is_instance and space not in varying:
                group(len(saved)).views.append(space.fields.values())
            else:
                self._pick(space, frequent if space in varying else group(len(saved) + 8))
        for array, values in self._arrays:
            group(8 + array.nbytes // 256).arrays.append((as_array(array), values))
        for container, items in self._contents:
            group(1 + len(items)).views.extend(_live_views(container))
        occasional.size += sum(2000 + len(saved) // 16 for _, saved in self._natives)
        frequent.record()
        occasional.record()
        self._period = 1 + occasional.size // (FREQUENT // 8)

    def _pick(self, space: Namespace, group: _Group) -> None:
        own = {name for each, name in self._slots if each is space}
        steady = {name: value for name, value in space.read().items() if name not in own}
        group.picked.append((space.fields, [*steady], [*steady.values()], {*space.fields, *own}))

    def changes(self, thorough: bool = False) -> tuple[list[Slot], list[Any]]:
        """Return the fields that have changed, and the containers, arrays and native objects.

        Unless `thorough`, most of a large heap is only compared now and then.
        """
        self._calls += 1
        thorough = thorough or self._calls % self._period == 0
        natives = [n for n, saved in self._natives if signature(n) != saved] if thorough else []
        is_steady = not natives and self._frequent.is_unchanged()
        if is_steady and (not thorough or self._occasional.is_unchanged()):
            return [], []
        slots = [
            (space, name)
            for space, name, _ in _changed_fields(self._fields)
            if (space, name) not in self._slots and type(space.fields.get(name)) is not self._ours
        ]
        things = [each for each, items in self._contents if not _identical(contents(each), items)]
        things += [each for each, saved in self._arrays if not _same_bits(as_array(each), saved)]
        if not (slots or things or natives):  # only names that do not count
            self._regroup()
        return slots, things + natives
