"""Listing the outcomes of a reset, and of each action in a state, by running them."""

import math
from array import array
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ...core.spaces import joint_mask
from ..chance.branches import Branches, ConcreteDraws, Draw, replay
from ..chance.signals import Refusal
from ..state.counters import StepRange, ValueNeeded
from ..state.encoding import has_same_types
from ..state.sandbox import Attempt
from ..state.snapshots import Snapshot
from .driver import FAILED, Crash, Driver, Percept
from .state_numbering import StateNumbering

Result = TypeVar("Result")
Edges = dict[tuple[int, float], float]  # the probability of each next node and reward
RANDOM_STEPS = 300  # of play before the search
# Of the branches whose only placeholders are counters and totals, so many are replayed with real
# numbers, and then one in so many.
CONFIRMED, THEN_ONE_IN = 2_000, 17


@dataclass(frozen=True)
class Options:
    """The arguments of `from_env`, and what we add for environments that we know."""

    key: Callable[[Any], Hashable] | None = None
    seeds: tuple[int, ...] | None = None
    max_states: int = 500_000
    situation: Callable[[Any, Draw], Hashable] | None = None  # for `Branches`
    key_covers: tuple[str, ...] | None = None  # for a key of ours, the only fields that it is for


class Expansion(NamedTuple):
    """The outcomes of one action in one core, which hold on the steps from `first` to `last`."""

    number: int
    first: int
    last: float
    following: tuple[int, ...]  # the nodes among them


class _Call(NamedTuple):
    """A reset or a step, and the state from which it is run."""

    snapshot: Snapshot
    when: StepRange | int  # the number of steps so far
    action: int | None = None  # None for a reset

    @property
    def t(self) -> int:
        return self.when if isinstance(self.when, int) else self.when.t

    @property
    def arrival(self) -> tuple[int, bool]:
        """The number of steps after it, and whether it is one."""
        return (0, False) if self.action is None else (self.t + 1, True)


class InitializedLazily(Exception):
    """The signal that the environment has set a field on first use. It holds the new base."""


class Expander:
    """The outcomes of an environment's calls, which are listed on demand and kept.

    It also checks that episodes are independent. Expansion i has the edges from `first_edge[i]` up
    to `first_edge[i + 1]`, in `probs`, `successors` and `rewards`.
    """

    def __init__(self, driver: Driver, attempt: Attempt, options: Options, base: Snapshot) -> None:
        self._driver, self._attempt, self._options = driver, attempt, options
        self.actions, self._snapshots = driver.actions(), attempt.snapshots
        if options.key_covers is not None:
            attempt.snapshots.key_covers(options.key_covers)
        key = options.key and self._key
        self.states = StateNumbering(attempt.snapshots, key, options.max_states)
        self._with_variants = options.key_covers is None
        self.lost, self._branches_met = 0.0, 0
        self.first_edge = array("q", [0])
        self.probs, self.successors, self.rewards = array("d"), array("q"), array("d")
        self.expansions: dict[int, list[Expansion]] = {}  # by core and action, the latest
        self._play_at_random(base)
        start = self._branches(_Call(base, 0))
        self.lost_at_start = start.lost
        self.start = self._record(start.probs, StepRange(0))
        self._start_paths = list(start.paths.items())
        self._resets = 0

    def _play_at_random(self, base: Snapshot) -> None:
        """Play a little at random, since that finds most of the state at little cost."""
        rng, node, t = Random(0), -1, 0

        def sample(call: _Call) -> int:
            outcome = replay(self._attempt.chance, partial(self._outcome, call), (), rng)
            return cast(tuple[int, float], outcome)[0]

        for _ in range(RANDOM_STEPS):
            if node < 0 or t == RANDOM_STEPS // 3:
                node, t = sample(_Call(base, 0)), 0
                continue
            snapshot = self.states.cores[self.states.nodes[node][0]]
            action, t = rng.randrange(len(self.actions)), t + 1
            try:
                node = self._run_step(StepRange(t - 1), snapshot, action, sample)
            except Crash:  # the search will say whether that matters
                node = -1

    def _key(self) -> Hashable:
        assert self._options.key is not None
        try:
            key = self._options.key(self._driver.stack.bare)
            hash(key)
        except Exception as error:
            raise Refusal(
                f"has a key= that failed or is not hashable ({type(error).__name__}: {error}). "
                "Have it return a tuple of numbers, such as tuple(env.position)."
            ) from error
        return key

    def _play(self, action: int | None) -> tuple[Percept, float]:
        attempt, seeds = self._attempt, self._options.seeds
        if action is not None:
            return self._driver.step(self.actions[action]())
        if seeds is None:
            return self._driver.reset(), 0.0
        seed = seeds[attempt.chance.choose((1 / len(seeds),) * len(seeds))]
        with attempt.sources.seeding():
            return self._driver.reset(seed), 0.0

    def _outcome(self, call: _Call) -> tuple[int, float]:
        """Run a call, and return the number of the state that it leads to and the reward."""
        self._snapshots.restore(call.snapshot, call.when)
        percept, reward = self._play(call.action)
        self._attempt.check()
        return self.states.number(percept, *call.arrival, self._with_variants), reward

    def _confirm(self, call: _Call, outcome: tuple[int, float]) -> None:
        """Run the latest branch again with real draws, counters and totals."""
        chance, snapshots = self._attempt.chance, self._snapshots
        if not chance.uniforms:
            self._branches_met += 1
            is_due = self._branches_met <= CONFIRMED or self._branches_met % THEN_ONE_IN == 0
            if not (is_due and (snapshots.has_counters or snapshots.totals)):
                return
        if (concrete := ConcreteDraws.of(chance)) is None:
            return

        def ends_alike(with_totals: bool) -> bool:
            snapshots.restore(call.snapshot, call.t, with_totals)
            percept, reward = self._play(call.action)
            same_reward = math.isclose(reward, outcome[1], rel_tol=1e-15)
            return same_reward and self.states.is_in(outcome[0], percept, *call.arrival)

        try:
            with np.errstate(all="ignore" if snapshots.totals else None):
                passes = concrete.passes(partial(ends_alike, True))
        except Crash:  # the totals are not this state's own, so one may be a divisor of 0
            passes = concrete.passes(partial(ends_alike, False))
        if not passes:
            if call.action is None:
                raise concrete.refusal("reset()")
            raise concrete.refusal(f"step({self.actions[call.action]()})")

    def _run_step(
        self, when: StepRange, snapshot: Snapshot, action: int, run: Callable[[_Call], Result]
    ) -> Result:
        """Run a step with counters that serve for many steps, or failing that with integers."""
        crash = None
        try:
            return run(_Call(snapshot, when, action))
        except ValueNeeded:
            pass
        except Crash as error:
            if not self._snapshots.has_counters:
                raise
            crash = repr(error.__cause__)
        serves = when.first, when.last
        when.first = when.last = when.t
        try:
            return run(_Call(snapshot, when.t, action))
        except Crash as error:
            if repr(error.__cause__) == crash:  # so the counters were not the cause
                when.first, when.last = serves
            raise

    def _branches(self, call: _Call) -> Branches:
        situation = None if call.action is None else self._options.situation
        return Branches(
            self._attempt.chance,
            partial(self._outcome, call),
            situation and partial(situation, self._driver.stack.bare),
            partial(self._confirm, call),
        )

    def _outcomes(self, node: int, action: int, when: StepRange, snapshot: Snapshot) -> Edges:
        """Return the distribution of the next node and the reward."""
        try:
            branches = self._run_step(when, snapshot, action, self._branches)
        except Crash:
            mask = self.states.nodes[node][1].mask
            flags = np.frombuffer(mask or b"", dtype=bool)[None]
            if mask is None or joint_mask(self._driver.action_space, flags)[0, action]:
                raise
            self._attempt.check()
            return {(self.states.number_ending(FAILED), 0.0): 1.0}
        self.lost = max(self.lost, branches.lost)
        return branches.probs

    def _record(self, outcomes: Edges, when: StepRange) -> Expansion:
        total = sum(outcomes.values())
        for (node, reward), prob in outcomes.items():
            self.probs.append(prob / total)
            self.successors.append(node)
            self.rewards.append(reward)
        self.first_edge.append(len(self.probs))
        if len(self.first_edge) % 64 == 0 or len(outcomes) > 1000:
            self.states.reserve(len(self.states.nodes), len(self.probs))
        following = tuple(dict.fromkeys(node for node, _ in outcomes if node >= 0))
        return Expansion(len(self.first_edge) - 2, when.first, when.last, following)

    def edges(self, expansion: Expansion) -> Edges:
        """Return an expansion's distribution of the next node and the reward."""
        span = slice(self.first_edge[expansion.number], self.first_edge[expansion.number + 1])
        ends = zip(self.successors[span], self.rewards[span], strict=True)
        return dict(zip(ends, self.probs[span], strict=True))

    def expand(self, node: int, t: int, keep: bool = True) -> list[Expansion]:
        """Return the expansion of each action in a node, on step `t`."""
        core = self.states.nodes[node][0]
        known = self.expansions.get(core, [])
        if known and all(each.first <= t <= each.last for each in known):
            return known
        found = []
        for action in range(len(self.actions)):
            if known and known[action].first <= t <= known[action].last:
                found.append(known[action])
            else:
                when = StepRange(t)
                outcomes = self._outcomes(node, action, when, self.states.cores[core])
                found.append(self._record(outcomes, when))
        if keep:
            self.expansions[core] = found
        self._check_resets()
        return found

    def _check_resets(self) -> None:
        """Check that an episode starts the same way, whatever state the last one was left in."""
        while self.states.unchecked:
            snapshot, t = self.states.unchecked.pop()
            self._resets += 1
            expected, path = self._start_paths[self._resets % len(self._start_paths)]
            found = replay(self._attempt.chance, partial(self._outcome, _Call(snapshot, t)), path)
            if found != expected:
                raise self._explain_memory(snapshot, t, expected[0], found)

    def _explain_memory(self, left: Snapshot, t: int, node: int, found: object) -> BaseException:
        """Return what to raise for a reset that depends on the episode before it."""
        cores, nodes, names = self.states.cores, self.states.nodes, self._snapshots.names
        usual = cores[nodes[node][0]]
        other = cores[nodes[found[0]][0]] if type(found) is tuple else left
        differing = [i for i in range(len(usual)) if usual[i] != other[i]]
        if differing and all(self._snapshots.is_unset(usual[i]) for i in differing):
            self._snapshots.restore(left, t)
            return InitializedLazily(self._snapshots.take(0))
        listed = ", ".join(dict.fromkeys(names[i] for i in differing)) or "something"
        return Refusal(
            f"remembers {listed} from one episode to the next, so its episodes have no one value. "
            "Have reset() set it; or, if it has no effect on play, say what does with "
            "from_env(env, key=...)."
        )

    def check_variants(self) -> None:
        """Check that the snapshots which count as one state have the same outcomes."""
        nodes = {core: node for node, (core, _) in enumerate(self.states.nodes)}
        variants = self.states.variants.items()
        for core, variant in [(core, each) for core, listed in variants for each in listed]:
            for action, known in enumerate(self.expansions.get(core, ())):
                outcomes = self._outcomes(nodes[core], action, StepRange(known.first), variant)
                if not same_outcomes(outcomes, self.edges(known)):
                    raise self._explain_variant(variant, self.states.cores[core], action)

    def _explain_variant(self, variant: Snapshot, first: Snapshot, action: int) -> Refusal:
        fields = list(zip(self._snapshots.names, variant, first, strict=True))
        after = f"after the action {self.actions[action]()}"
        if variant != first:
            names = ", ".join(name for name, a, b in fields if a != b)
            return Refusal(
                f"has two states with one key that play differently, {after}. They differ in "
                f"{names}. Add what matters of that to key=."
            )
        names = ", ".join(name for name, a, b in fields if not has_same_types([a], [b]))
        return Refusal(
            f"keeps equal values of two types in {names}, such as Python's bool and NumPy's, and "
            f"they play differently {after}. Keep to one type, as with bool() or int()."
        )


def same_outcomes(a: Edges, b: Edges) -> bool:
    """Return whether two distributions are equal, up to rounding."""
    return all(abs(a.get(end, 0) - b.get(end, 0)) <= 1e-13 for end in a.keys() | b.keys())
