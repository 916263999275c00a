"""Encoding the values that are state, as `Decoder` reads them.

Objects of the heap are encoded by identity, so constants cost nothing. Those made since are encoded
by content, with their aliases kept.
"""

import hashlib
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Set
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.backup import as_array, pickled
from ...core.heap import ATOMS, Field, Heap, contents, is_sealed, is_singleton, is_tensor
from ..chance.proxy import Proxy
from ..chance.signals import Refusal, Restart
from ..continuous.real import Real
from ..continuous.real_arrays import RealArray
from ..decks.deck_types import DeckDeque, DeckList, Entries
from ..fields.accumulator import Placeholder
from ..fields.counters import Counter, Formula, ValueNeeded
from ..fields.field_roles import FieldRole, FieldRoles, ReadDetector, opaque
from ..generators.sources import ListingSources
from .deck_encoder import DeckEncoder
from .encoding import Decoder, is_flat

BIG = 2**16  # bytes; a new array past this size is shared between snapshots, read-only
_STATE = FieldRole.STATE


def _is_named(function: object) -> bool:
    """Return whether it is ours, or a module's own and so not made afresh by the environment."""
    module = str(getattr(function, "__module__", ""))
    found = getattr(sys.modules.get(module), getattr(function, "__name__", ""), None)
    return found is function or module.startswith("exactgym.")


def _is_plain(kind: Any) -> bool:
    """Return whether an instance is nothing but its `__dict__`."""
    is_bare = kind.__new__ is object.__new__ and kind.__basicsize__ <= Decoder.__basicsize__
    return is_bare and bool(kind.__dictoffset__) and not hasattr(kind, "__slots__")


def _storage_of(tensor: Any) -> int:
    """Return the address of a tensor's memory; 0 if it has none, or is sparse."""
    is_dense = tensor.layout is sys.modules["torch"].strided
    return tensor.untyped_storage().data_ptr() if is_dense else 0


def _has_no_hash_of_its_own(kind: Any) -> bool:
    return kind.__hash__ is object.__hash__


class Encoder:
    """The encoder of one snapshot after another. A subclass encodes what is less than state.

    Attributes:
        known: the objects that are encoded by their identity.
        big: the shared, read-only arrays.
        decks: encodes cards, where the environment has any.
        ignores_views: whether arrays that share memory are encoded as if they did not.
        has_sets: whether it has met a set, of whose hash table no encoding says all.
        t: the number of steps before the present snapshot.
        counting: as for `Snapshots.take`.
        field: the field of the heap that is being encoded.
        name: the innermost attribute that is.
        new_objects: the numbers of the snapshot's mutable objects that are not the heap's, by id.
        bases: the ids of the arrays that own the memory of its arrays.
    """

    def __init__(
        self, heap: Heap, roles: FieldRoles, sources: ListingSources, seeded: bool
    ) -> None:
        self._heap, self._roles, self._sources, self._seeded = heap, roles, sources, seeded
        self.known, self._numbers = list(heap.objects), dict(heap.numbers)
        self.big: dict[Hashable, Array] = {}
        self.decks: Any = None
        self.ignores_views, self.has_sets, self.t, self.name = False, False, 0, ""
        self.counting: bool | None = None
        self.field: Field | None = None
        self.new_objects: dict[int, int] = {}
        self.bases: set[int] = set()
        self._alive: list[object] = []  # so that no id is used again meanwhile
        self._storages: dict[int, Field | None] = {}  # of the snapshot's tensors, by address
        self._sharing, self._changed_in_place = set[Field | None](), set[Field | None]()
        self._constant = {_storage_of(each) for each in heap.arrays if is_tensor(each)}
        self._roles_by_class: dict[type, dict[str, FieldRole]] = {}

    def non_state(self, field: Field, role: FieldRole, value: Any) -> Any:
        """Encode a field that is less than state, or promote it."""
        raise NotImplementedError

    def forget_objects(self) -> None:
        """Let go of the last snapshot's objects."""
        self.new_objects, self._alive, self.bases, self._storages = {}, [], set(), {}

    def identity(self, value: object) -> object:
        """Encode an object as itself."""
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.known)
            self.known.append(value)
        return Decoder.same, self._numbers[id(value)]

    def register(self, value: object) -> None:
        """Give a mutable object the next number, by which its aliases are encoded."""
        self.new_objects[id(value)] = len(self.new_objects)
        self._alive.append(value)

    def encode_all(self, items: Iterable[object]) -> tuple[Any, ...]:
        """Encode some values."""
        return tuple([item if type(item) in ATOMS else self.encode(item) for item in items])

    def encode(self, value: Any) -> Any:
        """Encode a value that is state. The commonest types come first, for speed."""
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            if self.decks:
                value = tuple(self.decks.items(value))
            if ATOMS.issuperset(map(type, value)):
                return Decoder.flat_tuple, value
            return Decoder.immutable, tuple, self.encode_all(value)
        if (number := id(value)) in self.new_objects:
            return Decoder.alias, self.new_objects[number]
        if number in self._numbers and not issubclass(kind, (np.generic, Iterator, tuple)):
            return Decoder.same, self._numbers[number]
        if kind is np.ndarray:
            return self.array(value)
        if kind in self._roles_by_class:
            return self._instance(value)
        if kind is list or kind is set or kind is dict:
            return self._container(value, kind, contents(value) if kind is dict else value)
        return self._encode_other(value)

    def note_set(self, items: Set[object]) -> None:
        """Note that the state has a set. Refuse one whose order would change with each restore."""
        self.has_sets = True
        if len(items) < 2 or ATOMS.issuperset(kinds := set(map(type, items))):
            return
        by_address = {k for k in kinds if _is_plain(k) and _has_no_hash_of_its_own(k)}
        for each in items if by_address else ():
            if type(each) in by_address and id(each) not in self._numbers:
                raise Refusal(
                    f"makes {type(each).__name__} objects and keeps them in a set, {self.field}, "
                    "whose order goes by their addresses in memory. Keep them in a list or a dict."
                )

    def _container(self, value: Any, kind: type, items: Any) -> Any:
        self.register(value)
        if kind is set:
            self.note_set(value)
        if self.decks:
            items = self.decks.items(items, kind is list)
        is_plain = ATOMS.issuperset(map(type, items))
        if is_plain and kind is not dict:
            return Decoder.flat, kind, (tuple if kind is list else frozenset)(items)
        items = tuple(items) if is_plain else self.encode_all(items)
        if kind is set and all(map(is_flat, items)):
            return Decoder.container, kind, frozenset(items)
        return Decoder.container, kind, items

    def _encode_other(self, value: Any) -> Any:
        kind = type(value)
        if kind in DeckEncoder.KINDS:
            return self.decks.encode(value)
        if kind is Entries:
            return self._reduced(value)
        if kind is DeckList:
            return self._container(value, list, list.copy(value))
        if kind is deque or kind is DeckDeque:
            self.register(value)
            items = self.decks.items(value) if self.decks else value
            return Decoder.queue, value.maxlen, self.encode_all(items)
        if kind is Counter and self.counting is None:
            return value.value
        if kind in (Counter, Formula):
            raise ValueNeeded
        if issubclass(kind, Placeholder):
            value.promote_fields()
        if kind is Real or kind is RealArray:
            return self.encode(value.in_state(self.field))
        if kind in (Proxy, ReadDetector) or is_singleton(value):
            return self.identity(value)
        if (source := self._sources.kept(value, self._seeded)) is not None:
            return self.identity(source)
        if issubclass(kind, np.number):
            return Decoder.scalar, kind, value.item()
        if issubclass(kind, tuple | frozenset):
            if kind is frozenset:
                self.note_set(value)
            items = self.encode_all(value)
            unordered = kind is frozenset and all(map(is_flat, items))
            return Decoder.immutable, kind, frozenset(items) if unordered else items
        if callable(value) and _is_named(value):
            return self.identity(value)
        if is_sealed(kind):  # such as a DataFrame, which is only safe to remake whole
            if (saved := pickled(value)) is None:
                raise opaque(value, self.field)
            self.register(value)
            return Decoder.unpickled, saved
        if is_tensor(value):
            self._note_tensor(value)
            array = self.encode(as_array(value).copy())
            self.register(value)
            return Decoder.tensor, array
        if _is_plain(kind):
            self._roles_by_class[kind] = {}
            return self._instance(value)
        return self._reduced(value)

    def _note_tensor(self, tensor: Any) -> None:
        """Refuse a change in place of tensors that share memory, since they are restored apart."""
        if not (storage := _storage_of(tensor)) or storage in self._constant:
            return
        if storage in self._storages:
            self._sharing |= {self.field, self._storages[storage]}
        self._storages[storage] = self.field
        if not tensor.is_inference() and tensor._version:
            self._changed_in_place.add(self.field)
        if both := self._sharing & self._changed_in_place:
            raise Refusal(
                f"changes a tensor in place, {min(map(str, both))}, that can share its memory with "
                "another. Use clone(), or NumPy's arrays."
            )

    def _instance(self, value: Any) -> Any:
        self.new_objects[id(value)] = len(self.new_objects)
        self._alive.append(value)
        kind = type(value)
        by_name, encoded = self._roles_by_class[kind], [Decoder.instance, kind]
        for pair in value.__dict__.items():
            name, each = pair
            role = by_name.get(name)
            if role is None:
                role = by_name[name] = self._roles.of(Field(kind, name))
            if role is _STATE and type(each) in ATOMS:
                encoded.append(pair)
            elif role is _STATE:
                self.name = name
                encoded.append((name, self.encode(each)))
            elif role:
                encoded.append((name, self.non_state(Field(kind, name), role, each)))
        return tuple(encoded)

    def _reduced(self, value: Any) -> Any:
        try:
            make, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
        except Exception:
            raise opaque(value, self.field) from None
        if not callable(make):
            raise opaque(value, self.field)
        made = self.encode(make), self.encode(args)
        self.register(value)
        rest = self.encode_all((state, tuple(items or ()), tuple(pairs or ())))
        return Decoder.reduced, *made, *rest

    def array(self, array: Any) -> Any:
        """Encode an array that is not the heap's."""
        roles, base = self._roles, array.base
        if type(base) is not np.ndarray:
            base = array
        elif (roles.keeps_views and not self.ignores_views) or id(base) in self._numbers:
            encoded, offset = self.encode(base), array.ctypes.data - base.ctypes.data
            if encoded[0] is not Decoder.array or base.flags.c_contiguous:
                self.register(array)
                return Decoder.view, encoded, array.shape, array.dtype, offset, array.strides
            raise opaque(array, self.field)
        if id(base) in self.bases and not (roles.keeps_views or self.ignores_views):
            roles.keeps_views = True
            raise Restart
        self.bases.add(id(base))
        if (dtype := array.dtype).hasobject:
            self.register(array)
            return Decoder.array, dtype, array.shape, self.encode_all(array.flat)
        if array.nbytes > BIG and roles.shares_big_arrays:
            key = dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
            if key not in self.big:
                self.big[key] = array.copy()
                self.big[key].flags.writeable = False
            return self.identity(self.big[key])
        self.register(array)
        return Decoder.array, dtype, array.shape, array.tobytes()
