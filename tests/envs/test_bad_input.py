import gymnasium as gym
import numpy as np
import pytest

from exactgym import InputError
from helpers import batch, case, sb3_batch


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("race", 3),
        ("race", -1),
        ("race", 1.5),
        ("race", "safe"),
        ("race", None),
        ("race", 2**70),
        ("trial", [1.5]),
        ("trial", [np.nan]),
        ("trial", [0, 0]),
    ],
)
def test_an_action_outside_the_space_changes_nothing(name, action):
    single, native, sb3, untouched = (
        case(name).unwrapped,
        batch(name, 2),
        sb3_batch(name, 2),
        batch(name, 2),
    )
    single.reset(seed=0), native.reset(seed=0), sb3.reset(), untouched.reset(seed=0)
    good = single.action_space.sample()
    for env, actions in ((single, action), (native, [good, action]), (sb3, [good, action])):
        with pytest.raises(InputError, match="outside the action space"):
            env.step(actions)
    assert np.array_equal(native.step([good, good])[0], untouched.step([good, good])[0])


def test_a_step_needs_a_reset_first():
    single = case("duel").unwrapped
    for env, action in ((single, 0), (batch("race", 1), [0]), (sb3_batch("race", 1), [0])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(action)
    single.reset(), single.step(0)
    with pytest.raises(gym.error.ResetNeeded):
        single.step(0)
