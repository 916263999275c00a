"""Our games with a player in each seat, held to closed forms, another solver and real play."""

from functools import cache
from itertools import permutations
from math import comb

import gymnasium as gym
import numpy as np
import pytest
import quantecon

import exactgym
from exactgym import InputError, as_player, equilibrium, exploitability, nash_conv, seat_values
from exactgym.envs.seated import seated_for
from exactgym.evaluation.seats.listed import Listed
from helpers import MATRIX, assert_mean_is, exactly, make
from zoo import play

slow = pytest.mark.slow
CIRCLE = {"fencers": [[0.5, 0.7, 0.4], [0.35, 0.5, 0.6], [0.55, 0.4, 0.45]], "targets": [2, 4, 6]}


def leg(p, mine, theirs, target):
    """Each score at which a leg can end, with its chance."""
    a, b = target - mine, target - theirs
    yield from (((target, theirs + k), comb(a - 1 + k, k) * p**a * (1 - p) ** k) for k in range(b))
    yield from (((mine + k, target), comb(b - 1 + k, k) * (1 - p) ** b * p**k) for k in range(a))


def matrix_value(payoffs):
    return quantecon.optimize.minmax(np.array(payoffs, float))[0]


@slow
def test_the_relay_is_a_matrix_game_at_each_leg():
    odds, targets = CIRCLE.values()

    @cache
    def value(score, ours, theirs):
        if not ours:
            return float(score[0] > score[1])
        fenced = lambda i, j: leg(odds[i][j], *score, targets[-len(ours)])  # noqa: E731
        return matrix_value(
            [
                [
                    sum(p * value(s, ours - {i}, theirs - {j}) for s, p in fenced(i, j))
                    for j in theirs
                ]
                for i in ours
            ]
        )

    found = equilibrium(env := exactgym.make_aec_env("fencing-relay", **CIRCLE))
    assert found.value == pytest.approx(value((0, 0), *[frozenset(range(3))] * 2), abs=1e-9)
    env.reset()
    assert found.error < 1e-12 and found.policies[0](env.observe("player_0")).max() < 0.9
    assert_mean_is(play(env, found.policies, 2000)[:, 0], found.value)


@slow
def test_secret_line_ups_are_one_matrix_game():
    odds, targets = CIRCLE.values()

    def wins(bouts, score=(0, 0)):
        if not bouts:
            return score[0] > score[1]
        (i, j), *rest = bouts
        return sum(p * wins(rest, s) for s, p in leg(odds[i][j], *score, targets[-len(bouts)]))

    orders = list(permutations(range(3)))
    wanted = matrix_value([[wins(list(zip(a, b, strict=True))) for b in orders] for a in orders])
    assert equilibrium("fencing-relay", ordering="fixed", **CIRCLE).value == pytest.approx(
        wanted, abs=1e-9
    )


@slow
def test_even_rivals_give_the_published_relay_and_a_mirror_gives_a_half():
    assert equilibrium("fencing-relay", rivals=[0.5] * 3).value == exactly(0.9317336077289636)
    assert equilibrium(make("FencingRelay")).value == exactly(0.5)
    both = seat_values("fencing-relay", "as-listed", fencers=MATRIX, schedule="fie")
    # As listed, the rivals fill their places 3, 2 and 1 in turn.
    turned = make("FencingRelay", fencers=np.array(MATRIX)[:, ::-1].tolist(), schedule="fie")
    assert both[0] == exactly(exactgym.evaluate(turned, "as-listed").value)


def test_the_second_captain_is_not_shown_the_firsts_pick():
    for ordering in ("adaptive", "fixed"):
        env, seen = exactgym.make_aec_env("fencing-relay", ordering=ordering, **CIRCLE), set()
        for pick in range(3):
            env.reset()
            env.step(pick)
            seen.add(env.last()[0].tobytes())
        assert len(seen) == 1


def test_the_time_trial_has_its_closed_forms():
    found = equilibrium("time-trial")
    assert (found.value, found.error) == (0.25, 0)
    for seat, position in enumerate((1, 2)):
        alone = exactgym.solve(make("TimeTrial", teams=2, position=position)).value
        assert exactgym.solve(as_player("time-trial", seat, "optimal")).value == exactly(alone)
    assert seat_values("time-trial", "even-odds") == exactly([1 / 4 + 1 / 8, 1 / 2 + 1 / 8])
    assert exploitability("time-trial", found.policies) == 0


def test_the_duel_is_the_same_by_its_own_solver_and_by_the_general_one():
    dice, picks = [[1, 1, 9], [3, 3, 3], [0, 6, 6], [2, 2, 7]], np.array([0.1, 0.2, 0.3, 0.4])
    general, duel = Listed(seated_for("dice-duel", {"dice": dice})), exactgym.exact.dice_duel(dice)
    found = equilibrium(exactgym.make_parallel_env("dice-duel", dice=dice))
    assert found.policies[1](np.float32([1, 0])) == exactly(duel.equilibrium)
    assert general.value(0, general.equilibrium(None)[1]) == exactly(found.value) == 0.5
    wanted = (duel.scores @ picks).max() + (duel.scores @ picks[::-1]).max() - 1
    assert nash_conv("dice-duel", [picks, picks[::-1]], dice=dice) == exactly(wanted)
    assert general.nash_conv([picks[None], picks[None, ::-1]]) == exactly(wanted)


@slow
def test_the_games_with_an_opponent_keep_their_values():
    assert equilibrium("dice-race").value == pytest.approx(0.5553092648017, abs=1e-12)
    pig = equilibrium(env := exactgym.make_aec_env("pig", target=10))
    assert pig.value == pytest.approx(0.7094243226, abs=1e-10)
    assert_mean_is(play(env, pig.policies, 1000)[:, 0], pig.value)
    second = as_player("dice-race", 1, "standard", target=20)
    assert exactgym.solve(second).value == exactly(
        exactgym.solve("dice-race", target=20, first=False).value
    )
    assert exactgym.tournament(second, ["standard"])[0, 0] == exactly(
        seat_values("dice-race", "standard", target=20)[1]
    )


@slow
def test_a_policy_with_memory_takes_a_seat_in_the_race():
    def in_turn(observation, state=None):
        die = 0 if state is None else state
        return die, (die + 1) % 3

    alone = exactgym.evaluate(make("DiceRace", target=8, opponent="risky"), in_turn)
    assert seat_values("dice-race", [in_turn, "risky"], target=8) == exactly(
        [alone.value, 1 - alone.value]
    )
    forgetful = exploitability("dice-race", lambda _, state=None: (1, 0), target=8)
    assert forgetful == exactly(exploitability("dice-race", "risky", target=8))


def test_a_seat_under_wrappers_cannot_be_swapped():
    limited = gym.wrappers.TimeLimit(as_player("fencing-relay", 0, **CIRCLE), 2)
    with pytest.raises(InputError, match="Seats cannot be swapped"):
        exploitability(limited, "random")
