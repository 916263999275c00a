"""Hashable copies of what a call holds in the middle of its run, equal only if they play alike.

A copy is a flat series of tokens, in which each value says its type and its size before its parts.
Objects of the heap go by identity, and all others by content, with their aliases kept. Unlike a
snapshot, a copy cannot be put back, and making one leaves placeholders and fields' roles alone.
"""

import enum
import functools
import marshal
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Container, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.heap import ABSENT
from ..chance.paths import Chance
from ..chance.proxy import Proxy
from ..chance.seeds import Seedable
from ..continuous.forms import Applied, Form, Ledger, Variable
from ..continuous.laws import Law
from ..continuous.real import Real
from ..fields.accumulator import Accumulator, Placeholder
from ..fields.counters import Counter, Formula, StepRange
from ..fields.field_roles import FieldRoles, ReadDetector
from ..generators.sources import ListingSources

MAX_TOKENS = 100_000
_SIMPLE = frozenset({int, float, bool, str, bytes, type(None)})
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # a class statement sets only the first of these flags
# These hold nothing that differs between two paths, though they may be made afresh for a call.
_SETTINGS = (Chance, FieldRoles, ListingSources, StepRange)
_PLACEHOLDERS = (Placeholder, Accumulator, Counter, Formula)
_CONTINUOUS = (Real, Form, Variable, Applied, Ledger)
_CONSTANTS = {Proxy, ReadDetector, types.CodeType, types.EllipsisType, types.MethodDescriptorType}
_CONSTANTS |= {types.WrapperDescriptorType, type(np.sum), type(functools.cache(len))}
_SINGLETONS = (enum.Enum, type, types.ModuleType, np.dtype, np.ufunc, Law)
_ITERATORS: list[Any] = [range(0), [], (), "", "é", {}, {}.values(), {}.items(), set(), deque()]
_PICKLED = {*map(type, map(iter, _ITERATORS)), type(reversed([])), enumerate, zip, reversed}
_PICKLED |= {map, filter, slice, range, complex, bytearray, functools.partial}


def is_ours(module: object) -> bool:
    """Return whether this is the name of a module that takes part in capturing."""
    return str(module).startswith("exactgym.capture.")


class Unknown(Exception):
    """The error for a value whose insides cannot be seen."""


class Freezer:
    """The maker of one copy. `fixed` holds the ids of the objects that go by identity."""

    def __init__(self, fixed: Container[int]) -> None:
        self.tokens: list[Hashable] = []
        self._fixed = fixed
        self._seen: dict[int, tuple[int, object]] = {}  # each is kept, so that no id is used again

    def add(self, value: Any) -> None:
        """Add a value to the copy, or raise `Unknown`."""
        kind: Any = type(value)
        if kind is int or value is None:
            self.tokens.append(value)
        elif kind in _SIMPLE:
            self.tokens += kind, value.hex() if kind is float else value
        elif id(value) in self._fixed:
            self.tokens += "fixed", id(value)
        elif id(value) in self._seen:
            self.tokens += "alias", self._seen[id(value)][0]
        else:
            self.tokens.append(kind)
            _method_for(kind)(self, value)

    def add_all(self, items: Collection[Any]) -> None:
        """Add some values, in their order."""
        if _SIMPLE.issuperset(map(type, items)):
            self.tokens.append(marshal.dumps(tuple(items), 2))  # later versions tell aliases apart
            return
        if len(self.tokens) + len(items) > MAX_TOKENS:
            raise Unknown
        self.tokens.append(len(items))
        for each in items:
            self.add(each)

    def add_named(self, values: dict[str, Any]) -> None:
        """Add some variables or attributes."""
        self.tokens.append(tuple(values))
        self.add_all(values.values())

    def add_contents(self, thing: Any) -> None:
        """Add what lies in an array or a container that goes by identity."""
        if not issubclass(type(thing), np.ndarray):
            self._items(thing)
        elif thing.dtype.hasobject:
            self.add_all(thing.ravel().tolist())
        else:
            self.tokens.append(thing.tobytes())

    def leave_out(self, value: object) -> None:
        """Let a mutable value, which is described in some other way, count only by its aliases."""
        self._register(value)

    def _register(self, value: object) -> None:
        self._seen.setdefault(id(value), (len(self._seen), value))

    def _nothing(self, value: object) -> None:
        pass

    def _unknown(self, value: object) -> None:
        raise Unknown

    def _identity(self, value: Any) -> None:
        self.tokens += id(value), value

    def _generator(self, value: Seedable) -> None:
        self.tokens += id(value), value, value.label, len(value.twins)

    def _scalar(self, value: np.generic) -> None:
        self.tokens += value.dtype, value.tobytes()

    def _items(self, value: Any) -> None:
        kind = type(value)
        if not issubclass(kind, list | tuple | dict | set | frozenset | deque):
            raise Unknown
        if type(kind.__iter__) is types.FunctionType:  # which need not show all that it holds
            raise Unknown
        self.add_all(value)
        if issubclass(kind, dict):
            self.add_all(value.values())
        if issubclass(kind, deque | defaultdict):
            self.add(value.maxlen if issubclass(kind, deque) else value.default_factory)

    def _container(self, value: Any) -> None:
        self._register(value)
        self._items(value)

    def _array(self, array: Any) -> None:
        self._register(array)
        self.tokens += array.dtype, array.shape, array.strides, array.flags.writeable
        if type(base := array.base) is np.ndarray:
            self.tokens.append(array.ctypes.data - base.ctypes.data)
            self.add(base)
        elif base is None or type(base) is bytes:
            self.tokens.append(None)
            self.add_contents(array)
        else:
            raise Unknown

    def _attributes(self, value: Any) -> None:
        kind: Any = type(value)
        if kind.__dictoffset__:
            self.add_named(object.__getattribute__(value, "__dict__"))
        for slot in _slots(kind):
            try:
                held = slot.__get__(value)
            except AttributeError:
                held = ABSENT
            self.add(held)

    def _instance(self, value: Any) -> None:
        self._register(value)
        self._attributes(value)

    def _subclassed_container(self, value: Any) -> None:
        if not issubclass(type(value), tuple):
            self._register(value)
        self._items(value)
        self._attributes(value)

    def _accumulator(self, value: Any) -> None:
        if value.length is not None:  # only then can adding to it be seen
            self._register(value)
        self.tokens += value.hidden_fields, value.has_items, value.length, value.capacity

    def _function(self, function: types.FunctionType) -> None:
        self._register(function)
        self.tokens += id(function.__code__), function.__code__, id(function.__globals__)
        self.add_all((function.__defaults__, function.__kwdefaults__, function.__closure__))
        self._items(vars(function))

    def _cell(self, cell: types.CellType) -> None:
        self._register(cell)
        held = ABSENT
        with suppress(ValueError):
            held = cell.cell_contents
        self.add(held)

    def _method(self, method: Any) -> None:
        self.add_all((method.__self__, getattr(method, "__func__", None) or method.__name__))

    def _pickled(self, value: Any) -> None:
        if type(value) not in (range, slice, complex):
            self._register(value)
        self.add((value.real, value.imag) if type(value) is complex else value.__reduce__()[1:])


@functools.lru_cache(1024)
def _slots(kind: type) -> list[Any]:
    owned = (each for owner in kind.__mro__ if _is_python(owner) for each in vars(owner).values())
    return [each for each in owned if type(each) is types.MemberDescriptorType]


def _is_python(kind: type) -> bool:
    """Return whether a class is written in Python, so that its attributes are all that it adds."""
    is_made = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    return is_made and type(vars(kind).get("__new__")) is not types.BuiltinFunctionType


_CONTAINERS = (list, dict, set, deque, defaultdict, OrderedDict)
_METHODS: dict[type, Callable[[Freezer, Any], None]] = {
    **dict.fromkeys(_CONTAINERS, Freezer._container),
    **dict.fromkeys((tuple, frozenset), Freezer.add_all),
    **dict.fromkeys(_SETTINGS, Freezer._nothing),
    **dict.fromkeys(_CONSTANTS, Freezer._identity),
    **dict.fromkeys(_PICKLED, Freezer._pickled),
    **dict.fromkeys(_PLACEHOLDERS, Freezer._attributes),
    **dict.fromkeys((types.MethodType, types.BuiltinMethodType), Freezer._method),
    Accumulator: Freezer._accumulator,
    **dict.fromkeys(_CONTINUOUS, Freezer._instance),
    np.ndarray: Freezer._array,
    types.FunctionType: Freezer._function,
    types.CellType: Freezer._cell,
    types.SimpleNamespace: Freezer._instance,
}


@functools.lru_cache(1024)
def _method_for(kind: type) -> Callable[[Freezer, Any], None]:
    """Return the method that copies the values of a type."""
    if kind in _METHODS:
        return _METHODS[kind]
    is_own = is_ours(kind.__module__)
    if issubclass(kind, _SINGLETONS):
        return Freezer._identity
    if issubclass(kind, Seedable):
        return Freezer._generator
    if issubclass(kind, np.number | np.bool_ | np.character):
        return Freezer._scalar
    native = next(each for each in kind.__mro__ if not _is_python(each))
    if native in (*_CONTAINERS, tuple) and (native is tuple or not is_own):
        return Freezer._subclassed_container
    return Freezer._instance if native is object and not is_own else Freezer._unknown
