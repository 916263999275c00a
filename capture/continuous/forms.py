"""Numbers that depend on continuous draws, as formulas in those draws.

A draw is a `Variable`, of which only an interval is known. A `Form` is shift + Σ weight · atom,
where an atom is a variable, or a function that is `Applied` to other forms.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..chance.paths import Chance
from ..chance.signals import Refusal
from .laws import NORMAL, UNIFORM, Law

Result = TypeVar("Result")
ROUNDED_ONE = 1 - 2.0**-43  # above this, a threshold is a cumulative sum that fell short of 1
NARROWEST = 4e-13  # nearer to a threshold than this, rounding may carry a float across it
SLIVER = 1e-15  # thresholds that differ by this share of their size are one, apart from rounding
CANCELLED = 1e-14  # a sum of weights that is this share of their sizes is 0, apart from rounding
IMPOSSIBLE = 1e-280  # a part with less chance than this is too near to underflow to be kept
FAR = 8.76  # the normal score beyond which the chance is `NEGLIGIBLE`


def not_finite(where: str) -> Refusal:
    """Return the refusal of a continuous number that is kept or shown."""
    return Refusal(
        f"draws a continuous number, {where}, so it has infinitely many states. Such a number may "
        "be paid as a reward; round it or compare it before it goes anywhere else."
    )


class ScoreNeeded(Refusal):
    """The signal that the very value of a draw is needed, so that the call must be integrated."""


@dataclass(slots=True)
class Ledger:
    """What the draws of one run have in common.

    Attributes:
        pinned: those that have been given a value.
        tests: while the call is integrated, each form that it has tested, with the two nearest
            thresholds on either side. With none, the reward may have a peak where it is 0.
        paid: the reward, if that depends on them.
        has_float: whether the environment holds a true float made of them, whose tests go unseen.
    """

    pinned: tuple["Variable", ...] = ()
    tests: tuple[tuple["Form", tuple[float, ...]], ...] = ()
    paid: "Form | None" = None
    has_float: bool = False


def ledger_of(chance: Chance) -> Ledger:
    """Return that of the latest run."""
    return next((each.ledger for each in chance.uniforms if type(each) is Variable), Ledger())


class Parts(NamedTuple):
    """The parts into which an interval is cut, their chances, and that of what is left out."""

    ends: list[tuple[float, float]]
    probs: tuple[float, ...]
    lost: float


@lru_cache(256)
def _parts(
    law: Law,
    whole: tuple[float, float],
    cuts: tuple[float, ...],
    within: tuple[float, float] | None,
) -> Parts:
    """Return `Variable.parts`, which every run through one comparison asks for again."""
    low, high = within or whole
    ends = [low]
    for cut in sorted([cut for cut in cuts if low < cut < high]):
        if min(cut - ends[-1], high - cut) > SLIVER * abs(cut):
            if law is UNIFORM and low < ROUNDED_ONE < cut:
                high = cut
                break
            ends.append(cut)
    if len(ends) > 1 or (low, high) != whole:
        ends.append(high)
        below, *masses, above = law.masses((whole[0], *ends, whole[1]))
        if kept := [i for i, mass in enumerate(masses) if mass > IMPOSSIBLE]:
            total = sum(masses)
            lost = (below + above) / (below + total + above) + law.error * len(ends)
            probs = tuple([masses[i] / total for i in kept])
            return Parts([(ends[i], ends[i + 1]) for i in kept], probs, lost)
    return Parts([whole], (1.0,), 0.0)


class Variable:
    """A draw from `law` that is known to lie between `low` and `high`.

    Attributes:
        equals: the sum of other normal draws that it has been replaced with, if any.
        value: its very value, once it is pinned. It stays in formulas, to show how they test it.
        blur: how far rounding may move it.
    """

    __slots__ = ("_score", "blur", "chance", "equals", "high", "law", "ledger", "low", "value")

    def __init__(self, chance: Chance, law: Law, score: float | None = None) -> None:
        self.chance, self.law, (self.low, self.high) = chance, law, law.support
        self.equals: Form | None = None
        self.value: float | None = None
        self.ledger, self.blur = ledger_of(chance), NARROWEST
        self._score = score
        if score is None:  # it is a new draw, and not a sum of old ones
            chance.uniforms.append(self)

    @property
    def score(self) -> float:
        """The normal score of its typical value: off the centre, and unlike those of other draws.

        It is not kept, since paths that have made different numbers of draws may yet meet.
        """
        if self._score is not None:
            return self._score
        drawn = self.chance.uniforms
        number = len(drawn) - 1 if drawn[-1] is self else drawn.index(self)
        return (number * 0.618 + 0.7) % 1 * 0.5 - 0.25

    @property
    def is_whole_normal(self) -> bool:
        """Whether it is a normal draw of which nothing is known yet."""
        return self.law is NORMAL and (self.low, self.high, self.value) == (*NORMAL.support, None)

    def typical(self) -> float:
        """Return a value from the middle of its interval."""
        if self.value is not None:
            return self.value
        if self.equals is not None:
            return self.equals.typical()
        law = UNIFORM if self.high - self.low <= 1 else self.law  # which costs far less
        return law.quantile(self.low, self.high, self.score)

    def middle(self) -> float | None:
        """Return a float that is on the same side of every threshold; None if there is no room."""
        value = self.typical()
        if self.equals is not None:
            fits = all(each.middle() is not None for each in self.equals.variables())
            return value if fits else None
        fits = self.low + self.blur < value < self.high - self.blur
        return value if fits or self.value is not None else None

    def score_of(self, x: float) -> float:
        """Return the normal score that a value in its interval has."""
        from scipy.special import ndtri

        below, above = self.law.masses((self.low, float(x), self.high))
        return float(ndtri(min(below, above) / (below + above))) * (1 if below < above else -1)

    def inner_ends(self) -> tuple[float, float]:
        """Return finite numbers just inside its interval."""
        low, high = max(self.low, -1e300), min(self.high, 1e300)
        return low + abs(low) * SLIVER + 1e-300, high - abs(high) * SLIVER - 1e-300

    def likely_ends(self, reach: float = FAR) -> tuple[float, float]:
        """Return its quantiles at the normal scores ±`reach`, or as far as they can be found."""

        def end(sign: int, limit: float) -> float:
            for score in (reach, min(reach, 7.9), min(reach, 7.0)):
                if math.isfinite(x := self.law.quantile(self.low, self.high, sign * score)):
                    return sign * min(sign * x, sign * limit)
            return limit

        low, high = self.inner_ends()
        return end(-1, low), end(1, high)

    def parts(self, cuts: Iterable[float], within: tuple[float, float] | None = None) -> Parts:
        """Return the parts of its interval between these cuts. What is not `within` is lost."""
        return _parts(self.law, (self.low, self.high), tuple(cuts), within)

    def narrow_to(self, parts: Parts) -> None:
        """Settle in which of these parts it lies."""
        self.low, self.high = parts.ends[self.chance.split(parts.probs, parts.lost)]

    def pin(self) -> None:
        """Give it the value that has the call's next score."""
        chance, count = self.chance, len(self.ledger.pinned)
        self.ledger.pinned += (self,)
        if count < len(chance.scores):
            score = chance.scores[count]
        elif chance.rng is not None:
            score = chance.rng.normalvariate(0, 1)
        else:
            raise ScoreNeeded(
                "uses the very value of a continuous draw, where only its being compared or "
                "rounded can be followed."
            )
        low, high = self.likely_ends()
        value = self.law.quantile(self.low, self.high, score)
        self.value = min(max(value, low), high) if value == value else low if score < 0 else high


class Applied:
    """A function of some forms. It takes numbers and arrays alike."""

    __slots__ = ("arguments", "equals", "function")

    def __init__(self, function: Callable[..., Any], *arguments: "Form") -> None:
        self.function, self.arguments = function, arguments
        self.equals: Form | None = None


Atom: TypeAlias = Variable | Applied
_NO_TERMS: dict[Atom, float] = {}


class Form:
    """The number shift + Σ weight · atom. It is never changed."""

    __slots__ = ("shift", "terms")

    def __init__(self, shift: float, terms: dict[Atom, float] = _NO_TERMS) -> None:
        self.shift, self.terms = shift, terms

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: "Form") -> "Form":
        """Return the form of a function of these forms."""
        return cls(0.0, {Applied(function, *arguments): 1.0})

    def plus(self, other: "Form", times: float = 1.0) -> "Form":
        """Return self + `times` · other."""
        shift = self.shift + times * other.shift
        if not other.terms:
            return Form(shift, self.terms)
        return _sum(shift, [(self, 1.0), (other, times)])

    def times(self, factor: float) -> "Form":
        """Return it multiplied by a number."""
        terms = {atom: weight * factor for atom, weight in self.terms.items() if weight * factor}
        return Form(self.shift * factor, terms)

    def current(self) -> "Form":
        """Return it without the atoms that have been replaced."""
        for atom in self.terms:
            if type(atom) is Applied and atom.equals is None:
                atom.arguments = tuple([each.current() for each in atom.arguments])
                if not any(each.terms for each in atom.arguments):
                    atom.equals = Form(float(atom.function(*(a.shift for a in atom.arguments))))
        if all(atom.equals is None for atom in self.terms):
            return self
        parts = [
            (Form(0.0, {atom: 1.0}) if atom.equals is None else atom.equals.current(), weight)
            for atom, weight in self.terms.items()
        ]
        return _sum(self.shift + sum(form.shift * weight for form, weight in parts), parts)

    def mapped(self, new: Callable[[Variable], "Form"]) -> "Form":
        """Return a copy with a form in place of each draw."""
        parts = []
        for atom, weight in self.terms.items():
            if isinstance(atom, Variable):
                parts.append((new(atom), weight))
                continue
            function, given = atom.function, [each.mapped(new) for each in atom.arguments]
            if not any(each.terms for each in given):
                parts.append((Form(float(function(*(each.shift for each in given)))), weight))
            elif function is np.multiply and not all(each.terms for each in given):
                number, other = sorted(given, key=lambda each: bool(each.terms))
                parts.append((other.times(number.shift), weight))
            else:
                parts.append((Form.of(function, *given), weight))
        return _sum(self.shift + sum(form.shift * weight for form, weight in parts), parts)

    @property
    def has_pins(self) -> bool:
        """Whether it depends on a draw that is pinned."""
        return any(each.value is not None for each in self.variables())

    def given_pins(self) -> "Form":
        """Return `current`, with its value in place of each draw that is pinned."""
        if not (form := self.current()).has_pins:
            return form
        return form.mapped(lambda x: Form(0.0, {x: 1.0}) if x.value is None else Form(x.value))

    def variables(self) -> list[Variable]:
        """Return the draws on which it depends, in the order of its terms."""
        found: list[Variable] = []
        for atom in self.terms:
            if isinstance(atom, Variable):
                found.append(atom)
            else:
                found += [each for form in atom.arguments for each in form.variables()]
        return list(dict.fromkeys(found))

    def at(self, value_of: Callable[[Variable], Any]) -> Any:
        """Return its value, or an array of them, where each draw is as `value_of` says."""
        total = self.shift
        for atom, weight in self.terms.items():
            if isinstance(atom, Variable):
                total = total + weight * value_of(atom)
            else:
                total = total + weight * atom.function(*(a.at(value_of) for a in atom.arguments))
        return total

    def typical(self) -> float:
        """Return its value where each draw has its typical one."""
        return float(self.at(Variable.typical))

    def key(self, numbers: dict[Variable, int] | None = None) -> Hashable:
        """Return what is equal for the same formula in draws with the same distributions."""
        numbers = {} if numbers is None else numbers
        return self.shift, tuple(
            (weight, numbers.setdefault(atom, len(numbers)), atom.law, atom.low, atom.high)
            if isinstance(atom, Variable)
            else (weight, atom.function, *(each.key(numbers) for each in atom.arguments))
            for atom, weight in self.terms.items()
        )


def _sum(shift: float, parts: Iterable[tuple[Form, float]]) -> Form:
    """Return `shift` plus the terms of these forms, each times a number."""
    weights: dict[Atom, float] = {}
    sizes: dict[Atom, float] = {}
    for form, times in parts:
        for atom, weight in form.terms.items():
            weights[atom] = weights.get(atom, 0.0) + times * weight
            sizes[atom] = sizes.get(atom, 0.0) + abs(times * weight)
    return Form(shift, {a: w for a, w in weights.items() if abs(w) > CANCELLED * sizes[a]})


def cached_by_formula(function: Callable[..., Result], most: int = 4096) -> Callable[..., Result]:
    """Cache a function of a form and other arguments, for which equal formulas are the same."""
    results: dict[Hashable, Result] = {}

    @wraps(function)
    def cached(form: Form, *others: Hashable) -> Result:
        if (key := (form.key(), others)) not in results:
            if len(results) >= most:
                results.clear()
            results[key] = function(form, *others)
        return results[key]

    return cached
