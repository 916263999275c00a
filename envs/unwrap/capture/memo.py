"""Remembering what was found out about an environment, for as long as it is unchanged.

It counts as unchanged if, after one seeded reset, all that it holds and that its code can name is
equal, book-keeping aside. So the episode that it is in makes no difference.
"""

import hashlib
import os
import types
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ....core.heap import Field, Heap, is_plain_data, is_singleton
from ..stack import Stack
from .backup import as_array, pickled
from .driver import Crash, Driver
from .signals import Refusal

Result = TypeVar("Result")
_NEVER_MATTER = {"_cached_spec", "_np_random", "_np_random_seed", "_seeded_by", "_simulator"}


@dataclass(frozen=True, eq=False)
class _Entry:
    question: Hashable
    unused: frozenset[Field]
    fingerprint: list[Any]
    result: Any


_entries: deque[_Entry] = deque(maxlen=6)


class _Same:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: Any) -> bool:
        return type(other) is _Same and other.thing is self.thing


def _describe(heap: Heap, skip: Callable[[Field], bool]) -> list[Any]:
    def token(value: Any) -> Any:
        number = heap.numbers.get(id(value))
        return value if number is None else [number]

    found: list[Any] = [
        each.__code__ if type(each) is types.FunctionType else _Same(each) if is_singleton(each)
        else type(each)
        for each in heap.objects
    ]  # fmt: skip
    for number, held in heap.held.items():
        found += number, held if is_plain_data(held) else list(map(token, held))
    for space in heap.namespaces:
        for name in space.names:
            if name in space.fields and name not in _NEVER_MATTER:
                value = space.fields[name]
                if not skip(Field(space.kind, name)):
                    found += name, token(value)
                elif value is None or type(value) is bool:  # `is` can see these of any field
                    found += name, value
        if "environ" in space.fields or "os" in space.names:
            found.append(dict(os.environ))
    for array in map(as_array, heap.arrays):
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        found += array.dtype, array.shape, hashlib.sha1(data, usedforsecurity=False).digest()  # type: ignore[arg-type]
    return found + [pickled(each) or _Same(each) for each in heap.natives]


def _fingerprints(stack: Stack, options: Any, skips: set[frozenset[Field]]) -> dict[Any, Any]:
    """For each set of fields to leave out. There is none if `reset` fails."""
    driver, found = Driver(stack, with_masks=False), {}
    with driver.playing(lambda: 1_234_567_891):  # one seed, however many generators it has by now
        try:
            driver.reset()
        except (Crash, Refusal):
            return {}
        for unused in skips:

            def skip(field: Field, unused: frozenset[Field] = unused) -> bool:
                return field in unused or field.name in _NEVER_MATTER

            found[unused] = _describe(Heap([*stack.layers, options], skip), skip)
    return found


def remembered(
    stack: Stack, question: Hashable, options: Any, answer: Callable[[], tuple[Result, set[Field]]]
) -> Result:
    """`answer` also gives the fields whose values had no effect on it."""
    question = question, *map(type, stack.layers)
    alike = [entry for entry in _entries if entry.question == question]
    prints = _fingerprints(stack, options, {entry.unused for entry in alike}) if alike else {}
    for entry in alike:
        if prints.get(entry.unused) == entry.fingerprint:
            _entries.remove(entry)
            _entries.append(entry)
            return entry.result
    result, fields = answer()
    unused = frozenset(fields)
    prints = prints if unused in prints else _fingerprints(stack, options, {unused})
    if prints:
        _entries.append(_Entry(question, unused, prints[unused], result))
    return result
