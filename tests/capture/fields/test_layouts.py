"""A layout that an environment draws once, from a generator of its own, is fixed."""

import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from exactgym import InputError, estimate, evaluate, solve
from exactgym.capture.search import real_play

MAKERS = [np.random.default_rng, np.random.RandomState, random.Random]


@pytest.fixture(autouse=True)
def _brief_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 100)


class Prizes(gym.Env):
    """Each of five doors pays a prize, which the first reset draws."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(5)

    def __init__(self, builder):
        self.builder, self.prizes = builder, None

    def build(self):
        if self.prizes is None:
            self.prizes = [self.builder.random() for _ in range(5)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.build()
        return 0, {}

    def step(self, door):
        return 0, self.prizes[door], True, False, {}


class BuiltInTheFirstStep(Prizes):
    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, door):
        self.build()
        return super().step(door)


class WithNoise(Prizes):
    """The same generator also gives the start, and withholds one prize in four."""

    def reset(self, **options):
        super().reset(**options)
        return int(self.builder.random() < 0.5), {}

    def step(self, door):
        return 0, self.prizes[door] * (self.builder.random() < 0.75) / 0.75, True, False, {}


def real_prizes(env):
    twin = copy.deepcopy(env)
    twin.reset(seed=123), twin.step(0)
    return twin.prizes


@pytest.mark.slow
@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("kind", [Prizes, BuiltInTheFirstStep, WithNoise])
def test_the_value_is_that_of_this_very_object(kind, make):
    for seed in (7, None):
        env = kind(make(seed))
        before, prizes = pickle.dumps(env), real_prizes(env)
        assert solve(gym.wrappers.TimeLimit(env, 9)).value == pytest.approx(max(prizes))
        assert evaluate(env, lambda seen: 3).value == pytest.approx(prizes[3])
        assert pickle.dumps(env) == before


@pytest.mark.parametrize("kind", [Prizes, BuiltInTheFirstStep, WithNoise])
def test_the_generator_may_itself_be_made_on_first_use(kind):
    class Late(kind):
        def build(self):
            if self.builder is None:
                self.builder = np.random.default_rng(self.layout_seed)
            super().build()

    for seed in (7, 8):
        env = Late(None)
        env.layout_seed = seed
        assert solve(env).value == pytest.approx(max(real_prizes(env)))
        assert env.builder is None


@pytest.mark.parametrize("fault", ["the seed of the reset", "made again, rarely"])
def test_one_that_is_not_made_once_from_a_fixed_seed_is_refused(fault):
    class Late(Prizes):
        def reset(self, *, seed=None, options=None):
            if self.builder is None:
                is_given = fault == "the seed of the reset" and seed is not None
                self.builder = np.random.default_rng(seed if is_given else 7)
            return super().reset(seed=seed)

        def step(self, door):
            if fault == "made again, rarely" and self.np_random.random() < 1e-7:
                self.builder = None
            return super().step(door)

    with pytest.raises(InputError, match="a seed of its own"):
        solve(Late(None))


@pytest.mark.slow
def test_an_estimate_plays_the_same_layout():
    env = Prizes(np.random.default_rng(7))
    assert estimate(env, lambda seen: 3, episodes=20).value == pytest.approx(real_prizes(env)[3])


class Doors(Prizes):
    def build(self):
        if self.prizes is None:
            self.prizes = np.eye(5)[int(5 * self.source().random())]

    def source(self):
        return self.builder


class FromTheResetsGenerator(Doors):
    def source(self):
        return self.np_random


class FromTheGlobalOne(Doors):
    def source(self):
        return random


class SeededAgainByReset(Doors):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.builder.seed(seed)
        return super().reset(seed=seed)


class AfterNoiseThatThePolicyDecides(Doors):
    reset = BuiltInTheFirstStep.reset

    def step(self, door):
        for _ in range(door):
            self.builder.random()
        self.build()
        return super().step(door)


@pytest.mark.parametrize(
    "kind",
    [FromTheResetsGenerator, FromTheGlobalOne, SeededAgainByReset, AfterNoiseThatThePolicyDecides],
)
def test_a_layout_that_play_has_yet_to_decide_is_refused_until_it_is_drawn(kind):
    env = kind(random.Random(7))
    with pytest.raises(InputError, match=r"remembers .*prizes.*reset the environment yourself"):
        solve(env)
    env.reset(seed=0), env.step(0)
    assert solve(env).value == 1


def test_a_layout_that_is_drawn_again_much_later_is_refused():
    class Rebuilt(Doors):
        episodes = 0

        def build(self):
            self.episodes += 1
            if self.episodes % 10**6 == 0:
                self.prizes = None
            super().build()

    with pytest.raises(InputError, match="remembers"):
        solve(Rebuilt(random.Random(7)))
