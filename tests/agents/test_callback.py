import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import exactgym
from exactgym import evaluate
from helpers import case, sb3_batch


def test_the_callback_logs_and_leaves_training_alone(tmp_path):
    from stable_baselines3.common.logger import configure

    def trained(callback):
        model = PPO("MlpPolicy", sb3_batch("race", 16), n_steps=8, n_epochs=1, seed=0)
        model.set_logger(configure(str(tmp_path), ["csv"]))
        return model.learn(1024, callback)

    plain, callback = trained(None), exactgym.ExactCallback(every=256)
    watched = trained(callback)
    assert [point["steps"] for point in callback.curve] == [0, 256, 512, 768, 1024]
    assert callback.curve[-1]["regret"] == evaluate(case("race"), watched).regret
    assert "exact/regret" in (tmp_path / "progress.csv").read_text()
    assert np.array_equal(
        plain.policy.parameters_to_vector(), watched.policy.parameters_to_vector()
    )


def test_the_callback_takes_over_the_running_statistics():
    training = VecNormalize(sb3_batch("race", 8))
    apart = VecNormalize(sb3_batch("race", 1), training=False)
    model = PPO("MlpPolicy", training, n_steps=8, n_epochs=1, seed=0)
    model.learn(256, callback := exactgym.ExactCallback(apart))
    assert np.array_equal(apart.obs_rms.mean, training.obs_rms.mean) and apart.obs_rms.mean.any()
    assert callback.curve[-1]["value"] == evaluate(training, model).value


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "dqn", "q-learning"])
def test_train_takes_a_callback_which_scores_the_real_problem(agent):
    env, callback = case("race", max_episode_steps=5), exactgym.ExactCallback(every=1000)
    model = exactgym.train(env, agent, steps=4000, callback=[callback])
    assert len(callback.curve) >= 3 and callback.curve[0]["steps"] == 0
    assert callback.curve[-1]["value"] == evaluate(env, model).value
    assert evaluate(env, exactgym.train(env, agent, steps=4000)).value == evaluate(env, model).value


def test_other_callbacks_are_for_networks():
    calls = []
    exactgym.train(case("race"), "ppo", steps=2000, callback=lambda *_: calls.append(0) or False)
    assert len(calls) == 1
    with pytest.raises(exactgym.InputError, match="only callback is ExactCallback"):
        exactgym.train(case("race"), "q-learning", callback=lambda *_: True)
    with pytest.raises(exactgym.InputError, match="callback is 3"):
        exactgym.train(case("race"), "ppo", callback=3)


def test_a_trained_model_goes_on_learning_in_any_environment():
    model = exactgym.train(case("race"), "dqn", steps=2000)
    settings = {"target": 20, "max_episode_steps": 2}
    model.set_env(make_vec_env("exactgym/DiceRace-v0", model.n_envs, env_kwargs=settings))
    model.learn(10 * model.n_envs)
    assert model.ep_info_buffer and model.replay_buffer.timeouts.any()
