"""Finding the values of a pinned draw at which a call goes some way, however few they are.

Quadrature sees only its nodes. But each run says how it has tested formulas in its draws. For each
test, and each answer, the draws that would pass the earlier tests and then give that answer form a
region. Boxes of draws that interval arithmetic rules out are dropped, and the rest are halved. Each
stretch of the pinned draw that is left must then have a node.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .forms import Form, Ledger, Variable
from .intervals import bounds

MOST_DRAWS, MOST_BOXES, HALVINGS = 6, 1024, 64
THINNEST = 1e-12  # in normal scores; less is where two regions only touch
PEAK = 1e-300  # so near to 0, a form is where the reward turns
OFF_CENTRE = 0.4472  # since a later test's threshold may well lie at the centre
KEPT = 4096  # regions


class Stretch(NamedTuple):
    """Some normal scores of a pinned draw, and one of them to try."""

    low: float
    high: float
    typical: float


class _Condition(NamedTuple):
    """That a form lies between two numbers."""

    form: Form
    low: float
    high: float


def _meets(conditions: Sequence[_Condition], draws: list[Variable], boxes: Array) -> Array:
    """Return, for each box, whether the conditions may all hold in it, and whether they must."""
    found = np.ones((2, boxes.shape[2]), bool)
    for form, low, high in conditions:
        least, most = bounds(form, lambda each: tuple(boxes[:, draws.index(each)]))
        found &= (most > low) & (least < high), (least > low) & (most < high)
    return found


def _split(boxes: Array, parts: int) -> Array:
    """Cut each side of each box into parts, which grow towards a heavy tail."""
    lows, highs = boxes
    cuts = np.sinh(np.linspace(np.arcsinh(lows), np.arcsinh(highs), parts + 1)).clip(lows, highs)
    cuts[0], cuts[-1], sides = lows, highs, np.arange(len(lows))
    corners = np.array(list(product(range(parts), repeat=len(sides))))
    ends = np.array([cuts[corners, sides], cuts[corners + 1, sides]])
    return ends.transpose(0, 2, 1, 3).reshape(2, len(sides), -1)


def _connected(boxes: Array) -> list[Array]:
    """Return the boxes in groups, between which there is a gap in the first draw."""
    boxes = boxes[..., boxes[0, 0].argsort()]
    is_new = boxes[0, 0, 1:] > np.maximum.accumulate(boxes[1, 0])[:-1]
    return np.split(boxes, np.flatnonzero(is_new) + 1, axis=2) if boxes.size else []


def _stretches(conditions: Sequence[_Condition], draws: list[Variable]) -> list[Stretch]:
    """Return the stretches of the first draw in which the conditions can hold."""

    def hits(group: Array) -> Array:
        """Return the first draw at each centre of a box that lies in the region."""
        centres = group.mean(0)
        return np.sort(centres[0, _meets(conditions, draws, np.array([centres, centres]))[1]])

    boxes, groups = np.array([each.likely_ends() for each in draws]).T[..., None], list[Array]()
    halvings = 4 if len(draws) == 1 else 1
    for _ in range(HALVINGS // halvings):
        may, must = _meets(conditions, draws, boxes)
        boxes = np.concatenate([boxes[..., must], _split(boxes[..., may & ~must], 2**halvings)], 2)
        if boxes.shape[2] > MOST_BOXES:  # then only regions that are yet to be hit go on
            left = _connected(boxes[..., _meets(conditions, draws, boxes)[0]])
            goes_on = [each.shape[2] <= MOST_BOXES and not hits(each).size for each in left]
            groups += [each for each, on in zip(left, goes_on, strict=True) if not on]
            left = [each for each, on in zip(left, goes_on, strict=True) if on]
            boxes = np.concatenate([boxes[..., :0], *left], 2)
        if not (may & ~must).any() or boxes.shape[2] > 16 * MOST_BOXES:
            break
    found = []
    for group in groups + _connected(boxes[..., _meets(conditions, draws, boxes)[0]]):
        inside, low, high = hits(group), group[0, 0].min(), group[1, 0].max()
        ends = inside[[0, -1]] if inside.size and inside[0] < inside[-1] else (low, high)
        low, high = map(draws[0].score_of, ends)
        if conditions[-1].high == PEAK:
            low, high = low - THINNEST, high + THINNEST
        if high - low > THINNEST:
            typical = draws[0].score_of(ends[0] + OFF_CENTRE * (ends[1] - ends[0]))
            found.append(Stretch(low, high, min(max(typical, low), high)))
    return found


_known: dict[Hashable, list[Stretch]] = {}


def _in_region(conditions: list[_Condition], pinned: Variable) -> list[Stretch]:
    """Return `_stretches` for the last condition, and those that share draws with it."""
    draws, kept = set(conditions[-1].form.variables()), list[_Condition]()
    while len(kept) < len(kept := [c for c in conditions if draws & {*c.form.variables()}]):
        draws.update(*(each.form.variables() for each in kept))
    if pinned not in draws or len(draws) > MOST_DRAWS:
        return []
    numbers = {pinned: 0}
    key = tuple((form.key(numbers), low, high) for form, low, high in kept)
    if key not in _known:
        if len(_known) >= KEPT:
            _known.clear()
        _known[key] = _stretches(kept, list(numbers))
    return _known[key]


class Regions:
    """The stretches of the call's `number`th pinned draw, as far as its runs have shown them."""

    def __init__(self, number: int) -> None:
        self._number, self._stretches = number, set[Stretch]()
        self._first_scores: dict[Hashable, float | None] = {}  # None once it is looked into
        self._nudged: set[float] = set()

    def note(self, ledger: Ledger, score: float) -> None:
        """Look into the tests of a run in which the draw had this score.

        That waits for a second score with the same tests. Those that hold a number worked out from
        the draw's very value are new each time, and say nothing of other values.
        """
        if len(ledger.pinned) <= self._number or not ledger.tests:
            return
        pinned, free = ledger.pinned[self._number], dict[Variable, Variable]()

        def before_tests(draw: Variable) -> Form:
            if draw in ledger.pinned[: self._number]:
                return Form(draw.typical())
            if draw not in free:
                free[draw] = Variable(draw.chance, draw.law, 0.0)
            return Form(0.0, {free[draw]: 1.0})

        before_tests(pinned)
        free[pinned].low, free[pinned].high = pinned.low, pinned.high
        tests = [(form.current().mapped(before_tests), cuts) for form, cuts in ledger.tests]
        numbers = {free[pinned]: 0}
        passed: list[_Condition] = []
        key: tuple[Hashable, ...] = ()
        for form, cuts in (each for each in tests if each[0].terms):
            key += ((form.key(numbers), cuts),)
            if self._first_scores.setdefault(key, score) not in (score, None):
                self._first_scores[key] = None
                for low, high in pairwise(cuts or (-PEAK, PEAK)):
                    answer = [*passed, _Condition(form, low, high)]
                    self._stretches.update(_in_region(answer, free[pinned]) if low < high else ())
            passed += [_Condition(form, *cuts[1:3])] if cuts else []

    def nudged(self) -> list[float]:
        """Return a score just beside each one that is so far alone in its tests."""
        alone = {each for each in self._first_scores.values() if each is not None} - self._nudged
        beside = {each + THINNEST / 4 for each in alone}
        self._nudged |= alone | beside
        return sorted(beside)

    def unseen(self, scores: Sequence[float], reach: float) -> Iterator[float]:
        """Yield a score, within ±`reach`, for each stretch that holds none of these."""
        nodes = np.sort([*scores, math.inf])
        for low, high, typical in sorted(self._stretches):
            if nodes[nodes.searchsorted(low)] > high and abs(typical) < reach:
                nodes = np.insert(nodes, nodes.searchsorted(typical), typical)
                yield typical
