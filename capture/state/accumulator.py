"""What stands for a total or a history: it can be added to, but not looked at."""

import builtins
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...core.heap import Field
from ..chance.proxy import Proxy
from ..chance.uniform import Uniform
from .field_roles import FieldRole, FieldRoles

_ADDING = {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "update"}
_DERIVING = {"astype", "copy", "count", "flatten", "item", "max", "mean", "min", "sum", "tolist"}
_WRITING = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)


class Untouched:
    """Stands for the value of `fields`. Any use of it promotes them."""

    __slots__ = ("fields", "levels")

    def __init__(self, levels: FieldRoles, fields: frozenset[Field]) -> None:
        self.levels, self.fields = levels, fields

    def look(self, *_: Any, **__: Any) -> NoReturn:
        self.levels.promote(self.fields, FieldRole.COUNTS_UP)

    def __getattr__(self, name: str) -> Any:
        self.look()

    __class__ = property(look)


class Accumulator(Untouched):
    """What is worked out from it is unseen too, and may go into `info` or other book-keeping."""

    __slots__ = ("has_items", "length", "room")

    def __init__(
        self,
        levels: FieldRoles,
        fields: frozenset[Field],
        has_items: bool,
        length: int | None = None,
        room: int | None = None,
    ) -> None:
        """With `has_items` it may be indexed: no item is None, or part of something else."""
        super().__init__(levels, fields)
        self.has_items, self.length, self.room = has_items, length, room

    def _derive(self, *others: Any, **_: Any) -> "Accumulator":
        unseen = (each.fields for each in others if issubclass(type(each), Untouched))
        return Accumulator(self.levels, self.fields.union(*unseen), self.has_items)

    def _used_by(self, *names: str) -> None:
        self.levels.shadow(self.fields, sys._getframe(2), names)

    def _length(self) -> int:
        if self.length is None:
            untried = all(self.levels.known[field] < FieldRole.LENGTH for field in self.fields)
            self.levels.promote(self.fields, FieldRole.LENGTH if untried else FieldRole.STATE)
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
        self.look()

    def __int__(self) -> NoReturn:
        self._used_by("int")
        self.look()

    def __iter__(self) -> NoReturn:
        self._used_by("list", "tuple", "sorted", "sum", "max", "min", "set")
        self.look()

    def __str__(self) -> NoReturn:
        self._used_by("print", "str")
        self.look()

    def __getitem__(self, key: Any) -> "Accumulator":
        if not self.has_items:
            self.look()
        return self._derive(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (value is None and self.has_items) or self.length is not None:
            self.look()

    def get(self, key: Any, default: Any = None) -> "Accumulator":
        return self.look() if default is None else self[key]

    def __next__(self) -> "Accumulator":
        return self._derive()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _DERIVING:
            return self._derive
        if name not in _ADDING or (self.length is not None and name not in ("append", "clear")):
            self.look()
        return lambda *items: self._add(name, items)

    def _add(self, method: str, items: tuple[Any, ...]) -> None:
        if self.has_items and any(item is None for item in items):
            self.levels.sealed |= self.fields
            self.levels.promote((), FieldRole.ADDED_TO)
        if self.length is not None:
            self.length = 0 if method == "clear" else min(self.length + 1, self.room or 2**62)

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, **options: Any
    ) -> "Accumulator":
        written = (*options.get("out", ()), *inputs[: method == "at"])
        if any(type(each) is not Accumulator for each in written):
            self.look()
        return self._derive(*inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> "Accumulator":
        if function in _WRITING or "out" in options:
            self.look()
        return self._derive(*args)

    def __format__(self, spec: str) -> str:
        return "?" if "." in spec else self.look()  # a rounded figure is for people to read


def _through(builtin: Any, *args: Any, **options: Any) -> Any:
    if builtin is float and args and type(args[0]) is Uniform:
        return args[0]
    unseen = next((each for each in args if type(each) is Accumulator), None)
    if unseen is None or (builtin is len and unseen.length is not None):
        return builtin(*args, **options)
    return unseen._derive(*args)


def shadow_of(builtin: str) -> Proxy:
    """A built-in that gives an `Accumulator` for one."""
    return Proxy(getattr(builtins, builtin), _through)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_OPERATORS = [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)]
_OPERATORS += "neg pos abs invert round lt le gt ge eq ne copy deepcopy".split()  # noqa: SIM905
_USES = "bool int float complex index hash len iter next reversed contains call str repr format"
_USES += " getitem setitem delitem floor ceil trunc divmod rdivmod enter reduce_ex array_ufunc"
for _name in (*_OPERATORS, *_USES.split()):
    setattr(Untouched, f"__{_name}__", Untouched.look)
for _name in _OPERATORS:
    setattr(Accumulator, f"__{_name}__", Accumulator._derive)
