"""The outcomes of a reset, and of each action in a state, found by running them."""

import math
from array import array
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ...core.spaces import joint_mask
from ..chance.branches import Branches, Draw, Ordinary, replay
from ..chance.signals import Refusal
from ..state.counters import Moment, Pinned
from ..state.frozen import has_same_types
from ..state.sandbox import Bench
from ..state.snapshots import Snapshot
from .driver import Crash, Driver, Look
from .state_numbering import States

Result = TypeVar("Result")
SCOUTING = 300  # steps
# Of the branches whose only stand-ins are counters and totals, so many are replayed with ordinary
# numbers, and then one in so many.
CONFIRMED, THEN_ONE_IN = 2_000, 17
FAILED = Look((), None, "failed")  # where a masked action leads, if the environment raises for it


@dataclass(frozen=True)
class Options:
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
    moment: Moment | int  # the number of steps so far
    action: int | None = None  # None for a reset

    @property
    def t(self) -> int:
        return self.moment if isinstance(self.moment, int) else self.moment.t

    @property
    def arrival(self) -> tuple[int, bool]:
        """The number of steps after it, and whether it is one."""
        return (0, False) if self.action is None else (self.t + 1, True)


class Settled(Exception):
    """The environment has filled in something that it lacked at first, and keeps it."""


class Expander:
    """Lists outcomes on demand, keeps them, and checks that episodes stand apart."""

    def __init__(self, driver: Driver, bench: Bench, options: Options, base: Snapshot) -> None:
        self._driver, self._bench, self._options = driver, bench, options
        self._actions, self._snapshots = driver.actions(), bench.snapshots
        if options.key_covers is not None:
            bench.snapshots.key_covers(options.key_covers)
        self.states = States(bench.snapshots, options.key and self._key, options.max_states)
        self._with_rivals = options.key_covers is None
        self.lost, self._branches_met = 0.0, 0
        self._first = array("q", [0])
        self._prob, self._node, self._reward = array("d"), array("q"), array("d")
        self._expansions: dict[int, list[Expansion]] = {}  # by core and action, the latest
        self._scout(base)
        start = self._branches(_Call(base, 0))
        self.lost_at_start = start.lost
        self._start, self._start_paths = (
            self._record(start.probs, Moment(0)),
            list(start.paths.items()),
        )
        self._resets = 0

    def _scout(self, base: Snapshot) -> None:
        """Play a little at random, since that finds most of the state at little cost."""
        rng, node, t = Random(0), -1, 0

        def sample(call: _Call) -> int:
            outcome = replay(self._bench.chance, partial(self._outcome, call), (), rng)
            return cast(tuple[int, float], outcome)[0]

        for _ in range(SCOUTING):
            if node < 0 or t == SCOUTING // 3:
                node, t = sample(_Call(base, 0)), 0
                continue
            snapshot = self.states.cores[self.states.nodes[node][0]]
            action, t = rng.randrange(len(self._actions)), t + 1
            try:
                node = self._at(Moment(t - 1), snapshot, action, sample)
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

    def _play(self, action: int | None) -> tuple[Look, float]:
        bench, seeds = self._bench, self._options.seeds
        if action is not None:
            return self._driver.step(self._actions[action]())
        if seeds is None:
            return self._driver.reset(), 0.0
        seed = seeds[bench.chance.choose((1 / len(seeds),) * len(seeds))]
        with bench.sources.seeding():
            return self._driver.reset(seed), 0.0

    def _outcome(self, call: _Call) -> tuple[int, float]:
        """The state's number and the reward."""
        self._snapshots.restore(call.snapshot, call.moment)
        look, reward = self._play(call.action)
        self._bench.check()
        return self.states.number(look, *call.arrival, self._with_rivals), reward

    def _confirm(self, call: _Call, outcome: tuple[int, float]) -> None:
        """Run the latest branch again with ordinary draws, counters and totals."""
        chance, snapshots = self._bench.chance, self._snapshots
        if not chance.uniforms:
            self._branches_met += 1
            is_due = self._branches_met <= CONFIRMED or self._branches_met % THEN_ONE_IN == 0
            if not (is_due and (snapshots.has_counters or snapshots.totals)):
                return
        if (ordinary := Ordinary.of(chance)) is None:
            return

        def ends_alike(with_totals: bool) -> bool:
            snapshots.restore(call.snapshot, call.t, with_totals)
            look, reward = self._play(call.action)
            is_paid_alike = math.isclose(reward, outcome[1], rel_tol=1e-15)
            return is_paid_alike and self.states.is_in(outcome[0], look, *call.arrival)

        try:
            with np.errstate(all="ignore" if snapshots.totals else None):
                passes = ordinary.passes(partial(ends_alike, True))
        except Crash:  # the totals are not this state's own, so one may be a divisor of 0
            passes = ordinary.passes(partial(ends_alike, False))
        if not passes:
            if call.action is None:
                raise ordinary.refusal("reset()")
            raise ordinary.refusal(f"step({self._actions[call.action]()})")

    def _at(
        self, moment: Moment, snapshot: Snapshot, action: int, run: Callable[[_Call], Result]
    ) -> Result:
        """Run a step with counters that serve for many moments, or failing that with integers."""
        crash = None
        try:
            return run(_Call(snapshot, moment, action))
        except Pinned:
            pass
        except Crash as error:
            if not self._snapshots.has_counters:
                raise
            crash = repr(error.__cause__)
        serves = moment.first, moment.last
        moment.first = moment.last = moment.t
        try:
            return run(_Call(snapshot, moment.t, action))
        except Crash as error:
            if repr(error.__cause__) == crash:  # so the counters were not the cause
                moment.first, moment.last = serves
            raise

    def _branches(self, call: _Call) -> Branches:
        situation = None if call.action is None else self._options.situation
        return Branches(
            self._bench.chance,
            partial(self._outcome, call),
            situation and partial(situation, self._driver.stack.bare),
            partial(self._confirm, call),
        )

    def _outcomes(self, node: int, action: int, moment: Moment, snapshot: Snapshot) -> Any:
        """Each (node, reward) with its probability."""
        try:
            branches = self._at(moment, snapshot, action, self._branches)
        except Crash:
            mask = self.states.nodes[node][1].mask
            flags = np.frombuffer(mask or b"", dtype=bool)[None]
            if mask is None or joint_mask(self._driver.action_space, flags)[0, action]:
                raise
            self._bench.check()
            return {(self.states.number_ending(FAILED), 0.0): 1.0}
        self.lost = max(self.lost, branches.lost)
        return branches.probs

    def _record(self, outcomes: Any, moment: Moment) -> Expansion:
        total = sum(outcomes.values())
        for (node, reward), prob in outcomes.items():
            self._prob.append(prob / total)
            self._node.append(node)
            self._reward.append(reward)
        self._first.append(len(self._prob))
        if len(self._first) % 64 == 0 or len(outcomes) > 1000:
            self.states.reserve(len(self.states.nodes), len(self._prob))
        following = tuple(dict.fromkeys(node for node, _ in outcomes if node >= 0))
        return Expansion(len(self._first) - 2, moment.first, moment.last, following)

    def _edges(self, expansion: Expansion) -> dict[tuple[int, float], float]:
        span = slice(self._first[expansion.number], self._first[expansion.number + 1])
        ends = zip(self._node[span], self._reward[span], strict=True)
        return dict(zip(ends, self._prob[span], strict=True))

    def _expand(self, node: int, t: int, keep: bool = True) -> list[Expansion]:
        """By action, for step t."""
        core = self.states.nodes[node][0]
        known = self._expansions.get(core, [])
        if known and all(each.first <= t <= each.last for each in known):
            return known
        found = []
        for action in range(len(self._actions)):
            if known and known[action].first <= t <= known[action].last:
                found.append(known[action])
            else:
                moment = Moment(t)
                outcomes = self._outcomes(node, action, moment, self.states.cores[core])
                found.append(self._record(outcomes, moment))
        if keep:
            self._expansions[core] = found
        self._check_resets()
        return found

    def _check_resets(self) -> None:
        """An episode must start the same way, whatever state the last one was left in."""
        while self.states.unchecked:
            snapshot, t = self.states.unchecked.pop()
            self._resets += 1
            expected, path = self._start_paths[self._resets % len(self._start_paths)]
            found = replay(self._bench.chance, partial(self._outcome, _Call(snapshot, t)), path)
            if found != expected:
                raise self._memory(snapshot, t, expected[0], found)

    def _memory(self, left: Snapshot, t: int, node: int, found: Any) -> BaseException:
        cores, nodes, names = self.states.cores, self.states.nodes, self._snapshots.names
        usual = cores[nodes[node][0]]
        other = cores[nodes[found[0]][0]] if type(found) is tuple else left
        differing = [i for i in range(len(usual)) if usual[i] != other[i]]
        if differing and all(self._snapshots.is_unset(usual[i]) for i in differing):
            self._snapshots.restore(left, t)
            return Settled(self._snapshots.take(0))
        listed = ", ".join(dict.fromkeys(names[i] for i in differing)) or "something"
        return Refusal(
            f"remembers {listed} from one episode to the next, so its episodes have no one value. "
            "Have reset() set it; or, if it has no effect on play, say what does with "
            "from_env(env, key=...)."
        )

    def check_rivals(self) -> None:
        """Other snapshots that count as one state must have the same outcomes as the first."""
        nodes = {core: node for node, (core, _) in enumerate(self.states.nodes)}
        for core, rival in [
            (c, each) for c, rivals in self.states.rivals.items() for each in rivals
        ]:
            for action, known in enumerate(self._expansions.get(core, ())):
                outcomes = self._outcomes(nodes[core], action, Moment(known.first), rival)
                if not same_outcomes(outcomes, self._edges(known)):
                    raise self._unlike(rival, self.states.cores[core], action)

    def _unlike(self, rival: Snapshot, first: Snapshot, action: int) -> Refusal:
        fields = list(zip(self._snapshots.names, rival, first, strict=True))
        after = f"after the action {self._actions[action]()}"
        if rival != first:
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


def same_outcomes(a: dict[Any, float], b: dict[Any, float]) -> bool:
    return all(abs(a.get(end, 0) - b.get(end, 0)) <= 1e-13 for end in a.keys() | b.keys())
