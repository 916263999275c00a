import math

import gymnasium as gym
import pytest

import exactgym
from exactgym import evaluate, from_arrays, solve
from helpers import case, make
from strangers import Scripted


@pytest.mark.parametrize(
    "name",
    [
        "race",
        "race-coin",
        "race-second",
        "race-backwards",
        "relay",
        "pig",
        "duel",
        "trial-discrete",
    ],
)
def test_an_exported_game_has_the_same_optimum(name):
    env = case(name) if name != "race-coin" else make("DiceRace", target=9, turns="coin")
    arrays, best = exactgym.to_arrays(env), solve(env)
    again = solve(from_arrays(arrays.P, arrays.R, arrays.discount, arrays.start))
    assert again.value + arrays.start_reward == pytest.approx(best.value, abs=1e-10)
    assert again.values[:-1] == pytest.approx(best.values, abs=1e-10)
    at_random = evaluate(from_arrays(*arrays[:4]), "random").value + arrays.start_reward
    assert at_random == pytest.approx(evaluate(env, "random").value, abs=1e-10)

    class Foreign(gym.Env):
        P, initial_state_distrib = env.unwrapped.P, env.unwrapped.initial_state_distrib
        observation_space, action_space = gym.spaces.Discrete(len(P)), env.action_space

    assert solve(Foreign()).value == pytest.approx(best.value, abs=1e-10)


def test_the_masks_of_a_captured_environment_survive_a_round_trip():
    env = Scripted(lambda _, action: (0, action, True), actions=3)
    env.action_masks = lambda: [True, True, False]
    arrays = exactgym.to_arrays(env)
    again = from_arrays(*arrays[:4])
    assert arrays.R[0].tolist() == [0, 1, -math.inf]
    assert (solve(again).value, evaluate(again, "random").value) == (1, 0.5)
