"""Arrays and dicts as policies, and the labels that they are written in."""

from collections import defaultdict
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import torch

import exactgym
from exactgym import InputError, evaluate, solve
from helpers import Gambler, case, every_case, game, make
from strangers import Scripted


def test_an_array_is_by_discrete_observation_or_by_row():
    P = [[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3]
    forest = exactgym.from_arrays(P, [[0, 0], [0, 1], [4, 2]], 0.9)
    for table in ([0, 1, 0], (0, 1, 0), np.array([0.0, 1, 0]), torch.eye(2)[[0, 1, 0]]):
        assert evaluate(forest, table).value == pytest.approx(0.81 / 0.181)
    indexed = case("race-second")
    q = np.random.default_rng(0).random((indexed.observation_space.n, 3))
    result = evaluate(indexed, q, output="q")
    assert result.value == evaluate(indexed, lambda obs: q[obs].argmax(axis=1)).value
    assert evaluate(indexed, result.probabilities).value == result.value
    assert result.critic_error() == result.critic_error(q)
    with pytest.raises(InputError, match=r"shape \(5,\).*each of the 3 rows"):
        evaluate(forest, [0] * 5)
    with pytest.raises(InputError, match="by its index or by position"):
        evaluate(forest, solve(forest).to_frame().action)
    with pytest.raises(InputError, match="At state 1 the policy returned 2"):
        evaluate(forest, [0, 2, 0])


def test_an_array_may_have_an_axis_for_each_part_of_an_observation():
    def start(env):
        env.obs = int(env.np_random.integers(2)), int(env.np_random.integers(3))
        return env.obs

    env = Scripted(lambda env, a: (env.obs, float(a * env.obs[1]), True), start, actions=2)
    env.observation_space = gym.spaces.Tuple([gym.spaces.Discrete(2), gym.spaces.Discrete(3)])
    table = np.array([[0, 0, 1], [0, 1, 0]])
    assert evaluate(env, table).value == evaluate(env, dict(np.ndenumerate(table))).value == 0.5


@every_case
def test_labels_lead_back_to_their_states_and_spell_the_optimal_policy(name):
    env = case(name)
    best = solve(env)
    if "continuous" in name:
        with pytest.raises(InputError, match="real numbers"):
            evaluate(env, {(0, 0): "standard"})
        return
    frame = best.to_frame()
    assert evaluate(env, dict(zip(frame.state, frame.action, strict=True))).regret < 1e-9
    for row in range(0, len(frame), 1 + len(frame) // 20):
        assert best.at(best.states[row]).row == row
        obs, _ = env.reset(options={"state": best.states[row]})
        assert np.array_equal(obs, best.observations[row])


def test_a_dict_is_in_a_games_own_labels():
    gambler = Gambler(goal=8, start=2)
    best = solve(gambler)
    assert (best.states, best.actions) == (tuple(range(1, 8)), (1, 2, 3, 4))
    bold = evaluate(gambler, {2: 2, 4: 4})
    assert bold.value == pytest.approx(0.16) and "leaves out 5 states" in bold.note
    assert (bold.at(4).action, bold.at(4).value) == (4, pytest.approx(0.4))
    timid = (1 - 1.5**2) / (1 - 1.5**8)
    assert evaluate(gambler, defaultdict(lambda: 1, {2: 1})).value == pytest.approx(timid)
    with pytest.raises(InputError, match="no action for state 4"):
        evaluate(gambler, {2: 2})
    with pytest.raises(InputError, match="gives 0 for 2, which is no action"):
        evaluate(gambler, {2: 0})
    with pytest.raises(InputError, match="'two', are not states"):
        evaluate(gambler, {"two": 1})


def test_a_state_that_is_a_pair_is_asked_for_by_its_label():
    moves = {
        (0, 1): {"wait": [(1, (1, 0), 1)], ("go", 2): [(1, "end", 2, True)]},
        (1, 0): {"wait": [(1, "end", 5, True)]},
    }
    best = solve(game(moves))
    found = best.at((0, 1))
    assert (found.value, found.action, found.q_values) == (6, "wait", {"wait": 6, ("go", 2): 2})
    assert evaluate(game(moves), {(0, 1): ("go", 2)}).value == 2
    assert evaluate(game(moves, horizon=5), {(0, 1): "wait", (1, 0): "wait"}).value == 6
    with pytest.raises(InputError, match=r"\(1, 1\) is not a state"):
        best.at((1, 1))


def test_a_dict_by_observation_and_of_action_values():
    env = make("DiceRace", target=6, observation="index")
    best = solve(env)
    q = {obs: best.q_values(obs) for obs in best.observations}
    assert evaluate(env, q, output="q").regret == pytest.approx(0, abs=1e-12)
    lake = gym.make("FrozenLake-v1")
    actions = dict(enumerate(np.random.default_rng(1).integers(4, size=16)))
    assert evaluate(lake, actions).value == evaluate(lake, list(actions.values())).value


def test_a_tuple_that_can_be_called_is_a_function():
    class Constant(NamedTuple):
        action: int

        def __call__(self, obs):
            return np.full(len(obs), self.action)

    assert evaluate(case("race"), Constant(2)).value == evaluate(case("race"), "safe").value
