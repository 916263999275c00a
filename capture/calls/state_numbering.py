"""Numbering the states that a search meets, within the limits on their count and memory."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from ...core.limits import memory_limit, table_bytes
from ..chance.signals import Refusal
from ..state.encoding import are_equal, fits, has_fraction, size_of, types_in
from ..state.snapshots import Snapshot, Snapshots
from .driver import Percept

Key = Callable[[], Hashable]
MAX_FINALS = 2_000  # states in which an episode ends, from which a reset is tried
_FIXES = (
    "If some of that has no effect on play, say what does with from_env(env, key=...); if starts "
    "vary, fix some with seeds=[...]; otherwise bound it"
)


class StateNumbering:
    """The numbers of the states that a search has met.

    A *core* is a snapshot, without its step counters. A *node* is a core with what it showed. Nodes
    count up from 0, and endings, which are only what they showed, down from -1.
    """

    def __init__(self, snapshots: Snapshots, key: Key | None, max_states: int) -> None:
        self._snapshots, self._key, self._max_states = snapshots, key, max_states
        self.cores: list[Snapshot] = []
        self.nodes: list[tuple[int, Percept]] = []
        self.endings: list[Percept] = []
        self.unchecked: list[tuple[Snapshot, int]] = []  # with its step: reset is yet to be tried
        self.variants: dict[int, list[Snapshot]] = defaultdict(list)  # see `_note_variant`
        self.identities: list[Hashable] = []  # by core
        self._types: list[tuple[type, ...]] = []  # by core
        self._distinct_types: dict[tuple[type, ...], tuple[type, ...]] = {}
        self._varied: set[int] = set()  # the cores that have variants enough
        self._cores: dict[Hashable, int] = {}
        self._final: set[Hashable] = set()  # by episodes that ended
        self._numbers: dict[Hashable, int] = {}
        self._percepts: dict[Percept, Percept] = {}
        self._bytes, self._size = 0, 0

    def identify(self, t: int, counting: bool | None) -> tuple[Hashable, Snapshot | None]:
        """Return what tells this state from others, and its snapshot if that was taken."""
        if self._key is None:
            snapshot = self._snapshots.take(t, counting)
            return snapshot, snapshot
        return (self._key(), self._snapshots.take(t, counting, outer_only=True)), None

    def number(self, percept: Percept, t: int, counting: bool, with_variants: bool = False) -> int:
        """Return the number of the state that the environment is in now, after `t` steps."""
        if percept.ending:
            if len(self._final) < MAX_FINALS:
                self._note_ending(t)
            return self._numbers.get(percept) or self.number_ending(percept)
        identity, snapshot = self.identify(t, counting)
        number = self._numbers.get((identity, percept))
        if number is None:
            if snapshot is None and identity not in self._cores:
                snapshot = self._snapshots.take(t, counting)
            number = self.number_node(identity, snapshot, percept, t)
        if with_variants and (core := self.nodes[number][0]) not in self._varied:
            self._note_variant(core, snapshot or self._snapshots.take(t, counting))
        return number

    def number_node(
        self, identity: Hashable, snapshot: Snapshot | None, percept: Percept, t: int
    ) -> int:
        """Return the number of a node, new or not. A new core needs its snapshot."""
        core = self._cores.setdefault(identity, len(self.cores))
        if core == len(self.cores):
            assert snapshot is not None
            self.identities.append(identity)
            self._add(snapshot, t)
        percept = self._shared(percept)
        number = self._numbers.setdefault((self.identities[core], percept), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append((core, percept))
            self.check_count(number + 1)
        return number

    def adopt_variant(self, identity: Hashable, snapshot: Snapshot) -> None:
        """Note a snapshot that another process has met, if it is a variant of a known core."""
        core = self._cores.get(identity)
        if core is not None and core not in self._varied:
            self._note_variant(core, snapshot)

    def adopt_finals(self, finals: list[tuple[Snapshot, int]]) -> None:
        """Note states in which another process has seen an episode end."""
        for snapshot, t in finals[: max(0, MAX_FINALS - len(self._final))]:
            if snapshot not in self._final:
                self._final.add(snapshot)
                self.unchecked.append((snapshot, t))

    def _shared(self, percept: Percept) -> Percept:
        """Return the one object that is kept for all that are equal to `percept`."""
        if percept not in self._percepts:
            self._percepts[percept] = percept
            self._count_bytes(size_of(tuple(percept)) * 4)
        return self._percepts[percept]

    def _note_variant(self, core: int, snapshot: Snapshot) -> None:
        """Keep a snapshot that counts as `core` but differs: it has its key, or other types."""
        kinds = types_in(snapshot)
        if kinds == self._types[core] and (
            self._key is None or are_equal(snapshot, self.cores[core])
        ):
            return
        known = self.variants[core]
        if not any(are_equal(snapshot, each) and types_in(each) == kinds for each in known):
            known.append(snapshot)
        if len(known) >= (8 if core < 32 else 1):
            self._varied.add(core)

    def is_in(self, number: int, percept: Percept, t: int, counting: bool) -> bool:
        """Return whether the environment is now in the state that has this number."""
        if number < 0:
            return percept == self.endings[-1 - number]
        core, expected = self.nodes[number]
        return percept == expected and fits(self.identify(t, counting)[0], self.identities[core])

    def number_ending(self, percept: Percept) -> int:
        """Return the number of an ending."""
        number = self._numbers.setdefault(percept, -1 - len(self.endings))
        if number == -1 - len(self.endings):
            self.endings.append(self._shared(percept))
        return number

    def _note_ending(self, t: int) -> None:
        identity, snapshot = self.identify(t, None)
        if identity not in self._final:
            self._final.add(identity)
            self.unchecked.append((snapshot or self._snapshots.take(t), t))

    def _add(self, snapshot: Snapshot, t: int) -> None:
        count = len(self.cores)
        self.cores.append(snapshot)
        kinds = types_in(snapshot)
        self._types.append(self._distinct_types.setdefault(kinds, kinds))
        if count < 2000 or count % 16 == 0:
            self.unchecked.append((snapshot, t))
        if count < 16 or count % 16 == 0:
            self._size = size_of(snapshot)
        self._count_bytes(self._size + 400)
        if count == max(self._max_states // 50, 10_000):
            self._check_not_continuous()

    def _count_bytes(self, size: int) -> None:
        self._bytes += size
        if size > 10_000 or len(self.cores) % 64 == 0:
            self.reserve(0, 0)

    def reserve(self, rows: int, outcomes: int) -> None:
        """Refuse to go on, if these and the snapshots would not fit in memory."""
        if table_bytes(rows, outcomes) + self._bytes > memory_limit():
            raise Refusal(
                f"outgrew the memory limit after {max(rows, len(self.nodes)):,} states. "
                f"{self._varying_most()} {_FIXES}, or raise EXACTGYM_MEMORY_GB."
            )

    def check_count(self, count: int, also: str = "", is_estimate: bool = False) -> None:
        """Refuse to go on past `max_states`."""
        if count > self._max_states:
            if is_estimate:
                self._check_not_continuous()
            estimate = f": by random play, at least {count:,}" * is_estimate
            raise Refusal(
                f"has more than max_states={self._max_states:,} states{estimate}. "
                f"{self._varying_most()}{also} {_FIXES}, or raise max_states."
            )

    def _values(self) -> dict[str, set[Hashable]]:
        """Return the different values of each field that varies, by name."""
        sample = self.cores[:: 1 + len(self.cores) // 20_000]
        found: dict[str, set[Hashable]] = {}
        for i, name in enumerate(self._snapshots.names):
            values = {snapshot[i] for snapshot in sample}
            if len(values) > len(found.get(name, "1")):
                found[name] = values
        return found

    def _varying_most(self) -> str:
        counts = sorted(self._values().items(), key=lambda pair: -len(pair[1]))[:3]
        listed = ", ".join(f"{name} ({len(values):,} values or more)" for name, values in counts)
        return f"What varies most: {listed or 'its observations'}."

    def _check_not_continuous(self) -> None:
        for name, values in self._values().items():
            sample = list(values)[:100]
            if len(values) > min(len(self.cores), 20_000) * 0.45 and any(map(has_fraction, sample)):
                raise Refusal(
                    f"seems to be continuous: {name} took {len(values):,} different real values "
                    "in as many states or a few more. Round it to a grid; if it has no effect on "
                    "play, say what does with from_env(env, key=...); or raise max_states."
                )
