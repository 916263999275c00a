"""A user's game may call its attributes what it likes, and is never taken for one of ours."""

import runpy
from dataclasses import dataclass

import pytest

import exactgym
from exactgym import InputError
from helpers import cli

WALK = """
import exactgym

class Walk(exactgym.VectorGame):
    actions = ("creep", "leap")
    position, start, turns, dice, pace = "left", (7, 7, 7), "coin", None, "brisk"
    action_space = horizon = "not yours"

    def openings(self):
        yield exactgym.Outcome(1.0, (0,))

    def outcomes(self, state, action):
        step, safe = (1, 0.9) if action == 0 else (3, 0.5)
        there = state[0] + step
        yield exactgym.Outcome(safe, (there,), reward=there >= 3, ends=there >= 3)
        yield exactgym.Outcome(1 - safe, (-1,), ends=True)
"""


@pytest.fixture
def walk(tmp_path):
    (tmp_path / "walk.py").write_text(WALK)
    return tmp_path / "walk.py"


@pytest.mark.parametrize("agent", ["q-learning", "ppo"])
def test_a_game_with_a_position_trains(agent, walk):
    game = runpy.run_path(str(walk))["Walk"]
    model = exactgym.train(game, agent, steps=20_000)
    assert exactgym.evaluate(game, model).value == pytest.approx(0.9**3)


def test_advice_is_for_its_opening_whatever_it_calls_start(walk):
    said = cli("advise", f"{walk}:Walk", "--json").json
    assert (said["state"], said["value"]) == ("state (0,)", pytest.approx(0.9**3))


def test_a_game_without_actions_is_told_so(walk):
    game = type("Idle", (runpy.run_path(str(walk))["Walk"],), {"actions": ()})
    with pytest.raises(InputError, match=r"Idle\.actions is empty"):
        exactgym.solve(game)


def test_a_game_that_lasts_too_long_is_not_advised_about_dice():
    @dataclass
    class Uphill(exactgym.Game):
        top: int = 30
        start = 0

        def actions(self, height):
            return ["climb"]

        def outcomes(self, height, action):
            yield 0.1, height + 1, height == self.top, height == self.top
            yield 0.9, 0

    assert exactgym.solve(Uphill).value == pytest.approx(1, abs=1e-10)
    with pytest.raises(InputError, match="so long") as refusal:
        _ = exactgym.evaluate(Uphill(top=400), "random").episode_length
    assert "dice" not in str(refusal.value) and "target" not in str(refusal.value)


def test_only_the_hooks_of_the_manual_are_taken_from_a_users_names():
    rules = "actions openings outcomes masked legal forfeit deciding chance discount observe space"
    two_players = "players total swap opponent hosting"
    training = "seeds size policies baseline practice settings"
    words = "payoff describe name_action verb read_state gauges quantities layout"
    taken = {name for name in dir(exactgym.VectorGame) if not name.startswith("_")}
    assert taken == set(f"{rules} {two_players} {training} {words}".split())
