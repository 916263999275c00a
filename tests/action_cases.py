"""An environment for every finite action space, and its answers from Gymnasium's own tools."""

from functools import cache
from itertools import product

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

SPACES = {
    "switches": spaces.MultiBinary(3),
    "one switch": spaces.MultiBinary(1),
    "panel": spaces.MultiBinary((2, 2)),
    "box": spaces.Box(np.array([-1, 2]), np.array([1, 3]), dtype=np.int32),
    "box of one": spaces.Box(-1, 1, (1,), np.int64),
    "scalar box": spaces.Box(2, 5, (), np.uint8),
    "bool box": spaces.Box(0, 1, (2, 1), bool),
    "offsets": spaces.MultiDiscrete([2, 3], start=[1, -1]),
    "pair": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=-1)]),
    "dict": spaces.Dict({"move": spaces.Discrete(3, start=1), "fire": spaces.MultiBinary(2)}),
    "nested": spaces.Tuple(
        [
            spaces.Dict({"b": spaces.Box(0, 1, (), np.int16), "a": spaces.MultiDiscrete([2])}),
            spaces.Tuple([spaces.Box(0, 1, (1,), bool), spaces.Discrete(2)]),
        ]
    ),
}
STEPS, SLIP = 3, 0.25


def elements(space):
    """All of a space's elements, by brute force, in the order of their numbers."""
    if isinstance(space, spaces.Tuple):
        return list(product(*map(elements, space)))
    if isinstance(space, spaces.Dict):
        listed = product(*map(elements, space.values()))
        return [dict(zip(space, each, strict=True)) for each in listed]
    values = range(2) if space.dtype == bool else range(0 if space.dtype.kind == "u" else -1, 6)
    tried = product(values, repeat=int(np.prod(space.shape)))
    arrays = (np.array(each, space.dtype).reshape(space.shape) for each in tried)
    return [each[()] for each in arrays if each in space]


@cache
def actions_of(name):
    return elements(SPACES[name])


def numbers_in(action):
    if isinstance(action, dict):
        return numbers_in(tuple(action[key] for key in sorted(action)))
    if isinstance(action, tuple):
        return [number for each in action for number in numbers_in(each)]
    return [float(each) for each in np.ravel(action)]


def pay(action, t):
    """A reward that tells any two actions apart, and has another best one on each step."""
    return float(np.cos(sum(x * 1.7**i for i, x in enumerate(numbers_in(action))) * (t + 1) + t))


def types_of(action):
    if isinstance(action, dict):
        return {key: types_of(each) for key, each in action.items()}
    if isinstance(action, tuple):
        return tuple(map(types_of, action))
    return str((type(action), action.dtype, action.shape))


class Levers(gym.Env):
    """Three steps, each of which pays by the action. One episode in four skips the second."""

    def __init__(self, name="dict", is_strict=False):
        self.observation_space, self.action_space = spaces.Discrete(STEPS + 1), SPACES[name]
        self.types = types_of(self.action_space.sample()) if is_strict else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.t, {}

    def step(self, action):
        assert self.types is None or data_equivalence(types_of(action), self.types)
        reward = pay(action, self.t)
        self.t += 1 + (self.t == 0 and self.np_random.random() < SLIP)
        return self.t, reward, self.t == STEPS, False, {}


def worth(by_step):
    """The value of earning `by_step(t)` on step t."""
    return by_step(0) + (1 - SLIP) * by_step(1) + by_step(2)


def best(name, is_allowed=lambda action, t: True):
    return worth(lambda t: max(pay(a, t) for a in actions_of(name) if is_allowed(a, t)))


def value_of(act):
    """The value of a function from one observation to one action."""
    return worth(lambda t: pay(act(t), t))
