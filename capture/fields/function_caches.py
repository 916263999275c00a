"""Checking the user's functions under `functools.cache`, whose entries no snapshot holds.

Such a cache is left out if the function is pure, and nothing writes to its results. Otherwise its
entries are kept in an attribute of the environment, where they are a cache, state or memory like
any other.
"""

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ...core.backup import are_identical, as_array, fill, same_bits
from ...core.changes import FREQUENT
from ...core.heap import Heap, contents, is_tensor, is_users_cache
from ..chance.paths import Chance
from ..chance.signals import Refusal, Restart
from .cached_values import holds_placeholder, mutable_parts, option_of

RECHECKED = 8  # calls with one key that are worked out again, and then each power of two


class _Saved:
    """A mutable part of a cached result, and what it held at first."""

    def __init__(self, part: Any) -> None:
        self._part, self._is_array = part, type(part) is np.ndarray or is_tensor(part)
        if self._is_array:
            self._now = as_array(part)
            self._was = self._now.copy()
        else:
            self._now = part if hasattr(part, "clear") and hasattr(part, "__len__") else vars(part)
            self._was = contents(self._now)

    def put_back(self) -> bool:
        """Undo any change, and return whether there was one."""
        if self._is_array and not same_bits(self._now, self._was):
            self._now[...] = self._was
        elif not self._is_array and not are_identical(contents(self._now), self._was):
            fill(self._now, self._was)
        else:
            return False
        return True


class _StandIn:
    """What the environment calls in place of one cached function."""

    def __init__(self, cache: Any, heap: Heap, owner: "FunctionCaches") -> None:
        self._cache, self._heap, self._root, self._owner = cache, heap, heap.objects[0], owner
        self._field = f"{cache.__name__}'s cache"
        self._tokens: dict[Hashable, Hashable] = {}  # by key, for the entries that we have made
        self._calls = Counter[Hashable]()
        self._saved: dict[int, _Saved] = {}
        self._results: dict[int, object] = {}
        self._is_pure, self._is_rechecking = True, False

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else _Bound(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def _give_up(self) -> NoReturn:
        self._is_pure = False
        if self._tokens:  # some of its entries are from states that we made up
            self._cache.cache_clear()
        raise Restart

    def cache_clear(self) -> None:
        if self._is_pure:
            self._give_up()
        setattr(self._root, self._field, {})

    def __call__(self, *args: Any, **named: Any) -> Any:
        key = args, *named.items()
        if not self._is_pure:
            return self._from_field(key, partial(self._cache.__wrapped__, *args, **named))
        misses, chance = self._cache.cache_info().misses, self._owner.chance
        draws = len(chance.odds), len(chance.uniforms)
        result = self._cache(*args, **named)
        if self._cache.cache_info().misses > misses:
            token = option_of(self._heap, result).token
            is_alike = self._tokens.setdefault(key, token) == token
            has_drawn = draws != (len(chance.odds), len(chance.uniforms))
            if has_drawn or not is_alike or (type(token) is str and holds_placeholder(result)):
                self._give_up()
        elif key in self._tokens and not self._is_rechecking:
            self._recheck(key, partial(self._cache.__wrapped__, *args, **named))
        if id(result) not in self._results and (parts := mutable_parts(self._heap, [result])):
            self._results[id(result)] = result
            self._owner.watch(parts.values())
            self._saved = {at: _Saved(part) for at, part in parts.items()} | self._saved
        return result

    def _recheck(self, key: Hashable, work_out: Any) -> None:
        self._calls[key] = count = self._calls[key] + 1
        if count <= RECHECKED or count.bit_count() == 1:
            self._is_rechecking = True
            try:
                token = option_of(self._heap, work_out()).token
            finally:
                self._is_rechecking = False
            if token != self._tokens[key]:
                self._give_up()

    def _from_field(self, key: Hashable, work_out: Any) -> Any:
        self._calls[key] = 0
        if len(self._calls) > (self._cache.cache_info().maxsize or np.inf):
            raise Refusal(
                f"has a function, {self._cache.__name__}, whose cached results depend on more than "
                "its arguments, and may be evicted. Pass it all that it reads, or set maxsize=None."
            )
        if getattr(self._root, self._field, None) is None:
            setattr(self._root, self._field, {})
        entries = getattr(self._root, self._field)
        if key not in entries:
            entries[key] = work_out()
        return entries[key]

    def put_back(self) -> bool:
        """Undo what has been written to its results, and return whether anything was."""
        was_written = any([each.put_back() for each in self._saved.values()])  # noqa: C419
        self._is_pure &= not was_written
        return was_written


class _Bound:
    """A `_StandIn` as a method of one instance."""

    def __init__(self, stand_in: _StandIn, instance: object) -> None:
        self._stand_in, self._instance = stand_in, instance

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self._stand_in(self._instance, *args, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stand_in, name)


class FunctionCaches:
    """The cached functions in a heap, whose first root is the environment.

    Attributes:
        is_quick_to_check: whether they have given mutable results, and few enough for each run.
    """

    chance: Chance

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        caches = filter(is_users_cache, heap.objects)
        self._stand_ins = [(each, _StandIn(each, heap, self)) for each in caches]
        self._parts: list[Any] = []
        self._size, self.is_quick_to_check = 0, False

    def install(self, chance: Chance, know: Callable[[object], object]) -> None:
        """Put the stand-ins in the heap. The caller undoes that.

        `know` has snapshots hold an object itself, so that no write to it goes to a copy.
        """
        self.chance, self._know = chance, know
        for part in self._parts:
            know(part)
        for cache, stand_in in self._stand_ins:
            self._heap.replace(cache, stand_in)

    def watch(self, parts: Iterable[Any]) -> None:
        """Note the mutable parts of a result."""
        for part in parts:
            self._parts.append(part)
            self._know(part)
            self._size += 8 + sys.getsizeof(part) // 64
        self.is_quick_to_check = self._size <= FREQUENT

    def check(self) -> None:
        """Restart if a cached result has been written to."""
        if any([each.put_back() for _, each in self._stand_ins]):  # noqa: C419
            raise Restart

    def put_back(self) -> None:
        """Undo writes to cached results, and leave no entry that belongs to one of our episodes."""
        for cache, stand_in in self._stand_ins:
            stand_in.put_back()
            if "cache_clear" in self._heap.names:
                cache.cache_clear()
