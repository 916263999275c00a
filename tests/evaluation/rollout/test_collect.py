import gymnasium as gym
import numpy as np
import pytest

import exactgym
from exactgym import InputError, collect, evaluate, solve
from helpers import assert_mean_is, case, every_case, make, random_mdp
from strangers import GridWorld


def test_transitions_are_the_environments_own_with_the_policys_probabilities():
    env = gym.make("FrozenLake-v1", max_episode_steps=8)
    logits = np.random.default_rng(0).normal(size=(16, 4))
    data = collect(env, logits, 5000, seed=0, deterministic=False, output="logits")
    result = evaluate(env, logits, False, output="logits")
    assert np.array_equal(data.probability, result.probabilities[data.row, data.action])
    assert np.array_equal(np.stack(data.probabilities), result.probabilities[data.row])
    for each in data.head(2000).itertuples():
        outcomes = [outcome[1:] for outcome in env.unwrapped.P[each.observation][each.action]]
        assert (each.next_observation, each.reward, each.terminated) in outcomes
    goes_on = ~(data.terminated | data.truncated)
    assert (data.next_observation == data.observation.shift(-1))[goes_on].all()
    assert (~goes_on).sum() == 5000 and np.array_equal(data.truncated, data.step == 7)
    counts = data.groupby(["observation", "action"]).size().unstack().reindex(range(16)).fillna(0)
    assert counts.to_numpy() / 5000 == pytest.approx(result.occupancy, abs=0.07)
    assert data.equals(collect(env, logits, 5000, seed=0, deterministic=False, output="logits"))


@every_case
def test_every_game(name):
    env = case(name)
    data = collect(env, "random", 1500, seed=0)
    assert_mean_is(data.groupby("episode").reward.sum(), evaluate(env, "random").value, 1e-3)
    assert all(each in env.observation_space for each in data.next_observation.head(50))


def test_a_captured_environment_and_play_without_end():
    env = GridWorld(3, max_steps=4)
    data = collect(env, solve(env), 500, seed=0)
    assert_mean_is(data.groupby("episode").reward.sum(), solve(env).value)
    assert (data.probability == 1).all() and data.step.max() == 3
    endless = collect(exactgym.from_arrays(*random_mdp(3)[:2], 0.5), "random", 2, seed=0)
    assert len(endless) == 40 and endless.truncated.sum() == 2
    with pytest.raises(InputError, match="may never finish"):
        collect("CliffWalking-v1", [0] * 48, 1)
    with pytest.raises(InputError, match="Lower episodes"):
        collect("dice-race", "random", 10**9)


def test_random_starts_are_those_of_the_environment():
    def elsewhere(env, **settings):
        data = collect(env, "random", 600, seed=0, **settings)
        return np.mean([each.any() for each in data.observation[data.step == 0]])

    race = {"target": 12, "observation": "scores"}
    assert elsewhere("dice-race", **race) == 0
    for env, settings in (
        ("dice-race", race | {"random_starts": 0.5}),
        (make("DiceRace", random_starts=0.5, **race), {}),
        (gym.make_vec("exactgym/DiceRace-v0", 2, random_starts=0.5, **race), {}),
    ):
        assert elsewhere(env, **settings) == pytest.approx(0.5, abs=0.08)
    lake = collect("FrozenLake-v1", "random", 200, seed=0, random_starts=1.0)
    assert lake.observation[lake.step == 0].nunique() > 8
    with pytest.raises(InputError, match="no action for"):
        collect("FrozenLake-v1", {0: 0}, 5, is_slippery=False, random_starts=0.5)
    stacked = gym.wrappers.FrameStackObservation(make("DiceRace", target=3, random_starts=0.5), 2)
    with pytest.raises(InputError, match="without random_starts"):
        collect(stacked, "random", 5)
