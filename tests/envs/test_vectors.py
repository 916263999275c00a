from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import exactgym
from helpers import batch, case, sb3_batch
from strangers import Scripted

ACTIONS = {"relay": np.arange(3), "trial": np.float32([[0], [0.5], [1]])}


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(
    "name", ["race", "race-second", "race-coin", "relay", "trial", "pig", "continuous-coin"]
)
def test_the_native_vector_env_is_a_sync_vector_env(name, mode):
    ours = batch(name, 5, autoreset_mode=mode, max_episode_steps=4)
    theirs = gym.vector.SyncVectorEnv(
        [lambda: case(name, max_episode_steps=4)] * 5, autoreset_mode=mode
    )
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    seeds = [3, 1, 4, 1, 5]
    assert data_equivalence(ours.reset(seed=seeds), theirs.reset(seed=seeds), exact=True)
    ours.action_space.seed(0)
    for _ in range(40):
        actions = ours.action_space.sample()
        a, b = ours.step(actions), theirs.step(actions)
        finals = [
            [None if x is None else np.asarray(x).tolist() for x in info.pop("final_obs", [])]
            for info in (a[4], b[4])
        ]
        assert finals[0] == finals[1]
        assert data_equivalence(a, b, exact=True)
        if mode is AutoresetMode.DISABLED and (over := a[2] | a[3]).any():
            with pytest.raises(gym.error.ResetNeeded):
                ours.step(actions)
            assert data_equivalence(
                *(e.reset(options={"reset_mask": over}) for e in (ours, theirs)), exact=True
            )


@pytest.mark.parametrize("name", ["race", "relay", "trial"])
def test_the_sb3_env_resets_in_the_same_step_and_returns_fresh_arrays(name):
    ours = sb3_batch(name, 6, seed=7, max_episode_steps=2)
    native = batch(name, 6, autoreset_mode=AutoresetMode.SAME_STEP, max_episode_steps=2)
    last = ours.reset()
    assert np.array_equal(last, native.reset(seed=7)[0])
    for _ in range(20):
        actions, kept = native.action_space.sample(), last.copy()
        observations, rewards, dones, infos = ours.step(actions)
        expected, paid, terminated, truncated, info = native.step(actions)
        assert np.array_equal(last, kept)
        assert (observations == expected).all() and (rewards == paid).all()
        assert (rewards.dtype, dones.tolist()) == (np.float32, (terminated | truncated).tolist())
        for i in np.flatnonzero(dones):
            assert np.array_equal(infos[i]["terminal_observation"], info["final_obs"][i])
            assert infos[i]["TimeLimit.truncated"] == (not terminated[i])
        last = observations


def test_the_sb3_env_takes_options_and_attributes():
    envs = exactgym.make_vec_env("dice-race", 2, observation="scores")
    envs.set_options([{}, {"state": (50, 25)}])
    assert envs.reset().tolist() == [[0, 0], [0.5, 0.25]]
    assert not envs.reset().any()
    envs.set_attr("tag", 3, indices=1)
    assert envs.get_attr("tag") == [None, 3]
    assert envs.has_attr("action_masks") and not envs.has_attr("nothing")


@pytest.mark.parametrize("name", ["relay", "trial"])
def test_the_native_vector_env_answers_for_its_members_as_a_sync_one_does(name):
    settings = {"max_episode_steps": 4, "render_mode": "ansi"}
    both = (
        batch(name, 3, **settings),
        gym.vector.SyncVectorEnv([lambda: case(name, **settings)] * 3),
    )
    names = ["render_mode", "observation_space", "action_space", "_max_episode_steps", "render"]
    for envs in both:
        envs.reset(seed=[0, 1, 2])
        envs.step(ACTIONS[name])
        envs.set_attr("tag", ["a", "b", "c"])
        envs.set_attr("double", lambda x: 2 * x)
        assert envs.call("double", 4) == (8, 8, 8)
        with pytest.raises(ValueError, match="3"):
            envs.set_attr("tag", [1, 2])
        with pytest.raises(AttributeError):
            envs.get_attr("nothing")
    for each in [*names, "tag", *["action_masks"] * (name == "relay")]:
        assert data_equivalence(*(envs.get_attr(each) for envs in both), exact=True)
    with pytest.raises(exactgym.InputError, match="fixed"):
        both[0].set_attr("_max_episode_steps", 9)


def test_the_sb3_env_answers_for_its_members_as_a_dummy_one_of_monitors_does():
    ours = sb3_batch("relay", 3, seed=0, max_episode_steps=4)
    theirs = DummyVecEnv([lambda: Monitor(case("relay", max_episode_steps=4))] * 3)
    for envs in ours, theirs:
        envs.reset()
        masks = [info["action_mask"] for info in envs.step(ACTIONS["relay"])[3]]
        assert np.array_equal([ask() for ask in envs.get_attr("action_masks")], masks)
        assert np.array_equal(envs.env_method("action_masks", indices=[2]), masks[2:])
        assert envs.env_method("get_wrapper_attr", "_max_episode_steps", indices=1) == [4]
    for kind in Monitor, gym.wrappers.TimeLimit, gym.wrappers.NormalizeReward:
        assert ours.env_is_wrapped(kind, [0, 1]) == theirs.env_is_wrapped(kind, [0, 1])


def test_reset_infos_are_those_of_each_environments_latest_reset():
    def start(env):
        env.door = int(env.np_random.integers(3))
        return env.door

    doors = Scripted(lambda env, action: (3, 0, bool(action)), start, observations=4, actions=3)
    doors.action_masks = lambda: np.arange(3) != doors.door  # the door is shown only at first
    envs = exactgym.make_vec_env(doors, 12, seed=0)
    latest = envs.reset()
    for _ in range(4):
        earlier, kept = envs.reset_infos, deepcopy(envs.reset_infos)
        seen, _, dones, _ = envs.step(np.arange(12) % 3)
        latest = np.where(dones, seen, latest)
        assert [info["action_mask"].argmin() for info in envs.reset_infos] == latest.tolist()
        assert data_equivalence(earlier, kept)


def test_evaluate_policy_gives_raw_returns_under_vec_normalize():
    class Idle:
        def predict(self, observations, **_):
            return np.zeros(len(observations), int), None

    envs = exactgym.make_vec_env(exactgym.from_arrays([[[1]]], [5], 1), 2, max_episode_steps=3)
    assert evaluate_policy(Idle(), VecNormalize(envs, norm_obs=False), 4) == (15, 0)


def test_assigning_random_starts_is_refused_rather_than_ignored():
    envs = exactgym.make_vec_env("pig", 2, target=10, random_starts=0.25)
    with pytest.raises(AttributeError):
        envs.random_starts = 0.5
    assert envs.random_starts == 0.25
    envs.set_attr("random_starts", 0.5)
    assert envs.random_starts == 0.5
