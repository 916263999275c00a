"""Arrays and lists of cards, which draw only those that are taken out of them."""

import math
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, partialmethod
from typing import Any

import numpy as np

from ...core.arrays import Array
from .cards import Dealer, Timing, value_of
from .entries import OPERATIONS, Arithmetic, Layout, entries_of, in_form

HAND = 6  # cards; so few are taken out by iterating over them, and more are only being copied
_NUMBERS = (int, float, np.int64, np.float64)
_ARITHMETIC = {
    way + name for way in ("", "r", "i") for name in ("add", "sub", "mul", "floordiv", "mod")
}
_MOVING = (np.copy, np.delete, np.roll, np.take)  # these only copy entries of their first argument


def _is_index(key: Any) -> bool:
    """Return whether a key is one integer, or a placeholder for one."""
    kind = type(key)
    if kind is DeckArray or issubclass(kind, np.ndarray):
        return key.ndim == 0 and key.dtype.kind in "iu"
    return hasattr(kind, "__index__") and kind is not bool and kind is not np.bool_


class Store:
    """The memory of a `DeckArray`, which its slices share.

    Attributes:
        entries: each is a `Card` or a value.
        lent: the copies that were handed out, where a real array would have given a view.
    """

    def __init__(self, dealer: Dealer, layout: Layout, entries: list[Any]) -> None:
        self.dealer, self.layout, self.entries = dealer, layout, entries
        self.lent: list[Any] = []

    def whole(self) -> Any:
        """Return the array of all its entries, which in a concrete replay is a real one."""
        if self.dealer.orders is not None:
            return self.layout.array(self.entries)
        self.dealer.is_used = True
        return DeckArray(self, range(len(self.entries)))


class DeckArray:
    """A placeholder for an array whose entries along the first axis are cards.

    Slices, copies and arithmetic with a number draw nothing, and indexing draws one card. Anything
    else draws all that it holds and acts on a real array.
    """

    __slots__ = ("span", "store")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, store: Store, span: range) -> None:
        self.store, self.span = store, span

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    def __len__(self) -> int:
        return len(self.span)

    def __getattr__(self, name: str) -> Any:
        dtype, row = self.store.layout
        shape = len(self.span), *row
        known = {"dtype": dtype, "shape": shape, "ndim": len(shape), "size": math.prod(shape)}
        if name in known:
            return known[name]
        if name.startswith("__"):
            raise AttributeError(name)
        if callable(method := getattr(np.ndarray, name)):
            return partial(_on_arrays, method, self)
        return _on_arrays(getattr, self, name)

    def entries(self) -> list[Any]:
        """Return its cards and values, without drawing any."""
        return list(map(self.store.entries.__getitem__, self.span))

    def put(self, entries: Sequence[Any]) -> None:
        """Make these its cards and values."""
        for at, entry in zip(self.span, entries, strict=True):
            self.store.entries[at] = entry

    def _with(self, entries: list[Any]) -> Any:
        return Store(self.store.dealer, self.store.layout, entries).whole()

    def _picked(self, indices: Any) -> Any:
        entries = self.entries()
        if np.ndim(indices) == 1:
            return self._with([entries[i] for i in indices.tolist()])
        return self[int(indices)] if np.ndim(indices) == 0 else np.asarray(self)[indices]

    def _lend(self, entry: Any) -> Any:
        if self.store.layout.row:
            self.store.lent.append(entry)
        return entry

    def __getitem__(self, key: Any) -> Any:
        key, store = value_of(key), self.store
        if type(key) is slice:
            return DeckArray(store, self.span[key])
        if _is_index(key):
            return self._lend(in_form(value_of(store.entries[self.span[key]]), store.layout.form))
        if type(key) in (list, np.ndarray) and np.ndim(key) == 1:
            return self._picked(np.arange(len(self))[key])
        if type(key) is tuple and len(key) > 1 and type(key[0]) is slice:
            return _on_arrays(operator.getitem, self[key[0]], (slice(None), *key[1:]))
        if type(key) is tuple and key and _is_index(value_of(key[0])):
            return self[key[0]][key[1:]]
        return _on_arrays(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        key, layout = value_of(key), self.store.layout
        if _is_index(key):
            at, made = self.span[key], np.empty((1, *layout.row), layout.dtype)
            made[0] = value_of(value)
            self.store.entries[at] = entries_of(made)[0]
        elif type(key) is not slice:
            _on_arrays(operator.setitem, self, key, value)
        elif (
            type(value) is DeckArray
            and value.store.layout == layout
            and len(value) == len(self[key])
        ):
            self[key].put(value.entries())
        else:
            made = np.empty(self[key].shape, layout.dtype)
            made[...] = value
            self[key].put(entries_of(made))

    def __iter__(self) -> Iterator[Any]:
        return Entries(self)

    def entry(self, index: int) -> Any:
        """Return what iteration gives at this index."""
        dealer, form = self.store.dealer, self.store.layout.form
        if dealer.habits.timing is Timing.WHEN_TAKEN and len(self) <= HAND:
            return self[index]
        dealer.habits.shows_cards = True
        entry = self.store.entries[self.span[index]]
        return entry if form is None else self._lend(dealer.convert(entry, form))

    def tolist(self) -> list[Any]:
        """Return its cards, for Python's values."""
        dealer, entries = self.store.dealer, self.entries()
        if self.store.layout.row:
            entries = [dealer.convert(each, list) for each in entries]
        return card_list(dealer, entries)

    def copy(self, *_: object, **__: object) -> Any:
        """Return an array of the same cards."""
        return self._with(self.entries())

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Any:
        return self.copy()

    def astype(self, dtype: Any, *more: Any, **options: Any) -> Any:
        """Return a copy of another type."""
        if more or options or not self._has_numbers() or np.dtype(dtype).kind not in "iuf":
            return _on_arrays(np.ndarray.astype, self, dtype, *more, **options)
        return self._mapped(Arithmetic("mul", 1, self.dtype, np.dtype(dtype)))

    def _has_numbers(self) -> bool:
        return not self.store.layout.row and self.store.layout.dtype.kind in "iuf"

    def _mapped(self, form: Arithmetic) -> Any:
        dealer = self.store.dealer
        entries = [dealer.convert(each, form) for each in self.entries()]
        return Store(dealer, Layout(form.result, ()), entries).whole()

    def operate(self, name: str, *others: Any) -> Any:
        """Return the result of the special method of this name."""
        function = OPERATIONS[name]
        is_simple = name in _ARITHMETIC and len(others) == 1 and type(others[0]) in _NUMBERS
        if not (is_simple and self._has_numbers()):
            return _on_arrays(function, self, *others)
        result = function(np.ones(1, self.dtype), *others).dtype
        mapped = self._mapped(Arithmetic(name, others[0], self.dtype, result))
        if not name.startswith("i"):
            return mapped
        self.put(mapped.entries())
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        real = self.store.layout.array(list(map(value_of, self.entries())))
        if not copy:
            self.store.lent.append(real)
        return real if dtype is None else real.astype(dtype, copy=False)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not options:
            return getattr(self, function.__name__)
        is_by_entry = self.ndim == 1 or function is np.copy or options.get("axis") == 0
        if function in _MOVING and args and args[0] is self and is_by_entry:
            return self._picked(_on_arrays(function, np.arange(len(self)), *args[1:], **options))
        return _on_arrays(function, *args, **options)


def _on_arrays(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call a function with a real array for each `DeckArray`, and keep what it writes to those."""
    made: list[tuple[DeckArray, Array, bytes]] = []

    def real(value: Any) -> Any:
        if type(value) is DeckArray:
            array = value.__array__()
            made.append((value, array, array.tobytes()))
            return array
        return type(value)(map(real, value)) if type(value) in (list, tuple) else value_of(value)

    result = function(*map(real, args), **{name: real(each) for name, each in options.items()})
    for deck, array, before in made:
        if array.tobytes() != before:
            deck.put(entries_of(array))
    return next((deck for deck, array, _ in made if array is result), result)


for _name in OPERATIONS.keys() - {"call"}:
    setattr(DeckArray, f"__{_name}__", partialmethod(DeckArray.operate, _name))


class Entries:
    """An iterator over a `DeckArray`, which is saved in a state just as an array's own is."""

    __slots__ = ("_deck", "_index")

    def __init__(self, deck: DeckArray) -> None:
        self._deck: Any = deck
        self._index = 0

    def __iter__(self) -> "Entries":
        return self

    def __next__(self) -> Any:
        if self._index >= len(self._deck):
            self._deck = ()
            raise StopIteration
        self._index += 1
        return self._deck.entry(self._index - 1)

    def __reduce__(self) -> Any:
        return iter, (self._deck,), None if type(self._deck) is tuple else self._index

    def __setstate__(self, index: int) -> None:
        self._index = index


class DeckList(list[Any]):
    """A list of cards that gives a real one wherever one is taken out."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return DeckList(found) if type(key) is slice else value_of(found)

    def __iter__(self) -> Iterator[Any]:
        return map(value_of, super().__iter__()) if len(self) <= HAND else super().__iter__()

    def pop(self, index: Any = -1) -> Any:
        return value_of(super().pop(index))

    def copy(self) -> "DeckList":
        return self[:]


class DeckDeque(deque[Any]):
    """A deque of cards that gives a real one wherever one is taken out."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return value_of(super().__getitem__(key))

    def pop(self) -> Any:  # type: ignore[override]
        return value_of(super().pop())

    def popleft(self) -> Any:
        return value_of(super().popleft())


def card_list(dealer: Dealer, cards: list[Any]) -> list[Any]:
    """Return these cards in the kind of list that the user's code is to be given."""
    dealer.habits.shows_cards = True
    is_taken = dealer.habits.timing is Timing.WHEN_TAKEN and dealer.orders is None
    return DeckList(cards) if is_taken else cards
