"""Running someone's objects in place, under our control, and leaving them as they were.

A copy would not do: a lambda or a bound method would go on reading the original.
"""

import copy
import io
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from ...core.backup import Backup
from ...core.changes import ChangeDetector
from ...core.checks import InputError
from ...core.heap import Field, Generator, Heap, Namespace, Slot, is_singleton
from ...core.hooks import patching
from ...core.randomness import GeneratorStates
from ...core.undo import undoing
from ..chance.paths import Chance
from ..chance.signals import Refusal, Restart
from ..chance.sources import ListingSources, SeededSources, escapes
from .accumulator import Placeholder, shadow_of
from .field_roles import FieldRole, FieldRoles, ReadDetector
from .snapshots import Snapshots

Result = TypeVar("Result")
_A_DRAW = Field("a draw", "uniform")  # what `float` is shadowed for, if it is given one
_WRAPPERS_OWN = {"env", "_action_space", "_observation_space", "_metadata", "_cached_spec"}
_WRAPPERS_OWN |= {"_saved_kwargs", "_max_episode_steps"}


def _spare(iterator: Iterator[Any]) -> Iterator[Any]:
    """Return an iterator to use up in its place. If its items go unread, any other will do."""
    try:
        return copy.copy(iterator)
    except TypeError:
        return itertools.repeat(0)


def _origin(error: BaseException) -> object:
    """Return the type of the error, or of its cause, and the line that raised it."""
    error = error.__cause__ or error
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return type(error), places[-1:]


class Attempt:
    """One attempt at listing outcomes, with the fields' roles as they are known so far."""

    def __init__(
        self, sandbox: "Sandbox", sources: ListingSources, chance: Chance, snapshots: Snapshots
    ) -> None:
        self.sources, self.chance, self.snapshots = sources, chance, snapshots
        self.learns = False  # whether runs teach it things, so that other processes cannot help
        self._generators, self._roles, self._calls = sandbox.generators, sandbox.roles, 0
        varying = sandbox.roles.slots, sandbox.roles.changing
        self._detector = ChangeDetector(
            sandbox.heap, sandbox.backup, *varying, ReadDetector, sandbox.quiet
        )

    def watched(
        self, play: Callable[[int | None, int], Result]
    ) -> Callable[[int | None, int], Result]:
        """Return `play` as it must be run in a search."""
        return play

    def check(self, thorough: bool = False) -> None:
        """Restart if a call changed what was thought constant, and refuse an unfollowed draw."""
        self._calls += 1
        if (thorough or self._calls % 1024 == 1) and (source := self._generators.used()):
            raise escapes(source)
        slots, things = self._detector.changes(thorough)
        if slots or things:
            self._roles.note_changes(slots, things)


class Sandbox:
    """Some objects that can be run in place, and are then put back as they were.

    `roots` are an environment and then its wrappers. Subclasses add to `_prepare`.
    """

    def __init__(self, roots: Sequence[Any]) -> None:
        self.roots, self.heap = roots, Heap(roots)
        self.quiet: list[object] = []  # objects that are not expected to change
        self.info: object = None  # what the latest call gave as its `info`
        self.save()
        self.roles = FieldRoles(self.heap)
        self.roles.known[_A_DRAW] = FieldRole.ADDED_TO
        self._ambiguous = self._ambiguous_globals()
        self._iterators = [
            (space, name)
            for space in self.heap.namespaces
            for name, value in space.read().items()
            if issubclass(type(value), Iterator) and not issubclass(type(value), io.IOBase)
        ]
        for slot in self._iterators:  # so that they are never advanced
            self.roles.vary(slot)

    def save(self) -> None:
        """Note how the objects and the generators are now, to put them back so after each use."""
        self.backup, self.generators = Backup(self.heap), GeneratorStates(self.heap.generators)

    def _ambiguous_globals(self) -> list[Slot]:
        """Return the globals that may only seem used, as a global `env` does by `self.env`."""
        attributes = {name for root in self.roots for name in dir(root)}
        return [
            (space, name)
            for space in self.heap.namespaces
            if space.owner is None
            for name, value in space.read().items()
            if name in attributes and value is not None and not callable(value)
            if not (issubclass(type(value), bool | Generator) or is_singleton(value))
        ]

    def namespace(self, thing: object) -> Namespace:
        """Return the fields of an instance in the heap."""
        return next(s for s in self.heap.namespaces if s.owner is thing and s.is_instance)

    def forbid(self, wrapper: object, why: str) -> None:
        """Refuse any reading of what `wrapper` keeps, since it will not be kept up."""
        space = self.namespace(wrapper)
        for name in set(space.names) - _WRAPPERS_OWN:
            self.roles.forbid((space, name), why)

    def unused(self) -> set[Field]:
        """Return the fields whose values have had no effect."""
        ambiguous = {Field(space.kind, name) for space, name in self._ambiguous}
        return self.roles.book_keeping() | ambiguous - self.roles.known.keys()

    def _prepare(self, chance: Chance | None) -> None:
        """Change the objects for listing with `chance`, or for real play. It is undone later."""
        for root in self.roots:
            is_property = isinstance(getattr(type(root), "update_running_mean", None), property)
            if is_property or "update_running_mean" in vars(root):
                root.update_running_mean = False

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        with patching, open(os.devnull, "w") as silence:
            unsilence = partial(setattr, sys, "stdout", sys.stdout)
            with undoing(unsilence, self.generators.restore, self.backup.restore):
                sys.stdout = silence
                yield

    @contextmanager
    def playing(self, next_seed: Callable[[], int]) -> Iterator[SeededSources]:
        """Let the objects be played meanwhile with real generators, seeded by `next_seed`."""
        with self._borrowed():
            sources = SeededSources(self.heap, next_seed)
            with sources.installed():
                self._prepare(None)
                for space, name in self._iterators:
                    space.put(name, _spare(space.fields[name]))
                yield sources

    def listing(
        self, work: Callable[[Attempt], Result], max_outcomes: int, seeded: bool = False
    ) -> Result:
        """Return the result of `work`, which is run again whenever more turns out to be state.

        It runs the objects, whose draws the attempt's `chance` answers. `max_outcomes` is for one
        call, and `seeded` says that `reset` is given seeds.
        """
        run = partial(self._run_attempt, work, max_outcomes, seeded)
        while True:
            with suppress(Restart):
                try:
                    return run(frozenset())
                except InputError:
                    raise
                except Exception as error:
                    self._promote_cause(error, run)
                    raise

    def _run_attempt(
        self, work: Callable[[Attempt], Result], max_outcomes: int, seeded: bool, real: Set[Field]
    ) -> Result:
        """Run `work` once, with placeholders in all book-keeping fields but those in `real`."""
        roles = self.roles
        chance = Chance(max_outcomes, partial(roles.shadow, [_A_DRAW]))
        sources = ListingSources(self.heap, chance)
        with self._borrowed(), sources.installed():
            self._prepare(chance)
            for space, name in self._ambiguous:
                if (field := Field(space.kind, name)) not in roles.known and field not in real:
                    space.put(name, Placeholder(roles, frozenset([field])))
            for space, name in roles.shadowed():
                space.put(name, shadow_of(name))
            with roles.detecting_reads():
                snapshots = Snapshots(self.heap, roles, sources, seeded, real)
                attempt = Attempt(self, sources, chance, snapshots)
                try:
                    result = work(attempt)
                except (Refusal, Exception) as error:
                    attempt.check(thorough=True)  # a change not yet noticed may be the cause
                    # Writing to a read-only array is a ValueError, or in a memoryview a TypeError.
                    may_write = isinstance(error.__cause__ or error, ValueError | TypeError)
                    if may_write and snapshots.shares_big_arrays:
                        roles.shares_big_arrays = False
                        raise Restart from None
                    raise
                attempt.check(thorough=True)
                return result

    def _promote_cause(self, error: Exception, run: Callable[[Set[Field]], object]) -> None:
        """Restart if a placeholder caused `error`, as where compiled code wants a real list.

        The work is run again with values that the fields have really had. If it fails as before,
        the error is the environment's own. If not, placeholders return one by one until it does.
        """

        def recurs(real: list[Field]) -> bool:
            try:
                run(frozenset(real))
            except (Refusal, Exception) as again:
                return _origin(again) == _origin(error)
            return False

        known, replaced = self.roles.known, (FieldRole.ADDED_TO, FieldRole.LENGTH)
        suspects = [field for field, role in known.items() if role in replaced and field != _A_DRAW]
        suspects += self.unused() - known.keys()
        cause = None
        while suspects and not recurs(suspects):
            cause = suspects.pop()
        if cause is not None:
            self.roles.promote([cause], FieldRole.STATE)
