import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO, SAC

from exactgym import InputError, evaluate, solve
from helpers import case, make


def test_a_critic_is_held_to_its_own_gamma_and_reward_scale():
    def scaled(env):
        return gym.wrappers.TransformReward(env, lambda r: 10 * r - 1)

    env = scaled(make("DiceRace", target=2, dice=[[1]], opponent="1"))  # two steps, then a sure win
    model = PPO("MlpPolicy", env, gamma=0.5)
    with torch.no_grad():
        model.policy.value_net.weight.zero_()
        model.policy.value_net.bias.fill_(3.5)
    error = evaluate(env, model).critic_error()  # the true values are -1 + 0.5 · 9, and 9
    assert (error.kind, error.gamma) == ("V", 0.5)
    assert [error.own, error.optimal] == pytest.approx([5.5 / np.sqrt(2)] * 2)


def test_a_q_network_is_held_to_its_own_policy_and_to_the_optimum():
    env = case("race")
    model = DQN("MlpPolicy", env, gamma=1.0, buffer_size=1, seed=0)
    result, best = evaluate(env, model), solve(env)
    q = model.q_net(torch.tensor(best.observations)).detach().numpy()
    squares = ((q - best.q_values(best.observations)) ** 2).mean(axis=1)
    error = result.critic_error()
    assert error.optimal == pytest.approx(
        np.sqrt(np.average(squares, weights=result.visits)), rel=1e-5
    )
    assert error.own != error.optimal
    assert (
        evaluate(case("trial"), SAC("MlpPolicy", case("trial"), buffer_size=1)).critic_error().own
        > 0
    )
    with pytest.raises(InputError, match="no critic"):
        evaluate(env, "safe").critic_error()
