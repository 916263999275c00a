"""Masks bind the optimum and random play, wherever an environment gives them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from sb3_contrib.common.wrappers import ActionMasker

import exactgym
from exactgym import InputError, RecordRegret, estimate, evaluate, solve
from helpers import case, exactly, make
from strangers import Stepped

TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"  # before Gymnasium 1.3


class Slots(gym.Env):
    """Two pulls of arms that pay 1, 2 and 9. The last is masked, and `step` trusts the agent."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pulls = 0
        return 0, self.info()

    def step(self, action):
        self.pulls += 1
        return self.pulls, [1, 2, 9][action], self.pulls == 2, False, self.info()

    def info(self):
        return {"action_mask": np.int8([1, 1, 0])}


def always(action):
    return lambda seen: np.full(len(seen), action)


def test_a_policy_that_breaks_masks_gets_what_step_does():
    result = evaluate(Slots(), lambda seen: np.tile([0.5, 0, 0.5], (len(seen), 1)))
    assert (result.value, result.optimal, result.regret, result.regret_low) == (10, 4, -6, -6)
    assert (result.forfeits, result.optimal_share) == (0.75, 0)
    assert result.regret_by_state.sum() == -6
    assert evaluate(Slots(), "optimal").optimal_share == 1


def test_sampled_scores_of_a_policy_that_breaks_masks_are_its_real_return():
    found = estimate(Slots(), always(2), episodes=200, seed=0)
    assert found.low <= found.value == 18 <= found.high
    assert "takes a masked action in 100%" in found.note
    env = RecordRegret(Slots())
    env.reset(seed=0), env.step(2), env.step(0)
    assert env.episode_regrets == [4 - 10]


def test_a_method_comes_before_the_observation_and_that_before_info():
    space = spaces.Dict({"action_mask": spaces.MultiBinary(3)})
    shown = wrappers.TransformObservation(Slots(), lambda _: {"action_mask": [1, 0, 0]}, space)
    assert solve(shown).value == 2
    assert solve(ActionMasker(shown, lambda _: [False, False, True])).value == 18


def test_masks_that_allow_nothing_allow_everything():
    assert evaluate(ActionMasker(Slots(), lambda _: [False] * 3), "random").value == exactly(8)


def test_each_part_of_an_action_has_its_masks():
    class Pairs(Slots):
        action_space = spaces.MultiDiscrete([3, 2])

        def step(self, action):
            return super().step(action[0] * action[1])

        def info(self):
            return {"action_mask": (np.int8([1, 1, 0]), np.int8([0, 1]))}

    assert (solve(Pairs()).value, evaluate(Pairs(), "random").value) == (4, 3)


def test_a_wrappers_masks_bind_on_our_games():
    env = ActionMasker(case("race"), lambda _: [False, True, True])
    two_dice = make("DiceRace", target=20, dice=[[4, 4, 3, 3, 3, 3], [6, 6, 5, 1, 1, 1]])
    assert solve(env).value == exactly(solve(two_dice).value)
    assert evaluate(env, "random").value == exactly(evaluate(two_dice, "random").value)
    standard = evaluate(env, "standard")
    assert (standard.value, standard.forfeits) == (
        exactly(evaluate(case("race"), "standard").value),
        exactly(1),
    )
    with pytest.raises(InputError, match="not finite"):
        solve(ActionMasker(case("continuous"), lambda _: [True, False]))


def test_a_masked_loop_that_pays_for_ever_does_not_reach_the_optimum():
    class Faucet(Slots):
        def step(self, action):
            return 0, [1, 2, 9][action], action != 2, False, self.info()

    assert solve(Faucet()).value == 2
    mixed = evaluate(Faucet(), lambda seen: np.tile([0.5, 0, 0.5], (len(seen), 1)))
    assert (mixed.value, mixed.forfeits) == (exactly(10), exactly(0.5))
    assert evaluate(Faucet(), always(2)).value == np.inf


def test_a_fast_copy_has_the_masks_and_plays_a_masked_action():
    copy = exactgym.from_env(Slots())
    assert copy.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
    assert copy.step(2)[1:3] == (9, False)
    assert solve(copy).value == 4


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda env: env, Stepped, exactgym.from_env])
def test_taxis_masks_go_to_those_who_ask_and_bind_nothing(wrap):
    env = wrap(gym.make(TAXI, max_episode_steps=1))
    taxi = gym.make(TAXI).unwrapped
    # A pick-up pays -1 where the passenger waits, and -10 elsewhere, as any first drop-off does.
    can_pick_up = taxi.initial_state_distrib @ [taxi.action_mask(s)[4] for s in range(500)]
    result = evaluate(env, "random")
    assert (result.value, result.forfeits) == (exactly((-24 + 9 * can_pick_up) / 6), 0)
    asking = evaluate(env, lambda seen, action_masks: np.where(action_masks[:, 4], 5, 0))
    assert asking.value == exactly(-1 - 9 * can_pick_up)
    for q in (np.eye(6)[[5] * 500], lambda seen: np.eye(6)[np.full(len(seen), 5)]):
        assert evaluate(env, q, output="q").value == exactly(-10)
        assert estimate(env, q, output="q", episodes=40, seed=0).value == exactly(-10)
    seen, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == taxi.action_mask(seen).tolist()


def test_a_masker_around_taxi_binds():
    env = gym.make(TAXI, max_episode_steps=1)
    masked = ActionMasker(env, lambda e: e.unwrapped.action_mask(e.unwrapped.s))
    assert evaluate(masked, "random").value == exactly(-1)
