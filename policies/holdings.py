"""What someone's policy holds at one moment: to see whether a call changes it, and to go back."""

from collections import deque
from typing import Any

import numpy as np

from ..core.heap import ABSENT, Field, Heap, contents, is_library

LARGEST = 4096  # numbers in an array whose contents are kept


def _is_hook(field: Field) -> bool:
    return field.name.startswith("_") and "_hooks" in field.name


def heap_of(source: Any) -> Heap:
    return Heap([source], _is_hook)


def _numbers(array: Any) -> Any:
    return array.copy() if isinstance(array, np.ndarray) else array.clone()


def _is_small(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.size <= LARGEST and array.flags.writeable
    return not (array.requires_grad or array.is_sparse) and array.numel() <= LARGEST


def _are_same(these: list[Any], those: list[Any]) -> bool:
    return list(map(id, these)) == list(map(id, those))


def _are_equal(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a != a)).all())


class Holdings:
    """Users' own fields, and the contents of containers and of small arrays."""

    def __init__(self, heap: Heap) -> None:
        kinds = ((each, getattr(each.kind, "__module__", "")) for each in heap.namespaces)
        self._fields = [(each, each.read()) for each, module in kinds if not is_library(module)]
        listed = (each for each in heap.containers if isinstance(each, list | dict | set | deque))
        self._containers = [(each, contents(each)) for each in listed if not _is_guarded(each)]
        self._arrays = [(each, _numbers(each)) for each in heap.arrays if _is_small(each)]

    def _changes(self) -> tuple[list[Any], list[Any], list[Any]]:
        fields = [
            (space, name, was.get(name, ABSENT))
            for space, was in self._fields
            for now in [space.read()]
            for name in now.keys() | was.keys()
            if now.get(name, ABSENT) is not was.get(name, ABSENT)
        ]
        containers = [
            pair for pair in self._containers if not _are_same(contents(pair[0]), pair[1])
        ]
        return fields, containers, [pair for pair in self._arrays if not _are_equal(*pair)]

    def have_changed(self) -> bool:
        return any(self._changes())

    def restore(self) -> None:
        fields, containers, arrays = self._changes()
        for space, name, was in fields:
            space.put(name, was)
        for container, items in containers:
            container.clear()
            if isinstance(container, dict):
                half = len(items) // 2
                for key, value in zip(items[:half], items[half:], strict=True):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(items)
        for array, was in arrays:
            array[...] = was


def _is_guarded(container: Any) -> bool:
    """Whether it is of a class that may keep more than its items, or refuse to be written."""
    return type(container).__module__ not in ("builtins", "collections")
