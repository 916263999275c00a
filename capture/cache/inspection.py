"""Looking at an environment after one seeded reset, so that its episode makes no difference."""

import random
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import gymnasium as gym

from ...core.actions import why_not_listed
from ...core.heap import Field, Heap, cache_entries, is_users_cache
from ...core.undo import leaves_no_change
from ...envs.single import SEEDED_BY_FIELD, SIMULATOR_FIELD, GameEnv
from ..calls.driver import Crash, Driver
from ..calls.reset_options import reset_options
from ..chance.signals import Refusal
from ..fields.field_roles import Unread
from ..fields.layouts import state_of
from ..fields.twins import Player, Twins, find_twins
from ..wrappers.stack import Stack
from .external import ExternalReads
from .fingerprint import Fingerprint, Opaque, fingerprint
from .named import logs_in

STEPS = 32
SEED = 1_234_567_891  # the one seed of all generators, however many it has by now
# By class, the fields that only hold random numbers or the episode, or are worked out again.
_NEVER_MATTER: dict[type, tuple[str, ...]] = {
    gym.Env: ("_np_random", "_np_random_seed", "_cached_spec"),
    gym.Space: ("_np_random",),
    GameEnv: (SEEDED_BY_FIELD, SIMULATOR_FIELD),
}


def _never_matters(field: Field) -> bool:
    kinds = (kind for kind, names in _NEVER_MATTER.items() if field.name in names)
    return isinstance(field.kind, type) and issubclass(field.kind, tuple(kinds))


class BookKeeping(NamedTuple):
    """The fields whose values had no effect on an answer."""

    unused: frozenset[Field]
    unread: frozenset[Field]  # those of them that were not even tested with `is`

    @classmethod
    def of(cls, unused: frozenset[Field]) -> "BookKeeping":
        return cls(unused, frozenset(each for each in unused if type(each) is Unread))


class Sight(NamedTuple):
    """All that an environment and its key hold, book-keeping aside, and how it then plays."""

    heap: Heap
    fingerprint: Fingerprint
    played: list[Any]


def _some_steps(driver: Driver) -> list[Any]:
    """Return what a little play shows, for a change that lies outside the heap."""
    played: list[Any] = []
    if not why_not_listed(driver.action_space):
        with suppress(Crash, Refusal):
            for action in random.Random(0).choices(driver.actions(), k=STEPS):
                played.append(driver.step(action()))
                if played[-1][0].ending:
                    played.append(driver.reset())
    return played


class Inspection:
    """The looks that are taken at an environment while one question about it is answered.

    Attributes:
        key: the user's function, if any, which counts as a part of the environment.
        external: what it has read from outside meanwhile.
    """

    def __init__(self, stack: Stack, key: object) -> None:
        self.stack, self.key, self.external = stack, key, ExternalReads()
        self._sights: dict[BookKeeping, Sight] = {}

    @cached_property
    def _before(self) -> tuple[Driver, list[list[tuple[Any, Any]]]]:
        driver = Driver(self.stack, with_masks=False)
        objects = *driver.heap.objects, *Heap([[self.key, reset_options()]]).objects
        return driver, [cache_entries(each) for each in objects if is_users_cache(each)]

    @property
    def heap(self) -> Heap:
        """All that the environment holds, as it was given."""
        return self._before[0].heap

    @property
    def cached(self) -> list[list[tuple[Any, Any]]]:
        """The entries of each `functools` cache that it uses, from before the first look."""
        return self._before[1]

    @cached_property
    def twins(self) -> Twins:
        """Its generators that have one seed. Their states are in no fingerprint."""
        return self.find_twins(may_step=False)

    @leaves_no_change
    def find_twins(self, may_step: bool) -> Twins:
        """Look for those, as `find_twins` does."""
        driver = self._before[0]
        actions = driver.actions()

        def reset(seed: int | None) -> None:
            with suppress(Crash, Refusal):  # the search will say whether that matters
                driver.reset(seed)

        def step(action: int) -> bool:
            with suppress(Crash, Refusal):
                return bool(driver.step(actions[action]())[0].ending)
            return True

        with self.external.watching(), driver.playing(count(SEED).__next__):
            driver.generators.restore()
            player = Player(reset, step, len(actions))
            return find_twins(driver.heap, self.stack.layers, player, may_step)

    def working(self) -> AbstractContextManager[None]:
        """Note what it reads meanwhile. The next look is a new one, as it may import more code."""
        self._sights.clear()
        return self.external.watching()

    def note_what_is_named(self, sight: Sight) -> None:
        """Add to `external` the files and libraries' fields that it may read unnoticed."""
        self.external.note_what_is_named(sight.heap, logs_in(self.heap))

    def sight(self, book_keeping: BookKeeping, expected: Fingerprint | None = None) -> Sight:
        """Return the environment as it is after the reset. It is not played, if not as `expected`.

        Raises:
            Opaque: if some of it cannot be seen, or the reset fails.
        """
        if book_keeping not in self._sights:
            (driver, _), (unused, unread) = self._before, book_keeping
            roots = [*self.stack.layers, self.key, reset_options()]
            with self.external.watching(), driver.playing(lambda: SEED):
                # These are not seeded anew, and may be drawn from later than the reset.
                layouts = [state_of(each.generator) for each in driver.layouts]
                try:
                    driver.reset()
                except (Crash, Refusal):
                    raise Opaque from None
                heap = Heap(roots, lambda each: each in unused or _never_matters(each))
                found = fingerprint(heap, lambda each: each in unread or _never_matters(each))
                if expected is not None and found != expected:
                    return Sight(heap, found, [])
                played = [*layouts, *_some_steps(driver)]
                self._sights[book_keeping] = Sight(heap, found, played)
        return self._sights[book_keeping]
