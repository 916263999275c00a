"""What follows from a game's one declaration, and how other names are spelled."""

from dataclasses import dataclass

import gymnasium as gym
import pytest

import exactgym
from exactgym import InputError, games
from exactgym.envs.problems import problem_for
from exactgym.envs.registry import BUILT_IN, GAMES, find_game
from helpers import Gambler, python


@pytest.mark.parametrize(("name", "game"), list(zip(BUILT_IN, games.BUILT_IN_CLASSES, strict=True)))
def test_a_listed_game_has_an_export_an_id_and_a_name(name, game):
    env_id = f"exactgym/{game.__name__}-v0"
    assert game.__name__ in games.__all__ and getattr(games, game.__name__) is game
    assert gym.spec(env_id).kwargs == {"game": name}
    assert {find_game(each).game for each in (name, game.__name__, env_id)} == {game}
    assert games.is_built_in(game())
    with pytest.raises(InputError, match="name of a built-in game"):
        exactgym.register(Gambler, name)


def test_a_subclass_is_not_built_in_wherever_it_claims_to_live():
    @dataclass(frozen=True)
    class Loaded(games.Pig):
        __module__ = "exactgym.games.builtin.pig"

    assert problem_for(games.Pig, {"target": 3}) is problem_for("pig", {"target": 3})
    assert problem_for(Loaded, {"target": 3}) is not problem_for(Loaded, {"target": 3})


@pytest.mark.parametrize(
    ("given", "name", "env_id"),
    [
        ("bold_play", "bold-play", "exactgym/BoldPlay-v0"),
        ("Bold2Play-v3", "bold2-play", "exactgym/Bold2Play-v3"),
    ],
)
def test_a_registered_name_is_spelled_as_ours_are(given, name, env_id):
    assert exactgym.register(Gambler, given) == env_id
    assert (GAMES.pop(name).id, gym.registry.pop(env_id).kwargs) == (env_id, {"game": Gambler})


def test_a_misspelt_gymnasium_id_gets_a_hint_and_no_list():
    with pytest.raises(InputError) as refusal:
        find_game("FrozenLak-v1")
    assert str(refusal.value) == (
        "Unknown Gymnasium id 'FrozenLak-v1'. Did you mean 'FrozenLake-v1'? If a module registers "
        "it, write module:FrozenLak-v1."
    )


NEW_GAME = """
from dataclasses import dataclass

from ..base import Outcome, VectorGame


@dataclass(frozen=True)
class IceWalk(VectorGame):
    '''Creep or leap across the ice without falling.'''

    goal: int = 3

    actions = ("creep", "leap")

    def openings(self):
        yield Outcome(1.0, (0,))

    def outcomes(self, state, action):
        step, safe = (1, 0.9) if action == 0 else (3, 0.5)
        there = state[0] + step
        yield Outcome(safe, (there,), reward=there >= self.goal, ends=there >= self.goal)
        yield Outcome(1 - safe, (-1,), ends=True)
"""

# It imports the package as if that file were in games/builtin, with its line in games/__init__.py.
WITH_THE_NEW_GAME = """
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location

class Edited(SourceFileLoader):
    def get_code(self, name):
        line = "from .builtin.ice_walk import IceWalk as IceWalk"
        return compile(self.get_source(name).replace("# isort: on", line), self.path, "exec")

    @staticmethod
    def find_spec(name, path, target=None):
        if name == "exactgym.games.builtin.ice_walk":
            return spec_from_file_location(name, "ice_walk.py")
        if name == "exactgym.games":
            spec = PathFinder.find_spec(name, path)
            spec.loader = Edited(name, spec.origin)
            return spec

sys.meta_path.insert(0, Edited)

import gymnasium as gym
import exactgym
from exactgym.experiments.cli import main

env = gym.make("exactgym/IceWalk-v0", goal=2)
assert gym.make_vec("exactgym/IceWalk-v0", 4).reset(seed=0)[0].shape == (4, 1)
assert abs(exactgym.solve(env).value - 0.9**2) < 1e-12
assert exactgym.evaluate(env, exactgym.train(env, "q-learning", steps=20_000)).regret < 1e-12
for command in ("list", "solve ice-walk", "advise ice-walk"):
    sys.argv = ["exactgym", *command.split()]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, command
"""


@pytest.mark.slow
def test_a_new_built_in_game_needs_its_rules_and_one_line(tmp_path):
    (tmp_path / "ice_walk.py").write_text(NEW_GAME)
    said = python(WITH_THE_NEW_GAME, cwd=tmp_path)
    assert "ice-walk" in said and "Creep or leap" in said and "0.729" in said
