"""The solver against `rational.py`, on rules made to be awkward."""

import warnings
from fractions import Fraction
from math import isfinite

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rational
from exactgym import Game, InexactWarning, InputError, evaluate, from_arrays, solve
from helpers import seeds

SIZES = [1e-9, 1e-3, 0.1, 1, 7, 1e6, 1e12]
ODDS = [1, 1, 1, 1, 0.3, 2, 1e-3, 1e-7, 1e-13]


def random_rules(seed, players=1):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(1, 5), rng.integers(1, 4)
    free, gains = rng.choice([0, 0.5, 0.9]), rng.choice([0, 0.1, 0.5])
    sizes = rng.choice(SIZES, rng.integers(1, 4))

    def outcomes():
        after = [s if s < states else None for s in rng.permutation(states + 1).tolist()]
        after = after[: rng.integers(1, 4)]
        after += [None] * (players == 2 and None not in after)
        odds = rng.choice(ODDS, len(after))
        pays = rng.choice(sizes) * (rng.random() > free)
        pays *= 1 if rng.random() < (0.5 if after == [None] else gains) else -1
        passes = (players == 2) & (rng.random(len(after)) < 0.6)
        rewards = [pays + (s is None) * rng.choice([0, 0, *sizes, *-sizes]) for s in after]
        return list(zip((odds / odds.sum()).tolist(), after, rewards, passes.tolist(), strict=True))

    return [[outcomes() for _ in range(actions)] for _ in range(states)], rng


def as_arrays(rules, discount):
    n = len(rules)
    P, R = np.zeros((2, len(rules[0]), n + 1, n + 1))
    for s, actions in enumerate(rules):
        for a, outcomes in enumerate(actions):
            for p, after, reward, _ in outcomes:
                P[a, s, n if after is None else after] = p
                R[a, s, n if after is None else after] = reward
    return from_arrays(P, R, discount, terminal=[n])


def size_of(rules, policy, discount):
    """The same policy's value with every reward made positive, or the greatest that it meets."""
    plain = [[[(p, s, abs(r)) for p, s, r, _ in each] for each in actions] for actions in rules]
    return [float(each) for each in rational.values(plain, policy, discount)]


def assert_holds(found, truth, sizes):
    if isfinite(truth[0]):
        assert abs(Fraction(found.value) - truth[0]) <= found.error <= 1e-10 * max(sizes[0], 1)
    for value, true, size in zip(found.values, truth, sizes, strict=False):
        assert value == pytest.approx(float(true), abs=1e-10 * size + 1e-19, nan_ok=True)


@settings(max_examples=300)
@given(seeds, st.sampled_from([1, 1, 1, 0.5, 1 - 1e-6]))
def test_one_player(seed, discount):
    rules, rng = random_rules(seed)
    env, truth = as_arrays(rules, discount), rational.optimum(rules, discount)
    if not isfinite(truth[0]):
        why = "minus infinite" if truth[0] < 0 else "infinite or undefined"
        with pytest.raises(InputError, match=why):
            solve(env)
        return
    best = solve(env)
    chosen = best.predict(np.arange(len(rules)))[0].tolist()
    sizes = np.nan_to_num(size_of(rules, chosen, discount), posinf=0)
    assert_holds(best, truth, sizes)
    earned = rational.values(rules, chosen, discount)
    assert float(earned[0]) == pytest.approx(float(truth[0]), abs=1e-10 * sizes[0] + 1e-19)

    policy = rng.integers(len(rules[0]), size=len(rules)).tolist()
    result, truth = evaluate(env, [*policy, 0]), rational.values(rules, policy, discount)
    assert_holds(result, truth, np.nan_to_num(size_of(rules, policy, discount), posinf=0))
    if (visits := rational.visits(rules, policy)) is None:
        assert result.episode_length == np.inf
    elif len(result.values) == len(rules) + 1:
        assert result.episode_length == pytest.approx(float(sum(visits)), rel=1e-10)
        if discount == 1:
            assert result.visits[:-1] == pytest.approx(list(map(float, visits)), rel=1e-10, abs=0)


@settings(max_examples=100)
@given(seeds, st.integers(1, 12), st.sampled_from([1, 0.9]))
def test_a_time_limit(seed, limit, discount):
    rules, _ = random_rules(seed)
    env, v = gym.wrappers.TimeLimit(as_arrays(rules, discount), limit), [0] * len(rules)
    for _ in range(limit):
        v = [max(q) for q in rational.backed_up(rules, v, discount)]
    best = solve(env)
    result = evaluate(env, best)
    assert abs(Fraction(best.value) - v[0]) <= best.error
    assert abs(Fraction(result.value) - v[0]) <= result.error + 2 * best.error


@settings(max_examples=150)
@given(seeds)
def test_two_players(seed):
    rules, _ = random_rules(seed, players=2)

    class Duel(Game):
        players, start, opponent = 2, 0, "equilibrium"

        def actions(self, state):
            return range(len(rules[state]))

        def outcomes(self, state, action):
            for p, after, reward, passes in rules[state][action]:
                yield p, after or 0, reward, after is None, passes

    truth = rational.minimax(rules)
    best = solve(Duel)
    size = max(abs(each[2]) for actions in rules for outcomes in actions for each in outcomes)
    assert best.value == pytest.approx(float(truth[0]), abs=best.error + 1e-10 * max(1, *map(abs, truth)))
    assert best.error <= 1e-10 * max(1, size, *map(abs, truth))
