"""Shuffles and samples without replacement, as the listing generators answer them.

A small one is drawn at once. A larger one gives `Card` placeholders, if the call has a `Dealer`.
Either way the cards are sorted first, so that their old order counts for nothing and equal ones are
one outcome.
"""

import math
import operator
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.backup import fill
from ...core.heap import contents, is_library
from ..chance.paths import Chance
from ..chance.signals import Refusal, Restart, too_many_outcomes
from .cards import Card, Dealer, Timing, draw_one, gathered
from .deck_types import DeckArray, DeckDeque, DeckList, Store, card_list
from .entries import Layout, entries_of
from .sorting import Sorter

AT_ONCE = 24  # orders; a shuffle with no more, or a sample of one or two, is not put off
_SHARED = "its array has a view, or lies in a tuple or another holder that cannot be changed"


def _dealer(chance: Chance, n: int, count: int) -> Dealer | None:
    """Return the dealer, if `count` cards of `n` are to be drawn only as they are needed."""
    dealer: Dealer | None = chance.dealer
    if dealer is None or count <= 2 or (orders := math.perm(n, min(count, 20))) <= AT_ONCE:
        return None
    before = dealer.habits.most_orders
    dealer.habits.most_orders = max(before, orders)
    if not before:  # the calls so far were set up for no cards
        raise Restart
    return None if dealer.habits.timing is Timing.WHEN_SHUFFLED else dealer


def _check_size(chance: Chance, n: int, count: int) -> None:
    if not 0 <= count <= n:
        raise ValueError("Cannot take a larger sample than the population without replacement")
    if n > chance.max_outcomes:
        raise too_many_outcomes(f"{n:,} or more")


def _at_once(chance: Chance, cards: list[Any], count: int) -> list[Any]:
    """Return the first `count` of the cards, shuffled."""
    dealer: Dealer | None = chance.dealer
    left, sizes = (dealer.sorter if dealer else Sorter(None)).sort(cards)
    orders = min(math.perm(len(cards), count), len(sizes) ** count)
    if orders > chance.max_outcomes:
        in_all = math.factorial(len(cards)) // math.prod(map(math.factorial, sizes))
        if (orders := min(orders, in_all)) > chance.max_outcomes:
            raise _too_many_orders(orders, dealer.habits.why if dealer else "")
    drawn = []
    for _ in range(count):
        drawn.append(draw_one(chance, left, sizes))
    return drawn


def _too_many_orders(orders: int, why: str) -> Refusal:
    count = f"{float(min(orders, 10**300)):,.3g}"
    if not why:
        return too_many_outcomes(count)
    return Refusal(
        f"shuffles cards that have {count} orders, too many to list. They cannot be followed card "
        f"by card, since {why}. Mend that, or draw each card when it is dealt, as "
        "deck.pop(self.np_random.integers(len(deck))) does."
    )


def _put_off(dealer: Dealer, cards: list[Any], count: int) -> list[Any]:
    pool = dealer.pool(*dealer.sorter.sort(cards))
    return [pool.card() for _ in range(count)]


def _held(cards: Any) -> list[Any]:
    """Return what a sequence holds, without drawing any of it."""
    if type(cards) is DeckList:
        return list.copy(cards)
    return contents(cards) if type(cards) in (list, deque, DeckDeque) else [*cards]


def _replace(dealer: Dealer, old: Any, new: Any) -> None:
    """Give `new` to all that hold `old`, which is being shuffled in place."""
    is_constant = id(old) in dealer.heap.numbers
    if dealer.orders is not None:  # a concrete replay shuffles it really, for any missed alias
        write = (
            partial(operator.setitem, old, ...) if type(old) is np.ndarray else partial(fill, old)
        )
        if is_constant:
            dealer.undo.append(partial(write, old.copy()))
        write(new)
        if not is_constant:
            return
    if not dealer.holders.replace(old, new):
        dealer.habits.draw_earlier(_SHARED)
    dealer.retired.append(old if getattr(old, "base", None) is None else old.base)


def sample(chance: Chance, population: Sequence[Any], count: int) -> list[Any]:
    """Return `random.sample(population, count)`."""
    _check_size(chance, len(population), count)
    cards = gathered(_held(population))
    if dealer := _dealer(chance, len(cards), count):
        return card_list(dealer, _put_off(dealer, cards, count))
    return _at_once(chance, cards, count)


def _as_array(items: Any) -> Any:
    """Return what is to be shuffled as an array, perhaps in another order."""
    if type(items) is DeckArray:
        return items.store.layout.array(gathered(items.entries()))
    if type(items) in (list, tuple, deque, DeckList, DeckDeque):
        held = _held(items)
        return np.asarray(gathered(held) if Card in set(map(type, held)) else held)
    array = np.asarray(items)
    return array if array.ndim else np.arange(array.item())


def _has_plain_entries(array: Any) -> bool:
    return array.dtype.kind in ("biufUSO" if array.ndim == 1 else "biufUS") and array.size > 0


def _first(chance: Chance, items: Any, count: int | None, axis: int) -> Any:
    """Return the first `count` of an array's entries along an axis, or all of them, shuffled."""
    if type(items) in (int, np.int64):
        _check_size(chance, max(0, int(items)), count or 0)
    array = _as_array(items) if axis == 0 or not np.ndim(items) else np.asarray(items)
    n = array.shape[axis]
    count = n if count is None else count
    _check_size(chance, n, count)
    if axis % array.ndim or not _has_plain_entries(array):
        return array.take(np.array(_at_once(chance, [*range(n)], count), np.intp), axis)
    layout, cards = Layout(array.dtype, array.shape[1:]), gathered(entries_of(array))
    if dealer := _dealer(chance, n, count):
        return Store(dealer, layout, _put_off(dealer, cards, count)).whole()
    return layout.array(_at_once(chance, cards, count))


def permutation(chance: Chance, items: Any, axis: int = 0) -> Any:
    """Return NumPy's `permutation(items, axis)`."""
    return _first(chance, items, None, axis)


def choice(chance: Chance, items: Any, size: Any, axis: int = 0) -> Any:
    """Return NumPy's `choice(items, size, replace=False, axis=axis)`, for a size that is given."""
    shape = np.atleast_1d(size).tolist()
    drawn = _first(chance, items, math.prod(shape), axis)
    if len(shape) == 1:
        return drawn
    axis %= drawn.ndim
    return np.asarray(drawn).reshape((*drawn.shape[:axis], *shape, *drawn.shape[axis + 1 :]))


def _shuffle_array(chance: Chance, array: Any, axis: int) -> None:
    if type(array) is DeckArray:
        array[:] = permutation(chance, array, axis)
        return
    array[...] = array  # one that is read-only must raise
    is_put_off = axis % array.ndim == 0 and _has_plain_entries(array)
    dealer = _dealer(chance, len(array), len(array)) if is_put_off else None
    if dealer is None:
        array[...] = permutation(chance, array, axis)
    elif type(array) is np.ndarray:
        _replace(dealer, array, permutation(chance, array))
    else:
        dealer.habits.draw_earlier(f"they lie in a {type(array).__name__}")


def shuffle(chance: Chance, items: Any, axis: int = 0) -> None:
    """Shuffle an array or a mutable sequence in place."""
    if isinstance(items, np.ndarray):
        _shuffle_array(chance, items, axis)
        return
    kind, n = type(items), len(items)
    _check_size(chance, n, n)
    is_standard = kind in (list, deque, DeckList, DeckDeque)
    held = _held(items)  # a placeholder for the sequence is promoted by this
    cards = gathered(held if is_standard else [items[i] for i in range(n)])
    dealer = _dealer(chance, n, n) if is_standard or not is_library(kind.__module__) else None
    cards = _put_off(dealer, cards, n) if dealer else _at_once(chance, cards, n)
    if dealer:
        dealer.habits.shows_cards = True
    if dealer and dealer.habits.timing is Timing.WHEN_TAKEN and kind in (list, deque):
        as_deque = DeckDeque if dealer.orders is None else deque
        new = card_list(dealer, cards) if kind is list else as_deque(cards, items.maxlen)
        _replace(dealer, items, new)
        return
    if dealer and kind in (list, deque):
        dealer.habits.filled.append(items)
    for i, card in enumerate(cards):
        items[i] = card
