import time
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from exactgym import InputError, from_env, solve
from strangers import GridWorld, Scripted, begin, one_shot


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Pendulum-v1"])
def test_continuous_environments(name):
    with pytest.raises(InputError, match="continuous"):
        solve(name)


def test_a_continuous_environment_with_a_fixed_start():
    def step(env, action):
        env.angle = np.sin(3 * env.angle + action + 1)
        return 0, env.angle, False

    with pytest.raises(InputError, match=r"continuous: Scripted.angle"):
        solve(Scripted(step, begin(angle=0.0), actions=3))


def test_memory_is_not_spent_past_its_limit(monkeypatch):
    def step(env, action):
        env.trail = np.roll(env.trail, 1)
        env.trail[0] = action
        return 0, env.trail[-1], False

    solve(one_shot(lambda e: 0))
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.02")
    tracemalloc.start()
    with pytest.raises(InputError, match=r"memory limit.*Scripted.trail.*EXACTGYM_MEMORY_GB"):
        solve(Scripted(step, begin(trail=lambda: np.zeros(4000)), actions=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.03e9


def test_what_only_real_play_shows_is_refused_with_the_step():
    with pytest.raises(InputError, match=r"real play, .*the action \d gave .*The table has"):
        solve(one_shot(lambda env: time.perf_counter_ns() // 1000))


class OldStep(GridWorld):
    def step(self, action):
        return *super().step(action)[:3], {}


class OldReset(GridWorld):
    def reset(self):
        return super().reset()[0]


class NoSeed(GridWorld):
    def reset(self):
        return super().reset()


class BrokenReset(GridWorld):
    def reset(self):
        raise TypeError("this needs a 'seed'")


class NoReset:
    observation_space = action_space = spaces.Discrete(2)

    def step(self, action):
        return 0, 0.0, True, False, {}


class Broken(GridWorld):
    def step(self, action):
        return super().step([0, 1, 2][action])


class Theirs:
    """Another library's wrapper."""

    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(vars(self)["env"], name)

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, 2 * reward, *rest


class Holder:
    def __init__(self, env):
        self._env = env


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (OldStep(), "terminated, truncated.*old `gym`"),
        (OldReset(), "observation, info.*old `gym`"),
        (gym.wrappers.TimeLimit(NoSeed(), 5), r"reset\(self, \*, seed=None"),
        (BrokenReset(), r"reset\(\) failed .TypeError"),
        (NoReset(), r"reset\(\) failed .AttributeError"),
        (Broken(), r"step\(3\) failed .IndexError"),
        (Holder(GridWorld()), "not a Gymnasium environment.*`_env`"),
        (one_shot(lambda env: np.nan), "reward nan"),
        (
            one_shot(lambda env: 0, action_space=spaces.MultiDiscrete([100] * 4)),
            "100,000,000 actions",
        ),
    ],
)
def test_what_is_no_sound_gymnasium_environment_has_its_cause_named(env, reason):
    with pytest.raises(InputError, match=reason):
        solve(env)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FrozenLake-v1", "exactgym/FencingRelay-v0"])
def test_what_acts_as_an_environment_is_followed_as_one(name):
    env = gym.make(name, **({"targets": (2, 4, 6)} if "Relay" in name else {}))
    assert solve(Theirs(env)).value == pytest.approx(2 * solve(env).value, abs=1e-12)
    assert solve(NoSeed()).value == solve(GridWorld()).value


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"key": "position"}, "Give a function"),
        ({"key": lambda env: env.position}, "not hashable"),
        ({"seeds": 3}, "List one or more"),
        ({"seeds": [-1]}, "at least 0"),
        ({"max_states": 0}, "at least 1"),
    ],
)
def test_bad_options(options, reason):
    with pytest.raises(InputError, match=reason):
        from_env(GridWorld(), **options)
