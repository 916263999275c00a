"""Running one call along a *path*, which says what outcome each of its draws has."""

import random
import sys
from collections.abc import Callable, Hashable, Sequence, Set
from types import FrameType
from typing import Any, NamedTuple, Protocol, TypeAlias

from .signals import Interrupt, Refusal, run_interruptible

NEGLIGIBLE = 1e-18  # a tail or an endless path is cut here, and counted as lost
FLOAT32 = 2.0**-23  # the gap between 1 and the next float32
MAX_DRAWS = 200_000  # in one call

# The packages whose code answers draws, or stands for them, when the environment's code calls it.
DRAWING = tuple(
    f"exactgym.capture.{each}." for each in ("chance", "continuous", "decks", "generators")
)

Path: TypeAlias = tuple[int, ...]
Place: TypeAlias = tuple[int, ...]  # in the code
# A distribution over plain values: those, their chances, and the chance of all that is left out.
Listed: TypeAlias = tuple[Any, tuple[float, ...], float]


class Draw(NamedTuple):
    """A draw past the end of the path: where in the code it is made, and its distribution."""

    place: Place
    probs: tuple[float, ...]


class _OffPath(Interrupt):
    """The signal that a call has left its path. It holds the next `Draw`, or None for a misfit."""


class Interval(Protocol):
    """The range in which a uniform draw is known to lie."""

    def middle(self) -> float | None: ...


class Chance:
    """The source of one call's draws, which it answers from a path.

    Past the path's end it samples, asks a guide, or stops the call.

    Attributes:
        max_outcomes: the limit on the ways that one call may go.
        odds: the probability of each outcome so far.
        listings: what each `pick` so far has listed; None where that must be done again.
        uniforms: the draws so far for which placeholders stand.
        splits: the places in the path that only narrow one of those.
        is_coarse: whether a draw of this run has been through a float32.
        most_blurred: the most probability that `blur` has been told of in any one run.
        scores: where the continuous draws lie whose very values are asked for.
    """

    def __init__(
        self, max_outcomes: int, shadow: Callable[[FrameType, tuple[str, ...]], None]
    ) -> None:
        self.max_outcomes = max_outcomes
        self.shadow = shadow  # as `FieldRoles.shadow`, for a draw that is passed to a built-in
        self.scores: tuple[float, ...] = ()
        self.shadowed: dict[tuple[int, str, bool], dict[str, Any]] | None = None  # see `casts`
        self.dealer: Any = None  # the `Dealer` of `cards`, where large shuffles may be put off
        self.eager: Set[object] = frozenset()  # as `Habits.eager`
        self.aliases: dict[Place, Place] = {}  # as `Habits.aliases`
        self.most_blurred, self._choices = 0.0, 0
        self.begin(())

    def begin(
        self,
        path: Path,
        rng: random.Random | None = None,
        floats: list[float] | None = None,
        guide: Callable[[Draw], Path] | None = None,
        listings: Sequence[Listed | None] = (),
    ) -> None:
        """Start a call.

        Args:
            path: the outcomes of its first draws.
            rng: samples the rest.
            floats: its uniform draws from 0 to 1. With these, the replay is concrete.
            guide: is asked at a draw past the path for more of the path. With none, the call stops.
            listings: those of an earlier run along the same path, which are not worked out again.
        """
        self.path, self.rng, self._guide = [*path], rng, guide
        self.is_concrete, self.floats_left = floats is not None, floats[::-1] if floats else []
        self.listings, self._picks = [*listings], 0
        self.uniforms: list[Interval] = []
        self.splits: list[int] = []
        self.odds: list[float] = []
        self.lost, self._blurred, self.is_coarse = 0.0, 0.0, False

    def choose(self, probs: tuple[float, ...], lost: float = 0.0) -> int:
        """Return one outcome's index. `lost` is the chance of those that `probs` leaves out."""
        self.lost += lost
        self._choices += 1
        if len(probs) == 1:
            return 0
        at = len(self.odds)
        if at == len(self.path):
            self.path += self._onward(probs)
        index = self.path[at]
        if index >= len(probs):
            raise _OffPath(None)
        self.odds.append(probs[index])
        return index

    def _onward(self, probs: tuple[float, ...]) -> Sequence[int]:
        if len(self.path) >= MAX_DRAWS:
            raise endless()
        if self.rng is not None:
            return self.rng.choices(range(len(probs)), probs)
        place = _place()
        draw = Draw(self.aliases.get(place, place), probs)
        if self._guide is None or not (more := self._guide(draw)):
            raise _OffPath(draw)
        return more

    def pick(self, list_values: Callable[..., Listed], *arguments: Any) -> Any:
        """Return one of the values that `list_values(*arguments)` gives.

        They are listed once for all the runs that share this much of a path, so they must be plain
        data: the objects of one run are not those of the next.
        """
        number, listings = self._picks, self.listings
        self._picks += 1
        if number == len(listings):
            listings.append(None)
        if (listed := listings[number]) is None:
            before, listed = self._choices, list_values(*arguments)
            if self._choices == before:  # else an argument was itself a draw, only now made
                listings[number] = listed
        return listed[0][self.choose(listed[1], listed[2])]

    def split(self, probs: tuple[float, ...], lost: float) -> int:
        """Return `choose` among the parts of a uniform's interval."""
        if len(probs) > 1:
            self.splits.append(len(self.odds))
        return self.choose(probs, lost)

    def blur(self, prob: float) -> None:
        """Note that coarse rounding may move so much probability between this call's outcomes."""
        self._blurred, self.is_coarse = self._blurred + prob, True
        self.most_blurred = max(self.most_blurred, self._blurred)

    def next_float(self) -> float:
        """Return the next uniform draw of a concrete replay."""
        if not self.floats_left:
            raise _OffPath(None)
        return self.floats_left.pop()

    def run(self, call: Callable[[], Hashable]) -> Hashable:
        """Run the call that has begun. Return its result, the next `Draw`, or None for a misfit."""
        try:
            result = run_interruptible(call)
        except _OffPath as asked:
            return asked.args[0]
        return result if len(self.odds) == len(self.path) and not self.floats_left else None


def _place() -> Place:
    """Return a comparable record of the call stack between here and `run_interruptible`.

    A function that has called itself counts once, so that drawing again by recursion is a loop.
    """
    frame: FrameType | None = sys._getframe(3)
    place: list[int] = []
    top = run_interruptible.__code__
    while frame is not None and (code := frame.f_code) is not top:
        if (name := id(code)) in place:
            del place[place.index(name) + 2 :]
        else:
            place += name, frame.f_lasti
        frame = frame.f_back
    return tuple(place)


def endless() -> Refusal:
    """Return the refusal of a call that never stops drawing."""
    return Refusal("keeps drawing random numbers in one call, perhaps for ever. Bound that loop.")


def replay(
    chance: Chance,
    call: Callable[[], Hashable],
    path: Path,
    rng: random.Random | None = None,
    floats: list[float] | None = None,
) -> Hashable:
    """Run `call` along `path`, and return its result, the next `Draw`, or None for a misfit."""
    chance.begin(path, rng, floats)
    return chance.run(call)
