"""Running someone's objects in place, under our control, and leaving them as they were.

A copy would not do: a lambda or a bound method would go on reading the original.
"""

import copy
import io
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from ...core.backup import Backup
from ...core.bulk import Bulk
from ...core.changes import ChangeDetector
from ...core.checks import InputError
from ...core.heap import Field, Generator, Heap, Namespace, Slot, is_singleton
from ...core.hooks import patching
from ...core.randomness import GeneratorStates
from ...core.undo import Undo, undoing
from ..chance.paths import Chance
from ..chance.signals import Refusal, Restart
from ..fields.accumulator import Placeholder
from ..fields.caches import Caches
from ..fields.field_roles import FieldRole, FieldRoles, Filled, ReadDetector
from ..fields.function_caches import FunctionCaches
from ..fields.layouts import FirstDraws, Layout, find_late_generators, find_layouts
from ..fields.output import Output
from ..fields.shadows import shadow_of
from ..fields.stand_ins import StandIns
from ..fields.twins import Pair, TwinWatch
from ..generators.sources import ListingSources, SeededSources, escapes
from .ways import RepeatableSnapshots, Ways, origin_of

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


class _BulkVaries(Restart):
    """The signal that a table of plain data has changed, so each part of it must be watched."""


class Attempt:
    """One attempt at listing outcomes, with the fields' roles as they are known so far.

    Attributes:
        ways: makes each call in every way that book-keeping and caches could send it.
    """

    def __init__(
        self,
        sandbox: "Sandbox",
        sources: ListingSources,
        chance: Chance,
        snapshots: RepeatableSnapshots,
        caches: Caches | None,
        first_draws: FirstDraws | None,
    ) -> None:
        self.sources, self.chance, self.snapshots = sources, chance, snapshots
        self._generators, self._roles, self._calls = sandbox.generators, sandbox.roles, 0
        varying = sandbox.roles.slots, sandbox.roles.changing
        self._detector = ChangeDetector(
            sandbox.bulk.rest, sandbox.backup, *varying, ReadDetector, sandbox.quiet
        )
        self.ways = Ways(
            self._roles, chance, snapshots, caches, first_draws, self.check, lambda: sandbox.info
        )
        self.watched, self._holders = self.ways.watched, sandbox.heap.holders
        self._bulk, self._bulk_checked, self._next_check = sandbox.bulk, 0, 1
        self._totals = [f for f, role in self._roles.known.items() if role is FieldRole.ADDED_TO]
        self._function_caches, self._has_noted = sandbox.function_caches, False
        self._generators_due = 0

    @property
    def learns(self) -> bool:
        """Whether its runs are checked against each other, so that other processes cannot help."""
        return self.ways.learns

    def check(self, thorough: bool = False) -> None:
        """Restart if a call changed what was thought constant, and refuse an unfollowed draw."""
        self._calls += 1
        if thorough or self._calls >= self._next_check:
            self._check_seldom(thorough)
        elif self._function_caches.is_quick_to_check:
            self._function_caches.check()
        slots, things = self._detector.changes(thorough)
        if slots or things:
            self._has_noted = True
            self._roles.note_changes(slots, things)

    def _check_seldom(self, thorough: bool) -> None:
        period = self._bulk.size // 25 or 1024
        self._next_check = self._calls + min(period, 1024)
        self._function_caches.check()
        if thorough or self._calls >= self._generators_due:  # one that is used stays so
            self._generators_due = self._calls + 1024
            if source := self._generators.used():
                raise escapes(source)
        if thorough or self._calls - self._bulk_checked >= period:
            self._bulk_checked = self._calls
            if not self._bulk.is_unchanged():
                raise _BulkVaries

    def note_earlier_changes(self) -> None:
        """Count as varying what a call had changed by the time that it restarted the search.

        A history that was taken for a constant is real, so it reads the totals that are put in it.
        Those need not be state, then, and they go back to their roles.
        """
        roles = self._roles
        promoted = [field for field in self._totals if roles.known[field] > FieldRole.ADDED_TO]
        slots, things = ([], []) if self._has_noted else self._detector.changes(bool(promoted))
        if any(slot not in roles.slots for each in things for slot in self._holders(each)):
            roles.known |= dict.fromkeys(promoted, FieldRole.ADDED_TO)
        if slots or things:
            roles.note_changes(slots, things)


class Sandbox:
    """Some objects that can be run in place, and are then put back as they were.

    `roots` are an environment and then its wrappers. Subclasses add to `_prepare`.
    """

    def __init__(self, roots: Sequence[Any]) -> None:
        self.roots, self.heap = roots, Heap(roots)
        self.quiet: list[object] = []  # objects that are not expected to change
        self.twins: Sequence[Pair] = ()  # whose draws a listing notes
        self.info: object = None  # what the latest call gave as its `info`
        self._bulk_varies = False
        self.save()
        self.roles = FieldRoles(self.heap)
        self.roles.known[_A_DRAW] = FieldRole.ADDED_TO
        self._replacements: list[Undo] = []  # each undoes one that the backup cannot
        self._stand_ins = StandIns(Caches(self.heap, self.roles))
        self._ambiguous = self._ambiguous_globals()
        self.function_caches = FunctionCaches(self.heap)
        self._iterators = [
            (space, name)
            for space in self.heap.namespaces
            for name, value in space.read().items()
            if issubclass(type(value), Iterator)
            if not issubclass(type(value), (io.IOBase, *weakref.ProxyTypes))
        ]
        for slot in self._iterators:  # so that they are never advanced
            self.roles.vary(slot)

    def save(self) -> None:
        """Note how the objects and the generators are now, to put them back so after each use."""
        self.bulk = Bulk(self.heap, not self._bulk_varies)
        self.backup, self.generators = Backup(self.bulk.rest), GeneratorStates(self.heap.generators)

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

    def filled(self) -> set[Filled]:
        """Return the fields that hold caches, whose filling changes no answer."""
        return self._stand_ins.filled()

    def _prepare(self, chance: Chance | None) -> None:
        """Change the objects for listing with `chance`, or for real play. It is undone later."""
        for root in self.roots:
            is_property = isinstance(getattr(type(root), "update_running_mean", None), property)
            if is_property or "update_running_mean" in vars(root):
                root.update_running_mean = False

    @contextmanager
    def borrowed(self, chance: Chance | None = None) -> Iterator[None]:
        """Drop the objects' output meanwhile, and put them and their files back afterwards."""
        self.output = Output(self.heap, self.roles.decisions, chance)
        undos = (
            self.generators.restore,
            self.backup.restore,
            self.bulk.restore,
            self._undo_replacements,
            self.function_caches.put_back,
        )
        with patching, undoing(*undos), self.output.dropped(self._replacements):
            yield

    def _undo_replacements(self) -> None:
        while self._replacements:
            self._replacements[-1]()
            self._replacements.pop()

    @cached_property
    def layouts(self) -> list[Layout]:
        """The generators of the objects' own from which they have yet to draw a layout."""
        return find_layouts(self.heap, [*self.roots], self._trial)

    def _trial(self, kept: list[Generator]) -> AbstractContextManager[SeededSources]:
        return self._playing(lambda: 0, kept)

    @cached_property
    def _late_generators(self) -> list[Slot]:
        return find_late_generators(self.heap, [*self.roots], self._trial)

    def playing(self, next_seed: Callable[[], int]) -> AbstractContextManager[SeededSources]:
        """Let the objects be played meanwhile with real generators, seeded by `next_seed`.

        Those of the `layouts` go on as they are.
        """
        return self._playing(next_seed, [each.generator for each in self.layouts])

    @contextmanager
    def _playing(
        self, next_seed: Callable[[], int], kept: list[Generator]
    ) -> Iterator[SeededSources]:
        heap, ids = copy.copy(self.bulk.rest), set(map(id, kept))
        heap.generators = [each for each in heap.generators if id(each) not in ids]
        with self.borrowed():
            sources = SeededSources(heap, next_seed)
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
        for slot in [
            *self._late_generators,
            *(slot for each in self.layouts for slot in each.slots),
        ]:
            self.roles.vary(slot)
            self.roles.known[self.roles.slots[slot]] = FieldRole.STATE
        run = partial(self._run_attempt, work, max_outcomes, seeded)
        while True:
            with suppress(Restart):
                try:
                    return run(frozenset())
                except _BulkVaries:
                    self._bulk_varies = True
                    self.save()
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
        sources = ListingSources(self.bulk.rest, chance)
        self.twin_watch = TwinWatch(self.twins, sources)
        with self.borrowed(chance), sources.installed():
            self._prepare(chance)
            for space, name in self._ambiguous:
                if (field := Field(space.kind, name)) not in roles.known and field not in real:
                    space.put(name, Placeholder(roles, frozenset([field])))
            for space, name in roles.shadowed():
                space.put(name, shadow_of(name))
            cached = self._stand_ins.install(self._replacements)
            caches = self._stand_ins.caches if cached else None
            late, first_draws = self._late_generators, None
            if self.layouts or late:
                first_draws = FirstDraws(self.layouts, late, sources)
            with roles.detecting_reads():
                snapshots = RepeatableSnapshots(self.heap, roles, sources, seeded, real)
                self.function_caches.install(chance, snapshots.know)
                roles.samples = snapshots.totals
                attempt = Attempt(self, sources, chance, snapshots, caches, first_draws)
                for slot, empty in roles.made_caches.items():
                    if (field := roles.caches[id(empty)][1]) in cached:
                        attempt.ways.memory.suppose(slot, self._stand_ins.of(empty, field))
                try:
                    result = work(attempt)
                except Restart:
                    attempt.note_earlier_changes()
                    raise
                except (Refusal, Exception) as error:
                    self._suspect_ourselves(attempt, error.__cause__ or error, cached)
                    raise
                attempt.check(thorough=True)
                return result

    def _suspect_ourselves(
        self, attempt: Attempt, error: BaseException, cached: set[Field]
    ) -> None:
        """Restart, if something that the attempt has supposed may be the cause of an error."""
        roles = self.roles
        attempt.check(thorough=True)  # a change that is not yet noticed
        # Writing to a read-only array is a ValueError, or in a memoryview a TypeError.
        if isinstance(error, ValueError | TypeError) and attempt.snapshots.shares_big_arrays:
            roles.shares_big_arrays = False
            raise Restart from None
        if attempt.ways.unproven:  # the run may be one that real play never makes
            attempt.ways.unproven()
        flags = {roles.slots[slot] for slot in roles.unsettled}
        suspects = flags | cached if isinstance(error, TypeError | AttributeError) else flags
        if suspects := {each for each in suspects if roles.known[each] is FieldRole.ADDED_TO}:
            roles.promote(suspects, FieldRole.STATE)

    def _promote_cause(self, error: Exception, run: Callable[[Set[Field]], object]) -> None:
        """Restart if a placeholder caused `error`, as where compiled code wants a real list.

        The work is run again with values that the fields have really had. If it fails as before,
        the error is the environment's own. If not, placeholders return one by one until it does.
        """

        def recurs(real: list[Field]) -> bool:
            try:
                run(frozenset(real))
            except (Refusal, Exception) as again:
                return origin_of(again) == origin_of(error)
            return False

        known, replaced = self.roles.known, (FieldRole.ADDED_TO, FieldRole.LENGTH)
        ours = {_A_DRAW, *self.roles.not_counters}
        suspects = [
            field for field, role in known.items() if role in replaced and field not in ours
        ]
        suspects += self.unused() - known.keys()
        cause = None
        while suspects and not recurs(suspects):
            cause = suspects.pop()
        if cause is not None:
            self.roles.promote([cause], FieldRole.STATE)
