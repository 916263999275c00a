"""Trying whether someone's agent plays each episode of a batch as it would play it alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.entropy import GeneratorStates
from ...policies.audit import comparable, differing
from ...policies.holdings import Holdings, heap_of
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

    def play(self, rows: Array, starts: Array | None = None) -> Array:
        """By place, its answers to a few steps of made-up episodes. Both are (steps, places)."""
        player, view, answers = self.player, self.player.policy.view, []
        starts = np.ones(rows.shape, dtype=bool) if starts is None else starts
        player.begin()
        for shown, new in zip(rows, starts, strict=True):
            states = player.problem.states[:, shown]
            masks = view.masks(states) if player.policy.takes_masks else None
            answers.append(comparable(player.answers(view.observe(states), masks, new, 0)))
        return np.hstack(answers)

    def answers_each_alone(self) -> bool:
        """Not if it flips one coin for all, or answers by the rest of the batch."""
        rows = self.rows(1, PLACES)
        for _ in range(8):  # a coin for all may also come up so that each draws its own
            before = GeneratorStates.of(self.heap)
            together = self.play(rows)
            if not before.used():
                alone = np.concatenate([self.play(rows[:, [i]]) for i in range(PLACES)])
                return not differing(together, alone, ROUNDING)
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
        return not differing(first[1::2], self.play(rows, starts)[1::2], ROUNDING)


def _passes(test: Callable[[], Any]) -> bool:
    with suppress(Exception):  # real play will show it again, if it is the agent's own fault
        return bool(test())
    return False


def can_share_a_batch(player: ByObservation) -> bool:
    """It refuses an agent whose memory nothing would clear, or that reads an idle environment."""
    trial, source = _Trial(player), player.policy.source
    player.policy.check_peeking(trial.heap)
    generators, held = GeneratorStates.of(trial.heap), Holdings(trial.heap)
    try:
        _passes(lambda: len(trial.play(trial.rows(3, 1))))  # first, in case it sizes its memory
        if held.have_changed() and hasattr(source, "reset") and not player.is_told_of_starts:
            raise InputError(
                f"{type(source).__name__} keeps something between steps, and nothing would call "
                "its reset(). Let it take `episode_start`, and reset itself where that is true."
            )
        return _passes(trial.answers_each_alone) and (
            not player.is_told_of_starts or _passes(trial.remembers_each_alone)
        )
    finally:
        generators.restore()
