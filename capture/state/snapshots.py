"""An environment's state as one hashable value, from which it can also be put back.

Objects of the heap are encoded by identity, so constants cost nothing. Those made since are encoded
by content, with their aliases kept.
"""

import hashlib
import sys
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.backup import as_array, fill, pickled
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
from ..chance.generators import LISTING_GENERATORS
from ..chance.proxy import Proxy
from ..chance.signals import Restart, continuous
from ..chance.sources import ListingSources, reseeds
from ..chance.uniform import Uniform
from .accumulator import Accumulator, Placeholder, has_clashing_names
from .counters import Counter, Formula, StepRange, ValueNeeded
from .encoding import NUMBERS, Decoder, Samples, forget, is_flat, is_unchanging
from .field_roles import FieldRole, FieldRoles, ReadDetector, opaque

BIG = 2**16  # bytes; a new array past this size is shared between snapshots, read-only
Snapshot: TypeAlias = tuple[Any, ...]  # one encoded value for each of `Snapshots.names`
_HISTORIES = (list, deque, dict, set, np.ndarray)
_COPIED = (*_HISTORIES, *NUMBERS, tuple, str)


def _is_named(function: object) -> bool:
    """Return whether it is ours, or a module's own and so not made afresh by the environment."""
    module = str(getattr(function, "__module__", ""))
    found = getattr(sys.modules.get(module), getattr(function, "__name__", ""), None)
    return found is function or module.startswith("exactgym.")


def _is_plain(kind: Any) -> bool:
    """Return whether an instance is nothing but its `__dict__`."""
    is_bare = kind.__new__ is object.__new__ and kind.__basicsize__ <= Decoder.__basicsize__
    return is_bare and bool(kind.__dictoffset__) and not hasattr(kind, "__slots__")


class Snapshots:
    """The taker and restorer of snapshots of the fields that vary.

    Args:
        heap: the objects.
        roles: the roles of their fields.
        sources: the listing generators.
        seeded: whether a real generator in the state may go on as a listing one.
        real: book-keeping fields that are restored to some real value, and not to a placeholder.

    Attributes:
        names: the name of each entry of a snapshot, for messages.
        outer: the indices of the entries that lie outside the bare environment.
    """

    def __init__(
        self,
        heap: Heap,
        roles: FieldRoles,
        sources: ListingSources,
        seeded: bool,
        real: Set[Field],
    ) -> None:
        self._heap, self._roles, self._sources, self._seeded = heap, roles, sources, seeded
        self._known, self._numbers = list(heap.objects), dict(heap.numbers)
        self._big: dict[Hashable, Array] = {}
        self.totals: Samples = {}  # a real value that each total has had
        self._real = real
        self._samples: Samples = {}  # the same for the fields in `real`
        self._with_totals = False
        self._roles_by_class: dict[type, dict[str, FieldRole]] = {}
        every = [(*slot, field, roles.known[field]) for slot, field in roles.slots.items()]
        self._unread = [(s.fields, name) for s, name, _, role in every if role is FieldRole.UNREAD]
        self._slots = [each for each in every if each[3] is not FieldRole.UNREAD]
        self.fields = [field for _, _, field, _ in self._slots]
        holders = (heap.holders(thing) for thing in roles.changing)
        self._holders = [*self.fields, *(roles.slots[h[0]] if h else None for h in holders)]
        self.names = [str(field or "a default") for field in self._holders]
        owners = [*(space.owner for space, *_ in self._slots), *roles.changing]
        self.outer = [i for i, owner in enumerate(owners) if not heap.is_inner(owner)]

    def key_covers(self, names: tuple[str, ...]) -> None:
        """Count all but these fields as outer, where a key is not for the whole environment."""
        self.outer = [i for i, f in enumerate(self._holders) if f is None or f.name not in names]

    def is_unset(self, encoded: object) -> bool:
        """Return whether an entry of a snapshot is None or absent."""
        return encoded is None or encoded == self._identity(ABSENT)

    @property
    def has_counters(self) -> bool:
        """Whether the snapshot that was last restored has any."""
        return bool(self._decoder.counters)

    @property
    def counts_steps(self) -> bool:
        """Whether any field is taken for a step counter."""
        return not {FieldRole.COUNTS_UP, FieldRole.COUNTS_DOWN}.isdisjoint(
            self._roles.known.values()
        )

    @property
    def shares_big_arrays(self) -> bool:
        """Whether any snapshot holds a shared, read-only array."""
        return bool(self._big)

    def restore(self, snapshot: Snapshot, when: StepRange | int, with_totals: bool = False) -> None:
        """Put the objects in the state of `snapshot`, once. The arguments are `restorer`'s."""
        self.restorer(snapshot, when, with_totals)()

    def restorer(
        self, snapshot: Snapshot, when: StepRange | int, with_totals: bool = False
    ) -> Callable[[], None]:
        """Return a function that puts the objects in the state of `snapshot`, as often as needed.

        Args:
            snapshot: one that `take` gave.
            when: the step. For a plain integer, the counters are plain integers.
            with_totals: whether totals get a real value that they have had, which must not matter.
        """
        samples = self.totals | self._samples if with_totals else self._samples
        decode = Decoder(self._known, self._roles, when, samples)
        absent, shared, fresh = self._unread[:], [], []
        for (space, name, _, _), encoded in zip(self._slots, snapshot):  # noqa: B905
            if samples or type(space.fields) is not dict or not is_unchanging(encoded):
                fresh.append((space.put, name, encoded))
            elif (value := decode(encoded)) is ABSENT:
                absent.append((space.fields, name))
            else:
                shared.append((space.fields, name, value))
        changing = list(zip(self._roles.changing, snapshot[len(self._slots) :], strict=True))

        def restore() -> None:
            self._decoder, self._with_totals, decode.made = decode, with_totals, []
            for fields, name in absent:
                fields.pop(name, None)
            for fields, name, value in shared:
                fields[name] = value
            for put, name, encoded in fresh:
                put(name, decode(encoded))
            for thing, encoded in changing:
                if type(encoded) is bytes:
                    array = as_array(thing)
                    array[...] = np.frombuffer(encoded, array.dtype).reshape(array.shape)
                else:
                    fill(thing, list(decode(encoded)))

        return restore

    def take(self, t: int, counting: bool | None = None, outer_only: bool = False) -> Snapshot:
        """Return the present state.

        Args:
            t: the number of steps so far.
            counting: True after a step and False after a reset, where counters must have behaved as
                such; None where play does not go on.
            outer_only: whether to take only the entries in `outer`.
        """
        self._t, self._counting = t, counting
        self._new_objects: dict[int, int] = {}  # new mutable objects, by id
        self._alive: list[object] = []  # so that no id is used again meanwhile
        self._hidden: list[tuple[Field, Any, bool]] = []  # real histories, and their items
        self._bases: set[int] = set()
        slots, changing = self._slots, self._roles.changing
        if outer_only:
            changing = [changing[i - len(slots)] for i in self.outer if i >= len(slots)]
            slots = [slots[i] for i in self.outer if i < len(slots)]
        encoded = []
        for space, name, self._field, role in slots:
            value = space.fields.get(name, ABSENT)
            if role is not FieldRole.STATE:
                if value is ABSENT and space.is_instance:
                    value = getattr(space.kind, name, ABSENT)
                encoded.append(self._encode_non_state(self._field, role, value))
            else:
                encoded.append(value if type(value) in ATOMS else self._encode(value))
        for thing in changing:
            array = as_array(thing)
            is_plain = isinstance(array, np.ndarray) and not array.dtype.hasobject
            encoded.append(array.tobytes() if is_plain else self._encode(tuple(contents(thing))))
        if self._hidden:
            self._check_aliases()
        return tuple(encoded)

    def _encode_non_state(self, field: Field, role: FieldRole, value: Any) -> Any:
        """Encode a field that is less than state, or promote it."""
        kind = type(value)
        if role >= FieldRole.COUNTS_UP:
            return self._counter(field, 1 if role is FieldRole.COUNTS_UP else -1, value)
        if self._real and field in self._real and kind is not bool and issubclass(kind, _COPIED):
            length = len(value) if role is FieldRole.LENGTH else None
            self._samples[field, length] = value
            return Decoder.accumulator, field, False, length
        if role is FieldRole.LENGTH:
            if kind in (list, deque):
                self._hidden.append((field, value, True))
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
            return self._encode(value)
        if self._with_totals:  # this snapshot is only compared, by `fits`
            return Decoder.accumulator, field, False
        if kind is types.BuiltinMethodType and value.__name__ == "append":
            self._hidden.append((field, value.__self__, True))
            return (Decoder.recorder,)
        if value is forget:
            return (Decoder.recorder,)
        if kind in (Counter, Formula, Uniform) or issubclass(kind, (*NUMBERS, str)):
            if not is_singleton(value):
                if kind not in (Counter, Formula, Uniform):
                    self.totals[field, None] = value
                return Decoder.accumulator, field, field not in self._roles.unindexable
        elif issubclass(kind, (*_HISTORIES, tuple, Iterator)) and not has_clashing_names(value):
            return Decoder.accumulator, field, self._hide(field, value)
        self._roles.promote([field], FieldRole.STATE)

    def _hide(self, field: Field, history: Any) -> bool:
        """Note a real history for `_check_aliases`, and return whether it may be indexed."""
        self._hidden.append((field, history, True))
        if field in self._roles.unindexable:
            return False
        inner = [history]
        for each in inner:
            if type(each) in (Accumulator, Counter, Formula):
                continue
            if has_clashing_names(each):
                return False
            if isinstance(each, np.ndarray):
                if each.dtype.hasobject:
                    return False
            elif isinstance(each, (*_HISTORIES, tuple)) and len(inner) < 10_000:
                inner += [x for x in contents(each) if type(x) not in ATOMS or x is None]
            elif not isinstance(each, np.number):
                return False
        self._hidden += [(field, each, False) for each in inner[1:] if type(each) is not tuple]
        return True

    def _check_aliases(self) -> None:
        """Promote a history to state if what is added to it would show under another name."""
        roles = self._roles
        first: dict[int, Field] = {}
        for field, thing, is_whole in self._hidden:
            if type(thing) is tuple:
                continue
            base = thing.base if type(thing) is np.ndarray and thing.base is not None else thing
            holders = (roles.slots.get(slot) for slot in self._heap.holders(base))
            has_two_names = is_whole and first.setdefault(id(base), field) != field
            if (
                id(base) in self._new_objects
                or id(base) in self._bases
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
            if self._counting is None:
                return self._encode(value)
            self._roles.promote([field], FieldRole.STATE)
        at_start = (value.value if is_counter else value) - slope * self._t
        if self._counting:
            is_own = value.field == field if is_counter else isinstance(self._decoder.when, int)
            if not is_own or (field, at_start) not in self._decoder.counters:
                falls = is_own and slope == 1 and (field, at_start + 2) in self._decoder.counters
                self._roles.promote([field], FieldRole.COUNTS_DOWN if falls else FieldRole.STATE)
        return Decoder.counter, field, at_start, slope

    def _identity(self, value: object) -> object:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._known)
            self._known.append(value)
        return Decoder.same, self._numbers[id(value)]

    def _register(self, value: object) -> None:
        self._new_objects[id(value)] = len(self._new_objects)
        self._alive.append(value)

    def _encode_all(self, items: Iterable[object]) -> tuple[Any, ...]:
        return tuple([item if type(item) in ATOMS else self._encode(item) for item in items])

    def _encode(self, value: Any) -> Any:
        """Encode a value that is state. The commonest types come first, for speed."""
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            if ATOMS.issuperset(map(type, value)):
                return Decoder.flat_tuple, value
            return Decoder.immutable, tuple, self._encode_all(value)
        if id(value) in self._new_objects:
            return Decoder.alias, self._new_objects[id(value)]
        if id(value) in self._numbers and not issubclass(kind, np.generic | Iterator | tuple):
            return Decoder.same, self._numbers[id(value)]
        if kind in self._roles_by_class:
            return self._instance(value)
        if kind in (list, set, dict):
            self._register(value)
            if kind is not dict and ATOMS.issuperset(map(type, value)):
                return Decoder.flat, kind, (tuple if kind is list else frozenset)(value)
            items = self._encode_all(contents(value))
            if kind is set and all(map(is_flat, items)):
                return Decoder.container, kind, frozenset(items)
            return Decoder.container, kind, items
        if kind is np.ndarray:
            return self._array(value)
        return self._encode_other(value)

    def _encode_other(self, value: Any) -> Any:
        kind = type(value)
        if kind is Counter and self._counting is None:
            return value.value
        if kind in (Counter, Formula):
            raise ValueNeeded
        if issubclass(kind, Placeholder):
            value.promote_fields()
        if kind is Uniform:
            raise continuous(f"a uniform one, which it keeps in {self._field}")
        if kind in (*LISTING_GENERATORS, Proxy, ReadDetector) or is_singleton(value):
            return self._identity(value)
        if issubclass(kind, Generator):
            if not self._seeded:
                raise reseeds()
            return self._identity(self._sources.shared_substitute(value))
        if issubclass(kind, np.number):
            return Decoder.scalar, kind, value.item()
        if issubclass(kind, tuple | frozenset):
            items = self._encode_all(value)
            unordered = kind is frozenset and all(map(is_flat, items))
            return Decoder.immutable, kind, frozenset(items) if unordered else items
        if callable(value) and _is_named(value):
            return self._identity(value)
        if is_sealed(kind):  # such as a DataFrame, which is only safe to remake whole
            if (saved := pickled(value)) is None:
                raise opaque(value, self._field)
            self._register(value)
            return Decoder.unpickled, saved
        if is_tensor(value):
            array = self._encode(as_array(value).copy())
            self._register(value)
            return Decoder.tensor, array
        if _is_plain(kind):
            self._roles_by_class[kind] = {}
            return self._instance(value)
        return self._reduced(value)

    def _instance(self, value: Any) -> Any:
        self._new_objects[id(value)] = len(self._new_objects)
        self._alive.append(value)
        kind = type(value)
        by_name, encoded = self._roles_by_class[kind], [Decoder.instance, kind]
        for name, each in value.__dict__.items():
            role = by_name.get(name)
            if role is None:
                role = by_name[name] = self._roles.of(Field(kind, name))
            if role is FieldRole.STATE:
                encoded.append((name, each if type(each) in ATOMS else self._encode(each)))
            elif role:
                encoded.append((name, self._encode_non_state(Field(kind, name), role, each)))
        return tuple(encoded)

    def _reduced(self, value: Any) -> Any:
        try:
            make, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        except Exception:
            raise opaque(value, self._field) from None
        if not callable(make):
            raise opaque(value, self._field)
        made = self._encode(make), self._encode(args)
        self._register(value)
        rest = self._encode_all((state, tuple(items or ()), tuple(pairs or ())))
        return Decoder.reduced, *made, *rest

    def _array(self, array: Any) -> Any:
        roles, base = self._roles, array.base if type(array.base) is np.ndarray else array
        if base is not array and (roles.keeps_views or id(base) in self._numbers):
            encoded, offset = self._encode(base), array.ctypes.data - base.ctypes.data
            if encoded[0] is not Decoder.array or base.flags.c_contiguous:
                self._register(array)
                return Decoder.view, encoded, array.shape, array.dtype, offset, array.strides
            raise opaque(array, self._field)
        if id(base) in self._bases and not roles.keeps_views:
            roles.keeps_views = True
            raise Restart
        self._bases.add(id(base))
        if array.dtype.hasobject:
            self._register(array)
            return Decoder.array, array.dtype, array.shape, self._encode_all(array.flat)
        if array.nbytes > BIG and roles.shares_big_arrays:
            key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
            if key not in self._big:
                self._big[key] = array.copy()
                self._big[key].flags.writeable = False
            return self._identity(self._big[key])
        self._register(array)
        return Decoder.array, array.dtype, array.shape, array.tobytes()
