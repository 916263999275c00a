"""Each discrete draw of a listing generator is held to the same call of a real one."""

import math
import random
import warnings
from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from exactgym import solve
from exactgym.capture.chance.branches import Branches
from exactgym.capture.chance.paths import Chance
from exactgym.capture.chance.runs import Runs
from exactgym.capture.chance.signals import Refusal
from exactgym.capture.generators.libraries import listing_discrete_scipy, listing_spaces
from exactgym.capture.generators.numpy_random import ListingGenerator, ListingRandomState
from exactgym.capture.generators.python_random import ListingRandom
from strangers import Scripted, begin, one_shot

SAMPLES = 1500
STAND_INS = {
    np.random.default_rng: ListingGenerator,
    np.random.RandomState: ListingRandomState,
    random.Random: ListingRandom,
}


def shuffled(rng, items, **options):
    rng.shuffle(items, **options)
    return items


def with_generator(space, rng):
    space._np_random = rng
    for part in spaces_in(space):
        with_generator(part, rng)
    return space


def spaces_in(space):
    parts = getattr(space, "spaces", ())
    return parts.values() if isinstance(parts, dict) else parts


NAMES = {"np": np, "stats": stats, "shuffled": shuffled, "of": with_generator, **vars(spaces)}
NAMES |= {"P": [0.5, 0.3, 0.2], "i8": np.int8}
BOTH = """
whole(3); whole(-1, 2); whole(np.int8(3)); whole(3.7); whole(3, size=2); whole(3, size=());
whole(3, size=0); whole(low=1, high=3, size=(2, 1)); whole(3, dtype=int); whole(2, dtype=bool);
whole(3, dtype="uint8"); whole(3, dtype=np.dtype("int16")); whole([2, 3]);
whole([[0], [1]], [2, 3]); whole(np.array(3)); whole(2, size=2, dtype=bool);
whole(2**63 - 2, 2**63); choice(3); choice(np.int64(3)); choice(3, p=P); choice(3, p=np.float32(P));
choice([1, 1, 2]); choice((1.5, 2)); choice(["a", "bc"]); choice([True, False]);
choice([None, 1, 1]); choice([1, True]); choice([4, 4, 5], p=P); choice(3, p=[0.5, 0, 0.5]);
choice(3, 2); choice(3, ()); choice([4, 5], ()); choice(3, 0); choice([7, 7, 8], (1, 2), p=P);
choice(i8([1, 2])); choice(range(3)); choice([0.0, -0.0]); choice(3, replace=False);
choice(4, 2, False); choice([1, 1, 2], 2, False); choice(3, 2, False, P);
choice([1, 1, 2], 2, False, P); choice(4, 2, False, [0.4, 0.4, 0.2, 0]); choice(3, 0, False);
choice(3, (), False); choice([4, 5], (), False); choice(4, (2, 1), False); binomial(3, 0.3);
binomial(0, 0.3); binomial(2, 1); binomial(100, 0.02); binomial([1, 2], [[0.5], [1]]);
binomial(n=np.int64(2), p=np.array(0.5)); poisson(); poisson(0); poisson([0, 0.5]); poisson(300.5);
poisson(1.5, size=1); geometric(0.4); geometric(1); negative_binomial(2, 0.6);
negative_binomial(0.1, 0.2); negative_binomial(2, 1); hypergeometric(3, 4, 2);
hypergeometric([1, 2], 1, 2); hypergeometric(300, 500, 400); logseries(0.6); logseries(0); zipf(12);
multinomial(3, P); multinomial(2, [0.2, 0.2]); multinomial(1, P, 2); multinomial(2, [1.0]);
multinomial(2, [0.5, 0.5, 0, 0]); multinomial(1, P, (1, 2)); multinomial(1, P, 0); permutation(3);
permutation(0); permutation([1.5, 2, 2]); permutation(np.eye(2)); bytes(1)[0] // 64
"""
GENERATOR = """
integers(1, 3, endpoint=True); integers(255, 255, None, np.uint8, True); choice(np.eye(2));
choice([[1, 2, 2], [3, 4, 4]], axis=1); choice([[1, 2, 3]], 2, False, axis=-1);
choice(np.eye(2), ()); choice(4, 3, False, shuffle=False);
choice([1, 1, 2], 2, False, shuffle=False); choice(3, 2, False, P, shuffle=False);
multinomial([1, 2], [0.25, 0.75]); multinomial([[1], [2]], [[0.5, 0.5], [0, 1]]);
multinomial(1, [[0.5, 0.5], [0.1, 0.9]], (1, 2)); multivariate_hypergeometric([2, 0, 1, 3], 3);
multivariate_hypergeometric([1, 2], 2, 2, "count"); multivariate_hypergeometric([], 0);
hypergeometric(0, 0, 0); permutation([[1, 2, 3]], axis=1); permuted([1, 2, 3]);
permuted([[1, 2], [3, 3]]); permuted([[1, 2], [3, 4]], axis=0);
permuted(x := np.arange(4).reshape(2, 2), axis=1, out=x) is x and x; spawn(2)[1].integers(2)
"""
RANDOM_STATE = "random_integers(3); random_integers(-1, 1, 2)"
RANDOM = """
randint(1, 3); randrange(1, 8, 3); getrandbits(2); getrandbits(0); choice([1, 1.0, True, 1]);
choice("aab"); choice(range(3)); choice({0: "a", 1: "b"}); choice([(1, 2), [1], [1]]);
sample([1, 1, 2], 2); sample("ab", 2, counts=[2, 1]); choices("aab", k=2); choices([1, 2, 3], P);
choices([1, 2, 3], [2, -1, 1]); choices([1, 1, 2], iter(P), k=2);
choices([1, 2], cum_weights=[1, 4]); randbytes(1)[0] // 64
"""
SHUFFLES = "[1, 2, 2]; [[1], [2], [2]]; np.arange(3); np.eye(2)"
SPACES = """
Discrete(3, start=-1) |; Discrete(3) | i8([1, 0, 1]); Discrete(3) | i8([0, 0, 0]);
Discrete(3) | probability=np.array(P); MultiDiscrete([2, 3], start=[1, -1]) |;
MultiDiscrete([2, 3]) | (i8([1, 1]), i8([1, 0, 1])); MultiBinary([1, 2]) |;
MultiDiscrete([2, 3]) | probability=(np.array([0.1, 0.9]), np.array(P));
MultiBinary(3) | i8([0, 1, 2]); MultiBinary(3) | probability=np.array(P);
Box(-1, 1, (2,), np.int64) |; Box(0, 1, (2, 1), np.bool_) |;
Box(np.array([0, 254]), np.array([0, 255]), dtype=np.uint8) |; Box(0, 2, (), np.int32) |;
Tuple([Discrete(2), Box(0, 1, (1,), int)]) |; Dict(a=Discrete(3)) | {"a": i8([1, 0, 1])};
OneOf([Discrete(2), MultiBinary(2)]) |; Text(2, charset="ab") |;
Text(2, charset="abc") | (2, i8([1, 0, 1]))
"""
SCIPY = """
binom.rvs(3, 0.3, ~); bernoulli.rvs([0.2, 0.9], ~); poisson.rvs(1.5, loc=2, ~);
randint(1, 4).rvs(2, ~); betabinom.rvs(3, 2, 5, ~); skellam.rvs(1, 2, ~); dlaplace.rvs(1.5, ~);
boltzmann.rvs(0.5, 4, ~); zipfian.rvs(1.2, 5, ~); geom.rvs(0.5, ~); hypergeom.rvs(7, 3, 2, ~);
poisson_binom.rvs(P, ~); rv_discrete(values=([1, 5, 7], P)).rvs(~);
rv_discrete(values=([0.5, 2], [0.1, 0.9])).rvs(size=2, ~); multinomial.rvs(2, P, ~);
multivariate_hypergeom.rvs([2, 1], 2, ~)
"""
REFUSED = """
whole(0); whole(3, 1); whole(300, dtype=np.uint8); whole(3, dtype=float); whole(3, size=-1);
whole([1, 2], size=3); whole(None); choice(0); choice([]); choice(2.5); choice(3, p=[0.5, 0.5]);
choice(2, p=[0.5, 0.4999]); choice(2, p=[1.5, -0.5]); choice(2, p=[np.nan, 1]); choice(2, 3, False);
choice(3, 3, False, [0.5, 0.5, 0]); choice({1, 2}); binomial(-1, 0.5); binomial(2, 1.0000001);
binomial([1, 2], [0.5] * 3); poisson(-1); poisson(np.nan); geometric(0); negative_binomial(0, 0.5);
hypergeometric(1, 1, 3); logseries(1); zipf(1); multinomial(-1, P); multinomial(2, [0.7, 0.7, 0]);
permutation(2.5); shuffle((1, 2)); shuffle(3); poisson(mean=1)
"""


def listed(text):
    return [each.strip() for each in text.split(";")]


def cases():
    new, old = np.random.default_rng, np.random.RandomState
    for call in listed(BOTH):
        yield new, f"rng.{call.replace('whole', 'integers')}"
        yield old, f"rng.{call.replace('whole', 'randint')}"
    for make, calls in (new, GENERATOR), (old, RANDOM_STATE), (random.Random, RANDOM):
        yield from ((make, f"rng.{call}") for call in listed(calls))
    for items in listed(SHUFFLES):
        yield from ((make, f"shuffled(rng, {items})") for make in (new, old))
    yield random.Random, "shuffled(rng, [1, 2, 2])"
    yield new, "shuffled(rng, np.arange(6).reshape(2, 3), axis=1)"


def described(value):
    """All that can be told of a result: its types, shapes and numbers."""
    if isinstance(value, np.ndarray):
        return np.ndarray, value.dtype, value.shape, repr(value.tolist())
    if type(value) in (list, tuple, dict):
        return type(value), *map(described, value.items() if type(value) is dict else value)
    return type(value), repr(value)


def branches(make, draw, max_outcomes=10_000):
    chance = Chance(max_outcomes, None)
    rng = STAND_INS[make](chance)
    with listing_spaces(), listing_discrete_scipy(lambda held: held):
        return Branches(Runs(chance, lambda: described(draw(rng))))


def assert_alike(make, code, samples=SAMPLES):
    draw, real = eval(f"lambda rng: {code}", NAMES), make(0)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        counts = Counter(described(draw(real)) for _ in range(samples))
    probs = branches(make, draw).probs
    assert math.fsum(probs.values()) == pytest.approx(1, abs=1e-14)
    assert counts.keys() <= probs.keys()
    for result, p in probs.items():  # by Chernoff's bound, each is so far off with a chance < e^-14
        n, m = counts[result], samples * p
        assert (n * math.log(n / m) if n else 0) - n + m < 14, (result, n, m)


@pytest.mark.slow
@pytest.mark.parametrize(("make", "code"), list(cases()))
def test_a_draw_has_the_types_and_distribution_of_the_real_one(make, code):
    assert_alike(make, code)


@pytest.mark.slow
@pytest.mark.parametrize("call", listed(SPACES))
def test_a_spaces_sample_has_the_types_and_distribution_of_the_real_one(call):
    space, arguments = call.split("|")
    NAMES["space"] = eval(space, NAMES)
    assert_alike(np.random.default_rng, f"of(space, rng).sample({arguments})", 600)


@pytest.mark.slow
@pytest.mark.parametrize("call", listed(SCIPY))
def test_scipys_draw_has_the_types_and_distribution_of_the_real_one(call):
    law, arguments = call.replace("~", "random_state=rng").split(".rvs")
    NAMES["law"] = eval(f"stats.{law}", NAMES)
    assert_alike(np.random.default_rng, f"law.rvs{arguments}", 400)


@pytest.mark.parametrize(
    ("make", "whole"), [(np.random.default_rng, "integers"), (np.random.RandomState, "randint")]
)
def test_bad_arguments_raise_what_they_really_do(make, whole):
    for call in listed(REFUSED):
        draw = eval(f"lambda rng: rng.{call.replace('whole', whole)}", NAMES)
        with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as real:
            draw(make(0))
        with pytest.raises(real.type) as ours:
            branches(make, draw)
        assert str(ours.value) == str(real.value) or "keyword" in str(real.value), call


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.binomial(60, 1e-3), stats.binom(60, 1e-3)),
        (lambda rng: rng.binomial(10**6, 0.5), stats.binom(10**6, 0.5)),
        (lambda rng: rng.poisson(1e4), stats.poisson(1e4)),
        (lambda rng: rng.negative_binomial(0.01, 0.05), stats.nbinom(0.01, 0.05)),
        (lambda rng: rng.hypergeometric(40, 10**6, 30), stats.hypergeom(10**6 + 40, 40, 30)),
        (lambda rng: rng.logseries(0.95), stats.logser(0.95)),
        (lambda rng: rng.zipf(8), stats.zipf(8)),
    ],
)
def test_the_tails_that_play_never_meets_are_listed_too(draw, law):
    found = branches(np.random.default_rng, draw)
    values = np.array([int(value) for _, value in found.probs])
    assert list(found.probs.values()) == pytest.approx(law.pmf(values), rel=1e-9, abs=0)
    beyond = np.concatenate([values.min() - np.arange(1, 9999), values.max() + np.arange(1, 9999)])
    assert law.pmf(beyond).sum() < 3e-18
    assert found.lost == pytest.approx(law.pmf(beyond).sum(), rel=0.05, abs=1e-100)


def test_a_tail_that_is_too_heavy_is_refused():
    with pytest.raises(Refusal, match="too many to list"):
        branches(np.random.default_rng, lambda rng: rng.zipf(3))


@pytest.mark.parametrize(
    ("make", "draw", "runs"),
    [
        (np.random.default_rng, lambda rng: rng.choice(np.arange(900) // 300), 3),
        (np.random.default_rng, lambda rng: rng.choice([1.5] * 9 + [2], p=[0.1] * 10), 2),
        (np.random.RandomState, lambda rng: rng.choice([1] * 9 + [2], 3, False, [0.1] * 10), 4),
        (random.Random, lambda rng: rng.choice(["miss"] * 99 + ["hit"]), 2),
    ],
)
def test_items_that_are_alike_share_a_run(make, draw, runs):
    calls = []
    branches(make, lambda rng: calls.append(0) or draw(rng))
    assert len(calls) == runs


def by_its_own_chance(env):
    p = env.np_random.uniform(0.5, 1)
    return env.np_random.binomial(1, p) * p


def counting(pay, by=1):
    def step(env, _):
        env.t += by
        return 0, pay(env.np_random, env.t), env.t == 3 * by

    return Scripted(step, begin(t=0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "value"),
    [
        (one_shot(by_its_own_chance), 7 / 12),
        (one_shot(lambda e: e.np_random.choice([random.random(), random.random()]) < 0.2), 0.2),
        (one_shot(lambda e: random.choice([random.random(), random.random()]) < 0.2), 0.2),
        (one_shot(lambda e: e.np_random.binomial(e.np_random.permutation(9)[0], 0.5)), 2),
        (one_shot(lambda e: random.choice(random.sample([1, 1, 2] * 4, 9))), 4 / 3),
        (one_shot(lambda e: e.box.sample()[0] < 0.5, box=spaces.Box(0, 2, (2,))), 0.25),
        (counting(lambda _, t: random.choice([t, 1, 2])), 5),
        (counting(lambda rng, t: rng.integers(t) + rng.binomial(t, 0.5)), 4.5),
        (
            counting(lambda rng, t: random.choices([0, 1], [t, 2])[0] + rng.choice([t, 2]), 2),
            121 / 12,
        ),
    ],
)
def test_arguments_may_themselves_be_draws_or_counters(env, value):
    assert solve(env).value == pytest.approx(value, abs=1e-10)
