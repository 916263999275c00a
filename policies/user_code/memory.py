"""What a user's policy keeps from one call to the next, and whether its answers can depend on that.

A memory may first show after any number of calls, so no length of play rules one out. But a cache,
or what is set up on a first call, stays as it is when the same questions are asked again. What
goes on changing is a log or a memory, and only a memory is read.
"""

import io
import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from itertools import accumulate
from operator import is_not
from typing import Any, NamedTuple, TypeAlias

from ...core.backup import Backup, as_array, pickled
from ...core.changes import ChangeDetector
from ...core.heap import ABSENT, Field, Heap, Namespace, cache_entries, contents, is_users_cache
from .write_only import Read, WriteOnly

MAX_BYTES = 2**28  # of the arrays that are copied, the smallest first
WATCHED = 1_000  # calls after each of which a write is looked for, since the next may undo it
COMPARED = 100_000  # items in all, between the calls of one pass
Ask: TypeAlias = Callable[[], object]


def _is_torchs_own(field: Field) -> bool:
    return field.name.startswith("_") and ("_hooks" in field.name or field.name == "_cached_x_y")


def heap_of(source: object) -> Heap:
    """Return all that a policy holds, among which are its generators and its cached results."""
    heap = Heap([source], _is_torchs_own)
    caches = filter(is_users_cache, heap.objects)
    results = tuple(result for each in caches for _, result in cache_entries(each))
    return Heap([source, results], _is_torchs_own) if results else heap


def _affordable(arrays: list[object]) -> list[object]:
    """Return the smallest of these arrays and tensors, as many as fit into `MAX_BYTES`."""
    listed = []
    for each in arrays:
        with suppress(TypeError, RuntimeError):  # a tensor that NumPy cannot hold
            listed.append((as_array(each).nbytes, each))
    listed.sort(key=lambda pair: pair[0])
    totals = accumulate(size for size, _ in listed)
    return [each for (_, each), total in zip(listed, totals, strict=True) if total <= MAX_BYTES]


def _is_hideable(thing: object) -> bool:
    """Return False for a file, which takes a log, and a generator, whose draws are followed."""
    generator = getattr(sys.modules.get("torch"), "Generator", ())
    return not isinstance(thing, (io.IOBase, generator))


def _are_equal(a: object, b: object) -> bool:
    with suppress(TypeError, RuntimeError):
        return a is b or pickled(as_array(a)) == (pickled(as_array(b)) or False)
    return False


class _Place(NamedTuple):
    """A field of a namespace, or an item of a container."""

    holder: Any
    key: Any

    def hide(self, name: str, reads: list[str]) -> None:
        """Put a `WriteOnly` in place of what is there, unless it is an item that has gone."""
        holder, key = self
        if type(holder) is Namespace:
            holder.put(key, WriteOnly(holder.fields.get(key), name, reads))
        elif key in (holder if isinstance(holder, dict) else range(len(holder))):
            holder[key] = WriteOnly(holder[key], name, reads)


class Memory:
    """A snapshot of a policy's fields, containers, arrays and tensors."""

    def __init__(self, source: object) -> None:
        self._heap = heap_of(source)
        self._heap.arrays = _affordable(self._heap.arrays)
        self._backup = Backup(self._heap)
        self._detector = ChangeDetector(self._heap, self._backup, (), ())
        self._calls, self._was_written = 0, False
        # An iterator need not show that it has advanced.
        iterators = (each for each in self._heap.natives if isinstance(each, Iterator))
        self._iterators = list(filter(_is_hideable, iterators))

    def restore(self) -> None:
        """Put the policy back as it was."""
        self._backup.restore()

    def watch(self) -> None:
        """Look quickly whether the latest call has written anything."""
        self._calls += 1
        if self._calls <= WATCHED and not self._was_written:
            self._was_written = any(self._detector.changes())

    def may_have_changed(self) -> bool:
        """Return False if the policy has written nothing since the snapshot."""
        is_opaque = self._iterators or any(map(is_users_cache, self._heap.objects))
        return bool(self._was_written or is_opaque or any(self._detector.changes(thorough=True)))

    def read_back(self, asks: Sequence[Ask]) -> str | None:
        """Return the name of anything, even a cache, that has changed and that `asks` read."""
        slots, things = self._detector.changes(thorough=True)
        return self._first_read([_Place(*each) for each in slots], things, asks)

    def remembered(self, asks: Sequence[Ask]) -> str | None:
        """Return the name of a memory: something that `asks` go on changing, and also read.

        The snapshot must be from just after the same calls, so that caches hold all their answers.
        """
        size = len(self._heap.objects) + sum(len(items) for _, items in self._backup.contents)
        every, places = 1 + len(asks) * size // COMPARED, dict[object, _Place]()
        for left, ask in zip(reversed(range(len(asks))), asks, strict=True):
            ask()
            if left % every == 0:
                places |= {(id(each.holder), each.key): each for each in self._rewritten()}
        before = {id(each): items for each, items in self._backup.contents}
        _, changed = self._detector.changes(thorough=True)
        things = [each for each in changed if not _has_settled(each, before.get(id(each)))]
        whole = set(map(id, things))
        items = [each for each in places.values() if id(each.holder) not in whole]
        return self._first_read(items, things, asks)

    def _rewritten(self) -> Iterator[_Place]:
        """Yield the fields and items that hold another value than in the snapshot."""
        for space, name, old in self._backup.changed_fields():
            if not _are_equal(old, space.fields.get(name, ABSENT)):
                yield _Place(space, name)
        for holder, items in self._backup.contents:
            if isinstance(holder, dict):
                olds = zip(items, items[len(items) // 2 :])  # noqa: B905 - keys, then values
                found = [(key, old, holder[key]) for key, old in olds if key in holder]
            elif isinstance(holder, list | deque) and len(holder) == len(items):
                found = list(zip(range(len(items)), items, holder, strict=True))
            else:
                continue
            yield from (_Place(holder, k) for k, old, new in found if not _are_equal(old, new))

    def _name(self, holder: Any, key: object = None) -> str:
        """Return the name of a field, or of the one that holds an object."""
        slots = [(holder, key)] if type(holder) is Namespace else self._heap.holders(holder)
        return f"`{slots[0][1]}`" if slots else f"a `{type(holder).__name__}` that it holds"

    def _first_read(
        self, places: list[_Place], things: Iterable[object], asks: Sequence[Ask]
    ) -> str | None:
        """Make the calls with a `WriteOnly` in each place and for each thing, and then undo them.

        A call may read what it has itself just written, so the places are filled before each.
        """
        real = {id(each): each for each in (*filter(_is_hideable, things), *self._iterators)}
        places = [each for each in places if not _is_skipped(each)]
        names = [*(self._name(*each) for each in places), *map(self._name, real.values())]
        if not names:
            return None
        reads, every = list[str](), 1 + len(asks) * len(places) // COMPARED
        hidden = {key: WriteOnly(each, self._name(each), reads) for key, each in real.items()}
        try:
            with ExitStack() as stack:
                stack.callback(self._backup.restore, iterators=False)
                stack.callback(self._heap.replace_everywhere, real)
                stack.callback(logging.disable, logging.root.manager.disable)
                logging.disable()
                stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
                if not self._heap.replace_everywhere(hidden):
                    raise Read
                for i, ask in enumerate(asks):
                    for place, name in zip(places if i % every == 0 else (), names):  # noqa: B905
                        place.hide(name, reads)
                    ask()
        except (Read, Exception):  # compiled code rejects a stand-in, which it would have read
            reads.append(" or ".join(list(dict.fromkeys(names))[:4]))
        return reads[0] if reads else None


def _is_skipped(place: _Place) -> bool:
    holder, key = place
    return type(holder) is Namespace and _is_torchs_own(Field(holder.kind, key))


def _has_settled(thing: Any, before: list[Any] | None) -> bool:
    """Return whether a container is as the same calls left it before, or is a cache that evicts.

    Such a one is no log. It stays in place, and only its items that were rewritten are hidden.
    """
    if before is None:  # an array or a native object, whose very contents have been compared
        return False
    if isinstance(thing, dict):
        keys = before[: len(before) // 2]
        return len(thing) == len(keys) or any(map(is_not, keys, thing))
    now = contents(thing)
    return len(now) == len(before) and all(map(_are_equal, before, now))
