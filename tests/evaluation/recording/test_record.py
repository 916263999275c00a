"""`RecordRegret`, held to sums made by hand from the optimal action values."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

import exactgym
from exactgym import InputError, RecordRegret, evaluate, solve
from helpers import assert_mean_is, batch, case, every_case, make, sb3_batch
from strangers import GridWorld, Tiger


def by_hand(env, best, episodes, discount=1.0):
    """Random play through any of the three interfaces, with each episode's regret in turn."""
    is_sb3, is_single = hasattr(env, "step_wait"), isinstance(env, gym.Env)
    count, mode = (
        getattr(env, "num_envs", 1),
        getattr(env.metadata.get("autoreset_mode"), "value", ""),
    )
    seen, rng = env.reset() if is_sb3 else env.reset(seed=0)[0], np.random.default_rng(0)
    steps, sums, waiting, totals = np.zeros(count, int), np.zeros(count), np.zeros(count, bool), []
    while len(totals) < episodes:
        actions = rng.integers(best.action_space.n, size=count)
        for i in np.flatnonzero(~waiting):
            q = best.q_values(seen if is_single else seen[i], step=steps[i])
            sums[i] += discount ** steps[i] * (q.max() - q[actions[i]])
            steps[i] += 1
        seen, _, *ends, _ = env.step(actions[0] if is_single else actions)
        done = np.atleast_1d(np.any(ends, axis=0))
        totals += sums[done].tolist()
        sums[done], steps[done], waiting = 0, 0, done & (mode == "NextStep") & (not is_single)
        if done.any() and (is_single or mode == "Disabled"):
            seen = env.reset(options=None if is_single else {"reset_mask": done})[0]
    return totals


def race():
    return gym.make("exactgym:exactgym/DiceRace-v0", target=8, max_episode_steps=3)


def lake():
    return gym.make("FrozenLake-v1", max_episode_steps=12)


def grid():
    return GridWorld(3, max_steps=5)


def native(mode):
    options = {"target": 8, "max_episode_steps": 3, "autoreset_mode": mode}
    return lambda _: gym.make_vec("exactgym/DiceRace-v0", 3, **options)


def in_sync(mode):
    return lambda one: gym.vector.SyncVectorEnv([one] * 3, autoreset_mode=mode)


MODES = "NextStep", "SameStep", "Disabled"
KINDS = {"single": lambda one: one(), "dummy": lambda one: DummyVecEnv([one] * 3)}
KINDS |= {mode: in_sync(mode) for mode in MODES}
IN_WORKERS = {
    "async": lambda one: gym.vector.AsyncVectorEnv([one] * 2, context="fork"),
    "async, disabled": lambda one: gym.vector.AsyncVectorEnv(
        [one] * 2, context="fork", autoreset_mode="Disabled"
    ),
    "subproc": lambda one: SubprocVecEnv([one] * 2, "fork"),
}
OURS = {f"native {mode}": native(mode) for mode in MODES}
OURS["ours for SB3"] = lambda _: exactgym.make_vec_env(
    "dice-race", 3, 0, target=8, max_episode_steps=3
)
EVERY = [(kind, one) for kind in KINDS | IN_WORKERS for one in (race, lake, grid)]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "one"), EVERY + [(kind, race) for kind in OURS])
def test_each_episodes_regret_is_the_sum_by_hand(kind, one):
    env = RecordRegret((KINDS | IN_WORKERS | OURS)[kind](one), discount=0.9)
    try:
        right = by_hand(env, solve(one(), discount=0.9), 40, 0.9)
        assert env.episode_regrets == pytest.approx(right, abs=1e-9) and max(right) > 0
        assert env.cumulative_regret == pytest.approx(sum(right)) and isinstance(env, RecordRegret)
        assert solve(env).value == pytest.approx(solve(one()).value)
    finally:
        env.close()


def mean_regret(env, episodes):
    env.reset(seed=0)
    env.action_space.seed(0)
    while len(env.episode_regrets) < episodes:
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return env.episode_regrets


def uniform(env):
    n = env.action_space.n
    return lambda seen: np.full((len(seen), n), 1 / n)


@every_case
def test_in_every_game_its_mean_is_the_true_regret(name):
    env, inner = RecordRegret(batch(name, 4000)), case(name)
    env.reset(seed=0)
    env.action_space.seed(0)
    first, live = [], np.ones(4000, bool)
    while live.any():
        known = len(env.episode_regrets)
        done = env.step(env.action_space.sample())[2]
        first += np.array(env.episode_regrets[known:])[live[done]].tolist()
        live &= ~done
    policy = uniform(inner) if hasattr(inner.action_space, "n") else "random"
    assert_mean_is(first, evaluate(inner, policy).regret, 1e-3)


WRAPPED = {
    "beliefs": Tiger,
    "rewards scaled": lambda: wrappers.TransformReward(Tiger(), lambda r: r / 10),
    "one-hot": lambda: wrappers.FlattenObservation(lake()),
    "renamed": lambda: wrappers.TransformAction(lake(), lambda a: a + 1, gym.spaces.Discrete(2)),
    "sticky": lambda: wrappers.StickyAction(make("DiceRace", target=5), 0.3),
    "normalised": lambda: wrappers.NormalizeObservation(race()),
    "stacked": lambda: wrappers.FrameStackObservation(make("DiceRace", target=5), 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRAPPED)
def test_under_wrappers_and_hidden_state_too(name):
    env = RecordRegret(WRAPPED[name]())
    result = evaluate(WRAPPED[name](), uniform(env))
    assert_mean_is(mean_regret(env, 1500), result.regret)
    assert env.is_upper_bound == result.is_upper_bound


def blindfolded():
    """Three states that all give one image, so that only the rewards tell them apart."""
    drift = 0.7 * np.eye(3) + 0.1
    env = exactgym.from_arrays([drift, drift], [[1, 0], [0, 1], [2, 0]], 0.9, [0.3, 0.5, 0.2])
    image = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)
    space = gym.spaces.Box(0, 255, image.shape, np.uint8)
    return wrappers.TransformObservation(wrappers.TimeLimit(env, 4), lambda _: image, space)


def clipped():
    return wrappers.ClipReward(blindfolded(), 0, 1)


def forked(one):
    return gym.vector.AsyncVectorEnv([one], context="fork")


AROUND_HIDDEN_STATE = {  # a vector, and the single environment that has the same problem
    "transposed": (lambda: VecTransposeImage(DummyVecEnv([blindfolded])), blindfolded),
    "normalised": (lambda: VecNormalize(DummyVecEnv([blindfolded]), norm_obs=False), blindfolded),
    "normalised, in a worker": (
        lambda: VecNormalize(SubprocVecEnv([blindfolded], "fork"), norm_obs=False),
        blindfolded,
    ),
    "clipped": (
        lambda: wrappers.vector.ClipReward(gym.vector.SyncVectorEnv([blindfolded]), 0, 1),
        clipped,
    ),
    "clipped, in a worker": (
        lambda: wrappers.vector.ClipReward(forked(blindfolded), 0, 1),
        clipped,
    ),
}


@pytest.mark.parametrize("name", AROUND_HIDDEN_STATE)
def test_a_belief_takes_in_the_problems_own_rewards_under_a_vectors_wrappers(name):
    vector, single = (RecordRegret(make_one()) for make_one in AROUND_HIDDEN_STATE[name])
    try:
        for seed, actions in enumerate(np.random.default_rng(0).integers(2, size=(12, 4, 1))):
            single.reset(seed=seed)
            if hasattr(vector, "step_wait"):
                vector.seed(seed)
                vector.reset()
            else:
                vector.reset(seed=seed)
            for action in actions:
                single.step(action.item())
                vector.step(action)
        assert vector.episode_regrets == pytest.approx(single.episode_regrets, abs=1e-9)
        assert len(set(single.episode_regrets)) > 6
    finally:
        vector.close()


def test_an_agent_that_remembers_well_has_no_regret():
    env, best = RecordRegret(Tiger()), solve(Tiger())
    for seed in range(30):
        (seen, _), memory, over = env.reset(seed=seed), None, False
        while not over:
            action, memory = best.predict(seen, memory)
            seen, _, *ends, _ = env.step(action)
            over = any(ends)
    assert env.episode_regrets == [0] * 30


def test_it_leaves_training_alone_and_can_be_scored_through():
    def trained(wrap):
        env = VecNormalize(wrap(sb3_batch("race", 8)))
        callback = exactgym.ExactCallback()
        PPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0).learn(256, callback)
        return env, callback.curve

    (env, curve), (_, plain) = trained(RecordRegret), trained(lambda env: env)
    assert curve == plain and len(env.episode_regrets) > 10
    stack = RecordRegret(VecFrameStack(sb3_batch("race", 8), 2))
    PPO("MlpPolicy", stack, n_steps=16, n_epochs=1).learn(128)
    assert stack.cumulative_regret > 0


@pytest.mark.slow
@pytest.mark.parametrize("one", [race, lake])
def test_a_reset_a_bad_action_and_a_copy(one):
    env = RecordRegret(one())
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises((InputError, KeyError)):
        env.step(9)
    env.step(2 if one is race else 3)
    assert env.running_regrets[0] > 0
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert mean_regret(twin, 3) and not env.episode_regrets
    assert gym.make(env.spec).episode_regrets == []
    env.reset()
    assert env.running_regrets.tolist() == [0] and env.cumulative_regret == 0
    with pytest.raises(InputError, match="Give a Gymnasium environment"):
        RecordRegret("dice-race")
