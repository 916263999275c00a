import gymnasium as gym
import numpy as np
import pytest

from exactgym import InputError, evaluate
from helpers import case


@pytest.mark.parametrize(
    ("name", "policy", "message"),
    [
        ("race", "rule-of-tumb", "Did you mean 'rule-of-thumb'"),
        ("race", 3, "Give a policy's name"),
        ("race", lambda o: np.full((len(o), 3), np.nan), "At 0-0 .*NaN"),
        ("race", lambda o: np.full((len(o), 3), 0.5), "sum to 1"),
        ("race", lambda o: np.tile([1.5, -0.5, 0], (len(o), 1)), "from 0 to 1"),
        ("race", lambda o: np.full(len(o), 3), "from 0 to 2"),
        ("race", lambda o: np.zeros(len(o)), "float64 of shape"),
        ("race", lambda o: 3, "from 0 to 2"),
        ("race", lambda o: None, "returned None"),
        ("trial", lambda o: np.zeros(len(o)), r"shape \(3, 1\)"),
        ("trial", lambda o: np.full((len(o), 1), np.nan), "NaN"),
        ("trial", lambda o: np.full((len(o), 1), 2.0), "from -1 to 1"),
    ],
)
def test_a_bad_policy_is_explained(name, policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(case(name), policy)


def test_a_function_is_told_the_step_if_it_must_have_it():
    env = case("race", max_episode_steps=2, start=(14, 0))
    # Two safe rolls always make 6.
    assert evaluate(env, lambda o, step: np.full(len(o), 2 * (step < 2))).regret == pytest.approx(0)
    assert evaluate(env, lambda o, step: np.full(len(o), 2 * step)).regret > 0.1
    untold = evaluate(env, lambda o, step=1: np.full(len(o), step))
    assert untold.value == evaluate(env, "risky").value
    with pytest.raises(InputError, match="no time limit binds"):
        evaluate(case("race"), lambda o, step: np.full(len(o), step))


def test_an_error_in_a_function_says_how_it_was_called():
    with pytest.raises(ValueError, match=r"a batch of observations, as NumPy.*it raised NameError"):
        evaluate(case("race"), lambda o: misspelt if o[0] <= o[0] else 0)  # noqa: F821
    with pytest.raises(InputError, match="Load it first"):
        evaluate(case("race"), "ppo.zip")


def test_a_predict_is_given_only_what_it_names():
    class Own:
        def predict(self, obs, avoid=None, action=2, deterministic=True, **more):
            assert avoid is None and not more
            return np.full(len(obs), action), None

    assert evaluate(case("race"), Own()).value == evaluate(case("race"), "safe").value


def test_masks_that_are_only_advice_reach_a_policy_but_leave_its_logits_alone():
    taxi = gym.make("Taxi-v4", max_episode_steps=5)
    drops_off = np.tile(np.arange(6.0), (500, 1))
    assert evaluate(taxi, lambda obs: drops_off[obs], output="q").value == pytest.approx(-50)
    assert evaluate(taxi, lambda obs, action_masks: action_masks.argmax()).value == pytest.approx(
        -5
    )
