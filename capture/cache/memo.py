"""Remembering what was found out about an environment, for as long as it is unchanged.

It counts as unchanged if all of these hold, so the episode that it is in makes no difference:

- after one seeded reset, all that it holds and that its code can name is equal, book-keeping aside;
- the files, environment variables, libraries' fields and cached results that it used are the same;
- it then plays a few steps alike.

Where one of them cannot be told, as with a database or a socket, nothing is remembered.
"""

from collections import deque
from collections.abc import Callable, Hashable, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from ...core.heap import Field
from ...core.undo import leaves_no_change
from ..fields.field_roles import Filled
from ..wrappers.stack import Stack
from .external import ExternalReads
from .fingerprint import CachedResults, Fingerprint, Opaque
from .inspection import BookKeeping, Inspection

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class _Entry:
    """A remembered result, and all that must be unchanged for it to be used again."""

    question: Hashable
    book_keeping: BookKeeping
    fingerprint: Fingerprint
    external: ExternalReads
    caches: list[CachedResults]
    played: list[object]
    result: Any
    filled: list[Filled]  # the fields that hold caches, which play may go on filling

    def holds_for(self, inspection: Inspection) -> bool:
        """Return whether the environment is now as it was."""
        with suppress(Opaque):
            for field in self.filled:
                spaces = [each for each in inspection.heap.namespaces if each.kind == field.kind]
                if not all(field.admits(each.fields.get(field.name)) for each in spaces):
                    return False
            if self.external.is_unchanged() and all(each.is_unchanged() for each in self.caches):
                now = inspection.sight(self.book_keeping, self.fingerprint)
                return now.fingerprint == self.fingerprint and now.played == self.played
        return False


_entries: deque[_Entry] = deque(maxlen=6)


@leaves_no_change
def recalled(
    inspection: Inspection, question: Hashable, answer: Callable[[], tuple[Result, Set[Field]]]
) -> Result:
    """Return what `remembered` does, for an `answer` that has `inspection` watch what it reads."""
    question = question, *map(type, inspection.stack.layers)
    for entry in list(_entries):
        if entry.question == question and entry.holds_for(inspection):
            with suppress(ValueError):  # another thread has had it dropped
                _entries.remove(entry)
            _entries.append(entry)
            return entry.result
    result, fields = answer()
    book_keeping, external = BookKeeping.of(frozenset(fields)), inspection.external
    with suppress(Opaque):
        heap, held, played = sight = inspection.sight(book_keeping)
        inspection.note_what_is_named(sight)
        caches = CachedResults.in_heap(heap)
        filled = [each for each in fields if isinstance(each, Filled)]
        entry = _Entry(question, book_keeping, held, external, caches, played, result, filled)
        _entries.append(entry)
    return result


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
    inspection = Inspection(stack, key)

    def watched() -> tuple[Result, set[Field]]:
        with inspection.working():
            return answer()

    return recalled(inspection, question, watched)
