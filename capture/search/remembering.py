"""Finding what an environment remembers between episodes, and checking that it has no effect.

The search sees that memory at one usual value. From the state that the environment was given in,
each state in which play leaves it otherwise must then have the outcomes of its usual twin.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import partial, reduce
from operator import or_
from random import Random

from ..calls.calls import Calls, Edges
from ..calls.driver import Crash
from ..chance.paths import Path, replay
from ..chance.signals import Interrupt, Refusal, Restart
from ..fields.counters import StepRange
from ..fields.field_roles import FieldRole
from ..state.encoding import are_equal
from ..state.memory import Variant
from ..state.snapshots import Snapshot
from .expansions import Expansions, same_outcomes

# Where each field has only two values, as those set on first use do, a state is tried with so many
# combinations of them, and then only with a field that it has not been tried with.
COMBINATIONS = 16
# Otherwise all are tried, up to so many outcomes, and so many more for each that the search has.
OUTCOMES, OUTCOMES_EACH = 3_000, 20


def remembered_entries(calls: Calls, base: Snapshot, left: Snapshot, path: Path) -> list[int]:
    """Return the entries in which two states differ, and on which a reset from either depends."""
    snapshots, memory, chance = calls.snapshots, calls.attempt.ways.memory, calls.attempt.chance

    def reset(snapshot: Snapshot) -> Hashable:
        snapshots.restore(snapshot, 0)
        return calls.play(None, 0), snapshots.take(0), tuple(chance.odds)

    def after_reset(snapshot: Snapshot) -> Hashable:
        chance.scores = getattr(path, "scores", ())
        try:
            return replay(chance, partial(reset, snapshot), path, Random(0))
        except (Crash, Refusal):  # a mixed state may be one that play never reaches
            return None
        finally:
            chance.scores = ()

    def mixed(own: Snapshot, other: Snapshot, index: int) -> Snapshot:
        snapshots.restore(other, 0)
        value = memory.read(index)
        snapshots.restore(own, 0)
        memory.put(index, value)
        return snapshots.take(0)

    pairs = [(base, left, after_reset(base)), (left, base, after_reset(left))]
    return [
        i
        for i in range(len(base))
        if not are_equal(base[i], left[i])
        if any(not are_equal(after_reset(mixed(a, b, i)), usual) for a, b, usual in pairs)
    ]


class MemoryCheck:
    """The comparison of one search's variants with their twins."""

    def __init__(self, expansions: Expansions) -> None:
        self._expansions, self._calls = expansions, expansions.calls
        self._ways, self._memory = self._calls.attempt.ways, self._calls.attempt.ways.memory
        self._earliest: dict[Hashable, int] = {}  # the step on which each variant was tried
        self._later: list[Variant] = []  # on steps that their tries did not stand for
        self._memories: set[Hashable] = set()
        self._values = {i: {encoded} for i, (encoded, _) in self._memory.usual.items()}
        self._tried: dict[Hashable, list[int]] = defaultdict(list)  # by twin: the unusual entries
        self._outcomes = 0
        if self._memory.given is not None:
            self._memory.unchecked.append(Variant(self._memory.given, expansions.base, 0, None))

    def refusal(self, entries: Iterable[int]) -> Interrupt:
        """Return the refusal of this memory; or a restart, if it may only have gone into texts."""
        roles, snapshots, entries = self._calls.driver.roles, self._calls.snapshots, sorted(entries)
        decisions, fields = roles.decisions, snapshots.fields
        is_worded = any(fields[i] in decisions.worded for i in entries if i < len(fields))
        if is_worded and not decisions.trusts_texts:
            decisions.trusts_texts = True
            roles.known |= dict.fromkeys(decisions.worded - roles.not_counters, FieldRole.ADDED_TO)
            return Restart()
        listed = ", ".join(dict.fromkeys(snapshots.names[i] for i in entries)) or "something"
        return Refusal(
            f"remembers {listed} from one episode to the next, so its episodes have no one value. "
            "Have reset() set it. If it is drawn once and then stays, reset the environment "
            "yourself and play until it is drawn. If it has no effect on play, say what does with "
            "from_env(env, key=...)."
        )

    def run(self, on_later_steps: bool = False) -> None:
        """Try each variant that is yet to be tried, and those that it leads to."""
        unchecked = self._memory.unchecked
        while unchecked or (on_later_steps and self._later):
            if not unchecked:
                variant = self._later.pop()
                if variant.t <= self._last_step():
                    self._try_steps(variant)
            elif self._is_worth_trying(variant := unchecked.pop()):
                self._try_reset(variant)
                if variant.percept is not None and not variant.percept.ending:
                    self._try_steps(variant)

    def _last_step(self) -> float:
        """Return the last step on which the search has seen any state play in a new way."""
        listed = [each for known in self._expansions.by_core.values() for each in known]
        last = max(e.last + 1 if e.last < math.inf else e.first for e in listed)
        return min(last, (self._calls.driver.skipped_limit or math.inf) - 1)

    def _is_worth_trying(self, variant: Variant) -> bool:
        key, values, states = (variant.snapshot, variant.percept), self._values, self._calls.states
        if self._earliest.get(key, math.inf) <= variant.t:
            return False
        self._earliest[key] = variant.t
        for i, known in values.items():
            known.add(variant.snapshot[i])
        if all(len(known) <= 2 for known in values.values()):
            tried = self._tried[variant.twin, variant.percept]
            own, twin = variant.snapshot, variant.twin
            unusual = sum(1 << i for i in values if not are_equal(own[i], twin[i]))
            if len(tried) >= COMBINATIONS and not unusual & ~reduce(or_, tried):
                return False
            tried.append(unusual)
            return True
        is_endless = max(map(len, values.values())) > 32 + 2 * len(states.nodes)
        if is_endless or self._outcomes > OUTCOMES + OUTCOMES_EACH * len(self._expansions.probs):
            raise self.refusal(values)
        return True

    def _compare(self, found: Edges, usual: Edges) -> None:
        """Refuse a variant whose outcomes are not its twin's.

        The real draws of a layout may include noise, of which they are one sample.
        """
        first_draws, self._outcomes = self._ways.first_draws, self._outcomes + len(found)
        is_sample = first_draws is not None and first_draws.drew_noise
        if not (found.keys() <= usual.keys() if is_sample else same_outcomes(found, usual)):
            raise self.refusal(self._values)

    def _listed(self, variant: Variant, node: int, action: int | None) -> tuple[Edges, float]:
        """Return the outcomes of a call, and the last step for which they stand."""
        calls, first_draws = self._calls, self._ways.first_draws
        if first_draws:
            first_draws.drew_noise = False
        origin = calls.origin(variant.snapshot, variant.t, action is not None)
        if action is None:
            return calls.outcomes(origin, None).probs, math.inf
        assert isinstance(origin.when, StepRange)
        try:
            return self._expansions.outcomes(node, origin, action), origin.when.last
        except Crash:  # on a step that play does not reach, or the search will say so
            return {}, math.inf

    def _try_reset(self, variant: Variant) -> None:
        """Compare a reset, once for each memory. The rest of the state is `check_resets`' job."""
        memory = tuple(variant.snapshot[i] for i in self._values)
        if variant.percept is None or memory not in self._memories:
            self._memories.add(memory)
            found = self._listed(variant, -1, None)[0]
            total = sum(found.values())
            usual = self._expansions.edges(self._expansions.start)
            self._compare({end: prob / total for end, prob in found.items()}, usual)

    def _try_steps(self, variant: Variant) -> None:
        calls, last, goes_on = self._calls, math.inf, False
        calls.snapshots.restore(variant.twin, variant.t)
        node = calls.states.number(variant.percept, variant.t, False)
        for action in range(len(calls.actions)):
            usual, twins = self._listed(variant._replace(snapshot=variant.twin), node, action)
            found, own = self._listed(variant, node, action)
            self._compare(found, usual)
            last, goes_on = min(last, twins, own), goes_on or any(n >= 0 for n, _ in found)
        if last < math.inf and goes_on:
            self._later.append(variant._replace(t=int(last) + 1))
