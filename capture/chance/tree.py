"""The tree of one call's paths, and what listing it has shown of the code that draws."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .paths import NEGLIGIBLE, Draw, Listed, Path, Place

EVIDENCE = 8  # recurrences that led onward, after which a draw is taken to be in no such loop
TRUSTED, THEN_ONE_IN = 2, 64  # a loop is tested in full so many times, and then one time in so many
TRIAL, WORTHWHILE = 400, 20  # after so many draws at a place, one in so many must have met another
LEAST = 1e-290  # no less likely path is followed, as its probability would soon underflow
MAX_MERGED = 300_000  # leaves that are kept for paths that meet later

_Random = random.Random  # the name in `random` is replaced during a capture


class Leaf(NamedTuple):
    """The end of one path."""

    path: Path
    odds: Sequence[float]
    prob: float
    end: Hashable  # the call's result; a `Draw` that recurs; or None where the path was cut
    back_to: "Node | None" = None  # for a rejection, the draw at which its try began
    merged: int = 0  # it stands for other paths too, which differ in so many of its last draws


@dataclass(eq=False, slots=True)
class Node:
    """A draw, and the path to it.

    Attributes:
        listings: for `Chance.begin`.
        situation: all that the rest of the call depends on, if that is known.
        completion: one way from here to the end of the call.
        met: what was listed for its situation, if the run that found it went on along that.
    """

    draw: Draw
    path: Path
    odds: Sequence[float]
    listings: Sequence[Listed | None] = ()
    situation: Hashable = None
    prob: float = 1.0
    completion: Leaf | None = None
    met: "Subtree | None" = None

    def then(self, *leaves: Leaf) -> tuple[Path, list[float]]:
        """Return the path and the odds of going from here by each of these ways in turn."""
        at, path, odds = len(self.path), [*self.path], [*self.odds]
        for leaf in leaves:
            path += leaf.path[at:]
            odds += leaf.odds[at:]
        return tuple(path), odds

    def moved(self, leaf: Leaf, to: "Node") -> Leaf:
        """Return a leaf under this node as it would lie under another."""
        at, prob = len(self.path), leaf.prob / self.prob * to.prob
        path, odds = to.path + leaf.path[at:], [*to.odds, *leaf.odds[at:]]
        return Leaf(path, odds, prob, leaf.end, leaf.back_to, leaf.merged)


class Subtree(NamedTuple):
    """The leaves under a draw: one for each result, and at most one for all paths that were cut."""

    node: Node
    results: list[Leaf]
    cut: list[Leaf]


class Situations(Protocol):
    """What a call holds at the draw that it is now making. Either answer is None if unknown."""

    is_known: bool  # whether we have read the code: `whole` is then quick, and no loop rejects

    def whole(self, draw: Draw) -> Hashable:
        """Return all that the rest of the call depends on."""

    def named(self) -> Hashable:
        """Return what its variables and fields hold, but not what half-done statements do."""


@dataclass
class Habits:
    """What listing has shown of an environment's draws, by their places in its code.

    It only decides which runs are made, so that later calls need fewer.

    Attributes:
        onward: by place and visit, how often a draw has recurred with no rejection before it.
        loops: for each loop that rejects outcomes, how often it has passed its tests.
        doubts: for a loop that has failed one, how often it must have passed to be trusted again.
        caps: the number of rejections after which a loop last went another way.
        aliases: for a loop's draw, the one before the loop that is its first try; or itself.
        may_merge: False once two paths that seemed to meet have ended differently.
        is_wide: whether a call has had so many paths that it pays to look for those that meet.
        least: the probability below which a path through a draw that recurs is cut.
        merged: the leaves under each draw and situation, for all calls without step counters.
        asked: by place, how many situations were asked for.
        repeats: by place, how many of those had been `seen`, as their hashes are.
        have_met: whether any leaves have been shared.
        eager: the draws for which no placeholder will do: a law, or one and a number in its call.
        shadowed: the globals of each module in which a name is shadowed during a call.
    """

    onward: Counter[tuple[Place, int]] = field(default_factory=Counter)
    loops: Counter[Place] = field(default_factory=Counter)
    doubts: Counter[Place] = field(default_factory=Counter)
    caps: dict[Place, int] = field(default_factory=dict)
    aliases: dict[Place, Place] = field(default_factory=dict)
    may_merge: bool = True
    is_wide: bool = False
    least: float = NEGLIGIBLE
    merged: dict[Hashable, Subtree] = field(default_factory=dict)
    merged_leaves: int = 0
    eager: set[object] = field(default_factory=set)
    shadowed: dict[tuple[int, str, bool], dict[str, Any]] = field(default_factory=dict)
    asked: Counter[Place] = field(default_factory=Counter)
    repeats: Counter[Place] = field(default_factory=Counter)
    seen: set[int] = field(default_factory=set)
    have_met: bool = False
    rng: random.Random = field(default_factory=lambda: _Random(0))

    def leads_onward(self, place: Place, visits: int) -> bool:
        """Return whether a draw that recurs after so many visits need not be tested as a loop."""
        return self.onward[place, visits] >= EVIDENCE and place not in self.loops

    def trusts(self, place: Place) -> bool:
        """Return whether the loop at this place may have the lighter test."""
        passes = self.loops[place]
        return passes >= self.doubts[place] + TRUSTED and passes % THEN_ONE_IN > 0

    def doubt(self, place: Place) -> None:
        """Have the loop at this place tested in full, until it has passed many more times."""
        self.doubts[place] = self.loops[place] + THEN_ONE_IN

    def looks_for_meetings(self, place: Place) -> bool:
        """Return whether paths have met at this place often enough to ask for its situations."""
        return self.asked[place] < TRIAL + WORTHWHILE * self.repeats[place]

    def note_situation(self, place: Place, situation: Hashable) -> None:
        """Count a draw whose situation was asked for, and whether that has been seen before."""
        self.asked[place] += 1
        if situation is not None:
            self.repeats[place] += (mark := hash((place, situation))) in self.seen
            self.seen.add(mark)

    def forget_merged(self) -> None:
        """Let go of the leaves that are kept, whose results are numbers of one search's own."""
        self.merged, self.merged_leaves = {}, 0
