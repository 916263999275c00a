"""Huge random integers that only seed a generator, which are never drawn.

A generator whose seed is one of a billion or more gives numbers as good as any other's, so it is
listed as any other is. That fails where one seed is used twice, since both generators then give the
same numbers. So each use of a seed is noted, and drawing from two such generators is refused.
"""

import operator
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...core.arrays import Array
from .paths import DRAWING, Chance
from .signals import Refusal, too_many_outcomes

HUGE = 10**9 - 1  # an integer that is drawn from at least so many is taken for a seed
TEXT = "<a seed>"  # how one is printed
MERSENNE_TWISTER = "init_genrand"  # how both `RandomState` and torch start from an integer
_OLD = "a seed from an earlier call"


class Stream(NamedTuple):
    """The numbers that follow from a seed."""

    algorithm: str
    derivation: Hashable  # how that seed was got from the integer that was drawn


class Seed:
    """A placeholder for a random integer from `low` to below `high`, whose value is refused.

    Args:
        chance: the source of the call's draws.
        kind: the type of integer for which it stands.
        low: its least value.
        high: one more than its greatest.
        uses: the generators that it and the seeds derived from it have been given to, by stream.
            It is None for a seed from an earlier call, whose uses are not known.
        derivation: the steps by which it was derived, of which the last is what has been added.
    """

    def __init__(
        self,
        chance: Chance,
        kind: Any,
        low: int,
        high: int,
        uses: dict[Stream, list["Seedable"]] | None,
        derivation: tuple[Any, ...] = (0,),
    ) -> None:
        self._chance, self._kind, self._low, self._high = chance, kind, low, high
        self.uses, self.derivation = uses, derivation

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._kind

    def _like(self, kind: Any, low: int, high: int, *derivation: Any) -> "Seed":
        return Seed(self._chance, kind, low, high, self.uses, derivation or self.derivation)

    def child(self, name: Hashable, kind: Any = int) -> "Seed":
        """Return another seed, which this one and `name` decide."""
        return self._like(kind, 0, 2**32, *self.derivation, name, 0)

    def item(self) -> "Seed":
        """Return it as Python's integer."""
        return self._like(int, self._low, self._high)

    def __add__(self, other: Any) -> "Seed":
        by, (*steps, added) = operator.index(other), self.derivation
        kind = type(self._kind(0) + type(other)(0))
        return self._like(kind, self._low + by, self._high + by, *steps, added + by)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Seed":
        return self + -operator.index(other)

    def __mod__(self, modulus: Any) -> "Seed":
        if operator.index(modulus) < HUGE:
            self._refuse()
        return self._like(self._kind, 0, int(modulus))

    def __and__(self, bits: Any) -> "Seed":
        return self._refuse() if bits & (bits + 1) else self % (bits + 1)

    def _compare(self, holds: Callable[[Any, Any], Any], other: Any) -> Any:
        if holds(self._low, other) != holds(self._high - 1, other):
            self._refuse()
        return holds(self._kind(self._low), other)

    def __lt__(self, other: Any) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._compare(operator.ge, other)

    def __eq__(self, other: Any) -> bool:
        if other is None or type(other) is str or other < self._low or other >= self._high:
            return False
        self._refuse()

    def __bool__(self) -> bool:
        could_be_zero = self._low <= 0 < self._high
        self._chance.choose((1.0,), could_be_zero / (self._high - self._low))
        return True

    def __repr__(self) -> str:
        return TEXT

    def __format__(self, spec: str) -> str:
        return TEXT

    def __int__(self) -> NoReturn:
        frame = sys._getframe(1)
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith(DRAWING):
            frame = frame.f_back
        self._chance.shadow(frame, ("int",))
        self._refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        raise too_many_outcomes(f"{float(min(self._high - self._low, 10**300)):,.3g}")


_USES = "hash index float reduce_ex neg abs invert rsub mul rmul truediv rtruediv floordiv"
_USES += " rfloordiv rmod divmod pow rpow rand or ror xor rxor lshift rshift round"
for _name in _USES.split():
    setattr(Seed, f"__{_name}__", Seed._refuse)


def new_seed(chance: Chance, bits: int = 128) -> Seed:
    """Return a seed such as the system gives."""
    return Seed(chance, int, 0, 2**bits, {})


@dataclass(frozen=True)
class FreshSeeds:
    """The values of a huge draw, for `Chance.pick`: the only one is a new `Seed` each time."""

    chance: Chance
    kind: Any
    low: int
    high: int

    def __getitem__(self, _: int) -> Seed:
        return Seed(self.chance, self.kind, self.low, self.high, {})


def seed_in(given: Any) -> Seed | None:
    """Return the `Seed` that an integer, or a list or array of integers, amounts to, if any."""
    kind = type(given)
    if kind is Seed:
        return given
    if kind is str and TEXT in given:
        raise Refusal("seeds a generator with a text that holds a drawn seed. Give it the number.")
    if kind not in (list, tuple, np.ndarray) or Seed not in map(type, np.ravel(given)):
        return None
    items = np.ravel(given).tolist()
    first = next(each for each in items if type(each) is Seed)
    name = [each.derivation if type(each) is Seed else operator.index(each) for each in items]
    while name[-1] == 0:  # NumPy pads a short seed with zeros
        name.pop()
    return first if len(name) == 1 else first.child(tuple(name))


class ListingSeedSequence:
    """A stand-in for a `SeedSequence` whose entropy is a `Seed`."""

    def __init__(self, entropy: Seed) -> None:
        self.entropy, self._children = entropy, 0

    def spawn(self, n_children: int) -> list["ListingSeedSequence"]:
        first, self._children = self._children, self._children + n_children
        seeds = (self.entropy.child(("spawn", i)) for i in range(first, self._children))
        return [ListingSeedSequence(self._new(each)) for each in seeds]

    def _new(self, child: Seed) -> Seed:
        """Return a child's seed. A sequence that was kept has new children in every call."""
        return child if child.uses is not None else new_seed(child._chance)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        words = np.zeros(n_words, object)
        for i in range(n_words):
            words[i] = self.entropy.child(("word", i), np.dtype(dtype).type)
        return words


class HeldSeedSequence:
    """A stand-in for a `SeedSequence` from before the capture, whose children are always new."""

    def __init__(self, real: Any, old: ListingSeedSequence) -> None:
        self.real, self.spawn = real, old.spawn

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


class ListingBits:
    """A stand-in for a bit generator that has been given a `Seed`, or none."""

    def __init__(self, algorithm: str, seed: Seed) -> None:
        self.algorithm, self.seed = algorithm, seed
        self.generators: dict[type, Any] = {}  # by kind; they take turns at its numbers

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Refusal(f"uses the {name} of a bare {self.algorithm}. Draw from a Generator.")


class Seedable:
    """A listing generator's hold on its `Chance`, which can tell when it is next drawn from.

    Attributes:
        twins: the generators that have been given the latest seed that this one was, itself too.
        label: that seed's stream, and its place among those.
    """

    twins: "list[Seedable] | tuple[()]" = ()
    label: Hashable = None

    def __init__(self, chance: Chance) -> None:
        self._chance = chance
        self._notices: dict[Hashable, Callable[[], None]] = {}

    @cached_property
    def chance(self) -> Chance:
        for notice in self._notices.values():
            notice()
        self._notices = {}
        return self._chance

    @property
    def may_repeat(self) -> bool:
        """Whether another generator may give the same numbers."""
        return len(self.twins) > 1 or self.label == _OLD

    def tell_of_next_draw(self, label: Hashable, notice: Callable[[], None]) -> None:
        """Have `notice` called before the next draw."""
        self.label, self._notices[label] = label, notice
        vars(self).pop("chance", None)


class Streams:
    """The record of which generators are drawn from, among those that were given one seed."""

    def __init__(self) -> None:
        self._drawn: dict[Stream, int] = {}  # the place of that generator among its twins

    def give(self, seed: Seed, generator: Seedable, algorithm: str) -> None:
        """Note that `generator` has been given `seed`."""
        if seed.uses is None:
            generator.tell_of_next_draw(_OLD, _refuse_repeats)
            return
        stream = Stream(algorithm, seed.derivation)
        twins = seed.uses.setdefault(stream, [])
        if twins and twins[-1] is generator and "chance" not in vars(generator):
            return  # it is seeded again before any draw
        place, generator.twins = len(twins), twins
        twins.append(generator)
        generator.tell_of_next_draw((stream, place), partial(self._note_draw, stream, place))

    def _note_draw(self, stream: Stream, place: int) -> None:
        if self._drawn.setdefault(stream, place) != place:
            _refuse_repeats()


def _refuse_repeats() -> NoReturn:
    raise Refusal(
        "uses one seed twice, or one from an earlier call, so its generators may repeat each "
        "other's numbers. Draw a new seed for each generator, or use self.np_random for all."
    )
