"""Each way of drawing has a known mean, or is refused."""

import bisect
import math
import os
import random
import secrets
from random import random as imported_random

import numpy as np
import pytest
import torch
from numpy.random import default_rng, randint
from scipy import stats

from exactgym import InexactWarning, InputError, solve
from strangers import Scripted, one_shot

MODULE_RNG = np.random.default_rng(3)
WEIGHTS = [0.2, 0.5, 0.3]


def shuffled(shuffle, items):
    shuffle(items)
    return items


def until(draw, accept, most=math.inf):
    """The accepted draw, or else the last; and the number of tries."""
    tries = 0
    while True:
        drawn, tries = draw(), tries + 1
        if accept(drawn) or tries == most:
            return drawn, tries


def three_places(env):
    taken = []
    while len(taken) < 3:
        cell = env.np_random.integers(2), env.np_random.integers(3)
        if cell not in taken and cell != (0, 0):
            taken.append(cell)
    return taken[2] == (1, 2) and taken[0][0] == 0


def swallowing(env):
    try:
        return env.np_random.integers(5)
    except BaseException:
        return 100


def unequal_pair(env):
    return sum(until(lambda: [die(env)() for _ in "xy"], lambda pair: pair[0] > pair[1])[0])


def die(env):
    return lambda: env.np_random.integers(1, 7)


MEANS = {
    "integers": (lambda e: e.np_random.integers(2, 9), 5),
    "endpoint": (lambda e: e.np_random.integers(1, 6, endpoint=True), 3.5),
    "two dice": (lambda e: e.np_random.integers(1, 7, size=2).max(), 161 / 36),
    "bounds by array": (lambda e: e.np_random.integers([0, 10], [2, 13]).sum(), 11.5),
    "repeated items": (lambda e: e.np_random.choice([1, 1, 4]), 2),
    "weights": (lambda e: e.np_random.choice(3, p=WEIGHTS), 1.1),
    "rows": (lambda e: e.np_random.choice(np.array([[1, 2], [3, 8]]))[1], 5),
    "no replacement": (lambda e: e.np_random.choice(4, 2, replace=False).prod(), 11 / 6),
    "weights, no replacement": (
        lambda e: e.np_random.choice(3, 2, replace=False, p=WEIGHTS)[1] == 0,
        0.5 * 0.2 / 0.5 + 0.3 * 0.2 / 0.7,
    ),
    "shuffle": (lambda e: shuffled(e.np_random.shuffle, [0, 1, 2, 3]) == [3, 1, 0, 2], 1 / 24),
    "permutation": (lambda e: (e.np_random.permutation(4) != np.arange(4)).all(), 9 / 24),
    "threshold": (lambda e: e.np_random.random() < 1e-9, 1e-9),
    "one draw, two thresholds": (lambda e: 0.2 < e.np_random.random() <= 0.7, 0.5),
    "numpy threshold": (lambda e: np.float64(0.3) > e.np_random.uniform(), 0.3),
    "scaled": (lambda e: 1 - 2 * e.np_random.uniform(-1, 3) > 0, 0.375),
    "int of a uniform": (lambda e: int(e.np_random.random() * 2.5), 0.8),
    "rounded": (lambda e: round(e.np_random.uniform(0, 2)) ** 2, 1.5),
    "array of uniforms": (lambda e: (e.np_random.random(3) < WEIGHTS).sum(), 1),
    "searchsorted": (lambda e: np.searchsorted(np.cumsum(WEIGHTS), e.np_random.random()), 1.1),
    "float": (lambda e: float(e.np_random.random()) < 0.3, 0.3),
    "np.round": (lambda e: np.round(e.np_random.uniform(0, 2)) ** 2, 1.5),
    "bisect": (lambda e: bisect.bisect([0.2, 0.7], e.np_random.random()), 1.1),
    "isinstance": (lambda e: isinstance(e.np_random.random(), float), 1),
    "binomial": (lambda e: e.np_random.binomial(200, 0.3) ** 2 / 1000, (60**2 + 42) / 1000),
    "poisson": (lambda e: e.np_random.poisson(4.5) ** 2, 4.5 + 4.5**2),
    "geometric": (lambda e: e.np_random.geometric(0.2), 5),
    "multinomial": (lambda e: e.np_random.multinomial(4, WEIGHTS)[1:].prod(), 12 * 0.15),
    "space": (lambda e: e.observation_space.sample(), 499.5),
    "np.random": (lambda e: np.random.randint(4) + (np.random.rand() < 0.1), 1.6),  # noqa: NPY002
    "random": (lambda e: random.randint(1, 6) + random.choice([0, 10]), 8.5),
    "choices": (lambda e: random.choices([0, 1, 2], WEIGHTS)[0], 1.1),
    "even choices": (lambda e: sum(random.choices([0, 3], k=2)), 3),
    "sample": (lambda e: max(random.sample(range(4), 2)), 14 / 6),
    "random.shuffle": (lambda e: shuffled(random.shuffle, [1, 2, 6])[0], 3),
    "imported names": (lambda e: (imported_random() < 0.25) + randint(3), 1.25),  # noqa: NPY002
    "a module's generator": (lambda e: MODULE_RNG.integers(3), 1),
    "new generators": (lambda e: default_rng().integers(3) + random.Random().randrange(5), 3),
    "a new RandomState": (lambda e: np.random.RandomState().randint(3), 1),
    "scipy, given ours": (lambda e: stats.poisson.rvs(2.5, random_state=e.np_random), 2.5),
    "a seeded constant": (lambda e: default_rng(5).integers(99) == default_rng(5).integers(99), 1),
    "under except": (swallowing, 2),
    "draw again": (lambda e: until(die(e), lambda x: x > 2)[0], 4.5),
    "mostly again": (lambda e: until(lambda: random.randrange(30), lambda x: x > 27)[0], 28.5),
    "a uniform again": (lambda e: until(random.random, lambda u: u < 0.6)[0] < 0.15, 0.25),
    "tries that count": (lambda e: until(random.random, lambda u: u < 0.5)[1], 2),
    "only the 20th try": (lambda e: 2**20 * (until(random.random, lambda u: u < 0.5)[1] == 20), 1),
    "three tries at most": (lambda e: until(die(e), lambda x: x == 6, 3)[0] == 6, 91 / 216),
    "a far cap": (lambda e: until(die(e), lambda x: x > 3, 100)[0], 5),
    "a pair again": (unequal_pair, 7),
    "three places": (three_places, 2 / 5 * 1 / 4),
    "a normal": (lambda e: e.np_random.normal(2), 2),
    "a uniform": (lambda e: e.np_random.random(), 0.5),
    "the sign of a normal": (lambda e: random.gauss(0, 1) > 0, 0.5),
    "the top card": (lambda e: e.np_random.permutation(52)[0], 25.5),
    "scipy, by itself": (lambda e: stats.binom.rvs(3, 0.5), 1.5),
    "torch": (lambda e: torch.randint(4, (1,)).item(), 1.5),
    "a count of coins": (lambda e: sum(random.random() < 0.5 for _ in range(8)) == 8, 1 / 256),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("name", MEANS)
def test_a_draw_has_its_mean(name):
    pay, mean = MEANS[name]
    best = solve(one_shot(pay))
    assert best.value == pytest.approx(mean, rel=1e-12, abs=1e-12)
    assert best.error < 1e-10 * max(1, abs(mean))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_of_its_own_is_followed(kind):
    env = one_shot(lambda e: e.rng.choice([1, 2, 6]) * (e.rng.random() < 0.5), rng=kind(0))
    assert solve(env).value == pytest.approx(1.5, abs=1e-14)


@pytest.mark.slow
def test_a_cut_tail_is_in_the_error():
    best = solve(one_shot(lambda e: 1.2 ** e.np_random.poisson(3)))
    assert 0 < best.error < 1e-10
    assert best.value == pytest.approx(math.exp(0.6), abs=1e-13)
    with pytest.raises(InputError, match="too rare to list"):  # St Petersburg
        solve(one_shot(lambda e: 2.0 ** e.np_random.geometric(0.5)))


def test_a_cap_on_tries_that_is_too_far_to_list_is_in_the_error():
    def pay(env):
        drawn = []  # this history makes each series of tries a path of its own
        while len(drawn) < 12 and max(drawn, default=0) < 4:
            drawn.append(random.randrange(20))
        return drawn[-1] >= 4

    with pytest.warns(InexactWarning):
        best = solve(one_shot(pay))
    assert abs(best.value - (1 - 0.2**12)) <= best.error < 1e-6


def rarely(draw):
    return lambda env: env.np_random.random() < 1e-7 and draw()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pay", "reason"),
    [
        (lambda e: e.np_random.zipf(2), "too many to list"),
        (lambda e: e.np_random.integers(9, size=20) @ np.arange(20), "too many to list"),
        (lambda e: e.np_random.integers(2**31) % 2, "too many to list"),
        (lambda e: random.seed(1) or random.random() < 0.5, "seed of its own"),
        (lambda e: until(die(e), lambda x: x > 6), "for ever"),
        (rarely(lambda: os.urandom(1)[0]), "entropy"),
        (rarely(lambda: secrets.randbelow(2)), "entropy"),
        (rarely(lambda: torch.nn.functional.dropout(torch.ones(1)).item()), "torch"),
    ],
)
def test_draws_that_cannot_be_listed_are_refused(pay, reason):
    with pytest.raises(InputError, match=reason):
        solve(one_shot(pay))


def test_a_generator_that_reset_seeds_with_a_constant_is_refused():
    def start(env):
        env.rng = np.random.default_rng(42)

    with pytest.raises(InputError, match="seed of its own"):
        solve(Scripted(lambda e, _: (0, e.rng.integers(9), True), start))


GRID = 2**24  # a uniform float32 is a whole number over this


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pay", "mean"),
    [
        (lambda e: torch.rand(1).item() < 1e-9, 1 / GRID),
        (lambda e: torch.rand(1).item(), 0.5 - 0.5 / GRID),
        (lambda e: e.np_random.random(dtype=np.float32) < 1e-9, 1 / GRID),
        (lambda e: e.np_random.random() < np.float32(0.75), 0.75 - 0.5 / GRID),
        (lambda e: int(np.float32(e.np_random.uniform(2, 3))), 2 + 2 / GRID),
    ],
)
def test_the_error_covers_the_grid_of_a_float32(pay, mean):
    with pytest.warns(InexactWarning):
        best = solve(one_shot(pay))
    assert abs(best.value - mean) <= best.error < 1e-4
