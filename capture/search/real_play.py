"""Holding a table to the environment itself, played with real random numbers.

Each step must be one that the table allows, given all that the episode has shown, and the
outcomes must come as often as it says. This is evidence and not proof: play may never meet a rare
step, and frequencies show only a large difference.
"""

import math
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.progress import show_progress
from ...core.spaces import join, parts
from ...exact.tables.beliefs import Belief, Outcomes, joint_outcomes, posterior
from .driver import FAILED, Driver, Percept, read_part

SEED = 8_675_309
STEPS = 6_000  # resets count too
LONGEST = 1_000  # steps of an episode that does not end by itself
MAX_SURPRISE = 30.0  # a count is refused if one so far off has a chance under e^-30

Forecast = dict[tuple[Percept, float], Belief]  # by what a step shows, and its reward
Cause = tuple[Percept | None, int | None]  # what was shown and the action; neither for a reset


class Model(NamedTuple):
    """A table's prediction of what play will show."""

    outcomes: Outcomes
    percepts: Sequence[Percept]  # by state
    limit: int | None


class Mismatch(Exception):
    """The error for play that disagrees with the table. Its text follows "in real play,"."""


class _Check:
    """The tally of one check: how often each outcome came, and how often it was expected."""

    def __init__(self, driver: Driver, model: Model) -> None:
        self.driver, self.model, self.actions = driver, model, driver.actions()
        self.tried: dict[int, int] = defaultdict(int)  # by choice
        self.expected: dict[Any, float] = defaultdict(float)
        self.counts: dict[Hashable, int] = defaultdict(int)
        mdp = model.outcomes
        if driver.normalises:  # its rewards cannot be compared
            mdp = mdp._replace(reward=np.zeros_like(mdp.reward))
        self.edges = cache(mdp.edges)
        self._can_fail = FAILED in model.percepts[model.outcomes.rows :]
        self._forecasts: dict[Hashable, Forecast] = {}

    @cached_property
    def _truncated(self) -> list[Percept]:
        """What each state shows when it is reached at the time limit."""
        return [each.truncated() for each in self.model.percepts]

    def forecast(self, choices: dict[int, float], is_last: bool) -> Forecast:
        """Return the joint distribution of the next state, what it shows and the reward."""
        key = tuple(choices.items()), is_last
        if key in self._forecasts:
            return self._forecasts[key]
        percepts = self._truncated if is_last else self.model.percepts
        found = joint_outcomes(self.edges, percepts, key[0])
        if len(choices) == 1:
            self._forecasts[key] = found
        return found

    def describe(self, percept: Percept, reward: float | None = None) -> str:
        """Return what a step showed, in words."""
        space = self.driver.observation_space
        values = map(read_part, (part for _, part in parts(space)), percept.observation)
        words = [f"observation {' '.join(str(join(space, values)).split()):.120}"]
        words += [] if reward is None else [f"reward {reward:g}"]
        return ", ".join([*words, *filter(None, [percept.ending])])

    def update(
        self, forecast: Forecast, percept: Percept, reward: float, cause: Cause
    ) -> Belief | None:
        """Count what really happened, and return the belief after it; None if it cannot happen."""
        signal = percept, 0.0 if self.driver.normalises else reward
        if signal not in forecast:
            alike = (each for each in forecast if each[0] == percept)
            signal = next((s for s in alike if math.isclose(s[1], reward, rel_tol=1e-12)), signal)
        if signal not in forecast:
            return None
        if 1 < len(forecast) <= 64:  # with more, no count would be large enough to tell
            for rank, (each, states) in enumerate(forecast.items()):
                p = sum(states.values())
                for cell in ((cause, each), (rank, round(p, 6)), (cause[1], rank, round(p, 6))):
                    self.expected[cell] += p
                    self.counts[cell] += each == signal
        return posterior(forecast[signal])

    def pick(self, belief: Belief, rng: random.Random) -> int:
        """Return an action that has been tried least here, or now and then any."""
        count, percepts = len(self.actions), self.model.percepts
        allowed = range(count) if count <= 64 else rng.sample(range(count), 64)
        if self._can_fail:
            allowed = [
                a
                for a in range(count)
                if not any(percepts[self.edges(s * count + a)[0][1]] is FAILED for s in belief)
            ]
        first = max(belief, key=belief.__getitem__) * count
        action = min(allowed, key=lambda a: self.tried[first + a] + 2 * rng.random())
        self.tried[first + action] += 1
        return action

    def episode(self, percept: Percept, rng: random.Random, longest: int) -> int:
        """Play on from a reset that showed `percept`, and return the number of steps."""
        mdp, limit = self.model.outcomes, self.model.limit
        forecast = self.forecast({mdp.rows * mdp.actions: 1.0}, False)
        belief = self.update(forecast, percept, 0.0, (None, None))
        if belief is None:
            start = self.describe(percept)
            raise Mismatch(f"reset() gave {start}, which the table never starts with")
        for t in range(longest):
            before, action = percept, self.pick(belief, rng)
            choices = {state * mdp.actions + action: p for state, p in belief.items()}
            forecast = self.forecast(choices, t + 1 == limit)
            percept, reward = self.driver.step(self.actions[action]())
            belief = self.update(forecast, percept, reward, (before, action))
            if belief is None:
                allowed = "; or ".join(self.describe(*signal) for signal in list(forecast)[:3])
                raise Mismatch(
                    f"on step {t} of an episode, at {self.describe(before)}, the action "
                    f"{self.actions[action]()} gave {self.describe(percept, reward)}. The table "
                    f"has {allowed}{' and others' * (len(forecast) > 3)}"
                )
            if percept.ending:
                return t + 1
        return longest

    def check_frequencies(self) -> None:
        """Refuse an outcome that came too often or too seldom.

        By Chernoff's bound, a count as far from its expectation m as n is has a chance of at most
        exp(-(n ln(n / m) - n + m)). That holds though each chance depends on the play before it.
        """
        for cell in sorted(self.expected, key=lambda cell: type(cell[0]) is int):
            count, expected = self.counts[cell], self.expected[cell]
            surprise = (count * math.log(count / expected) if count else 0) - count + expected
            if surprise > MAX_SURPRISE:
                raise Mismatch(
                    f"{self._name(cell)} came {count} times, where the table expects {expected:.4g}"
                )

    def _name(self, cell: Any) -> str:
        if type(cell[0]) is not tuple:
            return f"outcomes that should have probability {cell[-1]:g}"
        (before, action), signal = cell
        if before is None:
            return f"the start with {self.describe(signal[0])}"
        cause = f"for action {self.actions[action]()} at {self.describe(before)}"
        return f"{self.describe(*signal)}, {cause},"


def check_by_play(driver: Driver, model: Model, seeds: Sequence[int] | None = None) -> str:
    """Play the environment against the table, and return what was checked, in words.

    Raises:
        Mismatch: if play disagrees with the table.
    """
    check, steps, episodes = _Check(driver, model), 0, 0
    longest = LONGEST if (model.limit or math.inf) > STEPS else max(model.limit or 0, LONGEST)
    rng = random.Random(SEED)
    with driver.playing(lambda: rng.getrandbits(32)) as sources:
        while steps + episodes < STEPS:
            percept = driver.reset(None if seeds is None else rng.choice(seeds))
            if seeds is not None:
                sources.reseed()
            steps, episodes = steps + check.episode(percept, rng, longest), episodes + 1
            show_progress("Checking against real play", steps + episodes, STEPS)
    check.check_frequencies()
    return f"checked against {steps:,} steps of real play in {episodes:,} episodes"
