"""Policies that ask an environment for its masks."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks

from exactgym import InputError, estimate, evaluate
from helpers import make


class Picking(gym.Env):
    """Each of three items pays 1, once. Taking one again costs 1 and ends it."""

    observation_space, action_space = gym.spaces.MultiBinary(3), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = np.zeros(3, np.int8)
        return self.taken.copy(), {}

    def action_masks(self):
        return self.taken == 0

    def step(self, item):
        again, self.taken[item] = bool(self.taken[item]), 1
        return self.taken.copy(), -1.0 if again else 1.0, again or bool(self.taken.all()), False, {}


@pytest.mark.parametrize("score", [evaluate, estimate])
def test_masks_from_an_environment_that_stands_still_are_refused(score):
    env, pig = Picking(), make("Pig", target=10)
    env.reset(), pig.reset(seed=0)
    model = MaskablePPO("MlpPolicy", env, seed=0)
    for game, policy in (
        (env, lambda seen: (env.action_masks() * np.ones(seen.shape)).argmax(1)),
        (env, lambda seen: model.predict(seen, action_masks=get_action_masks(env))[0]),
        (pig, lambda seen: np.full(len(seen), int(pig.unwrapped.action_masks()[1]))),
    ):
        with pytest.raises(InputError, match="argument named `action_masks`"):
            score(game, policy)
    assert "action_masks" not in vars(env)


@pytest.mark.parametrize("score", [evaluate, estimate])
def test_masks_that_are_passed_or_worked_out_are_not(score):
    env, own = Picking(), Picking()

    def works_them_out(seen):
        actions = []
        for taken in seen:
            own.taken = taken
            actions.append(own.action_masks().argmax())
        return actions

    for policy in (works_them_out, lambda seen, action_masks: action_masks.argmax(1)):
        assert score(env, policy).value == pytest.approx(3)
