import warnings
from functools import cache

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import exactgym
from helpers import assert_mean_is, make


@pytest.mark.filterwarnings("ignore:Observation numpy array is all zeros")
@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("dice-race", {"target": 20}),
        ("dice-race", {"target": 20, "turns": "coin"}),
        ("pig", {"target": 20}),
        ("time-trial", {}),
        ("dice-duel", {"dice": "efron"}),
        ("fencing-relay", {"targets": [2, 4, 6]}),
        (
            "fencing-relay",
            {"schedule": [[1, 1], [2, 1]], "targets": [2, 4], "rivals": [0.4, 0.6, 0.5]},
        ),
    ],
)
def test_pettingzoo_accepts_the_two_player_games(game, settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        api_test(exactgym.make_aec_env(game, **settings), num_cycles=200)
        seed_test(lambda: exactgym.make_aec_env(game, **settings))


@pytest.mark.parametrize(
    ("game", "settings"),
    [("dice-duel", {"dice": "efron"}), ("fencing-relay", {"targets": [2, 4], "ordering": "fixed"})],
)
def test_pettingzoo_accepts_the_simultaneous_games(game, settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        parallel_api_test(exactgym.make_parallel_env(game, **settings), num_cycles=200)
        parallel_seed_test(lambda: exactgym.make_parallel_env(game, **settings))


def test_a_wrong_action_leaves_a_round_unplayed_and_an_illegal_pick_loses():
    env = exactgym.make_parallel_env("fencing-relay", targets=[2, 4])
    env.reset(seed=0)
    with pytest.raises(exactgym.InputError, match="not in Discrete"):
        env.step({"player_0": 0, "player_1": 7})
    env.step({"player_0": 0, "player_1": 1})
    assert env.step({"player_0": 1, "player_1": 1})[1] == {"player_0": 1, "player_1": 0}
    with pytest.raises(exactgym.InputError, match="Use make_aec_env"):
        exactgym.make_parallel_env("time-trial")


@pytest.mark.slow
def test_pettingzoo_play_averages_to_the_exact_value():
    env, returns = exactgym.make_aec_env("pig", target=15), np.zeros((2000, 2))
    players = {
        "player_0": exactgym.solve(make("Pig", target=15, opponent="optimal")),
        "player_1": exactgym.solve(make("Pig", target=15, opponent="random")),
    }

    @cache
    def move(agent, seen):
        return players[agent].predict(np.array(seen, np.float32))[0]

    for i in range(len(returns)):
        env.reset(seed=i)
        for agent in env.agent_iter():
            observation, reward, done, _, _ = env.last()
            returns[i, int(agent[-1])] += reward
            env.step(None if done else move(agent, tuple(observation)))
    assert (returns.sum(axis=1) == 1).all()
    assert_mean_is(
        returns[:, 0],
        exactgym.evaluate(
            make("Pig", target=15, opponent=players["player_1"]), players["player_0"]
        ).value,
    )


def test_each_agent_samples_from_spaces_of_its_own():
    env = exactgym.make_aec_env("pig", target=15)
    for space_of in (env.action_space, env.observation_space):
        first, second = map(space_of, env.possible_agents)
        first.seed(0)
        alone = [first.sample() for _ in range(20)]
        first.seed(0)
        second.seed(1)
        assert np.array_equal([first.sample() for _ in range(20)], alone)
