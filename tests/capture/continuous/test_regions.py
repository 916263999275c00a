"""A region of draws that is too small for quadrature's first nodes still has its weight."""

import json
import math
from array import array

import numpy as np
import pytest
from scipy import stats

from exactgym import InputError, evaluate, solve
from exactgym.capture.chance.paths import Chance
from exactgym.capture.continuous.forms import Form, Variable
from exactgym.capture.continuous.intervals import bounds
from exactgym.capture.continuous.laws import UNIFORM
from strangers import Scripted, one_shot

pytestmark = pytest.mark.filterwarnings("ignore::exactgym.InexactWarning")


@pytest.fixture(autouse=True)
def brief_real_play(monkeypatch):
    monkeypatch.setattr("exactgym.capture.search.real_play.STEPS", 100)


def logged(x):
    """Use its very value, which has no effect."""
    return "roll %.3f" % x and x  # noqa: UP031


def stored(x):
    row = np.zeros(2)
    row[0] = x
    return row[0]


def product_of_gaps(rng):
    u = rng.random()
    return (u - 0.3) * (u - 0.3001) < 0


def tilted_square(rng):
    x, y = rng.random(), rng.random()
    return abs(x + y - 0.9) < 1e-4 and abs(x - y - 0.1) < 1e-4


def window_in_a_window(rng):
    u = logged(rng.random())
    return 0.37 < u < 0.3701 and math.exp(u) > math.exp(0.37005) and 2 * u < 0.74012


def equal_to_its_float(rng):
    u = rng.normal(3, 7)
    return u == array("d", [u])[0] and u <= array("d", [u])[0]


def bump(rng):
    x, y = logged(rng.random()), rng.random()
    return np.exp(-(((x - 0.37) / 1e-4) ** 2)) * y


def bump_of_a_product(rng):
    gap = rng.random() - 0.371
    return math.exp(-gap * gap / 1e-8)


def bump_that_underflows(rng):
    return np.exp(-np.sum((rng.random(2) - [0.3, 0.7]) ** 2) / 2e-4)


def dumped_after_a_coin(rng):
    coin, x = rng.random(), rng.random()
    json.dumps({"x": x})
    return coin < 0.5 and 0.37 < x < 0.371


CASES = {
    "a log line": (lambda rng: 0.37 < logged(rng.random()) < 0.3701, 1e-4),
    "arithmetic after it": (lambda rng: abs(3 * logged(rng.random()) - 1) < 3e-5, 2e-5),
    "a window in a window": (window_in_a_window, 1e-5),
    "bins after it": (
        lambda rng: np.digitize(logged(rng.random()), [0.1, 0.37, 0.3701, 0.9]) == 2,
        1e-4,
    ),
    "a rounding after it": (lambda rng: int(300 * logged(rng.random())) == 111, 1 / 300),
    "a rounding to digits": (lambda rng: round(logged(rng.random()), 2) == 0.37, 0.01),
    "a tail after it": (
        lambda rng: 5 < logged(rng.normal()) < 5.001,
        stats.norm.sf(5) - stats.norm.sf(5.001),
    ),
    "an array in a heavy tail": (
        lambda rng: int(stored(rng.standard_t(3)).clip(-50, 50)) == 20,
        stats.t(3).sf(20) - stats.t(3).sf(21),
    ),
    "a product": (product_of_gaps, 1e-4),
    "a wave": (lambda rng: np.cos(rng.uniform(0, math.tau) - 1) > np.cos(np.pi * 1e-3), 1e-3),
    "each crest of a wave": (
        lambda rng: math.sin(rng.uniform(0, 7 * math.tau)) > math.cos(math.pi * 1e-3),
        1e-3,
    ),
    "a tilted square": pytest.param(tilted_square, 2e-8, marks=pytest.mark.slow),
    "its own float": (equal_to_its_float, 1),
    "a narrow peak": (bump, math.sqrt(math.pi) * 1e-4 / 2),
    "a peak of a product": (bump_of_a_product, math.sqrt(math.pi) * 1e-4),
    "a peak in two draws": pytest.param(
        bump_that_underflows, math.pi * 2e-4, marks=pytest.mark.slow
    ),
    "a window in a true float": (
        lambda rng: 0.3 < math.tan(rng.random()) < 0.301,
        math.atan(0.301) - math.atan(0.3),
    ),
    "a float from the start": (dumped_after_a_coin, 5e-4),
    "a disc": pytest.param(
        lambda rng: math.dist(rng.random(2), (0.3, 0.6)) < 0.005,
        math.pi * 0.005**2,
        marks=pytest.mark.slow,
    ),
}


@pytest.mark.parametrize(("pay", "mean"), CASES.values(), ids=CASES)
def test_a_small_region_is_found(pay, mean):
    best = solve(one_shot(lambda env: pay(env.np_random) / mean))
    assert best.value == pytest.approx(1, abs=best.error + 1e-9)
    assert best.error < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("first", "width"), [(0, 5e-4), (7, 4e-3)])
def test_a_window_in_a_true_float_is_found_in_later_calls_too(first, width):
    def step(env, action):
        x, low = array("d", [env.np_random.random()])[0], 0.3 + action / 23
        return 0, float(action >= first and low < x < low + width), True

    value = evaluate(Scripted(step, actions=8), "random").value
    assert value == pytest.approx(width * (8 - first) / 8, rel=1e-8)


@pytest.mark.slow
def test_too_many_regions_are_refused():
    with pytest.raises(InputError, match="too many ways"):
        solve(one_shot(lambda env: int(1e6 * logged(env.np_random.random())) == 123_456))


def test_bounds_hold_every_value_of_a_random_formula():
    rng, chance = np.random.default_rng(0), Chance(10, print)
    draws = [Variable(chance, UNIFORM) for _ in range(2)]

    def formula(depth):
        if not depth:
            return Form(rng.normal(), {each: rng.normal() for each in draws})
        function = rng.choice([np.multiply, np.power, np.sin, np.cos, np.tanh, np.cosh])
        power = Form(float(rng.choice([-2, -1, 2, 3])))
        others = {np.multiply: [formula(depth - 1)], np.power: [power]}.get(function, [])
        return Form.of(function, formula(depth - 1), *others).times(rng.normal())

    for _ in range(200):
        form, ends = formula(2), np.sort(rng.normal(size=(2, 2, 50)), axis=1)
        low, high = bounds(form, lambda each, ends=ends: ends[draws.index(each)])
        points = rng.uniform(ends[:, 0], ends[:, 1], (20, 2, 50))
        with np.errstate(all="ignore"):
            values = form.at(lambda each, points=points: points[:, draws.index(each)])
        assert not ((values < low) | (values > high)).any()
        assert np.isfinite(high - low).any()
