"""What follows from a game's one declaration, and how other names are spelled."""

from dataclasses import dataclass

import gymnasium as gym
import pytest

import exactgym
from exactgym import InputError, games
from exactgym.envs.problems import problem_for
from exactgym.envs.registry import BUILT_IN, GAMES, find_game
from helpers import Gambler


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
