"""Trying whether someone's agent plays each episode of a batch as it would play it alone."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.randomness import GeneratorStates
from ...policies.audit import differing, heap_of
from ...policies.calling import Question, comparable
from .agent_memory import AgentMemory
from .players import ByObservation

PLACES = 12
STEPS = 8
ROUNDING = 1e-4


class _Trial:
    def __init__(self, player: ByObservation) -> None:
        self.player, self.heap = player, heap_of(player.policy.source)
        self.rng = np.random.default_rng(0)

    def rows(self, *shape: int) -> Array:
        return self.rng.integers(len(self.player.problem.index), size=shape)

    def question(self, rows: Array, starts: Array) -> Question:
        player, view = self.player, self.player.policy.view
        states = player.problem.states[:, rows]
        masks = view.masks(states) if player.policy.takes_masks else None
        return Question(view.observe(states), masks, starts, 0, player.deterministic)

    def play(self, rows: Array, starts: Array | None = None) -> Array:
        """By place, its answers to a few steps of made-up episodes. Both are (steps, places)."""
        starts = np.ones(rows.shape, dtype=bool) if starts is None else starts
        memory, answers = None, []
        for shown, new in zip(rows, starts, strict=True):
            answer, memory = self.player.policy.respond(self.question(shown, new), memory)
            answers.append(comparable(answer))
        return np.hstack(answers)

    def reads_nothing_back(self) -> bool:
        """Whether all that it writes while it answers, if anything, is a log that goes unread."""
        ask, widely = (partial(self.play, self.rows(STEPS, count)) for count in (1, PLACES))
        return not AgentMemory(self.player.policy.source).is_read_back(ask, widely)

    def answers_each_alone(self) -> bool:
        """Not if it flips one coin for all, or answers by the rest of the batch."""
        rows = self.rows(1, PLACES)
        for _ in range(8):  # a coin for all may also come up so that each draws its own
            before = GeneratorStates.of(self.heap)
            together = self.play(rows)
            if not before.used():
                alone = np.concatenate([self.play(rows[:, [i]]) for i in range(PLACES)])
                return not differing(together, alone, ROUNDING).any()
            after_many = GeneratorStates.of(self.heap)
            before.restore()
            self.play(rows[:, :2])
            if GeneratorStates.of(self.heap).are_those_of(after_many):
                return False
        return True

    def remembers_each_alone(self) -> bool:
        """Whether the odd places get the same answers, whatever the even ones see and whenever
        they start anew."""
        rows, starts = self.rows(STEPS, PLACES), np.zeros((STEPS, PLACES), dtype=bool)
        starts[0] = True
        before = GeneratorStates.of(self.heap)
        first = self.play(rows, starts)
        rows[:, ::2], starts[1:, ::2] = self.rows(STEPS, PLACES // 2), True
        starts[1::2, 2::4] = False
        before.restore()
        return not differing(first[1::2], self.play(rows, starts)[1::2], ROUNDING).any()


def _passes(test: Callable[[], Any]) -> bool:
    with suppress(Exception):  # real play will show it again, if it is the agent's own fault
        return bool(test())
    return False


def can_share_a_batch(player: ByObservation) -> bool:
    """For an agent that goes by its arguments. If it mixes rows, it may be meant for one.

    What an agent writes and reads again may be a memory that seldom shows, which episodes side by
    side would share. So such an agent plays alone, even if it only keeps a cache.
    """
    trial, policy = _Trial(player), player.policy
    generators = GeneratorStates.of(trial.heap)
    try:
        if not _passes(trial.answers_each_alone):
            question = trial.question(trial.rows(1), np.ones(1, dtype=bool))
            has_failed = not _passes(lambda: len(trial.play(trial.rows(1, PLACES))))
            if not (
                policy.try_unbatched(question, has_failed) and _passes(trial.answers_each_alone)
            ):
                return False
        return _passes(trial.reads_nothing_back) and (
            not player.is_told_of_starts or _passes(trial.remembers_each_alone)
        )
    finally:
        generators.restore()
