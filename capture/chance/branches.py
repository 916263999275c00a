"""Listing every way that one call can go, by running it again for each outcome of each draw.

A *path* says which outcome each draw has. A loop that draws again until it likes the result makes
paths without end. If the outcomes that it rejects have probability q in all, and leave no trace, it
comes to dividing the others by 1 - q. Such a loop is suspected where the same draw recurs at the
same place, and confirmed by replay: "rejected k times, then x" must end exactly as "x" does, for k
up to where q^k no longer counts.

A uniform draw is a placeholder for a number. So each branch has a *concrete* replay, with a real
float from each uniform's interval, which must end the same way.
"""

import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import product
from types import FrameType
from typing import Any, NamedTuple, Protocol, TypeAlias

from ...core.progress import show_progress
from .signals import Interrupt, Refusal, run_interruptible, too_many_outcomes

NEGLIGIBLE = 1e-18  # a tail or an endless path is cut here, and counted as lost
CAPPED = 1e-7  # the most that may be lost to a loop's cap on tries, where listing it is too long
MAX_DRAWS = 200_000  # in one call
LONGEST_TRY = 4  # draws at one place, as for a cell's coordinates
PAIRS = 300  # of a rejection and a way on, tried for each loop

_Random = random.Random  # the name in `random` is replaced during a capture

Path: TypeAlias = tuple[int, ...]


class Draw(NamedTuple):
    """A draw past the end of the path: where in the code it is made, and its distribution."""

    place: tuple[int, ...]
    probs: tuple[float, ...]


class _OffPath(Interrupt):
    """The signal that a call has left its path. It holds the next `Draw`, or None for a misfit."""


class Interval(Protocol):
    """The range in which a uniform draw is known to lie."""

    def middle(self) -> float | None: ...


class Chance:
    """The source of one call's draws, which it answers from a path.

    Past the path's end it samples, or stops the call.

    Attributes:
        max_outcomes: the limit on the ways that one call may go.
    """

    def __init__(
        self, max_outcomes: int, shadow: Callable[[FrameType, tuple[str, ...]], None]
    ) -> None:
        self.max_outcomes = max_outcomes
        self.shadow = shadow  # as `FieldRoles.shadow`, for a draw that is passed to a built-in
        self.begin(())

    def begin(
        self, path: Path, rng: random.Random | None = None, floats: list[float] | None = None
    ) -> None:
        """Start a call. With `floats`, its uniform draws from 0 to 1, the replay is concrete."""
        self.path, self._rng = list(path), rng
        self.is_concrete, self.floats_left = floats is not None, (floats or [])[::-1]
        self.uniforms: list[Interval] = []
        self.splits: set[int] = set()  # the places in the path that only narrow a uniform
        self.odds: list[float] = []  # of each outcome so far
        self.lost = 0.0

    def choose(self, probs: tuple[float, ...], lost: float = 0.0) -> int:
        """Return one outcome's index. `lost` is the chance of those that `probs` leaves out."""
        self.lost += lost
        if len(probs) == 1:
            return 0
        at = len(self.odds)
        if at == len(self.path):
            if self._rng is None:
                raise _OffPath(Draw(_place(), probs))
            if at == MAX_DRAWS:
                raise _endless()
            self.path += self._rng.choices(range(len(probs)), probs)
        elif self.path[at] >= len(probs):
            raise _OffPath(None)
        self.odds.append(probs[self.path[at]])
        return self.path[at]

    def split(self, probs: tuple[float, ...], lost: float) -> int:
        """Return `choose` among the parts of a uniform's interval."""
        if len(probs) > 1:
            self.splits.add(len(self.odds))
        return self.choose(probs, lost)

    def next_float(self) -> float:
        """Return the next uniform draw of a concrete replay."""
        if not self.floats_left:
            raise _OffPath(None)
        return self.floats_left.pop()


def _place() -> tuple[int, ...]:
    """Return a comparable record of the call stack between here and `run_interruptible`."""
    frame: FrameType | None = sys._getframe(2)
    place: list[int] = []
    while frame is not None and frame.f_code is not run_interruptible.__code__:
        place += id(frame.f_code), frame.f_lasti
        frame = frame.f_back
    return tuple(place)


def _endless() -> Refusal:
    return Refusal("keeps drawing random numbers in one call, perhaps for ever. Bound that loop.")


class _Leaf(NamedTuple):
    """The end of one path."""

    path: Path
    odds: list[float]
    prob: float
    end: Hashable  # the call's result; a `Draw` that recurs; or None where the path was cut
    back_to: "_Leaf | None" = None  # for a rejection, the draw at which its try began


class _Loop(NamedTuple):
    """A draw that recurs, and one sampled way from it to the end of the call."""

    node: _Leaf
    completion: _Leaf


# A step of the recursion yields the steps that it calls, since paths can be thousands deep.
_Walk: TypeAlias = Generator["_Walk", list[_Leaf], list[_Leaf]]


class Branches:
    """The distribution of a call's results.

    Args:
        chance: answers the call's draws.
        call: sets up all that it depends on, and gives a hashable result other than None.
        situation: is for code that we have read. Asked at a draw, it gives all that the rest of the
            call depends on, or None. Paths that meet there are followed on only once.
        confirm: is given each branch's result straight after its run, to hold it to a concrete
            replay. By default that is a replay of `call` itself.

    Attributes:
        probs: the probability of each result.
        paths: one path to each result.
        lost: the probability of the tails and loops that were cut.
    """

    def __init__(
        self,
        chance: Chance,
        call: Callable[[], Hashable],
        situation: Callable[[Draw], Hashable] | None = None,
        confirm: Callable[[Any], None] | None = None,
    ) -> None:
        self._confirm = confirm or self._confirm_call
        self._situation, self._draws = situation, 0
        self._merged: dict[Hashable, dict[Hashable, float]] = {}
        self._chance, self._call, self._runs = chance, call, 0
        self.paths: dict[Any, Path] = {}
        self.probs: dict[Any, float] = defaultdict(float)
        self.lost = 0.0
        stack, leaves = [self._explore((), 1.0, frozenset())], None
        while stack:
            try:
                stack.append(stack[-1].send(leaves))  # type: ignore[arg-type]
                leaves = None
            except StopIteration as done:
                stack.pop()
                leaves = done.value
        for leaf in leaves or ():
            self.probs[leaf.end] += leaf.prob
            self.paths.setdefault(leaf.end, leaf.path)
        self.lost += self.probs.pop(None, 0.0)
        self.paths.pop(None, None)

    @cached_property
    def _random(self) -> random.Random:
        return _Random(0)

    def _run(self, path: Path, prob: float = 1.0, sample: bool = False) -> _Leaf:
        self._runs += 1
        if self._runs % 1024 == 0:
            self._check_size()
        end = replay(self._chance, self._call, path, self._random if sample else None)
        self.lost = max(self.lost, self._chance.lost)
        self._draws += len(self._chance.odds)
        if self._draws > 8 * max(self._chance.max_outcomes, 100_000):
            raise Refusal(
                "makes so many draws in one call that the ways they can go are too many to list. "
                "Draw a count at once, with binomial or geometric; or raise max_states."
            )
        return _Leaf(tuple(self._chance.path), self._chance.odds, prob, end)

    def _confirm_call(self, result: Hashable) -> None:
        concrete = ConcreteDraws.of(self._chance) if self._chance.uniforms else None
        if concrete and not concrete.passes(lambda: self._call() == result):
            raise concrete.refusal("one call")

    def _check_size(self) -> None:
        max_outcomes = self._chance.max_outcomes
        show_progress("Listing outcomes", self._runs, 2 * max_outcomes)
        if self._runs > 2 * max_outcomes:
            raise too_many_outcomes(f"over {max_outcomes:,}")
        if self._runs == 1024:  # among `max_outcomes` results, these would all but surely repeat
            sampled = set()
            for _ in range(math.isqrt(30 * max_outcomes)):
                end = replay(self._chance, self._call, (), self._random)
                if end in sampled:
                    return
                sampled.add(end)
            raise too_many_outcomes(f"far more than {max_outcomes:,}")

    def _explore(self, path: Path, prob: float, pending: frozenset[Draw]) -> _Walk:
        """Return the leaves under `path`. A draw among `pending` has recurred, and is a leaf."""
        leaf = self._run(path, prob)
        if leaf.end is None:
            raise Refusal(
                "goes different ways when its random draws are the same, so something else decides"
                ", such as the time or a generator that cannot be reached. Use self.np_random."
            )
        if type(leaf.end) is not Draw:
            self._confirm(leaf.end)
            return [leaf]
        if leaf.end in pending:
            return [leaf]
        if not pending and self._situation and (situation := self._situation(leaf.end)):
            return (yield self._merge(leaf, situation))
        return (yield self._expand(leaf, pending))

    def _merge(self, node: _Leaf, situation: Hashable) -> _Walk:
        """Return the leaves under `node`, which are listed once for each situation."""
        assert isinstance(node.end, Draw)
        if (node.end, situation) not in self._merged:
            ends: dict[Hashable, float] = defaultdict(float)
            for i, p in enumerate(node.end.probs):
                for leaf in (yield self._explore((*node.path, i), p, frozenset())):
                    ends[leaf.end] += leaf.prob
            self._merged[node.end, situation] = ends
        ends = self._merged[node.end, situation]
        return [_Leaf(node.path, node.odds, node.prob * p, end) for end, p in ends.items()]

    def _expand(
        self, node: _Leaf, pending: frozenset[Draw], earlier: tuple[_Loop, ...] = ()
    ) -> _Walk:
        """Return the leaves under a draw, with any loop that rejects its outcomes summed up.

        One try may make the draw several times, so `earlier` holds the latest visits to it.
        """
        draw, leaves = node.end, []
        assert isinstance(draw, Draw)
        for i, p in enumerate(draw.probs):
            leaves += yield self._explore((*node.path, i), node.prob * p, pending | {draw})
        exits: list[_Leaf] = []
        returns: list[_Leaf] = []
        for leaf in leaves:
            recurs = type(leaf.end) is Draw and leaf.end == draw and leaf.back_to is None
            (returns if recurs else exits).append(leaf)
        if not returns:
            return exits
        loops = (_Loop(node, self._run(node.path, sample=True)), *earlier[: LONGEST_TRY - 1])
        onward: list[_Leaf] = []
        rejections: list[_Leaf] = []
        for leaf in returns:
            starts = (start for start, rest in loops if self._ends_alike(start, [leaf], rest))
            back = next(starts, None)
            (onward if back is None else exits).append(leaf._replace(back_to=back))
        while True:
            for leaf in onward:
                cut = leaf.prob < NEGLIGIBLE
                further = leaf._replace(end=None if cut else draw, back_to=None)
                exits += [further] if cut else (yield self._expand(further, pending, loops))
            rejections += [leaf for leaf in exits if leaf.back_to is node]
            exits = [leaf for leaf in exits if leaf.back_to is not node]
            if not rejections:
                return exits
            finished = [leaf for leaf in exits if leaf.end is not None]
            onward, lost = self._test_rejections(node, rejections, finished)
            if not onward:
                break
            rejections = [leaf for leaf in rejections if not any(leaf is each for each in onward)]
            loops = loops[1:]
        scale = (1 - lost) * node.prob / sum(leaf.prob for leaf in exits)
        exits = [leaf._replace(prob=leaf.prob * scale) for leaf in exits]
        return [*exits, node._replace(prob=lost * node.prob, end=None)] if lost else exits

    def _ends_alike(self, node: _Leaf, rejections: Sequence[_Leaf], leaf: _Leaf) -> bool:
        """Return whether these rejections and then the way to `leaf` end just as `leaf` does."""
        at, path, odds = len(node.path), list(node.path), list(node.odds)
        for each in (*rejections, leaf):
            path += each.path[at:]
            odds += each.odds[at:]
        try:
            again = self._run(tuple(path))
        except Exception:  # as when a loop gives up
            return False
        return again.end == leaf.end and again.odds == odds

    def _test_rejections(
        self, node: _Leaf, rejections: list[_Leaf], exits: list[_Leaf]
    ) -> tuple[list[_Leaf], float]:
        """Return the rejections that leave a trace; or none, and the share lost to a cap."""
        rng, q = self._random, sum(leaf.prob for leaf in rejections) / node.prob
        if not exits or q**MAX_DRAWS > NEGLIGIBLE:
            raise _endless()
        pairs: Iterable[tuple[_Leaf, _Leaf]] = product(rejections, exits)
        if len(rejections) * len(exits) > PAIRS:
            pairs = [(rng.choice(rejections), rng.choice(exits)) for _ in range(PAIRS // 4)]
        for rejection, leaf in pairs:
            if not self._ends_alike(node, [rejection], leaf):
                return [rejection], 0.0
        tries = 1
        while q**tries > NEGLIGIBLE:
            more = tries + 1 + tries // 32 * (tries // 8)
            if not self._ends_alike(node, rng.choices(rejections, k=more), rng.choice(exits)):
                too_long = more * math.log(len(rejections)) > math.log(10_000)
                return ([], q**tries) if too_long and q**tries < CAPPED else (rejections, 0.0)
            tries = more
        return [], 0.0


def replay(
    chance: Chance,
    call: Callable[[], Hashable],
    path: Path,
    rng: random.Random | None = None,
    floats: list[float] | None = None,
) -> Hashable:
    """Run `call` along `path`, and return its result, the next `Draw`, or None for a misfit."""
    chance.begin(path, rng, floats)
    try:
        result = run_interruptible(call)
    except _OffPath as asked:
        return asked.args[0]
    return result if len(chance.odds) == len(chance.path) and not chance.floats_left else None


class ConcreteDraws(NamedTuple):
    """The draws of one branch, with a real float for each uniform."""

    chance: Chance
    path: Path  # of the other draws
    floats: list[float]

    @classmethod
    def of(cls, chance: Chance) -> "ConcreteDraws | None":
        """Return those of the latest run; None if an interval is too narrow to hold a float."""
        floats = [middle for each in chance.uniforms if (middle := each.middle()) is not None]
        path = tuple([i for at, i in enumerate(chance.path) if at not in chance.splits])
        return cls(chance, path, floats) if len(floats) == len(chance.uniforms) else None

    def passes(self, test: Callable[[], bool]) -> bool:
        """Return whether `test` makes just these draws, and gives True."""
        return replay(self.chance, test, self.path, floats=self.floats) is True

    def refusal(self, call: str) -> Refusal:
        """Return the refusal of a call that plays differently with these draws."""
        drawn = ", ".join(f"{each:.6g}" for each in self.floats[:5])
        return Refusal(
            f"plays differently with ordinary numbers than with those that stand for them in a "
            f"capture: in {call}{f', where random() gives {drawn}' * bool(drawn)}. It may test the "
            "exact type of a draw, a step counter or a total, as type(x) is float does, or print "
            "one into its state. Use such a number only in arithmetic and comparisons."
        )
