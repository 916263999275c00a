"""Proving that a container which play changes is no part of the state, as a cache is not.

Under each key it holds what it held at the start, or something that play has put there. So a run
that reads a key is made once for each of those, and must end alike each time. A key under which
play puts different values gives a placeholder, which may only go into book-keeping.
"""

from collections import deque
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from ...core.backup import are_identical
from ...core.heap import ABSENT, ATOMS, Field, Heap, Slot, contents, is_library
from ..chance.signals import Restart
from .accumulator import Accumulator, Placeholder
from .cached_values import (
    ANY_NUMBER,
    ANYTHING,
    Option,
    copy_of,
    mutable_parts,
    option_of,
    shallow_token,
)
from .field_roles import FieldRole, FieldRoles

EVERY_KEY = object()  # what a run reads when it lists a cache
APART = 2  # keys in one run that are found or missed each for itself; later ones go together
MAX_LESSONS = 24  # times that the search begins again for what it has learned of caches
MAX_OPTIONS = 6  # for one key


class Cache:
    """What is known of one container, which itself is left as it is.

    Attributes:
        field: stands for its contents. Promoting that shows that it is no cache.
        options: by key, what it held at the start, and then what play has put there.
        cells: what it holds in this run, under the keys that the run has used.
        evicts: whether any entry may be gone.
        is_aliased: whether the state can change a value that it holds.
        is_nested: whether it holds dicts that are caches themselves.
    """

    def __init__(self, caches: "Caches", original: Any, field: Field) -> None:
        self.caches, self.original, self.field = caches, original, field
        self.options: dict[Hashable, list[Option]] = {}
        self.cells: dict[Hashable, Any] = {}
        self.evicts = self.is_aliased = self.is_nested = False

    def give_up(self) -> NoReturn:
        """Restart, with the container as part of the state."""
        self.caches.roles.promote([self.field], FieldRole.STATE)

    def placeholder(self) -> Accumulator:
        """Return a placeholder for a number that depends on its contents."""
        return Accumulator(self.caches.roles, frozenset([self.field]), True)

    def options_for(self, key: Any) -> list[Option]:
        """Return what may lie under a key."""
        if (options := self.options.get(key)) is None:
            original, heap = self.original, self.caches.heap
            first = original.get(key, ABSENT) if isinstance(original, dict) else original[key]
            options = self.options[key] = [option_of(heap, first)]
            options += [option_of(heap, ABSENT)] * (self.evicts and first is not ABSENT)
        return options

    def read(self, key: Hashable, is_apart: bool = False) -> Any:
        """Return what lies under a key in this run, or `ABSENT`."""
        self.caches.note_use(self)
        if key not in self.cells:
            options, heap = self.options_for(key), self.caches.heap
            option = options[self.caches.choose(self, key, options, is_apart)]
            if option is ANY_NUMBER:
                value: Any = self.placeholder()
            elif option is ANYTHING or (self.is_aliased and mutable_parts(heap, [option.value])):
                value = Placeholder(self.caches.roles, frozenset([self.field]))
            else:
                value = copy_of(heap, option.value)
            self.cells[key] = value
            self.caches.reads.append((self, key, option, value))
        return self.cells[key]

    def write(self, key: Hashable, value: object) -> None:
        """Put a value under a key, or take it away for `ABSENT`."""
        self.caches.note_use(self)
        self.caches.roles.decisions.hear(value)
        self.cells[key] = value
        self.caches.writes.append((self, key, value))

    def evict(self, kept: int = 1) -> None:
        """Take away some entries, which may be any but the `kept` that were last written."""
        self.caches.note_use(self)
        if not self.evicts:
            self.evicts, self.options = True, {}
            raise Restart
        written = [(key, value) for cache, key, value in self.caches.writes if cache is self]
        self.cells = dict(written[::-1][:kept])

    def learn(self, key: Hashable, new: Option) -> bool:
        """Note what a run has left under a key, and return whether that is new."""
        options, heap = self.options_for(key), self.caches.heap
        covering = {new.token, ANY_NUMBER.token if new.is_number else new.token}
        if any(each.token in covering for each in options):
            return False
        at = next((i for i, each in enumerate(options) if i and not each.is_singular), None)
        if new.is_singular or at is None:
            if len(options) == MAX_OPTIONS:
                self.give_up()
            is_real = type(new.token) is not str
            options.append(Option(new.token, copy_of(heap, new.value)) if is_real else new)
        elif options[at] is ANYTHING:
            return False
        elif isinstance(new.value, dict) and isinstance(self.original, dict) and not self.is_nested:
            self.is_nested, self.options = True, {}
            raise Restart
        else:
            options[at] = ANY_NUMBER if options[at].is_number and new.is_number else ANYTHING
        if any(each is ANY_NUMBER for each in options):
            options[:] = [each for each in options if each is ANY_NUMBER or not each.is_number]
        return True


class Caches:
    """The containers of a heap that are taken for caches, and one run's use of them.

    For as long as caches are always filled under a key all at once, as a table and its mask are, a
    run finds that key in all of them or in none.
    """

    def __init__(self, heap: Heap, roles: FieldRoles) -> None:
        self.heap, self.roles = heap, roles
        self._ties_keys, self._joins_keys, self._lessons = True, True, 0
        self._fills: dict[Hashable, dict[Cache, Hashable]] = {}  # the token that each was given
        self._sharing: dict[Slot, set[Cache]] = {}  # fields of the state that hold cached values
        self._fields: set[Field] = set()
        self._used: dict[Cache, None] = {}
        self.keys_read: set[tuple[Cache, Hashable]] = set()  # in any run of this call
        self._consulted: set[tuple[Cache, Hashable]] = set()  # in earlier calls of this attempt
        self.begin()

    def begin(self) -> None:
        """Start a run."""
        for cache in self._used:
            cache.cells = {}
        self._used, self._names, self._joined = {}, set[Hashable](), list[tuple[Cache, Hashable]]()
        self.reads: list[tuple[Cache, Hashable, Option, Any]] = []  # with the value given
        self.writes: list[tuple[Cache, Hashable, Any]] = []
        self.unused_dicts: list[tuple[Cache, object]] = []  # which stand-ins have replaced
        self._watched = [
            (part, shallow_token(part), caches)
            for (space, name), caches in self._sharing.items()
            for part in mutable_parts(self.heap, [space.fields.get(name)]).values()
        ]

    def note_use(self, cache: Cache) -> None:
        """Note that the run uses a cache, which it may only if it can be made again."""
        if not self.roles.decisions.is_open:
            cache.give_up()
        self._used[cache], self.roles.decisions.is_used = None, True

    def choose(self, cache: Cache, key: Hashable, options: list[Option], is_apart: bool) -> int:
        """Return the number of the option that this run finds under a key."""
        name: Hashable = ("key", key) if self._ties_keys and not cache.evicts else len(self.reads)
        is_late = name not in self._names and len(self._names) >= APART
        if is_late and self._joins_keys and not is_apart and len(options) <= 2:
            self._joined.append((cache, key))
            name = "later keys"
        else:
            self._names.add(name)
        return self.roles.decisions.choose(options, cache.give_up, name)

    def begin_again(self, cache: Cache) -> NoReturn:
        """Restart, since earlier calls were not tried with all that a cache can hold."""
        self._lessons += 1
        if self._lessons > MAX_LESSONS:
            cache.give_up()
        raise Restart

    def learn(self) -> bool:
        """Note what the run has left in the caches, and return whether any of it is new."""
        for cache, replaced in self.unused_dicts:
            if replaced:
                cache.give_up()
        left = [
            (cache, key, value)
            for cache, key, option, value in self.reads
            if type(value) not in ATOMS and not issubclass(type(value), Placeholder)
            if option_of(self.heap, value).token != option.token
        ]
        self.keys_read |= {(cache, key) for cache, key, *_ in self.reads}
        is_new, filled = False, dict[Hashable, dict[Cache, Hashable]]()
        for cache, key, value in [*left, *self.writes]:
            if key not in cache.cells or cache.cells[key] is value or cache.evicts:
                if cache.learn(key, option := option_of(self.heap, value)):
                    is_new = True
                    if (cache, key) in self._consulted or (cache, EVERY_KEY) in self._consulted:
                        self.begin_again(cache)
                filled.setdefault(key, {})[cache] = option.token
        self._check_ties(filled)
        self._check_sharing()
        return is_new

    def _check_ties(self, filled: dict[Hashable, dict[Cache, Hashable]]) -> None:
        """Restart, if keys that have gone together in some runs do not always."""
        for key, caches in filled.items() if self._ties_keys else ():
            first = self._fills.setdefault(key, caches)
            if first != caches and len(first | caches) > 1:
                self._ties_keys = False
                raise Restart
        missed = {
            (cache, key) for cache, key, found, _ in self.reads if found is cache.options[key][0]
        }
        for cache, key in missed.intersection(self._joined):
            if cache not in filled.get(key, ()) and len(cache.options[key]) > 1:
                self._joins_keys = False  # it is a flag, and no entry that a miss fills
                raise Restart

    def _check_sharing(self) -> None:
        """Restart, if the state holds a cached value for the first time, or has changed one."""
        heap, roles, cached = self.heap, self.roles, dict[int, set[Cache]]()
        for part, before, caches in self._watched:
            cached[id(part)], now = caches, shallow_token(part)
            is_same = now == before if type(part) is np.ndarray else are_identical(now, before)
            if not is_same:
                self._note_aliased(caches)
        for cache in self._used:
            if not cache.is_aliased:
                cached |= {part: {cache} for part in mutable_parts(heap, cache.cells.values())}
        if not cached:
            return
        holders = (each for each in roles.changing if isinstance(each, list | dict | deque))
        for part in cached.keys() & mutable_parts(heap, map(contents, holders)):
            self._note_aliased(cached[part])
        for (space, name), field in roles.slots.items():
            value, role = space.fields.get(name), roles.known[field]
            if role is FieldRole.STATE:
                parts = mutable_parts(heap, [value])
                for part in cached.keys() & parts:
                    if not is_library(type(parts[part]).__module__):  # `==` may go by its identity
                        self._note_aliased(cached[part])
                    if not cached[part] <= (
                        known := self._sharing.setdefault((space, name), set())
                    ):
                        known |= cached[part]
                        raise Restart
            elif role and id(value) in cached:  # what is added to it would go unseen
                roles.promote([field], FieldRole.STATE)

    def _note_aliased(self, caches: set[Cache]) -> None:
        if not all(each.is_aliased for each in caches):
            for each in caches:
                each.is_aliased = True
            raise Restart

    @property
    def are_independent(self) -> bool:
        """Whether each has been tried with all that the others can hold."""
        return not self._ties_keys or all(len(each) == 1 for each in self._fills.values())

    def end_call(self) -> None:
        """Note that a call has been made in every way that is known."""
        self._consulted |= self.keys_read
        self.keys_read = set()

    def begin_attempt(self, fields: set[Field]) -> None:
        """Forget the calls so far, since they will all be made again, with these caches."""
        if fields != self._fields:
            self._fields, self._fills, self._ties_keys = fields, {}, True
        self._consulted, self.keys_read = set(), set()
