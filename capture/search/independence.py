"""Checking that a state is all that matters: not the last episode, nor what a key leaves out."""

from collections import defaultdict
from typing import NoReturn

from ..calls.calls import Edges
from ..chance.paths import Path
from ..chance.signals import Refusal
from ..fields.counters import StepReward
from ..fields.field_roles import FieldRole
from ..state.encoding import are_equal, types_in
from ..state.snapshots import Snapshot
from .expansions import Expansion, Expansions, same_outcomes
from .remembering import MemoryCheck, remembered_entries

WEIGHED_STARTS = 64  # of which the chance is compared too
FORMULA_STEPS = 1_000  # on which two formulas for a reward must agree
_COUNTS = (FieldRole.COUNTS_UP, FieldRole.COUNTS_DOWN)


class InitializedLazily(Exception):
    """The signal that more fields outlive an episode than was thought. It holds the new base."""


def _on_step(outcomes: Edges, t: int) -> Edges:
    found: Edges = defaultdict(float)
    for (node, reward), prob in outcomes.items():
        paid = reward.at(t) if type(reward) is StepReward else reward
        found[node, paid if paid == paid else None] += prob
    return found


def _are_alike(a: Edges, b: Edges, known: Expansion) -> bool:
    """Return whether two distributions are equal, even if their rewards have other formulas."""
    steps = range(known.first, int(min(known.last, known.first + FORMULA_STEPS)) + 1)
    return same_outcomes(a, b) or all(same_outcomes(_on_step(a, t), _on_step(b, t)) for t in steps)


class Independence:
    """The checks on what a search has listed so far."""

    def __init__(self, expansions: Expansions) -> None:
        self._expansions, self._calls, self._resets = expansions, expansions.calls, 0
        self._states, self._snapshots = expansions.states, expansions.calls.snapshots
        self._memory, self._check = self._calls.attempt.ways.memory, MemoryCheck(expansions)
        self._odds: dict[int, list[float]] = {}  # of the draws on the way to each start
        first_draws = self._calls.attempt.ways.first_draws
        self._unspent = [*map(self._memory.slots.index, first_draws.slots if first_draws else ())]

    def check_resets(self) -> None:
        """Check that an episode starts the same way, whatever state the last one was left in."""
        starts, base = self._expansions.start_paths, self._expansions.base
        calls, chance = self._calls, self._calls.attempt.chance
        while self._states.unchecked:
            snapshot, t = self._states.unchecked.pop()
            self._resets += 1
            expected, path = starts[number := self._resets % len(starts)]
            if number not in self._odds and len(self._odds) < WEIGHED_STARTS:
                calls.along(calls.origin(base, 0), None, path)
                self._odds[number] = chance.odds
            spent = [i for i in self._unspent if not are_equal(snapshot[i], base[i])]
            found = spent or calls.along(calls.origin(snapshot, t), None, path)
            if found != expected or chance.odds != self._odds.get(number, chance.odds):
                self._note_memory(snapshot, t, path, spent)
        self._check.run()

    def _note_memory(self, left: Snapshot, t: int, path: Path, spent: list[int]) -> NoReturn:
        """Search again from `left`, supposing that what a reset keeps of it has no effect."""
        memory, base = self._memory, self._expansions.base
        self._snapshots.restore(left, t)
        left = self._snapshots.take(0)  # with its counters as they stand
        entries = {*spent, *remembered_entries(self._calls, base, left, path)}
        new = sorted(entries - memory.usual.keys())
        if not new:
            raise self._check.refusal(i for i, x in enumerate(base) if not are_equal(x, left[i]))
        fields, roles = self._snapshots.fields, self._calls.driver.roles
        kept = [fields[i] for i in new if i < len(fields)]
        if counters := [field for field in kept if roles.known[field] in _COUNTS]:
            roles.promote(counters, FieldRole.STATE)
        self._snapshots.restore(left, 0)
        for index in (i for i in new if i < len(memory.slots)):
            roles.suppose_made_cache(memory.slots[index], memory.read(index))
        memory.add(new)
        memory.given = memory.given or base
        raise InitializedLazily(left)

    def check_variants(self) -> None:
        """Check that the snapshots which count as one state have the same outcomes."""
        expansions, states = self._expansions, self._states
        self._check.run(on_later_steps=True)
        nodes = {core: node for node, (core, _) in enumerate(states.nodes)}
        listed = [(core, each) for core, variants in states.variants.items() for each in variants]
        for core, variant in listed:
            for action, known in enumerate(expansions.by_core.get(core, ())):
                origin = self._calls.origin(variant, known.first, True)
                outcomes = expansions.outcomes(nodes[core], origin, action)
                if not _are_alike(outcomes, expansions.edges(known), known):
                    raise self._explain_variant(variant, states.cores[core], action)

    def _explain_variant(self, variant: Snapshot, first: Snapshot, action: int) -> Refusal:
        fields = list(zip(self._snapshots.names, variant, first, strict=True))
        after = f"after the action {self._calls.actions[action]()}"
        if not are_equal(variant, first):
            names = ", ".join(name for name, a, b in fields if not are_equal(a, b))
            return Refusal(
                f"has two states with one key that play differently, {after}. They differ in "
                f"{names}. Add what matters of that to key=."
            )
        names = ", ".join(name for name, a, b in fields if types_in((a,)) != types_in((b,)))
        return Refusal(
            f"keeps equal values of two types in {names}, such as Python's bool and NumPy's, or "
            f"equal sets in two orders, and they play differently {after}. Keep to one type, as "
            "with bool() or int(), and take a set's items in sorted() order."
        )
