"""Remembering what was found out about an environment, for as long as it is unchanged.

It counts as unchanged if, after one seeded reset, all that it holds and that its code can name is
equal, book-keeping aside, and it then plays a few steps alike. So the episode that it is in makes
no difference.
"""

import hashlib
import os
import random
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from ....core.heap import Field, Heap, is_plain_data, is_singleton
from ..stack import Stack
from .backup import as_array, signature
from .driver import Crash, Driver
from .signals import Refusal

Result = TypeVar("Result")
STEPS = 32
_NEVER_MATTER = {"_cached_spec", "_np_random", "_np_random_seed", "_seeded_by", "_simulator"}


@dataclass(frozen=True, eq=False)
class _Entry:
    question: Hashable
    unused: frozenset[Field]
    holds: list[Any]
    played: list[Any]
    result: Any


_entries: deque[_Entry] = deque(maxlen=6)


class _Same:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: Any) -> bool:
        return type(other) is _Same and other.thing is self.thing


def _describe(stack: Stack, key: Any, unused: frozenset[Field]) -> list[Any]:
    def skip(field: Field) -> bool:
        return field in unused or field.name in _NEVER_MATTER

    heap = Heap([*stack.layers, key], skip)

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
    return found + [signature(each) or _Same(each) for each in heap.natives]


def _some_steps(driver: Driver) -> list[Any]:
    """What a little play shows, for a change that lies outside the heap, as in a file."""
    played: list[Any] = []
    if isinstance(driver.action_space, spaces.Discrete | spaces.MultiDiscrete):
        with suppress(Crash, Refusal):
            for action in random.Random(0).choices(driver.actions(), k=STEPS):
                played.append(driver.step(action()))
                if played[-1][0].ending:
                    played.append(driver.reset())
    return played


@contextmanager
def _after_reset(stack: Stack) -> Iterator[Driver | None]:
    """None if `reset` fails."""
    driver = Driver(stack, with_masks=False)
    with driver.playing(lambda: 1_234_567_891):  # one seed, however many generators it has by now
        try:
            driver.reset()
        except (Crash, Refusal):
            yield None
        else:
            yield driver


def _find(stack: Stack, key: Any, entries: list[_Entry]) -> _Entry | None:
    with _after_reset(stack) as driver:
        if driver is None:
            return None
        holds = {unused: _describe(stack, key, unused) for unused in {e.unused for e in entries}}
        equal = [entry for entry in entries if holds[entry.unused] == entry.holds]
        played = _some_steps(driver) if equal else None
        return next((entry for entry in equal if entry.played == played), None)


def remembered(
    stack: Stack, question: Hashable, key: Any, answer: Callable[[], tuple[Result, set[Field]]]
) -> Result:
    """`answer` also gives the fields whose values had no effect on it. `key` is the user's."""
    question = question, *map(type, stack.layers)
    alike = [entry for entry in _entries if entry.question == question]
    if alike and (entry := _find(stack, key, alike)):
        _entries.remove(entry)
        _entries.append(entry)
        return entry.result
    result, fields = answer()
    with _after_reset(stack) as driver:
        if driver is not None:
            unused = frozenset(fields)
            holds = _describe(stack, key, unused)
            _entries.append(_Entry(question, unused, holds, _some_steps(driver), result))
    return result
