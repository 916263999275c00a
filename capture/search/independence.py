"""Checking that a state is all that matters: not the last episode, nor what a key leaves out."""

from ..chance.signals import Refusal
from ..state.encoding import types_in
from ..state.snapshots import Snapshot
from .expansions import Expansions, same_outcomes


class InitializedLazily(Exception):
    """The signal that the environment has set a field on first use. It holds the new base."""


class Independence:
    """The checks on what a search has listed so far."""

    def __init__(self, expansions: Expansions) -> None:
        self._expansions, self._calls, self._resets = expansions, expansions.calls, 0
        self._states, self._snapshots = expansions.states, expansions.calls.snapshots

    def check_resets(self) -> None:
        """Check that an episode starts the same way, whatever state the last one was left in."""
        starts = self._expansions.start_paths
        while self._states.unchecked:
            snapshot, t = self._states.unchecked.pop()
            self._resets += 1
            expected, path = starts[self._resets % len(starts)]
            found = self._calls.along(self._calls.origin(snapshot, t), None, path)
            if found != expected:
                raise self._explain_memory(snapshot, t, expected[0], found)

    def _explain_memory(self, left: Snapshot, t: int, node: int, found: object) -> BaseException:
        """Return what to raise for a reset that depends on the episode before it."""
        cores, nodes, names = self._states.cores, self._states.nodes, self._snapshots.names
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
        expansions, states = self._expansions, self._states
        nodes = {core: node for node, (core, _) in enumerate(states.nodes)}
        listed = [(core, each) for core, variants in states.variants.items() for each in variants]
        for core, variant in listed:
            for action, known in enumerate(expansions.by_core.get(core, ())):
                origin = self._calls.origin(variant, known.first, True)
                outcomes = expansions.outcomes(nodes[core], origin, action)
                if not same_outcomes(outcomes, expansions.edges(known)):
                    raise self._explain_variant(variant, states.cores[core], action)

    def _explain_variant(self, variant: Snapshot, first: Snapshot, action: int) -> Refusal:
        fields = list(zip(self._snapshots.names, variant, first, strict=True))
        after = f"after the action {self._calls.actions[action]()}"
        if variant != first:
            names = ", ".join(name for name, a, b in fields if a != b)
            return Refusal(
                f"has two states with one key that play differently, {after}. They differ in "
                f"{names}. Add what matters of that to key=."
            )
        names = ", ".join(name for name, a, b in fields if types_in((a,)) != types_in((b,)))
        return Refusal(
            f"keeps equal values of two types in {names}, such as Python's bool and NumPy's, and "
            f"they play differently {after}. Keep to one type, as with bool() or int()."
        )
