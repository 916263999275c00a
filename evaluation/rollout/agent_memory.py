"""What a user's agent keeps from one call to the next.

Our checks ask it questions that no episode would. They must not stay in its memory when it plays.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any

from ...capture.chance.signals import Restart, heeding
from ...capture.state.accumulator import Accumulator
from ...capture.state.backup import Backup, Watch, as_array
from ...capture.state.field_roles import FieldRole, FieldRoles
from ...core.heap import ABSENT, Field
from ...policies.audit import heap_of

MAX_BYTES = 2**28  # of the arrays that are copied, the smallest first


def _affordable(arrays: list[Any]) -> list[Any]:
    listed = []
    for each in arrays:
        with suppress(TypeError, RuntimeError):  # a tensor that NumPy cannot hold
            listed.append((as_array(each).nbytes, each))
    listed.sort(key=lambda pair: pair[0])
    totals = accumulate(size for size, _ in listed)
    return [each for (_, each), total in zip(listed, totals, strict=True) if total <= MAX_BYTES]


class AgentMemory:
    """An agent's fields, containers, arrays and tensors, as they are now."""

    def __init__(self, agent: Any) -> None:
        self._heap = heap = heap_of(agent)
        heap.arrays = _affordable(heap.arrays)
        self._backup = Backup(heap)

    def restore(self) -> None:
        self._backup.restore()

    def is_read_back(self, ask: Callable[[], Any], ask_widely: Callable[[], Any]) -> bool:
        """Whether `ask_widely` reads anything that `ask` writes. A log is only added to."""
        heap, levels = self._heap, FieldRoles(self._heap)
        watch = Watch(heap, self._backup, (), ())
        ask()
        slots, things = watch.changes(thorough=True)
        holders = [heap.holders(each) for each in things]
        written = {(s, name): s.fields.get(name, ABSENT) for s, name in chain(slots, *holders)}
        try:
            for space, name in written:
                levels.known[field := Field(space.kind, name)] = FieldRole.ADDED_TO
                space.put(name, Accumulator(levels, frozenset([field]), has_items=False))
            if written:
                heeding(ask_widely)
        except Restart:
            return True
        finally:
            for (space, name), value in written.items():
                space.put(name, value)
        return not all(holders)  # what no field holds, such as a default argument, may be read
