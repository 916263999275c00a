from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactgym
from exactgym import Outcome
from helpers import game, seeds


def by_fractions(moves):
    """By state of the opponent: the chance of handing back each state, then what I earn."""
    n, rows = len(moves), []
    for s in range(n):
        row = [Fraction(0)] * (2 * n + 1)
        for p, after, reward, _, passes in moves[s]["go"]:
            row[s] += Fraction(p)  # so that the probabilities sum to exactly 1
            row[after + n * passes] += Fraction(p) * (1 if passes else -1)
            row[-1] -= Fraction(p) * Fraction(reward)
        rows.append(row)
    for s in range(n):
        rows[s] = [x / rows[s][s] for x in rows[s]]
        for other in set(range(n)) - {s}:
            rows[other] = [
                x - rows[other][s] * y for x, y in zip(rows[other], rows[s], strict=True)
            ]
    return np.array([row[n:] for row in rows], float)


@given(seeds, st.sampled_from([0.3, 1e-5, 1e-12]), st.booleans())
def test_a_turn_that_goes_round_any_cycles_matches_fractions(seed, rare, first):
    rng = np.random.default_rng(seed)
    n, moves = int(rng.integers(1, 7)), {}
    for s in range(n):
        weights = np.array([1, *rng.choice([1, rare], 2), rare * (s == 0 or rng.random() < 0.3)])
        after = [*rng.integers(n, size=2).tolist(), (s + 1) % n, int(rng.integers(n))]
        moves[s] = {
            "go": [
                Outcome(p, after[k], int(rng.integers(3)), False, k == 3)
                for k, p in enumerate(weights / weights.sum())
            ]
        }
    theirs = by_fractions(moves)
    mine = np.zeros((n, n + 1))
    for s in range(n):
        for p, after, _, _, passes in moves[s]["go"]:
            mine[s] += p * (theirs[after] if passes else np.eye(n + 1)[after])
    earned = np.array([sum(o.prob * o.reward for o in moves[s]["go"]) for s in range(n)])

    env = gym.make(exactgym.register(game(moves, players=2)), opponent="random", first=first)
    arrays = exactgym.to_arrays(env)
    assert arrays.P[0].toarray()[:n, :n] == pytest.approx(mine[:, :n], rel=1e-13, abs=1e-30)
    scale = (earned - mine[:, n]).max()
    assert arrays.R[:n, 0] == pytest.approx(earned + mine[:, n], abs=1e-13 * scale)
    opening = np.eye(n + 1)[0] if first else theirs[0]
    assert arrays.start == pytest.approx([*opening[:n], 0], rel=1e-13, abs=1e-30)
    assert arrays.start_reward == pytest.approx(opening[n], rel=1e-13)


@pytest.mark.parametrize("p", [0.5, 1e-12])
@pytest.mark.parametrize("length", [1, 2, 1000])
def test_p_gives_each_way_out_of_a_ring_its_own_mean_reward(p, length):
    class Carousel(exactgym.VectorGame):
        """A lap costs 1. After each, it stops with chance p, at one of two gates."""

        actions = ("ride",)

        def openings(self):
            yield Outcome(1.0, (-1,))

        def deciding(self, state):
            return state[0] < 0

        def outcomes(self, state, action):
            yield Outcome(1.0, (0,))

        def chance(self, state):
            lap = state[0] == length - 1
            yield Outcome(1 - p * lap, ((state[0] + 1) % length,), -1.0 * lap)
            yield Outcome(0.25 * p * lap, (-1,), -1.0)
            yield Outcome(0.75 * p * lap, (-2,), 4.0, ends=True)

    again, over = gym.make(exactgym.register(Carousel)).unwrapped.P[0][0]
    assert again == pytest.approx((0.25, 0, -1 / p, False), rel=1e-13)
    assert over == pytest.approx((0.75, 1, 5 - 1 / p, True), rel=1e-13)


@pytest.mark.parametrize(("stop", "entered"), [(1e-4, 1), (0.9, 20_000)])
def test_a_long_chain_of_chance_takes_no_more_room_than_its_answer(stop, entered, monkeypatch):
    class Slide(exactgym.VectorGame):
        actions = ("jump",)

        def openings(self):
            yield Outcome(1.0, (0, 0))

        def seeds(self):
            return np.array([[i, 1] for i in range(20_000)] + [[i, 0] for i in range(entered)]).T

        def deciding(self, state):
            return state[1] == 0

        def outcomes(self, state, action):
            yield Outcome(1.0, (state[0], 1))

        def chance(self, state):
            yield Outcome(stop, (state[0], 2), ends=True)
            yield Outcome(1 - stop, (state[0] + 1, 1), ends=state[0] == 19_999)

    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.3")  # every node's own answer would take 4 GB
    outcomes = gym.make(exactgym.register(Slide)).unwrapped.P[0][0]
    assert [p for p, *_ in outcomes[:15]] == pytest.approx(stop * (1 - stop) ** np.arange(15))
    assert sum(p for p, *_ in outcomes) == pytest.approx(1, abs=1e-11)
