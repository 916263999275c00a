"""A search that restarts in a far state goes straight back there."""

import operator

from exactgym import solve
from exactgym.capture.search import expansions, real_play
from strangers import Scripted


def test_fields_that_are_first_read_far_away_cost_one_search_between_them(monkeypatch):
    class Prize:
        def __init__(self, **parts):
            vars(self).update(parts)

    def start(env):
        env.x, env.prize = 0, Prize(a=1.0, b=2.0, c=3.0, d=4.0)

    def step(env, action):
        env.x = env.x + 1 if action == 0 else 0
        if operator.index(env.x) < 30:
            return env.x, 0, False
        return 0, env.prize.a + env.prize.b + env.prize.c + env.prize.d, True

    listed, keep = [], expansions.Expansions.keep
    starts, list_start = [], expansions.Expansions.list_start
    monkeypatch.setattr(expansions.Expansions, "list_start", lambda e: starts.append(list_start(e)))
    monkeypatch.setattr(real_play, "STEPS", 100)
    monkeypatch.setattr(expansions, "RANDOM_STEPS", 30)
    monkeypatch.setattr(expansions.Expansions, "keep", lambda *a: listed.append(a[1]) or keep(*a))
    assert solve(Scripted(step, start, actions=3)).value == 10
    assert len(listed) <= 2 * 30  # the search that met them, and the last
    assert len(starts) <= 3  # and the one that found `x` to be no step counter
