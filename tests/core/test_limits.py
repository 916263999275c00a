import pytest

from exactgym import InputError, solve
from helpers import make


@pytest.mark.parametrize(
    ("game", "settings", "advice"),
    [
        ("DiceRace", {"target": 10**6}, "target"),
        ("DiceRace", {"target": 5000, "turns": "coin"}, "target"),
        ("DiceRace", {"floor": -(10**6)}, "floor"),
        ("Pig", {"target": 2000}, "target"),
        ("GoaliePull", {"ticks": 10**6}, "ticks"),
        ("FencingRelay", {"fencers": [0.5] * 30, "targets": range(1, 31)}, "fencers"),
        ("TimeTrial", {"teams": 10**5, "position": 10**5, "paces": 9}, "teams"),
    ],
)
def test_a_game_too_big_says_what_to_lower(game, settings, advice):
    with pytest.raises(InputError, match=f"GB of memory.*{advice}.*EXACTGYM_MEMORY_GB"):
        solve(make(game, **settings))


def test_the_memory_limit_is_the_users_to_set(monkeypatch):
    env = make("DiceRace", target=71)
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "0.001")
    with pytest.raises(InputError, match=r"limit of 0\.001 GB"):
        env.unwrapped.reset()
    monkeypatch.setenv("EXACTGYM_MEMORY_GB", "1")
    assert env.unwrapped.reset()[0] in env.observation_space
