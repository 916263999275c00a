"""A policy's own Q-values, occupancy and return distribution, against enumeration and algebra."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from sb3_contrib import QRDQN

import exactgym
from exactgym import InputError, evaluate
from helpers import END, case, every_case, game, make, random_mdp, seeds


def enumerated(P, R, policy, discount, horizon):
    live = Counter({(0, 0.0): 1.0})
    for t in range(horizon):
        before, live = live, Counter()
        for (s, g), p in before.items():
            for a, after in zip(*np.nonzero(P[:, s]), strict=True):
                live[after, round(g + discount**t * R[s, a], 11)] += (
                    p * policy[s, a] * P[a, s, after]
                )
    returns = Counter()
    for (_, g), p in live.items():
        returns[round(g, 9)] += p
    return np.array(sorted(returns.items())).T


@settings(max_examples=25)
@given(seeds)
def test_the_distribution_is_that_of_every_path(seed):
    P, R, rng = random_mdp(seed)
    R, discount = R.round(), rng.choice([0.5, 1.0])
    policy = rng.dirichlet(np.ones(len(P)), len(R))
    env = gym.wrappers.TimeLimit(exactgym.from_arrays(P, R, discount, layout="actions"), 4)
    result, (returns, probs) = evaluate(env, policy), enumerated(P, R, policy, discount, 4)
    found = result.return_distribution()
    assert found.returns == pytest.approx(returns) and found.probabilities == pytest.approx(probs)
    variance = probs @ (returns - probs @ returns) ** 2
    assert result.return_std**2 == pytest.approx(variance, abs=1e-10)
    assert (result.occupancy * R).sum() == pytest.approx(result.value)


@settings(max_examples=15)
@given(seeds)
def test_q_values_occupancy_and_spread_solve_the_textbook_equations(seed):
    P, R, rng = random_mdp(seed)
    policy, eye = rng.dirichlet(np.ones(len(P)), len(R)), np.eye(len(R))
    moves = np.einsum("sa,ast->st", policy, P)
    v = np.linalg.solve(eye - 0.9 * moves, (policy * R).sum(axis=1))
    ahead = (P @ v).T
    second = np.linalg.solve(eye - 0.81 * moves, (policy * (R**2 + 1.8 * R * ahead)).sum(axis=1))
    result = evaluate(exactgym.from_arrays(P, R, 0.9, layout="actions"), policy)
    assert result.probabilities == pytest.approx(policy)
    assert result.q_values == pytest.approx(R + 0.9 * ahead)
    assert result.occupancy == pytest.approx(np.linalg.inv(eye - 0.9 * moves)[0][:, None] * policy)
    assert result.return_std**2 == pytest.approx(second[0] - v[0] ** 2, abs=1e-9)


@every_case
def test_every_games_distribution_has_its_value_and_spread(name):
    plain = "trial" in name or "continuous" in name
    for discount in (None,) if plain else (None, 0.8):
        result = evaluate(case(name), "random", discount=discount)
        returns, probs = result.return_distribution()
        assert [probs.sum(), probs @ returns] == pytest.approx([1, result.value], abs=1e-9)
        assert probs @ (returns - result.value) ** 2 == pytest.approx(
            result.return_std**2, abs=1e-9
        )


def test_loops_that_pay_idle_or_never_end():
    coin = game({0: {"flip": [(0.5, 0, 1), (0.5, "end", 0, True)]}})
    result = evaluate(coin, "random")
    returns, probs = result.return_distribution()
    assert probs == pytest.approx(0.5 ** (returns + 1)) and result.return_std == pytest.approx(
        2**0.5
    )
    idle = game(
        {0: {"go": [(0.25, 1, 3), (0.75, "end", 1, True)]}, 1: {"stay": [(1, 1)], "x": END}}
    )
    found = evaluate(idle, {0: "go", 1: "stay"}).return_distribution()
    assert np.array(found).tolist() == [[1, 3], [0.75, 0.25]]
    steady = evaluate(exactgym.from_arrays([[[1]]], [2], 0.9), [0])
    assert np.ravel(steady.return_distribution()) == pytest.approx([20, 1])
    stuck = evaluate(gym.make("CliffWalking-v1"), [0] * 48)
    assert stuck.return_std == np.inf and np.isinf(stuck.occupancy).sum() == 1
    with pytest.raises(InputError, match="for ever"):
        stuck.return_distribution()
    with pytest.raises(InputError, match="over 10,000 values"):
        evaluate(exactgym.from_arrays(*random_mdp(1)[:2], 0.9), "random").return_distribution()


def test_a_qr_dqns_distance_is_the_area_between_the_distributions():
    env = make("DiceRace", target=8)
    model = QRDQN("MlpPolicy", env, buffer_size=1, gamma=1.0, policy_kwargs={"n_quantiles": 4})
    last = model.quantile_net.quantile_net[-1]
    last.weight.data *= 0
    last.bias.data = torch.tensor([[0.0, -1, -1], [0, -1, -1], [1, -1, -1], [1, -1, -1]]).ravel()
    result = evaluate(env, model)
    assert result.return_distance() == pytest.approx(abs(result.value - 0.5))
    model.gamma = 0.5
    returns, probs = evaluate(env, model, discount=0.5).return_distribution()
    last.bias.data[6::3] = 0
    assert evaluate(env, model).return_distance() == pytest.approx(probs @ returns)
    with pytest.raises(InputError, match="Only a QR-DQN"):
        evaluate(env, "random").return_distance()
