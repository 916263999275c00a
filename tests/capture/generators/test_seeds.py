"""The ways in which people seed their generators are followed, and never frozen into one sample."""

# ruff: noqa: NPY002

import random
import secrets
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import seeding
from numpy.random import PCG64, Generator, SeedSequence
from scipy import stats

from exactgym import InputError, from_env, solve
from exactgym.capture.search import real_play


@pytest.fixture(autouse=True)
def little_real_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 600)  # the values are known, and seeding is slow


class Seeded(gym.Env):
    """Two rolls of a die with three faces, by a generator that `reset` sets up.

    A roll pays 1 if it is the same as the one before it, so the value is 1/3.
    """

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(1)

    def __init__(self, set_up, roll=lambda env: env.rng.choice(3), **fields):
        self.set_up, self.roll = set_up, roll
        vars(self).update(fields)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rng, self.last = self.set_up(self, seed), 3
        return 3, {}

    def step(self, action):
        before, self.last = self.last, int(self.roll(self))
        return self.last, float(before == self.last), before < 3, False, {}


def drawn(env):
    return int(env.np_random.integers(2**32))


def as_in_old_gym(env, seed):
    rng, env.seed_used = seeding.np_random(seed)
    env.action_space.seed(env.seed_used)
    return rng


def a_seed_for_everything(env, seed):
    if seed is None:
        seed = np.random.default_rng().integers(2**32)
    assert isinstance(seed, int | np.integer) and seed >= 0
    print(f"The seed is {seed}.")
    env.action_space.seed(int(seed))
    random.seed(int(seed))
    np.random.seed(seed)
    np.random.seed(seed)
    return np.random.default_rng(seed)


def seeded_globally(env, seed):
    a_seed_for_everything(env, seed)
    return np.random


def with_a_space(space, roll):
    def set_up(env, seed):
        env.space.seed(drawn(env))

    return Seeded(set_up, lambda env: roll(env.space.sample()), space=space)


def two_streams(env, seed):
    first, second = SeedSequence(seed).spawn(2)
    return np.random.default_rng(first), Generator(PCG64(second))


def of_both(env):
    return (env.rng[0].choice(3) + env.rng[1].choice(3)) % 3


def neighbours(env, _):
    seed = drawn(env)
    return np.random.default_rng(seed), np.random.default_rng(seed + 1)


def reseeded(env):
    env.own = np.random.default_rng(env.own.integers(2**63))
    return env.own.integers(3)


def nothing(env, seed):
    return None


FOLLOWED = {
    "reset's seed": lambda: Seeded(lambda e, seed: np.random.default_rng(seed)),
    "a drawn seed": lambda: Seeded(lambda e, _: np.random.default_rng(e.np_random.integers(2**32))),
    "int of one": lambda: Seeded(lambda e, _: np.random.RandomState(drawn(e))),
    "item": lambda: Seeded(lambda e, _: Generator(PCG64(e.np_random.integers(2**31 - 1).item()))),
    "in a list": lambda: Seeded(lambda e, _: np.random.default_rng([drawn(e), 7])),
    "one of many": lambda: Seeded(
        lambda e, _: np.random.default_rng(e.np_random.integers(2**32, size=4)[2])
    ),
    "getrandbits": lambda: Seeded(
        lambda e, _: np.random.default_rng(random.getrandbits(64) % 2**32)
    ),
    "random": lambda: Seeded(
        lambda e, _: random.Random(random.randint(0, 10**9)), lambda e: e.rng.randrange(3)
    ),
    "secrets": lambda: Seeded(lambda e, _: np.random.default_rng(secrets.randbits(128))),
    "bits": lambda: Seeded(lambda e, seed: Generator(PCG64(seed))),
    "other bits": lambda: Seeded(
        lambda e, seed: np.random.RandomState(np.random.MT19937(seed=seed))
    ),
    "a sequence": lambda: Seeded(lambda e, seed: Generator(np.random.Philox(SeedSequence(seed)))),
    "its words": lambda: Seeded(
        lambda e, s: np.random.RandomState(SeedSequence(s).generate_state(1)[0])
    ),
    "its children": lambda: Seeded(two_streams, of_both),
    "an old sequence": lambda: Seeded(
        lambda e, _: np.random.default_rng(e.seeds.spawn(1)[0]), seeds=SeedSequence(5)
    ),
    "a kept sequence": lambda: Seeded(
        lambda e, s: SeedSequence(s), lambda e: np.random.default_rng(e.rng.spawn(1)[0]).choice(3)
    ),
    "neighbours": lambda: Seeded(neighbours, of_both),
    "old gym": lambda: Seeded(as_in_old_gym),
    "everything": lambda: Seeded(a_seed_for_everything),
    "globals": lambda: Seeded(seeded_globally),
    "on each step": lambda: Seeded(nothing, reseeded, own=np.random.default_rng(0)),
    "a space": lambda: with_a_space(spaces.Discrete(3), int),
    "a tuple": lambda: with_a_space(spaces.Tuple([spaces.Discrete(3)] * 2), lambda x: sum(x) % 3),
    "a dict": lambda: with_a_space(spaces.Dict(a=spaces.Box(0, 2, (1,), int)), lambda x: x["a"][0]),
    "one of": lambda: with_a_space(
        spaces.OneOf([spaces.Discrete(3), spaces.Discrete(3)]), lambda x: x[1]
    ),
    "a new space": lambda: Seeded(
        nothing, lambda e: spaces.Box(0, 2, (1,), int, drawn(e)).sample()[0]
    ),
    "scipy's default": lambda: Seeded(nothing, lambda e: stats.randint.rvs(0, 3)),
    "scipy, held": lambda: Seeded(nothing, lambda e: e.law.rvs(), law=stats.randint(0, 3)),
    "scipy, seeded": lambda: Seeded(
        nothing, lambda e: stats.randint.rvs(0, 3, random_state=drawn(e))
    ),
    "scipy, many": lambda: Seeded(
        nothing, lambda e: stats.multinomial.rvs(1, [1 / 3] * 3).argmax()
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLLOWED)
def test_a_habit_of_seeding_is_followed(name):
    assert solve(FOLLOWED[name]()).value == pytest.approx(1 / 3, abs=1e-14)
    assert stats.randint.random_state is np.random.mtrand._rand


def twice(make, other=None):
    def set_up(env, _):
        seed = drawn(env)
        return make(seed), (other or make)(seed)

    return set_up


def rarely(roll):
    return lambda env: roll(env) if env.np_random.random() < 1e-9 else 0


def over_again(env):
    seed, rolls = drawn(env), []
    for _ in range(2):
        np.random.seed(seed)
        rolls.append(np.random.randint(3))
    return max(rolls)


def from_two_tuples(env):
    seed = drawn(env)
    return max(spaces.Tuple([spaces.Discrete(3)], seed=seed).sample()[0] for _ in range(2))


@pytest.mark.parametrize(
    "env",
    [
        Seeded(twice(lambda s: np.random.default_rng(s)), rarely(of_both)),
        Seeded(
            twice(lambda s: np.random.default_rng([s, 0]), lambda s: Generator(PCG64(s))),
            rarely(of_both),
        ),
        Seeded(
            twice(lambda s: np.random.RandomState(s), lambda s: np.random.seed(s) or np.random),
            rarely(of_both),
        ),
        Seeded(
            twice(lambda s: np.random.default_rng(s)),
            rarely(lambda e: e.rng[e.last == 3].choice(3)),
        ),
        Seeded(lambda e, _: drawn(e), rarely(lambda e: np.random.default_rng(e.rng).choice(3))),
        Seeded(nothing, rarely(lambda e: np.random.default_rng(e.np_random_seed).choice(3))),
        Seeded(nothing, rarely(over_again)),
        Seeded(nothing, rarely(from_two_tuples)),
    ],
)
def test_generators_that_repeat_each_other_are_refused(env):
    with pytest.raises(InputError, match="one seed twice"):
        solve(env)


@pytest.mark.parametrize(
    "use",
    [
        lambda seed: seed % 3,
        lambda seed: seed < 5,
        lambda seed: seed == 5,
        lambda seed: seed & 1,
        lambda seed: hash(seed) % 2,
        lambda seed: np.array([seed], np.int64)[0] > 1,
        lambda seed: random.Random(f"{seed}").randrange(3),
    ],
)
def test_a_huge_integer_whose_value_is_used_is_refused(use):
    with pytest.raises(InputError, match=r"too many to list|a text that holds"):
        solve(Seeded(nothing, rarely(lambda env: use(drawn(env)))))


def test_a_draw_that_goes_round_the_listing_generator_is_refused():
    with pytest.raises(InputError, match="own bits"):
        solve(
            Seeded(nothing, rarely(lambda e: np.random.Generator.integers(e.np_random, 1, 3) > 0))
        )


def test_a_sequence_of_seeds_is_left_as_it_was():
    env = FOLLOWED["an old sequence"]()
    held = env.seeds
    solve(env)
    assert env.seeds is held and held.n_children_spawned == 0


@pytest.mark.slow
def test_a_seed_from_a_short_range_is_listed_as_it_really_plays():
    def roll(env):
        return np.random.default_rng(env.np_random.integers(10)).integers(3)

    shares = np.bincount([np.random.default_rng(seed).integers(3) for seed in range(10)]) / 10
    assert solve(Seeded(nothing, roll)).value == pytest.approx(shares @ shares, abs=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a drawn seed", "bits", "its children", "globals", "a tuple"])
def test_seeds_fix_the_start_and_leave_the_steps_to_chance(name):
    copy = from_env(FOLLOWED[name](), seeds=[1, 2])
    assert solve(copy).value == pytest.approx(1 / 3, abs=1e-14)


@pytest.mark.slow
def test_a_library_that_a_step_imports_is_followed_and_torch_is_not_imported():
    script = """if True:
        import sys, exactgym
        from gymnasium import Env, spaces

        class Late(Env):
            observation_space = action_space = spaces.Discrete(1)

            def reset(self, *, seed=None, options=None):
                return 0, {}

            def step(self, action):
                from scipy.stats import bernoulli
                return 0, bernoulli.rvs(0.25), True, False, {}

        assert exactgym.solve(Late()).value == 0.25 and "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
