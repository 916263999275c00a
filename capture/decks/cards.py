"""Cards that are drawn only when they are first read.

After a shuffle, each position holds a `Card`, and the deck's values lie in a `Pool`. Drawing a
position's value from those that are left in the pool, whenever it is first read, gives the same
distribution as drawing the whole order at once. So the state need only hold what is left.
"""

import copy
import operator
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache, reduce
from typing import Any, NoReturn

import numpy as np

from ...core.heap import Heap
from ..chance.paths import Chance
from ..chance.signals import Restart
from .entries import OPERATIONS, in_form
from .holders import Holders
from .sorting import Sorter

UNDRAWN: Any = object()
_Random = random.Random  # the name in `random` is replaced during a capture


class Timing(IntEnum):
    """When a card is drawn, from the cheapest way to the one that suits any code."""

    WHEN_READ = 0
    WHEN_TAKEN = 1  # out of its list, so that the code has a real card in hand
    WHEN_SHUFFLED = 2


@dataclass
class DeckHabits:
    """What listing has shown of an environment's decks.

    Attributes:
        most_orders: of the shuffles so far that are too large to be drawn at once; else 0.
        why: what last made `timing` earlier, in words that follow "since".
        rereads: by attribute, how often a deck was read where it had been forgotten.
        shows_cards: whether the code is ever given a `Card`, and not only an array of them.
        overlaps: whether the state can hold two overlapping slices of one array.
        filled: the user's sequences that the latest run has put cards in.
    """

    most_orders: int = 0
    timing: Timing = Timing.WHEN_READ
    why: str = ""
    rereads: Counter[str] = field(default_factory=Counter)
    shows_cards: bool = False
    overlaps: bool = False
    filled: list[Any] = field(default_factory=list)

    def leave_no_cards(self) -> None:
        """Give `filled` values for their cards, since one may outlast its run, as in a cache."""
        while self.filled:
            sequence = self.filled.pop()
            for at in range(len(sequence)):
                if type(card := sequence[at]) is Card:
                    root = card.card_position.root
                    if root.value is UNDRAWN:
                        root.value = root.pool.values[root.pool.left.pop()]
                    sequence[at] = known_value(card)

    def draw_earlier(self, why: str, timing: Timing = Timing.WHEN_SHUFFLED) -> NoReturn:
        """Restart the search, with cards drawn at this time."""
        self.timing, self.why = timing, why
        raise Restart


class Dealer:
    """The keeper of one run's pools.

    Attributes:
        pools: those of this run, in the order in which they were made.
        choices: the places in the path that draw one of their cards.
        converted: the positions whose values are conversions of others'.
        retired: the arrays and lists that have been replaced with decks.
        is_used: whether this run has had any placeholder for a card.
        orders: in a concrete replay, the index of each card's value, by pool. Otherwise None.
    """

    def __init__(self, chance: Chance, heap: Heap, habits: DeckHabits) -> None:
        self.chance, self.heap, self.habits = chance, heap, habits
        self.holders, self.sorter = Holders(heap), Sorter(heap)
        self.rng = _Random(0)  # picks the orders of concrete replays
        self.orders: list[list[int]] | None = None
        self.undo: list[Callable[[], object]] = []  # what a concrete replay does to constants
        self.begin()

    def begin(self) -> None:
        """Start a run."""
        self.habits.leave_no_cards()
        self.pools: list[Pool] = []
        self.choices: list[int] = []
        self.converted: list[Position] = []
        self.retired: list[object] = []
        self.is_used = False

    def pool(self, values: list[Any], sizes: Sequence[int], spent_in: str | None = None) -> "Pool":
        """Return a new pool of this run."""
        pool = Pool(self, values, sizes, spent_in)
        if self.orders is not None:
            is_expected = len(self.pools) < len(self.orders)
            pool.order = iter(self.orders[len(self.pools)] if is_expected else ())
        self.pools.append(pool)
        self.is_used = True
        return pool

    def convert(self, card: Any, form: Any) -> Any:
        """Return a card for `in_form` of another's value."""
        if type(card) is not Card:
            return in_form(card, form)
        position = Position(card.card_position.pool, card, form)
        self.converted.append(position)
        return Card(position)


@lru_cache(4096)
def _shares(sizes: tuple[int, ...]) -> tuple[float, ...]:
    total = sum(sizes)
    return tuple([size / total for size in sizes])


def draw_one(chance: Chance, left: list[Any], sizes: list[int]) -> Any:
    """Take one of `left` at random. They lie in runs of equal ones, of these sizes."""
    run = chance.choose(_shares(tuple(sizes)))
    taken = left.pop(sum(sizes[:run]))
    sizes[run] -= 1
    if not sizes[run]:
        del sizes[run]
    return taken


class Pool:
    """The values that some cards will take, in an order that is yet to be drawn.

    Attributes:
        values: all that it began with, as a `Sorter` puts them.
        left: the indices of those not yet drawn.
        sizes: the lengths of the runs of equal ones among those.
        spent_in: for cards that were dealt and then forgotten, the attribute that holds them.
        positions: those of its cards. Any more values belong to cards that were dropped unread.
    """

    def __init__(
        self, dealer: Dealer, values: list[Any], sizes: Sequence[int], spent_in: str | None
    ) -> None:
        self.dealer, self.values, self.spent_in = dealer, values, spent_in
        self.left, self.sizes = list(range(sum(sizes))), list(sizes)
        self.positions: list[Position] = []
        self.order: Iterator[int] | None = None
        self._run = dealer.pools

    def card(self) -> Any:
        """Return one more undrawn card, or in a concrete replay its value."""
        if self.order is None:
            self.positions.append(position := Position(self))
            return Card(position)
        index = next(self.order, len(self.values))
        if index >= len(self.values):
            self.dealer.habits.draw_earlier("it shuffles other cards when those before are real")
        return self.values[index]

    def draw(self) -> int:
        """Return the index of a value, drawn from those that are left."""
        dealer = self.dealer
        if self.spent_in is not None:
            dealer.habits.rereads[self.spent_in] += 1
            raise Restart
        if self._run is not dealer.pools:
            dealer.habits.draw_earlier("it keeps cards outside its state, as a cache does")
        if len(self.sizes) > 1:
            dealer.choices.append(len(dealer.chance.odds))
        return draw_one(dealer.chance, self.left, self.sizes)


class Position:
    """What is known of one card. Its value comes from `pool`, or is that of `source` in `form`."""

    __slots__ = ("form", "index", "pool", "source", "value", "was_read")

    def __init__(self, pool: Any, source: Any = None, form: Any = None) -> None:
        self.pool, self.source, self.form = pool, source, form
        self.value, self.index, self.was_read = UNDRAWN, -1, False

    @property
    def root(self) -> "Position":
        """The position whose value is drawn."""
        return self if self.source is None else self.source.card_position.root

    @property
    def forms(self) -> tuple[Any, ...]:
        """Those that the value of `root` is put in, one after another."""
        return () if self.source is None else (*self.source.card_position.forms, self.form)

    @property
    def is_drawn(self) -> bool:
        """Whether its value is settled."""
        return (self if self.source is None else self.root).value is not UNDRAWN

    def settle(self) -> Any:
        """Return the value, which is drawn if need be."""
        if self.value is UNDRAWN:
            if self.source is not None:
                self.value = in_form(self.source.card_position.settle(), self.form)
            else:
                self.index = self.pool.draw()
                self.value = self.pool.values[self.index]
        return self.value


def value_of(thing: Any) -> Any:
    """Return the value of a `Card`, which reads it; or anything else as it is."""
    if type(thing) is not Card:
        return thing
    position = thing.card_position
    position.was_read = True
    if position.source is not None:
        value_of(position.source)
    return position.settle()


def known_value(thing: Any) -> Any:
    """Return the value of a `Card` that is drawn, without reading it; or anything else as it is."""
    if type(thing) is Card and thing.card_position.is_drawn:
        return thing.card_position.settle()
    return thing


def gathered(cards: Iterable[Any]) -> list[Any]:
    """Return the values of these cards in no particular order, with as few draws as may be."""
    values, undrawn = list[Any](), defaultdict[Pool, list[Position]](list)
    for each in map(known_value, cards):
        if type(each) is Card:
            undrawn[each.card_position.pool].append(each.card_position)
        else:
            values.append(each)
    for pool, positions in undrawn.items():
        roots, forms = {each.root for each in positions}, positions[0].forms
        are_alike = len(roots) == len(positions) and len({x.forms for x in positions}) == 1
        if not are_alike or 2 * len(positions) <= len(pool.left):
            values += [each.settle() for each in positions]
            continue
        for other in pool.positions:  # once all others are drawn, what is left must be these
            if other not in roots:
                other.settle()
        while len(pool.left) > len(positions):
            pool.draw()
        values += [reduce(in_form, forms, pool.values[i]) for i in pool.left]
    return values


class Card:
    """A placeholder for a card, which draws it when it is first used and then acts as its value."""

    __slots__ = ("card_position",)  # no name that a user's card would have
    card_position: Position

    def __init__(self, position: Position) -> None:
        _set_position(self, position)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return value_of(self).__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(value_of(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return (np.array if copy else np.asarray)(value_of(self), dtype)


_set_position = vars(Card)["card_position"].__set__
_MORE: tuple[Any, ...] = (hash, len, iter, reversed, setattr, delattr, copy.copy, copy.deepcopy)


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: function(*map(value_of, arguments), **options)


for _function in (*_MORE, operator.getitem, operator.setitem):
    setattr(Card, f"__{_function.__name__}__", _on_values(_function))
for _name, _function in OPERATIONS.items():
    setattr(Card, f"__{_name}__", _on_values(_function))
