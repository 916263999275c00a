"""What is not refused stays within the memory limit."""

import tracemalloc

import numpy as np
import pytest
from gymnasium.wrappers import TransformAction, TransformReward
from scipy import sparse

from exactgym import InputError, evaluate, from_arrays, solve
from exactgym.evaluation.diagnosis import diagnose
from helpers import make


def at_random(states, actions, outcomes):
    rng, rows = np.random.default_rng(0), np.arange(0, states * outcomes + 1, outcomes)
    P = [
        sparse.csr_array((np.full(rows[-1], 1 / outcomes), columns, rows), (states, states))
        for columns in rng.integers(states, size=(actions, rows[-1]))
    ]
    return from_arrays(P, rng.normal(size=(states, actions)), 0.5)


def race(size, further=0):
    """One that goes `further` shares no table with the others, so its own is measured."""
    return make("DiceRace", target=3 + 17 * size + further, opponent="random")


# Each is made at a size, of which the smaller only compiles the kernels.
GAMES = {
    "race": race,
    "many actions": lambda size: at_random(1000 * size, 40, 1),
    "many states": lambda size: at_random(15_000 * size, 1, 1),
    "other actions": lambda size: TransformAction(race(size, 1), lambda a: 2 - a, None),
    "other rewards": lambda size: TransformReward(race(size, 2), lambda r: r - 0.01),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GAMES)
def test_a_limit_below_the_peak_of_a_diagnosis_refuses_it(name, monkeypatch):
    diagnose(evaluate(GAMES[name](1), "random"))
    tracemalloc.start()
    env = GAMES[name](10)
    diagnose(evaluate(env, "random"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", str(peak / 1e9))
    with pytest.raises(InputError, match="GB of memory"):
        evaluate(env, "random")
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", str(1.5 * peak / 1e9))
    assert evaluate(env, "random").regret >= 0


def test_a_game_too_large_to_evaluate_in_is_still_solved(monkeypatch):
    right = solve(at_random(1000, 40, 1)).value
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.005")
    env = at_random(1000, 40, 1)
    assert solve(env).value == right
    with pytest.raises(InputError, match=r"GB of memory.*Lower the number of states"):
        evaluate(env, "random")
