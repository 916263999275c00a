"""Unavailable actions and terminal states, held to really playing the environment."""

import copy
import pickle
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformAction

import exactgym
from exactgym import InputError, evaluate, from_arrays, solve
from helpers import assert_mean_is

ALLOWED = np.add.outer(range(3), range(3)) <= 2


def shop(mark, discount=0.8):
    """A shelf holds 2. Orders cost 3 each, rent is 2, and on half of the days one sells for 5."""
    P, R = np.zeros((3, 3, 3)), np.zeros((3, 3))
    for stock, order in zip(*np.nonzero(ALLOWED), strict=True):
        held = stock + order
        P[order, stock, held] += 0.5
        P[order, stock, max(held - 1, 0)] += 0.5
        R[stock, order] = 2.5 * (held > 0) - 3 * order - 2
    if mark != "zeros":
        R[~ALLOWED], P[~ALLOWED] = -np.inf, {"nan": np.nan, "both": 0}.get(mark, 1 / 3)
    if mark == "by outcome":
        R = np.repeat(R.T[:, :, None], 3, axis=2)
    return list(P), R, discount


def legal_values(discount):
    """(policies, states), for every policy that never overfills the shelf."""
    P, R = map(np.array, shop("zeros")[:2])
    s, policies = np.arange(3), product(*map(np.flatnonzero, ALLOWED))
    return np.array([np.linalg.solve(np.eye(3) - discount * P[a, s], R[s, a]) for a in policies])


def forfeit_paid(env, state, action):
    env.reset(options={"state": state})
    seen, reward, terminated, _, _ = env.step(action)
    assert terminated and seen == state
    return reward


@pytest.mark.parametrize("mark", ["zeros", "reward", "both", "nan", "by outcome"])
def test_an_unavailable_action_is_masked_and_forfeits(mark):
    env, legal = from_arrays(*shop(mark)), legal_values(0.8)
    best, forfeit = solve(env), forfeit_paid(env, 2, 1)
    assert best.values == pytest.approx(legal.max(axis=0), abs=1e-10)
    assert "3 actions were read as unavailable" in best.note and f"{forfeit:g}" in best.note
    assert [env.reset(options={"state": s})[1]["action_mask"].tolist() for s in range(3)] == (
        ALLOWED.tolist()
    )
    assert best.q_values(np.arange(3))[~ALLOWED] == pytest.approx(forfeit)
    assert forfeit < -5.5 / (1 - 0.8)  # the worst day, for ever
    assert evaluate(env, "random").forfeits == 0


@pytest.mark.slow
@pytest.mark.parametrize("careful", [True, False])
def test_values_are_the_mean_of_real_episodes(careful):
    env, returns = TimeLimit(from_arrays(*shop("reward")), 6), []
    env.action_space.seed(0)
    for seed in range(2000):
        (_, info), rewards, over = env.reset(seed=seed), [], False
        while not over:
            action = env.action_space.sample(info["action_mask"] if careful else None)
            _, reward, terminated, truncated, info = env.step(action)
            rewards, over = [*rewards, reward], terminated or truncated
        returns.append(rewards @ 0.8 ** np.arange(len(rewards)))
    policy = "random" if careful else np.full((3, 3), 1 / 3)
    assert_mean_is(np.array(returns), evaluate(env, policy).value)


@pytest.mark.parametrize("own", [0, 0.8, 1])
@pytest.mark.parametrize("discount", [0.1, 0.85, 0.9999])
def test_another_discount_keeps_the_masks_and_the_forfeit_that_is_really_paid(own, discount):
    env, legal = from_arrays(*shop("zeros", own), start=2), legal_values(discount)
    renamed, paid = TransformAction(env, lambda a: 2 - a, env.action_space), forfeit_paid(env, 2, 2)
    for each, overfilling in ((env, 2), (renamed, 0), (TimeLimit(env, 5), 2)):
        assert evaluate(each, [overfilling] * 3, discount=discount).value == paid
    assert solve(env, discount=discount).values == pytest.approx(legal.max(axis=0), rel=1e-9)


def test_a_problem_that_only_a_time_limit_gives_a_value():
    P, R = map(np.array, shop("reward")[:2])
    v = np.zeros(3)
    for _ in range(3000):
        v = (R + (P @ v).T).max(axis=1)
    env = from_arrays(P, R, 1, layout="actions")
    assert solve(TimeLimit(env, 3000)).values == pytest.approx(v)
    assert forfeit_paid(env, 2, 2) < -5.5 * 3000


def corridor(back, slip=0.0, length=4):
    """Each step costs 1, and the last cell is the way out. The first has no way back."""
    forth = (1 - slip) * np.eye(length, k=1) + slip * np.eye(length)
    other = np.eye(length, k=-1 if back else 2)
    return from_arrays([forth, other], -np.ones(length), 1, terminal=[length - 1])


def test_without_a_cycle_the_forfeit_is_just_below_the_worst_episode():
    assert -10 < forfeit_paid(corridor(back=False), 2, 1) < -3
    lottery = [[[0, 1e-6, 1 - 1e-6], [0, 0, 1], [0, 0, 1]], np.zeros((3, 3))]
    assert forfeit_paid(from_arrays(lottery, [5, -100, 0], 1), 0, 1) < -100


@pytest.mark.parametrize("slip", [0.5, 1 - 2.0**-14])
@pytest.mark.parametrize("back", [False, True])
def test_with_cycles_and_no_discount_the_forfeit_never_tempts(back, slip):
    env = corridor(back, slip)
    forfeit, slow = forfeit_paid(env, 0 if back else 2, 1), 1 / (1 - slip)
    assert solve(env).value == pytest.approx(-3 * slow if back else -1 - slow)
    assert forfeit < min(-3 * slow, -1000)
    assert solve(TimeLimit(env, 50)).value > forfeit


def test_the_forfeit_is_below_a_loss_that_a_later_gain_makes_up_for():
    P = [np.eye(3, k=1), np.zeros((3, 3))]
    env = from_arrays(P, [-50, 60, 0], 1, terminal=2)
    assert solve(TimeLimit(env, 1)).value == -50 > forfeit_paid(env, 0, 1)


def test_masked_matrices_work_wherever_an_environment_does():
    class Watched(gym.Wrapper):
        def step(self, action):
            return self.env.step(action)

    env = from_arrays(*shop("zeros"))
    right = pytest.approx(solve(env).value)
    vector = gym.vector.SyncVectorEnv([lambda: from_arrays(*shop("zeros"))] * 2)
    again = from_arrays(*exactgym.to_arrays(env)[:4])
    copies = copy.deepcopy(env), pickle.loads(pickle.dumps(env)), exactgym.from_env(env)
    for each in (*copies, vector, again, Watched(env)):
        assert solve(each, discount=0.8).value == right
    found = exactgym.estimate(env, "random", episodes=300, seed=0)
    assert found.low <= evaluate(env, "random").value <= found.high


def quiz(last_rows, last_reward=0.0):
    """Two questions, worth 1 and 10. Answer, and go on half of the time; or leave with 2."""
    P = np.array([[[0, 0.5, 0.5], [0, 0, 1], last_rows], [[0, 0, 1], [0, 0, 1], last_rows]])
    return P, [[1, 2], [10, 2], [last_reward] * 2], 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "terminal", [[2], 2, {2}, range(2, 3), [False, False, True], np.array([2])]
)
@pytest.mark.parametrize(("rows", "reward"), [([1, 0, 0], 7), ([np.nan] * 3, -np.inf)])
def test_entering_a_terminal_state_ends_the_episode(terminal, rows, reward):
    env = from_arrays(*quiz(rows, reward), terminal=terminal)
    assert (solve(env).values.tolist(), solve(env).note) == ([6, 10, 0], "")
    env.reset(seed=0)
    assert env.step(1) == (2, 2, True, False, {})


def test_a_state_with_only_rows_of_zeros_is_terminal():
    env = from_arrays(*quiz([0, 0, 0]), terminal=[])
    assert solve(env).values.tolist() == [6, 10, 0]
    assert solve(env).note == "Play ends in 1 state with only rows of zeros."
    assert evaluate(env, [1, 1, -1]).episode_length == 1


@pytest.mark.parametrize(("rows", "reward"), [([0, 0, 0], 1), ([0, 0, 1], -np.inf)])
def test_a_state_with_a_reward_and_no_action_is_not_guessed_at(rows, reward):
    with pytest.raises(InputError, match=r"available at state 2.*terminal=\[2\]"):
        from_arrays(*quiz(rows, reward))


def test_play_may_start_in_a_terminal_state():
    assert solve(from_arrays(*quiz([1, 0, 0], 5), start=[0.5, 0, 0.5], terminal=2)).value == 3
    assert evaluate(from_arrays(*quiz([1, 0, 0]), terminal=range(3)), [0, 0, 0]).value == 0


@pytest.mark.parametrize(
    ("policy", "output"),
    [
        ([0, 1, -1], None),
        ([0, 1, None], None),
        (np.array([0, 1, np.nan]), None),
        ([[1.0, 0], [0, 1], [0, 0]], None),
        ([[3, 2], [0, 1], [np.nan, np.nan]], "q"),
        ({0: 0, 1: 1}, None),
        ({0: 0, 1: 1, 2: "done"}, None),
        (lambda seen: np.array([0, 1, -1])[seen], None),
        (lambda seen: np.array([0, 1])[seen], None),
    ],
)
def test_a_policys_terminal_rows_are_not_read(policy, output):
    env = from_arrays(*quiz([1, 0, 0]), terminal=[2])
    result = evaluate(env, policy, output=output)
    assert (result.value, result.regret, result.note) == (2, 4, "")
    assert evaluate(TimeLimit(env, 1), policy, output=output).value == 1
    played = exactgym.estimate(env, policy, episodes=200, seed=0, output=output)
    assert played.low <= 2 <= played.high
    assert len(exactgym.collect(env, policy, 5, seed=0, output=output)) >= 5


def test_a_policys_other_rows_still_are():
    env = from_arrays(*quiz([1, 0, 0]), start=1, terminal=[0, 2])
    with pytest.raises(InputError, match="state 1"):
        evaluate(env, [0, -1, 0])
