import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from stable_baselines3 import PPO

import exactgym
from exactgym import InputError, evaluate, solve
from helpers import MATRIX, batch, case, make, sb3_batch


@pytest.mark.parametrize(
    ("game", "settings", "message"),
    [
        ("DiceRace", {"targt": 50}, "Did you mean 'target'"),
        ("DiceRace", {"opponent": "standart"}, "Did you mean 'standard'"),
        ("DiceRace", {"dice": "elgie"}, "Did you mean 'elgee'"),
        ("DiceRace", {"dice": [[1, 2], []]}, "Die 2 has no faces"),
        ("DiceRace", {"dice": []}, "holds no die"),
        ("DiceRace", {"dice": [1, 2, 3]}, "list of faces"),
        ("DiceRace", {"dice": [[1.5]]}, "whole number"),
        ("DiceRace", {"dice": {"optimal": [1]}}, "cannot be called"),
        ("DiceRace", {"dice": [[1]], "opponent": "rule-of-thumb"}, "Unknown opponent"),
        ("DiceRace", {"start": (100, 0)}, "already over"),
        ("DiceRace", {"start": (-1, 0)}, "below 0"),
        ("DiceRace", {"start": 5}, "2 values"),
        ("DiceRace", {"target": float("nan")}, "not finite"),
        ("DiceRace", {"target": True}, "not a number"),
        ("DiceRace", {"first": "no"}, "true or false"),
        ("DiceRace", {"first": False, "turns": "coin"}, "a coin picks"),
        ("DiceRace", {"random_starts": 2}, "from 0 to 1"),
        ("FencingRelay", {"fencers": (0.5, 1.2, 0.5)}, "1.2, but a probability"),
        ("FencingRelay", {"fencers": (0.5, np.nan, 0.5)}, "nan"),
        ("FencingRelay", {"targets": (15, 15, 45)}, "must rise"),
        ("FencingRelay", {"targets": (1, 2, 3, 4)}, "4 legs"),
        ("FencingRelay", {"fencers": [[0.5, 0.5], [0.5]], "schedule": "fie"}, "ragged"),
        ("FencingRelay", {"fencers": MATRIX}, "who meets whom"),
        ("FencingRelay", {"fencers": MATRIX, "schedule": [[1, 4]]}, "their fencer 4"),
        ("FencingRelay", {"fencers": MATRIX[:2], "schedule": "fie"}, "our fencer 3"),
        ("FencingRelay", {"fencers": MATRIX, "schedule": "fie", "targets": (5, 10)}, "9 bouts"),
        ("TimeTrial", {"position": 21}, "past the field"),
        ("TimeTrial", {"paces": 1}, "at least 2"),
        ("Pig", {"start": (90, 0, 10)}, "already over"),
        ("GoaliePull", {"scoring": 0.6, "conceding": 0.6}, "past 1"),
        ("GoaliePull", {"even": 0.6}, "past 1"),
        ("GoaliePull", {"ticks": 0}, "already over"),
        ("ContinuousDiceRace", {"dice": [stats.norm(3, 1)]}, "negative support"),
        ("ContinuousDiceRace", {"dice": [stats.pareto(1)]}, "no finite mean"),
        ("ContinuousDiceRace", {"dice": [stats.poisson(3)]}, "not a density"),
        ("ContinuousDiceRace", {"dice": ["expo(1)"]}, "Did you mean 'expon'"),
        ("ContinuousDiceRace", {"dice": ["expon(print(1))"]}, "Cannot read"),
        ("ContinuousDiceRace", {"dice": ["expon(scale=-1)"]}, "SciPy rejects"),
    ],
)
def test_a_bad_setting_is_named(game, settings, message):
    with pytest.raises(InputError, match=message):
        make(game, **settings)


@pytest.mark.parametrize(
    ("game", "settings", "advice"),
    [
        ("DiceRace", {"target": 10**6}, "target"),
        ("DiceRace", {"target": 5000, "turns": "coin"}, "target"),
        ("DiceRace", {"floor": -(10**6)}, "floor"),
        ("Pig", {"target": 2000}, "target"),
        ("GoaliePull", {"ticks": 10**6}, "ticks"),
        ("FencingRelay", {"fencers": [0.5] * 30, "targets": range(1, 31)}, "fencers"),
        ("TimeTrial", {"teams": 10**5, "position": 10**5, "paces": 9}, "teams"),
    ],
)
def test_a_game_too_big_says_what_to_lower(game, settings, advice):
    with pytest.raises(InputError, match=f"GB of memory.*{advice}.*EXACTGYM_MEMORY_GB"):
        solve(make(game, **settings))


def test_the_memory_limit_is_the_users_to_set(monkeypatch):
    env = make("DiceRace", target=71)
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.001")
    with pytest.raises(InputError, match=r"limit of 0\.001 GB"):
        env.unwrapped.reset()
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "1")
    assert env.unwrapped.reset()[0] in env.observation_space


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


@pytest.mark.parametrize(
    ("name", "policy", "message"),
    [
        ("race", "rule-of-tumb", "Did you mean 'rule-of-thumb'"),
        ("race", 3, "Give a policy's name"),
        ("race", lambda o: np.full((len(o), 3), np.nan), "At 0-0 .*NaN"),
        ("race", lambda o: np.full((len(o), 3), 0.5), "sum to 1"),
        ("race", lambda o: np.tile([1.5, -0.5, 0], (len(o), 1)), "from 0 to 1"),
        ("race", lambda o: np.full(len(o), 3), "from 0 to 2"),
        ("race", lambda o: np.zeros(len(o)), "float64 of shape"),
        ("race", lambda o: 0, r"shape \(\)"),
        ("trial", lambda o: np.zeros(len(o)), r"shape \(3, 1\)"),
        ("trial", lambda o: np.full((len(o), 1), np.nan), "NaN"),
        ("trial", lambda o: np.full((len(o), 1), 2.0), "from -1 to 1"),
    ],
)
def test_a_bad_policy_is_explained(name, policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(case(name), policy)


def test_a_model_for_other_spaces_or_with_nan_weights_is_refused():
    model = PPO("MlpPolicy", case("race"))
    with pytest.raises(InputError, match="trained for the observation space"):
        evaluate(case("pig"), model)
    with pytest.raises(InputError, match="trained for the action space"):
        make("DiceRace", dice=[[1]], opponent=model)
    model.policy.action_net.bias.data[0] = np.nan
    with pytest.raises(InputError, match="NaN"):
        evaluate(case("race"), model)


@pytest.mark.parametrize("name", ["race", "pig"])
def test_an_observation_from_elsewhere_is_refused(name):
    best = solve(case(name))
    with pytest.raises(InputError, match="not one that this environment gives"):
        best.predict(best.observations[3] + 0.01)
    with pytest.raises(InputError, match="shape"):
        best.predict([0.0])


def test_other_entry_points_explain_themselves():
    with pytest.raises(InputError, match="Did you mean 'dice-race'"):
        exactgym.make_vec_env("dice-rase")
    with pytest.raises(InputError, match="one player"):
        exactgym.exploitability(case("relay"), "random")
    with pytest.raises(InputError, match="not finite"):
        exactgym.to_arrays(case("trial"))
    with pytest.raises(InputError, match="never asks for an action at 1-1"):
        case("relay").reset(options={"state": (1, 1, 0)})
    with pytest.raises(InputError, match=r"R has shape \(3,\)"):
        exactgym.from_arrays(np.ones((1, 2, 2)) / 2, np.ones(3), 0.9)
    with pytest.raises(InputError, match="square"):
        exactgym.from_arrays(np.ones((2, 3, 2)) / 2, np.ones(2), 0.9)
