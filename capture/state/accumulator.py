"""Placeholders for fields that may be no part of the state. Reading one shows that it is."""

import builtins
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...core.heap import Field, is_library
from ..chance.proxy import Proxy
from ..chance.real import Real
from ..chance.real_arrays import RealArray
from ..chance.uniform import Uniform
from .counters import Formula
from .field_roles import FieldRole, FieldRoles

_ADDING = {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "update"}
_DERIVING = {"astype", "copy", "count", "flatten", "item", "max", "mean", "min", "sum", "tolist"}
_WRITING = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)


class Placeholder:
    """A placeholder for the value of some fields, any use of which promotes them."""

    __slots__ = ("field_roles", "hidden_fields")  # no names that a user's object would have

    def __init__(self, roles: FieldRoles, fields: frozenset[Field]) -> None:
        self.field_roles, self.hidden_fields = roles, fields

    def promote_fields(self, *_: object, **__: object) -> NoReturn:
        """Restart the search with the fields as counters, from which they may go on to state."""
        self.field_roles.promote(self.hidden_fields, FieldRole.COUNTS_UP)

    def __getattr__(self, name: str) -> Any:
        self.promote_fields()

    __class__ = property(promote_fields)


class Accumulator(Placeholder):
    """A write-only placeholder for a running total or a history.

    What is computed from it is an accumulator too, and may go into `info` or other book-keeping.

    Attributes:
        has_items: whether it may be indexed: no item is None, or part of something else.
        length: that of a history whose length is state.
        capacity: the `maxlen` of such a history.
    """

    __slots__ = ("capacity", "has_items", "length")

    def __init__(
        self,
        roles: FieldRoles,
        fields: frozenset[Field],
        has_items: bool,
        length: int | None = None,
        capacity: int | None = None,
    ) -> None:
        super().__init__(roles, fields)
        self.has_items, self.length, self.capacity = has_items, length, capacity

    def _derive(self, *others: Any, **_: Any) -> "Accumulator":
        theirs = (each.hidden_fields for each in others if issubclass(type(each), Placeholder))
        return Accumulator(self.field_roles, self.hidden_fields.union(*theirs), self.has_items)

    def _used_by(self, *names: str) -> None:
        self.field_roles.shadow(self.hidden_fields, sys._getframe(2), names)

    def _length(self) -> int:
        if self.length is None:
            roles, fields = self.field_roles, self.hidden_fields
            untried = all(roles.known[field] < FieldRole.LENGTH for field in fields)
            roles.promote(fields, FieldRole.LENGTH if untried else FieldRole.STATE)
        return self.length

    def __len__(self) -> int:
        if self.length is None:
            self._used_by("len", "list", "tuple", "sorted")
        return self._length()

    def __bool__(self) -> bool:
        if self.length is None:
            self._used_by("max", "min", "bool")
        return self._length() > 0

    def __float__(self) -> NoReturn:
        self._used_by("float")
        self.promote_fields()

    def __int__(self) -> NoReturn:
        self._used_by("int")
        self.promote_fields()

    def __iter__(self) -> NoReturn:
        self._used_by("list", "tuple", "sorted", "sum", "max", "min", "set")
        self.promote_fields()

    def __str__(self) -> NoReturn:
        self._used_by("print", "str")
        self.promote_fields()

    def __getitem__(self, key: object) -> "Accumulator":
        if not self.has_items:
            self.promote_fields()
        return self._derive(key)

    def __setitem__(self, key: object, value: object) -> None:
        if (value is None and self.has_items) or self.length is not None:
            self.promote_fields()

    def get(self, key: object, default: object = None) -> "Accumulator":
        return self.promote_fields() if default is None else self[key]

    def __next__(self) -> "Accumulator":
        return self._derive()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _DERIVING:
            return self._derive
        if name not in _ADDING or (self.length is not None and name not in ("append", "clear")):
            self.promote_fields()
        return lambda *items: self._add(name, items)

    def _add(self, method: str, items: tuple[object, ...]) -> None:
        if self.has_items and any(item is None or has_clashing_names(item) for item in items):
            self.field_roles.unindexable |= self.hidden_fields
            self.field_roles.promote((), FieldRole.ADDED_TO)
        if self.length is not None:
            self.length = 0 if method == "clear" else min(self.length + 1, self.capacity or 2**62)

    def __array_ufunc__(
        self, _: object, method: str, *inputs: Any, **options: Any
    ) -> "Accumulator":
        written = (*options.get("out", ()), *inputs[: method == "at"])
        if any(type(each) is not Accumulator for each in written):
            self.promote_fields()
        return self._derive(*inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> "Accumulator":
        if function in _WRITING or "out" in options:
            self.promote_fields()
        return self._derive(*args)

    def __format__(self, spec: str) -> str:
        return "?" if "." in spec else self.promote_fields()  # a rounded figure is only for people


_ANSWERED = {*_ADDING, *_DERIVING, *Accumulator.__slots__, "get"}


def has_clashing_names(value: object) -> bool:
    """Return whether a user's object has data under a name that an `Accumulator` would answer for.

    A named tuple may have a field `count`, say. Reading it would go unnoticed.
    """
    if is_library(type(value).__module__):
        return False
    owners = (each for each in type(value).__mro__ if not is_library(each.__module__))
    spaces = [getattr(value, "__dict__", {}), *map(vars, owners)]
    return any(not callable(own[name]) for own in spaces for name in _ANSWERED.intersection(own))


def _call_builtin(builtin: Any, *args: Any, **options: Any) -> Any:
    if builtin is float and args and type(args[0]) is Uniform:
        return args[0]
    if builtin is float and args and type(args[0]) in (Real, RealArray):
        return args[0].as_float()
    if builtin is float and args and type(args[0]) is Formula:
        return args[0].apply(float, args[0])
    found = next((each for each in args if type(each) is Accumulator), None)
    if found is None or (builtin is len and found.length is not None):
        return builtin(*args, **options)
    return found._derive(*args)


def shadow_of(builtin: str) -> Proxy:
    """Return a replacement for a built-in, which gives an `Accumulator` when it is given one."""
    return Proxy(getattr(builtins, builtin), _call_builtin)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_OPERATORS = [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)]
_OPERATORS += "neg pos abs invert round lt le gt ge eq ne copy deepcopy".split()  # noqa: SIM905
_USES = "bool int float complex index hash len iter next reversed contains call str repr format"
_USES += " getitem setitem delitem floor ceil trunc divmod rdivmod enter reduce_ex array_ufunc"
for _name in (*_OPERATORS, *_USES.split()):
    setattr(Placeholder, f"__{_name}__", Placeholder.promote_fields)
for _name in _OPERATORS:
    setattr(Accumulator, f"__{_name}__", Accumulator._derive)
