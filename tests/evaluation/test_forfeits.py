import gymnasium as gym
import numpy as np
import pytest

import exactgym
from exactgym import InputError, exploitability, tournament


def matches(forfeit, may_wait=False):
    class Matches(exactgym.Game):
        """Take 1, 2 or 4 matches; the last wins. With 3 left the game is lost, and 4 illegal."""

        players, start = 2, 5

        def actions(self, left):
            return [take for take in (1, 2, 4) if take <= left] + [9] * may_wait

        def outcomes(self, left, take):
            take %= 9
            yield 1, left - take, take == left, take == left, True

    Matches.forfeit = forfeit
    return exactgym.register(Matches)


def always_four(seen):
    return np.full(len(seen), 2)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("forfeit", [None, -0.5])
def test_a_forfeit_that_beats_losing_is_refused_as_solve_refuses_it(forfeit, first):
    env = gym.make(matches(forfeit), first=first, opponent="random")
    with pytest.raises(InputError, match="forfeit") as by_solve:
        exactgym.solve(gym.make(matches(forfeit), first=first))
    for ask in (
        lambda: exploitability(env, always_four),
        lambda: exploitability(env, "random"),
        lambda: tournament(env, [always_four, "random"]),
    ):
        with pytest.raises(InputError) as refused:
            ask()
        assert str(refused.value) == str(by_solve.value)


@pytest.mark.parametrize("first", [True, False])
def test_a_forfeit_as_bad_as_losing_is_scored_as_a_loss(first):
    env = gym.make(matches(-1), first=first)
    # A reply that starts leaves 3, and one that follows takes the last match.
    assert exploitability(env, always_four) == 1
    assert tournament(env, [always_four, "equilibrium"])[0, 1] == -1


def test_a_game_without_an_equilibrium_is_checked_against_those_who_play():
    assert exploitability(gym.make(matches(-1, True), opponent="random"), always_four) == 1
    with pytest.raises(InputError, match=r"forfeit, 2, beats"):
        tournament(gym.make(matches(2, True), opponent="random"), [always_four])
