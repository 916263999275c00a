"""Holding a table to the environment itself, played with real random numbers.

Each step must be one that the table allows, given all that the episode has shown, and the
outcomes must come as often as it says. Noisy rewards are left out of what has been shown, and are
held to their distributions apart. This is evidence and not proof: play may never meet a rare step,
and frequencies show only a large difference.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...core.progress import show_progress
from ...core.spaces import join, parts
from ...exact.tables.beliefs import Belief, Edge, Outcomes, joint_outcomes, posterior
from ...games.noise import NoisyReward
from ...games.outcome_noise import OutcomeNoise
from ..calls.driver import FAILED, Driver, Percept, read_part
from .assemble import listing_noise
from .listing import Listing
from .noise_check import Mixture, NoiseTally

SEED = 8_675_309
STEPS = 6_000  # resets count too
LONGEST = 1_000  # steps of an episode that does not end by itself
MAX_SURPRISE = 30.0  # a count is refused if one so far off has a chance under e^-30
MAX_COUNTED = 64  # signals after one step; with more, no count would be large enough to tell
MAX_KEPT = 50_000  # outcomes, in the forecasts that are kept for another time

Signal = tuple[Percept, float | None]  # what a step shows, and its reward unless that may be noisy
Cause = tuple[Percept | None, int | None]  # what was shown and the action; neither for a reset
Weights = tuple[tuple[int, float], ...]  # a belief, as pairs


class Model(NamedTuple):
    """A table's prediction of what play will show."""

    outcomes: Outcomes
    percepts: Sequence[Percept]  # by state
    limit: int | None
    noise: OutcomeNoise | None = None

    @classmethod
    def of(cls, listing: Listing) -> "Model":
        return cls(listing.outcomes, listing.percepts, listing.limit, listing_noise(listing))


class Mismatch(Exception):
    """The error for play that disagrees with the table. Its text follows "in real play,"."""


class _AtLimit:
    """What each state shows when it is reached at the time limit."""

    def __init__(self, percepts: Sequence[Percept]) -> None:
        self._percepts = percepts

    def __getitem__(self, state: int) -> Percept:
        return self._percepts[state].truncated()


class _Tally:
    """The chance of each signal of one forecast, and how often each came, by cause."""

    def __init__(self, joint: dict[Signal, Belief]) -> None:
        self.chances = {signal: sum(states.values()) for signal, states in joint.items()}
        self.counts: dict[Cause, Counter[Signal]] = defaultdict(Counter)


class _Forecast:
    """The joint distribution of the next state and the signal.

    Attributes:
        joint: by signal, the weight of each state.
        mixtures: by percept, the rewards that it comes with, if any of them is noisy.
    """

    def __init__(self, joint: dict[tuple[Percept, float], Belief], has_noise: bool) -> None:
        self.joint: dict[Signal, Belief] = dict(joint.items())
        self.mixtures: dict[Percept, Mixture] = {}
        self._beliefs: dict[Signal, Weights] = {}
        self.tally: _Tally | None = None
        if has_noise:
            self._lump(joint)

    def _lump(self, joint: dict[tuple[Percept, float], Belief]) -> None:
        noisy = {percept for percept, reward in joint if isinstance(reward, NoisyReward)}
        listed = defaultdict(list)
        for (percept, reward), weights in joint.items():
            if percept in noisy:
                del self.joint[percept, reward]
                listed[percept].append((sum(weights.values()), reward))
                lumped = self.joint.setdefault((percept, None), {})
                lumped.update({s: lumped.get(s, 0.0) + p for s, p in weights.items()})
        for percept, pairs in listed.items():
            total = sum(p for p, _ in pairs)
            self.mixtures[percept] = tuple([(p / total, reward) for p, reward in pairs])

    def signal(self, percept: Percept, reward: float) -> Signal | None:
        """Return the signal that a step gave; None if it cannot happen."""
        if (percept, reward) in self.joint:
            return percept, reward
        for shown, paid in self.joint:
            if shown == percept and (paid is None or math.isclose(paid, reward, rel_tol=1e-12)):
                return shown, paid
        return None

    def after(self, signal: Signal) -> Weights:
        """Return the belief after a signal."""
        if (belief := self._beliefs.get(signal)) is None:
            belief = self._beliefs[signal] = tuple(posterior(self.joint[signal]).items())
        return belief


class _Check:
    """The tally of one check: how often each outcome came, and how often it was expected."""

    def __init__(self, driver: Driver, model: Model) -> None:
        if driver.normalises:  # its rewards cannot be compared
            unpaid = model.outcomes._replace(reward=np.zeros_like(model.outcomes.reward))
            model = model._replace(outcomes=unpaid, noise=None)
        self.driver, self.model, self.actions = driver, model, driver.actions()
        self.tried: dict[int, int] = defaultdict(int)  # by choice
        self.tallies, self.noise = list[_Tally](), NoiseTally(SEED)
        self._can_fail = FAILED in model.percepts[model.outcomes.rows :]
        self._failing = cache(self._failing_actions)
        self._forecasts: dict[Hashable, _Forecast] = {}
        self._room = MAX_KEPT
        self._has_ignored = False  # a reward that tells more about the state than the belief does

    def _edges(self, choice: int) -> list[Edge]:
        return self.model.outcomes.edges(choice, self.model.noise)

    def forecast(self, belief: Weights, action: int, is_last: bool) -> _Forecast:
        """Return all that an action can lead to. A reset is action 0 after the last row."""
        if (found := self._forecasts.get(key := (belief, action, is_last))) is not None:
            return found
        mdp, percepts, _, noise = self.model
        choices = [(state * mdp.actions + action, p) for state, p in belief]
        joint = joint_outcomes(self._edges, _AtLimit(percepts) if is_last else percepts, choices)
        found, size = _Forecast(joint, noise is not None), sum(map(len, joint.values()))
        if 1 < len(found.joint) <= MAX_COUNTED:
            found.tally = _Tally(found.joint)
            self.tallies.append(found.tally)
        if size <= self._room or not self._forecasts:
            self._forecasts[key], self._room = found, self._room - size
        return found

    def describe(self, percept: Percept, reward: float | None = None) -> str:
        """Return what a step showed, in words."""
        space = self.driver.observation_space
        values = map(read_part, (part for _, part in parts(space)), percept.observation)
        words = [f"observation {' '.join(str(join(space, values)).split()):.120}"]
        words += [] if reward is None else [f"reward {reward:g}"]
        return ", ".join([*words, *filter(None, [percept.ending])])

    def update(
        self, forecast: _Forecast, percept: Percept, reward: float, cause: Cause
    ) -> Weights | None:
        """Count what really happened, and return the belief after it; None if it cannot happen."""
        signal = forecast.signal(percept, 0.0 if self.driver.normalises else reward)
        if signal is None:
            return None
        if forecast.tally is not None:
            forecast.tally.counts[cause][signal] += 1
        belief = forecast.after(signal)
        if signal[1] is None:
            mixture, cells = forecast.mixtures[percept], [cause, (None, cause[1]), None]
            if not self.noise.add(mixture, reward, not self._has_ignored, [*cells, mixture]):
                return None
            self._has_ignored |= len(mixture) > 1
        if len(belief) == 1:
            self._has_ignored = False
        return belief

    def _failing_actions(self, state: int) -> set[int]:
        mdp, count = self.model.outcomes, len(self.actions)
        successors = mdp.successor[mdp.first[state * count : (state + 1) * count]].tolist()
        return {a for a, after in enumerate(successors) if self.model.percepts[after] is FAILED}

    def pick(self, belief: Weights, rng: random.Random) -> int:
        """Return an action that has been tried least here, or now and then any."""
        count, tried, draw = len(self.actions), self.tried, rng.random
        allowed: Sequence[int] = range(count) if count <= 64 else rng.sample(range(count), 64)
        if self._can_fail:
            barred = set[int]().union(*(self._failing(state) for state, _ in belief))
            allowed = [a for a in range(count) if a not in barred]
        likeliest = belief[0] if len(belief) == 1 else max(belief, key=lambda pair: pair[1])
        first = likeliest[0] * count
        scores = [tried.get(first + a, 0) + 2 * draw() for a in allowed]
        action = allowed[scores.index(min(scores))]
        tried[first + action] += 1
        return action

    def episode(self, percept: Percept, rng: random.Random, longest: int) -> int:
        """Play on from a reset that showed `percept`, and return the number of steps."""
        limit, self._has_ignored = self.model.limit, False
        forecast = self.forecast(((self.model.outcomes.rows, 1.0),), 0, False)
        belief = self.update(forecast, percept, 0.0, (None, None))
        if belief is None:
            start = self.describe(percept)
            raise Mismatch(f"reset() gave {start}, which the table never starts with")
        for t in range(longest):
            before, action = percept, self.pick(belief, rng)
            forecast = self.forecast(belief, action, t + 1 == limit)
            percept, reward = self.driver.step(self.actions[action]())
            belief = self.update(forecast, percept, reward, (before, action))
            if belief is None:
                allowed = "; or ".join(
                    self.describe(*signal) + ", noise in another range" * (signal[1] is None)
                    for signal in list(forecast.joint)[:3]
                )
                raise Mismatch(
                    f"on step {t} of an episode, at {self.describe(before)}, the action "
                    f"{self.actions[action]()} gave {self.describe(percept, reward)}. The table "
                    f"has {allowed}{' and others' * (len(forecast.joint) > 3)}"
                )
            if percept.ending:
                return t + 1
        return longest

    def check_frequencies(self) -> None:
        """Refuse an outcome that came too often or too seldom.

        By Chernoff's bound, a count as far from its expectation m as n is has a chance of at most
        exp(-(n ln(n / m) - n + m)). That holds though each chance depends on the play before it.
        """
        cells: dict[Any, list[float]] = defaultdict(lambda: [0, 0.0])
        counted = ((each.chances, *pair) for each in self.tallies for pair in each.counts.items())
        for chances, cause, counts in counted:
            steps = counts.total()
            for rank, (signal, p) in enumerate(chances.items()):
                rounded, count = round(p, 6), counts.get(signal, 0)
                for cell in ((cause, signal), (rank, rounded), (cause[1], rank, rounded)):
                    sums = cells[cell]
                    sums[0], sums[1] = sums[0] + count, sums[1] + steps * p
        for cell in sorted(cells, key=lambda cell: type(cell[0]) is int):
            n, expected = cells[cell]
            surprise = (n * math.log(n / expected) if n else 0) - n + expected
            if surprise > MAX_SURPRISE:
                raise Mismatch(
                    f"{self._name(cell)} came {n} times, where the table expects {expected:.4g}"
                )

    def _name(self, cell: Any) -> str:
        if type(cell[0]) is not tuple:
            return f"outcomes that should have probability {cell[-1]:g}"
        (before, action), signal = cell
        if before is None:
            return f"the start with {self.describe(signal[0])}"
        cause = f"for action {self.actions[action]()} at {self.describe(before)}"
        return f"{self.describe(*signal)}, {cause},"

    def check_noise(self) -> None:
        """Refuse noisy rewards that fit their distributions too badly."""
        for surprise, cell, words in self.noise.surprises():
            if surprise > MAX_SURPRISE:
                which = "the noisy rewards"
                match cell:
                    case (Percept() | None as before, int() as action):
                        which += f" for action {self.actions[action]()}"
                        which += f" at {self.describe(before)}" if before else ""
                raise Mismatch(f"{which} {words} than the table expects")


def check_by_play(
    driver: Driver, model: Model, seeds: Sequence[int] | None = None, keeps_seed: bool = False
) -> str:
    """Play the environment against the table, and return what was checked, in words.

    Each reset is given one of the `seeds`. Only with `keeps_seed` does that decide the steps too.

    Raises:
        Mismatch: if play disagrees with the table.
    """
    check, steps, episodes = _Check(driver, model), 0, 0
    longest = LONGEST if (model.limit or math.inf) > STEPS else max(model.limit or 0, LONGEST)
    rng = random.Random(SEED)
    with driver.playing(lambda: rng.getrandbits(32)) as sources:
        while steps + episodes < STEPS:
            percept = driver.reset(None if seeds is None else rng.choice(seeds))
            if seeds is not None and not keeps_seed:
                sources.reseed()
            steps, episodes = steps + check.episode(percept, rng, longest), episodes + 1
            show_progress("Checking against real play", steps + episodes, STEPS)
    check.check_frequencies()
    check.check_noise()
    return f"checked against {steps:,} steps of real play in {episodes:,} episodes"
