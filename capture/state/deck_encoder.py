"""Encoding undrawn cards, and forgetting the order of those that a moving index has passed.

A deck that is dealt by an index still holds the cards that were dealt, and each order of those
would be a state. So a drawn card that lies among undrawn ones is *spent*: it goes back into a pool
of its like, which can be shuffled but not read. If one is read after all, the search restarts, and
that attribute keeps the cards which the latest call read; and after a second time, all of them.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

from ...core.heap import ATOMS
from ..chance.signals import Restart
from ..decks.cards import UNDRAWN, Card, Dealer, Pool, known_value
from ..decks.deck_types import DeckArray, Store
from .encoding import Decoder

KEEPS_LATEST, KEEPS_ALL = 1, 2  # after so many rereads


class Dealt(NamedTuple):
    """The value of a card that is drawn, and may yet be spent."""

    value: Any


class _Encoder(Protocol):
    """What is needed here of `Encoder`."""

    name: str
    counting: bool | None
    ignores_views: bool
    new_objects: dict[int, int]
    bases: set[int]

    def register(self, value: object) -> None: ...
    def encode(self, value: Any) -> Any: ...
    def encode_all(self, items: Any) -> tuple[Any, ...]: ...
    def array(self, array: Any) -> Any: ...


class DeckEncoder:
    """The part of an `Encoder` that encodes cards."""

    KINDS = frozenset({Card, Dealt, DeckArray, Pool, Store})

    def __init__(self, encoder: _Encoder, dealer: Dealer) -> None:
        self._encoder, self._dealer, self._habits = encoder, dealer, dealer.habits
        self._covered: dict[Store, set[int]] = defaultdict(set)  # by the snapshot's arrays

    def items(self, items: Collection[Any], may_be_deck: bool = True) -> Collection[Any]:
        """Return what is to be encoded for the items of a container."""
        if Card not in set(map(type, items)):
            return items
        known, name = list(map(known_value, items)), self._encoder.name
        rereads = self._habits.rereads[name]
        goes_on = may_be_deck and self._encoder.counting is not None
        if not goes_on or rereads >= KEEPS_ALL or Card not in set(map(type, known)):
            return known
        spent, earlier = dict[int, Any](), defaultdict[Pool, dict[int, Any]](dict)
        for at, (item, value) in enumerate(zip(items, known, strict=True)):
            if item is not value:
                if rereads == KEEPS_LATEST and item.card_position.was_read:
                    known[at] = Dealt(value)
                else:
                    spent[at] = value
            elif type(item) is Card:
                position = item.card_position
                if position.pool.spent_in == name and position.source is None:
                    earlier[position.pool][at] = position
        for pool, positions in earlier.items() if spent else ():
            if len(positions) == len(set(positions.values())) == len(pool.values):
                spent |= zip(positions, pool.values, strict=True)
        if spent:
            pool = Pool(self._dealer, *self._dealer.sorter.sort(list(spent.values())), name)
            for at in spent:
                known[at] = pool.card()
        return known

    def encode(self, value: Any) -> Any:
        """Encode a value of one of the `KINDS`."""
        kind, encoder = type(value), self._encoder
        if kind is Dealt:
            return Decoder.dealt, encoder.encode(value.value)
        if kind is Pool:
            encoder.register(value)
            values = list(map(value.values.__getitem__, value.left))
            is_plain = ATOMS.issuperset(map(type, values))
            left = tuple(values) if is_plain else encoder.encode_all(values)
            return Decoder.pool, left, tuple(value.sizes), value.spent_in
        if kind is DeckArray:
            return self._array(value)
        if kind is Store:
            encoded = Decoder.deck, *value.layout, encoder.encode_all(self.items(value.entries))
        elif (position := value.card_position).source is None and position.value is UNDRAWN:
            number = encoder.new_objects.get(id(position.pool))
            encoded = Decoder.card, encoder.encode(position.pool) if number is None else number
        elif position.is_drawn:
            return encoder.encode(position.settle())
        else:
            encoded = Decoder.converted, encoder.encode(position.source), position.form
        encoder.register(value)
        return encoded

    def _array(self, deck: DeckArray) -> Any:
        encoder, store, span = self._encoder, deck.store, deck.span or range(0)
        covered = self._covered[store]
        encoded: tuple[Any, ...]
        if self._habits.overlaps and not encoder.ignores_views:
            stop = span.stop if span.stop >= 0 else None
            encoded = Decoder.deck_slice, encoder.encode(store), span.start, stop, span.step
        elif not (covered.isdisjoint(span) or encoder.ignores_views):
            self._habits.overlaps = True
            raise Restart
        else:
            covered.update(span)
            entries = list(self.items(deck.entries()))
            if Card in set(map(type, entries)):
                encoded = Decoder.deck, *store.layout, encoder.encode_all(entries)
            else:
                encoded = encoder.array(real := store.layout.array(entries))
                if id(real) in encoder.new_objects:  # aliases of the deck are aliases of that
                    encoder.new_objects[id(deck)] = encoder.new_objects.pop(id(real))
                return encoded
        encoder.register(deck)
        return encoded

    def finish(self) -> None:
        """End a snapshot, which must not hold a copy where the environment has a view."""
        stores, self._covered = self._covered, defaultdict(set)
        encoder, lent = self._encoder, (each for store in stores for each in store.lent)
        for each in () if encoder.ignores_views else (*lent, *self._dealer.retired):
            if id(each) in encoder.new_objects or id(known_value(each)) in encoder.bases:
                self._habits.draw_earlier(
                    "it keeps both their array and a view of it, such as a row that it has not "
                    "copied"
                )
