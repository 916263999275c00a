import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, PPO

from exactgym import InputError, evaluate
from helpers import case


@pytest.mark.parametrize(
    ("kind", "name"), [(PPO, "race"), (A2C, "pig"), (MaskablePPO, "relay"), (PPO, "trial")]
)
def test_the_exact_gradient_matches_finite_differences(kind, name):
    env = case(name)
    model = kind("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [8], "ortho_init": False})
    gradient, weights = evaluate(env, model).policy_gradient(), model.policy.parameters_to_vector()
    direction = gradient / np.linalg.norm(gradient) + np.random.default_rng(0).normal(
        size=len(gradient)
    ) / np.sqrt(len(gradient))
    values = []
    for step in (0.003, -0.003):
        model.policy.load_from_vector(weights + step * direction)
        values.append(evaluate(env, model, deterministic=False).value)
    assert (values[0] - values[1]) / 0.006 == pytest.approx(gradient @ direction, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [(PPO, "race"), (MaskablePPO, "relay"), (PPO, "trial")])
def test_an_unbiased_sampled_gradient_turns_towards_the_exact_one(kind, name):
    model = kind(
        "MlpPolicy",
        case(name),
        gamma=1.0,
        seed=0,
        policy_kwargs={"net_arch": [8], "ortho_init": False},
    )
    result = evaluate(case(name), model)
    few = np.mean([result.gradient_cosine(steps=60, gae_lambda=1, seed=seed) for seed in range(5)])
    assert few < 0.9 < result.gradient_cosine(steps=400_000, gae_lambda=1)
    assert result.gradient_cosine(-result.policy_gradient()) == pytest.approx(-1)


def test_a_result_does_not_pass_off_a_later_model_as_its_own():
    model = A2C("MlpPolicy", case("race"), seed=0)
    result = evaluate(case("race"), model)
    model.learn(10)
    with pytest.raises(InputError, match="trained since"):
        result.policy_gradient()


@pytest.mark.slow
def test_a_sampled_gradient_uses_a_wrappers_own_masks():
    env = ActionMasker(case("race"), lambda env: np.array([False, True, True]))
    options = {"net_arch": [8], "ortho_init": False}
    model = MaskablePPO("MlpPolicy", env, gamma=1.0, seed=0, policy_kwargs=options)
    assert evaluate(env, model).gradient_cosine(steps=400_000, gae_lambda=1) > 0.9
