"""Environments that draw with torch have their known values, or are refused."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions as laws
from walks import Walk

from exactgym import InputError, from_env, solve
from exactgym.capture.search import real_play
from strangers import Scripted, begin, one_shot

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def little_real_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 100)  # the values are known, and torch is slow


P = torch.tensor([0.5, 0.125, 0.375])
ROWS = torch.tensor([[1.0, 3.0], [2.0, 2.0]])


def in_place(fill):
    tensor = torch.zeros(2)
    fill(tensor)
    return tensor


def forked(seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return torch.randint(1000, ())


def generator(seed):
    return torch.Generator().manual_seed(seed)


MEANS = {
    "randint": (lambda e: torch.randint(4, (1,)).item(), 1.5),
    "from low": (lambda e: torch.randint(1, 7, (2,)).max(), 161 / 36),
    "by keyword": (lambda e: torch.randint(low=2, high=4, size=(), dtype=torch.float32), 2.5),
    "out": (lambda e: in_place(lambda x: torch.randint(3, (2,), out=x)).sum(), 2),
    "randint_like": (lambda e: torch.randint_like(P, 1, 3).prod(), 1.5**3),
    "random_": (lambda e: in_place(lambda x: x.random_(1, 4)).prod(), 4),
    "random_ of a view": (lambda e: in_place(lambda x: x[:1].random_(4)).sum(), 1.5),
    "random_ of bools": (lambda e: torch.zeros(2, dtype=torch.bool).random_().all(), 0.25),
    "randperm": (lambda e: (torch.randperm(4) != torch.arange(4)).all(), 9 / 24),
    "two of a deck": (lambda e: (torch.randperm(12)[:2] % 2).prod(), 5 / 22),
    "multinomial": (lambda e: torch.multinomial(P, 1), 0.875),
    "by rows": (lambda e: ROWS.multinomial(2, replacement=True).sum(), 2.5),
    "no replacement": (lambda e: torch.multinomial(P, 2)[1] == 1, 0.5 / 4 + 0.375 / 5),
    "bernoulli": (lambda e: torch.bernoulli(P) @ torch.tensor([1.0, 2, 4]), 2.25),
    "bernoulli_": (lambda e: in_place(lambda x: x.bernoulli_(0.3)).prod(), 0.09),
    "its own p": (lambda e: (p := P.clone()).bernoulli_(p).sum(), 1),
    "poisson": (lambda e: torch.poisson(torch.tensor(2.5)) ** 2, 2.5 + 2.5**2),
    "binomial": (lambda e: torch.binomial(torch.tensor([4.0]), P[1:2]), 0.5),
    "geometric_": (lambda e: torch.empty(()).geometric_(0.25), 4),
    "a threshold": (lambda e: torch.rand(1) < 0.3, 0.3),
    "reflected": (lambda e: 2**-20 > torch.rand(()), 2**-20),  # noqa: SIM300
    "item": (lambda e: torch.rand(1).item() < 0.3, 0.3),
    "float": (lambda e: float(torch.rand(1)) < 0.3, 0.3),
    "numpy": (lambda e: (torch.rand(2).numpy() < 0.25).sum(), 0.5),
    "thresholds": (lambda e: (torch.rand(3) < P).sum(), 1),
    "one draw twice": (lambda e: ((u := torch.rand(2))[0] < 0.5) & (u.tolist()[0] > 0.2), 0.3),
    "unpacked": (lambda e: sum(u < 0.25 for u in torch.rand(1, 2).squeeze(0)), 0.5),
    "rand_like": (lambda e: torch.where(torch.rand_like(P) < 0.1, P, 0).sum(), 0.1),
    "scaled": (lambda e: (1 - 2 * torch.rand(1) / 4 >= 0.9).float(), 0.2),
    "cast": (lambda e: (torch.rand(2) * 3).long().max(), 13 / 9),
    "floored": (lambda e: torch.floor(torch.rand(()).mul_(2.5)), 0.8),
    "uniform_": (lambda e: (in_place(lambda x: x.uniform_(-1, 3)) < 0).sum(), 0.5),
    "searchsorted": (lambda e: torch.searchsorted(P.cumsum(0), torch.rand(1)), 0.875),
    "Categorical": (lambda e: laws.Categorical(P).sample(), 0.875),
    "logits": (lambda e: laws.Categorical(logits=torch.zeros(2, 4)).sample().sum(), 3),
    "OneHot": (lambda e: laws.OneHotCategorical(P).sample()[2], 0.375),
    "Bernoulli": (lambda e: laws.Bernoulli(0.25).sample((2,)).sum(), 0.5),
    "Binomial": (lambda e: laws.Binomial(4, P[2]).sample(), 1.5),
    "Multinomial": (lambda e: laws.Multinomial(2, P).sample()[0] ** 2, 1.5),
    "Poisson": (lambda e: laws.Poisson(1.5).sample(), 1.5),
    "Uniform": (lambda e: laws.Uniform(1.0, 5.0).sample() < 2, 0.25),
    "randn": (lambda e: torch.randn(1) > 1, stats.norm.sf(1)),
    "rounded": (lambda e: torch.normal(1.0, 0.5, (1,)).round().clamp(0, 1), stats.norm.cdf(1)),
    "Normal": (lambda e: laws.Normal(P[0], 2.0).rsample() < 2.5, stats.norm.cdf(1)),
    "Exponential": (lambda e: laws.Exponential(2.0).sample() > 1, math.exp(-2)),
    "a constant": (
        lambda e: (
            torch.randint(99, (), generator=generator(3))
            - torch.randint(99, (), generator=generator(3))
        ),
        0,
    ),
    "a forked constant": (lambda e: forked(3) - torch.randint(1000, (), generator=generator(3)), 0),
    "a forked seed": (lambda e: forked(int(e.np_random.integers(2**31))), 499.5),
    "a seed from torch": (
        lambda e: np.random.default_rng(int(torch.randint(2**31, (1,)))).integers(3),
        1,
    ),
    "a seed from random_": (
        lambda e: torch.randint(
            3, (), generator=generator(torch.empty((), dtype=torch.int64).random_().item())
        ),
        1,
    ),
}


@pytest.mark.parametrize("name", MEANS)
def test_a_draw_has_its_mean(name):
    pay, mean = MEANS[name]
    before = torch.get_rng_state()
    assert solve(one_shot(lambda env: float(pay(env)))).value == pytest.approx(mean, rel=1e-12)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("pay", "mean"),
    [
        (lambda e: 2 + 0.1 * torch.randn(1).item(), 2),
        (lambda e: float(torch.normal(P, 0.3)[2] * 3), 1.125),
        (lambda e: 1 + torch.randn(()), 1),
        (lambda e: (1 + torch.rand(()) / 3).item(), 7 / 6),
        (lambda e: torch.randn(()).abs().item(), math.sqrt(2 / math.pi)),
    ],
)
def test_noise_in_the_reward_has_its_mean(pay, mean):
    assert solve(one_shot(pay)).value == pytest.approx(mean, abs=1e-9)


def a_pair(roll):
    def step(env, _):
        before, env.last = env.last, int(roll(env))
        return env.last, before == env.last, before < 3

    return step


class Dice(Scripted):
    """Two rolls of a die with three faces, which pay 1 if they are the same."""

    def __init__(self, set_up=lambda env, seed: None, **fields):
        roll = a_pair(lambda env: torch.randint(3, (1,), generator=env.g))
        super().__init__(roll, begin(last=3), **({"g": None} | fields))
        self.set_up = set_up

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.set_up(self, seed)
        return 3, {}


def new_generator(env, seed):
    env.g = torch.Generator()
    env.g.seed() if seed is None else env.g.manual_seed(seed)


def from_numpy(env, _):
    env.g = generator(int(env.np_random.integers(2**31)))


SEEDED = {
    "global": lambda: Dice(lambda e, seed: seed is None or torch.manual_seed(seed)),
    "global, drawn": lambda: Dice(lambda e, _: torch.manual_seed(int(e.np_random.integers(2**31)))),
    "own": lambda: Dice(lambda e, seed: seed is None or e.g.manual_seed(seed), g=generator(0)),
    "default": lambda: Dice(g=torch.default_generator),
    "new": lambda: Dice(new_generator),
    "new, drawn": lambda: Dice(from_numpy),
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_generator_is_followed_however_it_is_seeded(name):
    env = SEEDED[name]()
    held, before = env.g, (env.g or torch.default_generator).get_state()
    assert solve(env).value == pytest.approx(1 / 3, abs=1e-14)
    assert solve(from_env(env, seeds=[1, 2])).value == pytest.approx(1 / 3, abs=1e-14)
    assert env.g is held and torch.equal(before, (held or torch.default_generator).get_state())


def test_a_seeded_reset_starts_where_it_really_does():
    def start(env):
        env.cell = int(torch.randint(1000, ()))

    class Start(Scripted):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                torch.manual_seed(seed)
            return super().reset(seed=seed)

    copy = from_env(Start(lambda e, _: (0, e.cell, True), start), seeds=[7])
    assert solve(copy).value == torch.randint(1000, (), generator=generator(7))


def rarely(draw):
    return one_shot(lambda env: env.np_random.random() < 1e-9 and float(draw(env)))


def both_twisters(env):
    seed = int(env.np_random.integers(2**31))
    torch.manual_seed(seed)
    return torch.randint(4, ()) == np.random.RandomState(seed).randint(4)


def changed_through_a_view(_):
    whole = torch.rand(2)
    first = whole[0]
    whole.mul_(0.25)
    return first < 0.5


def unseeded_fork(_):
    with torch.random.fork_rng():
        return torch.randint(2, ())


def wound_back(_):
    state, first = torch.get_rng_state(), torch.randint(2, ())
    torch.set_rng_state(state)
    return first == torch.randint(2, ())


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (rarely(lambda e: torch.nn.functional.dropout(torch.ones(1))), "torch's generator"),
        (rarely(lambda e: laws.Gamma(1.0, 1.0).sample() > 1), "torch's generator"),
        (
            rarely(
                lambda e: torch.zeros(1).cauchy_(
                    generator=torch.manual_seed(e.np_random.integers(2**31))
                )
            ),
            "torch's cauchy_",
        ),
        (rarely(lambda e: torch.manual_seed(0) and torch.randint(2, ())), "seed of its own"),
        (Dice(lambda e, _: setattr(e, "g", torch.Generator())), "seed of its own"),
        (Dice(lambda e, _: e.g.manual_seed(1), g=generator(0)), "seed of its own"),
        (rarely(lambda e: torch.rand((), dtype=torch.bfloat16) < 0.3), "bfloat16"),
        (rarely(changed_through_a_view), "plays differently"),
        (rarely(both_twisters), "one seed twice"),
        (rarely(unseeded_fork), "saved state"),
        (rarely(wound_back), "saved state"),
        (rarely(lambda e: torch.randint(2**31, ()) % 2), "too many to list"),
        (
            Scripted(lambda e, _: (0, e.u.sum() < 0.5, True), begin(u=lambda: torch.rand(1))),
            "continuous",
        ),
    ],
)
def test_what_is_not_followed_is_refused_and_never_sampled(env, reason):
    with pytest.raises(InputError, match=reason):
        solve(env)


def test_bad_arguments_raise_torchs_own_error():
    with pytest.raises(InputError, match="invalid multinomial distribution"):
        solve(one_shot(lambda env: torch.multinomial(torch.zeros(2), 1)))


class Shares(Walk):
    """Once in a long while, `b` becomes a view of `a`."""

    def start(self):
        self.a, self.b = torch.zeros(1), torch.zeros(1)

    def pay(self):
        if self.x == 1 and self.np_random.random() < 1e-6:
            self.b = self.a[:]
        if self.x == 2:
            self.mark()
        return float(self.a[0] * 0 + self.b[0]) - 1

    def mark(self):
        self.a[0] = 1


def test_tensors_that_share_memory_and_change_in_place_are_refused():
    with pytest.raises(InputError, match=r"changes a tensor in place, Shares\.a"):
        solve(Shares())


def test_those_that_are_replaced_may_share_it():
    class Replaces(Shares):
        def mark(self):
            self.a = torch.ones(1)

    assert solve(Replaces()).value == pytest.approx(-6, abs=1e-10)
