"""One contract for every game, in each of the three kinds of environment."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import api_test, seed_test
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import exactgym
from helpers import CASES, assert_mean_is, batch, case, first_episodes, make, python, sb3_batch

every_case = pytest.mark.parametrize("name", CASES)


@every_case
def test_both_checkers_pass_without_warnings(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(case(name).unwrapped)
        sb3_check_env(case(name).unwrapped)


def wobbly(env):
    """A stochastic policy that depends on the state, as a sampler and as `evaluate` takes it."""
    dice, best = np.random.default_rng(1), exactgym.solve(env)
    if isinstance(env.action_space, gym.spaces.Box):

        def pace(observations):
            return (0.9 * observations[:, :1] - 0.1).clip(-1, -0.3)

        return pace, pace

    def odds(observations):
        n = env.action_space.n
        return 0.3 / n + 0.7 * np.eye(n)[best.predict(observations)[0]]

    def sample(observations):
        return (
            dice.random((len(observations), 1)) > odds(observations).cumsum(axis=1)[:, :-1]
        ).sum(axis=1)

    return sample, odds


@every_case
def test_all_three_simulators_average_to_the_exact_value(name):
    env = case(name)
    sample, policy = wobbly(env)
    result = exactgym.evaluate(env, policy)

    returns, lengths = first_episodes(batch(name, 100_000), sample)
    assert_mean_is(returns, result.value, result.error + 1e-9)
    assert_mean_is(lengths, result.episode_length, 1e-3)

    envs = sb3_batch(name, 4000, seed=1)
    observations, returns, live = envs.reset(), np.zeros(4000), np.ones(4000, bool)
    while live.any():
        observations, rewards, dones, _ = envs.step(sample(observations))
        returns, live = returns + live * rewards, live & ~dones
    assert_mean_is(returns, result.value)

    returns = np.zeros(300)
    for i in range(len(returns)):
        observation, done = env.reset(seed=i)[0], False
        while not done:
            observation, reward, done, _, _ = env.step(sample(np.array([observation]))[0])
            assert env.observation_space.contains(observation)
            returns[i] += reward
    assert_mean_is(returns, result.value)


@given(
    st.lists(
        st.lists(st.integers(-1, 4), max_size=3).map(lambda f: [*f, 3]), min_size=1, max_size=3
    ),
    st.integers(1, 7),
    st.sampled_from(["alternate", "coin"]),
    st.sampled_from(["standard", "random", "optimal"]),
)
def test_random_races_average_to_the_exact_value(dice, target, turns, opponent):
    envs = gym.make_vec(
        "exactgym/DiceRace-v0", 20_000, dice=dice, target=target, turns=turns, opponent=opponent
    )
    best = exactgym.solve(envs)
    assert_mean_is(first_episodes(envs, lambda o: best.predict(o)[0])[0], best.value, 5e-4)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(
    "name", ["race", "race-second", "race-coin", "relay", "trial", "pig", "continuous-coin"]
)
def test_the_native_vector_env_is_a_sync_vector_env(name, mode):
    ours = batch(name, 5, autoreset_mode=mode, max_episode_steps=4)
    theirs = gym.vector.SyncVectorEnv(
        [lambda: case(name, max_episode_steps=4)] * 5, autoreset_mode=mode
    )
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    seeds = [3, 1, 4, 1, 5]
    assert data_equivalence(ours.reset(seed=seeds), theirs.reset(seed=seeds), exact=True)
    ours.action_space.seed(0)
    for _ in range(40):
        actions = ours.action_space.sample()
        a, b = ours.step(actions), theirs.step(actions)
        finals = [
            [None if x is None else np.asarray(x).tolist() for x in info.pop("final_obs", [])]
            for info in (a[4], b[4])
        ]
        assert finals[0] == finals[1]
        assert data_equivalence(a, b, exact=True)
        if mode is AutoresetMode.DISABLED and (over := a[2] | a[3]).any():
            with pytest.raises(gym.error.ResetNeeded):
                ours.step(actions)
            assert data_equivalence(
                *(e.reset(options={"reset_mask": over}) for e in (ours, theirs)), exact=True
            )


@pytest.mark.parametrize("name", ["race", "relay", "trial"])
def test_the_sb3_env_resets_in_the_same_step_and_returns_fresh_arrays(name):
    ours = sb3_batch(name, 6, seed=7, max_episode_steps=2)
    native = batch(name, 6, autoreset_mode=AutoresetMode.SAME_STEP, max_episode_steps=2)
    last = ours.reset()
    assert np.array_equal(last, native.reset(seed=7)[0])
    for _ in range(20):
        actions, kept = native.action_space.sample(), last.copy()
        observations, rewards, dones, infos = ours.step(actions)
        expected, paid, terminated, truncated, info = native.step(actions)
        assert np.array_equal(last, kept)
        assert (observations == expected).all() and (rewards == paid).all()
        assert (rewards.dtype, dones.tolist()) == (np.float32, (terminated | truncated).tolist())
        for i in np.flatnonzero(dones):
            assert np.array_equal(infos[i]["terminal_observation"], info["final_obs"][i])
            assert infos[i]["TimeLimit.truncated"] == (not terminated[i])
        last = observations


def test_the_sb3_env_takes_options_and_attributes():
    envs = exactgym.make_vec_env("dice-race", 2, observation="scores")
    envs.set_options([{}, {"state": (50, 25)}])
    assert envs.reset().tolist() == [[0, 0], [0.5, 0.25]]
    assert not envs.reset().any()
    envs.set_attr("tag", 3, indices=1)
    assert envs.get_attr("tag") == [None, 3]
    assert envs.has_attr("action_masks") and not envs.has_attr("nothing")


def test_neighbouring_seeds_share_no_stream():
    def trails(seed):
        envs = gym.make_vec("exactgym/DiceRace-v0", 50, observation="index")
        envs.reset(seed=seed)
        return set(zip(*(envs.step(np.zeros(50, int))[0].tolist() for _ in range(15)), strict=True))

    assert trails(0) == trails(np.int64(0))
    assert len(trails(0) | trails(1)) == 100


@every_case
def test_a_pickled_env_carries_on_alike(name):
    single, native, sb3 = case(name), batch(name, 3), sb3_batch(name, 3, seed=0)
    single.reset(seed=0), native.reset(seed=0), sb3.reset()
    for env, actions in (
        (single, single.action_space.sample()),
        (native, native.action_space.sample()),
        (sb3, native.action_space.sample()),
    ):
        stored = pickle.dumps(env)
        assert len(stored) < 100_000  # tables are left out
        assert data_equivalence(pickle.loads(stored).step(actions), env.step(actions), exact=True)


@every_case
def test_every_kind_renders(name):
    text, image = case(name, render_mode="ansi"), batch(name, 2, render_mode="rgb_array")
    text.reset(seed=0), image.reset(seed=0)
    before, done = text.render(), False
    text.action_space.seed(0)
    while not done:
        done = text.step(0 if name == "pig" else text.action_space.sample())[2]
    assert text.render() != before
    frames = image.render()
    assert (len(frames), frames[0].dtype, frames[0].shape[2]) == (2, np.uint8, 3) and frames[
        0
    ].std() > 0
    tiled = sb3_batch(name, 2, render_mode="rgb_array")
    tiled.reset()
    assert tiled.render().ndim == 3


@every_case
def test_predict_takes_one_observation_or_many_and_the_last(name):
    env = case(name)
    best = exactgym.solve(env)
    observation, done = env.reset(seed=2)[0], False
    while not done:
        observation, _, done, _, _ = env.step(best.predict(observation)[0])
    assert env.action_space.contains(best.predict(observation)[0])
    assert len(best.predict(best.observations[:5])[0]) == len(best.q_values(best.observations[:5]))


def test_a_game_lost_before_my_first_roll_still_has_one_step():
    env = make("DiceRace", start=(0, 99), first=False)
    env.reset(seed=0)
    assert env.step(1)[1:4] == (0.0, True, False)
    assert exactgym.evaluate(env, "random").episode_length == 1


def test_random_starts_change_play_but_never_the_score():
    envs = gym.make_vec("exactgym/DiceRace-v0", 4000, random_starts=0.25, observation="scores")
    assert_mean_is(envs.reset(seed=0)[0].any(axis=1), 0.25)
    assert exactgym.evaluate(envs, "standard").value == pytest.approx(0.5538984134523, abs=1e-12)


@pytest.mark.filterwarnings("ignore:Observation numpy array is all zeros")
@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("dice-race", {"target": 20}),
        ("dice-race", {"target": 20, "turns": "coin"}),
        ("pig", {"target": 20}),
    ],
)
def test_pettingzoo_accepts_the_two_player_games(game, settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        api_test(exactgym.make_aec_env(game, **settings), num_cycles=200)
        seed_test(lambda: exactgym.make_aec_env(game, **settings))


def test_pettingzoo_play_averages_to_the_exact_value():
    env, returns = exactgym.make_aec_env("pig", target=15), np.zeros((2000, 2))
    players = {
        "player_0": exactgym.solve(make("Pig", target=15, opponent="optimal")),
        "player_1": exactgym.solve(make("Pig", target=15, opponent="random")),
    }
    for i in range(len(returns)):
        env.reset(seed=i)
        for agent in env.agent_iter():
            observation, reward, done, _, _ = env.last()
            returns[i, int(agent[-1])] += reward
            env.step(None if done else players[agent].predict(observation)[0])
    assert (returns.sum(axis=1) == 1).all()
    assert_mean_is(
        returns[:, 0],
        exactgym.evaluate(
            make("Pig", target=15, opponent=players["player_1"]), players["player_0"]
        ).value,
    )


def test_solving_imports_neither_torch_nor_matplotlib():
    code = (
        "import sys, gymnasium, exactgym; assert 'numba' not in sys.modules;env ="
        " gymnasium.make('exactgym/DiceRace-v0'); exactgym.solve(env); exactgym.evaluate(env,"
        " 'safe');print({'torch', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert python(code).strip() == "set()"


def test_kernels_run_where_no_cache_can_be_written():
    code = (
        "import numba.core.caching as c\n"
        "def refuse(self): raise PermissionError\n"
        "c._CacheLocator.ensure_cache_path = refuse\n"
        "import exactgym; print(round(exactgym.solve('dice-race').value, 6))"
    )
    assert python(code).strip() == "0.603061"
