"""Encoding the fields that are less than state: totals, histories and step counters."""

import types
from collections import deque
from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from ...core.heap import ABSENT, ATOMS, Field, Heap, contents, is_singleton
from ..continuous.real import Real
from ..decks.cards import known_value
from ..decks.deck_types import DeckDeque, DeckList
from ..fields.accumulator import Accumulator, has_clashing_names
from ..fields.counters import Counter, Formula, ValueNeeded
from ..fields.field_roles import FieldRole, FieldRoles
from ..generators.sources import ListingSources
from .encoder import Encoder
from .encoding import NUMBERS, Decoder, Samples, forget

_HISTORIES = (list, deque, dict, set, np.ndarray)
_COPIED = (*_HISTORIES, *NUMBERS, tuple, str)
_LENGTH, _COUNTS_UP = FieldRole.LENGTH, FieldRole.COUNTS_UP  # an enum's attributes are slow


class FieldEncoder(Encoder):
    """The encoder of fields in any role. Those in `real` are restored to some real value.

    Attributes:
        decoder: the one that last restored a snapshot.
        totals: a real value that each total has had.
        samples: the same for the fields in `real`.
        hidden: the snapshot's real histories and their items, each with whether it is a history.
    """

    decoder: Decoder

    def __init__(
        self, heap: Heap, roles: FieldRoles, sources: ListingSources, seeded: bool, real: Set[Field]
    ) -> None:
        super().__init__(heap, roles, sources, seeded)
        self._real = real
        self.totals: Samples = {}
        self.samples: Samples = {}
        self.hidden: list[tuple[Field, Any, bool]] = []
        self.decoder = Decoder(self.known, roles, 0, {})

    def non_state(self, field: Field, role: FieldRole, value: Any) -> Any:
        """Encode a field that is less than state, or promote it."""
        if self.decks:
            value = known_value(value)
        kind = type(value)
        if role >= _COUNTS_UP:
            return self._counter(field, 1 if role is _COUNTS_UP else -1, value)
        if self._real and field in self._real and kind is not bool and issubclass(kind, _COPIED):
            length = len(value) if role is FieldRole.LENGTH else None
            self.samples[field, length] = value
            return Decoder.accumulator, field, False, length
        if role is _LENGTH:
            if kind in (list, deque, DeckList, DeckDeque):
                self.hidden.append((field, value, True))
                return Decoder.accumulator, field, False, len(value), getattr(value, "maxlen", None)
            if kind is Accumulator and value.length is not None:
                return Decoder.accumulator, field, False, value.length, value.capacity
            if value is not None and value is not ABSENT:
                self._roles.promote([field], FieldRole.COUNTS_UP)
        if kind is Accumulator:
            if value.hidden_fields != {field} and not value.has_items:  # two names for one history
                value.promote_fields()
            has_items = value.has_items and field not in self._roles.unindexable
            return Decoder.accumulator, field, has_items
        if value is None or value is ABSENT or kind in (bool, np.bool_):
            return self.encode(value)
        if self.decoder.with_totals:  # this snapshot is only compared, by `fits`
            return Decoder.accumulator, field, False
        if kind is types.BuiltinMethodType and value.__name__ == "append":
            self.hidden.append((field, value.__self__, True))
            return (Decoder.recorder,)
        if value is forget:
            return (Decoder.recorder,)
        if kind in (Counter, Formula, Real) or issubclass(kind, (*NUMBERS, str)):
            if not is_singleton(value):
                if kind not in (Counter, Formula, Real):
                    self.totals[field, None] = value
                return Decoder.accumulator, field, field not in self._roles.unindexable
        elif issubclass(kind, (*_HISTORIES, tuple, Iterator)) and not has_clashing_names(value):
            return Decoder.accumulator, field, self._hide(field, value)
        self._roles.promote([field], FieldRole.STATE)

    def _hide(self, field: Field, history: Any) -> bool:
        """Note a real history for `check_aliases`, and return whether it may be indexed."""
        self.hidden.append((field, history, True))
        if field in self._roles.unindexable:
            return False
        inner = [history]
        for each in inner:
            if type(each) in (Accumulator, Counter, Formula):
                continue
            if has_clashing_names(each):
                return False
            if type(each) is DeckList:  # looking into it would draw its cards
                return False
            if issubclass(type(each), np.ndarray):
                if each.dtype.hasobject:
                    return False
            elif issubclass(type(each), (*_HISTORIES, tuple)) and len(inner) < 10_000:
                inner += [x for x in contents(each) if type(x) not in ATOMS or x is None]
            elif not issubclass(type(each), np.number):
                return False
        self.hidden += [(field, each, False) for each in inner[1:] if type(each) is not tuple]
        return True

    def check_aliases(self) -> None:
        """Promote a history to state if what is added to it would show under another name."""
        roles = self._roles
        first: dict[int, Field] = {}
        for field, thing, is_whole in self.hidden:
            if type(thing) is tuple:
                continue
            base = thing.base if type(thing) is np.ndarray and thing.base is not None else thing
            holders = (roles.slots.get(slot) for slot in self._heap.holders(base))
            has_two_names = is_whole and first.setdefault(id(base), field) != field
            if (
                id(base) in self.new_objects
                or id(base) in self.bases
                or any(each is None or roles.known[each] is FieldRole.STATE for each in holders)
                or (has_two_names and FieldRole.LENGTH in roles.known.values())
            ):
                roles.unindexable.add(field)
                roles.promote([field] * is_whole, FieldRole.STATE)

    def _counter(self, field: Field, slope: int, value: Any) -> Any:
        """Encode a step counter by its value at step 0, or promote a field that is none."""
        if value is None:  # as in another instance of the class, which is never reset
            return None
        if type(value) is Formula:
            raise ValueNeeded
        is_counter = type(value) is Counter
        if not is_counter and type(value) not in (int, np.int64):
            if self.counting is None:
                return self.encode(value)
            self._roles.promote([field], FieldRole.STATE)
        at_start = (value.value if is_counter else value) - slope * self.t
        if self.counting:
            is_own = value.field == field if is_counter else isinstance(self.decoder.when, int)
            if not is_own or (field, at_start) not in self.decoder.counters:
                falls = is_own and slope == 1 and (field, at_start + 2) in self.decoder.counters
                self._roles.promote([field], FieldRole.COUNTS_DOWN if falls else FieldRole.STATE)
        return Decoder.counter, field, at_start, slope
