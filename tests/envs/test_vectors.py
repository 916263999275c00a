import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

import exactgym
from helpers import batch, case, sb3_batch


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
