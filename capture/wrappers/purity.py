"""Calling wrappers' functions on inputs that we choose, and proving each call pure as it goes.

A pure call draws no random number, keeps nothing that a later call reads, and reads nothing that
changes as an episode goes on, except the state that it is being asked about. That includes what the
same wrappers' other functions write, such as a last observation that their masks read.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from ...core.checks import InputError
from ...core.heap import Field, Slot
from ..chance.branches import Chance, replay
from ..chance.signals import Refusal
from ..state.field_roles import FieldRole
from ..state.sandbox import Bench, Sandbox
from .caches import Cache, Impure, through_caches

HIDDEN = "which changes as play goes on"


class PureCalls(Sandbox):
    def __init__(self, roots: Sequence[Any]) -> None:
        super().__init__(roots)
        self._caches: dict[Slot, Cache] = {}
        self.peers: list[PureCalls] = []  # those for the same wrappers' other functions
        self._peers_fields: set[Field] = set()  # what those write
        self._first_run: Callable[[], Any] | None = None

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        for (space, name), cache in self._caches.items():
            space.put(name, cache)

    def _suppose_caches(self) -> bool:
        """Try again with each dict that is both read and written as a cache, if there are any."""
        levels, before = self.levels, len(self._caches)
        for (space, name), field in list(levels.slots.items()):
            value = space.fields.get(name)
            is_own = not self.heap.is_inner(space.owner) and len(self.heap.holders(value)) == 1
            if type(value) is dict and is_own and levels.known[field] > FieldRole.ADDED_TO:
                self._caches[space, name] = Cache(str(field), value)
                levels.changing = [each for each in levels.changing if each is not value]
                del levels.slots[space, name]
        return len(self._caches) > before

    def _is_visited(self, field: Field) -> bool:
        """Whether we ourselves set this field."""
        return False

    def _check_levels(self) -> None:
        """What the wrappers may not read, they may not write either."""
        for (space, name), field in self.levels.slots.items():
            is_hidden = field in self.levels.forbidden and field not in self._peers_fields
            if is_hidden and name in space.fields:
                raise Impure(f"writes to {field}")

    def _written(self) -> set[Field]:
        """The fields that the calls so far have changed, caches among them."""
        varying = (field for field in self.levels.slots.values() if not self._is_visited(field))
        caches = {Field(space.kind, name) for space, name in self._caches}
        return caches | set(varying) - self.levels.forbidden.keys()

    def forbid_fields(self, fields: Collection[Field]) -> None:
        """Refuse any reading of these, since they change as play goes on."""
        for space in self.heap.namespaces if fields else ():
            for field in (each for each in fields if each.kind == space.kind):
                self._caches.pop((space, field.name), None)
                self.levels.forbid((space, field.name), HIDDEN)

    def _hide(self, fields: set[Field]) -> None:
        """Forbid reading what a peer writes, and check that earlier calls did not read it."""
        new = fields - self.levels.forbidden.keys()
        self._peers_fields |= new
        self.forbid_fields(new)
        if new and self._first_run is not None:
            self._first_run()

    def run(self, inputs: Callable[[], Iterable[Any]], call: Callable[[Any], Any]) -> list[Any]:
        """Return the result of `call` for each input.

        Raises:
            Impure: if a call is not pure, or fails.
        """
        results = self._run(inputs, call)
        self._first_run = self._first_run or partial(self._run, inputs, call)
        for peer in self.peers:
            peer._hide(self._written())
        return results

    def _run(self, inputs: Callable[[], Iterable[Any]], call: Callable[[Any], Any]) -> list[Any]:
        def work(bench: Bench) -> list[Any]:
            snapshots, levels, results = bench.snapshots, self.levels, []
            own = [
                space.owner
                for (space, _), field in levels.slots.items()
                if field not in levels.forbidden and not self._is_visited(field)
            ]
            self._check_owners(own + levels.changing)
            base, kept = snapshots.take(0), snapshots.take(0, outer_only=True)
            snapshots.restore(base, 0)
            caches = self._caches.values()

            def every_call() -> bool:
                for each in inputs():
                    results.append(
                        through_caches(caches, partial(call, each)) if caches else call(each)
                    )
                    bench.check()
                    if own or levels.changing:
                        self._check_levels()
                        if snapshots.take(0, outer_only=True) != kept:
                            raise Impure(f"has a memory, in {', '.join(snapshots.names)}")
                        snapshots.restore(base, 0)
                return True

            if replay(bench.chance, every_call, ()) is not True:
                raise Impure("is random")
            self._check_levels()
            return results

        self.save()  # a game that is not finite has its wrappers asked long after they were met
        try:
            return self.listing(work, most=10**9)
        except Impure:
            if not self._suppose_caches():
                raise
            return self._run(inputs, call)
        except Refusal as refusal:
            raise Impure(str(refusal).partition(". ")[0].partition(", so ")[0]) from None
        except InputError:
            raise
        except Exception as error:  # a capture will say whether play can meet this call
            raise Impure(f"failed ({type(error).__name__}: {error})") from error

    def _check_owners(self, owners: list[Any]) -> None:
        if any(self.heap.is_inner(owner) for owner in owners):
            raise Impure("changes the environment inside it")
