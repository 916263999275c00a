import numpy as np
import pytest
from gymnasium import spaces, wrappers

import exactgym
from exactgym import InputError, exploitability, tournament
from helpers import case, make


def test_other_entry_points_explain_themselves():
    with pytest.raises(InputError, match="Did you mean 'dice-race'"):
        exactgym.make_vec_env("dice-rase")
    with pytest.raises(InputError, match="one player"):
        exactgym.exploitability("goalie-pull", "random")
    with pytest.raises(InputError, match="not finite"):
        exactgym.to_arrays(case("trial"))
    with pytest.raises(InputError, match="never asks for an action at 1-1"):
        case("relay").reset(options={"state": (1, 1, 0)})
    with pytest.raises(InputError, match=r"R has shape \(3,\)"):
        exactgym.from_arrays(np.ones((1, 2, 2)) / 2, np.ones(3), 0.9)
    with pytest.raises(InputError, match="square"):
        exactgym.from_arrays(np.ones((2, 3, 4)) / 4, np.ones(2), 0.9)


def test_exploitability_is_the_best_replys_edge_over_both_seats():
    expected = (0.6030606854412 + 1 - 0.5070858602) / 2 - 0.5
    assert exploitability(make("DiceRace"), "standard") == pytest.approx(expected, abs=1e-10)
    for env in (make("DiceRace"), make("DiceRace", start=(90, 95)), case("race-coin"), case("pig")):
        assert exploitability(env, "optimal") == pytest.approx(0, abs=1e-10)
    assert exploitability(case("continuous"), "equilibrium") == pytest.approx(0, abs=1e-4)


def test_a_best_reply_sees_what_a_wrapper_hides_from_the_policy():
    def risky_early(observations):
        return 1 * (observations[:, 0] < 0.5)

    race = make("DiceRace", target=8, observation="scores")
    own_score = wrappers.TransformObservation(race, lambda o: o[:1], spaces.Box(-1, 1, (1,)))
    assert exploitability(own_score, risky_early) == pytest.approx(
        exploitability(race, risky_early), abs=1e-12
    )


def test_a_tournament_is_everyone_against_everyone():
    table = tournament(make("DiceRace"), ["standard", "optimal", lambda o: np.ones(len(o), int)])
    assert table[:, 0][[0, 2]] == pytest.approx([0.5538984134523, 0.4213031888], abs=1e-10)
    assert table[:2, 1] == pytest.approx([0.5112396857, 0.5553092648017], abs=1e-10)
    assert table[1, 0] < 0.6030606854412 - 1e-3  # the equilibrium, not the best reply


def test_two_player_questions_take_settings_with_a_name():
    pig = make("Pig", target=10)
    assert exploitability("pig", "random", target=10) == exploitability(pig, "random")
    players = ["random", "optimal"]
    assert np.array_equal(tournament("pig", players, target=10), tournament(pig, players))
    with pytest.raises(InputError, match="made already"):
        exploitability(pig, "random", target=12)
