"""What a user's agent keeps from one call to the next, and whether episodes could share it.

Our checks put queries to it that no episode would. They must not stay in its memory when it plays.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate, chain
from types import FunctionType, ModuleType

import numpy as np

from ...capture.chance.signals import Restart, run_interruptible
from ...capture.state.accumulator import Accumulator
from ...capture.state.backup import Backup, ChangeDetector, as_array
from ...capture.state.field_roles import FieldRole, FieldRoles
from ...core.arrays import Array, Bools, Ints
from ...core.heap import ABSENT, Field
from ...core.randomness import GeneratorStates
from ...policies.user_code.calling import Query, comparable
from ...policies.user_code.consistency import differing, heap_of
from .episodes import CalledPlayer

MAX_BYTES = 2**28  # of the arrays that are copied, the smallest first
WIDTH, STEPS = 12, 8  # of a batch of made-up episodes
ROUNDING = 1e-4  # by which answers may differ from one batch to another


def _affordable(arrays: list[object]) -> list[object]:
    """Return the smallest of these arrays and tensors, as many as fit into `MAX_BYTES`."""
    listed = []
    for each in arrays:
        with suppress(TypeError, RuntimeError):  # a tensor that NumPy cannot hold
            listed.append((as_array(each).nbytes, each))
    listed.sort(key=lambda pair: pair[0])
    totals = accumulate(size for size, _ in listed)
    return [each for (_, each), total in zip(listed, totals, strict=True) if total <= MAX_BYTES]


def _home(thing: object) -> str:
    """Return the name of a module, or of the one that defines a function or an object's class."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    return str((thing if type(thing) is FunctionType else type(thing)).__module__)


class AgentMemory:
    """A snapshot of an agent's fields, containers, arrays and tensors."""

    def __init__(self, agent: object) -> None:
        self._heap = heap = heap_of(agent)
        heap.arrays = _affordable(heap.arrays)
        self._backup = Backup(heap)

    def restore(self) -> None:
        """Put the agent back as it was."""
        self._backup.restore()

    @property
    def uses_jax(self) -> bool:
        """Whether the agent holds or names anything of JAX's."""
        return any(
            _home(each).partition(".")[0] in ("jax", "jaxlib") for each in self._heap.objects
        )

    def is_read_back(self, first: Callable[[], object], second: Callable[[], object]) -> bool:
        """Return whether the `second` call reads anything that the `first` writes.

        A log is only added to, and so does not count.
        """
        heap, roles = self._heap, FieldRoles(self._heap)
        detector = ChangeDetector(heap, self._backup, (), ())
        first()
        slots, things = detector.changes(thorough=True)
        holders = [heap.holders(each) for each in things]
        written = {(s, name): s.fields.get(name, ABSENT) for s, name in chain(slots, *holders)}
        try:
            for space, name in written:
                roles.known[field := Field(space.kind, name)] = FieldRole.ADDED_TO
                space.put(name, Accumulator(roles, frozenset([field]), has_items=False))
            if written:
                run_interruptible(second)
        except Restart:
            return True
        finally:
            for (space, name), value in written.items():
                space.put(name, value)
        return not all(holders)  # what no field holds, such as a default argument, may be read


class _BatchTests:
    """Tests, on made-up episodes, of whether an agent treats each one of a batch on its own."""

    def __init__(self, player: CalledPlayer) -> None:
        self._player, self._rng = player, np.random.default_rng(0)
        self.heap = heap_of(player.policy.source)

    def rows(self, *shape: int) -> Ints:
        return self._rng.integers(len(self._player.policy.view.problem.index), size=shape)

    def query(self, rows: Ints, starts: Bools) -> Query:
        query = self._player.policy.query_about(rows)
        return query._replace(starts=starts, deterministic=self._player.deterministic)

    def play(self, rows: Ints, starts: Bools | None = None) -> Array:
        """Return its answers by episode. Both arguments are (steps, episodes)."""
        starts = np.ones(rows.shape, dtype=bool) if starts is None else starts
        memory, answers = None, []
        for query in map(self.query, rows, starts):
            answer, memory = self._player.policy.respond(query, memory)
            answers.append(comparable(answer))
        return np.hstack(answers)

    def reads_nothing_back(self) -> bool:
        """Return whether all that it writes while it answers is a log that goes unread.

        The snapshot is taken only now, so that what it set up on its first call does not count.
        """
        alone, together = self.rows(STEPS, 1), self.rows(STEPS, WIDTH)
        memory = AgentMemory(self._player.policy.source)
        return not memory.is_read_back(lambda: self.play(alone), lambda: self.play(together))

    def answers_each_alone(self) -> bool:
        """Return False if it flips one coin for all, or answers by the rest of the batch."""
        rows = self.rows(1, WIDTH)
        for _ in range(8):  # a coin for all may also come up so that each draws its own
            before = GeneratorStates.of(self.heap)
            together = self.play(rows)
            if not before.used():
                alone = np.concatenate([self.play(rows[:, [i]]) for i in range(WIDTH)])
                return not differing(together, alone, ROUNDING).any()
            after_many = GeneratorStates.of(self.heap)
            before.restore()
            self.play(rows[:, :2])
            if GeneratorStates.of(self.heap).are_those_of(after_many):
                return False
        return True

    def remembers_each_alone(self) -> bool:
        """Return whether odd episodes get the same answers, however the even ones go."""
        rows, starts = self.rows(STEPS, WIDTH), np.zeros((STEPS, WIDTH), dtype=bool)
        starts[0] = True
        before = GeneratorStates.of(self.heap)
        first = self.play(rows, starts)
        rows[:, ::2], starts[1:, ::2] = self.rows(STEPS, WIDTH // 2), True
        starts[1::2, 2::4] = False
        before.restore()
        return not differing(first[1::2], self.play(rows, starts)[1::2], ROUNDING).any()


def _passes(test: Callable[[], object]) -> bool:
    with suppress(Exception):  # real play will show it again, if it is the agent's own fault
        return bool(test())
    return False


def can_share_a_batch(player: CalledPlayer) -> bool:
    """Return whether an agent that goes by its arguments plays in a batch as it would alone.

    What an agent writes and reads again may be a memory that seldom shows, which episodes side by
    side would share. So such an agent plays alone, even if it only keeps a cache.
    """
    tests = _BatchTests(player)
    generators = GeneratorStates.of(tests.heap)
    try:
        if not _passes(tests.answers_each_alone):  # it may be meant for one observation
            query = tests.query(tests.rows(1), np.ones(1, dtype=bool))
            has_failed = not _passes(lambda: len(tests.play(tests.rows(1, WIDTH))))
            takes_one = player.policy.try_unbatched(query, has_failed)
            if not (takes_one and _passes(tests.answers_each_alone)):
                return False
        return _passes(tests.reads_nothing_back) and (
            not player.is_told_of_starts or _passes(tests.remembers_each_alone)
        )
    finally:
        generators.restore()
