"""Listing every way that one call can go, by running it again for each outcome of each draw.

The tree of paths is walked depth first. A run that meets a new draw goes on with its first outcome,
so that each run finds one leaf. Two things keep the tree small:

- A loop that draws again until it likes the result is summed up, once `loops` has tested it.
- Paths that meet, in that the rest of the call depends on the same things, are followed only once.
  The later path still runs on to one known leaf, where it must end as the earlier one did.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from ...core.progress import show_progress
from .concrete import ConcreteDraws
from .loops import LoopTest, ends_alike
from .paths import NEGLIGIBLE, Chance, Draw, Path, replay
from .signals import Refusal, Restart, too_many_outcomes
from .tree import MAX_MERGED, Habits, Leaf, Node, Situations, Subtree

CAPPED = 1e-7  # the most that may be lost to a loop's cap on tries, where it cannot be listed
LONGEST_TRY = 4  # draws at one place, as for a cell's coordinates
WIDE = 128  # runs of one call, after which paths that meet are looked for

# A step of the recursion yields the steps that it calls, since paths can be thousands deep.
_Walk: TypeAlias = Generator["_Walk", list[Leaf], list[Leaf]]
_Visits: TypeAlias = dict[Draw, tuple[int, tuple[Node, ...]]]  # how many, and the latest first
_Run: TypeAlias = tuple[Leaf, list[Node]]  # with the new draws on the way to it


class _FirstTryFound(Exception):
    """The signal that two places count as one from now on, so the call is listed again."""


class Branches:
    """The distribution of a call's results.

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
        probs: the probability of each result.
        lost: the probability of the tails and loops that were cut.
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
        self._habits = habits or Habits()
        self._merged = {} if stands_alone else self._habits.merged
        self._runs, self._draws, self._recurring, self.lost = 0, 0, set[Draw](), 0.0
        self._next_pause = WIDE
        self._situation_after: dict[Path, Hashable] = {}  # by the path to a draw that recurs
        self._expected: tuple[Hashable, Sequence[float]] | None = None  # of a path that has met one
        chance.aliases = self._habits.aliases
        self._leaves = self._list()
        self.probs: dict[Any, float] = defaultdict(float)
        for leaf in self._leaves:
            self.probs[leaf.end] += leaf.prob
        self.lost += self.probs.pop(None, 0.0)

    @property
    def paths(self) -> dict[Any, Path]:
        """One path to each result."""
        return {leaf.end: leaf.path for leaf in self._leaves if leaf.end is not None}

    def _list(self) -> list[Leaf]:
        while True:
            with suppress(_FirstTryFound):
                return self._walk(self._follow(None, (), {}))

    def _walk(self, first: _Run) -> list[Leaf]:
        if not first[1]:
            return [first[0]]
        stack: list[_Walk] = [self._descend(first[1][0], 1.0, {}, first)]
        leaves: Any = None
        while stack:
            try:
                stack.append(stack[-1].send(leaves))
                leaves = None
            except StopIteration as done:
                stack.pop()
                leaves = done.value
        return leaves

    def _finish(self, prob: float = 1.0) -> Leaf:
        """Run the call that has begun."""
        chance = self._chance
        end = chance.run(self._call)
        self._runs += 1
        self._draws += len(chance.odds)
        if chance.lost > self.lost:
            self.lost = chance.lost
        return Leaf(tuple(chance.path), chance.odds, prob, end)

    def _run(self, path: Path, sample: bool = False) -> Leaf:
        """Run the call as far as `path` goes, or with `sample` to its end."""
        if self._runs >= self._next_pause:
            self._pause()
        self._chance.begin(path, self._habits.rng if sample else None)
        leaf = self._finish()
        if sample:
            self._habits.usual_draws = max(self._habits.usual_draws, len(leaf.path))
        return leaf

    def _is_cut(self, node: Node, prob: float) -> bool:
        """Return whether a draw that recurs is too unlikely to follow.

        Paths that meet may each be so and yet count together, as those of 30 dice do.
        """
        may_meet = node.situation is not None and len(node.path) < self._habits.usual_draws
        return prob < NEGLIGIBLE and not may_meet

    def _follow(self, node: Node | None, path: Path, visits: _Visits, prob: float = 1.0) -> _Run:
        """Run the call along `path`, which leaves `node`, and on through any new draws."""
        if self._runs >= self._next_pause:
            self._pause()
        self._visits, self._expected = visits, None
        self._new: list[Node] = []
        self._chance.begin(path, None, None, self._guide, node.listings if node else ())
        leaf, new = self._finish(prob), self._new
        if self._expected is not None and (leaf.end, leaf.odds) != self._expected:
            self._habits.may_merge = False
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
        chance, habits, situations = self._chance, self._habits, self._situations
        if self._expected is not None:
            return ()
        node = Node(draw, tuple(chance.path), chance.odds[:], chance.listings[:])
        is_asked = situations and habits.may_merge and (situations.is_known or habits.is_wide)
        if situations and is_asked and habits.looks_for_meetings(draw.place):
            habits.asked[draw.place] += 1
            node.situation = situations.whole(draw)
            if met := self._met(node, math.prod(node.odds)):
                node.met = met
                leaf = met.node.moved(habits.rng.choice(met.results), node)
                self._expected = leaf.end, leaf.odds
                self._new.append(node)
                return leaf.path[len(node.path) :]
        visits = self._visits.get(draw, (0,))[0] + sum(each.draw == draw for each in self._new)
        if visits and not (situations and situations.is_known and node.situation is not None):
            self._recurring.add(draw)
            if not habits.leads_onward(draw.place, visits) or self._is_cut(
                node, math.prod(node.odds)
            ):
                self._situation_after[node.path] = node.situation
                return ()
        self._new.append(node)
        return (0,)

    def _held_after(self, path: Path) -> Hashable:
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
        max_outcomes, runs = self._chance.max_outcomes, self._runs
        self._next_pause += WIDE
        self._habits.is_wide |= self._draws > 1.5 * runs
        if self._tick:
            self._tick()
        else:
            show_progress("Listing outcomes", runs, 2 * max_outcomes)
        if runs > 2 * max_outcomes:
            raise too_many_outcomes(f"over {max_outcomes:,}")
        if self._draws > 8 * max(max_outcomes, 100_000):
            raise Refusal(
                "makes so many draws in one call that the ways they can go are too many to list. "
                "Draw a count at once, with binomial or geometric; or raise max_states."
            )
        if self._next_pause == 9 * WIDE:
            self._check_results_repeat()
        if self._next_pause == 256 * WIDE and not (self._habits.met or self._habits.loops):
            self._check_paths_repeat()

    def _check_results_repeat(self) -> None:
        """Refuse a call whose sampled results are all different, as few enough would not be."""
        sampled, max_outcomes = set(), self._chance.max_outcomes
        for _ in range(math.isqrt(30 * max_outcomes)):
            end = replay(self._chance, self._call, (), self._habits.rng)
            if end in sampled:
                return
            sampled.add(end)
        raise too_many_outcomes(f"far more than {max_outcomes:,}")

    def _check_paths_repeat(self) -> None:
        """Refuse a call whose sampled paths are all so unlikely that they must be too many."""
        likeliest = max(math.prod(self._run((), sample=True).odds) for _ in range(100))
        if likeliest * 100 * self._chance.max_outcomes < 1:
            raise too_many_outcomes(f"about {1 / max(likeliest, 1e-300):.0g} or more")

    def _descend(self, node: Node, prob: float, visits: _Visits, run: _Run | None = None) -> _Walk:
        """Return the leaves under a draw, which is the first new one of `run`, if that is given."""
        node.prob = prob
        if met := node.met or self._met(node, prob):
            self._habits.met[node.draw.place] += 1
            return [met.node.moved(each, node) for each in (*met.results, *met.cut)]
        leaves = yield self._expand(node, visits, run and (run[0], run[1][1:]))
        return leaves if node.situation is None else self._keep(node, leaves)

    def _met(self, node: Node, prob: float) -> Subtree | None:
        """Return what was listed for a node's situation, unless too much of that was cut."""
        met = None if node.situation is None else self._merged.get((node.draw, node.situation))
        if met and met.cut and prob > 1.001 * met.node.prob:
            return met if met.cut[0].prob / met.node.prob * prob < NEGLIGIBLE else None
        return met

    def _keep(self, node: Node, leaves: list[Leaf]) -> list[Leaf]:
        """Return one leaf for each result, and keep them for paths that meet at `node`."""
        by_end: dict[Hashable, Leaf] = {}
        for leaf in leaves:
            if type(leaf.end) is Draw:
                return leaves
            first = by_end.setdefault(leaf.end, leaf)
            if first is not leaf:
                path, odds, prob = first.path, first.odds, first.prob + leaf.prob
                by_end[leaf.end] = Leaf(
                    path, odds, prob, leaf.end, None, len(path) - len(node.path)
                )
        leaves = list(by_end.values())
        cut = [by_end.pop(None)] if None in by_end else []
        if by_end and node.prob > 1e-200:
            if self._habits.merged_leaves > MAX_MERGED:
                self._merged.clear()
                self._habits.merged_leaves = 0
            self._habits.merged_leaves += len(leaves)
            self._merged[node.draw, node.situation] = Subtree(node, [*by_end.values()], cut)
        return leaves

    def _expand(self, node: Node, before: _Visits, first: _Run | None = None) -> _Walk:
        """Return the leaves under a draw. `first` is a run that has taken its first outcome."""
        draw, leaves = node.draw, list[Leaf]()
        count, latest = before.get(draw, (0, ()))
        visits = before | {draw: (count + 1, (node, *latest[: LONGEST_TRY - 1]))}
        for i, p in enumerate(draw.probs):
            prob = node.prob * p
            if i or first is None:
                run = self._follow(node, (*node.path, i), visits, prob)
            else:
                run = first[0]._replace(prob=prob), first[1]
            if run[1]:
                leaves += yield self._descend(run[1][0], prob, visits, run)
            else:
                leaves.append(run[0])
                if type(run[0].end) is Draw and run[0].end != draw:
                    self._try_early(run[0], visits)
        if draw not in self._recurring:
            return leaves
        return (yield self._close_loop(node, leaves, before, visits))

    def _try_begun_at(self, leaf: Leaf, starts: tuple[Node, ...]) -> Node | None:
        """Return the one of `starts` to which a recurring draw seems to have gone back, if any."""
        for node in starts:
            node.completion = node.completion or self._run(node.path, sample=True)
            if ends_alike(self._run, node, [leaf], node.completion):
                return node
        return None

    def _try_early(self, leaf: Leaf, visits: _Visits) -> None:
        """Note at once that a draw from further up leads onward, since it keeps paths apart."""
        draw = leaf.end
        assert type(draw) is Draw
        if self._situation_after.get(leaf.path) is None or draw.place in self._habits.loops:
            return
        count, starts = visits[draw]
        if not self._try_begun_at(leaf, starts):
            self._habits.onward[draw.place, count] += 1

    def _close_loop(
        self, node: Node, leaves: list[Leaf], before: _Visits, visits: _Visits
    ) -> _Walk:
        """Return the leaves under a draw that recurs, with any loop back to it summed up."""
        draw, (count, starts) = node.draw, visits[node.draw]
        exits: list[Leaf] = []
        onward: list[Leaf] = []
        rejections: list[Leaf] = []
        node.completion = next((each for each in leaves if _is_result(each)), node.completion)
        for leaf in leaves:
            if not (type(leaf.end) is Draw and leaf.end == draw and leaf.back_to is None):
                exits.append(leaf)
            elif back := self._try_begun_at(leaf, starts):
                exits.append(leaf._replace(back_to=back))
            else:
                self._habits.onward[draw.place, count] += 1
                onward.append(leaf)
        while True:
            for leaf in onward:
                situation = self._situation_after.pop(leaf.path, None)
                further = Node(draw, leaf.path, leaf.odds, situation=situation)
                if self._is_cut(further, leaf.prob):
                    exits.append(leaf._replace(end=None, back_to=None))
                else:
                    exits += yield self._descend(further, leaf.prob, visits)
            rejections += [leaf for leaf in exits if leaf.back_to is node]
            exits = [leaf for leaf in exits if leaf.back_to is not node]
            if not rejections:
                return exits
            test = LoopTest(node, rejections, self._run, self._held_after, self._habits)
            onward = test.traces([leaf for leaf in exits if leaf.end is not None])
            if not onward and (summed := (yield self._sum_loop(test, node, exits, before))):
                self._habits.loops[draw.place] += 1
                self._find_first_try(node, summed[0], before)
                return summed
            if not onward:
                self._habits.doubt(draw.place)
            onward = onward or rejections
            rejections = [leaf for leaf in rejections if not any(leaf is each for each in onward)]
            visits = visits | {draw: (count, starts[1:])}

    def _find_first_try(self, node: Node, leaf: Leaf, before: _Visits) -> None:
        """Look, once, for a draw just before a loop that is its first try.

        That is the form `x = draw()`, and then `while is_bad(x): x = draw()`.
        """
        aliases, place = self._habits.aliases, node.draw.place
        if place in aliases or not _is_result(leaf):
            return
        aliases[place] = place
        for earlier in (each for _, latest in before.values() for each in latest):
            is_near = len(node.path) - len(earlier.path) <= LONGEST_TRY
            is_like = earlier.draw.probs == node.draw.probs and earlier.draw.place != place
            if (
                is_near
                and is_like
                and ends_alike(self._run, earlier, [], node.moved(leaf, earlier))
            ):
                aliases[place] = aliases[earlier.draw.place] = earlier.draw.place
                raise _FirstTryFound

    def _past_cap(
        self, node: Node, last_try: Node, rejections: list[Leaf], before: _Visits
    ) -> _Walk:
        """Return the leaves that follow when a loop's last try is rejected too.

        Rejections after which the call holds the same, and goes on alike, share their leaves.
        """
        visits = {draw: each for draw, each in before.items() if draw != node.draw}
        groups: dict[Hashable, tuple[Node, list[Leaf]]] = {}
        shares = defaultdict[Hashable, float](float)
        for rejection in rejections:
            path, odds, prob, *_ = node.moved(rejection, last_try)
            here, held = Node(node.draw, path, odds, prob=prob), self._held_after(path) or path
            if held in groups:
                first, leaves = groups[held]
                way = first.moved(self._habits.rng.choice(leaves), here)
                held = held if ends_alike(self._run, here, [], way) else path
            if held not in groups:
                run = self._follow(None, path, visits, prob)
                found = (yield self._descend(run[1][0], prob, visits, run)) if run[1] else [run[0]]
                groups[held] = here, found
            shares[held] += prob / groups[held][0].prob
        return [
            leaf._replace(prob=leaf.prob * shares[held])
            for held, (_, leaves) in groups.items()
            for leaf in leaves
        ]

    def _sum_loop(self, test: LoopTest, node: Node, exits: list[Leaf], before: _Visits) -> _Walk:
        """Return the leaves under a loop that has passed one try; none if it must be unrolled."""
        finished, rest = [leaf for leaf in exits if leaf.end is not None], []
        cap = test.cap(finished)
        if test.hides_trace(finished, cap):
            return []
        if cap is None:
            if test.keeps_history(3) and not test.ignores_history(finished):
                return []
        elif not (test.gives_up(cap) or test.keeps_history(cap)):
            last_try = test.last_try(cap)
            rest = yield self._past_cap(node, last_try, test.rejections, before)
            ways = [last_try.moved(leaf, node) for leaf in rest if leaf.end is not None]
            if not test.is_typical(cap, [*finished, *ways]):
                return []
        elif test.q ** (cap + 1) < CAPPED and test.is_too_long(cap):
            rest = [Leaf(node.path, node.odds, node.prob * test.q ** (cap + 1), None)]
        else:
            return []
        share = 1.0 if cap is None else 1 - test.q ** (cap + 1)
        scale = share * node.prob / sum(leaf.prob for leaf in exits)
        return [*(leaf._replace(prob=leaf.prob * scale) for leaf in exits), *rest]


def _is_result(leaf: Leaf) -> bool:
    return leaf.end is not None and type(leaf.end) is not Draw
