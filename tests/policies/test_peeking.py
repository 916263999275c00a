"""Policies that ask an environment for its masks or its state."""

import random
from copy import deepcopy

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


ROUTE = np.array([1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0])  # across the firm lake


def looks_ahead(game, place=lambda copy, seen: None):
    """A planner that tries each action in a copy of `game`, which `place` may move first."""

    def worth(seen, action):
        copy = deepcopy(game)
        place(copy, seen)
        shown, reward, over, _, _ = copy.step(action)
        return reward * 100 if over else np.sum(shown)

    actions = range(game.action_space.n)
    return lambda batch: [max(actions, key=lambda a: worth(seen, a)) for seen in batch]


@pytest.mark.parametrize("score", [evaluate, estimate])
def test_going_by_the_state_of_an_environment_that_stands_still_is_refused(score):
    lake, picking = gym.make("FrozenLake-v1", is_slippery=False), Picking()
    race = make("DiceRace", target=10)
    for env in (lake, picking, race):
        env.reset(seed=0)
    masks, before = picking.action_masks, race.unwrapped.get_state()
    for env, policy in (
        (lake, lambda seen: np.full(len(seen), ROUTE[lake.unwrapped.s])),
        (lake, looks_ahead(lake)),
        (picking, lambda seen: np.full(len(seen), int(picking.taken.sum()))),
        (picking, lambda seen: np.full(len(seen), masks().argmax())),
        (race, lambda seen: np.full(len(seen), hash(race.unwrapped.get_state()[0]) % 3)),
    ):
        with pytest.raises(InputError, match="is not stepped while"):
            score(env, policy)
    assert (lake.unwrapped.s, picking.taken.sum(), race.unwrapped.get_state()) == (0, 0, before)


@pytest.mark.parametrize("game", ["DiceRace", "Pig"])
def test_rollouts_in_a_copy_of_a_game_that_stands_still_are_refused(game):
    env = make(game, target=10)
    env.reset(seed=0)
    actions = range(env.action_space.n)

    def rollout(action):
        copy, over = deepcopy(env), False
        while not over:
            _, reward, over, _, _ = copy.step(action)
            action = random.choice(actions)
        return reward

    with pytest.raises(InputError, match="set_state"):
        estimate(env, lambda seen: [max(actions, key=rollout) for _ in seen], episodes=2, seed=0)


def test_a_planner_that_places_its_copy_gets_the_value_of_its_real_play():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    planner = looks_ahead(lake, lambda copy, seen: setattr(copy.unwrapped, "s", int(seen)))
    (seen, _), over, value, weight = lake.reset(seed=0), False, 0, 1
    while not over:
        seen, reward, terminated, truncated, _ = lake.step(planner([seen])[0])
        over, value, weight = terminated or truncated, value + weight * reward, weight * 0.9
    lake.reset()
    assert value > 0
    assert estimate(lake, planner, discount=0.9, episodes=2).value == pytest.approx(value)


def test_using_an_environment_for_its_rules_or_its_random_numbers_is_no_peeking():
    lake, race = gym.make("FrozenLake-v1"), make("DiceRace", target=6)
    lake.reset(seed=0), race.reset(seed=0)
    base, game = lake.unwrapped, race.unwrapped
    for env, policy in (
        (lake, lambda seen: [lake.action_space.sample() for _ in seen]),
        (lake, lambda seen: base.np_random.integers(4, size=len(seen))),
        (lake, lambda seen: np.random.default_rng().integers(base.nrow - 2, size=len(seen))),
        (lake, lambda seen: [random.choice(list(base.P[each])) for each in seen]),
        (race, looks_ahead(game, lambda copy, seen: copy.set_state(game.state_of(seen)))),
    ):
        assert estimate(env, policy, episodes=30, seed=0).episodes == 30
