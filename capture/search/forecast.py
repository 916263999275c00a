"""Estimating how long a search will take, showing its progress, and refusing one that is too long.

The work is the number of states and actions still to be listed, times the mean time of those so
far. States that are not yet found are estimated from random play: where n episodes are in the same
state on some step for c of their n(n - 1)/2 pairs, that step has about n(n - 1)/2c states or more.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from random import Random
from time import monotonic
from typing import Self, cast

from ...core.limits import capture_limit
from ...core.progress import StatusLine, in_words
from ..calls.driver import Crash
from ..chance.paths import replay
from ..chance.signals import Refusal
from ..state.snapshots import Snapshot
from .expansions import Expansions

PATIENCE = 2.0  # seconds before the work is estimated
SETTLING = 100.0  # seconds after which an estimate is taken as it is, though paths meet
SAMPLING = 3.0  # the most seconds of random play, and twice that while some step shows no pair
SAMPLED_STEPS, ENOUGH_PAIRS = 16, 25  # of each episode; and the pairs that settle a step's estimate
PROBES, PROBING = 6, 0.5  # calls that are timed before a refusal, and the most seconds for each


class _OutOfTime(Exception):
    """The signal that a timed call has lasted long enough."""


class Forecast:
    """The estimate of one capture's work, over all its attempts.

    Attributes:
        ahead: how many calls other processes have listed, and not yet handed over.
    """

    def __init__(self) -> None:
        self._began, self._limit, self._rng = monotonic(), capture_limit(), Random(0)
        self._line, self._next_probes = StatusLine("Capturing"), 0.0
        self._fewest_states, self._next_sample = 0.0, 0.0
        self._longest: int | None = None  # of some episodes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()

    def follow(self, expansions: Expansions) -> None:
        """Start on the steps of a new search."""
        self._expansions, self._calls = expansions, expansions.calls
        self._started = self._shown = monotonic()
        self._done, self._planned, self._t, self.ahead = 0, 0, 0, 0
        self._marks = [(0.0, 0)]  # some times, each with the calls that were done by then
        self._met = [Counter[int]() for _ in range(SAMPLED_STEPS + 1)]  # in random play, by step
        self._episodes, self._pairs = [0] * len(self._met), [0] * len(self._met)
        self._by_step: list[int] = []  # how many calls each step has needed
        self._passes = 2  # over each state, if its last step turns out to need one of its own
        self._calls.tick = self._tick

    def finish(self) -> None:
        """Say that the search is over."""
        self._line.count(self._done, self._done)
        self._line.close()

    def note(self, count: int) -> None:
        """Note that the outcomes of `count` more calls are listed."""
        self._done += count
        self._tick()

    def expect_last_step(self, count: int) -> None:
        """Note that only so many calls are to come, each on the last step of an episode."""
        self._planned, self._passes = self._done + count, 1

    def expect_steps(self, layer: Sequence[int], t: int) -> None:
        """Note the nodes of step `t`, in a search that may have to run each step by itself."""
        stale = sum(len(self._expansions.stale_actions(node, t)) for node in layer)
        self._by_step, self._t = [*self._by_step[-2:], stale], t
        self._planned, self._passes = self._done + stale, 1

    def _calls_left(self) -> float:
        expansions = self._expansions
        states = max(len(expansions.states.cores), self._fewest_states)
        passes = self._passes if expansions.has_last_step else 1
        left = (passes * states - len(expansions.by_core)) * len(self._calls.actions)
        left = max(left, self._planned - self._done) - self.ahead
        if self._longest and len(self._by_step) == 3:
            left += min(self._by_step) * max(0, self._longest - self._t - 1)
        return max(left, 0)

    def _seconds_a_call(self, now: float) -> float:
        """Return the mean time of the calls in about the latter half of the search so far."""
        spent, done = now - self._started, self._done + self.ahead
        if spent > 1.5 * self._marks[-1][0] and done > self._marks[-1][1]:
            self._marks = [*self._marks[-2:], (spent, done)]
        return (spent - self._marks[0][0]) / max(1, done - self._marks[0][1] + 1)

    def _allowed(self) -> float:
        """Return the estimate of the whole time past which the capture is refused now.

        Time that is spent is not held against it, up to the limit itself, since a refusal would
        waste that. Where paths meet, later states share the work of earlier ones, so an early
        estimate is too high.
        """
        now, calls = monotonic(), self._calls
        is_early = calls.habits.have_met and not calls.snapshots.counts_steps
        allowed = self._limit * max(1, SETTLING / (now - self._started) if is_early else 1)
        return allowed + min(now - self._began, self._limit)

    def _tick(self) -> None:
        now = monotonic()
        if now < self._shown + 0.1:
            return
        self._shown, each = now, self._seconds_a_call(now)
        self._line.count(self._done, self._done + 1 + int(self._calls_left()))
        if now < max(self._began + PATIENCE, self._started + PATIENCE / 2):
            return
        if now >= self._next_sample and each * self._calls_left() > PATIENCE / 4:
            self._sample_states(max(SAMPLING, (now - self._began) / 4))
            self._calls.states.check_count(int(self._fewest_states), is_estimate=True)
        if self._longest is None and self._by_step:
            self._longest = self._sample_length()
        left = self._calls_left()
        if now - self._began + each * left > self._allowed():
            self._refuse_if_typical(each, left)
        self._started += monotonic() - now
        self._line.show(
            f"{self._calls.driver.stack.name}: {len(self._expansions.by_core):,} of "
            f"{len(self._expansions.states.cores):,} states found so far are listed",
            each * left,
        )

    def _episode(self, steps: int) -> Iterator[Hashable]:
        """Yield the states of random play, without numbering them."""
        calls, rng = self._calls, self._rng

        def call(snapshot: Snapshot, action: int | None, t: int) -> Hashable:
            calls.snapshots.restore(snapshot, t)
            if calls.play(action, t)[0].ending:
                return ()
            arrival = (0, False) if action is None else (t + 1, True)
            identity, taken = calls.states.identify(*arrival)
            return identity, taken or calls.snapshots.take(*arrival)

        snapshot = self._expansions.base
        for t in range(-1, steps):
            action = None if t < 0 else rng.randrange(len(calls.actions))
            try:
                found = replay(
                    calls.attempt.chance, partial(call, snapshot, action, max(t, 0)), (), rng
                )
            except Crash:
                return
            if not found:
                return
            identity, snapshot = cast(tuple[Hashable, Snapshot], found)
            yield identity

    def _sample_states(self, budget: float) -> None:
        """Find a number of states that the environment very likely has, or more.

        Until that is settled, sampling goes on each time that the capture has lasted twice as long.
        """
        met, episodes, pairs = self._met, self._episodes, self._pairs
        began, seconds, fewest, is_settled = monotonic(), budget, 0.0, False
        while monotonic() < began + seconds and fewest <= self._calls.options.max_states:
            for t, state in enumerate(map(hash, self._episode(SAMPLED_STEPS))):
                episodes[t], pairs[t] = episodes[t] + 1, pairs[t] + met[t][state]
                met[t][state] += 1
            steps = [(n, c) for n, c in zip(episodes, pairs, strict=True) if 4 * n > episodes[0]]
            fewest = max(n * (n - 1) / 2 / (c + 3 * math.sqrt(c) + 4) for n, c in steps or [(0, 0)])
            if is_settled := all(c >= ENOUGH_PAIRS for _, c in steps):
                break
            seconds = budget * (1 if all(c for _, c in steps) else 2)
        self._fewest_states = fewest
        self._next_sample = math.inf if is_settled else 2 * monotonic() - self._began

    def _sample_length(self) -> int:
        """Return the number of steps in the longest of a few episodes."""
        until, longest = monotonic() + SAMPLING / 6, 1
        for _ in range(8):
            for t, _state in enumerate(self._episode(100_000), 1):
                longest = max(longest, t)
                if monotonic() > until:
                    return longest
        return longest

    def _time_a_call(self) -> float:
        """Return how long one call takes to list, up to `PROBING`, in a state picked at random."""
        calls, states, began = self._calls, self._expansions.states, monotonic()
        node = self._rng.randrange(len(states.nodes))

        def stop_in_time() -> None:
            if monotonic() > began + PROBING:
                raise _OutOfTime

        calls.tick = stop_in_time
        try:
            origin = self._expansions.origin(node, self._t)
            self._expansions.outcomes(node, origin, self._rng.randrange(len(calls.actions)))
        except _OutOfTime:
            return math.inf
        except Crash:  # it may never be met on this step
            pass
        finally:
            calls.tick = self._tick
        return monotonic() - began

    def _refuse_if_typical(self, each: float, left: float) -> None:
        """Refuse the capture, unless the calls so far were slower than those that are left."""
        if monotonic() < self._next_probes:
            return
        times = [self._time_a_call() for _ in range(PROBES)]
        typical = sum(max(each, PROBING) if time == math.inf else time for time in times) / PROBES
        total = monotonic() - self._began + min(each, typical / self._calls.options.workers) * left
        self._next_probes = monotonic() + 10 * PROBES * PROBING
        if total > self._allowed():
            raise self._too_long(total, left)

    def _too_long(self, total: float, left: float) -> Refusal:
        calls = self._calls
        states = int(max(len(calls.states.cores), self._fewest_states))
        return Refusal(
            f"would take about {in_words(total)} to capture, or longer, over the limit of "
            f"{in_words(self._limit)}: it has at least {states:,} states, with "
            f"{len(calls.actions):,} actions each, and listing the outcomes of one takes "
            f"{total / max(left, 1):.2g} seconds. "
            "If you can write its probabilities down, give them to from_arrays. "
            "Otherwise merge states with from_env(env, key=...), fix starts with seeds=[...], "
            "share the work with workers=2 or more, or raise EXACTGYM_CAPTURE_MINUTES."
        )
