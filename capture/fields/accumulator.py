"""Placeholders for fields that may be no part of the state. Reading one shows that it is."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ...core.heap import Field, is_library, is_singleton
from .decisions import BOTH, GiveUp
from .field_roles import FieldRole, FieldRoles
from .frames import instructions_at, is_in_a_try

_ADDING = {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "update"}
_DERIVING = {"astype", "copy", "count", "flatten", "item", "max", "mean", "min", "sum", "tolist"}
_DERIVING |= {"all", "any", "argmax", "items", "keys", "most_common", "round", "std", "values"}
_ADDING |= {"close", "flush", "reverse", "write"}
_TAKING = {"pop", "popleft", "popitem", "remove", "setdefault"}
_WRITING = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)


class Missing(KeyError, IndexError, ValueError):
    """The error for an item that a history may lack. Only code that catches it is run on."""


class Placeholder:
    """A placeholder for the value of some fields, any use of which promotes them."""

    __slots__ = ("field_roles", "hidden_fields")  # no names that a user's object would have

    def __init__(self, roles: FieldRoles, fields: frozenset[Field]) -> None:
        self.field_roles, self.hidden_fields = roles, fields

    def promote_fields(self, *_: object, **__: object) -> NoReturn:
        """Restart the search with the fields as counters, from which they may go on to state."""
        self.field_roles.promote(self.hidden_fields, FieldRole.COUNTS_UP)

    def promote_to_state(self, *_: object, **__: object) -> NoReturn:
        """Restart the search with the fields as state, for a use that no counter has."""
        self.field_roles.promote(self.hidden_fields, FieldRole.STATE)

    def __getattr__(self, name: str) -> Any:
        (self.promote_fields if hasattr(np.int64, name) else self.promote_to_state)()

    __class__ = property(promote_fields)


class StandIn(Placeholder):
    """A placeholder for a container that is taken for a cache."""

    __slots__ = ()
    __next__ = None  # it is no iterator

    def summary(self, builtin: Callable[[Any], object]) -> object:
        """Return what a shadowed `len` or `iter` gives for it."""
        return builtin(self)

    def adopt(self, made: Any) -> bool:
        """Take the place of a container that a call has made for itself, if that can be done."""
        return False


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

    def derive(self, *others: Any, **_: Any) -> "Accumulator":
        """Return the placeholder for something that is worked out from this and the others."""
        theirs = (each.hidden_fields for each in others if issubclass(type(each), Placeholder))
        return Accumulator(self.field_roles, self.hidden_fields.union(*theirs), self.has_items)

    def _used_by(self, *names: str) -> None:
        self.field_roles.shadow(self.hidden_fields, sys._getframe(2), names)

    def _need_length(self) -> NoReturn:
        roles, fields = self.field_roles, self.hidden_fields
        untried = all(roles.known[field] < FieldRole.LENGTH for field in fields)
        roles.promote(fields, FieldRole.LENGTH if untried else FieldRole.STATE)

    def __len__(self) -> int:
        if self.length is None:
            self._used_by("len", "list", "tuple", "sorted")
            self._need_length()
        return self.length

    def _either(self, give_up: GiveUp, frame: FrameType) -> bool:
        """Return True in one run and False in another, or else give up."""
        roles = self.field_roles
        if not roles.decisions.may_ask(self.hidden_fields):
            give_up()
        held = [*frame.f_locals.values(), *(space.fields.get(name) for space, name in roles.slots)]
        return roles.decisions.truth(
            frame, [x for x in held if type(x) is not Accumulator], give_up
        )

    def __bool__(self) -> bool:
        if self.length is not None:
            return self.length > 0
        self._used_by("max", "min", "bool")
        return self._either(self._need_length, sys._getframe(1))

    def __contains__(self, item: object) -> bool:
        return self._either(self.promote_to_state, sys._getframe(1))

    def _marker(self, frame: FrameType) -> int:
        decisions = self.field_roles.decisions
        if not decisions.may_ask(self.hidden_fields):
            self.promote_fields()
        return decisions.marker(self.hidden_fields, frame, self.promote_fields)

    def _as_number(self, builtin: str | None = None) -> int:
        """Return a marker for a text that `%` is making, which is the only use for a number."""
        frame = sys._getframe(2)
        if instructions_at(frame.f_code, frame.f_lasti)[0].argrepr == "%":
            return self._marker(frame)
        if builtin:
            self.field_roles.shadow(self.hidden_fields, frame, (builtin,))
        self.promote_fields()

    def __float__(self) -> float:
        return float(self._as_number("float"))

    def __int__(self) -> int:
        return self._as_number("int")

    def __index__(self) -> int:
        return self._as_number()

    def __str__(self) -> str:
        self._used_by("print", "str")
        return f"?{self._marker(sys._getframe(1))}"

    def __repr__(self) -> str:
        return f"?{self._marker(sys._getframe(1))}"

    def __format__(self, spec: str) -> str:
        is_rounded = "." in spec  # such a figure is only for people
        return "?" if is_rounded else f"?{self._marker(sys._getframe(1))}"

    def __iter__(self) -> "Items":
        self._used_by("list", "tuple", "sorted", "sum", "max", "min", "set", "any", "all")
        return Items(self)

    def _may_be_missing(self, frame: FrameType) -> None:
        """Raise `Missing` in one run, if the code may catch that."""
        decisions = self.field_roles.decisions
        if is_in_a_try(frame):
            if not decisions.may_ask(self.hidden_fields):
                self.promote_to_state()
            if decisions.choose(BOTH, self.promote_to_state, (frame.f_code, frame.f_lasti)):
                raise Missing

    def __getitem__(self, key: object) -> "Accumulator":
        if type(key) is not slice:
            if not self.has_items:
                self.promote_to_state()
            self._may_be_missing(sys._getframe(1))
        return self.derive(key)

    def __setitem__(self, key: object, value: object) -> None:
        if (value is None and self.has_items) or self.length is not None:
            self.promote_to_state()
        self._add("set", (value,))

    def __delitem__(self, key: object) -> None:
        if self.length is not None:
            self.promote_to_state()
        self._may_be_missing(sys._getframe(1))

    def get(self, key: object, default: object = None) -> Any:
        if not self.has_items:
            self.promote_to_state()
        if _is_singular(default) and self._either(self.promote_to_state, sys._getframe(1)):
            return default
        return self.derive(key)

    def _take(self, method: str, *arguments: object) -> "Accumulator":
        """Take an item out, or set a default. One that `is` could tell must go unused."""
        frame = sys._getframe(1)
        is_unused = instructions_at(frame.f_code, frame.f_lasti)[1].opname == "POP_TOP"
        has_default = len(arguments) == 2
        is_plain = self.has_items and not (has_default and _is_singular(arguments[1]))
        if not (is_unused or is_plain) or (method == "setdefault" and not has_default):
            self.promote_to_state()
        if has_default:
            self._add(method, arguments[1:])
        else:
            self._may_be_missing(frame)
        return self.derive()

    def __next__(self) -> "Accumulator":
        return self.derive()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _DERIVING:
            return self.derive
        if name in _TAKING and self.length is None:
            return partial(self._take, name)
        if name not in _ADDING or (self.length is not None and name not in ("append", "clear")):
            super().__getattr__(name)
        return lambda *items: self._add(name, items)

    def _add(self, method: str, items: tuple[object, ...]) -> None:
        self.field_roles.decisions.hear(*items)
        if self.has_items and any(_is_singular(x) or has_clashing_names(x) for x in items):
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
        return self.derive(*inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> "Accumulator":
        if function in _WRITING or "out" in options:
            self.promote_fields()
        return self.derive(*args)


class Items(Placeholder):
    """An iterator over a history, which only a shadowed built-in such as `sum` may use up."""

    __slots__ = ("history", "is_summed", "left")

    def __init__(self, history: Accumulator) -> None:
        super().__init__(history.field_roles, history.hidden_fields)
        self.history, self.left = history, list[Accumulator]()
        self.is_summed = False

    def __iter__(self) -> "Items":
        return self

    def __next__(self) -> Accumulator:
        if not self.is_summed:
            self.history.promote_to_state()
        if not self.left:
            raise StopIteration
        return self.left.pop()

    def summed(self, generator: Iterator[object]) -> Accumulator:
        """Return what stands for the sum of a generator expression, which is run for one item."""
        history, self.is_summed = self.history, True
        if history._either(history.promote_to_state, sys._getframe()):
            self.left = [history[0]]
        return history.derive(*generator)


_ANSWERED = {*_ADDING, *_DERIVING, *_TAKING, *Accumulator.__slots__, "get"}


def _is_singular(value: object) -> bool:
    """Return whether code may know a value by `is`, which a placeholder would not notice."""
    return value is None or is_singleton(value)


def has_clashing_names(value: object) -> bool:
    """Return whether a user's object has data under a name that an `Accumulator` would answer for.

    A named tuple may have a field `count`, say. Reading it would go unnoticed.
    """
    if is_library(type(value).__module__):
        return False
    owners = (each for each in type(value).__mro__ if not is_library(each.__module__))
    spaces = [getattr(value, "__dict__", {}), *map(vars, owners)]
    return any(not callable(own[name]) for own in spaces for name in _ANSWERED.intersection(own))


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_OPERATORS = [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)]
_OPERATORS += "neg pos abs invert round lt le gt ge eq ne copy deepcopy".split()  # noqa: SIM905
_USES = "bool int float complex index hash len iter next reversed contains call str repr format"
_USES += " getitem setitem delitem floor ceil trunc divmod rdivmod enter reduce_ex array_ufunc"
for _name in (*_OPERATORS, *_USES.split()):
    setattr(Placeholder, f"__{_name}__", Placeholder.promote_fields)
for _name in _OPERATORS:
    setattr(Accumulator, f"__{_name}__", Accumulator.derive)
