import itertools

import numpy as np
import pytest

import exactgym
from exactgym.games.builtin.dice import read_dice
from helpers import make


def test_equal_sum_dice_are_every_sorted_split_of_21():
    splits = [f for f in itertools.combinations_with_replacement(range(22), 6) if sum(f) == 21]
    assert [die.faces for die in read_dice("equal-sum")] == splits
    assert len(splits) == 331


@pytest.mark.parametrize("observation", ["features", "scores", "index"])
def test_every_encoding_tells_all_states_apart(observation):
    env = make("DiceRace", target=60, floor=-7, observation=observation)
    seen = exactgym.solve(env).observations
    assert len(np.unique(seen, axis=0)) == len(seen) == 67**2
    assert all(env.observation_space.contains(row) for row in seen[::37])


def test_scores_are_shares_of_the_target_and_the_opponent_sees_its_own_side():
    env = make(
        "DiceRace",
        observation="scores",
        opponent=lambda o: np.where(o[:, 0] < o[:, 1], 1, np.where(o[:, 0] > o[:, 1], 2, 0)),
    )
    assert env.reset(options={"state": (94, 99)})[0] == pytest.approx([0.94, 0.99])
    named = make("DiceRace", opponent="rule-of-thumb")
    assert exactgym.solve(env).value == pytest.approx(exactgym.solve(named).value, abs=1e-14)
