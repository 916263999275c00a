"""Rewards are those of the outermost `step`. Only running normalisers are seen through."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import exactgym
from exactgym import InputError, RecordRegret, estimate, evaluate, solve
from helpers import assert_mean_is, batch, case, exactly, make
from strangers import GridWorld, Stepped, Tiger, grid_optimum


def bent(env):
    return wrappers.TransformReward(env, lambda r: 3 * r * r - 0.25)


def real_returns(env, act, episodes):
    returns = np.zeros(episodes)
    for seed in range(episodes):
        seen, over = env.reset(seed=seed)[0], False
        while not over:
            seen, reward, *ends, _ = env.step(act(seen))
            returns[seed], over = returns[seed] + reward, any(ends)
    return returns


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_env",
    [
        lambda: make("DiceRace", target=5, first=False),  # it may be over before my first move
        lambda: make("DiceRace", target=7, turns="coin"),
        lambda: make("DiceRace", target=9, max_episode_steps=2),
        lambda: make("Pig", target=4, first=False),
        lambda: case("relay"),
        lambda: make("GoaliePull", ticks=4, even=0.1, scoring=0.2, conceding=0.3),
        lambda: case("trial-discrete"),
        lambda: gym.make("FrozenLake-v1", max_episode_steps=9),
    ],
)
def test_a_mapping_of_rewards_on_a_known_table_equals_its_capture(make_env):
    quick, captured = bent(make_env()), Stepped(bent(make_env()))
    for discount in (None, 0.9):
        assert solve(quick, discount=discount).value == exactly(
            solve(captured, discount=discount).value
        )
    mine, theirs = evaluate(quick, "random"), evaluate(captured, "random")
    assert [mine.value, mine.return_std] == pytest.approx([theirs.value, theirs.return_std])
    assert "captured" not in mine.note


@pytest.mark.slow
def test_a_cost_for_each_step_is_paid_in_real_play_and_changes_the_best_die():
    race = make("DiceRace", target=12, first=False)
    env = wrappers.TransformReward(race, lambda r: r - 0.3)
    best, plain = solve(env), evaluate(race, "standard")
    assert evaluate(env, "standard").value == exactly(plain.value - 0.3 * plain.episode_length)
    assert evaluate(env, solve(race)).regret > 1e-3
    assert_mean_is(real_returns(env, lambda seen: best.predict(seen)[0], 1500), best.value)
    assert " earns " in str(evaluate(env, "safe").mistakes(1)[0])  # these are no chances to win


def test_copies_data_and_estimates_pay_the_wrapped_reward():
    env = bent(make("DiceRace", target=5, first=False))
    value = evaluate(env, "random").value
    copy = exactgym.from_env(env)
    assert evaluate(copy, "random").value == exactly(value)
    assert_mean_is(real_returns(copy, lambda _: copy.action_space.sample(), 2000), value)
    assert set(exactgym.collect(env, "random", 50, seed=0).reward) == {-0.25, 2.75}
    found = estimate(env, "random", episodes=2000, seed=0)
    assert found.low <= value <= found.high < found.low + 0.3


@pytest.mark.slow
def test_a_wrapper_that_reads_the_state_or_remembers_is_captured():
    class Progress(gym.RewardWrapper):
        def reward(self, reward):
            return reward + self.unwrapped.s

    class Position(gym.RewardWrapper):
        def reward(self, reward):
            return self.unwrapped.get_state().coordinates[0]

    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=2)
    assert solve(Progress(lake)).value == 4 + 8
    one_roll = make("DiceRace", target=20, max_episode_steps=1)
    assert evaluate(Position(one_roll), lambda o: np.zeros(len(o), int)).value == exactly(3.5)


@pytest.mark.slow
def test_code_outside_a_reward_wrapper_acts_on_what_that_pays():
    class StopsAtALoss(gym.Wrapper):
        def step(self, action):
            seen, reward, done, *rest = self.env.step(action)
            return seen, reward, done or reward < -1, *rest

    assert solve(wrappers.TransformReward(GridWorld(), lambda r: 2 * r)).value == exactly(
        2 * grid_optimum()
    )
    assert solve(StopsAtALoss(wrappers.TransformReward(GridWorld(), lambda r: -2))).value == -2


def test_a_wrapper_is_given_rewards_in_the_type_that_step_pays():
    cliff = gym.make("CliffWalking-v1")
    env = wrappers.TransformReward(cliff, lambda r: r if isinstance(r, float) else 2 * r)
    assert solve(env).value == real_returns(env, lambda o: solve(cliff).predict(o)[0], 1)[0]


def test_a_change_to_a_reward_wrapper_is_noticed():
    scale = {"by": 2}
    env = wrappers.TransformReward(case("race"), lambda r: scale["by"] * r)
    doubled = solve(env).value
    scale["by"] = 3
    assert solve(env).value == exactly(1.5 * doubled)


def test_rewards_count_around_a_vector_and_outside_a_frame_stack():
    value = evaluate(bent(case("race")), "risky").value
    around = wrappers.vector.TransformReward(batch("race", 3), lambda r: 3 * r * r - 0.25)
    assert evaluate(around, "risky").value == exactly(value)

    stacked = bent(wrappers.FrameStackObservation(case("race"), 2))
    found = estimate(stacked, lambda seen: np.ones(len(seen), int), episodes=300, seed=0)
    assert found.optimal == exactly(solve(bent(case("race"))).value)
    assert found.low <= value <= found.high


@pytest.mark.slow
def test_regret_is_recorded_in_the_wrapped_rewards():
    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=6)
    env = RecordRegret(wrappers.TransformReward(lake, lambda r: 10 * r - 1))
    assert real_returns(env, lambda _: 0, 1) == -6
    assert env.episode_regrets == [4 + 6]  # six steps reach the goal


def test_running_normalisers_are_seen_through():
    value = solve(bent(case("race"))).value
    for env in (
        wrappers.NormalizeReward(bent(case("race"))),
        VecNormalize(DummyVecEnv([lambda: bent(case("race"))])),
    ):
        assert solve(env).value == exactly(value)


@pytest.mark.parametrize(
    ("make_env", "reason"),
    [
        (lambda: bent(case("trial")), "TransformReward changes the rewards of a game that is not"),
        (lambda: bent(case("continuous")), "not finite"),
        (lambda: wrappers.TransformReward(case("race"), lambda r: np.inf), "Make it finite"),
        (
            lambda: wrappers.vector.TransformReward(gym.vector.SyncVectorEnv([Tiger]), np.sign),
            "makes rewards alike",
        ),
    ],
)
def test_what_cannot_be_counted_is_refused(make_env, reason):
    with pytest.raises(InputError, match=reason):
        solve(make_env())


def test_a_game_that_is_not_finite_takes_a_wrapper_that_leaves_its_rewards_alone():
    assert solve(wrappers.ClipReward(case("trial"), -1, 1)).value == solve(case("trial")).value
