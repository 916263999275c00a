"""Testing that a loop which draws again leaves no trace of what it rejects.

If the outcomes that it rejects have probability q in all, such a loop comes to dividing the others
by 1 - q. It is suspected where the same draw recurs at the same place, and confirmed by replay:
"rejected k times, then x" must end exactly as "x" does, for k up to where q^k no longer counts, or
up to the loop's cap on tries.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import cycle, islice, product

from .paths import MAX_DRAWS, NEGLIGIBLE, Path, endless
from .tree import Habits, Leaf, Node

PAIRS = 300  # of some rejections and a way on, tried for each loop
MOST_RUNS = 4_000  # for a loop whose variables hold something of what it has rejected


class LoopTest:
    """The tests of one suspected loop.

    Args:
        node: the draw at which each try begins.
        rejections: the ways back to it.
        run: runs the call along a path, and gives where that ends.
        held_after: gives what the call holds at the draw that follows a path, or None.
        habits: is told what is found.

    Attributes:
        q: the probability that a try is rejected.
        is_light: whether the loop is trusted enough for the lighter tests.
    """

    def __init__(
        self,
        node: Node,
        rejections: list[Leaf],
        run: Callable[[Path], Leaf],
        held_after: Callable[[Path], Hashable],
        habits: Habits,
    ) -> None:
        self._node, self.rejections, self._habits = node, rejections, habits
        self._run, self._held_after, self._rng = run, held_after, habits.rng
        self._place, self.is_light = node.draw.place, habits.trusts(node.draw.place)
        self._held: dict[Path, Hashable] = {}
        self.q = sum(leaf.prob for leaf in rejections) / node.prob

    def _some(self, count: int) -> list[Leaf]:
        """Return a series of rejections, in which each has its turn before any comes again."""
        series: list[Leaf] = []
        while len(series) < count:
            series += self._rng.sample(self.rejections, len(self.rejections))
        return series[:count] if self.is_light else self._rng.choices(self.rejections, k=count)

    def _pairs(self, exits: list[Leaf]) -> Iterable[tuple[Leaf, Leaf]]:
        """Return a rejection with each way on; or every pair, until the loop is trusted."""
        rejections = self.rejections
        if not self.is_light and len(rejections) * len(exits) <= PAIRS:
            return product(rejections, exits)
        tried = self._rng.sample(exits, min(len(exits), PAIRS // 4))
        count = len(tried) if self.is_light else PAIRS // 4
        return zip(self._some(count), cycle(tried))

    def _pairs_by_what_is_held(self, exits: list[Leaf]) -> Iterable[tuple[Leaf, Leaf]]:
        """Return each way on with a rejection of each kind, by what the call holds after it.

        A step onward can look like a rejection for some ways on, but it holds something else. If
        no two are alike, as where the rejected draw is in a field, each gets a few ways on.
        """
        kinds = {
            self._held_after(each.path) or each.path: each for each in self.rejections
        }.values()
        if len(kinds) < len(self.rejections) and len(kinds) * len(exits) <= PAIRS:
            return product(kinds, exits)
        ways = self._rng.sample(exits, min(len(exits), PAIRS // 4))
        each_thrice = [each for each in kinds for _ in range(min(3, len(ways)))]
        return islice(zip(cycle(each_thrice), cycle(ways)), max(len(each_thrice), len(ways)))

    def traces(self, exits: list[Leaf]) -> list[Leaf]:
        """Return some rejections that leave a trace, or none if there are none."""
        if not exits:  # the call can end, so some only happened to look like rejections
            held = [self._held_after(each.path) for each in self.rejections]
            counts = Counter(held)
            rare = [x for x, h in zip(self.rejections, held, strict=True) if counts[h] == 1]
            return rare or self.rejections
        if self.q**MAX_DRAWS > NEGLIGIBLE:
            raise endless()
        pairs = self._pairs_by_what_is_held if self.is_light else self._pairs
        for rejection, leaf in pairs(exits):
            if not self._goes_alike([rejection], leaf):
                return [rejection]
        return []

    def _goes_alike(
        self, rejections: Sequence[Leaf], leaf: Leaf, usual: Sequence[Leaf] = ()
    ) -> bool:
        """Return `ends_alike` for all the paths for which `leaf` stands after `usual` rejections.

        Only one of those is known, so the call must hold the same at the draw where they part.
        """
        if not ends_alike(self._run, self._node, rejections, leaf):
            return False
        if not leaf.merged or self.is_light:
            return True
        start = self._node.then(*usual, leaf)[0][: -leaf.merged]
        if start not in self._held:
            self._held[start] = self._held_after(start)
        path = self._node.then(*rejections, leaf)[0][: -leaf.merged]
        return self._held[start] is not None and self._held_after(path) == self._held[start]

    def _depths(self) -> Iterator[int]:
        """Yield the numbers of rejections to try, up to one that is too unlikely to count."""
        enough = math.ceil(math.log(NEGLIGIBLE) / math.log(self.q))
        if self.is_light:
            cap = self._habits.caps.get(self._place, enough)
            depths = {2, self._rng.randint(3, 8), cap, cap + 1, enough}
            yield from sorted(each for each in depths if 1 < each <= enough)
            return
        depth = 1
        while depth < enough:
            depth += 1 + depth // 32 * (depth // 8)
            yield depth

    def cap(self, exits: list[Leaf]) -> int | None:
        """Return the most rejections after which the loop is as it was; None if there is no end."""

        def passes(depth: int, count: int = 1) -> bool:
            ways = self._rng.sample(exits, min(count, len(exits)))
            return all(ends_alike(self._run, self._node, self._some(depth), way) for way in ways)

        passed = 1
        for depth in self._depths():
            if not passes(depth):
                self.is_light &= self._habits.caps.get(self._place) == depth - 1
                while depth - passed > 1:
                    middle = (passed + depth) // 2
                    passed, depth = (middle, depth) if passes(middle) else (passed, middle)
                while passed > 1 and not self.is_light and not passes(passed, 16):
                    passed -= 1  # one way on can end alike past the cap by coincidence
                self._habits.caps[self._place] = passed
                return passed
            passed = depth
        return None

    def hides_trace(self, exits: list[Leaf], cap: int | None) -> bool:
        """Return whether something that the call holds after rejections changes any way on.

        Each different thing that its variables can hold is tried with every way on, after the
        shortest series of rejections first. Most loops hold nothing new, which costs one round.
        """
        node = self._node
        if self.is_light or (usual := self._held_after(node.path)) is None:
            return False
        deepest = math.log(NEGLIGIBLE) / math.log(self.q) if cap is None else cap
        seen, runs = {usual}, 0
        pending: list[tuple[Leaf, ...]] = [()]
        for before in pending:
            for rejection in self.rejections:
                series = (*before, rejection)
                held, ways = self._held_after(node.then(*series)[0]), exits[: bool(before)]
                if held is None or held not in seen:
                    seen.add(held)
                    ways = exits[: MOST_RUNS - runs]
                    pending += [series] * (len(series) < deepest)
                if not all(self._goes_alike(series, leaf) for leaf in ways):
                    return True
                if (runs := runs + 1 + len(ways)) >= MOST_RUNS:
                    return False
        return False

    def keeps_history(self, depth: int) -> bool:
        """Return whether the call may still hold a rejection that was not its latest of `depth`."""
        if depth < 2 or len(self.rejections) == 1:
            return False
        last = self.rejections[0]
        others = [self._rng.choice(self.rejections[1:])] if self.is_light else self.rejections[1:]
        held = (
            self._held_after(self._node.then(*[each] * (depth - 1), last)[0])
            for each in (last, *others[:PAIRS])
        )
        usual = next(held)
        return usual is None or any(each != usual for each in held)

    def ignores_history(self, exits: list[Leaf]) -> bool:
        """Return whether each short series of rejections, for a loop that keeps them, is alike."""
        series = (each for depth in range(2, 9) for each in product(self.rejections, repeat=depth))
        tried = zip(islice(series, PAIRS if self.is_light else 10 * PAIRS), cycle(exits))
        return all(ends_alike(self._run, self._node, each, leaf) for each, leaf in tried)

    def is_too_long(self, cap: int) -> bool:
        """Return whether the series of up to `cap` rejections are too many to list one by one."""
        return (cap + 1) * math.log(len(self.rejections)) > math.log(10_000)

    def gives_up(self, cap: int) -> bool:
        """Return whether the call raises an error once it is past its cap."""
        try:
            self._run(self._node.then(*self._some(cap + 1))[0])
        except Exception:
            return True
        return False

    def last_try(self, cap: int) -> Node:
        """Return the draw after `cap` rejections, which stands for all such series of them."""
        path, odds = self._node.then(*[self.rejections[0]] * cap)
        return Node(self._node.draw, path, odds, prob=self._node.prob * self.q**cap)

    def is_typical(self, cap: int, ways: list[Leaf]) -> bool:
        """Return whether these ways on from the last try are the same after any rejections."""
        pairs = list(self._pairs(ways))
        if self.is_light:
            pairs = pairs[: max(2, PAIRS // 4 // cap)]
        usual = self.rejections[:1] * cap
        return all(
            self._goes_alike([*self._some(cap - 1), rejection], leaf, usual)
            for rejection, leaf in pairs
        )


def ends_alike(
    run: Callable[[Path], Leaf], node: Node, rejections: Sequence[Leaf], leaf: Leaf
) -> bool:
    """Return whether these rejections and then the way to `leaf` end just as `leaf` does."""
    path, odds = node.then(*rejections, leaf)
    try:
        again = run(path)
    except Exception:  # as when a loop gives up
        return False
    return again.end == leaf.end and again.odds == odds
