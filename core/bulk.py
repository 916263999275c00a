"""The many small containers in a heap's large tables of plain data, watched and saved as one.

A table such as Gymnasium's `P` has a list for each state and action. To look at each of them, every
time that a search begins again, would take longer than the search.
"""

import copy
from itertools import chain
from operator import is_
from typing import Any

from .backup import are_identical, fill
from .heap import Heap, contents, is_plain_data

LONG = 400  # items of a container that counts as a table


def _is_table(container: Any) -> bool:
    return isinstance(container, list | dict) and len(container) > LONG


def _plain_containers(heap: Heap) -> set[int]:
    """Return the ids of the containers that hold nothing but plain data, to any depth."""
    plain: set[int] = set()
    for number in reversed(heap.held):  # most come after all that hold them
        thing, held = heap.objects[number], heap.held[number]
        if type(thing) in (list, dict) and (
            is_plain_data(held) or all(id(x) in plain or id(x) not in heap.numbers for x in held)
        ):
            plain.add(id(thing))
    return plain


class Bulk:
    """The containers of plain data that lie only within a heap's tables, and what they now hold.

    Attributes:
        rest: the heap, but that its `objects` and `containers` leave these out.
        size: the number of their items.
    """

    def __init__(self, heap: Heap, is_wanted: bool = True) -> None:
        tables = [each for each in heap.containers if is_wanted and _is_table(each)]
        ids = heap.held_only_by(tables).difference(map(id, tables))
        ids &= _plain_containers(heap) if ids else set()
        self.rest = copy.copy(heap)
        self.rest.objects = [each for each in heap.objects if id(each) not in ids]
        self.rest.containers = [each for each in heap.containers if id(each) not in ids]
        self._saved = [(each, contents(each)) for each in heap.containers if id(each) in ids]
        self._views: list[Any] = [each for each, _ in self._saved]
        self._views += [each.values() for each in self._views if type(each) is dict]
        self._lengths, self._items = [*map(len, self._views)], [*chain.from_iterable(self._views)]
        self.size = len(self._items)

    def is_unchanged(self) -> bool:
        """Return whether each holds the very things that it did. Both passes run in C."""
        return [*map(len, self._views)] == self._lengths and all(
            map(is_, chain.from_iterable(self._views), self._items)
        )

    def restore(self) -> None:
        """Undo every change."""
        for container, items in () if self.is_unchanged() else self._saved:
            if not are_identical(contents(container), items):
                fill(container, items)
