"""Models, wrappers and vectors of environments."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from scipy import integrate, stats
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import exactgym
from exactgym import InputError, evaluate, exact, solve
from helpers import assert_mean_is, batch, case, first_episodes, make, sb3_batch


def shaken(kind, env, **options):
    """An untrained model with weights large enough to depend on the state."""
    options |= {"buffer_size": 1} if kind in (DQN, QRDQN, SAC, TD3) else {}
    model = kind(
        "MlpPolicy", env, seed=0, device="cpu", policy_kwargs={"net_arch": [16]}, **options
    )
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights += 0.4 * torch.randn_like(weights)
    model.exploration_rate = 0.3
    return model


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


def test_every_kind_of_vector_gives_the_same_answer():
    expected = evaluate(case("race"), "risky").value
    vectors = [
        batch("race", 3),
        sb3_batch("race", 3),
        vec_env.VecMonitor(sb3_batch("race", 3)),
        batch("race", 2, vectorization_mode="sync"),
        make_vec_env("exactgym/DiceRace-v0", 2, env_kwargs={"target": 20}),
        wrappers.vector.NormalizeReward(batch("race", 3)),
        Monitor(
            wrappers.TransformReward(
                wrappers.RecordEpisodeStatistics(case("race")), lambda r: 5 * r
            )
        ),
    ]
    assert [evaluate(each, "risky").value for each in vectors] == [expected] * len(vectors)


def test_environments_in_other_processes_are_read_or_refused():
    limited = gym.make_vec(
        "exactgym:exactgym/DiceRace-v0",
        1,
        "async",
        {"context": "spawn"},
        target=20,
        max_episode_steps=5,
    )
    scaled = gym.make_vec(
        "exactgym:exactgym/DiceRace-v0",
        1,
        "async",
        {"context": "spawn"},
        [wrappers.NormalizeObservation],
        target=20,
    )
    try:
        assert solve(limited).value == solve(case("race", max_episode_steps=5)).value
        with pytest.raises(InputError, match="NormalizeObservation"):
            solve(scaled)
    finally:
        limited.close(), scaled.close()


def test_a_vector_of_different_games_is_refused():
    with pytest.raises(InputError, match="differ"):
        solve(
            vec_env.DummyVecEnv(
                [lambda: make("DiceRace", target=9), lambda: make("DiceRace", target=8)]
            )
        )


def test_a_vector_whose_action_wrappers_differ_is_refused():
    def shifted(by):
        env = case("race")
        return lambda: wrappers.TransformAction(env, lambda a: (a + by) % 3, env.action_space)

    alike = vec_env.DummyVecEnv([shifted(1), shifted(1)])
    assert (
        evaluate(alike, lambda o: np.zeros(len(o), int)).value
        == evaluate(case("race"), "risky").value
    )
    with pytest.raises(InputError, match="differ"):
        solve(vec_env.DummyVecEnv([shifted(1), shifted(2)]))


def test_vec_normalize_is_applied_and_left_untouched(tmp_path):
    envs = vec_env.VecNormalize(sb3_batch("race", 64, seed=0))
    model = shaken(PPO, envs, n_steps=8, n_epochs=1).learn(1024)
    before = envs.obs_rms.mean.copy(), envs.obs_rms.count, envs.training
    by_hand = evaluate(
        case("race"), lambda o: model.predict(envs.normalize_obs(o), deterministic=True)[0]
    )
    assert evaluate(envs, model).value == by_hand.value
    assert by_hand.value != evaluate(case("race"), model.policy).value
    assert np.array_equal(before[0], envs.obs_rms.mean) and before[1:] == (
        envs.obs_rms.count,
        envs.training,
    )
    assert evaluate(envs, solve(envs)).regret == pytest.approx(0, abs=1e-12)
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model")
    assert evaluate(envs, loaded).value == by_hand.value
    for forgetful in (model, loaded):
        with pytest.raises(InputError, match="VecNormalize"):
            evaluate(case("race"), forgetful)


@pytest.mark.parametrize("vector", [False, True])
def test_gymnasiums_running_statistics_are_frozen(vector):
    env = (
        wrappers.vector.NormalizeObservation(batch("race", 7))
        if vector
        else wrappers.NormalizeObservation(case("race"))
    )
    env.reset(seed=0)
    for _ in range(3):
        env.step(env.action_space.sample())
    mean, count = env.obs_rms.mean.copy(), env.obs_rms.count
    result = evaluate(env, lambda o: (o[:, 0] > 0).astype(int))
    assert result.value == evaluate(case("race"), lambda o: (o[:, 0] > mean[0]).astype(int)).value
    assert (env.obs_rms.count, env.update_running_mean) == (count, True)


def test_an_observation_wrapper_may_read_the_environment_and_the_episode_goes_on():
    class WithMask(gym.ObservationWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.observation_space = gym.spaces.Box(0, 1, (3,))

        def observation(self, observation):
            return self.unwrapped.action_masks().astype(np.float32)

    env = WithMask(case("relay"))
    env.reset(seed=0), env.step(1)
    assert (
        evaluate(env, lambda o: o.argmax(axis=1)).value
        == evaluate(case("relay"), "as-listed").value
    )
    assert env.unwrapped.action_masks().tolist() == [True, False, True]


def test_a_wrappers_own_masks_are_used():
    env = ActionMasker(case("race"), lambda e: np.array([False, True, False]))
    assert evaluate(env, shaken(MaskablePPO, env), deterministic=False).value == pytest.approx(
        evaluate(case("race"), "risky").value, abs=1e-14
    )


def test_action_wrappers_change_what_an_action_means_and_what_is_best():
    env = wrappers.TransformAction(case("race"), lambda a: [2, 1][a], gym.spaces.Discrete(2))
    assert (
        evaluate(env, lambda o: np.zeros(len(o), int)).value
        == evaluate(env, "safe").value
        == evaluate(case("race"), "safe").value
    )
    two_dice = make("DiceRace", target=20, dice=[[4, 4, 3, 3, 3, 3], [6, 6, 5, 1, 1, 1]])
    assert solve(env).value == pytest.approx(solve(two_dice).value, abs=1e-14)
    with pytest.raises(InputError, match="do not offer"):
        evaluate(env, "standard")


def test_a_rescaled_pace_is_followed_greedy_sampled_and_optimal():
    plain, env = case("trial"), wrappers.RescaleAction(case("trial"), np.float32(0), np.float32(1))
    assert evaluate(env, lambda o: np.full((len(o), 1), 0.15)).value == pytest.approx(
        exact.time_trial_value(0.15, teams=6, position=3), abs=1e-7
    )
    assert evaluate(env, solve(env)).regret < 1e-6
    outer, inner = (
        PPO("MlpPolicy", e, policy_kwargs={"net_arch": [], "log_std_init": s})
        for e, s in ((env, -2.0), (plain, -2 + np.log(2)))
    )
    with torch.no_grad():
        for model, mean in ((outer, 0.25), (inner, -0.5)):
            model.policy.action_net.weight.zero_()
            model.policy.action_net.bias.fill_(mean)
    assert evaluate(env, outer, False).value == pytest.approx(
        evaluate(plain, inner, False).value, abs=1e-7
    )


def test_a_discretised_pace_is_solved_on_its_grid():
    env = wrappers.TransformAction(
        case("trial"), lambda a: np.array([a / 3 - 1]), gym.spaces.Discrete(7)
    )
    expected = sum(
        max(exactgym.solve(case("trial")).q_values(o, actions=np.arange(7) / 3 - 1)) * p
        for o, p in zip(solve(case("trial")).observations, [4 / 6, 1 / 6, 1 / 6], strict=True)
    )
    assert solve(env).value == pytest.approx(expected, abs=1e-14)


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


class Bonus(gym.Wrapper):
    def step(self, action):
        return super().step(0)


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (lambda e: wrappers.FrameStackObservation(e, 2), "FrameStackObservation"),
        (lambda e: vec_env.VecFrameStack(vec_env.DummyVecEnv([lambda: e]), 2), "VecFrameStack"),
        (lambda e: wrappers.StickyAction(e, 0.2), "StickyAction"),
        (lambda e: wrappers.DelayObservation(e, 1), "DelayObservation"),
        (lambda e: wrappers.TimeAwareObservation(wrappers.TimeLimit(e, 9)), "TimeAwareObservation"),
        (lambda e: wrappers.MaxAndSkipObservation(e, 2), "MaxAndSkipObservation"),
        (
            lambda e: wrappers.TransformObservation(
                e, lambda o: o + torch.rand(1).item(), e.observation_space
            ),
            "TransformObservation",
        ),
        (Bonus, "Bonus"),
    ],
)
def test_other_wrappers_are_refused_by_name(wrap, name):
    with pytest.raises(InputError, match=name):
        evaluate(wrap(case("race")), lambda o: np.zeros(len(o), int))


def test_solve_refuses_a_wrapper_that_hides_the_state():
    env = case("race")
    with pytest.raises(InputError, match="hides"):
        solve(wrappers.TransformObservation(env, lambda o: o[:1], gym.spaces.Box(-1, 1, (1,))))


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
