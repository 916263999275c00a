"""Listing every way that one call can go, by running it again for each outcome of each draw.

The tree of paths is walked depth first. A loop that draws again until it likes the result is summed
up, once `loops` has tested it.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable
from contextlib import suppress
from typing import Any, TypeAlias

from .loops import LoopTest, ends_alike
from .paths import Draw, Path
from .runs import Run, Runs, Visits
from .tree import Leaf, Node

CAPPED = 1e-7  # the most that may be lost to a loop's cap on tries, where it cannot be listed
CUT, CUT_IF_MERGED = 1e-12, 1e-15  # the most that the paths which are cut may come to
LONGEST_TRY = 4  # draws at one place, as for a cell's coordinates

# A step of the recursion yields the steps that it calls, since paths can be thousands deep.
_Walk: TypeAlias = Generator["_Walk", list[Leaf], list[Leaf]]


class _FirstTryFound(Exception):
    """The signal that two places count as one from now on, so the call is listed again."""


class Branches:
    """The distribution of the results of the call that `runs` makes.

    Attributes:
        probs: the probability of each result.
        lost: the probability of the tails and loops that were cut.
    """

    def __init__(self, runs: Runs) -> None:
        self._runs, self._habits = runs, runs.habits
        self._leaves = self._list()
        self.probs: dict[Any, float] = defaultdict(float)
        for leaf in self._leaves:
            self.probs[leaf.end] += leaf.prob
        self.lost = runs.lost + self.probs.pop(None, 0.0)

    @property
    def paths(self) -> dict[Any, Path]:
        """One path to each result."""
        return {leaf.end: leaf.path for leaf in self._leaves if leaf.end is not None}

    def _list(self) -> list[Leaf]:
        """Return all the leaves, of which those that were cut are negligible even together."""
        while True:
            with suppress(_FirstTryFound):
                self._may_lose = 0.0
                leaves = self._walk(self._runs.follow(None, (), {}))
                cut = sum([leaf.prob for leaf in leaves if leaf.end is None])
                if not cut or cut <= self._may_lose + (
                    CUT_IF_MERGED if self._habits.have_met else CUT
                ):
                    return leaves
                self._runs.cut_later()

    def _walk(self, first: Run) -> list[Leaf]:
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

    def _descend(self, node: Node, prob: float, visits: Visits, run: Run | None = None) -> _Walk:
        """Return the leaves under a draw, which is the first new one of `run`, if that is given."""
        node.prob = prob
        if met := node.met or self._runs.met(node, prob):
            self._habits.have_met = True
            return [met.node.moved(each, node) for each in (*met.results, *met.cut)]
        leaves = yield self._expand(node, visits, run and (run[0], run[1][1:]))
        return leaves if node.situation is None else self._runs.keep(node, leaves)

    def _expand(self, node: Node, before: Visits, first: Run | None = None) -> _Walk:
        """Return the leaves under a draw. `first` is a run that has taken its first outcome."""
        draw, leaves = node.draw, list[Leaf]()
        count, latest = before.get(draw, (0, ()))
        visits = before | {draw: (count + 1, (node, *latest[: LONGEST_TRY - 1]))}
        for i, p in enumerate(draw.probs):
            prob = node.prob * p
            if i or first is None:
                run = self._runs.follow(node, (*node.path, i), visits, prob)
            else:
                run = first[0]._replace(prob=prob), first[1]
            if run[1]:
                leaves += yield self._descend(run[1][0], prob, visits, run)
            else:
                leaves.append(run[0])
                if type(run[0].end) is Draw and run[0].end != draw:
                    self._try_early(run[0], visits)
        if draw not in self._runs.recurring:
            return leaves
        return (yield self._close_loop(node, leaves, before, visits))

    def _try_begun_at(self, leaf: Leaf, starts: tuple[Node, ...]) -> Node | None:
        """Return the one of `starts` to which a recurring draw seems to have gone back, if any."""
        for node in starts:
            node.completion = node.completion or self._runs.run(node.path, sample=True)
            if ends_alike(self._runs.run, node, [leaf], node.completion):
                return node
        return None

    def _try_early(self, leaf: Leaf, visits: Visits) -> None:
        """Note at once that a draw from further up leads onward, since it keeps paths apart."""
        draw = leaf.end
        assert type(draw) is Draw
        if self._runs.situation_after.get(leaf.path) is None or draw.place in self._habits.loops:
            return
        count, starts = visits[draw]
        if not self._try_begun_at(leaf, starts):
            self._habits.onward[draw.place, count] += 1

    def _close_loop(self, node: Node, leaves: list[Leaf], before: Visits, visits: Visits) -> _Walk:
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
                situation = self._runs.situation_after.pop(leaf.path, None)
                further = Node(draw, leaf.path, leaf.odds, situation=situation)
                if leaf.prob < self._habits.least:
                    exits.append(leaf._replace(end=None, back_to=None))
                else:
                    exits += yield self._descend(further, leaf.prob, visits)
            rejections += [leaf for leaf in exits if leaf.back_to is node]
            exits = [leaf for leaf in exits if leaf.back_to is not node]
            if not rejections:
                return exits
            test = LoopTest(node, rejections, self._runs.run, self._runs.held_after, self._habits)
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

    def _find_first_try(self, node: Node, leaf: Leaf, before: Visits) -> None:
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
                and ends_alike(self._runs.run, earlier, [], node.moved(leaf, earlier))
            ):
                aliases[place] = aliases[earlier.draw.place] = earlier.draw.place
                raise _FirstTryFound

    def _past_cap(
        self, node: Node, last_try: Node, rejections: list[Leaf], before: Visits
    ) -> _Walk:
        """Return the leaves that follow when a loop's last try is rejected too.

        Rejections after which the call holds the same, and goes on alike, share their leaves.
        """
        visits = {draw: each for draw, each in before.items() if draw != node.draw}
        groups: dict[Hashable, tuple[Node, list[Leaf]]] = {}
        shares = defaultdict[Hashable, float](float)
        for rejection in rejections:
            path, odds, prob, *_ = node.moved(rejection, last_try)
            here, held = Node(node.draw, path, odds, prob=prob), self._runs.held_after(path) or path
            if held in groups:
                first, leaves = groups[held]
                way = first.moved(self._habits.rng.choice(leaves), here)
                held = held if ends_alike(self._runs.run, here, [], way) else path
            if held not in groups:
                run = self._runs.follow(None, path, visits, prob)
                found = (yield self._descend(run[1][0], prob, visits, run)) if run[1] else [run[0]]
                groups[held] = here, found
            shares[held] += prob / groups[held][0].prob
        return [
            leaf._replace(prob=leaf.prob * shares[held])
            for held, (_, leaves) in groups.items()
            for leaf in leaves
        ]

    def _sum_loop(self, test: LoopTest, node: Node, exits: list[Leaf], before: Visits) -> _Walk:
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
            self._may_lose = 10 * CAPPED
            rest = [Leaf(node.path, node.odds, node.prob * test.q ** (cap + 1), None)]
        else:
            return []
        share = 1.0 if cap is None else 1 - test.q ** (cap + 1)
        scale = share * node.prob / sum(leaf.prob for leaf in exits)
        return [*(leaf._replace(prob=leaf.prob * scale) for leaf in exits), *rest]


def _is_result(leaf: Leaf) -> bool:
    return leaf.end is not None and type(leaf.end) is not Draw
