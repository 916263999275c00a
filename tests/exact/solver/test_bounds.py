"""Problems on which a bound is hard to come by. A warning fails any test that expects none."""

import re
import tracemalloc
import warnings
from decimal import Decimal
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.spatial import ConvexHull

from exactgym import Game, InexactWarning, InputError, evaluate, from_arrays, solve, to_arrays
from exactgym.core.limits import warn_inexact
from helpers import END, game, make

pytestmark = pytest.mark.filterwarnings("error::exactgym.InexactWarning")


def open_lake(side, seed):
    return gym.make("FrozenLake-v1", desc=generate_random_map(side, 0.9, seed=seed)).unwrapped


def chance_of_the_goal(lake, policy):
    """By repeated squaring, which covers 2^60 steps. Rows are kept summing to 1."""
    step = np.zeros((len(lake.P),) * 2)
    for s, a in enumerate(policy):
        for p, after, *_ in lake.P[s][a]:
            step[s, after] += p
    for _ in range(60):
        step = step @ step
        step /= step.sum(axis=1, keepdims=True)
    return step[:, -1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_an_open_lake_is_solved_and_its_policy_gets_there(seed):
    lake = open_lake(16, seed)
    best = solve(lake)
    v = chance_of_the_goal(lake, best.predict(np.arange(256))[0])
    assert best.error <= 1e-10 and best.value == pytest.approx(v[0], abs=1e-10)
    # Values that no action improves on lie above the optimum.
    for s, actions in lake.P.items():
        assert all(sum(p * v[t] for p, t, *_ in each) <= v[s] + 1e-11 for each in actions.values())


@pytest.mark.slow
@pytest.mark.parametrize(("side", "seed"), [(32, 3), (60, 0), (100, 0)])
def test_a_large_open_lake(side, seed):
    table = open_lake(side, seed).P
    P, R = [], np.zeros((side**2, 4))
    for a in range(4):
        s, p, after, reward, _ = map(
            np.array, zip(*[(s, *e) for s in table for e in table[s][a]], strict=True)
        )
        P.append(sparse.csr_array((p, (s, after))))
        R[:, a] = np.bincount(s, p * reward)
    best = solve(lake := from_arrays(P, R, 1))
    result = evaluate(lake, best)
    assert max(best.error, result.error) <= 1e-10
    assert result.values == pytest.approx(best.values, abs=1e-10)


def walk(states, up, waits):
    s = np.arange(states)
    inside = (s > 0) & (s < states - 1)
    entries = np.repeat([up, 1 - up], states), (np.tile(s, 2), np.append(s + inside, s - inside))
    R = np.zeros((states, 1 + waits))
    R[-2, -1] = up
    P = [sparse.eye_array(states)] * waits + [sparse.csr_array(entries)]
    return from_arrays(P, R, 1, start=states // 2)


@pytest.mark.slow
@pytest.mark.parametrize("waits", [False, True])
def test_a_very_long_fair_walk(waits):
    env = walk(100_001, 0.5, waits)
    best = solve(env)
    result = evaluate(env, best)
    assert abs(best.value - 0.5) <= best.error <= 1e-10
    assert best.values[:-1] == pytest.approx(np.arange(100_000) / 100_000, abs=1e-10)
    assert result.episode_length == pytest.approx(50_000**2, rel=1e-10)


def test_where_to_stop_a_long_walk_is_the_least_concave_curve_above_the_prizes():
    n = 30_000
    s = np.arange(n + 1)
    inside, prize = (s > 0) & (s < n), np.sin(9 * s / n) ** 2 * s * (n - s) / n**2
    onward = np.full(2 * n + 2, 0.5), (np.tile(s, 2), np.append(s + inside, s - inside))
    stop = sparse.csr_array((np.ones(n + 1), (s, s * ~inside)))
    best = solve(from_arrays([stop, sparse.csr_array(onward)], np.stack([prize, 0 * s], 1), 1))
    corners = np.sort(ConvexHull(np.stack([s / n, prize], 1)).vertices)
    assert best.values == pytest.approx(np.interp(s, corners, prize[corners]), abs=1e-10)


def corridor(costs, slip):
    """Left or right, to the goal at the right end; and the value of going right, in fractions."""
    s, n = np.arange(len(costs)), len(costs)
    left, right = (
        sparse.csr_array((np.ones(n), (s, (s + d).clip(0, n - 1))), (n, n)) for d in (-1, 1)
    )
    P, crossing, value = [slip * right + (1 - slip) * left, slip * left + (1 - slip) * right], 0, 0
    for cost in costs[:-1]:
        crossing = (cost + Fraction(slip) * crossing) / (1 - Fraction(slip))
        value -= crossing
    return from_arrays(P, -np.array(costs), 1, terminal=[n - 1]), value


@pytest.mark.parametrize("slip", [2**-7, 1 / 8])
@pytest.mark.parametrize("n", [30, 300, 1000])
@pytest.mark.parametrize(
    "tolls", [lambda s, n: 1, lambda s, n: s in (0, n // 2), lambda s, n: s in (0, n - 3)]
)
def test_a_corridor_where_the_wrong_way_takes_longer_than_float64_can_count(tolls, n, slip):
    env, right = corridor([int(tolls(s, n)) for s in range(n)], slip)
    best = solve(env)
    for found in (best, evaluate(env, best)):
        assert abs(Fraction(found.value) - right) <= found.error <= 1e-10 * abs(right)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("n", [200, 500])
def test_a_corridor_that_pays_at_the_goal_however_late(n, order):
    P = to_arrays(corridor([1] * n, 0.005)[0]).P[::order]
    env = from_arrays(
        P, np.stack([each[:, [n]].toarray()[:, 0] for each in P], 1), 1, terminal=[n - 1, n]
    )
    best = solve(env)
    assert abs(best.value - 1) <= best.error <= 1e-10
    assert evaluate(env, best).episode_length < 1.02 * n


def test_a_corridor_that_takes_2_to_the_100_steps():
    """A hundred heads in a row."""
    P = np.eye(101, k=1) / 2
    P[:100, 0], P[100, 100] = 0.5, 1
    env = from_arrays([P], np.append(-np.ones(100), 0), 1)
    result, flips = evaluate(env, "random"), 2**101 - 2
    assert abs(Fraction(result.value) + flips) <= result.error <= 1e-10 * flips
    assert result.episode_length == pytest.approx(flips, rel=1e-10)


@pytest.mark.parametrize("rare", [1e-6, 1e-12, 1e-15])
@pytest.mark.parametrize("discount", [0.9, 1])
def test_the_length_of_an_episode_that_seldom_ends(rare, discount):
    P = [[[0.25, 0.75 - rare, rare], [0.5, 0.5, 0], [0, 0, 1]]]
    result = evaluate(from_arrays(P, [1, 1, 0], discount), "random")
    assert result.episode_length == pytest.approx((2.5 - 2 * rare) / rare, rel=1e-10)


@pytest.mark.parametrize(("huge", "tiny"), [(1e12, 1e-3), (1e15, 1e-9), (1e299, 1e-299)])
def test_a_huge_penalty_does_not_hide_a_tiny_cost(huge, tiny):
    moves = {"crash": [(1, "end", -huge, True)], "go": [(1, "end", -5, True)]}
    wait = game({0: moves | {"wait": [(1, 0, -tiny)]}})
    assert solve(wait).value == -5 and solve(wait).at(0).action == "go"
    assert evaluate(wait, lambda seen: np.full(len(seen), 2)).value == -np.inf


def test_the_lowest_float_as_a_penalty():
    P, R = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, np.finfo(float).min], [-1, 2]]
    assert solve(from_arrays(P, R, 0.9)).value == pytest.approx(925 / 32, abs=1e-10)


def test_a_huge_prize_elsewhere_does_not_hide_a_tiny_one():
    P = np.array([np.eye(3)[[2, 2, 2]], [[0.5, 0, 0.5], [0, 0.5, 0.5], [0, 0, 1]]])
    best = solve(from_arrays(P, [[1e-9, 0.75e-9], [1e12, 0], [0, 0]], 1))
    assert best.value == pytest.approx(1.5e-9, rel=1e-10, abs=0) and best.predict(0)[0] == 1


@pytest.mark.parametrize(("pit", "risk"), [(-1, 0.1), (-1, 1e-300), (-1, 0), (1, 0)])
def test_an_infinite_value_that_play_avoids_or_cannot_reach(pit, risk):
    P = [[[0, risk, 1 - risk], [0, 1, 0], [0, 0, 1]], np.eye(3)[[2, 1, 2]]]
    env, right = from_arrays(P, [[-1, -5], [pit, pit], [0, 0]], 1), -5 if risk else -1
    best = solve(env)
    assert best.values.tolist() == [right, pit * np.inf, 0]
    result = evaluate(env, best)
    assert (result.value, result.regret, result.regret_by_state.sum()) == (right, 0, 0)


def test_an_infinite_gain_that_play_can_reach_is_refused():
    with pytest.raises(InputError, match="infinite"):
        solve(game({0: {"out": END, "on": [(1e-9, 1, 0), (1 - 1e-9, "end", 0, True)]},
                    1: {"earn": [(1, 1, 1e-9)]}}))  # fmt: skip


@pytest.mark.parametrize("reward", [0.1, -1e-7 / 3])
def test_the_error_covers_rounding_in_a_long_chain(reward):
    n = 200_000
    P = sparse.eye_array(n + 1, k=1) + sparse.coo_array(([1.0], ([n], [n])))
    env, right = from_arrays([P], np.append(np.full(n, reward), 0), 1), n * Fraction(reward)
    for found in (solve(env), evaluate(env, "random")):
        assert abs(Fraction(found.value) - right) <= found.error <= 1e-10 * abs(right)


def test_the_race_without_a_table_owns_to_its_rounding():
    assert 0 < solve(make("DiceRace")).error < 1e-12


def test_a_wide_bracket_is_given_with_a_warning():
    """Rewards that all but cancel, paid for 1e13 steps."""
    P = [[[0, 1 - 1e-13, 1e-13], [0.7, 0.3, 0], [0, 0, 1]]]
    with pytest.warns(InexactWarning) as warned:
        best = solve(from_arrays(P, [1, -0.7, 0], 1))
    on, off, back, stay = map(Fraction, (1 - 1e-13, 1e-13, 0.7, 0.3))
    right = (1 - on / (on + off) * (back + stay)) * (on + off) / off
    low, high = re.search(r"between (\S+) and (\S+)\.$", str(warned[0].message)).groups()
    assert Fraction(low) <= right <= Fraction(high)
    assert abs(Fraction(best.value) - right) <= best.error


@pytest.mark.parametrize("value", [0.999999, -12345.678, 0, 3e20])
@pytest.mark.parametrize("error", [1.449e-9, 0.0996, 7e4])
def test_a_warnings_digits_are_rounded_outwards(value, error):
    with pytest.warns(InexactWarning) as warned:
        warn_inexact(value, error)
    said = re.search(r"within (\S+): it lies between (\S+) and (\S+)\.$", str(warned[0].message))
    reach, low, high = (Fraction(Decimal(each)) for each in said.groups())
    assert error <= float(reach) <= 1.1 * error
    assert low <= Fraction(value) - Fraction(error) and Fraction(value) + Fraction(error) <= high
    assert high - low <= 2.5 * error


def test_two_players_who_pass_the_turn_for_very_long():
    """Each turn wins with a small chance, so sweeps alone would not settle it."""

    class Duel(Game):
        players, start, total, opponent = 2, 0, 1, "equilibrium"

        def actions(self, side):
            return [1e-4, 3e-4 if side else 2e-4]

        def outcomes(self, side, hit):
            yield hit, side, 1, True, True
            yield 1 - hit, 1 - side, 0, False, True

    assert solve(Duel).value == pytest.approx(2e-4 / (5e-4 - 6e-8), abs=1e-10)


def test_a_time_limit_takes_room_for_values_only():
    solve(gym.make("FrozenLake-v1"))
    tracemalloc.start()
    best = solve(gym.make("FrozenLake-v1", max_episode_steps=100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert best.value == pytest.approx(14 / 17, abs=1e-10)
    assert peak < 2 * 8 * 16 * 100_000


@pytest.mark.parametrize("name", ["DiceRace", "Pig"])
def test_a_time_limit_of_one_step(name):
    env = make(name, target=6, max_episode_steps=1)
    best = solve(env)
    assert best.horizon == 1 and evaluate(env, best).value == pytest.approx(best.value)


@pytest.mark.filterwarnings("error::exactgym.InexactWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("discount", "digits"), [(0.999, 4), (0.9999, 6), (0.999999, 9)])
def test_states_that_are_seldom_left_do_not_send_policy_iteration_in_circles(
    discount, digits, seed
):
    n, rng = 200, np.random.default_rng(seed)
    leaves, R = 10 ** -rng.uniform(0, digits, (2, n, 1)), rng.normal(size=(n, 2))
    moves = np.eye(n)[rng.integers(n, size=(3, 2, n))].mean(axis=0)
    P, R = (1 - leaves) * np.eye(n) + leaves * moves, R * (rng.random((n, 1)) < 0.1)
    policy = np.zeros(n, int)
    for _ in range(30):
        v = np.linalg.solve(np.eye(n) - discount * P[policy, range(n)], R[range(n), policy])
        policy = (R.T + discount * P @ v).argmax(axis=0)
    assert solve(from_arrays(P, R, discount)).values == pytest.approx(v, abs=1e-8 * np.abs(v).max())


@pytest.mark.parametrize("seed", range(4))
def test_a_near_tie_that_adds_up_over_very_long_play_is_not_taken(seed):
    """The actions move alike, and in one state the first pays a little less."""
    n, rng = 300, np.random.default_rng(seed)
    moves, R = np.eye(n)[rng.integers(n, size=(8, n))].mean(axis=0), rng.random((n, 1)).repeat(2, 1)
    R[moves.sum(axis=0).argmax(), 0] -= 1e-4
    env = from_arrays([moves, moves], R, 1 - 1e-12)
    with warnings.catch_warnings(action="ignore", category=InexactWarning):
        assert solve(env).predict(moves.sum(axis=0).argmax())[0] == 1
