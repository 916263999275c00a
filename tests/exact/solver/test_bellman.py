import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given
from hypothesis import strategies as st
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse

from exactgym import evaluate, from_arrays, solve
from helpers import (
    END,
    Gambler,
    game,
    random_mdp,
    seeds,
)


@pytest.mark.slow
@given(seeds, st.booleans(), st.sampled_from([0, 0.5, 0.95, 0.999]))
def test_solve_and_evaluate_match_quantecon(seed, cyclic, discount):
    P, R, rng = random_mdp(seed, cyclic)
    peer, env = (
        DiscreteDP(R, P.transpose(1, 0, 2), discount),
        from_arrays(P, R, discount, layout="actions"),
    )
    policy, truth = rng.integers(len(P), size=len(R)), peer.solve("policy_iteration").v
    best, result = solve(env), evaluate(env, lambda o: policy[o])
    close = {"abs": 1e-10 * max(1, np.abs(truth).max())}
    assert best.values == pytest.approx(truth, **close)
    assert best.value == pytest.approx(truth[0], **close)
    assert result.values == pytest.approx(peer.evaluate_policy(policy), rel=1e-10, **close)
    assert result.regret_by_state.sum() == pytest.approx(result.regret, rel=1e-10, **close)


@pytest.mark.filterwarnings("ignore:infinite horizon")
@given(seeds, st.integers(1, 6), st.sampled_from([0.9, 1]))
def test_a_time_limit_matches_backward_induction(seed, limit, discount):
    P, R, _ = random_mdp(seed)
    values, _ = backward_induction(DiscreteDP(R, P.transpose(1, 0, 2), discount), limit)
    best = solve(gym.wrappers.TimeLimit(from_arrays(P, R, discount, layout="actions"), limit))
    for step in range(limit):
        assert best.q_values(best.observations, step=step).max(axis=1) == pytest.approx(
            values[step], abs=1e-12
        )


@pytest.mark.slow
@given(seeds, st.sampled_from([1, -1]))
def test_undiscounted_loops_match_brute_force(seed, sign):
    # Rewards come only on the way out, so idling for ever is always possible and worth 0.
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 5)
    P = np.eye(n + 1)[rng.integers(n + 1, size=(2, n + 1, 2))].mean(axis=2)
    P[:, n] = np.eye(n + 1)[n]
    R = np.zeros(P.shape)
    R[:, :n, n] = sign * rng.normal(0.5, size=(2, n))
    env, values = from_arrays(P, R, 1, layout="actions"), []
    for policy in map(np.array, itertools.product(range(2), repeat=n + 1)):
        step, total = P[policy, range(n + 1)], (P * R).sum(axis=2)[policy, range(n + 1)]
        for _ in range(20):
            step, total = step @ step, total + step @ total
        result = evaluate(env, lambda o, policy=policy: policy[o])
        assert result.values == pytest.approx(total, abs=1e-9)
        assert result.regret_by_state.sum() == pytest.approx(result.regret, abs=1e-9)
        values.append(total)
    assert solve(env).values == pytest.approx(np.max(values, axis=0), abs=1e-9)
    assert evaluate(env, solve(env)).values == pytest.approx(np.max(values, axis=0), abs=1e-9)


@pytest.mark.parametrize("heads", [0.5, 0.51])
def test_a_slow_random_walk_matches_the_ruin_formula(heads):
    class Timid(Gambler):
        def actions(self, capital):
            return [1]

    ratio = (1 - heads) / heads
    truth = 30 / 200 if heads == 0.5 else (1 - ratio**30) / (1 - ratio**200)
    result = evaluate(Timid(200, heads, 30), "random")
    assert abs(result.value - truth) <= result.error <= 1e-10
    assert result.optimal == pytest.approx(truth, abs=1e-10)
    if heads == 0.5:
        assert result.episode_length == pytest.approx(30 * 170, rel=1e-10)


def test_a_large_discounted_lake_matches_quantecon():
    env = gym.make("FrozenLake-v1", desc=generate_random_map(45, seed=1)).unwrapped
    moves = [(4 * s + a, *each) for s in env.P for a in range(4) for each in env.P[s][a]]
    pair, p, after, reward, _ = map(np.array, zip(*moves, strict=True))
    pairs = np.divmod(np.arange(4 * 45**2), 4)
    peer = DiscreteDP(
        np.bincount(pair, p * reward), sparse.csr_matrix((p, (pair, after))), 0.99, *pairs
    )
    best = solve(env, discount=0.99)
    assert best.values == pytest.approx(
        peer.solve("vi", epsilon=1e-12, max_iter=10**4).v, abs=1e-11
    )
    assert best.error < 1e-10


def test_a_loop_that_loses_on_average_is_solved():
    loop = {"a": {"on": [(1, "b", 1)], "out": END}, "b": {"on": [(1, "a", -2)], "out": END}}
    assert solve(game(loop)).value == pytest.approx(1, abs=1e-10)


def test_policies_that_never_finish_get_their_value():
    lake, cliff = gym.make("FrozenLake-v1").unwrapped, gym.make("CliffWalking-v1")
    assert [solve(lake).value, evaluate(lake, solve(lake)).value] == pytest.approx(
        [14 / 17] * 2, abs=1e-10
    )
    up = evaluate(lake, lambda o: np.full(len(o), 3))
    assert (up.value, up.episode_length) == (0, np.inf)
    assert up.regret_by_state.sum() == pytest.approx(14 / 17, abs=1e-10)
    lost = evaluate(cliff, lambda o: np.zeros(len(o), int))
    assert (lost.value, lost.optimal, lost.regret) == (-np.inf, -13, np.inf)
    assert lost.regret_by_state.sum() == np.inf and lost.mistakes()
    assert evaluate(cliff, lambda o: np.zeros(len(o), int), discount=0.9).value == pytest.approx(
        -10, abs=1e-9
    )
