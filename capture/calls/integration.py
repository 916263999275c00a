"""Integrating a call over a continuous draw whose very value it uses.

Code that needs a true float pins the draw to the value that has some normal score. For each score
the call then has a finite distribution, and its own distribution is the integral of those. Each way
in which the call tests the draw's placeholder gets a node. What it does with the true float is
covered only by evidence: a *sweep* tries scores of equal chance between the nodes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core.arrays import Array
from ...games.noise import NoisyReward, Shape
from ..chance.paths import Chance, Path
from ..chance.signals import Refusal
from ..continuous.casts import make_room
from ..continuous.forms import ScoreNeeded, ledger_of, not_finite
from ..continuous.means import DIVERGES, POINTS, TAIL, no_mean, scattered
from ..continuous.quadrature import Rule, chance_above, integrate, surprises
from ..continuous.regions import OFF_CENTRE, Regions
from ..fields.counters import ValueNeeded

REACH = 8.5  # in normal scores
# By the number of draws that are pinned, the edges of the first panels and the tolerance.
RULES = {1: ((1, 2, 3, 4, 5, 6.5, REACH), 1e-11), 2: ((1.5, 3, 5, REACH), 1e-8)}
PROBES, NUDGE = (-0.83, 0.21, 1.17), 1e-4
MAX_LISTINGS, MAX_EDGES = 100_000, 1_000  # of one call, and of one integral
FIRST_SWEEP, LEAST_SWEEP = 4096, 256  # scores
ROUGHEST = 1e-5  # a relative error beyond this is refused

Scores = tuple[float, ...]
AfterRun = Callable[[Any], None]


class Distribution(Protocol):
    """The outcomes of a call: the chance of each, a path to each, and the chance left out."""

    @property
    def probs(self) -> dict[Any, float]: ...
    @property
    def paths(self) -> dict[Any, Path]: ...
    @property
    def lost(self) -> float: ...


class ScoredPath(tuple[int, ...]):
    """A path that holds where the pinned draws have these `scores`."""

    scores: Scores


class Sweeps:
    """The scores of each call's sweep. They halve from call to call, until one finds something."""

    def __init__(self) -> None:
        self._count, self.have_found = 2 * FIRST_SWEEP, False

    def next_scores(self) -> Array:
        """Return those of the next call."""
        from scipy.special import ndtri

        self._count = max(self._count // (1 if self.have_found else 2), LEAST_SWEEP)
        return ndtri((np.arange(self._count) + OFF_CENTRE) / self._count)


class _Found(NamedTuple):
    probs: dict[Any, float]
    paths: dict[Any, Path]
    lost: float
    depth: int  # the draws that were integrated over


class _Sample(NamedTuple):
    score: float
    weight: float  # of the node, times `prob`
    prob: float
    reward: float


def _too_entangled() -> Refusal:
    return Refusal(
        "needs the very values of continuous draws in too many ways for its outcomes to be "
        "integrated. Round each draw before it is mixed with others, or pay it through arithmetic "
        "alone. For an array, write a = a + noise and not a += noise."
    )


def _reaches_state() -> Refusal:
    return not_finite("which reaches its state or its observation")


class Integration:
    """The distribution of one call.

    Args:
        chance: is given the scores.
        list_outcomes: lists the call for those scores. It is given a function to call with each
            branch's outcome, straight after its run.
        confirm: holds such an outcome to a concrete replay.
        sweeps: those of the whole search.
    """

    def __init__(
        self,
        chance: Chance,
        list_outcomes: Callable[[AfterRun], Distribution],
        confirm: AfterRun,
        sweeps: Sweeps,
    ) -> None:
        self._chance, self._list, self._confirm, self._listings = chance, list_outcomes, confirm, 0
        self._regions: list[Regions] = []  # of each draw that is being integrated over
        self._sweeps, self._has_float = sweeps, False
        try:
            self.probs, self.paths, self.lost, _ = self._over_next((), True)
        finally:
            chance.scores = ()

    def _given(self, scores: Scores, confirms: bool) -> _Found:
        self._listings += 1
        if self._listings > MAX_LISTINGS:
            raise _too_entangled()
        self._chance.scores = scores

        def after_run(outcome: object) -> None:
            self._has_float |= (ledger := ledger_of(self._chance)).has_float
            for regions, score in zip(self._regions, scores, strict=False):
                regions.note(ledger, score)
            if confirms:
                self._confirm(outcome)

        try:
            listed = self._list(after_run)
        except ScoreNeeded:
            return self._over_next(scores, confirms)
        if not all(isinstance(reward, float) for _, reward in listed.probs):
            raise ValueNeeded
        paths = {end: ScoredPath(path) for end, path in listed.paths.items()}
        for path in paths.values():
            path.scores = scores
        return _Found(listed.probs, {**paths}, listed.lost, 0)

    def _over_next(self, scores: Scores, confirms: bool) -> _Found:
        """Return the distribution given these scores, by integrating over one more."""
        make_room(self._chance.shadowed or {})  # the draw may only have been written into an array
        if len(scores) == len(RULES):
            raise _too_entangled()
        self._regions[len(scores) :] = [regions := Regions(len(scores))]
        at = cache(lambda score: self._given((*scores, score), confirms and score in PROBES))

        def nodes(score: float) -> set[int]:
            return {node for (node, _), prob in at(score).probs.items() if prob > 1e-12}

        if confirms and sum(nodes(each) != nodes(each + NUDGE) for each in PROBES) > 1:
            raise _reaches_state()
        depth = 1 + at(PROBES[0]).depth
        above, tolerance = RULES[len(scores) + depth]
        edges = sorted([0, *above, *(-each for each in above)])
        sizes = [
            chance_above(abs(edge)) * sum(p * abs(r) for (_, r), p in at(edge).probs.items())
            for edge in edges
        ]
        if (tail := TAIL * (sizes[0] + sizes[-1])) > max(sum(sizes), 1e-6):  # it is plain at once
            raise no_mean()

        def integrand(many: Array) -> Array:
            return _moments([at(score) for score in many.tolist()])

        rule = integrate(integrand, edges, tolerance)
        is_swept = self._has_float and len(scores) + depth == 1
        sweep = self._sweeps.next_scores() if is_swept else np.zeros(0)
        while True:
            if not (added := _missed_scores(regions, rule, at, MAX_EDGES - len(edges))):
                if not (added := surprises(integrand, rule, sweep)):
                    break
                self._sweeps.have_found = True
            edges = sorted([*edges, *added])
            rule = integrate(integrand, edges, tolerance)
        return _mixture(rule, [at(score) for score in rule.scores.tolist()], tail, depth)


def _missed_scores(
    regions: Regions, rule: Rule, list_at: Callable[[float], object], most: int
) -> list[float]:
    """Return a score for each way through the call's tests that no node of the rule takes."""
    missed: list[float] = []
    while True:
        for score in regions.nudged():
            list_at(score)
        missed += (new := list(regions.unseen([*rule.scores, *missed], REACH)))
        if len(missed) > most:
            raise _too_entangled()
        if not new:
            return missed
        for score in new:  # which may show more tests
            list_at(score)


def _moments(found: list[_Found]) -> Array:
    """Return, for each distribution and each next node, its chance p and p times the reward."""
    nodes = dict.fromkeys(node for each in found for node, _ in each.probs)
    column = {node: i for i, node in enumerate(nodes)}
    moments = np.zeros((len(found), len(column), 2))
    for row, each in zip(moments, found, strict=True):
        for (node, reward), prob in each.probs.items():
            row[column[node]] += prob, prob * reward
    return moments


def _mixture(rule: Rule, found: list[_Found], tail: float, depth: int) -> _Found:
    """Return the distribution that is each of these with its weight in the rule.

    `tail` is the part of the mean reward that may lie beyond its nodes.
    """
    by_node: dict[int, list[_Sample]] = defaultdict(list)
    paths: dict[Any, Path] = {}
    for score, weight, each in zip(rule.scores.tolist(), rule.weights.tolist(), found, strict=True):
        for (node, reward), prob in each.probs.items():
            by_node[node].append(_Sample(score, weight * prob, prob, reward))
        paths |= each.paths
    if sum(each[0].weight for each in by_node.values() if len(each) == 1) > 1e-10:
        raise _reaches_state()
    samples = [sample for each in by_node.values() for sample in each]
    size = sum(each.weight * abs(each.reward) for each in samples)
    missed, error = rule.error.tolist()
    if tail / DIVERGES > size and tail > 1e-15:
        raise no_mean()
    if missed > ROUGHEST or (error / ROUGHEST / 100 > size and error > 1e-15):
        raise _too_entangled()
    noisy = {node: each for node, each in by_node.items() if not _is_finite_set(each)}
    probs: dict[Hashable, float] = defaultdict(float)
    for node in sorted(by_node.keys() - noisy.keys()):
        for sample in by_node[node]:
            probs[node, sample.reward] += sample.weight
    share = sum(sample.weight for each in noisy.values() for sample in each)
    for node, own in noisy.items():
        probs[node, _noisy(own, (error + tail) / share)] = sum(each.weight for each in own)
    lost = float(rule.weights @ [each.lost for each in found]) + 2 * chance_above(REACH) + missed
    if not noisy and size:
        lost += (error + tail) / max(abs(each.reward) for each in samples)
    probs = {end: prob for end, prob in probs.items() if prob > 0}
    return _Found(probs, {end: paths[end] for end in probs if end in paths}, lost, depth)


def _is_finite_set(samples: list[_Sample]) -> bool:
    """Return whether each reward is the same at many scores."""
    counts = Counter(each.reward for each in samples)
    fleeting = sum(each.weight for each in samples if counts[each.reward] <= 4)
    return len(counts) == 1 or fleeting <= 1e-13


def _noisy(samples: list[_Sample], error: float) -> NoisyReward:
    """Return the reward that is each of these with its weight."""
    from scipy.special import ndtr

    scores, weights, probs, means = np.array(samples, np.float64).T
    weights /= weights.sum()
    mean, rewards = math.fsum(weights * means), [each.reward for each in samples]
    error += weights @ [getattr(each, "error", 0.0) for each in rewards]
    at_one_score = Counter(zip(scores.tolist(), rewards, strict=True))
    if {float} == set(map(type, rewards)) and len(at_one_score) == len(set(scores.tolist())):
        levels = np.r_[0, np.cumsum(np.diff(ndtr(scores)) * np.minimum(probs[1:], probs[:-1]))]
        if levels[-1] > 0:
            return NoisyReward.of(Shape.from_curve(levels / levels[-1], means, mean), error)
    terms = max(len(getattr(each, "terms", ())) for each in rewards)
    picks, *levels_by_term = scattered(POINTS, 1 + terms)
    chosen = np.cumsum(weights).searchsorted(picks).clip(max=len(weights) - 1)
    is_plain = np.array([type(each) is float for each in rewards])
    points, shares = [means[is_plain]], [weights[is_plain]]
    for i in np.unique(chosen[~is_plain[chosen]]).tolist():
        reward: Any = rewards[i]
        pairs = zip(reward.terms, levels_by_term, strict=False)
        points.append(reward.shift + sum(s * x.quantile(u[chosen == i]) for (s, x), u in pairs))
        shares.append(np.full(len(points[-1]), 1 / POINTS))
    shape = Shape.from_points(np.concatenate(points), np.concatenate(shares), mean)
    return NoisyReward.of(shape, error)
