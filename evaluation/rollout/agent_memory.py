"""Whether episodes that are played side by side could share what an agent keeps between calls."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...core.arrays import Array, Bools, Ints
from ...core.randomness import GeneratorStates
from ...policies.user_code.calling import Query, comparable
from ...policies.user_code.consistency import differing
from ...policies.user_code.memory import Memory, heap_of
from .episodes import CalledPlayer

WIDTH, STEPS = 12, 8  # of a batch of made-up episodes
ROUNDING = 1e-4  # by which answers may differ from one batch to another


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
        memory = Memory(self._player.policy.source)
        self.play(alone)
        return memory.read_back([lambda: self.play(together)]) is None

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
