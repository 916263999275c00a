"""Adaptive quadrature of E[f(T)], for T standard normal.

Any continuous draw is an increasing function of such a T, its *score*, so this gives the mean of a
function of any draw, with the tails spread out. The line is cut into panels, each with a rule of
Clenshaw and Curtis. A rule has nodes on its panel's ends, so no jump can hide between two panels.
A panel's error is taken from the last Chebyshev coefficients of the integrand. The worst panel is
cut in two, at a jump if it has one.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from ...core.arrays import Array

DEGREE = 16
MAX_CUTS = 400
JUMP_WIDTH = 1e-14
ROUNDING = 1e-6  # an error of this share of f, which no cut lessens, is the rounding of a float32

# From n scores to the values there, of shape (n, k, m). Errors are summed over the k.
Integrand: TypeAlias = Callable[[Array], Array]

_NODES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, DEGREE + 1))
_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))
_WEIGHTS = np.array([0 if k % 2 else 2 / (1 - k * k) for k in range(DEGREE + 1)]) @ _COEFFICIENTS


class Rule(NamedTuple):
    """Scores and weights, by which E[f(T)] is Σ weight · f(score), to within `error`."""

    scores: Array
    weights: Array
    error: Array  # (m,)


class _Panel(NamedTuple):
    rule: Rule
    size: Array  # (m,) its part of E|f|
    steepest: int  # f changes most between this node and the next


def chance_above(score: float) -> float:
    """Return P(T > score)."""
    return math.erfc(score / math.sqrt(2)) / 2


def _panel(f: Integrand, low: float, high: float) -> _Panel:
    scores = (low + high) / 2 + (high - low) / 2 * _NODES
    scores[0], scores[-1] = low, high
    values, density = f(scores), np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)
    near, far = sorted((abs(low), abs(high)))
    weights = _WEIGHTS * density
    weights *= (chance_above(near) - chance_above(far)) / weights.sum()
    varying = (values - values[DEGREE // 2]).reshape(DEGREE + 1, -1) * density[:, None]
    last = np.abs(_COEFFICIENTS[-4:] @ varying).reshape(-1, values.shape[2]).sum(axis=0)
    steepest = int(np.abs(np.diff(values, axis=0)).sum(axis=(1, 2)).argmax())
    size = weights @ np.abs(values).sum(axis=1)
    return _Panel(Rule(scores, weights, last * (high - low)), size, steepest)


def _jump(f: Integrand, low: float, high: float) -> tuple[float, float] | None:
    """Return scores on either side of a jump between these two; None if f is only steep there."""
    least = np.abs(np.diff(f(np.array([low, high])), axis=0)).sum() / 3
    while high - low > JUMP_WIDTH * max(1, abs(low)):
        middle = (low + high) / 2
        left, right = np.abs(np.diff(f(np.array([low, middle, high])), axis=0)).sum(axis=(1, 2))
        if max(left, right) <= least:
            return None
        low, high = (low, middle) if left > right else (middle, high)
    return low, high


def integrate(f: Integrand, edges: Sequence[float], tolerance: float = 1e-13) -> Rule:
    """Return a rule for f, from panels between these edges. 0 is one of them.

    It aims for an error of `tolerance` times E|f|.
    """
    first = [_panel(f, low, high) for low, high in pairwise(edges)]
    size = np.maximum(sum(each.size for each in first), 1e-300)
    done: list[Rule] = []
    waiting: list[tuple[float, float, _Panel]] = []
    skipped = np.zeros_like(size)

    def keep(panel: _Panel) -> None:
        badness = float((panel.rule.error / size).max())
        heapq.heappush(waiting, (-badness, panel.rule.scores[0], panel))

    for panel in first:
        keep(panel)
    for _ in range(MAX_CUTS):
        if -sum(each[0] for each in waiting) <= tolerance:
            break
        panel = heapq.heappop(waiting)[2]
        scores, _, error = panel.rule
        low, high, middle = scores[0], scores[-1], scores[DEGREE // 2]
        left, right = _jump(f, *scores[panel.steepest :][:2]) or (middle, middle)
        if left < right:
            gap = (right - left) * math.exp(-(left**2) / 2)
            skipped += gap * np.abs(f(np.array([left, right]))).sum(axis=(0, 1))
        ends = [(a, b) for a, b in ((low, left), (right, high)) if b - a > JUMP_WIDTH / 2]
        halves = [_panel(f, *each) for each in ends]
        is_stuck = (sum(each.rule.error for each in halves) >= error / 2).all()
        if left == right and is_stuck and (error <= ROUNDING * panel.size).all():
            done += [each.rule for each in halves]
        else:
            for each in halves:
                keep(each)
    rules = sorted([*done, *(each[2].rule for each in waiting)], key=lambda rule: rule.scores[0])
    all_scores, all_weights, errors = zip(*rules, strict=True)
    return Rule(np.concatenate(all_scores), np.concatenate(all_weights), skipped + sum(errors))


def surprises(f: Integrand, rule: Rule, scores: Array) -> list[float]:
    """Return those of these scores, one to a panel, at which f is not what the rule takes it for.

    That is where it differs from the polynomial through its panel's nodes by far more than the
    polynomial's last coefficients allow.
    """
    found = []
    for nodes in rule.scores.reshape(-1, DEGREE + 1):
        if not (inside := scores[(nodes[0] < scores) & (scores < nodes[-1])]).size:
            continue
        every = np.r_[nodes, inside]
        values = f(every).reshape(len(every), -1)
        varying = (values - values[DEGREE // 2]) * np.exp(-(every**2) / 2)[:, None]
        coefficients = _COEFFICIENTS @ varying[: DEGREE + 1]
        places = (2 * inside - nodes[0] - nodes[-1]) / (nodes[-1] - nodes[0])
        gaps = np.abs(chebyshev.chebvander(places, DEGREE) @ coefficients - varying[DEGREE + 1 :])
        allowed = 10 * np.abs(coefficients[-4:]).sum(axis=0) + ROUNDING * np.abs(values).max(axis=0)
        if (excess := (gaps - allowed).max(axis=1)).max() > 0:
            found.append(float(inside[excess.argmax()]))
    return found
