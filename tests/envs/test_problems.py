"""One way from a name to a problem, taken once."""

import gymnasium as gym
import pytest

import exactgym
from helpers import GAMBLER, ROOT, cli

COUNTED = """
    def __post_init__(self):
        with open(__file__ + ".made", "a") as file:
            file.write(".")
"""


def test_a_name_or_a_class_is_solved_without_making_an_environment(monkeypatch):
    monkeypatch.setattr("exactgym.envs.single.GameEnv.__init__", None)
    monkeypatch.setattr("exactgym.envs.simulators.base.Simulator.__init__", None)
    for name in ("dice-race", "DiceRace", "exactgym:exactgym/DiceRace-v0", exactgym.games.DiceRace):
        assert exactgym.solve(name).value == pytest.approx(0.6030606854412, abs=1e-12)
    assert cli("evaluate", "dice-race", "safe", "--json").json["regret"] > 0


def test_python_takes_the_names_that_the_command_line_does():
    assert exactgym.solve(GAMBLER).value == pytest.approx(0.4, abs=1e-10)  # bold play
    assert exactgym.make_vec_env(GAMBLER, 2, goal=8, start=4).action_space == gym.spaces.Discrete(4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "solve GAME",
        "advise GAME",
        "evaluate GAME random",
        "distill GAME --leaves 2",
        "play GAME",
        "train GAME --agent q-learning --steps 500 --out out",
        "compare GAME --agents q-learning,expected-sarsa --steps 500 --workers 1",
    ],
)
def test_a_command_makes_its_game_once(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (ROOT / "examples/gambler.py").read_text() + COUNTED + f"# {command}"
    (tmp_path / "game.py").write_text(source)
    words = command.replace("GAME", "game.py:Gambler --set goal=6 --set start=3").split()
    assert cli(*words, typed="q\n").status == 0
    workers = command.startswith("compare")
    assert len((tmp_path / "game.py.made").read_text()) == 1 + workers
