"""Running someone's objects in place, under our control, and leaving them as they were.

A copy would not do: a lambda or a bound method would go on reading the original.
"""

import copy
import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any, TypeVar

from ...core.checks import InputError
from ...core.heap import Field, Generator, Heap, Namespace, is_singleton
from ...core.hooks import patching
from ...core.randomness import GeneratorStates
from ..chance.branches import Chance
from ..chance.signals import Refusal, Restart
from ..chance.sources import ListingSources, SeededSources, escapes
from .accumulator import Untouched, shadow_of
from .backup import Backup, Watch
from .field_roles import FieldRole, FieldRoles
from .snapshots import Snapshots

Result = TypeVar("Result")
_A_DRAW = Field("a draw", "uniform")  # what `float` is shadowed for, if it is given one
_WRAPPERS_OWN = {"env", "_action_space", "_observation_space", "_metadata", "_cached_spec"}
_WRAPPERS_OWN |= {"_saved_kwargs", "_max_episode_steps"}


def _spare(iterator: Iterator[Any]) -> Iterator[Any]:
    """One to use up in its place. Only if its items go unread will any other do."""
    try:
        return copy.copy(iterator)
    except TypeError:
        return itertools.repeat(0)


class Bench:
    """One attempt at listing, with the levels as they are so far."""

    def __init__(
        self, rig: "Sandbox", sources: ListingSources, chance: Chance, seeded: bool
    ) -> None:
        self.sources, self.chance, self.levels = sources, chance, rig.levels
        self._rig, self._calls = rig, 0
        self._watch = Watch(rig.heap, rig.backup, rig.levels.slots, rig.levels.changing)
        self.snapshots = Snapshots(rig.heap, rig.levels, sources, seeded)

    def check(self, thorough: bool = False) -> None:
        """After each call: has it changed what was thought constant, or drawn behind our back?"""
        self._calls += 1
        if (thorough or self._calls % 1024 == 1) and (source := self._rig.generators.used()):
            raise escapes(source)
        slots, things = self._watch.changes(thorough)
        if slots or things:
            self.levels.note_changes(slots, things)


class Sandbox:
    """`roots` are an environment and then its wrappers. Subclasses add to `_prepare`."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.roots, self.heap = roots, Heap(roots)
        self.save()
        self.levels = FieldRoles(self.heap)
        self.levels.known[_A_DRAW] = FieldRole.ADDED_TO
        self._doubted = self._doubted_globals()
        self._iterators = [
            (space, name)
            for space in self.heap.namespaces
            for name, value in space.read().items()
            if issubclass(type(value), Iterator) and not issubclass(type(value), io.IOBase)
        ]
        for slot in self._iterators:  # so that they are never advanced
            self.levels.vary(slot)

    def save(self) -> None:
        """Note how the objects and the generators are now, to put them back so after each use."""
        self.backup, self.generators = Backup(self.heap), GeneratorStates(self.heap.generators)

    def _doubted_globals(self) -> list[tuple[Namespace, str]]:
        """Those that the code may only seem to use, as `self.env` seems to use a global `env`."""
        attributes = {name for root in self.roots for name in dir(root)}
        return [
            (space, name)
            for space in self.heap.namespaces
            if space.owner is None
            for name, value in space.read().items()
            if name in attributes and value is not None and not callable(value)
            if not (issubclass(type(value), bool | Generator) or is_singleton(value))
        ]

    def namespace(self, thing: Any) -> Namespace:
        return next(s for s in self.heap.namespaces if s.owner is thing and s.is_instance)

    def forbid(self, wrapper: Any, why: str) -> None:
        """Refuse any reading of what `wrapper` keeps, since it will not be kept up."""
        space = self.namespace(wrapper)
        for name in set(space.names) - _WRAPPERS_OWN:
            self.levels.forbid((space, name), why)

    def unused(self) -> set[Field]:
        """The fields whose values have had no effect."""
        doubted = {Field(space.kind, name) for space, name in self._doubted}
        return self.levels.book_keeping() | doubted - self.levels.known.keys()

    def _prepare(self, chance: Chance | None) -> None:
        """Change the objects for listing with `chance`, or for real play. It is undone later."""
        for root in self.roots:
            if isinstance(getattr(type(root), "update_running_mean", None), property) or (
                "update_running_mean" in vars(root)
            ):
                root.update_running_mean = False

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        with patching, open(os.devnull, "w") as silence, redirect_stdout(silence):
            try:
                yield
            finally:
                self.backup.restore()
                self.generators.restore()

    @contextmanager
    def playing(self, next_seed: Callable[[], int]) -> Iterator[SeededSources]:
        with self._borrowed():
            sources = SeededSources(self.heap, next_seed)
            with sources.installed():
                self._prepare(None)
                for space, name in self._iterators:
                    space.put(name, _spare(space.fields[name]))
                yield sources

    def listing(self, work: Callable[[Bench], Result], most: int, seeded: bool = False) -> Result:
        """Do `work`, again whenever it turns out that more belongs to the state."""
        while True:
            chance = Chance(most, partial(self.levels.shadow, [_A_DRAW]))
            sources = ListingSources(self.heap, chance)
            try:
                with self._borrowed(), sources.installed():
                    self._prepare(chance)
                    for space, name in self._doubted:
                        if (field := Field(space.kind, name)) not in self.levels.known:
                            space.put(name, Untouched(self.levels, frozenset([field])))
                    for space, name in self.levels.shadowed():
                        space.put(name, shadow_of(name))
                    with self.levels.wired():
                        return self._attempt(work, Bench(self, sources, chance, seeded))
            except Restart:
                continue

    def _attempt(self, work: Callable[[Bench], Result], bench: Bench) -> Result:
        try:
            result = work(bench)
        except (Refusal, InputError):  # a change that was not yet noticed may be the cause
            bench.check(thorough=True)
            raise
        except Exception as error:
            bench.check(thorough=True)
            self._excuse(bench, f"{error} {error.__cause__}")
            raise
        bench.check(thorough=True)
        return result

    def _excuse(self, bench: Bench, complaint: str) -> None:
        """Restart, if an error in the user's code may have come from one of our stand-ins."""
        levels = self.levels
        if "read-only" in complaint and bench.snapshots.shares_big_arrays:
            levels.shares_big_arrays = False
            raise Restart
        if "Accumulator" in complaint:
            for field, level in levels.known.items():
                if level in (FieldRole.ADDED_TO, FieldRole.LENGTH) and field != _A_DRAW:
                    levels.promote([field], FieldRole.STATE)
        if "Untouched" in complaint:
            untouched = self.unused() - levels.book_keeping()
            if untouched:
                levels.promote(untouched, FieldRole.STATE)
