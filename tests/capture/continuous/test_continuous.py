"""Continuous draws that end as whole numbers, or as rewards, have their known means."""

import bisect
import math
import random
import sys
from array import array
from math import exp

import gymnasium as gym
import numpy as np
import pytest
from scipy import integrate, special, stats

from exactgym import InputError, solve
from exactgym.capture.chance.branches import Branches
from exactgym.capture.chance.paths import Chance
from exactgym.capture.chance.runs import Runs
from exactgym.capture.generators.sources import ListingSources
from exactgym.core.heap import Heap
from strangers import Scripted, begin, one_shot

PHI, DENSITY = stats.norm.cdf, stats.norm.pdf
BINS = np.array([-1.0, 0.0, 2.0])
IN_BINS = sum(1 - PHI(BINS))


@pytest.fixture(autouse=True)
def brief_real_play(monkeypatch):
    monkeypatch.setattr("exactgym.capture.search.real_play.STEPS", 400)


def mean_of(function, *breaks):
    """E[function(z)] for a standard normal z, by QUADPACK between the breaks."""
    ends = [-12, *breaks, 12]
    parts = zip(ends, ends[1:], strict=False)  # noqa: RUF007
    return sum(
        integrate.quad(lambda z: function(z) * DENSITY(z), a, b, epsabs=1e-13)[0] for a, b in parts
    )


def rounded_mean(law, function=lambda k: k, offset=0.5, reach=300):
    """E[function(k)], where k is the floor of a draw plus `offset`."""
    k = np.arange(-reach, reach)
    return np.diff(law.cdf(np.append(k, reach) - offset)) @ function(k)


def truncated(rng):
    while abs(z := rng.normal(1, 1)) > 2:
        pass
    return z


def in_floats(x):
    """Only a true float can be put into such an array."""
    return array("d", [x])[0]


def window(x):
    return special.expit(x) * special.expit(100 - x)


def written(rng):
    rewards = np.zeros(4)
    for i in range(4):
        rewards[i] = rng.normal(i, 1)
    rewards += rng.exponential(size=4)
    return rewards


def with_negatives_zeroed(x):
    x[x < 0] = 0
    x *= 2
    return x


DEMAND = stats.norm(3, 1.5)
SQUARED = rounded_mean(DEMAND, np.square)
TRUNCATED = rounded_mean(DEMAND, lambda k: (k + (k < 0)) ** 2, 0)
WHOLE = {
    "round": (lambda r: round(r.normal(3, 1.5)) ** 2, SQUARED),
    "rint": (lambda r: np.rint(r.normal(3, 1.5)) ** 2, SQUARED),
    "np.round of one": (lambda r: np.round(r.normal(3, 1.5, 1)).astype(int)[0] ** 2, SQUARED),
    "a list": (lambda r: np.round(np.array([r.normal(3, 1.5), 1.0]))[0] ** 2, SQUARED),
    "a sum of normals": (lambda r: round(r.normal(1, 0.9) + r.normal(2, 1.2)) ** 2, SQUARED),
    "a mean of normals": (lambda r: round(r.normal(3, 4.5, 9).mean()) ** 2, SQUARED),
    "a normal mean": (lambda r: round(r.normal(r.normal(3, 0.9), 1.2)) ** 2, SQUARED),
    "int": (lambda r: int(r.normal(3, 1.5)) ** 2, TRUNCATED),
    "np.int64": (lambda r: np.int64(r.normal(3, 1.5)) ** 2, TRUNCATED),
    "dtype=int": (lambda r: np.array(r.normal(3, 1.5), dtype=int) ** 2, TRUNCATED),
    "astype": (lambda r: r.normal(3, 1.5, 1).astype(np.int32)[0] ** 2, TRUNCATED),
    "through float32": (lambda r: int(np.float32(r.normal(3, 1.5))) ** 2, TRUNCATED),
    "a coarse float32": (lambda r: np.float32(r.normal(1e3, 1)) > 1e3, PHI(-(2**-15))),
    "//": (lambda r: r.exponential(4) // 2, 1 / (math.exp(0.5) - 1)),
    "%": (lambda r: r.uniform(0, 2.5) % 1 < 0.5, 0.6),
    "ceil": (lambda r: math.ceil(r.exponential(2)), 1 / (1 - math.exp(-0.5))),
    "by the inverse": (lambda r: int(-2 * math.log(1 - r.random())), 1 / (math.exp(0.5) - 1)),
    "a tenth": (lambda r: round(r.uniform(0, 0.2), 1) == 0.1, 0.5),
    "a tie among many": (lambda r: round(r.uniform(0, 11), 2) > 0.07, 1 - 0.075 / 11),
    "digitize": (lambda r: np.digitize(r.normal(), BINS), IN_BINS),
    "digitize two": (lambda r: np.digitize(r.normal(size=2), BINS).sum(), 2 * IN_BINS),
    "digitize a list": (lambda r: np.digitize([r.normal()], BINS)[0], IN_BINS),
    "searchsorted": (lambda r: BINS.searchsorted(r.normal()), IN_BINS),
    "bisect": (lambda r: bisect.bisect(BINS.tolist(), r.normal()), IN_BINS),
    "thresholds": (lambda r: (r.normal() > BINS).sum(), IN_BINS),
    "where": (lambda r: np.where(r.normal(size=2) > 1, 3, 0).sum(), 6 * PHI(-1)),
    "sign": (lambda r: np.sign(r.normal(1, 1)), 2 * PHI(1) - 1),
    "abs": (lambda r: abs(r.normal()) > 1, 2 * PHI(-1)),
    "a square": (lambda r: r.normal() ** 2 > 4, 2 * PHI(-2)),
    "a reciprocal": (lambda r: 1 / r.normal() > 2, PHI(0.5) - 0.5),
    "exp": (lambda r: exp(r.normal()) > 2, PHI(-math.log(2))),
    "a function that levels off": (lambda r: np.exp(-1000 * r.random()) == 0, 0.2548667808980589),
    "isclose": (lambda r: 1e4 * np.isclose(r.normal(), 0, atol=1e-4), 1e4 * (2 * PHI(1e-4) - 1)),
    "a far tail": (lambda r: 1e22 * (r.normal() > 10), 1e22 * PHI(-10)),
    "a heavy tail, clipped": (lambda r: int(np.clip(r.pareto(1), 0, 3)), 1 / 2 + 1 / 3 + 1 / 4),
    "a heavy tail, capped later": (lambda r: min(int(r.pareto(1)), 3), 1 / 2 + 1 / 3 + 1 / 4),
    "two normals": (lambda r: r.normal(1, 3) > r.normal(0, 4), PHI(0.2)),
    "two uniforms": (lambda r: r.random() < r.uniform(0, 2), 0.75),
    "a sum of uniforms": (lambda r: round(r.random() + r.random()) ** 2, 0.75 + 4 / 8),
    "a race": (lambda r: r.exponential(1) < r.exponential(3), 0.75),
    "argmax": (lambda r: np.argmax(r.normal([0, 0, 1])) == 2, mean_of(lambda z: PHI(z + 1) ** 2)),
    "a sum and its part": (lambda r: (z := r.normal()) + r.normal() > 0 and z > 0, 3 / 8),
    "a true float": (lambda r: round(in_floats(r.uniform(0, 2))) ** 2, 1.5),
    "correlated": (
        lambda r: (r.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]) > 0).all(),
        1 / 3,
    ),
}
RAMP = DENSITY(1) + PHI(1)  # E[max(z + 1, 0)]
PAID = {
    "plain": (lambda r: r.normal(2, 3), 2),
    "float": (lambda r: float(1 + 0.5 * r.standard_normal()), 1),
    "float32": (lambda r: np.float32(r.normal(0.1, 3)), 0.1),
    "an item": (lambda r: r.normal(2, 3, 1)[0], 2),
    "item()": (lambda r: r.gamma(2, 3, 1).item(), 6),
    "ten noises": (lambda r: sum(r.exponential(i) for i in range(10)), 45),
    "an array of them": (lambda r: r.uniform(0, [1, 2, 3]) @ np.array([2, 2, 2]), 6),
    "or 0": (lambda r: r.normal(2, 3) or 0, 2),
    "a heavy tail": (lambda r: r.pareto(1.05), 20),
    "a wide clip": (
        lambda r: 1e3 * np.clip(r.normal(1, 1), -5, 5),
        1e3 * mean_of(lambda z: min(max(z + 1, -5), 5), -6, 4),
    ),
    "max": (lambda r: max(0, r.normal(1, 1)), RAMP),
    "a mask": (lambda r: with_negatives_zeroed(r.normal(1, 1, 2)).sum(), 4 * RAMP),
    "abs": (lambda r: abs(r.normal()), math.sqrt(2 / math.pi)),
    "exp": (lambda r: np.exp(r.normal(0, 3)) / math.exp(4.5), 1),
    "math.exp": (lambda r: math.exp(r.normal()), math.exp(0.5)),
    "log": (lambda r: math.log(r.random()), -1),
    "a square": (lambda r: -((r.normal(1, 2) - 3) ** 2), -8),
    "the square of a sum": (lambda r: r.random(5).sum() ** 2, 2.5**2 + 5 / 12),
    "a product": (lambda r: r.normal(2, 1) * r.gamma(3) * r.random(), 3),
    "a product with itself": (lambda r: (u := r.random()) * (u + r.normal()), 1 / 3),
    "a ratio": (lambda r: r.normal(2, 1) / r.uniform(1, 2), 2 * math.log(2)),
    "a narrow peak": (lambda r: 1e4 * np.exp(-1e8 * (r.random() - 0.3) ** 2), math.sqrt(math.pi)),
    "a soft window": (lambda r: 10 * window(1e6 * (r.random() - 0.3)), 1e-3),
    "a wave": (lambda r: np.cos(3 * r.normal()), math.exp(-4.5)),
    "a rare jackpot": (
        lambda r: 1e9 if 0.5 < (u := r.random()) < 0.5 + 2**-30 else u,
        0.5 + (1e9 - 0.5) * 2**-30,
    ),
    "the greater of two": (lambda r: r.normal(size=2).max(), 1 / math.sqrt(math.pi)),
    "the greater of two uniforms": (lambda r: max(r.random(), r.random()), 2 / 3),
    "a distance": (
        lambda r: math.hypot(r.random(), r.random()),
        (math.sqrt(2) + math.asinh(1)) / 3,
    ),
    "drawn again": (truncated, stats.truncnorm(-3, 1, 1).mean()),
    "interp": (lambda r: np.interp(r.uniform(0, 4), [1, 2, 3], [0, 2, 1]), 3.5 / 4),
    "shares": (lambda r: r.dirichlet([1, 2, 5]) @ [8, 0, 8], 6),
    "written into an array": (lambda r: written(r).sum(), 6 + 4),
    "to two places": (
        lambda r: round(r.exponential(), 2),
        math.exp(0.005) / math.expm1(0.01) / 100,
    ),
    "to six places": (lambda r: round(r.normal(2, 1), 6), 2),
    "a clipped Cauchy": (
        lambda r: np.clip(r.standard_cauchy(), 0, 1),
        math.log(2) / math.tau + 0.25,
    ),
    "code that takes no placeholder": (lambda r: stats.norm.cdf(r.normal(1, 1)), PHI(0.5**0.5)),
    "any code": (lambda r: special.j0(r.normal()), mean_of(special.j0)),
    "any code, with a kink": (lambda r: max(0, in_floats(r.normal(1, 1))), RAMP),
    "any code, with a far kink": (
        lambda r: 1e3 * max(0, in_floats(r.normal()) - 5),
        1e3 * (DENSITY(5) - 5 * PHI(-5)),
    ),
    "any code, with a jump": (lambda r: (z := in_floats(r.normal())) + (z > 0.3), PHI(-0.3)),
    "any code, and more noise": (lambda r: in_floats(r.random()) * r.normal(4, 1), 2),
}


SLOW = {"a race", "argmax", "correlated", "paid: a distance"}
NAMES = [*WHOLE, *(f"paid: {each}" for each in PAID)]


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.slow] * (each in SLOW)) for each in NAMES]
)
def test_the_mean_is_the_known_one(name):
    pay, mean = WHOLE.get(name) or PAID[name.removeprefix("paid: ")]
    solution = solve(one_shot(lambda env: pay(env.np_random)))
    assert solution.value == pytest.approx(mean, abs=solution.error + 2e-12)
    assert solution.error < (1e-2 if name == "through float32" else 1e-8)  # its grid counts


NUMPY = """
beta(2, 0.5); chisquare(3); exponential(2); f(5, 9); gamma(0.5, 3); gumbel(1, 2); laplace(1, 2);
logistic(1, 2); lognormal(0.3, 0.5); noncentral_chisquare(2, 1.5); noncentral_f(5, 9, 2);
normal(loc=1, scale=2); pareto(5); power(3); rayleigh(2); standard_exponential(); standard_gamma(2);
standard_normal(); standard_t(5); triangular(-1, 2, 3); uniform(-1, 2); vonmises(2.5, 1);
wald(2, 3); weibull(1.5)
"""
PYTHON = """
betavariate(2, 0.5); expovariate(0.5); gammavariate(0.5, 3); gauss(1, 2); lognormvariate(0.3, 0.5);
normalvariate(1, 2); paretovariate(5); triangular(3, -1, 2); triangular(); uniform(-1, 2);
vonmisesvariate(0.5, 1); weibullvariate(2, 1.5)
"""
SCIPY = """
stats.norm.rvs(1, 2); stats.gamma(2, scale=3).rvs(); stats.t.rvs(df=5, loc=1, random_state=rng);
stats.truncnorm(-1, 2, 1).rvs(size=1, random_state=rng)[0]; stats.vonmises(1, 2.5).rvs();
stats.skewnorm.rvs(4, 0, 2);
stats.rv_histogram(([1, 3], [0, 1, 3]), density=False).rvs(random_state=rng)
"""
CALLS = [
    *(f"rng.{call.strip()}" for call in NUMPY.split(";")),
    *(f"np.random.{call}" for call in ("randn()", "rand(1)[0]", "gamma(2, 3)", "pareto(5)")),
    *(f"random.{call.strip()}" for call in PYTHON.split(";")),
    *(call.strip() for call in SCIPY.split(";")),
]


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_each_distribution_is_that_of_real_draws(call):
    code, real = compile(call, "", "eval"), np.random.default_rng(0)
    names = {"np": np, "random": random, "stats": stats, "__name__": "theirs"}
    np.random.seed(0), random.seed(0)  # noqa: NPY002
    sample = [eval(code, names, {"rng": real}) for _ in range(300 if "stats" in call else 10_000)]
    cuts, chance = np.quantile(sample, [0.1, 0.5, 0.9]), Chance(1000, None)

    def listed(use):
        sources = ListingSources(Heap([one_shot(None)]), chance)
        with sources.installed():
            runs = Runs(chance, lambda: use(eval(code, names, {"rng": sources.generator})), id)
            return Branches(runs).probs

    shares = listed(lambda x: (x.__class__, int(np.digitize(x, cuts))))
    assert [shares[type(sample[0]), i] for i in range(4)] == pytest.approx(
        [0.1, 0.4, 0.4, 0.1], abs=2 / math.sqrt(len(sample))
    )
    mean = sum(reward * prob for reward, prob in listed(lambda x: x.as_reward()).items())
    assert mean == pytest.approx(np.mean(sample), abs=4 * stats.sem(sample))


def kept(make):
    def step(env, _):
        before, env.level = env.level, make(env.np_random)
        return 0, before > 0, False

    return Scripted(step, begin(level=0.0))


def shown(make):
    env = Scripted(lambda e, _: (make(e.np_random), 0, True), lambda _: [0.0])
    env.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    return env


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (one_shot(lambda e: e.np_random.standard_cauchy()), "no mean"),
        (one_shot(lambda e: e.np_random.pareto(1)), "no mean"),
        (one_shot(lambda e: max(0, e.np_random.standard_cauchy())), "no mean"),
        (one_shot(lambda e: e.np_random.standard_t(2) ** 2), "no mean"),
        (one_shot(lambda e: 1 / e.np_random.normal(3, 1)), "no mean"),
        (one_shot(lambda e: e.np_random.normal() / e.np_random.normal()), "no mean"),
        (one_shot(lambda e: np.exp(e.np_random.exponential())), "no mean"),
        (one_shot(lambda e: np.tan(np.pi * (e.np_random.random() - 0.5))), "no mean"),
        (one_shot(lambda e: in_floats(e.np_random.standard_cauchy())), "no mean"),
        (one_shot(lambda e: int(e.np_random.pareto(1))), "too many to list"),
        (one_shot(lambda e: sum(map(in_floats, e.np_random.random(3)))), "too many ways"),
        (kept(lambda r: r.normal()), r"keeps in Scripted\.level"),
        (kept(lambda r: r.normal(size=1)), r"keeps in Scripted\.level"),
        (kept(lambda r: r.random() < 1e-9 and r.normal()), r"keeps in Scripted\.level"),
        (kept(lambda r: in_floats(r.normal())), "reaches its state"),
        (shown(lambda r: r.normal(size=1).astype(np.float32)), "observation"),
        (shown(lambda r: np.array([r.normal()], np.float32)), "observation"),
    ],
)
def test_noise_with_no_mean_or_in_the_state_is_refused(env, reason):
    with pytest.raises(InputError, match=reason):
        solve(env)


def test_a_draw_at_reset_may_be_kept_if_it_is_never_read():
    def start(env):
        env.mood, env.arm = env.np_random.normal(), int(env.np_random.beta(2, 1) * 2)

    assert solve(Scripted(lambda e, _: (0, e.arm, True), start)).value == pytest.approx(0.75)
    with pytest.raises(InputError, match=r"keeps in Scripted\.mood"):
        solve(Scripted(lambda e, _: (0, e.mood, True), start))


def test_a_heavy_tail_that_is_capped_may_be_the_state():
    def step(env, _):
        before, env.queue = env.queue, min(3, round(env.np_random.lognormal(0, 2)))
        return env.queue, max(before, 0), before >= 0

    mean = stats.lognorm(2).sf([0.5, 1.5, 2.5]).sum()
    assert solve(Scripted(step, begin(queue=-1))).value == pytest.approx(mean, abs=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("cast", [lambda r: r, lambda r: float(r), lambda r: np.float32(r)])
def test_linear_noise_costs_two_runs_for_each_outcome(cast, monkeypatch):
    def step(env, action):
        env.cell = (env.cell + 1 + action) % 300
        reward = cast(action + env.cell / 1000 * env.np_random.normal())
        env.paid, env.best = env.paid + reward, max(env.best, reward)
        env.rewards.append(reward)
        return env.cell, reward, env.cell >= 298

    runs, run = [], Chance.run
    monkeypatch.setattr(Chance, "run", lambda *args: runs.append(0) or run(*args))
    env = Scripted(step, begin(cell=0, paid=0.0, best=0.0, rewards=list), actions=2)
    assert solve(env).value == pytest.approx(149, abs=1e-9)
    assert len(runs) < 2 * 600 + 4 * 300  # and the random play before each of the restarts
    assert globals()["np"] is sys.modules["numpy"]


def test_noise_that_wrappers_add_and_clip_is_followed():
    env = gym.wrappers.TransformReward(one_shot(lambda _: 1), lambda r: r + random.gauss(0, 1))
    assert solve(env).value == pytest.approx(1, abs=1e-14)
    clipped = gym.wrappers.ClipReward(env, min_reward=0)
    assert solve(clipped).value == pytest.approx(RAMP, abs=1e-12)


@pytest.mark.parametrize("through", [lambda x: x, in_floats])
def test_noise_may_grow_with_the_step(through):
    def step(env, _):
        env.t += 1
        return 0, through(env.np_random.exponential()) * env.t, env.t == 3

    assert solve(Scripted(step, begin(t=0))).value == pytest.approx(6, abs=1e-10)


def test_paths_that_meet_keep_the_noise_that_each_has_gathered():
    def pay(env):
        total = 0.0
        for _ in range(8):
            total += env.np_random.normal(1, 1) if env.np_random.random() < 0.25 else 0.0
        return total**2

    assert solve(one_shot(pay)).value == pytest.approx(2 + 1.5 + 4, abs=1e-11)


def test_noise_is_followed_under_the_wrappers_that_make_adds():
    def step(env, action):
        return 0, float(np.float32(math.tanh(env.np_random.normal()) + action)), False

    spec = gym.envs.registration.EnvSpec("Noisy-v0", lambda: Scripted(step, actions=2))
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(spec, max_episode_steps=5))
    assert solve(env).value == pytest.approx(5, abs=1e-11)


def test_a_start_may_need_the_very_value_of_a_draw():
    def start(env):
        env.side = int(in_floats(env.np_random.normal()) > 1)
        return env.side

    env = Scripted(lambda e, _: (0, e.side, True), start)
    assert solve(env).value == pytest.approx(PHI(-1), abs=1e-12)
