"""Two generators with one seed give the same numbers, so their draws are not independent."""

# ruff: noqa: NPY002

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from exactgym import InputError, from_env, solve
from exactgym.capture.search import real_play


@pytest.fixture(autouse=True)
def little_real_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 200)


class TwoCoins(gym.Env):
    """It pays if two coins agree. `seeded` is called for a seed, and `always` on every reset."""

    observation_space = spaces.Discrete(1)

    def __init__(self, first, second, seeded=None, always=None, **fields):
        self.action_space = spaces.Discrete(2)
        self.first, self.second, self.seeded, self.always = first, second, seeded, always
        vars(self).update(fields)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.always:
            self.always(self, seed)
        if self.seeded and seed is not None:
            self.seeded(self, seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.first(self) == self.second(self)), True, False, {}


def a(env):
    return env.a.random() < 0.5


def b(env):
    return env.b.random() < 0.5


def own(env):
    return env.np_random.random() < 0.5


def new_b(env, seed):
    env.b = np.random.default_rng(seed)


def seeding_its_space(env, seed):
    env.action_space.seed(seed)


def seeding_numpy(env, seed):
    np.random.seed(seed)
    env.b.seed(seed)


def pair(make, offset=0):
    return {"a": make(7), "b": make(7 + offset)}


def in_a_list():
    both = [np.random.default_rng(7), np.random.default_rng(7)]
    return TwoCoins(lambda _: both[0].integers(2), lambda _: both[1].integers(2))


def real_mean(env):
    env.reset(seed=3)
    return np.mean([env.reset() and env.step(0)[1] for _ in range(200)])


TWINS = {
    "constructor": lambda: TwoCoins(a, b, **pair(np.random.default_rng)),
    "RandomState": lambda: TwoCoins(a, b, **pair(np.random.RandomState)),
    "Random": lambda: TwoCoins(a, b, **pair(random.Random)),
    "in a list": in_a_list,
    "reset's seed": lambda: TwoCoins(own, b, new_b, b=np.random.default_rng(1)),
    "a space": lambda: TwoCoins(
        lambda env: env.np_random.integers(2),
        lambda env: env.action_space.sample(),
        seeding_its_space,
    ),
    "a global": lambda: TwoCoins(
        lambda _: np.random.random() < 0.5, b, seeding_numpy, b=np.random.RandomState(1)
    ),
}


@pytest.mark.parametrize("make", TWINS.values(), ids=TWINS)
def test_drawing_from_two_generators_with_one_seed_is_refused(make):
    assert real_mean(make()) == 1  # and not a half
    with pytest.raises(InputError, match=r"stay in step\. .* and .* have one seed"):
        solve(make())


APART = {
    "two seeds": lambda: TwoCoins(a, b, **pair(np.random.default_rng, 1)),
    "two algorithms": lambda: TwoCoins(a, b, a=random.Random(7), b=np.random.RandomState(7)),
    "one is idle": lambda: TwoCoins(a, a, **pair(np.random.default_rng)),
    "np_random is idle": lambda: TwoCoins(b, b, new_b, b=np.random.default_rng(1)),
    "the space is idle": lambda: TwoCoins(own, own, seeding_its_space),
    "one is used less": lambda: TwoCoins(
        lambda env: a(env) and b(env), own, **pair(np.random.default_rng)
    ),
    "each reset seeds an idle one": lambda: TwoCoins(own, own, always=new_b),
    "one under two names": lambda: TwoCoins(a, b, **dict.fromkeys("ab", np.random.default_rng(7))),
}


@pytest.mark.parametrize("make", APART.values(), ids=APART)
def test_generators_that_do_not_repeat_each_other_are_independent(make):
    assert real_mean(make()) == pytest.approx(0.5, abs=0.15)
    assert solve(make()).value == pytest.approx(0.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: TwoCoins(own, b, always=new_b),
        lambda: TwoCoins(
            lambda env: env.np_random.integers(2),
            lambda env: env.action_space.sample(),
            always=seeding_its_space,
        ),
    ],
)
def test_twins_that_change_play_only_when_each_episode_is_seeded_are_refused(make):
    env = make()
    assert real_mean(env) == pytest.approx(0.5, abs=0.15)
    assert all(env.reset(seed=seed) and env.step(0)[1] for seed in range(50))
    with pytest.raises(InputError, match=r"each episode is given a seed.*have one seed"):
        solve(make())


@pytest.mark.slow
def test_twins_do_not_delay_the_refusal_of_a_step_that_never_ends():
    import torch

    def rejecting(env):
        while env.np_random.integers(6) < 6:
            pass

    np.random.seed(7)
    torch.manual_seed(7)
    with pytest.raises(InputError, match="for ever"):
        solve(TwoCoins(rejecting, own))
    np.random.seed(8)  # so that later tests have no twins


def test_a_twin_is_found_a_little_ahead_and_on_a_branch_that_play_misses():
    def rarely(env):
        return env.np_random.random() < 1e-9 and a(env) == b(env)

    env = TwoCoins(rarely, lambda _: True, **pair(np.random.default_rng))
    env.a.random(100)
    with pytest.raises(InputError, match=r"TwoCoins\.a and TwoCoins\.b"):
        from_env(env)


def test_twins_that_one_action_keeps_in_step_are_refused():
    class Choice(TwoCoins):
        def step(self, action):
            return super().step(action) if action else (0, float(a(self)), True, False, {})

    with pytest.raises(InputError, match="one seed"):
        solve(Choice(a, b, **pair(np.random.default_rng)))


def test_an_answer_for_two_seeds_is_not_remembered_for_one():
    def late(env):
        return env.np_random.random() < 1e-9 and a(env) == b(env)

    assert solve(TwoCoins(late, own, **pair(np.random.default_rng, 1))).value == pytest.approx(0.5)
    with pytest.raises(InputError, match="one seed"):
        solve(TwoCoins(late, own, **pair(np.random.default_rng)))


@pytest.mark.slow
def test_torch_and_numpy_make_the_same_integers_of_one_seed():
    import torch

    def make(seed):
        return TwoCoins(
            lambda env: int(torch.randint(2, (), generator=env.a)),
            lambda env: env.b.randint(2),
            a=torch.Generator().manual_seed(7),
            b=np.random.RandomState(seed),
        )

    assert real_mean(make(7)) == 1
    with pytest.raises(InputError, match="one seed"):
        solve(make(7))
    assert solve(make(8)).value == pytest.approx(0.5)
