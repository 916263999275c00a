"""Which of an environment's fields are its state, and which are only book-keeping.

A field that changes starts at the cheapest level. There the environment cannot use its value
without our knowing, and when it tries, the field is promoted and the search restarts. So whatever
is left out of the state in the end has had no effect on any step.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from types import FrameType, FunctionType
from typing import Any, NoReturn

from ...core.heap import ABSENT, Field, Heap, Slot, names_in
from ..chance.signals import Refusal, Restart


class FieldRole(IntEnum):
    UNREAD = 0  # always written before it is read, so it is taken away between steps
    ADDED_TO = 1  # a total or a history, which an `Accumulator` stands for
    LENGTH = 2  # a history whose length is read
    COUNTS_UP = 3  # a step counter, which a `Counter` stands for
    COUNTS_DOWN = 4
    STATE = 5


class Unread(Field):
    """A field of which nothing is read, not even whether it is None."""


class Tripwire:
    """On a class, it is reached when an instance is asked for a field that was taken away."""

    def __init__(self, levels: "FieldRoles", field: Field) -> None:
        self._levels, self._field = levels, field
        self.default = getattr(field.kind, field.name, ABSENT)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None or self._field.name in vars(instance):
            if self.default is ABSENT:
                raise AttributeError(self._field.name)
            return self.default
        self._levels.promote([self._field], FieldRole.ADDED_TO)


class FieldRoles:
    """All that the restarts of one search have learned."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.known: dict[Field, FieldRole] = {}
        self.slots: dict[Slot, Field] = {}  # fields of the heap that vary
        self.changing: list[Any] = []  # containers and arrays of the heap that vary
        self.forbidden: dict[Field, str] = {}  # those that must stay unread, and why
        self.sealed: set[Field] = set()  # histories whose items must not be reached
        self.shadows: dict[Field, set[Slot]] = defaultdict(set)  # built-ins that it is passed to
        self.keeps_views = False  # whether arrays in the state share memory
        self.shares_big_arrays = True  # whether those that are made afresh then stay as they are
        self._wires: dict[Field, Any] = {}  # with what the class itself had under that name

    def of(self, field: Field) -> FieldRole:
        """The level of an instance's field. One that is new is taken to be unread."""
        if field not in self.known:
            self.known[field] = FieldRole.UNREAD
            self._wire(field)
        return self.known[field]

    def _wire(self, field: Field) -> None:
        kind: Any = field.kind
        inherited = next((vars(k)[field.name] for k in kind.__mro__ if field.name in vars(k)), None)
        if type(inherited) is Tripwire or not hasattr(type(inherited), "__get__"):
            with suppress(TypeError):  # a built-in class takes none
                own = vars(kind).get(field.name, ABSENT)
                setattr(kind, field.name, Tripwire(self, field))
                self._wires[field] = own
                return
        self.known[field] = FieldRole.ADDED_TO

    @contextmanager
    def wired(self) -> Iterator[None]:
        try:
            for field, level in list(self.known.items()):
                if level is FieldRole.UNREAD:
                    self._wire(field)
            yield
        finally:
            while self._wires:
                field, own = self._wires.popitem()
                if own is ABSENT:
                    delattr(field.kind, field.name)
                else:
                    setattr(field.kind, field.name, own)

    def promote(self, fields: Iterable[Field], level: FieldRole) -> NoReturn:
        for field in fields:
            if field in self.forbidden:
                raise Refusal(f"reads {field}, {self.forbidden[field]}")
            self.known[field] = max(level, self.known.get(field, level))
        raise Restart

    def shadow(self, fields: Iterable[Field], frame: FrameType, builtins: tuple[str, ...]) -> None:
        """Restart, if the code in `frame` may only have passed book-keeping to one of `builtins`.

        Such as `float` must give a real number. Shadowed in its module, it can give an unseen one.
        """
        module = next((s for s in self._heap.namespaces if s.fields is frame.f_globals), None)
        if module is None:
            return
        functions = (f for f in self._heap.objects if type(f) is FunctionType)
        used = [names_in(f.__code__) for f in functions if f.__globals__ is module.fields]
        tested = {name for names in used if "type" in names for name in names}  # type(x) is float
        names = set(builtins) & set(frame.f_code.co_names) - module.fields.keys() - tested
        for field in fields if names else ():
            self.shadows[field] |= {(module, name) for name in names}
        if names and all(self.known[field] is FieldRole.ADDED_TO for field in fields):
            raise Restart

    def shadowed(self) -> set[Slot]:
        useful = (
            each for field, each in self.shadows.items() if self.known[field] is FieldRole.ADDED_TO
        )
        return set().union(*useful)

    def vary(self, slot: Slot) -> None:
        """Count a field as varying, in every instance of its class."""
        space, name = slot
        field = Field(space.kind, name)
        self.known.setdefault(field, FieldRole.UNREAD if space.is_instance else FieldRole.ADDED_TO)
        self.slots[slot] = field
        if space.is_instance:
            alike = (s for s in self._heap.namespaces if s.kind is space.kind and s.is_instance)
            self.slots.update({(each, name): field for each in alike})

    def forbid(self, slot: Slot, why: str) -> None:
        self.vary(slot)
        self.forbidden[self.slots[slot]] = why

    def note_changes(self, slots: list[Slot], things: list[Any]) -> NoReturn:
        """Something changed that was thought to be constant."""
        for thing in things:
            holders = self._heap.holders(thing)
            new = [slot for slot in holders if slot not in self.slots]
            slots = slots + new
            if not new and any(thing is each for each in self._heap.natives):
                raise opaque(thing, self.slots[holders[0]] if holders else None)
            if not new:
                self.changing.append(thing)
        for slot in slots:
            self.vary(slot)
        raise Restart

    def book_keeping(self) -> set[Field]:
        """The fields of the heap whose values have had no effect."""
        unused = (field for field in self.slots.values() if self.known[field] <= FieldRole.ADDED_TO)
        return {
            Unread(*field) if self.known[field] is FieldRole.UNREAD else field for field in unused
        }


def opaque(value: Any, field: Field | None) -> Refusal:
    where = "" if field is None else f", {field},"
    return Refusal(
        f"keeps state in a {type(value).__name__}{where} whose insides cannot be saved and put "
        "back. Keep it in numbers, containers, arrays or plain objects."
    )
