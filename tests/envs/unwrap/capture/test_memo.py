"""An environment is captured once, and again whenever it has changed."""

import types

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from exactgym import evaluate, solve
from exactgym.core.progress import progress_listener
from strangers import GridWorld, one_shot

PRIZE = 1
env = None  # wrappers' `self.env` makes it seem that they use this
config = types.ModuleType("config")


def captures(env):
    doings = set()
    token = progress_listener.set(lambda doing, *_: doings.add(doing))
    evaluate(env, "random")
    progress_listener.reset(token)
    return bool(doings & {"Capturing states", "Checking against real play"})


class Turned(gym.Wrapper):
    def step(self, action):
        return self.env.step((action + 1) % 4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Turned(gym.wrappers.RecordEpisodeStatistics(GridWorld(slip=0.123))),
        lambda: gym.make("FrozenLake-v1", desc=["SFF", "HFG"]),
    ],
)
def test_play_and_equal_copies_need_no_second_capture(make, monkeypatch):
    mine = gym.wrappers.RecordEpisodeStatistics(make(), stats_key="outer")
    monkeypatch.setitem(globals(), "env", mine)
    assert captures(mine.env)
    for seed in range(3):
        mine.reset(seed=seed), mine.step(1)
        assert not captures(mine.env)
    assert not captures(make())


class Prizes:
    size = 1

    def pay(self):
        return self.size


def changes():
    """An environment that pays 1, and what makes it pay 2."""
    box, array, frame, prizes = [1], np.ones(10**5), pd.DataFrame({"x": [1]}), Prizes()

    def with_default(env, prize=1):
        return prize

    yield lambda e: e.prize, lambda e, patch: setattr(e, "prize", 2)
    yield lambda e: PRIZE, lambda e, patch: patch.setitem(globals(), "PRIZE", 2)
    yield lambda e: config.prize, lambda e, patch: setattr(config, "prize", 2)
    yield lambda e: e.settings.late, lambda e, patch: setattr(config, "late", 2)
    yield lambda e: box[0], lambda e, patch: box.insert(0, 2)
    yield lambda e: array[777], lambda e, patch: array.put(777, 2)
    yield lambda e: frame.iloc[0, 0], lambda e, patch: frame.iloc.__setitem__((0, 0), 2)
    yield lambda e: prizes.pay(), lambda e, patch: patch.setattr(Prizes, "size", 2)
    yield lambda e: prizes.pay(), lambda e, patch: patch.setattr(Prizes, "pay", lambda _: 2)
    yield with_default, lambda e, patch: setattr(with_default, "__defaults__", (2,))
    yield lambda e: 1, lambda e, patch: setattr(e, "step", lambda a: (0, 2, True, False, {}))


@pytest.mark.parametrize(("pay", "change"), list(changes()))
def test_a_changed_environment_is_never_answered_from_memory(pay, change, monkeypatch):
    mine, config.prize, config.late = one_shot(pay, prize=1, settings=config), 1, 1
    assert solve(mine).value == 1
    change(mine, monkeypatch)
    assert solve(mine).value == 2


def test_a_changed_table_is_read_again():
    lake = gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
    assert solve(lake).value == 1
    lake.unwrapped.P[0][2] = [(1.0, 1, 5.0, True)]
    assert solve(lake).value == 5


def test_a_rare_effect_of_a_held_module_and_a_changed_file_are_noticed(tmp_path):
    path, module = tmp_path / "prize", types.ModuleType("chances")
    mine = one_shot(lambda e: int(path.read_text()) + (e.np_random.random() < e.it.p), it=module)
    for prize, module.p in [(1, 1e-6), (1, 2e-6), (2, 2e-6)]:
        path.write_text(str(prize))
        assert solve(mine).value == pytest.approx(prize + module.p, abs=1e-12)
