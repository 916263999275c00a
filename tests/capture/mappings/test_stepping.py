"""Wrappers of a vector that have a `step` of their own count if they only map observations."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
)

import exactgym
from exactgym import InputError


class Corridor(gym.Env):
    """Five steps. Action 1 pays 1 on the first three, and action 0 on the last two."""

    observation_space = spaces.Dict(t=spaces.Box(0, 5, (1,), np.int64), flag=spaces.Discrete(2))
    action_space = spaces.Discrete(2)

    def observe(self):
        return {"t": np.array([self.t]), "flag": 0}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.t = float(action == (self.t < 3)), self.t + 1
        return self.observe(), reward, self.t == 5, False, {"is_late": self.t == 4}


class Guess(Corridor):
    """A coin shows in the flag, and naming it pays 1."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = int(self.np_random.random() < 0.3)
        return self.observe() | {"flag": self.coin}, {}

    def step(self, action):
        return self.observe(), float(action == self.coin), True, False, {}


class Picked(VecEnvWrapper):
    def __init__(self, venv):
        super().__init__(venv, venv.observation_space["t"])

    def reset(self):
        return self.venv.reset()["t"]

    def step_async(self, actions):
        self.venv.step_async(actions)

    def step_wait(self):
        seen, rewards, dones, infos = self.venv.step_wait()
        for done, info in zip(dones, infos, strict=True):
            if done:
                info["terminal_observation"] = info["terminal_observation"]["t"]
        return self.finish(seen["t"], rewards, dones, infos)

    def finish(self, *result):
        return result


class PickedInGymnasium(VectorWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.single_observation_space = env.single_observation_space["t"]
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, **arguments):
        seen, infos = self.env.reset(**arguments)
        return seen["t"], infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return seen["t"], *rest


PICKING = {
    "SB3's": lambda env: VecMonitor(VecExtractDictObs(DummyVecEnv([env] * 2), "t")),
    "of a fast copy": lambda env: VecExtractDictObs(exactgym.make_vec_env(env(), 3), "t"),
    "own": lambda env: Picked(DummyVecEnv([env] * 2)),
    "own, in Gymnasium": lambda env: PickedInGymnasium(SyncVectorEnv([env] * 2)),
    "Gymnasium's": lambda env: vector.FlattenObservation(
        vector.FilterObservation(SyncVectorEnv([env] * 2), ["t"])
    ),
}


def early(t):
    return (t[:, 0] < 2).astype(int)


@pytest.mark.parametrize("kind", PICKING)
def test_a_wrapper_that_picks_a_key_is_applied(kind):
    assert exactgym.evaluate(PICKING[kind](Corridor), early).value == 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", PICKING)
def test_what_it_leaves_out_is_hidden_from_the_optimum(kind):
    envs = PICKING[kind](Guess)
    assert exactgym.solve(envs).value == pytest.approx(0.7)
    recorded = exactgym.RecordRegret(envs)
    recorded.reset()
    recorded.step(np.ones(envs.num_envs, int))
    assert recorded.episode_regrets == pytest.approx([0.4] * envs.num_envs)


def test_frames_may_be_stacked_outside_it():
    envs = VecFrameStack(VecExtractDictObs(DummyVecEnv([Corridor]), "t"), 2)
    assert exactgym.estimate(envs, lambda t: early(t[:, 1:]), episodes=4).value == 4


def bonus(self, t, rewards, dones, infos):
    return t, rewards + 1 if t[0, 0] == 4 else rewards, dones, infos


def bonus_in_place(self, t, rewards, dones, infos):
    rewards[t[:, 0] == 4] = 7
    return t, rewards, dones, infos


def ends_early(self, t, rewards, dones, infos):
    dones |= t[:, 0] == 4
    return t, rewards, dones, infos


def shows_the_reward(self, t, rewards, dones, infos):
    return t * int(np.any(rewards != 99)), rewards, dones, infos


def reads_info(self, t, rewards, dones, infos):
    return t + bool(infos[0].get("never")), rewards, dones, infos


def blank_at_starts(self, t, rewards, dones, infos):
    return np.where(dones[:, None], 5, t), rewards, dones, infos


def tires(self, t, rewards, dones, infos):
    self.steps = vars(self).get("steps", 0) + 1
    return t * (self.steps < 10**6), rewards, dones, infos


def steps_twice(self, *result):
    self.venv.step_wait()
    return result


@pytest.mark.parametrize(
    "finish",
    [
        bonus,
        bonus_in_place,
        ends_early,
        shows_the_reward,
        reads_info,
        blank_at_starts,
        tires,
        steps_twice,
    ],
)
def test_one_that_does_more_is_refused(finish):
    envs = type("Busy", (Picked,), {"finish": finish})(DummyVecEnv([Corridor] * 2))
    with pytest.raises(InputError, match="Busy steps a whole vector"):
        exactgym.solve(envs)


def test_one_that_remembers_its_reset_or_changes_actions_is_refused():
    class Relative(Picked):
        def reset(self):
            self.first = super().reset()
            return self.first

        def finish(self, t, *rest):
            return t + (self.first > 99), *rest

    class Flipped(Picked):
        def step_async(self, actions):
            self.venv.step_async(1 - actions)

    for kind in (Relative, Flipped):
        envs = kind(DummyVecEnv([Corridor]))
        envs.reset()
        with pytest.raises(InputError, match="steps a whole vector"):
            exactgym.solve(envs)


def test_one_that_acts_otherwise_only_on_real_arrays_is_refused():
    def finish(self, t, rewards, *rest):
        return t, 2 * rewards if type(rewards) is np.ndarray else rewards, *rest

    envs = type("Careful", (Picked,), {"finish": finish})(DummyVecEnv([Corridor]))
    with pytest.raises(InputError, match="changes more than observations"):
        exactgym.solve(envs)
