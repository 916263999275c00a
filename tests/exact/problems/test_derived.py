import gymnasium as gym
import numpy as np
import pytest

import exactgym
from exactgym import InputError, evaluate, solve
from helpers import assert_mean_is, batch, case, first_episodes, make


@pytest.mark.slow
@pytest.mark.parametrize("name", ["race", "race-coin", "pig"])
def test_a_time_limit_is_honoured(name):
    limit = 1 if name == "race-coin" else 5
    envs = batch(name, 100_000, max_episode_steps=limit)
    best, step = solve(envs), iter(range(limit))
    assert best.value < solve(case(name)).value - 0.01
    assert_mean_is(
        first_episodes(envs, lambda o: best.predict(o, step=next(step))[0])[0], best.value
    )
    assert evaluate(case(name, max_episode_steps=limit), best).regret == pytest.approx(0, abs=1e-11)


def test_a_time_limit_that_cannot_bind_changes_nothing():
    best = solve(make("DiceRace", max_episode_steps=10_000))
    assert (best.horizon, best.note, best.value) == (None, "", solve(make("DiceRace")).value)


def test_a_time_limit_of_one_step_is_a_time_limit():
    env = make("DiceRace", target=6, max_episode_steps=1)
    best, result = solve(env), evaluate(env, "standard")
    assert (best.horizon, best.value, result.value) == (1, 2 / 6, 1 / 6)  # the faces that are a six
    assert "limit of 1 step counts" in best.note == result.note
    assert "on step 0" in str(result.mistakes()[0])
    start = env.reset(seed=0)[0]
    assert best.q_values(start).any() and not best.q_values(start, step=1).any()
    with pytest.raises(InputError, match="TimeLimit"):
        exactgym.exploitability(env, "standard")


def test_under_a_limit_of_one_step_predict_is_told_the_step_and_matrices_still_hold():
    class Timed:
        def predict(self, observations, deterministic, step):
            return np.full(len(observations), 1 + step), None

    env = make("DiceRace", target=6, max_episode_steps=1)
    assert evaluate(env, Timed()).value == 2 / 6
    arrays = exactgym.to_arrays(env)
    again = exactgym.from_arrays(arrays.P, arrays.R, arrays.discount, arrays.start)
    assert solve(again).value == pytest.approx(2 / 6, abs=1e-15)


@pytest.mark.parametrize("policy", ["standard", "safe", "rule-of-thumb", "equilibrium"])
@pytest.mark.parametrize(("limit", "discount"), [(6, None), (None, 0.9), (6, 0.9)])
def test_a_named_policy_is_renamed_once_however_many_things_change(policy, limit, discount):
    plain = case("race", max_episode_steps=limit)
    renamed = gym.wrappers.TransformAction(plain, lambda a: (a + 1) % 3, plain.action_space)
    assert evaluate(renamed, policy, discount=discount).value == pytest.approx(
        evaluate(plain, policy, discount=discount).value, abs=1e-14
    )
