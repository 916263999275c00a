"""An environment in another process counts just as it would in this one, or is refused."""

import os
import threading
from contextlib import closing

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle
from stable_baselines3.common import monitor
from stable_baselines3.common.vec_env import SubprocVecEnv

import exactgym
from exactgym import InputError

VECTORS = {
    "subproc": lambda makers: SubprocVecEnv(makers, "fork"),
    "async": lambda makers: gym.vector.AsyncVectorEnv(makers, context="fork"),
}
SETTINGS = {"prize": 1.0}


@pytest.fixture(params=VECTORS)
def vector(request):
    return lambda *makers: closing(VECTORS[request.param](list(makers)))


class Stairs(gym.Env):
    """Four steps, and action 1 pays a prize on each."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)
    factor = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stair = 0
        return 0, {}

    def step(self, action):
        self.stair += 1
        return self.stair, self.factor * SETTINGS["prize"] * int(action), self.stair == 4, False, {}


def ones(observations):
    return np.ones(len(observations), int)


class Monitor(gym.Wrapper):
    def step(self, action):
        return self.env.step(0)


class TimeLimit(gym.wrappers.TimeLimit):
    def step(self, action):
        return super().step(1 - action)


class Nameless(Monitor):
    def __str__(self):
        return str(self.env)


class Remade(Stairs, EzPickle):
    def __init__(self):
        EzPickle.__init__(self)


def with_a_replaced_step():
    env = gym.wrappers.RecordEpisodeStatistics(Stairs())
    env.step = lambda _: env.env.step(0)
    return env


def changed_after_it_was_made():
    env = Remade()
    env.factor = 3.0
    return env


WRAPPED = {
    "a library's name": (lambda: Monitor(Stairs()), 0),
    "a subclass": (lambda: TimeLimit(Stairs(), 9), 0),
    "no name": (lambda: Nameless(Stairs()), 0),
    "a replaced step": (with_a_replaced_step, 0),
    "actions": (lambda: gym.wrappers.TransformAction(Stairs(), lambda a: 1 - a, None), 0),
    "rewards": (lambda: gym.wrappers.TransformReward(Stairs(), lambda r: r - 3), -8),
    "two limits": (lambda: gym.wrappers.TimeLimit(gym.wrappers.TimeLimit(Stairs(), 2), 3), 2),
    "an open log": (lambda: monitor.Monitor(Stairs(), "log"), 4),
    "EzPickle": (changed_after_it_was_made, 12),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRAPPED)
def test_a_workers_wrappers_count_whatever_they_are_called(vector, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, earned = WRAPPED[name]
    with vector(make) as envs:
        assert exactgym.evaluate(envs, ones).value == earned


@pytest.mark.parametrize("name", ["EzPickle", "rewards", "a library's name", "two limits"])
def test_workers_that_differ_are_refused(vector, name):
    with vector(Stairs, WRAPPED[name][0]) as envs, pytest.raises(InputError, match="differ"):
        exactgym.solve(envs)


def test_a_global_that_only_the_worker_has_is_noticed(vector):
    here = os.getpid()

    def make():
        SETTINGS["prize"] = 1.0 if os.getpid() == here else 5.0
        return Stairs()

    with vector(make) as envs, pytest.raises(InputError, match="plays otherwise"):
        exactgym.solve(envs)


def test_the_workers_play_on_after_an_answer_and_after_a_refusal(vector):
    def locked():
        env = Stairs()
        env.lock = threading.Lock()
        return env

    with vector(Stairs) as plain, vector(locked) as unpicklable:
        for envs in (plain, unpicklable):
            envs.reset()
            envs.step(np.ones(1, int))
        assert exactgym.solve(plain).value == 4
        with pytest.raises(InputError, match=r"cannot be copied.*DummyVecEnv"):
            exactgym.solve(unpicklable)
        assert [envs.step(np.ones(1, int))[0][0] for envs in (plain, unpicklable)] == [2, 2]
    with pytest.raises(InputError, match="closed"):
        exactgym.solve(plain)


def test_a_class_that_is_sent_whole_leaves_the_users_own_as_it_was(vector):
    class Local(Stairs):
        def step(self, action):
            return super().step(1 - action)

    step = Local.step
    cloudpickle.dumps(Local)  # as starting a worker by spawn does
    with vector(Local) as envs:
        assert exactgym.evaluate(envs, ones).value == 0
    assert Local.step is step
