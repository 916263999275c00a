import warnings
from functools import cache

import numpy as np
import pytest
from pettingzoo.test import api_test, seed_test

import exactgym
from helpers import assert_mean_is, make


@pytest.mark.filterwarnings("ignore:Observation numpy array is all zeros")
@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("dice-race", {"target": 20}),
        ("dice-race", {"target": 20, "turns": "coin"}),
        ("pig", {"target": 20}),
    ],
)
def test_pettingzoo_accepts_the_two_player_games(game, settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        api_test(exactgym.make_aec_env(game, **settings), num_cycles=200)
        seed_test(lambda: exactgym.make_aec_env(game, **settings))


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
