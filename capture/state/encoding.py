"""Values in a form that is hashable, and equal just when they play alike.

An *encoded* value is an atom, or a tuple of a method of `Decoder` and that method's arguments.
`Encoder` encodes.
"""

import copy
import math
import pickle
import sys
from collections import deque
from collections.abc import Sequence
from itertools import chain, compress, repeat
from operator import is_
from typing import Any

import numpy as np

from ...core.backup import fill
from ...core.heap import Field
from ..decks.cards import Card, Position, Timing
from ..decks.deck_types import DeckDeque, Store, card_list
from ..decks.entries import Layout
from ..fields.accumulator import Accumulator
from ..fields.counters import Counter, StepRange
from ..fields.field_roles import FieldRoles

NUMBERS = (int, float, np.number)
# Real values of book-keeping fields, by field and, where that is read, by length.
Samples = dict[tuple[Field, int | None], object]


def forget(item: object) -> None:
    """Stand for the `append` of a list that is never read."""


class Decoder:
    """The maker of values from their encodings, with one method for each kind.

    Attributes:
        known: the objects that are encoded by their identity.
        samples: real values, for some of the fields that would get an `Accumulator`.
        with_totals: whether those are for totals too.
        dealer: keeps the run's cards, where the environment has any.
        made: the mutable values so far, in the order in which they were encoded.
        reach: is lowered to the number of each value that gets an alias, and to -1 by a value that
            must be made afresh for each run.
    """

    def __init__(
        self,
        known: list[Any],
        roles: FieldRoles,
        when: StepRange | int,
        samples: Samples,
        with_totals: bool = False,
        dealer: Any = None,
    ) -> None:
        self.known, self.roles, self.when, self.samples = known, roles, when, samples
        self.with_totals, self.dealer, self.reach = with_totals, dealer, 0
        self.made: list[Any] = []
        self.counters: set[tuple[Field, int]] = set()  # each with its value at step 0

    def __call__(self, encoded: Any) -> Any:
        return encoded[0](self, *encoded[1:]) if type(encoded) is tuple else encoded

    def _keep(self, value: Any) -> Any:
        self.made.append(value)
        return value

    def _keep_for_one_run(self, value: Any) -> Any:
        self.reach = -1
        return self._keep(value)

    def _all(self, items: tuple[Any, ...]) -> list[Any]:
        return [item[0](self, *item[1:]) if type(item) is tuple else item for item in items]

    def same(self, number: int) -> Any:
        return self.known[number]

    def alias(self, number: int) -> Any:
        self.reach = min(self.reach, number)
        return self.made[number]

    def scalar(self, kind: type, value: Any) -> Any:
        return kind(value)

    def flat_tuple(self, items: tuple[Any, ...]) -> Any:
        return items

    def immutable(self, kind: Any, items: Any) -> Any:
        base = tuple if issubclass(kind, tuple) else frozenset
        return base.__new__(kind, map(self, items))

    def flat(self, kind: type, items: Any) -> Any:
        self.made.append(made := kind(items))
        return made

    def container(self, kind: type, items: tuple[Any, ...]) -> Any:
        is_deck = self.dealer and kind is list and self._is_taken_from(items)
        made = self._keep(card_list(self.dealer, []) if is_deck else kind())
        fill(made, self._all(items))
        return made

    def queue(self, maxlen: int | None, items: tuple[Any, ...]) -> Any:
        is_deck = self.dealer and self._is_taken_from(items)
        made = self._keep_for_one_run((DeckDeque if is_deck else deque)((), maxlen))
        made.extend(self._all(items))
        return made

    def array(self, dtype: Any, shape: tuple[int, ...], data: Any) -> Any:
        if dtype.hasobject:
            made = self._keep_for_one_run(np.empty(shape, dtype))
            fill(made, self._all(data))
        else:
            self.made.append(made := np.ndarray(shape, dtype, data).copy())
        return made

    def view(self, base: Any, *layout: Any) -> Any:
        shape, dtype, offset, strides = layout
        memory = self(base).ravel("K")
        return self._keep_for_one_run(np.ndarray(shape, dtype, memory, offset, strides))

    def tensor(self, array: Any) -> Any:
        return self._keep_for_one_run(sys.modules["torch"].from_numpy(self(array)))

    def instance(self, kind: type, *fields: Any) -> Any:
        made: Any = object.__new__(kind)
        self.made.append(made)
        own = made.__dict__
        for name, value in fields:
            own[name] = value[0](self, *value[1:]) if type(value) is tuple else value
        return made

    def reduced(self, make: Any, args: Any, state: Any, items: Any, pairs: Any) -> Any:
        """Make an object by the protocol of `pickle`."""
        made = self._keep_for_one_run(self(make)(*self(args)))
        state = self(state)
        if state is not None and hasattr(made, "__setstate__"):
            made.__setstate__(state)
        elif state is not None:
            for fields in state if type(state) is tuple else [state]:
                for name, value in (fields or {}).items():
                    object.__setattr__(made, name, value)
        for item in self(items):
            made.append(item)
        for key, value in self(pairs):
            made[key] = value
        return made

    def unpickled(self, saved: bytes) -> Any:
        return self._keep_for_one_run(pickle.loads(saved))

    def accumulator(
        self, field: Field, has_items: bool, length: int | None = None, *maxlen: int
    ) -> Any:
        if length is not None:
            self.reach = -1
        if self.samples and (field, length) in self.samples:
            return copy.copy(self.samples[field, length])
        return Accumulator(self.roles, frozenset([field]), has_items, length, *maxlen)

    def recorder(self) -> Any:
        return forget

    def counter(self, field: Field, at_start: int, slope: int) -> Any:
        self.counters.add((field, at_start))
        self.reach = -1
        if isinstance(self.when, int):
            return at_start + slope * self.when
        return Counter(self.when, field, at_start + slope * self.when.t, slope)

    def _is_taken_from(self, items: tuple[Any, ...]) -> bool:
        """Return whether a list of these must give a real card wherever one is taken out."""
        if self.dealer.habits.timing is not Timing.WHEN_TAKEN or self.dealer.orders is not None:
            return False
        return any(type(each) is tuple and each[0] in _CARDS for each in items)

    def pool(self, values: tuple[Any, ...], sizes: tuple[int, ...], spent_in: str | None) -> Any:
        made = self._keep_for_one_run(self.dealer.pool([], sizes, spent_in))
        made.values = self._all(values)
        return made

    def card(self, pool: Any) -> Any:
        """Make an undrawn card. `pool` is its encoding, or its number among those made."""
        made = (self.made[pool] if type(pool) is int else self(pool)).card()
        self.made.append(made)
        self.reach = -1
        return made

    def converted(self, source: Any, form: Any) -> Any:
        return self._keep_for_one_run(self.dealer.convert(self(source), form))

    def dealt(self, value: Any) -> Any:
        """Make a card that is drawn, and notes whether it is read again."""
        self.reach, self.dealer.is_used, position = -1, True, Position(None)
        position.value = self(value)
        return Card(position) if self.dealer.orders is None else position.value

    def deck(self, dtype: Any, row: tuple[int, ...], entries: tuple[Any, ...]) -> Any:
        store = Store(self.dealer, Layout(dtype, row), self._all(entries))
        return self._keep_for_one_run(store.whole())

    def deck_slice(self, deck: Any, *bounds: int | None) -> Any:
        return self._keep_for_one_run(self(deck)[slice(*bounds)])


_CARDS = (Decoder.card, Decoder.converted, Decoder.dealt)


def is_flat(encoded: Any) -> bool:
    """Return whether it holds nothing mutable, so that its place in a set's order means nothing."""
    return type(encoded) is not tuple or encoded[0] is Decoder.flat_tuple


def types_in(encoded: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the types of all that lies in an encoding, and a mark for the order of each set.

    Equal encodings may differ in those, as True and 1 do, or sets that were filled in two orders.
    """
    kinds = tuple(map(type, encoded))
    if tuple not in kinds:
        return kinds
    return tuple([_nested_types(each) if type(each) is tuple else type(each) for each in encoded])


def _nested_types(encoded: tuple[Any, ...]) -> tuple[Any, ...]:
    if known := _large_types.get(id(encoded)):
        return known[1]
    kinds = tuple(map(type, encoded))
    if tuple in kinds and (encoded[0] is Decoder.flat_tuple or encoded[0] is Decoder.flat):
        return tuple(map(type, encoded[-1]))
    if encoded[0] is Decoder.array and kinds[-1] is bytes:
        return ()
    level: Sequence[Any] = encoded
    found = kinds + _orders(level, kinds)
    while tuple in kinds:
        level = list(chain.from_iterable(compress(level, map(is_, kinds, repeat(tuple)))))
        kinds = tuple(map(type, level))
        found += kinds + _orders(level, kinds)
    if len(found) > 64:
        if len(_large_types) == 16:
            _large_types.clear()
        _large_types[id(encoded)] = encoded, found
    return found


def _orders(items: Sequence[Any], kinds: tuple[type, ...]) -> tuple[Any, ...]:
    if frozenset not in kinds:
        return ()
    return tuple([hash(tuple(each)) for each in items if type(each) is frozenset])


# Those of the latest large encodings, by id, since snapshots share one that stays as it was.
_large_types: dict[int, tuple[object, tuple[type, ...]]] = {}


def is_unchanging(encoded: Any) -> bool:
    """Return whether one decoded value can serve for many runs, since nothing can change it."""
    if type(encoded) is not tuple:
        return True
    is_total = encoded[0] is Decoder.accumulator and len(encoded) == 3
    return is_total or encoded[0] in _UNCHANGING


_UNCHANGING = {Decoder.same, Decoder.scalar, Decoder.flat_tuple, Decoder.counter, Decoder.recorder}


def are_equal(a: Any, b: Any) -> bool:
    """Return whether two encodings are. `==` would take a NumPy number and a tuple for arrays."""
    try:
        return bool(a == b)
    except ValueError:
        return False


def fits(found: Any, listed: Any) -> bool:
    """Return whether two encodings are equal, but for the accumulators in `listed`."""
    if are_equal(found, listed):
        return True
    if type(listed) is not tuple or not listed:
        return False
    if listed[0] is Decoder.recorder or (listed[0] is Decoder.accumulator and len(listed) == 3):
        return True
    return type(found) is tuple and len(found) == len(listed) and all(map(fits, found, listed))


def numbers_in(encoded: Any) -> list[Any] | None:
    """Return the numbers in an encoded number, flat tuple, list or array; else None."""
    if type(encoded) is not tuple:
        items = [encoded]
    elif not encoded:
        return None
    elif encoded[0] in (Decoder.flat_tuple, Decoder.flat) and type(encoded[-1]) is tuple:
        items = list(encoded[-1])
    elif encoded[0] is Decoder.scalar:
        items = [encoded[-1]]
    elif encoded[0] is Decoder.array and encoded[1].kind in "iufb":
        items = np.frombuffer(encoded[3], encoded[1]).tolist()
    elif encoded[0] is Decoder.immutable and type(encoded[2]) is tuple:
        inner = [numbers_in(each) for each in encoded[2]]
        items = [each[0] if each and len(each) == 1 else None for each in inner]
    else:
        return None
    return items if all(isinstance(each, (*NUMBERS, np.bool_)) for each in items) else None


def has_fraction(encoded: Any) -> bool:
    """Return whether a number that is not whole lies anywhere in an encoded value."""
    numbers = numbers_in(encoded)
    if numbers is not None:
        return any(isinstance(each, float) and not each.is_integer() for each in numbers)
    return type(encoded) is tuple and any(map(has_fraction, encoded))


def has_negative_zero(encoded: Any) -> bool:
    """Return whether -0.0 lies in an encoded value, outside an array, whose bytes tell it apart."""
    if type(encoded) in (tuple, frozenset):
        return any(map(has_negative_zero, encoded))
    return isinstance(encoded, float) and encoded == 0 and math.copysign(1, encoded) < 0


def size_of(encoded: Any) -> int:
    """Return about how many bytes an encoded value takes."""
    if type(encoded) in (tuple, frozenset):
        return sys.getsizeof(encoded) + sum(map(size_of, encoded))
    return sys.getsizeof(encoded) if type(encoded) in (bytes, float) else 0
