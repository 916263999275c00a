"""The layouts that make steps quick change no episode."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from exactgym.envs.simulators import rows, sampler, table
from exactgym.envs.simulators.dispatch import simulator_for
from exactgym.envs.simulators.streams import LANES
from exactgym.envs.single import problem_of
from helpers import make

MAIN = ["DiceRace", "FencingRelay", "TimeTrial"]


def played(game, steps=8, **settings):
    envs = gym.make_vec(f"exactgym/{game}-v0", LANES + 300, **settings)
    envs.action_space.seed(0)
    return [envs.reset(seed=0), *(envs.step(envs.action_space.sample()) for _ in range(steps))]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ordering": "fixed", "fencers": (0.31, 0.5, 0.77)},
        {"fencers": (0.5, 0.5, 1e-12), "targets": (30, 31, 50), "random_starts": 0.5},
    ],
)
def test_leaps_end_where_single_tosses_do(settings, monkeypatch):
    rules = {name: value for name, value in settings.items() if name != "random_starts"}
    assert len(sampler.sampler(problem_of(make("FencingRelay", **rules).unwrapped).table).leaps)
    leaping = played("FencingRelay", **settings)
    monkeypatch.setattr(table, "_shared", {})
    monkeypatch.setattr(sampler, "MAX_LEAPING", 0)
    monkeypatch.setattr(sampler, "PIECE", 1000)
    assert data_equivalence(played("FencingRelay", **settings), leaping, exact=True)


@pytest.mark.parametrize("rivals", ["optimal", "match"])
@pytest.mark.parametrize("teams", [1, 2, 8, 9, 40])
def test_the_trial_is_drawn_one_rider_after_another(teams, rivals):
    problem = problem_of(make("TimeTrial", teams=teams, rivals=rivals).unwrapped)
    ours, plain = (simulator_for(problem, LANES + 9) for _ in range(2))
    ours.seed(0), plain.seed(0), ours.reset()
    actions, envs = np.linspace(-1, 1, ours.count), np.arange(ours.count)
    pace = (actions + 1) / 2
    envs = envs[plain.draw(envs) < pace]
    for left in range(teams - 1, 0, -1):
        theirs = pace[envs] if rivals == "match" else np.minimum(pace[envs], 1 / left)
        envs = envs[plain.draw(envs) >= theirs]
    assert np.array_equal(np.flatnonzero(ours.step(actions)[0]), envs)
    assert np.array_equal(np.flatnonzero(ours.states()[2]), envs)
    assert np.array_equal(ours.streams, plain.streams)


@pytest.mark.parametrize("kind", [np.float32, bool])
@pytest.mark.parametrize("width", [3, 16, 44, 129])
def test_rows_are_copied_bit_for_bit(width, kind):
    rng = np.random.default_rng(0)
    array = rng.choice([0.0, -0.0, 1.0], (30, width), p=[0.96, 0.02, 0.02]).astype(kind)
    picked = rng.integers(30, size=rows.MANY + 1)
    copied = rows.ByRow(array).take(picked)
    assert (copied.dtype, copied.shape) == (kind, (len(picked), width))
    assert copied.tobytes() == array[picked].tobytes()


def test_rows_with_one_hash_are_told_apart():
    weight, word = 0x9E3779B97F4A7C15, 2**64
    mixed = [[0, 1], [weight, 0], [0, 1], [weight, 0]]  # each row's weighted sum is weight²
    array = np.array([[(x ^ x >> 32) % word for x in row] for row in mixed], np.uint64)
    kept, which = rows.distinct_rows(array)
    assert kept.tolist() == [0, 1, 3]
    assert np.array_equal(array[kept][which], array)


@pytest.mark.parametrize("game", MAIN)
def test_no_two_results_share_memory(game):
    def arrays(result):
        return [*result[:-1], *result[-1].values()]

    found = [each for result in played(game, steps=4) for each in arrays(result)]
    assert all(each.flags.writeable and each.flags.c_contiguous for each in found)
    assert not any(np.may_share_memory(a, b) for i, a in enumerate(found) for b in found[:i])


def test_threads_do_not_disturb_each_others_episodes():
    games = ["FencingRelay", "TimeTrial"] * 2
    expected = [played(game, 100) for game in games]
    with ThreadPoolExecutor(4) as pool:
        assert data_equivalence(list(pool.map(played, games, [100] * 4)), expected, exact=True)
