import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from walks import Walk

from exactgym import Game, InputError, Outcome, evaluate, from_env, solve
from exactgym.capture.door import resolve
from helpers import batch, case, make, sb3_batch
from strangers import one_shot


def test_only_an_environment_comes_through_as_one_to_play():
    assert resolve("dice-race", settings={"target": 5}).real is None
    assert isinstance(resolve("FrozenLake-v1").real.env, gym.Env)
    stacked = wrappers.FrameStackObservation(make("DiceRace", target=3), 2)
    whole, peeled = resolve(stacked), resolve(stacked, for_play=True)
    assert whole.real.env is peeled.real.env is stacked
    assert whole.view.observation_space == peeled.agent_view.observation_space
    assert peeled.view.observation_space == stacked.env.observation_space


def test_every_kind_of_vector_gives_the_same_answer():
    expected = evaluate(case("race"), "risky").value
    vectors = [
        batch("race", 3),
        sb3_batch("race", 3),
        vec_env.VecMonitor(sb3_batch("race", 3)),
        batch("race", 2, vectorization_mode="sync"),
        make_vec_env("exactgym/DiceRace-v0", 2, env_kwargs={"target": 20}),
        wrappers.vector.NormalizeReward(batch("race", 3)),
        Monitor(wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(case("race")))),
    ]
    assert [evaluate(each, "risky").value for each in vectors] == [expected] * len(vectors)


@pytest.mark.slow
def test_environments_in_other_processes_are_read_with_their_wrappers():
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
        assert solve(scaled).value == solve(case("race")).value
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda env, k: wrappers.TransformAction(env, lambda a: (a + k) % 3, env.action_space),
        lambda env, k: ActionMasker(env, lambda _: np.arange(3) != k),
        lambda env, k: wrappers.TransformReward(env, lambda reward: reward * k),
    ],
    ids=["actions", "masks", "rewards"],
)
def test_a_vector_of_fast_copies_is_refused_if_their_wrappers_differed(wrap):
    def vector(*ks):
        return vec_env.DummyVecEnv([lambda k=k: from_env(wrap(case("race"), k)) for k in ks])

    assert solve(vector(2, 2)).value == pytest.approx(solve(wrap(case("race"), 2)).value, abs=1e-12)
    with pytest.raises(InputError, match="differ"):
        solve(vector(1, 2))


def test_a_vector_of_captured_environments_whose_masks_differ_is_refused():
    def masked(mask):
        return lambda: one_shot(lambda env: 1, actions=2, action_masks=lambda: mask)

    assert solve(vec_env.DummyVecEnv([masked([1, 0]), masked([1, 0])])).value == 1
    with pytest.raises(InputError, match="differ"):
        solve(vec_env.DummyVecEnv([masked([1, 0]), masked([0, 1])]))


class Holder(gym.Env):
    """A wrapper that is no `gym.Wrapper`."""

    def __init__(self, env):
        self.env, self.action_masks = env, env.unwrapped.action_masks
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, **options):
        return self.env.reset(**options)

    def step(self, action):
        return self.env.step(action)


def test_an_environment_may_hand_on_the_masks_of_one_of_ours():
    expected = solve(make("DiceRace", target=4)).value
    assert solve(Holder(make("DiceRace", target=4))).value == pytest.approx(expected)


def test_a_two_player_discount_reaches_the_game_that_unwrapped_gives():
    class FirstToScore(Game):
        players, start, discount = 2, 0, 0.5

        def actions(self, state):
            return ["try"]

        def outcomes(self, state, action):
            yield Outcome(0.3, 0, 1, True)
            yield Outcome(0.7, 0, passes=True)

    class Unwraps(Holder):
        unwrapped = property(lambda self: self.env.unwrapped)

    expected = solve(FirstToScore, discount=0.9).value
    assert solve(Unwraps(from_env(FirstToScore)), discount=0.9).value == pytest.approx(expected)


def test_threads_may_solve_their_own_environments_at_once():
    def walk(cost):
        return type("Costly", (Walk,), {"pay": lambda _: -cost})()

    solve(walk(20))  # which imports the solver's libraries
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            solutions = list(pool.map(solve, [walk(cost) for cost in range(12)]))
    finally:
        sys.setswitchinterval(interval)
    assert [each.value for each in solutions] == pytest.approx(-6 * np.arange(12))
