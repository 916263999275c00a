"""Finding which of an environment's fields are its state, and which are only book-keeping.

A field that changes starts in the cheapest role. There the environment cannot use its value without
our knowing, and when it tries, the field is promoted and the search restarts. So whatever is left
out of the state in the end has had no effect on any step.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from types import FrameType, FunctionType
from typing import Any, NoReturn

import numpy as np

from ...core.heap import ABSENT, Field, Heap, Slot, names_in
from ...core.undo import undoing
from ..chance.signals import Forbidden, Refusal, Restart
from .decisions import Decisions
from .guarded_files import GuardedFile

_CACHES = (dict, defaultdict, OrderedDict, Counter, list, np.ndarray)


class FieldRole(IntEnum):
    """What an environment does with a field, from the cheapest to the most general."""

    UNREAD = 0  # always written before it is read, so it is taken away between steps
    ADDED_TO = 1  # a total or a history, which an `Accumulator` stands for
    LENGTH = 2  # a history whose length is read
    COUNTS_UP = 3  # a step counter, which a `Counter` stands for
    COUNTS_DOWN = 4
    STATE = 5


class Unread(Field):
    """A field of which nothing is read, not even whether it is None."""


class Filled(Field):
    """A field that holds a cache. An answer stands for any contents that it `admits`."""

    admits: Callable[[Any], bool]


class ReadDetector:
    """A descriptor that promotes an unread field, when an instance is asked for it after all."""

    def __init__(self, roles: "FieldRoles", field: Field) -> None:
        self._roles, self._field = roles, field
        self.default = getattr(field.kind, field.name, ABSENT)

    def __get__(self, instance: object, owner: object = None) -> Any:
        if instance is None or self._field.name in vars(instance):
            if self.default is ABSENT:
                raise AttributeError(self._field.name)
            return self.default
        self._roles.promote([self._field], FieldRole.ADDED_TO)


class FieldRoles:
    """The roles of a heap's fields, and all else that the restarts of one search have learned."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.known: dict[Field, FieldRole] = {}
        self.slots: dict[Slot, Field] = {}  # fields of the heap that vary
        self.changing: list[Any] = []  # containers and arrays of the heap that vary
        self.forbidden: dict[Field, str] = {}  # those that must stay unread, and why
        self.unindexable: set[Field] = set()  # histories whose items must not be reached
        self.shadows: dict[Field, set[Slot]] = defaultdict(set)  # built-ins that it is passed to
        self.keeps_views = False  # whether arrays in the state share memory
        self.shares_big_arrays = True  # whether those that are made afresh then stay as they are
        self.decisions = Decisions()
        self.caches: dict[int, tuple[Any, Field]] = {}  # by id, with a field for their contents
        self.made_caches: dict[Slot, Any] = {}  # for each that play makes, an empty one
        self.unsettled: dict[Slot, object] = {}  # flags that book-keeping sets, and a value of each
        self.samples: dict[tuple[Field, int | None], object] = {}  # as `Snapshots.totals`
        self.not_counters: set[Field] = set()  # nor histories
        self._read_under: dict[Field, list[Field]] = defaultdict(list)  # see `_reconsider`
        self._reconsidered: set[Field] = set()
        self._detectors: dict[Field, object] = {}  # with what the class had under that name

    def of(self, field: Field) -> FieldRole:
        """Return the role of an instance's field. One that is new is taken to be unread."""
        if field not in self.known:
            self.known[field] = FieldRole.UNREAD
            self._add_detector(field)
        return self.known[field]

    def _add_detector(self, field: Field) -> None:
        kind: Any = field.kind
        inherited = next((vars(k)[field.name] for k in kind.__mro__ if field.name in vars(k)), None)
        if type(inherited) is ReadDetector or not hasattr(type(inherited), "__get__"):
            with suppress(TypeError):  # a built-in class takes none
                self._detectors[field] = vars(kind).get(field.name, ABSENT)
                setattr(kind, field.name, ReadDetector(self, field))
                return
        self.known[field] = FieldRole.ADDED_TO

    @contextmanager
    def detecting_reads(self) -> Iterator[None]:
        """Put a `ReadDetector` on the class of each unread field meanwhile."""
        with undoing(self._remove_detectors):
            for field, role in list(self.known.items()):
                if role is FieldRole.UNREAD:
                    self._add_detector(field)
            yield

    def _remove_detectors(self) -> None:
        for field, own in self._detectors.items():
            if type(vars(field.kind).get(field.name)) is not ReadDetector:
                continue
            if own is ABSENT:
                delattr(field.kind, field.name)
            else:
                setattr(field.kind, field.name, own)
        self._detectors.clear()

    def promote(self, fields: Iterable[Field], role: FieldRole) -> NoReturn:
        """Give the fields at least this role, and restart the search."""
        fields = list(fields)
        for field in fields:
            if field in self.forbidden:
                raise Forbidden(f"reads {field}, {self.forbidden[field]}")
            if role > FieldRole.ADDED_TO and self.known.get(field) is FieldRole.ADDED_TO:
                self._reconsider(field, fields)
            self.known[field] = max(self._possible(field, role), self.known.get(field, role))
        raise Restart

    def _reconsider(self, field: Field, together: list[Field]) -> None:
        """Give a second chance to fields that were read in a branch which this one decides.

        Now that its value will be known, that branch may turn out never to be taken.
        """
        for other in self._read_under.pop(field, ()):
            if other not in self._reconsidered and other not in together:
                self._reconsidered.add(other)
                self.known[other] = FieldRole.ADDED_TO
        if field not in self.not_counters:
            for deciding in self.decisions.about.difference(together):
                self._read_under[deciding].append(field)

    def _possible(self, field: Field, role: FieldRole) -> FieldRole:
        """Return the cheapest role from this one up that the field's values do not rule out."""
        sample = self.samples.get((field, None))
        if role <= FieldRole.ADDED_TO or (sample is None and field not in self.not_counters):
            return role
        return (
            max(role, FieldRole.COUNTS_UP) if type(sample) in (int, np.int64) else FieldRole.STATE
        )

    def shadow(self, fields: Iterable[Field], frame: FrameType, builtins: tuple[str, ...]) -> None:
        """Restart, if the code in `frame` may only have passed book-keeping to one of `builtins`.

        The real `float` must give a real number. One that shadows it in the code's module can give
        an `Accumulator`.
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
        """Return the module and the name of each built-in that is to be shadowed."""
        added_to = (field for field in self.shadows if self.known[field] is FieldRole.ADDED_TO)
        return {slot for field in added_to for slot in self.shadows[field]}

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
        """Refuse any reading of a field, for this reason."""
        self.vary(slot)
        self.forbidden[self.slots[slot]] = why

    def note_changes(self, slots: list[Slot], things: list[Any]) -> NoReturn:
        """Count as varying what was thought to be constant, and restart the search."""
        for thing in things:
            holders = self._heap.holders(thing)
            new = [slot for slot in holders if slot not in self.slots]
            slots = slots + new
            if not new and any(thing is each for each in self._heap.natives):
                raise opaque(thing, self.slots[holders[0]] if holders else None)
            if not (new or self._suppose_cache(thing, holders)):
                self.changing.append(thing)
        for slot in slots:
            self.vary(slot)
        raise Restart

    def _suppose_cache(self, thing: Any, holders: list[Slot]) -> bool:
        """Take a container that is both read and changed for a cache, unless that has failed."""
        holder = self.slots[holders[0]] if holders else f"default {self._heap.numbers[id(thing)]}"
        field = Field(holder, f"contents ({type(thing).__name__})")
        if not self.decisions.is_offered or type(thing) not in _CACHES:
            return False
        if self.known.setdefault(field, FieldRole.ADDED_TO) is FieldRole.STATE:
            return False
        self.not_counters.add(field)
        for each in self._heap.siblings(thing):  # such as the other rows of a table
            self.caches.setdefault(id(each), (each, field))
        return True

    def suppose_made_cache(self, slot: Slot, made: Any) -> None:
        """Restart, with a dict that play has made taken for a cache; unless that has failed."""
        is_dict = type(made) in _CACHES and isinstance(made, dict)
        if is_dict and slot not in self.made_caches and id(made) not in self._heap.numbers:
            empty = self.made_caches[slot] = made.copy()
            empty.clear()
            if self._suppose_cache(empty, [slot]):
                raise Restart

    def book_keeping(self) -> set[Field]:
        """Return the fields of the heap whose values have had no effect."""
        unused = (field for field in self.slots.values() if self.known[field] <= FieldRole.ADDED_TO)
        return {Unread(*each) if self.known[each] is FieldRole.UNREAD else each for each in unused}


def opaque(value: object, field: Field | None) -> Refusal:
    """Return the refusal of a state that cannot be saved."""
    where = "" if field is None else f", {field},"
    kind = "file" if type(value) is GuardedFile else type(value).__name__
    return Refusal(
        f"keeps state in a {kind}{where} whose insides cannot be saved and put "
        "back. Keep it in numbers, containers, arrays or plain objects."
    )
