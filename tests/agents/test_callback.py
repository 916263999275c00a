import numpy as np
from stable_baselines3 import PPO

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
