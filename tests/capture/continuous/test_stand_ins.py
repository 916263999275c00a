"""What stands for a draw, a counter or a total acts as the real number does, or is found out."""

import math
import random

import gymnasium as gym
import numpy as np
import pytest

from exactgym import InputError, solve
from exactgym.capture.chance.paths import Chance, replay
from exactgym.capture.generators.numpy_random import ListingGenerator
from strangers import Scripted, begin, one_shot

RISK = np.array([0.01, 0.04])
RARE = 1e-6  # far too rare for real play to meet


@pytest.mark.parametrize(
    ("pay", "mean"),
    [
        (lambda rng: bool(~(rng.random() < RISK[0]) and rng.random() < 0.5), 0.99 * 0.5),
        (lambda rng: (rng.random() < RISK[1]) + (rng.random() < RISK[1]), 1 - 0.96**2),
        (lambda rng: (rng.random() < 0.04) + (rng.random() < 0.04), 0.08),
        (lambda rng: sum((u := rng.random(2)) < 0.04) - ((u[0] < 0.04) + (u[1] < 0.04)), 0.04**2),
        (lambda rng: ~(rng.random() * RISK[1] > 0.01), 0.25),
        (lambda rng: ~(random.uniform(0, RISK[1]) > 0.01), 0.25),
    ],
)
def test_not_and_plus_are_logical_just_where_a_comparison_is_numpys(pay, mean):
    assert solve(one_shot(lambda env: pay(env.np_random))).value == pytest.approx(mean, abs=1e-14)


def kind_of(value):
    return (np.ndarray, value.dtype) if isinstance(value, np.ndarray) else value.__class__


def assert_same_type(use, real, stand_in):
    chance, found = Chance(1000, None), []
    replay(chance, lambda: found.append(use(stand_in(chance))), (), random.Random(0))
    assert kind_of(found[0]) == kind_of(use(real(0)))
    return found[0]


DRAWS = [
    lambda rng: rng.random(),
    lambda rng: rng.uniform(np.float64(-1), 2),
    lambda rng: rng.random(2)[0],
    lambda rng: rng.random(2, dtype=np.float32)[0],
    lambda rng: rng.uniform([0, 1], 2)[0],
    lambda rng: rng.normal(5, 0.1),
]
NUMBERS = [2, 0.5, True, np.float64(0.5), np.float32(0.5), np.int64(2), np.array(0.5)]
USES = """
u < x; x < u; u >= x; x >= u; u == x; u != x; u + x; x + u; u - x; x - u; u * x; x * u; u * (x - x);
u / x; u // x; -u; np.less(u, x); np.add(u, x); np.floor(u); np.round(u); round(u); round(u, 1);
int(u * x); math.ceil(u); u < np.array([x, x]); bool(u); u % x; x / u; u**x; x**u; abs(u);
np.rint(u); np.trunc(u); np.maximum(u, x); np.clip(u, 0, x); np.exp(u); np.where(True, u, x);
np.digitize(u, [x]); np.sum(u); u * np.array([x]); np.round(u * np.array([x]));
(u * np.array([x])).astype(int); (u * np.array([x])).mean(); (u * np.array([x])).tolist()[0]
"""


@pytest.mark.parametrize("use", [each.strip() for each in USES.split(";")])
def test_each_use_of_a_draw_has_the_type_that_a_real_draw_gives(use):
    for draw in DRAWS:
        for x in NUMBERS:
            if isinstance(x, bool) and "x - x" in use:
                continue

            def used(rng, draw=draw, x=x):
                return eval(use, {"np": np, "math": math, "u": draw(rng), "x": x})

            assert_same_type(used, np.random.default_rng, ListingGenerator)


def on_a_rare_branch(test):
    def pay(env):
        u = env.np_random.random()
        return u < RARE and test(env, u)

    return pay


def counted(env, _):
    env.t += 1
    return 0, env.np_random.choice([0, 1], p=[1 - RARE, RARE]) and type(env.t) is int, env.t == 3


def totalled(env, _):
    env.total += 0.5
    return 0, env.np_random.choice([0, 1], p=[1 - RARE, RARE]) and type(env.total) is float, True


def flagged(env, _):
    """The difference shows only in the state."""
    if env.later:
        return 0, env.flag, True
    env.later, env.flag = True, on_a_rare_branch(lambda _, u: type(u) is float)(env)
    return 0, 0, False


def drawn_at_reset(env):
    return int(on_a_rare_branch(lambda _, u: type(u) is float)(env))


@pytest.mark.parametrize(
    "env",
    [
        one_shot(on_a_rare_branch(lambda _, u: type(u) is float)),
        one_shot(on_a_rare_branch(lambda _, u: f"{u:.2f}" == "0.00")),
        one_shot(on_a_rare_branch(lambda e, _: type(e.np_random.random(2)) is np.ndarray)),
        one_shot(on_a_rare_branch(lambda e, u: type(u) is float and e.np_random.integers(2))),
        Scripted(flagged, begin(later=False, flag=False)),
        Scripted(lambda e, _: (0, 0, True), drawn_at_reset),
        Scripted(counted, begin(t=0)),
        Scripted(totalled, begin(total=0.0)),
    ],
)
def test_a_stand_in_that_differs_on_a_rare_branch_is_found_out(env):
    with pytest.raises(InputError, match="plays differently with ordinary numbers"):
        solve(env)


def test_the_start_of_a_table_without_a_step_is_replayed_too():
    class Table(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def __init__(self, start):
            self.P, self.start = [[[(1.0, s, s, True)]] * 2 for s in range(2)], start

        def reset(self, *, seed=None, options=None):
            return self.start(self), {}

    assert solve(Table(lambda env: int(env.np_random.random() < 0.25))).value == 0.25
    with pytest.raises(InputError, match="does not say how it starts"):
        solve(Table(drawn_at_reset))


def test_the_replay_catches_a_comparison_of_the_wrong_type(monkeypatch):
    monkeypatch.setattr("exactgym.capture.continuous.real.kind_of", lambda _: float)
    with pytest.raises(InputError, match=r"in step\(0\), where it draws 5\.\d+e-07"):
        solve(one_shot(lambda e: bool(~(e.np_random.random() < np.float64(RARE)))))


@pytest.mark.parametrize(("start", "limit"), [(0, np.int64(2)), (np.int64(0), 2)])
def test_a_counter_compares_as_numpys_integers_do(start, limit):
    def step(env, _):
        env.t += 1
        return 0, (env.t >= limit) + (env.t > limit), env.t == 3

    assert solve(Scripted(step, begin(t=start))).value == 2  # and not 0 + 1 + 2


def test_equal_values_of_two_types_are_one_state_only_if_they_play_alike():
    def make(pay):
        def step(env, _):
            if env.later:
                return 0, pay(env.flag), True
            env.later, env.flag = True, np.True_ if env.np_random.random() < RARE else True
            return 1, 0, False

        return Scripted(step, begin(later=False, flag=False))

    assert len(solve(make(float)).values) == 2
    with pytest.raises(InputError, match=r"two types in Scripted\.flag"):
        solve(make(lambda flag: flag + flag))


def test_a_total_that_divides_and_thresholds_closer_than_rounding_are_no_difference():
    def step(env, _):
        env.wins, env.rate = env.wins + 1, env.wins / env.games
        return 0, 1, True

    def start(env):
        env.games += 1

    assert solve(Scripted(step, start, games=0, wins=0)).value == 1
    close = np.array([0.3, np.nextafter(np.float32(0.3), 1), 1], np.float32)
    for cuts in close, np.array([0.3, 0.1 + 0.2, 1]):
        env = one_shot(lambda e: np.argmax(e.cuts > e.np_random.random()), cuts=cuts)
        assert solve(env).value == pytest.approx(1.4, abs=1e-7)
