from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactgym
from helpers import make

WILD = [[1, 2, 3, 4, 5, 6], [100, -16, -16, -16, -16, -15]]


COIN = {"turns": "coin"}


EVEN = {"dice": "equal-mean"}


def dice_sets(lowest):
    die = st.lists(st.integers(lowest, 5), max_size=3).flatmap(
        lambda f: st.integers(1, 6).map(lambda x: [*f, x])
    )
    return st.lists(die, min_size=1, max_size=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("me", "opponent", "settings", "expected"),
    [
        ("optimal", "optimal", {}, "0.5553092648017"),
        ("optimal", "standard", {}, "0.6030606854412"),
        ("standard", "standard", {}, "0.5538984134523"),
        ("rule-of-thumb", "standard", {}, "0.5186049696"),
        ("risky", "standard", {}, "0.4213031888"),
        ("safe", "standard", {}, "0.3699398663"),
        ("standard", "optimal", {}, "0.5112396857"),
        ("optimal", "optimal", COIN, "0.500000000000"),
        ("optimal", "standard", COIN, "0.5098792425"),
        ("standard", "standard", COIN, "0.500000000000"),
        ("rule-of-thumb", "standard", COIN, "0.4591157408"),
        ("risky", "standard", COIN, "0.4348554296"),
        ("safe", "standard", COIN, "0.4330133743"),
        ("optimal", "optimal", EVEN, "0.5520897432"),
        ("optimal", "standard", EVEN, "0.6780874466"),
        ("rule-of-thumb", "standard", EVEN, "0.6566387979"),
        ("standard", "optimal", EVEN, "0.4402965109"),
        ("risky", "standard", COIN | {"start": (94, 94)}, "0.526985273112649"),
        ("safe", "standard", COIN | {"start": (94, 94)}, "0.5165111400463"),
        ("risky", "standard", COIN | {"start": (96, 96)}, "0.4623842592593"),
        ("safe", "standard", COIN | {"start": (96, 96)}, "0.4727044753086"),
        ("optimal", "optimal", {"dice": "equal-sum", "target": 30}, "0.5381590772"),
        ("optimal", "optimal", {"dice": WILD}, f"{6 / 11:.12f}"),
        ("optimal", "optimal", {"dice": WILD, "floor": -100}, "0.5262491897"),
        ("optimal", "optimal", {"dice": WILD, "floor": -300}, "0.5248746124"),
        (
            "6,6,0,0,0,0",
            "standard",
            {"dice": [[6, 6, 0, 0, 0, 0]], "start": (94, 99)},
            f"{1 / 3:.12f}",
        ),
        ("standard", "standard", {"start": (94, 99)}, f"{1 / 6:.12f}"),
    ],
)
def test_reference_values(me, opponent, settings, expected):
    env = make("DiceRace", opponent=opponent, **settings)
    close = pytest.approx(float(expected), abs=max(1e-12, 10.0 ** (2 - len(expected))))
    assert exactgym.evaluate(env, me).value == close
    if me == "optimal":
        assert exactgym.solve(env).value == close


@pytest.mark.slow
@pytest.mark.parametrize(("target", "value"), [(1000, 0.5171826021739), (10_000, 0.5054108081373)])
def test_long_races_need_no_table(target, value):
    best = exactgym.solve(make("DiceRace", target=target, opponent="optimal", observation="scores"))
    assert best.value == pytest.approx(value, abs=1e-12)
    assert best.q_values([(target - 6) / target, (target - 1) / target]) == pytest.approx(
        [1 / 6, 1 / 3, 0]
    )


@pytest.mark.parametrize(("dice", "value"), [("elgee", 0.5070858602), ("equal-mean", 0.4304204959)])
def test_a_solution_can_be_the_opponent(dice, value):
    reply = exactgym.solve(make("DiceRace", dice=dice))
    env = make("DiceRace", dice=dice, opponent=reply)
    assert exactgym.evaluate(env, "standard").value == pytest.approx(value, abs=1e-10)


def test_the_best_die_depends_on_the_opponent_in_250_states():
    def best_dice(opponent):
        best = exactgym.solve(make("DiceRace", opponent=opponent))
        q = best.q_values(best.observations)
        return q >= q.max(axis=1, keepdims=True) - 1e-12

    assert (~(best_dice("standard") & best_dice("optimal")).any(axis=1)).sum() == 250


@given(
    dice_sets(1),
    st.integers(1, 9),
    st.booleans(),
    st.sampled_from(["optimal", "standard", "random"]),
)
def test_both_solvers_match_a_recursion_in_fractions(dice, target, first, opponent):
    def mean(values):
        values = list(values)
        return sum(values) / Fraction(len(values))

    @cache
    def wins(mine, theirs, my_turn):
        if max(mine, theirs) >= target:
            return int(mine >= target)
        if my_turn:
            return max(mean(wins(mine + f, theirs, False) for f in die) for die in dice)
        theirs_dice = [range(1, 7)] if opponent == "standard" else dice
        pick = min if opponent == "optimal" else mean
        return pick(mean(wins(mine, theirs + f, True) for f in die) for die in theirs_dice)

    env = make("DiceRace", dice=dice, target=target, first=first, opponent=opponent)
    best, table = exactgym.solve(env), exactgym.evaluate(env, "optimal")
    assert [best.value, table.optimal] == pytest.approx([float(wins(0, 0, first))] * 2, abs=1e-12)
    assert best.q_values(best.observations).max(axis=1) == pytest.approx(table.values, abs=1e-12)


@given(dice_sets(-2), st.integers(1, 5), st.integers(-2, 0), st.booleans(), st.booleans())
def test_cyclic_races_match_plain_iteration(dice, target, floor, coin, minimax):
    n = target - floor
    mine, theirs = np.zeros((n, n)), np.zeros((n, n))  # my value, by who rolls

    def rolled(values, die, won):
        padded = np.vstack([values, np.full(n, won)])
        return np.mean([padded[np.clip(np.arange(n) + face, 0, n)] for face in die], axis=0)

    for _ in range(200_000):
        after_me, after_them = ((mine + theirs) / 2,) * 2 if coin else (theirs, mine)
        new_mine = np.max([rolled(after_me, die, 1) for die in dice], axis=0)
        new_theirs = np.min(
            [rolled(after_them.T, die, 0).T for die in (dice if minimax else [range(1, 7)])], axis=0
        )
        if np.array_equal(new_mine, mine) and np.array_equal(new_theirs, theirs):
            break
        mine, theirs = new_mine, new_theirs
    expected = ((mine + theirs) / 2 if coin else mine)[-floor, -floor]
    settings = {
        "turns": "coin" if coin else "alternate",
        "opponent": "optimal" if minimax else "standard",
    }
    best = exactgym.solve(make("DiceRace", dice=dice, target=target, floor=floor, **settings))
    assert best.value == pytest.approx(expected, abs=1e-10)
    assert best.error <= 1e-10


def test_a_race_that_nobody_can_finish_is_won_by_nobody():
    dice = {"stay": [0], "step": [1]}
    env = make("DiceRace", dice=dice, target=3, opponent="stay")
    assert exactgym.evaluate(env, exactgym.solve(env)).value == 1
    idle = exactgym.evaluate(env, "stay")
    assert (idle.value, idle.episode_length, idle.regret_by_state.sum()) == (0, np.inf, 1)
    with pytest.raises(exactgym.InputError, match="for ever"):
        exactgym.solve(make("DiceRace", dice=dice, target=3, opponent="optimal"))


def test_a_race_that_takes_aeons_gets_a_bracket():
    env = make("DiceRace", dice={"back": [1, -9, -9, -9, -9, -9]}, target=30, opponent="back")
    with pytest.warns(exactgym.InexactWarning, match="between"):
        best = exactgym.solve(env)
    assert abs(best.value - 0.5) <= best.error < 1e-6  # moving first is worth about 6^-30
