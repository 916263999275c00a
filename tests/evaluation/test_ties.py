"""Which of several optimal actions a `Solution` takes, and what it does when not told the step."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import exactgym
from exactgym import Game, InputError, evaluate, from_arrays, solve
from helpers import game


def firm_lake(**settings):
    return gym.make("FrozenLake-v1", is_slippery=False, **settings)


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: env.unwrapped])
@pytest.mark.parametrize(("settings", "steps"), [({}, 6), ({"map_name": "8x8"}, 14)])
def test_the_firm_lake_is_crossed_by_a_shortest_way(wrap, settings, steps):
    env = wrap(firm_lake(**settings))
    best = solve(env)
    assert evaluate(env, "optimal").episode_length == evaluate(env, best).episode_length == steps
    played = evaluate_policy(
        best, firm_lake(**settings), 1, return_episode_rewards=True, warn=False
    )
    assert played == ([1], [steps])


def test_a_vector_of_lakes_with_just_enough_time():
    settings = {"desc": generate_random_map(12, 0.9, seed=0), "max_episode_steps": 22}
    envs = make_vec_env(lambda: firm_lake(**settings), 3)
    assert evaluate_policy(solve(firm_lake(**settings)), envs, 6) == (1, 0)


@pytest.mark.parametrize("fields", [{}, {"horizon": 9}])
def test_the_quicker_of_two_ways_that_pay_alike(fields):
    moves = {
        0: {"idle": [(1, 0, 0)], "long": [(1, 1, 0.1)], "short": [(1, "end", 0.3, True)]},
        1: {"long": [(1, "end", 0.2, True)]},
    }
    best = solve(game(moves, **fields))
    assert best.at(0).action == "short"


def test_a_slower_way_that_pays_a_little_more_is_no_tie():
    P = [np.eye(3)[[2, 2, 2]], np.eye(3)[[1, 2, 2]]]
    assert solve(from_arrays(P, [[1, 0], [1 + 1e-11, 0], [0, 0]], 1)).predict(0)[0] == 1


def test_opponents_and_the_equilibrium_keep_the_first_of_tied_actions():
    class Lost(Game):
        """The second player loses at once, or after one more move of each."""

        players, start = 2, 0

        def actions(self, moves):
            return ["linger", "resign"] if moves == 1 else ["linger"]

        def outcomes(self, moves, action):
            ends = action == "resign" or moves == 3
            yield 1, moves + 1, 0, ends, True

    name = exactgym.register(Lost)
    first = gym.make(name, opponent="optimal")
    assert evaluate(first, "optimal").episode_length == 2
    second = gym.make(name, opponent="optimal", first=False)
    assert evaluate(second, "equilibrium").episode_length == 2
    assert evaluate(second, "optimal").episode_length == 1


class Savings(gym.Env):
    """Waiting pays 1 a step. Cashing in pays 100 and ends play, so it belongs on the last step."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 100.0 if action else 1.0, bool(action), False, {}


def test_predict_keeps_the_clock_unless_it_is_given_the_step():
    env = gym.wrappers.TimeLimit(Savings(), 10)
    best = solve(env)
    assert (best.low, best.value, best.high) == (109, 109, 109)
    assert [best.predict(0, step=step) for step in (0, 8, 9)] == [(0, None), (0, None), (1, None)]
    assert evaluate_policy(best, env, 3, warn=False) == (109, 0)
    assert evaluate(env, best).value == 109


def test_each_episode_of_a_batch_has_its_own_clock():
    best = solve(gym.wrappers.TimeLimit(Savings(), 3))
    _, clock = best.predict([0, 0])
    _, clock = best.predict([0, 0], clock, [False, True])
    actions, clock = best.predict([0, 0], clock, [False, False])
    assert (actions.tolist(), clock.tolist()) == ([1, 0], [2, 1])
    with pytest.raises(InputError, match="do not fit 3 observation"):
        best.predict([0, 0, 0], clock)
