"""An environment's state as one hashable value, from which it can also be put back.

Objects of the heap are frozen by identity, so constants cost nothing. Those made since are frozen
by content, with their aliases kept.
"""

import hashlib
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ...core.heap import (
    ABSENT,
    ATOMS,
    Field,
    Generator,
    Heap,
    contents,
    is_sealed,
    is_singleton,
    is_tensor,
)
from ..chance.generators import STAND_INS
from ..chance.proxy import Proxy
from ..chance.signals import Restart, continuous
from ..chance.sources import ListingSources, reseeds
from ..chance.uniform import Uniform
from .accumulator import Accumulator, Untouched
from .backup import as_array, fill, pickled
from .counters import Counter, Moment
from .field_roles import FieldRole, FieldRoles, Tripwire, opaque
from .frozen import NUMBERS, Thawing, forget, is_flat

BIG = 2**16  # bytes; a new array past this size is shared between snapshots, read-only
Snapshot: TypeAlias = tuple[Any, ...]  # one frozen value for each of `Snapshots.names`
_HISTORIES = (list, deque, dict, set, np.ndarray)


def _is_named(function: Any) -> bool:
    """Whether it is ours, or a module's own and so not made afresh by the environment."""
    module = str(getattr(function, "__module__", ""))
    found = getattr(sys.modules.get(module), getattr(function, "__name__", ""), None)
    return found is function or module.startswith("exactgym.")


def _is_plain(kind: Any) -> bool:
    """Whether an instance is nothing but its `__dict__`."""
    is_bare = kind.__new__ is object.__new__ and kind.__basicsize__ <= Thawing.__basicsize__
    return is_bare and bool(kind.__dictoffset__) and not hasattr(kind, "__slots__")


class Snapshots:
    def __init__(
        self, heap: Heap, levels: FieldRoles, sources: ListingSources, seeded: bool
    ) -> None:
        """With `seeded`, a real generator in the state goes on as a stand-in."""
        self._heap, self._levels, self._sources, self._seeded = heap, levels, sources, seeded
        self._known, self._numbers = list(heap.objects), dict(heap.numbers)
        self._big: dict[Any, Any] = {}
        self.totals: dict[Field, Any] = {}  # a real value that each unseen number has had
        self._with_totals = False
        self._plans: dict[type, dict[str, FieldRole]] = {}
        every = [(*slot, field, levels.known[field]) for slot, field in levels.slots.items()]
        self._unread = [
            (s.fields, name) for s, name, _, level in every if level is FieldRole.UNREAD
        ]
        self._slots = [each for each in every if each[3] is not FieldRole.UNREAD]
        self.fields = [field for _, _, field, _ in self._slots]
        holders = (heap.holders(thing) for thing in levels.changing)
        self.names = [str(field) for field in self.fields]
        self.names += [str(levels.slots[each[0]]) if each else "a default" for each in holders]
        owners = [*(space.owner for space, *_ in self._slots), *levels.changing]
        self.outer = [i for i, owner in enumerate(owners) if not heap.is_inner(owner)]

    def key_covers(self, names: tuple[str, ...]) -> None:
        """Count all but these fields as outer, where a key is not for the whole environment."""
        ends = (name.rpartition(".")[2] for name in self.names)
        self.outer = [i for i, name in enumerate(ends) if name not in names]

    def is_unset(self, frozen: Any) -> bool:
        return frozen is None or frozen == self._identity(ABSENT)

    @property
    def has_counters(self) -> bool:
        """Whether the snapshot that was last restored has any."""
        return bool(self._thawed.counters)

    @property
    def shares_big_arrays(self) -> bool:
        return bool(self._big)

    def restore(self, snapshot: Snapshot, moment: Moment | int, with_totals: bool = False) -> None:
        """For a plain step number, counters are plain integers. `with_totals` puts back unseen
        numbers as some real value that they have had, which must make no difference."""
        totals = self.totals if with_totals else {}
        self._thawed = thaw = Thawing(self._known, self._levels, moment, totals)
        self._with_totals = with_totals
        for fields, name in self._unread:
            fields.pop(name, None)
        for (space, name, _, _), frozen in zip(self._slots, snapshot):  # noqa: B905
            space.put(name, frozen[0](thaw, *frozen[1:]) if type(frozen) is tuple else frozen)
        for thing, frozen in zip(self._levels.changing, snapshot[len(self._slots) :], strict=True):
            if type(frozen) is bytes:
                array = as_array(thing)
                array[...] = np.frombuffer(frozen, array.dtype).reshape(array.shape)
            else:
                fill(thing, list(thaw(frozen)))

    def take(self, t: int, counting: bool | None = None, outer_only: bool = False) -> Snapshot:
        """After `t` steps. `counting` is True after a step and False after a reset, where counters
        must have behaved as such, and None where play does not go on."""
        self._t, self._counting = t, counting
        self._seen: dict[int, int] = {}  # new mutable objects, by id
        self._alive: list[Any] = []  # so that no id is used again meanwhile
        self._hidden: list[tuple[Field, Any, bool]] = []  # real histories, and their items
        self._bases: set[int] = set()
        slots, changing = self._slots, self._levels.changing
        if outer_only:
            changing = [changing[i - len(slots)] for i in self.outer if i >= len(slots)]
            slots = [slots[i] for i in self.outer if i < len(slots)]
        frozen = []
        for space, name, self._field, level in slots:
            value = space.fields.get(name, ABSENT)
            if level is not FieldRole.STATE:
                if value is ABSENT and space.is_instance:
                    value = getattr(space.kind, name, ABSENT)
                frozen.append(self._lesser(self._field, level, value))
            else:
                frozen.append(value if type(value) in ATOMS else self._freeze(value))
        for thing in changing:
            array = as_array(thing)
            is_plain = isinstance(array, np.ndarray) and not array.dtype.hasobject
            frozen.append(array.tobytes() if is_plain else self._freeze(tuple(contents(thing))))
        if self._hidden:
            self._check_aliases()
        return tuple(frozen)

    def _lesser(self, field: Field, level: FieldRole, value: Any) -> Any:
        """Freeze a field that is less than state, or find that it is more."""
        kind = type(value)
        if level >= FieldRole.COUNTS_UP:
            return self._counter(field, 1 if level is FieldRole.COUNTS_UP else -1, value)
        if level is FieldRole.LENGTH:
            if kind in (list, deque):
                self._hidden.append((field, value, True))
                return Thawing.unseen, field, False, len(value), getattr(value, "maxlen", None)
            if kind is Accumulator and value.length is not None:
                return Thawing.unseen, field, False, value.length, value.room
            if value is not None and value is not ABSENT:
                self._levels.promote([field], FieldRole.COUNTS_UP)
        if kind is Accumulator:
            if value.fields != {field} and not value.has_items:  # two names for one history
                value.look()
            return Thawing.unseen, field, value.has_items and field not in self._levels.sealed
        if value is None or value is ABSENT or kind in (bool, np.bool_):
            return self._freeze(value)
        if self._with_totals:  # this snapshot is only compared, by `fits`
            return Thawing.unseen, field, False
        if kind is types.BuiltinMethodType and value.__name__ == "append":
            self._hidden.append((field, value.__self__, True))
            return (Thawing.recorder,)
        if value is forget:
            return (Thawing.recorder,)
        if kind in (Counter, Uniform) or issubclass(kind, (*NUMBERS, str)):
            if not is_singleton(value):
                if kind not in (Counter, Uniform):
                    self.totals[field] = value
                return Thawing.unseen, field, field not in self._levels.sealed
        elif issubclass(kind, (*_HISTORIES, tuple, Iterator)):
            return Thawing.unseen, field, self._hide(field, value)
        self._levels.promote([field], FieldRole.STATE)

    def _hide(self, field: Field, history: Any) -> bool:
        """Note a real history for `_check_aliases`, and say whether it may be indexed."""
        self._hidden.append((field, history, True))
        if field in self._levels.sealed:
            return False
        inner = [history]
        for each in inner:
            if type(each) in (Accumulator, Counter):
                continue
            if isinstance(each, np.ndarray):
                if each.dtype.hasobject:
                    return False
            elif isinstance(each, (*_HISTORIES, tuple)) and len(inner) < 10_000:
                inner += [
                    item for item in contents(each) if type(item) not in ATOMS or item is None
                ]
            elif not isinstance(each, np.number):
                return False
        self._hidden += [(field, each, False) for each in inner[1:] if type(each) is not tuple]
        return True

    def _check_aliases(self) -> None:
        """What is added to a history must not show under another name."""
        levels = self._levels
        first: dict[int, Field] = {}
        for field, thing, is_whole in self._hidden:
            if type(thing) is tuple:
                continue
            base = thing.base if type(thing) is np.ndarray and thing.base is not None else thing
            holders = (levels.slots.get(slot) for slot in self._heap.holders(base))
            if (
                id(base) in self._seen
                or id(base) in self._bases
                or any(each is None or levels.known[each] is FieldRole.STATE for each in holders)
                or (is_whole and first.setdefault(id(base), field) != field and self._has_length)
            ):
                levels.sealed.add(field)
                levels.promote([field] * is_whole, FieldRole.STATE)

    @property
    def _has_length(self) -> bool:
        return FieldRole.LENGTH in self._levels.known.values()

    def _counter(self, field: Field, slope: int, value: Any) -> Any:
        if value is None:  # as in another instance of the class, which is never reset
            return None
        is_counter = type(value) is Counter
        if not is_counter and type(value) not in (int, np.int64):
            if self._counting is None:
                return self._freeze(value)
            self._levels.promote([field], FieldRole.STATE)
        at_start = (value.value if is_counter else value) - slope * self._t
        if self._counting:
            is_own = value.field == field if is_counter else isinstance(self._thawed.moment, int)
            if not is_own or (field, at_start) not in self._thawed.counters:
                falls = is_own and slope == 1 and (field, at_start + 2) in self._thawed.counters
                self._levels.promote([field], FieldRole.COUNTS_DOWN if falls else FieldRole.STATE)
        return Thawing.counter, field, at_start, slope

    def _identity(self, value: Any) -> Any:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._known)
            self._known.append(value)
        return Thawing.same, self._numbers[id(value)]

    def _meet(self, value: Any) -> None:
        self._seen[id(value)] = len(self._seen)
        self._alive.append(value)

    def _all(self, items: Any) -> tuple[Any, ...]:
        return tuple([item if type(item) in ATOMS else self._freeze(item) for item in items])

    def _freeze(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            if ATOMS.issuperset(map(type, value)):
                return Thawing.flat_tuple, value
            return Thawing.immutable, tuple, self._all(value)
        if id(value) in self._seen:
            return Thawing.alias, self._seen[id(value)]
        if id(value) in self._numbers and not issubclass(kind, np.generic | Iterator | tuple):
            return Thawing.same, self._numbers[id(value)]
        if kind in self._plans:
            return self._instance(value)
        if kind in (list, set, dict):
            self._meet(value)
            if kind is not dict and ATOMS.issuperset(map(type, value)):
                return Thawing.flat, kind, (tuple if kind is list else frozenset)(value)
            items = self._all(contents(value))
            if kind is set and all(map(is_flat, items)):
                return Thawing.container, kind, frozenset(items)
            return Thawing.container, kind, items
        if kind is np.ndarray:
            return self._array(value)
        return self._rarer(value)

    def _rarer(self, value: Any) -> Any:
        kind = type(value)
        if kind is Counter:
            return value.value if self._counting is None else value.pin()
        if issubclass(kind, Untouched):
            value.look()
        if kind is Uniform:
            raise continuous(f"a uniform one, which it keeps in {self._field}")
        if kind in (*STAND_INS, Proxy, Tripwire) or is_singleton(value):
            return self._identity(value)
        if issubclass(kind, Generator):
            if not self._seeded:
                raise reseeds()
            return self._identity(self._sources.like(value))
        if issubclass(kind, np.number):
            return Thawing.scalar, kind, value.item()
        if issubclass(kind, tuple | frozenset):
            items = self._all(value)
            unordered = kind is frozenset and all(map(is_flat, items))
            return Thawing.immutable, kind, frozenset(items) if unordered else items
        if callable(value) and _is_named(value):
            return self._identity(value)
        if is_sealed(kind):  # such as a DataFrame, which is only safe to remake whole
            if (saved := pickled(value)) is None:
                raise opaque(value, self._field)
            self._meet(value)
            return Thawing.unpickled, saved
        if is_tensor(value):
            array = self._freeze(as_array(value).copy())
            self._meet(value)
            return Thawing.tensor, array
        if _is_plain(kind):
            self._plans[kind] = {}
            return self._instance(value)
        return self._reduced(value)

    def _instance(self, value: Any) -> Any:
        self._seen[id(value)] = len(self._seen)
        self._alive.append(value)
        kind = type(value)
        plan, frozen = self._plans[kind], [Thawing.instance, kind]
        for name, each in value.__dict__.items():
            level = plan.get(name)
            if level is None:
                level = plan[name] = self._levels.of(Field(kind, name))
            if level is FieldRole.STATE:
                frozen.append((name, each if type(each) in ATOMS else self._freeze(each)))
            elif level:
                frozen.append((name, self._lesser(Field(kind, name), level, each)))
        return tuple(frozen)

    def _reduced(self, value: Any) -> Any:
        try:
            make, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        except Exception:
            raise opaque(value, self._field) from None
        if not callable(make):
            raise opaque(value, self._field)
        made = self._freeze(make), self._freeze(args)
        self._meet(value)
        rest = self._all((state, tuple(items or ()), tuple(pairs or ())))
        return Thawing.reduced, *made, *rest

    def _array(self, array: Any) -> Any:
        levels, base = self._levels, array.base if type(array.base) is np.ndarray else array
        if base is not array and (levels.keeps_views or id(base) in self._numbers):
            frozen, offset = self._freeze(base), array.ctypes.data - base.ctypes.data
            if frozen[0] is not Thawing.array or base.flags.c_contiguous:
                self._meet(array)
                return Thawing.view, frozen, array.shape, array.dtype, offset, array.strides
            raise opaque(array, self._field)
        if id(base) in self._bases and not levels.keeps_views:
            levels.keeps_views = True
            raise Restart
        self._bases.add(id(base))
        if array.dtype.hasobject:
            self._meet(array)
            return Thawing.array, array.dtype, array.shape, self._all(array.flat)
        if array.nbytes > BIG and levels.shares_big_arrays:
            key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
            if key not in self._big:
                self._big[key] = array.copy()
                self._big[key].flags.writeable = False
            return self._identity(self._big[key])
        self._meet(array)
        return Thawing.array, array.dtype, array.shape, array.tobytes()
