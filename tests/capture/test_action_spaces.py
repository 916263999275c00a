"""Every finite action space is solved, scored and played, with the actions that it holds."""

from itertools import cycle

import gymnasium as gym
import numpy as np
import pytest
from action_cases import (
    SPACES,
    Levers,
    actions_of,
    best,
    numbers_in,
    pay,
    types_of,
    value_of,
    worth,
)
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from gymnasium.wrappers import TransformAction

import exactgym
from exactgym import InputError


def exactly(value):
    return pytest.approx(value, abs=1e-9)


def batch(space, actions):
    return concatenate(space, actions, create_empty_array(space, len(actions)))


def some_policy(name):
    return lambda t: actions_of(name)[(2 * int(t) + 1) % len(actions_of(name))]


@pytest.mark.slow
@pytest.mark.parametrize("name", SPACES)
def test_it_is_solved_and_every_form_of_policy_is_scored(name):
    space, actions, act = SPACES[name], actions_of(name), some_policy(name)
    solution = exactgym.solve(Levers(name, is_strict=True))
    assert solution.value == exactly(best(name))
    assert value_of(lambda t: solution.predict(t)[0]) == exactly(best(name))
    assert types_of(solution.predict(0)[0]) == types_of(space.sample())
    assert len(set(solution.actions)) == len(actions)
    assert solution.q_values(2) == exactly([pay(each, 2) for each in actions])

    env = exactgym.from_env(Levers(name, is_strict=True))
    mean = worth(lambda t: np.mean([pay(each, t) for each in actions]))
    assert exactgym.evaluate(env, "random").value == exactly(mean)
    for policy in (solution, solution.predict(solution.observations)[0]):
        assert exactgym.evaluate(env, policy).value == exactly(best(name))
    numbers = (2 * np.arange(4) + 1) % len(actions)
    forms = {
        "for one": act,
        "batched": lambda seen: batch(space, [act(t) for t in seen]),
        "listed": lambda seen: [act(t) for t in seen],
        "probabilities": lambda seen: np.eye(len(actions))[numbers[seen]],
        "dict": {t: act(t) for t in range(3)},
        "dict of labels": {t: solution.actions[numbers[t]] for t in range(3)},
        "list": [act(t) for t in range(4)],
    }
    for form, policy in forms.items():
        assert exactgym.evaluate(env, policy).value == exactly(value_of(act)), form


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scalar box", "nested"])
def test_it_is_played_alone_in_a_vector_and_in_a_fast_copy(name):
    space, act, real = SPACES[name], some_policy(name), Levers(name, is_strict=True)
    copy, regret = exactgym.from_env(real), best(name) - value_of(act)
    assert copy.action_space == space
    vectors = SyncVectorEnv([lambda: Levers(name, is_strict=True)] * 2), gym.make_vec(copy.spec, 2)
    losses = [max(pay(a, t) for a in actions_of(name)) - pay(act(t), t) for t in range(3)]
    for env in (real, copy):
        env = exactgym.RecordRegret(env)
        (t, _), lost = env.reset(seed=0), 0.0
        while t < 3:
            lost, paid = lost + losses[t], pay(act(t), t)
            t, reward, *_ = env.step(act(t))
            assert reward == exactly(paid)
        assert env.episode_regrets == exactly([lost])
    for envs in vectors:
        envs = exactgym.RecordRegret(envs)
        envs.reset(seed=0)
        rewards = envs.step(batch(space, [act(0), act(1)]))[1]
        assert rewards == exactly([pay(act(0), 0), pay(act(1), 0)])
        assert envs.running_regrets[0] == exactly(losses[0])
    for env in (real, *vectors):
        assert exactgym.evaluate(env, act).regret == exactly(regret)
        found = exactgym.estimate(env, act, episodes=200, seed=0)
        assert found.low - 1e-9 <= value_of(act) <= found.high + 1e-9

    data = exactgym.collect(real, "random", 30, seed=0)
    assert all(action in space for action in data.action)
    assert list(data.reward) == exactly(list(map(pay, data.action, data.observation)))
    actions = exactgym.solve(real).predict(np.arange(2))[0]
    assert actions in vectors[0].action_space
    assert len(list(iterate(vectors[0].action_space, actions))) == 2


@pytest.mark.slow
def test_a_vector_is_followed_through_a_wrapper_that_hides_state():
    envs = gym.wrappers.vector.TransformObservation(
        SyncVectorEnv([lambda: Levers("pair", is_strict=True)] * 2), lambda t: 0 * t
    )
    first = actions_of("pair")[2]  # a list of two parts for two environments could be misread
    assert exactgym.evaluate(envs, lambda _: first).value == exactly(value_of(lambda _: first))
    envs = exactgym.RecordRegret(envs)
    envs.reset(seed=0)
    rewards = envs.step(list(batch(SPACES["pair"], [first, first])))[1]
    assert rewards == exactly([pay(first, 0)] * 2)
    assert np.subtract(*envs.running_regrets) == exactly(0)


def test_step_may_change_the_action_that_it_is_given():
    class Clearing(Levers):
        def step(self, action):
            result = super().step(action)
            action["fire"][:], action["move"] = 0, 1
            return result

    assert exactgym.solve(Clearing("dict")).value == exactly(best("dict"))


def test_actions_are_named_by_what_is_in_them():
    result = exactgym.evaluate(Levers("dict"), lambda t: {"move": 3, "fire": [0, 1]})
    assert "action (fire=(0, 1), move=3)" in str(result.mistakes()[0])
    assert result.to_frame().action[0] == (("fire", (0, 1)), ("move", 3))


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("switches", [0, 2, 1]),
        ("switches", [0.0, 0.5, 1.0]),
        ("box", [0.0, 2.0]),
        ("box", [2, 2]),
        ("pair", (1, 1)),
        ("pair", (1, 0, 0)),
        ("dict", {"move": 1}),
        ("dict", {"move": 1.5, "fire": [0, 0]}),
    ],
)
def test_an_action_outside_the_space_is_refused(name, action):
    copy = exactgym.from_env(Levers(name))
    with pytest.raises(InputError, match="must return"):
        exactgym.evaluate(copy, lambda _: action)
    copy.reset()
    with pytest.raises(InputError, match="outside the action space"):
        copy.step(action)


def test_record_regret_refuses_an_action_outside_the_space_that_step_accepts():
    env = exactgym.RecordRegret(Levers("box"))
    env.reset(seed=0)
    with pytest.raises(InputError, match="not all in"):
        env.step(np.array([0.4, 2.0]))


@pytest.mark.parametrize(
    ("space", "why"),
    [
        (spaces.MultiBinary(17), "131,072 actions"),
        (spaces.MultiBinary((40, 40)), "about 1e482 actions"),
        (spaces.Box(-(2**62), 2**62, (), np.int64), "about 1e19 actions"),
        (spaces.Box(0, np.inf, (1,), np.int64), "no bound"),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1)), r"action\['b'\] is continuous"),
        (spaces.Tuple([spaces.Text(2)]), r"action\[0\] is Text"),
        (spaces.OneOf([spaces.Discrete(2)]), "are OneOf"),
        (spaces.Tuple([]), "holds no number"),
    ],
)
def test_actions_that_cannot_be_listed_are_refused_before_any_step(space, why):
    env = Levers()
    env.action_space, env.step = space, lambda _: pytest.fail("It was stepped.")
    with pytest.raises(InputError, match=why):
        exactgym.solve(env)


# Wrappers of actions.


@pytest.mark.parametrize("name", ["switches", "box", "nested"])
def test_a_wrapper_may_offer_some_actions_by_number(name):
    offered = actions_of(name)[1::2]
    value = worth(lambda t: max(pay(each, t) for each in offered))
    for inner in (Levers(name), exactgym.from_env(Levers(name))):
        env = TransformAction(inner, offered.__getitem__, spaces.Discrete(len(offered)))
        assert exactgym.solve(env).value == exactly(value)
    envs = gym.wrappers.vector.VectorizeTransformAction(
        SyncVectorEnv([lambda: Levers(name)] * 2),
        TransformAction,
        func=offered.__getitem__,
        action_space=spaces.Discrete(len(offered)),
    )
    assert exactgym.solve(envs).value == exactly(value)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["switches", "box of one", "nested"])
def test_a_wrapper_may_turn_such_actions_into_a_games(name):
    def moved(action):
        return int(sum(numbers_in(action))) % 2

    P, R = np.ones((2, 1, 1)), [[1.0, 3.0]]
    env = TransformAction(exactgym.from_arrays(P, R, 0.5), moved, SPACES[name])
    solution = exactgym.solve(env)
    assert (solution.value, moved(solution.predict(0)[0])) == (exactly(6), 1)
    mean = np.mean([R[0][moved(each)] for each in actions_of(name)])
    assert exactgym.evaluate(env, "random").value == exactly(2 * mean)


def test_whole_numbers_for_a_continuous_game_are_not_taken_for_a_range():
    trial = gym.make("exactgym/TimeTrial-v0")
    env = TransformAction(trial, lambda a: a.astype(np.float32), SPACES["box of one"])
    with pytest.raises(InputError):
        exactgym.solve(env)


# Masks.


def first_is_off(action, t):
    return t == 1 or numbers_in(action)[0] == 0


def flags(*values):
    return np.array(values, np.int8)


MASKS = {  # for `first_is_off`, given whether the first coordinate is free
    "as sb3-contrib": ("switches", lambda free: np.array([True, free, *[True] * 4])),
    "as Gymnasium": ("switches", lambda free: flags(2 * free, 2, 2)),
    "of two axes": ("panel", lambda free: flags([2 * free, 2], [2, 2])),
    "in a tuple": ("pair", lambda free: (flags(1, free), None)),
    "flat": ("pair", lambda free: [True, free, True, True]),
    "in a dict": ("dict", lambda free: {"move": flags(1, 1, 1), "fire": flags(2 * free, 2)}),
    "nested": ("nested", lambda free: ({"b": None, "a": (flags(1, free),)}, None)),
}


class Guarded(Levers):
    """Its masks come by `way`, and it raises an error for a masked action."""

    def __init__(self, name, masks, way):
        super().__init__(name)
        self.masks, self.way = masks, way
        if way == "method":
            self.action_masks = lambda: masks(self.t == 1)

    def _info(self):
        return {"action_mask": self.masks(self.t == 1)} if self.way == "info" else {}

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self._info()

    def step(self, action):
        assert first_is_off(action, self.t)
        return *super().step(action)[:4], self._info()


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "way"), list(zip(MASKS, cycle(["method", "info"]))))
def test_masks_bind_in_every_layout(layout, way):
    name, masks = MASKS[layout]
    env, actions = Guarded(name, masks, way), actions_of(name)
    assert exactgym.solve(env).value == exactly(best(name, first_is_off))
    mean = worth(lambda t: np.mean([pay(a, t) for a in actions if first_is_off(a, t)]))
    assert exactgym.evaluate(env, "random").value == exactly(mean)

    def act(t, action_masks):
        return actions[-1 if action_masks[1].item() else 0]

    value = value_of(lambda t: actions[-1 if t == 1 else 0])
    envs = SyncVectorEnv([lambda: Guarded(name, masks, way)] * 2)
    for each in (env, envs, exactgym.from_env(env)):
        assert exactgym.evaluate(each, act).value == exactly(value)


def test_masks_by_part_may_be_in_the_observation():
    mask_space = spaces.Dict(move=spaces.MultiBinary(3), fire=spaces.Box(0, 2, (2,), np.int8))
    space = spaces.Dict(t=spaces.Discrete(4), action_mask=mask_space)
    masks = MASKS["in a dict"][1]
    for inner in (Levers("dict"), exactgym.from_env(Levers("dict"))):
        env = gym.wrappers.TransformObservation(
            inner, lambda t: {"t": t, "action_mask": masks(t == 1)}, space
        )
        assert exactgym.solve(env).value == exactly(best("dict", first_is_off))


def test_predict_takes_masks_as_the_environment_gives_them():
    class Blind(Guarded):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.t = int(self.np_random.integers(2))
            return 0, self._info()

        def step(self, action):
            return 0, float(action["fire"][0] + action["move"]), True, False, {}

    masks = MASKS["in a dict"][1]
    env = Blind("dict", masks, "info")
    for model in (exactgym.solve(env), exactgym.train(env, "q-learning", steps=2000)):
        for free in (False, True):
            assert model.predict(0, action_masks=masks(free))[0]["fire"][0] == free
        both = model.predict([0, 0], action_masks=[masks(True), masks(False)])[0]
        assert both["fire"][:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "masks", "why"),
    [
        ("switches", flags(0, 1, 1), "never leave a choice"),
        ("switches", np.array([False, True, True]), "do not fit"),
        ("pair", (flags(1), flags(1, 1, 1)), "does not fit"),
        ("dict", {"move": flags(1, 1, 1)}, "fire"),
    ],
)
def test_masks_that_could_be_misread_are_refused(name, masks, why):
    env = Levers(name)
    env.action_masks = lambda: masks
    with pytest.raises(InputError, match=why):
        exactgym.solve(env)


@pytest.mark.parametrize("action", [np.ones(8, np.float32), [1] * 8], ids=["floats", "a list"])
def test_an_overflow_that_only_the_highest_action_meets_is_refused(action):
    class Switches(gym.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.MultiBinary(8)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float(16 * sum(action)), True, False, {}

    with np.errstate(over="ignore"), pytest.raises(InputError, match="int8"):
        exactgym.evaluate(Switches(), lambda _: action)
