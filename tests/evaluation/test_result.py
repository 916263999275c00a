import gymnasium as gym
import numpy as np
import pytest

from exactgym import evaluate, solve
from helpers import CASES, assert_mean_is, case, make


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["race", "relay", "trial", "trial-discrete", "pig", "goalie", "duel", "continuous"]
)
def test_every_game_has_a_picture(name, tmp_path):
    figure = evaluate(case(name), "random").heat_map()
    figure.savefig(tmp_path / "map.png", dpi=40)
    assert all(axes.has_data() for axes in figure.axes)
