"""Noticing quickly when any of a heap has changed."""

from collections.abc import Collection, Iterable
from itertools import chain
from operator import getitem, is_
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Array
from .backup import Backup, are_identical, as_array, changed_fields, same_bits, signature
from .heap import Heap, Namespace, Slot, contents

FREQUENT = 400  # items of data that are compared after every call; the rest, now and then
SMALL = 2**14  # bytes; for an array up to this size, a second copy is kept to compare quickly
LARGE = 2**20  # bytes; a larger array is compared after calls 1, 4, 16 and so on, and then seldom


def _live_views(container: Any) -> list[Any]:
    """Return collections that between them always hold the container's present items."""
    if isinstance(container, np.ndarray):
        array = np.atleast_1d(np.asarray(container))
        return [array[row] for row in np.ndindex(array.shape[:-1])]
    return [container, container.values()] if isinstance(container, dict) else [container]


def _is_code(name: str, value: object) -> bool:
    is_pythons = name in ("__file__", "__cached__", "__name__", "__package__")
    return is_pythons or callable(value) or type(value) in (ModuleType, property, classmethod)


def _is_small(array: Array) -> bool:
    is_plain = type(array) is np.ndarray and array.dtype.kind in "biuf"
    return is_plain and array.flags.c_contiguous and array.nbytes <= SMALL


class _Group:
    """Things that should stay as they are, held so that one pass in C can tell if they have."""

    def __init__(self) -> None:
        self.views: list[Any] = []
        self._owners: list[Any] = []  # of single fields, with their names and values
        self._names: list[str] = []
        self._values: list[Any] = []
        self.closed: list[tuple[Any, set[str]]] = []  # fields, and the names that they may have
        self.arrays: list[tuple[Array, Array]] = []
        self.size = 0

    def pick(self, fields: Any, steady: dict[str, Any]) -> None:
        """Watch some of the fields of a namespace."""
        self._owners += [fields] * len(steady)
        self._names += steady
        self._values += steady.values()

    def record(self) -> None:
        """Note how the views and the small arrays are now."""
        self._recorded = list(chain.from_iterable(self.views))
        self._lengths = list(map(len, self.views))
        self._small = [(saved.tobytes(), a.data) for a, saved in self.arrays if _is_small(a)]
        self._others = [pair for pair in self.arrays if not _is_small(pair[0])]

    def is_unchanged(self) -> bool:
        try:
            if not all(map(is_, map(getitem, self._owners, self._names), self._values)):
                return False
        except KeyError:
            return False
        for fields, known in self.closed:
            if len(fields) != len(known) if len(known) > 64 else not known.issuperset(fields):
                return False
        for bits, memory in self._small:
            if not bits.startswith(memory):  # which compares in place
                return False
        for array, saved in self._others:
            if not same_bits(array, saved):
                return False
        views = self.views
        return not views or (
            list(map(len, views)) == self._lengths
            and all(map(is_, chain.from_iterable(views), self._recorded))
        )


class ChangeDetector:
    """A detector of changes to a heap, but for the `slots` and `changing` things known to vary.

    A field that is given a value of the type `ours` has not changed. What lies only in the `quiet`
    objects, or in long containers, is compared now and then.
    """

    def __init__(
        self,
        heap: Heap,
        backup: Backup,
        slots: Collection[Slot],
        changing: Iterable[object],
        ours: type | None = None,
        quiet: Iterable[object] = (),
    ) -> None:
        exempt, self._slots, self._ours = set(map(id, changing)), slots, ours
        self._fields = [(space, space.read()) for space in heap.namespaces]
        self._contents = [(c, contents(c)) for c in heap.containers if id(c) not in exempt]
        self._arrays = [pair for pair in backup.arrays if id(pair[0]) not in exempt]
        self._natives, self._calls = backup.natives, 0
        long = [each for each, items in self._contents if len(items) > FREQUENT]
        self._quiet = heap.held_only_by([*quiet, *long])
        self._regroup()

    def _regroup(self) -> None:
        """Sort all into a small group, compared after each call, the large arrays, and the rest."""
        self._frequent, self._occasional, self._large = _Group(), _Group(), _Group()
        varying = {space for space, _ in self._slots}
        for space, saved in self._fields:
            if space.is_instance and space not in varying:
                self._group(space.owner, len(saved)).views.append(space.fields.values())
            else:
                self._pick(space, space in varying)
        for array, values in self._arrays:
            is_large = array.nbytes > LARGE
            group = self._large if is_large else self._group(array, 8 + array.nbytes // 256)
            group.arrays.append((as_array(array), values))
            group.size += is_large * array.nbytes // 1024
        for container, items in self._contents:
            self._group(container, 1 + len(items)).views.extend(_live_views(container))
        self._occasional.size += sum(2000 + len(saved) // 16 for _, saved in self._natives)
        for group in (self._frequent, self._occasional, self._large):
            group.record()
        self._period, self._large_at = 1 + self._occasional.size // (FREQUENT // 16), 1

    def _group(self, owner: object, size: int) -> _Group:
        fits = self._frequent.size + size <= FREQUENT and id(owner) not in self._quiet
        chosen = self._frequent if fits else self._occasional
        chosen.size += size
        return chosen

    def _pick(self, space: Namespace, varies: bool) -> None:
        """Watch the fields of a class, a module, a closure, or an instance of which some vary."""
        own = {name for each, name in self._slots if each is space} if varies else set()
        steady = {name: value for name, value in space.read().items() if name not in own}
        is_shared = not isinstance(space.kind, type)
        code = {name: each for name, each in steady.items() if is_shared and _is_code(name, each)}
        data = {name: value for name, value in steady.items() if name not in code}
        is_busy = varies and id(space.owner) not in self._quiet
        group = self._frequent if is_busy else self._group(space.owner, len(data))
        group.pick(space.fields, data)
        self._occasional.pick(space.fields, code)
        # A new name in a class or a module stays until it is noticed, since nothing puts it back.
        names = space.fields, {*space.fields, *own}
        (self._occasional if is_shared else group).closed.append(names)
        self._occasional.size += len(code) + 40

    def changes(self, thorough: bool = False) -> tuple[list[Slot], list[Any]]:
        """Return the fields that have changed, and the containers, arrays and native objects.

        Unless `thorough`, most of a large heap is only compared now and then.
        """
        self._calls = calls = self._calls + 1
        is_steady = self._frequent.is_unchanged()
        natives: list[Any] = []
        if thorough or calls % self._period == 0:
            natives = [n for n, saved in self._natives if signature(n) != saved]
            is_steady = is_steady and not natives and self._occasional.is_unchanged()
        if thorough or calls >= self._large_at:
            self._large_at = calls + min(3 * calls, self._large.size or calls)
            is_steady = is_steady and self._large.is_unchanged()
        if is_steady:
            return [], []
        slots = [
            (space, name)
            for space, name, _ in changed_fields(self._fields)
            if (space, name) not in self._slots and type(space.fields.get(name)) is not self._ours
        ]
        things = [
            each for each, items in self._contents if not are_identical(contents(each), items)
        ]
        things += [each for each, saved in self._arrays if not same_bits(as_array(each), saved)]
        if not (slots or things or natives):  # only names that do not count
            self._regroup()
        return slots, things + natives
