"""Calling wrappers' functions on inputs that we choose, and proving each call pure as it goes.

A pure call draws no random number, keeps nothing that a later call reads, and reads nothing that
changes as an episode goes on, except the state that it is being asked about. That includes what the
same wrappers' other functions write, such as a last observation that their masks read.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from ...core.checks import InputError
from ...core.heap import Field, Slot
from ..chance.paths import Chance, replay
from ..chance.signals import Refusal
from ..fields.field_roles import FieldRole
from ..state.sandbox import Attempt, Sandbox
from .caches import Cache, Impure, Result, through_caches

HIDDEN = "which changes as play goes on"
Input = TypeVar("Input")


class PureCalls(Sandbox):
    """A sandbox in which one function of some wrappers is called, and must be pure.

    Attributes:
        peers: the sandboxes for the same wrappers' other functions.
        visited: the field that we ourselves set to each state, if any.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        super().__init__(roots)
        self.visited: Field | None = None
        self._caches: dict[Slot, Cache] = {}
        self.peers: list[PureCalls] = []
        self._peers_fields: set[Field] = set()  # those that the peers write
        self._first_run: Callable[[], object] | None = None

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        for (space, name), cache in self._caches.items():
            space.put(name, cache)

    def _suppose_caches(self) -> bool:
        """Take each dict that is both read and written for a cache. Return whether any is new."""
        roles, before = self.roles, len(self._caches)
        for (space, name), field in list(roles.slots.items()):
            value = space.fields.get(name)
            is_own = not self.heap.is_inner(space.owner) and len(self.heap.holders(value)) == 1
            if type(value) is dict and is_own and roles.known[field] > FieldRole.ADDED_TO:
                self._caches[space, name] = Cache(str(field), value)
                roles.changing = [each for each in roles.changing if each is not value]
                del roles.slots[space, name]
        return len(self._caches) > before

    def _check_writes(self) -> None:
        """Refuse wrappers that write what they may not read."""
        for (space, name), field in self.roles.slots.items():
            is_hidden = field in self.roles.forbidden and field not in self._peers_fields
            if is_hidden and name in space.fields:
                raise Impure(f"writes to {field}")

    def _written(self) -> set[Field]:
        """Return the fields that the calls so far have changed, caches among them."""
        caches = {Field(space.kind, name) for space, name in self._caches}
        return caches | set(self.roles.slots.values()) - {self.visited, *self.roles.forbidden}

    def forbid_fields(self, fields: Collection[Field]) -> None:
        """Refuse any reading of these, since they change as play goes on."""
        for space in self.heap.namespaces if fields else ():
            for field in (each for each in fields if each.kind == space.kind):
                self._caches.pop((space, field.name), None)
                self.roles.forbid((space, field.name), HIDDEN)

    def _hide(self, fields: set[Field]) -> None:
        """Forbid reading what a peer writes, and check that earlier calls did not read it."""
        new = fields - self.roles.forbidden.keys()
        self._peers_fields |= new
        self.forbid_fields(new)
        if new and self._first_run is not None:
            self._first_run()

    def run(
        self, inputs: Callable[[], Iterable[Input]], call: Callable[[Input], Result]
    ) -> list[Result]:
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
        def work(attempt: Attempt) -> list[Any]:
            snapshots, roles, results = attempt.snapshots, self.roles, []
            own = [
                space.owner
                for (space, _), field in roles.slots.items()
                if field not in roles.forbidden and field != self.visited
            ]
            if any(map(self.heap.is_inner, own + roles.changing)):
                raise Impure("changes the environment inside it")
            base, kept = snapshots.take(0), snapshots.take(0, outer_only=True)
            snapshots.restore(base, 0)
            caches = self._caches.values()

            def every_call() -> bool:
                for each in inputs():
                    result = through_caches(caches, partial(call, each)) if caches else call(each)
                    results.append(result)
                    attempt.check()
                    if attempt.chance.uniforms:
                        return False
                    if own or roles.changing:
                        self._check_writes()
                        if snapshots.take(0, outer_only=True) != kept:
                            raise Impure(f"has a memory, in {', '.join(snapshots.names)}")
                        snapshots.restore(base, 0)
                return True

            if replay(attempt.chance, every_call, ()) is not True:
                raise Impure("is random")
            self._check_writes()
            return results

        self.save()  # a game that is not finite has its wrappers asked long after they were met
        try:
            return self.listing(work, 10**9)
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
