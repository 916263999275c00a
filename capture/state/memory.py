"""Fields that outlive an episode, and are taken to have no effect on play.

Such a field may be set on first use, or hold what the last episode left in it. The search sees it
at one usual value, which is put back after each call. Each other value that a call leaves is noted,
and must be shown to play alike.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.backup import as_array, fill
from ...core.heap import ABSENT, Slot, contents
from ..fields.accumulator import StandIn
from ..fields.field_roles import FieldRole, FieldRoles
from .encoding import are_equal
from .snapshots import Snapshot, Snapshots


class Variant(NamedTuple):
    """A state that play can reach, and its twin, in which the memory is as usual."""

    snapshot: Snapshot
    twin: Snapshot
    t: int
    percept: Any  # None for the state that the environment was given in


class Memory:
    """Some entries of the snapshots, with their usual values.

    Attributes:
        usual: by the entry's index, its encoded value and its live one.
        unchecked: the variants that are yet to be compared with their twins.
        given: the state that the environment was given in, once a search starts from another.
    """

    def __init__(self, roles: FieldRoles, snapshots: Snapshots) -> None:
        self._snapshots, self._things = snapshots, roles.changing
        self.slots: list[Slot] = [
            slot for slot, field in roles.slots.items() if roles.known[field] > FieldRole.UNREAD
        ]
        self.usual: dict[int, tuple[Any, Any]] = {}
        self.unchecked: list[Variant] = []
        self.given: Snapshot | None = None

    def read(self, index: int) -> Any:
        """Return the live value of an entry."""
        if index < len(self.slots):
            space, name = self.slots[index]
            return space.fields.get(name, ABSENT)
        thing = as_array(self._things[index - len(self.slots)])
        return thing.copy() if isinstance(thing, np.ndarray) else contents(thing)

    def put(self, index: int, value: Any) -> None:
        """Give an entry a value that `read` gave."""
        if index < len(self.slots):
            space, name = self.slots[index]
            space.put(name, value)
        elif isinstance(thing := as_array(self._things[index - len(self.slots)]), np.ndarray):
            thing[...] = value
        else:
            fill(thing, value)

    def add(self, indices: list[int]) -> None:
        """Take the present values of these entries for their usual ones."""
        now = self._snapshots.take(0)
        self.usual |= {i: (now[i], self.read(i)) for i in indices}
        self.unchecked = []

    def suppose(self, slot: Slot, value: object) -> None:
        """Take a value for a field's usual one."""
        before = self.read(index := self.slots.index(slot))
        self.put(index, value)
        self.add([index])
        self.put(index, before)

    def adopt_caches(self) -> None:
        """Put its stand-in in the place of each cache that a call has made."""
        for index, (_, usual) in self.usual.items():
            if issubclass(type(usual), StandIn) and usual.adopt(self.read(index)):
                self.put(index, usual)

    def settle(self, t: int, percept: object, is_noted: bool = True) -> Snapshot:
        """Make the memory as usual, and return the state that this gives."""
        left = self._snapshots.take(t)
        unusual = [(i, x) for i, (usual, x) in self.usual.items() if not are_equal(left[i], usual)]
        for index, value in unusual:
            self.put(index, value)
        twin = self._snapshots.take(t) if unusual else left
        if is_noted and twin != left:
            self.unchecked.append(Variant(left, twin, t, percept))
        return twin
