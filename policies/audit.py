"""Checking that someone's policy is a function of one observation, by watching it answer.

It must not be random, remember, or depend on the rest of the batch. Draws and changes of state are
seen directly. They may be harmless, as a coin with epsilon = 0 or a cache is, so the policy is then
asked many times more, also with its generators wound on to their most extreme numbers.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.entropy import GeneratorStates, watching_entropy
from ..core.heap import Heap
from ..exact.box_problem import ContinuousPolicy
from .base import Answer, NotExact, not_exact
from .holdings import Holdings

EXTREME_ROUNDS = 16
MEMORY_ROUNDS = 256
NEAR_TIES = 1e-3  # the share of actions that may flip, as float32 rounds by the size of a batch


class Checks(NamedTuple):
    """How closely to look."""

    share: float = 1.0  # of the rows, asked again in other company
    rounding: float = 1e-5  # by which floats may then differ, relative to the largest
    up_to_shift: bool = False  # whether they are logits or Q-values


def comparable(answer: Answer) -> Array:
    if isinstance(answer, ContinuousPolicy):
        return answer.action(np.array([[-1.0, 0.0, 1.0]]))
    return answer.reshape(len(answer), -1)


def differing(first: Array, again: Array, rounding: float, up_to_shift: bool = False) -> int:
    """How many rows. A shift of a whole row changes neither its argmax nor its softmax."""
    if first.shape != again.shape:
        return len(first)
    if first.dtype.kind != "f":
        return int((first != again).any(axis=1).sum())
    slack = rounding * np.abs(first[np.isfinite(first)]).max(initial=1)
    if up_to_shift:
        first, again = (x - np.nan_to_num(x.max(axis=1, keepdims=True)) for x in (first, again))
    return int((~np.isclose(first, again, 0, slack, equal_nan=True)).any(axis=1).sum())


def _other_company(count: int, share: float) -> Iterator[Array]:
    """A few rows alone, a few small batches, and the others in four runs, backwards."""
    order = np.random.default_rng(0).permutation(count)[: max(int(share * count), 8)]
    sizes = (2, 1, 1, 1, 1, 2, 2, 3, 3, 8) if share == 1 else (2, 1, 2, 3)
    yield from np.split(np.resize(order, sum(sizes)), np.cumsum(sizes)[:-1])
    rest = np.sort(order[sum(sizes) :])[::-1]
    yield from (part for part in np.array_split(rest, 4 if len(rest) > 64 else 1) if len(part))


class Audit:
    """`ask(rows, again)` gives the answers for some of `count` observations, or for all."""

    def __init__(self, ask: Callable[[Any, bool], Answer], count: int, heap: Heap) -> None:
        self._ask, self._count, self._heap = ask, count, heap
        self.note = ""

    def audited(self, checks: Checks, is_table: Callable[[], bool]) -> Answer:
        """All the answers. `is_table` says whether it gives them whatever it is asked about."""
        generators, held, fresh = GeneratorStates.of(self._heap), Holdings(self._heap), []
        try:
            with watching_entropy(lambda: fresh.append("a new generator")):
                answers = self._ask(slice(None), False)
            self._first = comparable(answers)
            if fresh:
                raise self._random(fresh[0])
            if source := generators.used():
                self._check_draws(generators, source)
            if held.have_changed() or self._holds_iterator():
                self._check_memory(held, checks, is_table)
            self._check_company(list(_other_company(self._count, checks.share)), checks, is_table)
        finally:
            generators.restore()
        return answers

    def _holds_iterator(self) -> bool:
        """Its place cannot be seen, so it may have moved."""
        return any(issubclass(type(each), Iterator) for each in self._heap.natives)

    def _random(self, source: str) -> NotExact:
        return not_exact(
            f"The policy draws from {source} and can give different answers to the same "
            "observations, so one sample of it would not be exact. Return its probabilities or "
            "its distribution instead, and turn off any dropout."
        )

    def _repeats_itself(self) -> bool:
        return not differing(self._first, comparable(self._ask(slice(None), False)), 0)

    def _check_draws(self, generators: GeneratorStates, source: str) -> None:
        rounds = int(np.clip(100_000 // self._count, EXTREME_ROUNDS + 8, 400))
        for i in range(rounds):
            if 8 <= i < EXTREME_ROUNDS + 8:
                generators.wind_on(to_greatest=i % 2 == 1)
            if not self._repeats_itself():
                raise self._random(source)
        self.note = f"The policy draws random numbers; in {rounds} repeats they changed no answer."

    def _check_memory(self, held: Holdings, checks: Checks, is_table: Callable[[], bool]) -> None:
        """From what it `held` at first, since the first batch may have left its mark for good."""
        now = Holdings(self._heap)
        try:
            for rows in islice(_other_company(self._count, 1), 10):
                held.restore()
                self._check_company([rows], checks, is_table)
        finally:
            now.restore()
        if checks.share == 1:  # floats show a memory at once, where actions may hide it for a while
            rows = np.arange(self._count)[:: -(-self._count // 16)]
            self._check_company([rows] * MEMORY_ROUNDS, checks, is_table)
            self.note = self.note or (
                f"The policy keeps something between calls; in {MEMORY_ROUNDS} repeats that "
                "changed no answer."
            )

    def _check_company(
        self, batches: list[Array], checks: Checks, is_table: Callable[[], bool]
    ) -> None:
        refusal = not_exact(
            "The policy gave different answers to the same observations when asked again in "
            "another batch, so it is random, has a memory or depends on the rest of the batch."
        )
        flipped = 0
        for rows in batches:
            try:
                again = comparable(self._ask(rows, True))
            except Exception as error:
                if len(rows) == 1:  # as where it squeezes its result
                    continue
                if is_table():
                    return
                why = f"{type(error).__name__}: {error}".rstrip(".")
                raise not_exact(
                    f"The policy answered for all {self._count} states, but failed on {len(rows)} "
                    f"of them ({why}), so it has a memory or depends on the rest of the batch."
                ) from error
            wrong = differing(self._first[rows], again, checks.rounding, checks.up_to_shift)
            if wrong > (NEAR_TIES * len(rows) if again.dtype.kind != "f" else 0):
                raise refusal
            flipped += wrong
        if flipped and not self._repeats_itself():
            raise refusal
