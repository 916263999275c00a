"""What an environment holds in place of a dict, a list or an array that is taken for a cache."""

import operator
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ...core.heap import ABSENT, Field
from ...core.undo import Undo
from .accumulator import Placeholder, StandIn
from .cached_values import admission
from .caches import EVERY_KEY, Cache, Caches
from .field_roles import FieldRole, Filled

MAX_LISTED = 32  # keys of a dict that is copied or looped over, as `info` is


class _StandIn(StandIn):
    """A container that is only used key by key. Any other use shows that it is no cache."""

    __slots__ = ("cache",)

    def __init__(self, cache: Cache, field: Field | None = None) -> None:
        super().__init__(cache.caches.roles, frozenset([field or cache.field]))
        self.cache = cache

    __class__ = property(lambda self: type(self.cache.original))

    def hidden_values(self) -> list[object]:
        """Return what it hides from a search for the holders of a shuffled deck."""
        return [self.cache.original, self.cache.cells, self.cache.options]


class _Dict(_StandIn):
    __slots__ = ("_inner",)

    def __init__(self, cache: Cache) -> None:
        super().__init__(cache)
        self._inner: dict[Hashable, _Dict] = {}

    def __contains__(self, key: Hashable) -> bool:
        return self.cache.read(key) is not ABSENT

    def get(self, key: Hashable, default: object = None) -> Any:
        return default if (value := self.cache.read(key)) is ABSENT else value

    def __getitem__(self, key: Hashable) -> Any:
        original = self.cache.original
        if key not in self and type(original) is Counter:
            return 0
        if key not in self:
            if type(original) is not defaultdict or original.default_factory is None:
                raise KeyError(key)
            self[key] = original.default_factory()
        return self.cache.read(key)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        cache, caches = self.cache, self.cache.caches
        if cache.is_nested and type(value) in (dict, defaultdict) and not value:
            if key not in self._inner:
                self._inner[key] = _Dict(Cache(caches, value.copy(), cache.field))
                caches.heap.add(self._inner[key])
            caches.unused_dicts.append((cache, value))
            value = self._inner[key]
        cache.write(key, value)

    def setdefault(self, key: Hashable, default: object = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, *args: Any, **named: object) -> None:
        if type(self.cache.original) is Counter:
            self.cache.give_up()
        for key, value in dict(*args, **named).items():
            self[key] = value

    def pop(self, key: Hashable, *default: object) -> Any:
        if issubclass(type(key), Placeholder):  # as in `pop(next(iter(cache)))`
            return self.popitem()[1]
        value = self.cache.read(key)
        if value is ABSENT and not default:
            raise KeyError(key)
        self.cache.write(key, ABSENT)
        return default[0] if value is ABSENT else value

    __delitem__ = pop

    def popitem(self, last: bool = True) -> tuple[object, object]:
        self.cache.evict(kept=not last)
        unknown = Placeholder(self.field_roles, self.hidden_fields)
        return unknown, unknown

    def adopt(self, made: Any) -> bool:
        original = self.cache.original
        factories = (getattr(each, "default_factory", None) for each in (made, original))
        if type(made) is not type(original) or not operator.is_(*factories):
            return False
        for key, value in made.items():
            self.cache.write(key, value)
        return True

    def clear(self) -> None:
        self.cache.evict(kept=0)

    def move_to_end(self, key: Hashable, last: bool = True) -> None:
        if not last:
            self.cache.give_up()
        self[key]

    def copy(self) -> dict[Hashable, Any]:
        cache = self.cache
        keys = {*cache.cells, *cache.options, *cache.original} if self._is_short() else {None}
        if set(map(type, keys)) - {str}:
            cache.give_up()
        cache.caches.note_use(cache)
        cache.caches.keys_read.add((cache, EVERY_KEY))
        found = {
            key: cache.read(key, True) for key in (*cache.original, *cache.options, *cache.cells)
        }
        return {key: value for key, value in found.items() if value is not ABSENT}

    def _is_short(self) -> bool:
        return max(len(self.cache.original), len(self.cache.options)) <= MAX_LISTED

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __iter__(self) -> Iterator[Hashable]:
        self.field_roles.shadow(self.hidden_fields, sys._getframe(1), ("iter",))
        return iter(self.copy())

    def __len__(self) -> int:
        self.field_roles.shadow(self.hidden_fields, sys._getframe(1), ("len",))
        return len(self.copy())

    def __bool__(self) -> bool:
        return bool(self.cache.placeholder())

    def __repr__(self) -> str:
        return repr(self.copy())

    __str__ = __repr__

    def summary(self, builtin: Callable[[Any], object]) -> object:
        return self.cache.placeholder()


class _List(_StandIn):
    __slots__ = ()

    def __len__(self) -> int:
        return len(self.cache.original)

    def _index(self, index: Any) -> int:
        return self.cache.give_up() if type(index) is slice else range(len(self))[index]

    def __getitem__(self, index: Any) -> Any:
        return self.cache.read(self._index(index))

    def __setitem__(self, index: Any, value: object) -> None:
        self.cache.write(self._index(index), value)


def _rows(cache: Cache, depth: int) -> Field:
    """Return the field whose promotion shows that an array is used whole at this depth."""
    field, roles = Field(cache.field, f"rows at depth {depth}"), cache.caches.roles
    roles.known.setdefault(field, FieldRole.ADDED_TO)
    roles.not_counters.add(field)
    return field


class _Array(_StandIn):
    """An array, or the part of it under `prefix`. Its keys are indices of `depth` axes."""

    __slots__ = ("_depth", "_prefix")

    def __init__(self, cache: Cache, depth: int, prefix: tuple[int, ...] = ()) -> None:
        super().__init__(cache, _rows(cache, len(prefix)) if prefix else None)
        self._depth, self._prefix = depth, prefix

    dtype = property(lambda self: self.cache.original.dtype)
    shape = property(lambda self: self.cache.original.shape[len(self._prefix) :])

    def __len__(self) -> int:
        return int(self.shape[0])

    def _split(self, index: Any) -> tuple[tuple[int, ...], tuple[Any, ...]]:
        """Return the key that an index begins with, and the rest of it."""
        whole = [*self._prefix, *(index if type(index) is tuple else [index])]
        while whole and type(whole[-1]) is slice and whole[-1] == slice(None):
            whole.pop()
        key, unusable = whole[: self._depth], (bool, np.bool_, np.ndarray)
        if not key or any(type(i) in unusable or not hasattr(type(i), "__index__") for i in key):
            self.cache.give_up()
        sizes = self.cache.original.shape
        key = [range(size)[operator.index(i)] for size, i in zip(sizes, key, strict=False)]
        return tuple(key), tuple(whole[self._depth :])

    def __getitem__(self, index: Any) -> Any:
        key, rest = self._split(index)
        if len(key) < self._depth:
            return _Array(self.cache, self._depth, key)
        return self.cache.read(key)[rest] if rest else self.cache.read(key)

    def __setitem__(self, index: Any, value: Any) -> None:
        cache, (key, rest) = self.cache, self._split(index)
        is_item = self._depth == cache.original.ndim
        if len(key) < self._depth:
            _Array(cache, self._depth, key).promote_fields()
        if rest or (key in cache.cells and not is_item):  # a row that was read shows the change
            cache.read(key)[rest or ...] = value
            cache.write(key, cache.cells[key])
        elif is_item and (self.dtype.hasobject or issubclass(type(value), Placeholder)):
            cache.write(key, value)
        else:
            cell = np.empty(cache.original.shape[self._depth :], self.dtype)
            cell[...] = value
            cache.write(key, cell[()] if is_item else cell)


class StandIns:
    """The stand-ins for all of a heap's containers that are taken for caches."""

    def __init__(self, caches: Caches) -> None:
        self.caches, self._installed = caches, list[Cache]()
        self._made: dict[tuple[int, int], _StandIn] = {}  # by the original's id and the depth

    def of(self, original: Any, field: Field) -> _StandIn:
        """Return the stand-in for a container."""
        caches, depth = self.caches, 0
        cache = Cache(caches, original, field)
        if type(original) is np.ndarray:
            levels, known = range(1, original.ndim), caches.roles.known
            depth = next(
                (d for d in levels if known[_rows(cache, d)] is FieldRole.STATE), len(levels) + 1
            )
        if (id(original), depth) not in self._made:
            if depth and not self._can_be_replaced(original, depth):
                cache.give_up()
            kind = _Dict if isinstance(original, dict) else _List
            made = self._made[id(original), depth] = _Array(cache, depth) if depth else kind(cache)
            caches.heap.add(made)
        return self._made[id(original), depth]

    def _can_be_replaced(self, array: Any, depth: int) -> bool:
        others = (each for each in self.caches.heap.arrays if each is not array)
        if any(type(each) is np.ndarray and np.may_share_memory(each, array) for each in others):
            return False
        return depth == array.ndim or not (depth > array.ndim or array.dtype.hasobject)

    def install(self, undos: list[Undo]) -> set[Field]:
        """Put them in place for a new attempt, and return their fields. The caller undoes that."""
        roles = self.caches.roles
        live = (pair for pair in roles.caches.values() if roles.known[pair[1]] < FieldRole.STATE)
        made = {id(original): self.of(original, field) for original, field in live}
        self._installed = [each.cache for each in made.values()]
        fields = {each.field for each in self._installed}
        if made and not self.caches.heap.replace_everywhere(made, undos):
            roles.promote(fields, FieldRole.STATE)
        self.caches.begin_attempt(fields)
        return fields

    def filled(self) -> set[Filled]:
        """Return the fields that were shown to hold a cache, where nothing else holds it."""
        caches, found = self.caches, set[Filled]()
        for cache in self._installed if caches.are_independent else ():
            slots = caches.heap.holders(cache.original)
            if (
                len(slots) != 1
                or cache.is_nested
                or slots[0][0].fields.get(slots[0][1]) is not cache.original
            ):
                continue
            field = Filled(*caches.roles.slots[slots[0]])
            if [*caches.roles.slots.values()].count(field) == 1:
                if isinstance(cache.original, dict):
                    for key in cache.original:
                        cache.options_for(key)
                field.admits = admission(cache.original, cache.options)
                found.add(field)
        return found
