"""The runs of one call that a walk of its paths makes, within the limits on their number.

A run that meets a new draw goes on with its first outcome, so that each run finds one leaf. Paths
that *meet*, in that the rest of the call depends on the same things, are followed only once. The
later path still runs on to one known leaf, where it must end as the earlier one did.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from ...core.progress import show_progress
from .concrete import ConcreteDraws
from .paths import Chance, Draw, Path, replay
from .signals import Refusal, Restart, too_many_draws, too_many_outcomes
from .tree import LEAST, MAX_MERGED, Habits, Leaf, Node, Situations, Subtree

WIDE = 128  # runs of one call, after which paths that meet are looked for

Visits: TypeAlias = dict[Draw, tuple[int, tuple[Node, ...]]]  # how many, and the latest first
Run: TypeAlias = tuple[Leaf, list[Node]]  # with the new draws on the way to it


class Runs:
    """The runs of one call.

    Args:
        chance: answers the call's draws.
        call: sets up all that it depends on, and gives a hashable result other than None.
        confirm: is given each branch's result straight after its run, to hold it to a concrete
            replay. By default that is a replay of `call` itself.
        habits: what other calls of the same code have shown.
        situations: says where paths meet, and what a loop keeps.
        stands_alone: whether the paths of other calls may not be merged with its own.
        tick: is called now and then, between two runs.

    Attributes:
        lost: the most probability that one run's draws have left out.
        recurring: the draws that a run has made twice.
        situation_after: by the path to each such draw at which a run has stopped, its situation.
    """

    def __init__(
        self,
        chance: Chance,
        call: Callable[[], Hashable],
        confirm: Callable[[Any], None] | None = None,
        habits: Habits | None = None,
        situations: Situations | None = None,
        stands_alone: bool = False,
        tick: Callable[[], None] | None = None,
    ) -> None:
        self._chance, self._call, self._tick = chance, call, tick
        self._confirm, self._situations = confirm or self._confirm_call, situations
        self.habits = habits or Habits()
        self._merged = {} if stands_alone else self.habits.merged
        self.count, self._draws, self._next_pause, self.lost = 0, 0, WIDE, 0.0
        self.recurring, self.situation_after = set[Draw](), dict[Path, Hashable]()
        self._expected: tuple[Hashable, Sequence[float]] | None = None  # of a path that has met one
        chance.aliases = self.habits.aliases

    def _finish(self, prob: float = 1.0) -> Leaf:
        """Run the call that has begun."""
        chance = self._chance
        end = chance.run(self._call)
        self.count += 1
        self._draws += len(chance.odds)
        if chance.lost > self.lost:
            self.lost = chance.lost
        return Leaf(tuple(chance.path), chance.odds, prob, end)

    def run(self, path: Path, sample: bool = False) -> Leaf:
        """Run the call as far as `path` goes, or with `sample` to its end."""
        if self.count >= self._next_pause:
            self._pause()
        self._chance.begin(path, self.habits.rng if sample else None)
        return self._finish()

    def cut_later(self) -> None:
        """Follow far less likely paths from now on, since those that were cut count together."""
        if self.habits.least <= LEAST:
            raise too_many_draws()
        self.habits.least = max(self.habits.least**2, LEAST)
        self._merged.clear()

    def follow(self, node: Node | None, path: Path, visits: Visits, prob: float = 1.0) -> Run:
        """Run the call along `path`, which leaves `node`, and on through any new draws."""
        if self.count >= self._next_pause:
            self._pause()
        self._visits, self._expected = visits, None
        self._new: list[Node] = []
        self._chance.begin(path, None, None, self._guide, node.listings if node else ())
        leaf, new = self._finish(prob), self._new
        if self._expected is not None and (leaf.end, leaf.odds) != self._expected:
            self.habits.may_merge = False
            raise Restart
        if leaf.end is None:
            raise Refusal(
                "goes different ways when its random draws are the same, so something else decides"
                ", such as the time or a generator that cannot be reached. Use self.np_random."
            )
        if type(leaf.end) is not Draw:
            self._confirm(leaf.end)
        return leaf, new

    def _guide(self, draw: Draw) -> Path:
        """Return how a run goes on from a new draw; nothing, if that may close a loop."""
        chance, habits, situations = self._chance, self.habits, self._situations
        if self._expected is not None:
            return ()
        node = Node(draw, tuple(chance.path), chance.odds[:], chance.listings[:])
        is_asked = situations and habits.may_merge and (situations.is_known or habits.is_wide)
        if situations and is_asked and habits.looks_for_meetings(draw.place):
            node.situation = situations.whole(draw)
            habits.note_situation(draw.place, node.situation)
            if (met := self.met(node, math.prod(node.odds))) and met.results:
                node.met = met
                leaf = met.node.moved(habits.rng.choice(met.results), node)
                self._expected = leaf.end, leaf.odds
                self._new.append(node)
                return leaf.path[len(node.path) :]
        visits = self._visits.get(draw, (0,))[0] + sum(each.draw == draw for each in self._new)
        if visits and not (situations and situations.is_known and node.situation is not None):
            self.recurring.add(draw)
            is_cut = math.prod(node.odds) < habits.least
            if is_cut or not habits.leads_onward(draw.place, visits):
                self.situation_after[node.path] = node.situation
                return ()
        self._new.append(node)
        return (0,)

    def held_after(self, path: Path) -> Hashable:
        """Return what the call holds at the draw that follows `path`, or None."""
        situations, held = self._situations, list[Hashable]()

        def look(_: Draw) -> Path:
            held.append(situations.named() if situations else None)
            return ()

        self._chance.begin(path, guide=look)
        self._finish()
        return held[0] if held else None

    def _confirm_call(self, result: Hashable) -> None:
        concrete = ConcreteDraws.of(self._chance) if self._chance.uniforms else None
        if concrete and not concrete.passes(lambda: self._call() == result):
            raise concrete.refusal("one call")

    def _pause(self) -> None:
        """Between two runs, report on the work, and refuse a call with too many ways to go."""
        max_outcomes, runs = self._chance.max_outcomes, self.count
        self._next_pause += WIDE
        self.habits.is_wide |= self._draws > 1.5 * runs
        if self._tick:
            self._tick()
        else:
            show_progress("Listing outcomes", runs, 2 * max_outcomes)
        if runs > 2 * max_outcomes:
            raise too_many_outcomes(f"over {max_outcomes:,}")
        if self._draws > 8 * max(max_outcomes, 100_000):
            raise too_many_draws()
        if self._next_pause == 9 * WIDE:
            self._check_results_repeat()
        if self._next_pause == 256 * WIDE and not (self.habits.have_met or self.habits.loops):
            self._check_paths_repeat()

    def _check_results_repeat(self) -> None:
        """Refuse a call whose sampled results are all different, as few enough would not be."""
        sampled, max_outcomes = set(), self._chance.max_outcomes
        for _ in range(math.isqrt(30 * max_outcomes)):
            end = replay(self._chance, self._call, (), self.habits.rng)
            if end in sampled:
                return
            sampled.add(end)
        raise too_many_outcomes(f"far more than {max_outcomes:,}")

    def _check_paths_repeat(self) -> None:
        """Refuse a call whose sampled paths are all so unlikely that they must be too many."""
        likeliest = max(math.prod(self.run((), sample=True).odds) for _ in range(100))
        if likeliest * 100 * self._chance.max_outcomes < 1:
            raise too_many_outcomes(f"about {1 / max(likeliest, 1e-300):.0g} or more")

    def met(self, node: Node, prob: float) -> Subtree | None:
        """Return what was listed for a node's situation, unless too much of that was cut."""
        met = None if node.situation is None else self._merged.get((node.draw, node.situation))
        if met and met.cut and prob > 1.001 * met.node.prob:
            return met if met.cut[0].prob / met.node.prob * prob < self.habits.least else None
        return met

    def keep(self, node: Node, leaves: list[Leaf]) -> list[Leaf]:
        """Return one leaf for each result, and keep them for paths that meet at `node`."""
        alike: dict[Hashable, list[Leaf]] = {}
        for leaf in leaves:
            if type(leaf.end) is Draw:
                return leaves
            alike.setdefault(leaf.end, []).append(leaf)
        by_end = {end: _as_one(node, each) for end, each in alike.items()}
        leaves = list(by_end.values())
        cut = [by_end.pop(None)] if None in by_end else []
        if node.prob > LEAST / 1e6:
            if self.habits.merged_leaves > MAX_MERGED:
                self._merged.clear()
                self.habits.merged_leaves = 0
            self.habits.merged_leaves += len(leaves)
            self._merged[node.draw, node.situation] = Subtree(node, [*by_end.values()], cut)
        return leaves


def _as_one(node: Node, leaves: list[Leaf]) -> Leaf:
    """Return the first of some leaves under `node`, standing for them all."""
    if len(leaves) == 1:
        return leaves[0]
    path, odds, _, end, *_ = leaves[0]
    prob = math.fsum([leaf.prob for leaf in leaves])
    return Leaf(path, odds, prob, end, None, len(path) - len(node.path))
