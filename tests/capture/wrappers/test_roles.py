"""A wrapper's role comes from the methods that it runs, and never from its name."""

import random

import gymnasium as gym
import pytest
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from exactgym import InputError, RecordRegret, evaluate
from exactgym.capture.wrappers.roles import Role, role_of
from exactgym.capture.wrappers.stack import Hosting, VectorStack
from helpers import batch, case, sb3_batch


class Subclass(wrappers.TimeLimit):
    """It has no method of its own."""


class OrderEnforcing(gym.Wrapper):
    def step(self, action):
        return self.env.step(0)


class Mirrored(wrappers.OrderEnforcing, gym.ActionWrapper):
    """`OrderEnforcing.step` reaches `ActionWrapper.step` through `super()`."""

    def action(self, action):
        return 3 - action


@pytest.mark.parametrize(
    ("make", "role"),
    [
        (lambda: Subclass(case("race"), 3), Role.LIMITS),
        (lambda: OrderEnforcing(case("race")), Role.OTHER),
        (lambda: Monitor(case("race")), Role.RECORDS),
        (lambda: wrappers.ClipReward(case("race"), 0, 1), Role.REWARD),
        (lambda: wrappers.StickyAction(case("race"), 0.1), Role.OTHER),
        (lambda: wrappers.vector.ClipReward(batch("race", 2), 0, 1), Role.REWARD),
        (lambda: wrappers.vector.FlattenObservation(batch("race", 2)), Role.OBSERVATION),
        (lambda: vec_env.VecNormalize(sb3_batch("race", 2)), Role.OBSERVATION),
        (lambda: vec_env.VecNormalize(sb3_batch("race", 2), norm_obs=False), Role.SCALES),
        (lambda: vec_env.VecFrameStack(sb3_batch("race", 2), 2), Role.OTHER),
        (lambda: RecordRegret(case("race")), Role.RECORDS),
        (lambda: RecordRegret(batch("race", 2)), Role.RECORDS),
        (lambda: RecordRegret(sb3_batch("race", 2)), Role.RECORDS),
    ],
)
def test_single_and_vector_wrappers_have_roles_alike(make, role):
    assert role_of(make()) is role


def test_a_library_class_whose_method_was_replaced_is_observed(monkeypatch):
    env = wrappers.TimeLimit(case("race"), 3)
    monkeypatch.setattr(wrappers.TimeLimit, "step", lambda self, action: self.env.step(0))
    assert role_of(env) is Role.OTHER


@pytest.mark.slow
def test_a_wrapper_that_mixes_two_library_classes_does_what_both_do():
    lake = gym.make("FrozenLake-v1").unwrapped
    expected = evaluate(lake, lambda cells: 0 * cells + 1).value
    assert expected > 0.01
    assert evaluate(Mirrored(lake), lambda cells: 0 * cells + 2).value == pytest.approx(expected)


def test_vectors_are_known_by_their_code():
    class Backwards(vec_env.DummyVecEnv):
        def step_async(self, actions):
            super().step_async(actions[::-1])

    makers = [lambda: case("race")] * 2
    vectors = batch("race", 2), sb3_batch("race", 2), vec_env.DummyVecEnv(makers), Backwards(makers)
    expected = [Hosting.NATIVE, Hosting.NATIVE, Hosting.IN_PROCESS, Hosting.UNKNOWN]
    assert [VectorStack(each).hosting for each in vectors] == expected


class ScalesOnSave(vec_env.DummyVecEnv):
    def _save_obs(self, index, observation):
        super()._save_obs(index, observation / 255)


class DoublesInPlace(vec_env.VecNormalize):
    def _update_reward(self, reward):
        reward *= 2


class ShiftsAnyway(vec_env.VecNormalize):
    def normalize_obs(self, observation):
        return observation + 1


class SeldomShifts(vec_env.VecNormalize):
    def _normalize_obs(self, observation, statistics):
        return observation + (random.random() < 1e-6)


class Closes(vec_env.DummyVecEnv):
    def close(self):
        """No step calls this."""


@pytest.mark.parametrize(
    "build",
    [
        lambda make: ScalesOnSave([make]),
        lambda make: SeldomShifts(vec_env.DummyVecEnv([make]), training=False),
        lambda make: DoublesInPlace(vec_env.DummyVecEnv([make]), norm_obs=False),
        lambda make: ShiftsAnyway(vec_env.DummyVecEnv([make]), norm_obs=False),
    ],
)
def test_a_subclass_that_replaces_a_helper_of_step_is_not_taken_for_the_librarys(build):
    def make():
        return gym.make("exactgym/DiceRace-v0", target=5)

    assert evaluate(Closes([make]), "safe").value == evaluate(make(), "safe").value
    with pytest.raises(InputError):
        evaluate(build(make), "safe")
