"""A captured environment has the original's spaces, and plays as it does."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

import exactgym
from exactgym import InputError, evaluate, from_env, solve
from helpers import assert_mean_is, first_episodes, shaken
from strangers import GridWorld, grid_optimum

SHOWN = {
    "offset": (spaces.Discrete(5, start=-2), lambda x: x - 2),
    "MultiDiscrete": (spaces.MultiDiscrete([3, 2]), lambda x: np.array([x // 2, x % 2])),
    "MultiBinary": (spaces.MultiBinary(5), lambda x: np.eye(5, dtype=np.int8)[x]),
    "Box": (spaces.Box(0, 1, (2, 1)), lambda x: np.full((2, 1), x / 7, np.float32)),
    "Tuple": (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), lambda x: divmod(x, 2)),
    "Dict": (
        spaces.Dict(at=spaces.Discrete(5), far=spaces.Box(0, 4, (1,))),
        lambda x: {"at": x, "far": np.array([4 - x], np.float32)},
    ),
}
ACTIONS = {
    "plain": (spaces.Discrete(2), int),
    "offset": (spaces.Discrete(2, start=5), lambda a: a - 5),
    "several": (spaces.MultiDiscrete([2, 3]), lambda a: int(a[0] == 1 and a[1] == 2)),
}


class Corridor(gym.Env):
    """The right action moves on with chance 3/4. It pays less the later it is done."""

    def __init__(self, shown="Dict", actions="plain"):
        self.observation_space, self.show = SHOWN[shown]
        self.action_space, self.moves = ACTIONS[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.t = 0
        return self.show(0), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x += int(self.moves(action) and self.np_random.random() < 0.75)
        self.t += 1
        return self.show(self.x), (self.x == 4) / self.t, self.x == 4, self.t == 5, {}


BEST = 0.75**4 * (1 / 4 + 4 * 0.25 / 5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*unconventional shape")
@pytest.mark.parametrize(
    ("shown", "actions"),
    [*((name, "plain") for name in SHOWN), ("Tuple", "offset"), ("Dict", "several")],
)
def test_every_kind_of_space(shown, actions):
    original = Corridor(shown, actions)
    env, best = from_env(original), solve(original)
    assert (env.observation_space, env.action_space) == (SHOWN[shown][0], ACTIONS[actions][0])
    check_env(env.unwrapped)
    assert data_equivalence(env.reset()[0], original.reset()[0])
    assert [best.value, evaluate(original, best).value] == pytest.approx([BEST] * 2, abs=1e-14)
    for envs in (
        gym.make_vec(env.spec, 400),
        gym.vector.SyncVectorEnv([lambda: Corridor(shown, actions)] * 400),
    ):
        assert envs.observation_space.contains(envs.reset()[0])
        assert_mean_is(first_episodes(envs, lambda seen: best.predict(seen)[0])[0], BEST)
    model = exactgym.train(original, "q-learning", steps=20_000, random_starts=0.5)
    assert evaluate(original, model).regret == pytest.approx(0, abs=1e-12)


def test_truncation_is_told_from_termination():
    for original in (Corridor(), gym.wrappers.TimeLimit(Corridor(), 3)):
        env = from_env(original)
        envs, sb3 = gym.make_vec(env.spec, 2), exactgym.make_vec_env(original, 2, seed=0)
        env.reset(seed=1), envs.reset(seed=1), sb3.reset()
        for _ in range(solve(original).horizon):
            single, batch, infos = (
                env.step(0),
                envs.step(np.zeros(2, int)),
                sb3.step(np.zeros(2, int))[3],
            )
        assert (single[2:4], batch[2].any(), batch[3].all()) == ((False, True), False, True)
        assert infos[0]["TimeLimit.truncated"]
        assert original.observation_space.contains(infos[0]["terminal_observation"])


@pytest.fixture(scope="module")
def model():
    envs = exactgym.make_vec_env(Corridor, 16, seed=0, actions="several")
    return PPO("MultiInputPolicy", envs, n_steps=16, learning_rate=0.01, seed=0).learn(3000)


@pytest.mark.slow
@pytest.mark.parametrize("deterministic", [True, False])
def test_a_model_trained_on_the_capture_is_scored_as_it_plays_the_original(model, deterministic):
    model.set_random_seed(0)
    result = evaluate(Corridor(actions="several"), model, deterministic)
    real = gym.vector.SyncVectorEnv([lambda: Corridor(actions="several")] * 1000)
    played = first_episodes(real, lambda seen: model.predict(seen, deterministic=deterministic)[0])
    assert_mean_is(played[0], result.value, slack=1e-3)
    assert np.isfinite(result.policy_gradient()).all() and result.critic_error().own >= 0


def test_our_networks_train_on_spaces_that_sb3_does_not_take():
    model = exactgym.train(Corridor("Tuple"), "ppo", steps=3000)
    flat = gym.wrappers.FlattenObservation(Corridor("Tuple"))
    by_hand = evaluate(flat, lambda seen: model.predict(seen, deterministic=True)[0]).value
    assert evaluate(Corridor("Tuple"), model).value == by_hand


@pytest.mark.slow
def test_an_image_model_is_scored_though_sb3_turned_its_channels():
    def paint(position):
        return np.full((4, 5, 3), 60 * position[[0, 1, 1]], np.uint8)

    env = gym.wrappers.TransformObservation(
        GridWorld(), paint, spaces.Box(0, 255, (4, 5, 3), np.uint8)
    )
    model = shaken(PPO, env)
    by_hand = evaluate(env, lambda seen: model.predict(seen, deterministic=True)[0]).value
    assert evaluate(env, model).value == evaluate(model.env, model).value == by_hand


class Walled(GridWorld):
    def action_masks(self):
        return [
            self.position[0] > 0,
            self.position[1] < 3,
            self.position[0] < 3,
            self.position[1] > 0,
        ]

    def step(self, action):
        if not self.action_masks()[action]:
            raise ValueError("That is a wall")
        return super().step(action)


def test_masks_are_kept_and_an_action_that_raises_has_no_value():
    env = from_env(Walled(slip=0))
    seen, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == [seen[0] > 0, seen[1] < 3, seen[0] < 3, seen[1] > 0]
    assert solve(env).value == pytest.approx(grid_optimum(slip=0), abs=1e-12)
    assert evaluate(Walled(slip=0), shaken(MaskablePPO, env), False).regret > 0
    with pytest.raises(InputError, match="raises an error"):
        evaluate(env, lambda seen: np.zeros(len(seen), int))


def test_matrices_of_a_capture_have_its_value():
    arrays = exactgym.to_arrays(Corridor())
    assert solve(exactgym.from_arrays(*arrays[:4])).value == pytest.approx(BEST, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "shape"), [("FrozenLake-v1", (4, 4)), ("CliffWalking-v1", (4, 12)), (GridWorld, (4, 4))]
)
def test_two_number_states_are_drawn_as_grids(env, shape):
    figure = evaluate(env, "random").heat_map()
    assert figure.axes[0].collections[0].get_array().shape[:2] == shape
