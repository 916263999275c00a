"""The mean and the distribution of a reward that depends on continuous draws.

The mean of a sum is the sum of the means, and that of a product of independent factors is their
product. What is left is a function of one draw, whose mean is found by quadrature.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...games.noise import NoisyReward, Shape, standard_normal
from ..chance.signals import Refusal
from .forms import Applied, Atom, Form, Variable, cached_by_formula
from .laws import NORMAL, UNIFORM, Law, quietly
from .narrowing import (
    TURNING,
    direction,
    gather_within,
    monotone,
    narrow,
    roundings,
    settled,
    span_of,
    whole_parts,
)
from .quadrature import chance_above, integrate

EDGES = (0, 1, 2, 3, 4, 5, 6, 7, 7.5, 8, 9, 11, 14, 18, 23, 29, 36)  # normal scores
TAIL = 50  # a tail is taken to hold at most so many times its first value times its chance
_SIGMOIDS = ("tanh", "arctan", "expit", "ndtr", "erf", "erfc")
DIVERGES = 1e-7  # the share of E|reward| in the farthest tail, past which there is no mean
UNDERFLOWING = 1e-200  # an error of no account, whatever share of the mean it is
FINEST = 1_000_000  # values of a rounded reward, past which its bias is bounded and not summed
_QUARTILES = np.array([0.25, 0.75])
POINTS = 2048  # that give the shape of a function of several draws


class Mean(NamedTuple):
    """A mean, and a bound on its error."""

    value: float
    error: float = 0.0


def no_mean() -> Refusal:
    """Return the refusal of a reward that has no finite mean."""
    return Refusal(
        "pays a reward that has no mean, as with Cauchy noise or a division by a draw that may be "
        "0, or one whose tail is too heavy for its mean to be found. Clip the reward."
    )


def _values(form: Form, scores: Array) -> Array:
    """Return a function of one draw, at these normal scores of the draw."""
    with quietly():
        return form.at(lambda each: each.law.quantiles(each.low, each.high, scores))


@cached_by_formula
def _integral(form: Form) -> tuple[Mean, Array, Array]:
    """Return the mean of a function of one draw, with some normal scores and its values there."""
    edges, tail = [0.0], 0.0
    for sign in (-1, 1):
        sizes: list[float] = []
        for score in EDGES[1:]:
            size = abs(_values(form, np.array([sign * score]))[0]) * chance_above(score)
            if not math.isfinite(size):
                break
            edges.append(sign * score)
            sizes.append(size)
            if score >= 9 and size <= 1e-19 * max(sizes):
                break
        tail += TAIL * sizes[-1] if len(sizes) > 5 else math.inf
    if tail == math.inf:
        raise no_mean()
    rule = integrate(lambda scores: _values(form, scores)[:, None, None], sorted(edges))
    values = _values(form, rule.scores)
    size = float(rule.weights @ np.abs(values))
    error = float(rule.error[0]) + tail + size * form.variables()[0].law.error
    if not (tail <= DIVERGES * size and error <= 1e-3 * size) and not error < UNDERFLOWING:
        raise no_mean()
    return Mean(float(rule.weights @ values), error), rule.scores, values


def _alone(atom: Atom) -> Form:
    return Form(0.0, {atom: 1.0})


def _factors(atom: Applied) -> tuple[Form, ...]:
    """Return the two factors of a product or of a small whole power; else none."""
    if atom.function is np.power and (power := atom.arguments[1].shift) in (2, 3, 4):
        base = atom.arguments[0]
        return base, base if power == 2 else Form.of(np.power, base, Form(power - 1))
    return atom.arguments if atom.function is np.multiply else ()


def _product_mean(a: Form, b: Form) -> Mean:
    if set(a.variables()).isdisjoint(b.variables()):
        (x, x_error), (y, y_error) = _mean(a), _mean(b)
        return Mean(x * y, abs(x) * y_error + abs(y) * x_error + x_error * y_error)
    for one, other in (a, b), (b, a):
        if len(one.terms) > 1:
            terms: dict[Atom, float] = {
                Applied(np.multiply, _alone(k), other): w for k, w in one.terms.items()
            }
            return _mean(Form(0.0, terms).plus(other, one.shift))
    return _function_mean(Form.of(np.multiply, a, b))


class _Entangled(Exception):
    """The signal that a function of several draws is to be integrated. It holds their form."""


def _function_mean(form: Form) -> Mean:
    if len(form.variables()) > 1:
        raise _Entangled(form)
    return _integral(form)[0]


def _atom_mean(atom: Atom) -> Mean:
    if isinstance(atom, Applied):
        factors = _factors(atom) if len(_alone(atom).variables()) > 1 else ()
        return _product_mean(*factors) if factors else _function_mean(_alone(atom))
    if atom.law is UNIFORM:
        return Mean((atom.low + atom.high) / 2)
    if (atom.low, atom.high) != atom.law.support or atom.law.mean is None:
        return _function_mean(_alone(atom))
    if not math.isfinite(atom.law.mean):
        raise no_mean()
    return Mean(atom.law.mean, atom.law.error * abs(atom.law.mean))


def _mean(form: Form) -> Mean:
    means = [(weight, _atom_mean(atom)) for atom, weight in form.terms.items()]
    value = math.fsum([form.shift, *(weight * mean.value for weight, mean in means)])
    return Mean(value, sum(abs(weight) * mean.error for weight, mean in means))


@lru_cache(4096)
def _draw_shape(law: Law, low: float, high: float, mean: float) -> Shape:
    from scipy.special import ndtri

    if law is NORMAL and (low, high) == law.support:
        return standard_normal()
    variance = law.variance if (low, high) == law.support else math.nan
    return Shape.from_quantiles(lambda u: law.quantiles(low, high, ndtri(u)), mean, variance)


def scattered(count: int, draws: int) -> Array:
    """Return `count` levels for each of some draws: a Latin hypercube, always the same one."""
    rng = np.random.Generator(np.random.PCG64(0))
    return (
        np.array([rng.permutation(count) for _ in range(draws)]) + rng.random((draws, 1))
    ) / count


@cached_by_formula
def _part(form: Form) -> tuple[Shape, float]:
    """Return the shape of a form whose terms share draws, and the error of its mean."""
    from scipy.special import ndtr, ndtri

    (mean, error), variables = _mean(form), form.variables()
    if len(variables) == 1:
        scores = np.union1d(_integral(form)[1], np.linspace(-6, 6, 769))
        scores = scores[np.abs(scores) < 8.2]
        values = _values(form, scores)
        is_finite = np.isfinite(values)
        return Shape.from_curve(ndtr(scores[is_finite]), values[is_finite], mean), error
    points = dict(zip(variables, ndtri(scattered(POINTS, len(variables))), strict=True))
    values = form.at(lambda each: each.law.quantiles(each.low, each.high, points[each]))
    return Shape.from_points(values, None, mean), error


def _independent_parts(form: Form) -> list[Form]:
    """Return its terms in groups that share no draws."""
    groups: list[tuple[set[Variable], dict[Atom, float]]] = []
    for atom, weight in form.terms.items():
        variables, terms = set(_alone(atom).variables()), {atom: weight}
        for group in [each for each in groups if not variables.isdisjoint(each[0])]:
            groups.remove(group)
            variables, terms = variables | group[0], group[1] | terms
        groups.append((variables, terms))
    return [Form(0.0, terms) for _, terms in groups]


def _noisy(form: Form, error: float) -> NoisyReward:
    shift, terms = form.shift, []
    for part in _independent_parts(form):
        atom, weight = next(iter(part.terms.items()))
        if len(part.terms) > 1 or isinstance(atom, Applied):
            shape, own_error = _part(part.times(1 / weight))
        elif atom.law is UNIFORM:
            shift, weight = shift + weight * atom.low, weight * (atom.high - atom.low)
            shape, own_error = _draw_shape(UNIFORM, 0.0, 1.0, 0.5), 0.0
        else:
            mean, own_error = _atom_mean(atom)
            shape = _draw_shape(atom.law, atom.low, atom.high, mean)
        terms.append((weight, shape))
        error += abs(weight) * own_error
    return NoisyReward(shift, terms, error)


@cached_by_formula
def _rounding_bias(form: Form) -> Mean:
    """Return E[floor(y) - (y - 1/2)], for a monotone form y."""
    atom = next(iter(form.terms))
    is_draw = len(form.terms) == 1 and isinstance(atom, Variable)
    if is_draw and form.variables()[0].is_whole_normal:
        # The bias is under exp(-2π²s²), for a wide spread s
        return Mean(0.0)
    if span_of(form).size > FINEST:
        return Mean(0.0, 0.5)
    parts, (mean, error) = whole_parts(form), _mean(form)
    floors = np.floor(form.at(lambda _: np.mean(parts.ends, axis=1)))
    bias = math.fsum(np.array(parts.probs) * (floors - mean + 0.5))
    return Mean(bias, error + parts.lost * np.abs(floors - mean).max())


def _unrounded(form: Form) -> tuple[Form, float]:
    """Return it with each rounding to many fractions replaced by its bias, and the error."""
    error = 0.0
    for atom in roundings(form):
        inner, per_unit = monotone(atom.arguments[0]), atom.arguments[1].shift
        if per_unit > 1 and inner.terms:
            (bias, own_error), weight = _rounding_bias(inner), form.terms[atom]
            form = form.plus(_alone(atom), -weight)
            form = form.plus(inner.plus(Form(bias - 0.5)), weight / per_unit)
            error += abs(weight) * own_error / per_unit
    return form, error


def _split_where_it_turns(form: Form, is_factor: bool = False) -> None:
    """Split each function of one draw into monotone parts, in which no peak or pole can hide.

    Two sigmoids make a peak too, so one that is a factor is split where it is steepest.
    """
    for atom in form.terms:
        if isinstance(atom, Applied):
            if _factors(atom):
                for each in atom.arguments:
                    _split_where_it_turns(each, True)
            elif len(_alone(atom).variables()) == 1 and direction(_alone(atom)) and is_factor:
                narrow(atom.arguments[0], [0.0] if atom.function.__name__ in _SIGMOIDS else [])


def _note_peaks(form: Form) -> None:
    """Ask for a node wherever a function of a pinned draw turns."""
    for atom in form.terms if form.has_pins else ():
        if isinstance(atom, Applied):
            for each in atom.arguments:
                _note_peaks(each)
            if atom.function in TURNING and (inner := atom.arguments[0]).has_pins:
                inner.variables()[0].ledger.tests += ((inner, ()),)


def reward_of(form: Form, precision: float) -> float:
    """Return a reward as a `NoisyReward`, or as a plain float if it proves to have no noise.

    `precision` is that of its type. Rounding a spread of s to a grid of h moves a mean by about
    h²/s at most.
    """
    if variables := (whole := form.current()).variables():
        variables[0].ledger.paid = whole
    form, error = _unrounded(whole.given_pins())
    form, gathered = settled(form), False
    while form.terms:
        _split_where_it_turns(form)
        try:
            reward = _noisy(form := form.current(), error) if form.current().terms else None
        except _Entangled as entangled:
            tangle = entangled.args[0].current()
            if gathered:
                tangle.variables()[0].pin()
            else:
                gather_within(tangle)
            form, gathered = form.given_pins(), not gathered
            continue
        if reward is None:
            break
        _note_peaks(whole)
        if precision > 1e-15:
            spread = max(abs(s * np.diff(x.quantile(_QUARTILES))[0]) for s, x in reward.terms)
            grid = precision * (abs(reward) + spread)
            error = reward.error + grid * grid / max(spread, grid, 1e-300)
            return NoisyReward(reward.shift, reward.terms, error)
        return reward
    _note_peaks(whole)
    return form.current().shift
