import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO, SAC

from exactgym import InputError, evaluate, exploitability, solve, tournament
from exactgym.testing import PROBES, assert_learns
from helpers import CASES, assert_mean_is, case, cli, make


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("name", [name for name in CASES if "continuous" not in name])
def test_regret_by_state_sums_to_the_regret(name, limit):
    env = case(name, max_episode_steps=limit)
    result = evaluate(env, "random")
    assert result.regret_by_state.sum() == pytest.approx(result.regret, abs=1e-10)
    assert result.regret_by_state.min() >= -1e-12
    assert result.visits.shape == result.values.shape == (len(solve(env).observations),)
    assert evaluate(env, "optimal").optimal_share == pytest.approx(1)
    assert evaluate(env, "optimal").mistakes() == []


def test_regret_by_cell_sums_to_the_continuous_races_regret_within_the_grids_error():
    result = evaluate(case("continuous"), "rule-of-thumb")
    assert result.regret_by_state.sum() == pytest.approx(result.regret, abs=5e-4)


def test_visits_and_the_optimal_share_match_counts():
    envs = gym.make_vec("exactgym/DiceRace-v0", 50_000, target=8, observation="index")
    result, best = evaluate(envs, "risky"), solve(envs)
    observations, live, counts = (
        envs.reset(seed=0)[0],
        np.ones(50_000, bool),
        np.zeros((50_000, 64)),
    )
    while live.any():
        counts[live, observations[live]] += 1
        observations, _, done, _, _ = envs.step(np.ones(50_000, int))
        live &= ~done
    for state in range(64):
        assert_mean_is(counts[:, state], result.visits[state], 1e-4)
    q = best.q_values(best.observations)
    right = q[:, 1] >= q.max(axis=1) - 1e-12
    assert result.optimal_share == pytest.approx((counts @ right).sum() / counts.sum(), abs=0.01)


def test_a_mistake_is_put_in_words():
    (mistake,) = evaluate(make("DiceRace", start=(94, 99)), "safe").mistakes()
    assert str(mistake) == "at 94-99 it rolls safe; risky wins 33.3 points more"
    assert (mistake.visits, mistake.regret) == (1, pytest.approx(1 / 3))
    regrets = [m.regret for m in evaluate(case("race"), "safe").mistakes()]
    assert len(regrets) == 10 and regrets == sorted(regrets, reverse=True)


@pytest.mark.parametrize(
    "name", ["race", "relay", "trial", "trial-discrete", "pig", "goalie", "duel", "continuous"]
)
def test_every_game_has_a_picture(name, tmp_path):
    figure = evaluate(case(name), "random").heat_map()
    figure.savefig(tmp_path / "map.png", dpi=40)
    assert all(axes.has_data() for axes in figure.axes)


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


def test_exploitability_is_the_best_replys_edge_over_both_seats():
    expected = (0.6030606854412 + 1 - 0.5070858602) / 2 - 0.5
    assert exploitability(make("DiceRace"), "standard") == pytest.approx(expected, abs=1e-10)
    for env in (make("DiceRace"), make("DiceRace", start=(90, 95)), case("race-coin"), case("pig")):
        assert exploitability(env, "optimal") == pytest.approx(0, abs=1e-10)
    assert exploitability(case("continuous"), "equilibrium") == pytest.approx(0, abs=1e-4)


def test_a_tournament_is_everyone_against_everyone():
    table = tournament(make("DiceRace"), ["standard", "optimal", lambda o: np.ones(len(o), int)])
    assert table[:, 0][[0, 2]] == pytest.approx([0.5538984134523, 0.4213031888], abs=1e-10)
    assert table[:2, 1] == pytest.approx([0.5112396857, 0.5553092648017], abs=1e-10)
    assert table[1, 0] < 0.6030606854412 - 1e-3  # the equilibrium, not the best reply


def test_the_best_two_leaf_rule_is_the_best_of_all():
    env = make("DiceRace", target=12, observation="index")
    mine, theirs = np.divmod(np.arange(144), 12)
    every = [
        evaluate(env, lambda o, picks=np.where(x <= cut, yes, no): picks[o]).value  # noqa: B008
        for x in (mine, theirs, mine - theirs)
        for cut in np.unique(x)
        for yes in range(3)
        for no in range(3)
    ]
    rules = cli("distill", "dice-race", "--set", "target=12", "--json").json["rules"]
    assert rules[0]["value"] == pytest.approx(max(every), abs=1e-12)
    assert [rule["value"] for rule in rules] == sorted(rule["value"] for rule in rules)
    assert all(len(rule["rule"]) <= rule["leaves"] for rule in rules)


def test_a_simple_policy_is_recovered_exactly():
    (rule,) = cli(
        "distill", "pig", "hold-at-20", "--set", "target=30", "--leaves", "2", "--json"
    ).json["rules"]
    assert rule["rule"] == [
        "if the turn total is at most 19: it rolls",
        "if the turn total is over 19: it holds",
    ]
    assert rule["agreement"] == pytest.approx(1)


def q_learning(bug=None):
    def train(env, steps, seed):
        q = np.zeros((env.observation_space.n, env.action_space.n))
        counts, state = np.zeros_like(q), env.reset(seed=seed)[0]
        for _ in range(steps):
            action = env.action_space.sample()
            after, reward, done, _, _ = env.step(action)
            ahead = q[after].mean() / 2 if bug == "mean for max" else q[after].max()
            target = reward + (ahead if bug == "bootstraps at the end" or not done else 0)
            cell = (after if bug == "wrong state" and after < len(q) else state), action
            counts[cell] += 1
            q[cell] += (target - q[cell]) / counts[cell] ** 0.8
            state = env.reset()[0] if done else after
        return lambda observations: q[observations].argmax(axis=1)

    return train


@pytest.mark.parametrize("probe", PROBES)
def test_assert_learns_passes_a_sound_learner(probe):
    assert len(assert_learns(q_learning(), probe, steps=2000)) == 3


@pytest.mark.parametrize(
    ("bug", "probe"),
    [("bootstraps at the end", "ending"), ("mean for max", "delay"), ("wrong state", "cue")],
)
def test_assert_learns_catches_a_planted_bug(bug, probe):
    with pytest.raises(AssertionError, match=r"seed \d: value .*\n +at state \d it picks"):
        assert_learns(q_learning(bug), probe, steps=2000)


def test_assert_learns_takes_any_game():
    assert_learns(q_learning(), "dice-race", target=4, observation="index", seeds=[0], steps=4000)
    with pytest.raises(AssertionError):
        assert_learns(lambda env: "safe", make("DiceRace"), seeds=[0])
