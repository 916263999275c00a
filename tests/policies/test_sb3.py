import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from scipy import integrate, stats
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3

from exactgym import InputError, evaluate, exact, solve
from helpers import assert_mean_is, batch, case, first_episodes, make, shaken


def test_a_model_for_other_spaces_or_with_nan_weights_is_refused():
    model = PPO("MlpPolicy", case("race"))
    with pytest.raises(InputError, match="trained for the observation space"):
        evaluate(case("pig"), model)
    with pytest.raises(InputError, match="trained for the action space"):
        make("DiceRace", dice=[[1]], opponent=model)
    model.policy.action_net.bias.data[0] = np.nan
    with pytest.raises(InputError, match="NaN"):
        evaluate(case("race"), model)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (PPO, "race"),
        (A2C, "race-second"),
        (DQN, "race"),
        (QRDQN, "goalie"),
        (MaskablePPO, "relay"),
        (PPO, "relay"),
        (PPO, "trial"),
        (A2C, "trial-match"),
        (SAC, "trial"),
        (TD3, "trial"),
        (PPO, "continuous"),
    ],
)
def test_a_models_exact_value_is_what_its_own_predict_averages(kind, name, deterministic):
    model, envs = shaken(kind, case(name)), batch(name, 40_000)
    result = evaluate(case(name), model, deterministic)
    assert result.scored == ("greedy" if deterministic else "sampled")

    def act(observations):
        if (
            kind in (DQN, QRDQN) and not deterministic
        ):  # its predict flips one coin for a whole batch
            explores = torch.rand(len(observations)).numpy() < 0.3
            return np.where(
                explores,
                torch.randint(int(envs.single_action_space.n), explores.shape).numpy(),
                model.predict(observations, deterministic=True)[0],
            )
        masks = {"action_masks": envs.action_masks()} if kind is MaskablePPO else {}
        return model.predict(observations, deterministic=deterministic, **masks)[0]

    assert_mean_is(first_episodes(envs, act)[0], result.value, result.error + 1e-4)


@pytest.mark.parametrize("log_std", [-6.0, -2.0, 0.0, 2.0])
@pytest.mark.parametrize("position", [1, 14, 20])
def test_a_clipped_gaussian_matches_adaptive_quadrature(position, log_std):
    env = make("TimeTrial", position=position)
    model = PPO("MlpPolicy", env, policy_kwargs={"net_arch": [], "log_std_init": log_std})
    with torch.no_grad():
        model.policy.action_net.weight.zero_()
        model.policy.action_net.bias.fill_(-0.875)
    law = stats.norm(0.0625, model.policy.log_std.exp().item() / 2)
    kinks = sorted(
        {0, *(1 / k for k in range(1, 21)), *np.clip(law.ppf([1e-12, 0.5, 1 - 1e-12]), 0, 1)}
    )
    inside = sum(
        integrate.quad(
            lambda q: law.pdf(q) * exact.time_trial_value(q, position=position), a, b, epsabs=1e-13
        )[0]
        for a, b in zip(kinks, kinks[1:], strict=False)  # noqa: RUF007
    )
    result = evaluate(env, model, deterministic=False)
    assert result.value == pytest.approx(
        inside + law.sf(1) * exact.time_trial_value(1, position=position), abs=1e-10
    )
    assert result.error < 1e-9


def test_policies_that_are_not_functions_of_the_state_are_refused():
    with pytest.raises(InputError, match="recurrent"):
        evaluate(case("race"), RecurrentPPO("MlpLstmPolicy", case("race")))
    with pytest.raises(InputError, match="use_sde"):
        evaluate(case("trial"), PPO("MlpPolicy", case("trial"), use_sde=True), deterministic=False)
    with pytest.raises(InputError, match="different answers"):
        evaluate(case("race"), lambda o: torch.randint(3, (len(o),)))


def test_a_model_as_opponent_plays_greedily_as_it_was_then():
    model = shaken(PPO, case("race"), n_steps=64)
    env = case("race", opponent=model)
    expected = solve(case("race", opponent=lambda o: model.predict(o, deterministic=True)[0])).value
    with torch.no_grad():
        model.policy.action_net.weight.neg_()
    assert solve(env).value == expected != solve(case("race", opponent=model)).value


def test_a_subclass_of_a_policy_is_asked_in_its_own_way():
    model = shaken(PPO, case("race"))
    model.policy._predict = lambda observation, deterministic: torch.ones(
        len(observation), dtype=torch.long
    )
    assert evaluate(case("race"), model).value == evaluate(case("race"), "risky").value
