"""Remembering what was found out about an environment, for as long as it is unchanged.

It counts as unchanged if all of these hold, so the episode that it is in makes no difference:

- after one seeded reset, all that it holds and that its code can name is equal, book-keeping aside;
- the files, environment variables, libraries' fields and cached results that it used are the same;
- it then plays a few steps alike.

Where one of them cannot be told, as with a database or a socket, nothing is remembered.
"""

import random
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym

from ...core.actions import why_not_listed
from ...core.heap import Field, Heap
from ...envs.single import SEEDED_BY_FIELD, SIMULATOR_FIELD, GameEnv
from ..chance.signals import Refusal
from ..state.external import ExternalReads
from ..state.field_roles import Unread
from ..state.fingerprint import CachedResults, Opaque, fingerprint
from ..wrappers.stack import Stack
from .driver import Crash, Driver
from .reset_options import reset_options

Result = TypeVar("Result")
STEPS = 32
# By class, the fields that only hold random numbers or the episode, or are worked out again.
_NEVER_MATTER: dict[type, tuple[str, ...]] = {
    gym.Env: ("_np_random", "_np_random_seed", "_cached_spec"),
    gym.Space: ("_np_random",),
    GameEnv: (SEEDED_BY_FIELD, SIMULATOR_FIELD),
}


def _never_matters(field: Field) -> bool:
    kinds = (kind for kind, names in _NEVER_MATTER.items() if field.name in names)
    return isinstance(field.kind, type) and issubclass(field.kind, tuple(kinds))


class _BookKeeping(NamedTuple):
    """The fields whose values had no effect on an answer."""

    unused: frozenset[Field]
    unread: frozenset[Field]  # those of them that were not even tested with `is`

    def heap(self, stack: Stack, key: object) -> Heap:
        """Return all that the environment and its key hold, but for these fields."""
        roots = [*stack.layers, key, reset_options()]
        return Heap(roots, lambda each: each in self.unused or _never_matters(each))

    def fingerprint(self, heap: Heap) -> list[Any]:
        return fingerprint(heap, lambda each: each in self.unread or _never_matters(each))


@dataclass(frozen=True, eq=False)
class _Entry:
    """A remembered result, and all that must be unchanged for it to be used again."""

    question: Hashable
    book_keeping: _BookKeeping
    fingerprint: list[Any]
    external: ExternalReads
    caches: list[CachedResults]
    played: list[object]
    result: Any


_entries: deque[_Entry] = deque(maxlen=6)


def _some_steps(driver: Driver) -> list[Any]:
    """Return what a little play shows, for a change that lies outside the heap."""
    played: list[Any] = []
    if not why_not_listed(driver.action_space):
        with suppress(Crash, Refusal):
            for action in random.Random(0).choices(driver.actions(), k=STEPS):
                played.append(driver.step(action()))
                if played[-1][0].ending:
                    played.append(driver.reset())
    return played


@contextmanager
def _after_reset(stack: Stack) -> Iterator[Driver | None]:
    """Yield a driver of the environment after one seeded reset, or None if that fails."""
    driver = Driver(stack, with_masks=False)
    with driver.playing(lambda: 1_234_567_891):  # one seed, however many generators it has by now
        try:
            driver.reset()
        except (Crash, Refusal):
            yield None
        else:
            yield driver


def _find(stack: Stack, key: object, question: Hashable) -> _Entry | None:
    entries = [
        entry
        for entry in _entries
        if entry.question == question and entry.external.is_unchanged()
        if all(cache.is_unchanged() for cache in entry.caches)
    ]
    if not entries:
        return None
    with _after_reset(stack) as driver:
        if driver is None:
            return None
        kinds = {entry.book_keeping for entry in entries}
        now = {each: each.fingerprint(each.heap(stack, key)) for each in kinds}
        equal = [entry for entry in entries if now[entry.book_keeping] == entry.fingerprint]
        played = _some_steps(driver) if equal else None
        return next((entry for entry in equal if entry.played == played), None)


def remembered(
    stack: Stack, question: Hashable, key: object, answer: Callable[[], tuple[Result, set[Field]]]
) -> Result:
    """Return the very object that `answer` gave before if nothing has changed, or else ask it.

    Args:
        stack: the environment.
        question: tells apart the things that are asked of one environment.
        key: the user's function, if any, which must be unchanged too.
        answer: gives the result, and the fields whose values had no effect on it.
    """
    question = question, *map(type, stack.layers)
    with suppress(Opaque):
        if entry := _find(stack, key, question):
            _entries.remove(entry)
            _entries.append(entry)
            return entry.result
    external = ExternalReads()
    with external.watching():
        result, fields = answer()
    unread = frozenset(each for each in fields if type(each) is Unread)
    book_keeping = _BookKeeping(frozenset(fields), unread)
    with suppress(Opaque):
        with _after_reset(stack) as driver:
            if driver is None:
                return result
            heap = book_keeping.heap(stack, key)
            held, played = book_keeping.fingerprint(heap), _some_steps(driver)
        external.note_what_is_named(heap)
        caches = CachedResults.in_heap(heap)
        _entries.append(_Entry(question, book_keeping, held, external, caches, played, result))
    return result
