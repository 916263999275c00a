"""A random walk to which a test adds some book-keeping, and what is known of it."""

import pickle

import gymnasium as gym
import pytest
from gymnasium import spaces

from exactgym import InputError, evaluate, solve

RARE = 1e-7  # far too seldom for the check against real play


class Walk(gym.Env):
    """Up or stay, evenly, from 0 to 3, for -1 a step: three states, worth -6."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(1)

    def start(self):
        pass

    def pay(self):
        return -1.0

    def keep(self, reward, done):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return 0, self.start() or {}

    def step(self, action):
        self.x += int(self.np_random.integers(2))
        reward, done = self.pay(), self.x == 3
        return self.x, reward, done, False, self.keep(reward, done) or {}

    def rarely(self, bonus):
        """Return -1, and once in a long while `bonus` times as much as makes up for that."""
        return -1.0 + (bonus / RARE if self.np_random.random() < RARE else 0.0)


def cases(found):
    """Return a decorator that adds a class to `found`."""
    return lambda kind: found.append(pytest.param(kind, id=kind.__name__)) or kind


def play(env, episodes):
    for seed in range(episodes):
        env.reset(seed=seed)
        while not env.step(0)[2]:
            pass
    return env


def held_by(env):
    shared = {name: each for name, each in vars(type(env)).items() if type(each) in (dict, list)}
    return pickle.dumps((vars(env), shared)), {*vars(type(env))}


def assert_is_the_walk(env):
    before, best = held_by(env), solve(env)
    assert (len(best.values), best.value) == (3, pytest.approx(-6, abs=1e-10))
    assert evaluate(env, "random").value == pytest.approx(-6, abs=1e-10)
    assert held_by(env) == before


def assert_is_refused(env, field=""):
    before = held_by(env)
    with pytest.raises(InputError, match=f"remembers .*{field}.* from one episode to the next"):
        solve(env)
    assert held_by(env) == before
