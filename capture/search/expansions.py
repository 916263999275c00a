"""The outcomes of a reset, and of each action in each state, which are listed once and kept."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import pairwise
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.spaces import joint_mask
from ..calls.calls import Calls, Edges, Origin
from ..calls.driver import FAILED, Crash
from ..fields.counters import StepRange
from ..state.snapshots import Snapshot

RANDOM_STEPS = 300  # of play before the search
PLAIN = -1  # the kind of a reward that is only a number
# By action: its outcomes, and the first and the last step on which they hold.
Listed: TypeAlias = dict[int, tuple[Edges, int, float]]


class Expansion(NamedTuple):
    """The outcomes of one action in one core, which hold on the steps from `first` to `last`."""

    number: int
    first: int
    last: float
    following: tuple[int, ...]  # the nodes among them


class Expansions:
    """The outcomes of an environment's calls.

    Expansion i has the edges from `first_edge[i]` up to `first_edge[i + 1]`, in `probs`,
    `successors`, `rewards` and `reward_kinds`. Expansion 0 is the start, once that is listed.

    Attributes:
        special_rewards: the rewards that are more than a number, each with its kind.
        by_core: the latest expansion of each action.
        lost: the most probability that a step leaves out.
        has_last_step: whether some expansion holds only up to a step.
        latest: the node from which calls were last run.
    """

    def __init__(self, calls: Calls, base: Snapshot) -> None:
        self.calls, self.states, self.base = calls, calls.states, base
        self.first_edge = array("q", [0])
        self.probs, self.successors, self.rewards = array("d"), array("i"), array("d")
        self.reward_kinds, self.special_rewards = array("i"), dict[Hashable, int]()
        self.by_core: dict[int, list[Expansion]] = {}
        self.lost, self.latest, self.has_last_step = 0.0, -1, False
        self._play_at_random()

    def list_start(self) -> None:
        """List the outcomes of a reset."""
        start = self.calls.outcomes(self.calls.origin(self.base, 0), None)
        self.lost_at_start, self.start_paths = start.lost, list(start.paths.items())
        self.start = self.record(start.probs, 0, math.inf)

    def _play_at_random(self) -> None:
        """Play a little at random, since that finds most of the state at little cost."""
        calls, rng, node, t = self.calls, Random(0), -1, 0
        for _ in range(RANDOM_STEPS):
            if node < 0 or t == RANDOM_STEPS // 3:
                node, t = calls.along(calls.origin(self.base, 0), None, rng=rng)[0], 0
                continue
            step = partial(calls.along, action=rng.randrange(len(calls.actions)), rng=rng)
            try:
                node, t = calls.for_many_steps(self.origin(node, t), step)[0], t + 1
            except Crash:  # the search will say whether that matters
                node = -1

    def origin(self, node: int, t: int) -> Origin:
        """Return a node on step `t`, with counters that serve for many steps."""
        self.latest = node
        return self.calls.origin(self.states.cores[self.states.nodes[node][0]], t, True)

    def outcomes(self, node: int, origin: Origin, action: int) -> Edges:
        """Return the distribution of the next node and the reward."""
        calls = self.calls
        try:
            branches = calls.for_many_steps(origin, partial(calls.outcomes, action=action))
        except Crash:
            mask = self.states.nodes[node][1].mask
            flags = np.frombuffer(mask or b"", dtype=bool)[None]
            if mask is None or joint_mask(calls.driver.action_space, flags)[0, action]:
                raise
            calls.attempt.check()
            return {(self.states.number_ending(FAILED), 0.0): 1.0}
        self.lost = max(self.lost, branches.lost)
        return branches.probs

    def record(self, outcomes: Edges, first: int, last: float) -> Expansion:
        """Keep a distribution, which holds on the steps from `first` to `last`."""
        total, (nodes, rewards) = sum(outcomes.values()), zip(*outcomes, strict=True)
        self.probs.extend([prob / total for prob in outcomes.values()])
        self.successors.extend(nodes)
        if {float}.issuperset(map(type, rewards)):
            self.rewards.extend(rewards)
            self.reward_kinds.extend(array("i", [PLAIN]) * len(rewards))
        else:
            kinds = self.special_rewards
            for each in rewards:
                self.rewards.append(each if isinstance(each, float) else 0.0)
                kind = PLAIN if type(each) is float else kinds.setdefault(each, len(kinds))
                self.reward_kinds.append(kind)
        self.first_edge.append(len(self.probs))
        if len(self.first_edge) % 64 == 0 or len(outcomes) > 1000:
            self.states.reserve(len(self.states.nodes), len(self.probs))
        following = tuple(dict.fromkeys([node for node in nodes if node >= 0]))
        return Expansion(len(self.first_edge) - 2, first, last, following)

    def edges(self, expansion: Expansion) -> Edges:
        """Return an expansion's distribution of the next node and the reward."""
        span = slice(self.first_edge[expansion.number], self.first_edge[expansion.number + 1])
        rewards: list[Hashable] = [*self.rewards[span]]
        if max(kinds := self.reward_kinds[span]) > PLAIN:
            special = list(self.special_rewards)
            rewards = [each if k == PLAIN else special[k] for each, k in zip(rewards, kinds)]  # noqa: B905
        ends = zip(self.successors[span], rewards, strict=True)
        return dict(zip(ends, self.probs[span], strict=True))

    def stale_actions(self, node: int, t: int) -> list[int]:
        """Return the actions in a node whose outcomes on step `t` are yet to be listed."""
        known = self.by_core.get(self.states.nodes[node][0])
        if known is None:
            return list(range(len(self.calls.actions)))
        return [action for action, each in enumerate(known) if not each.first <= t <= each.last]

    def list_actions(self, node: int, t: int, note: Callable[[int], None] | None = None) -> Listed:
        """Return the outcomes of those actions. `note` is told of each."""
        actions, found = self.stale_actions(node, t), {}
        origin = self.origin(node, t) if actions else None
        for action in actions:
            assert origin and isinstance(origin.when, StepRange)
            found[action] = self.outcomes(node, origin, action), origin.when.first, origin.when.last
            if note:
                note(1)
        return found

    def keep(self, node: int, listed: Listed) -> None:
        """Keep what `list_actions` gave."""
        core = self.states.nodes[node][0]
        known = dict(enumerate(self.by_core.get(core, ())))
        known |= {action: self.record(*each) for action, each in listed.items()}
        self.by_core[core] = list(known.values())
        self.has_last_step |= any(last < math.inf for _, _, last in listed.values())


def _with_close_rewards_joined(*given: Edges) -> Iterator[Edges]:
    """Yield each with one number for rewards that differ as a sum does in another order."""
    plain = sorted({paid for edges in given for _, paid in edges if type(paid) is float})
    same: dict[float, float] = {}
    for below, paid in pairwise(plain):
        if math.isclose(below, paid, rel_tol=1e-14):
            same[paid] = same.get(below, below)
    for edges in given:
        joined: Edges = defaultdict(float)
        for (node, paid), prob in edges.items():
            joined[node, same.get(paid, paid) if type(paid) is float else paid] += prob
        yield joined


def same_outcomes(a: Edges, b: Edges) -> bool:
    """Return whether two distributions are equal, up to rounding."""
    if a == b:
        return True
    a, b = _with_close_rewards_joined(a, b)
    return all(abs(a.get(end, 0) - b.get(end, 0)) <= 1e-13 for end in a.keys() | b.keys())
