"""The time trial behind a leader at a pace that no rival rides."""

import copy
import math
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest

import exactgym
from exactgym import InputError, RecordRegret, solve
from helpers import assert_mean_is, cli, make

TRIAL = {"teams": 6, "position": 4}
LEFT = 3
kinds = pytest.mark.parametrize("paces", [None, 11])
scales = pytest.mark.parametrize("pace_scale", ["linear", "log"])


def wins(pace, leader, rivals="optimal"):
    """By the rules, one later rival at a time."""
    pace = Fraction(pace)
    theirs = (pace if rivals == "match" else min(pace, Fraction(1, k)) for k in range(1, LEFT))
    return float(pace * math.prod(1 - q for q in theirs) * (pace <= leader))


def paces_of(pace_scale, actions):
    return (actions + 1) / 2 if pace_scale == "linear" else 60.0 ** ((actions - 1) / 2)


@kinds
@scales
@pytest.mark.parametrize("rivals", ["optimal", "match"])
@pytest.mark.parametrize("leader", [0.01, 0.13, 0.3, 0.5, 0.77, 1])
def test_the_optimum_is_the_best_of_all_paces_and_play_agrees(leader, rivals, pace_scale, paces):
    settings = TRIAL | {"rivals": rivals, "pace_scale": pace_scale, "paces": paces}
    offered = paces_of(pace_scale, np.linspace(-1, 1, paces or 201)).round(15).tolist()
    tried = offered + [q for q in (leader, 1 / LEFT) if not paces and q >= offered[0]]
    most = max(wins(q, leader, rivals) for q in tried)
    best = solve("time-trial", **settings)
    assert best.at(leader).value == pytest.approx(most, abs=1e-14)

    envs = gym.make_vec("exactgym/TimeTrial-v0", 20_000, **settings)
    seen, _ = envs.reset(seed=1, options={"state": leader})
    assert envs.single_observation_space.contains(seen[0])
    assert best.q_values(seen[0]).max() <= most + 1e-14
    if paces:
        expected = [wins(q, leader, rivals) for q in offered]
        assert best.q_values(seen[0]) == pytest.approx(expected, abs=1e-14)
    action = best.predict(seen[0])[0]
    assert best.q_values(seen[0], actions=action) == pytest.approx(most, abs=1e-6)
    assert_mean_is(envs.step(np.full(20_000, action.item()))[1], most, slack=1e-6)

    envs.reset(options={"state": leader})
    slowest = envs.step(np.full(20_000, paces - 1 if paces else 1.0))[1]
    assert_mean_is(slowest, wins(1, leader, rivals))


@kinds
def test_a_pace_slower_than_the_leader_loses_in_every_kind_of_environment(paces):
    settings, slow = {"teams": 3, "position": 3, "paces": paces}, 10 if paces else [1.0]
    single = make("TimeTrial", **settings, render_mode="ansi").unwrapped
    seen, _ = single.reset(seed=0, options={"state": "93%"})
    assert seen == pytest.approx([0.86, 1]) and "a leader at pace 0.93\n" in single.render()
    state, twin = single.get_state(), copy.deepcopy(single)
    assert single.step(slow)[1:3] == twin.step(slow)[1:3] == (0, True)
    assert "beaten" in single.render()
    for again in (state, single.state_of(seen)):
        assert np.array_equal(single.set_state(again), seen) and single.step(slow)[1] == 0
    single.reset(options={"state": 0.93}), single.reset(options={"state": "none"})
    assert single.step(slow)[1] == 1

    sb3 = exactgym.make_vec_env("time-trial", 3, **settings)
    sb3.set_options([{"state": 0.93}, {"state": "none"}, {"state": 1}])
    seen = sb3.reset()
    assert solve(single).q_values(seen)[:, -1].tolist() == [0, 1, 1]
    assert sb3.step(np.array([slow] * 3))[1].tolist() == [0, 1, 1]

    native = gym.make_vec("exactgym/TimeTrial-v0", 2, **settings)
    native.reset(options={"state": 0.93})
    seen, _ = native.reset(options={"state": "none", "reset_mask": np.array([False, True])})
    assert seen[:, 1].tolist() == [1, 0]
    assert native.step(np.array([slow] * 2))[1].tolist() == [0, 1]


@kinds
def test_regret_is_refused_there_and_not_made_up(paces):
    settings = TRIAL | {"paces": paces}
    sync = gym.vector.SyncVectorEnv([lambda: make("TimeTrial", **settings)])
    for env in (
        make("TimeTrial", **settings),
        gym.make_vec("exactgym/TimeTrial-v0", 2, **settings),
        sync,
    ):
        env = RecordRegret(env)
        env.reset(options={"state": 0.3})
        with pytest.raises(InputError, match=r"pace 0\.3, which play itself never meets"):
            env.step(env.action_space.sample())
        env.reset(options={"state": 0.25})
        env.step(env.action_space.sample())
    with pytest.raises(InputError, match="never asks"):
        exactgym.evaluate(make("TimeTrial", **settings), "match").at(0.3)


@kinds
def test_a_wrapper_that_sets_the_leader_is_not_estimated_as_if_it_did_not(paces):
    class Behind(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options={"state": 0.03})

    with pytest.raises(InputError, match="a state of its own choice"):
        exactgym.estimate(Behind(make("TimeTrial", **TRIAL, paces=paces)), "random")


def test_wrappers_and_a_discount_keep_the_answer():
    env = gym.wrappers.RescaleAction(make("TimeTrial", **TRIAL), np.float32(0), np.float32(1))
    best = solve(env)
    assert best.predict(env.reset(options={"state": 0.3})[0])[0] == pytest.approx(0.3, abs=1e-6)
    assert best.at(0.3).action == pytest.approx(0.3, abs=1e-6)
    discounted = solve("time-trial", **TRIAL, paces=11, discount=0.5)
    assert discounted.at(0.25).value == pytest.approx(discounted.at(0.26).value, abs=1e-15)


def test_a_printed_pace_means_what_it_was_printed_for_and_no_other_does():
    best = solve("time-trial", position=20)  # last, so the value is the leader's pace
    for typed in (0.05263, 0.0526, "0.0526316", "5.263%", "1/19"):
        assert (best.at(typed).row, best.at(typed).value) == (18, 1 / 19)
    for typed in (0.053, 0.05262, 0.0527, 0.2005):
        assert (best.at(typed).row, best.at(typed).value) == (-1, typed)
    said = cli("advise", "time-trial", "--set", "position=20", "--state", "0.05263").out
    assert "exactly 1/19" in said
    crowd = exactgym.games.TimeTrial(teams=100_000, position=100_000)
    for state in [(1, k, 0) for k in (91, 5000, 5001, 99_999)] + [crowd.read_state(0.0526317)]:
        assert crowd.read_state(crowd.describe(state)) == state


@pytest.mark.parametrize(
    ("settings", "state", "message"),
    [
        ({}, 0.2, "nobody rides before position 1"),
        (TRIAL, 0, "above 0"),
        (TRIAL, 20, "from 0% to 100%"),
        (TRIAL, "position 3 with no leader", "Set position=3"),
    ],
)
def test_a_leader_who_cannot_be_is_refused(settings, state, message):
    with pytest.raises(InputError, match=message):
        make("TimeTrial", **settings).reset(options={"state": state})
