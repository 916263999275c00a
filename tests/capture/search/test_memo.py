"""An environment is captured once, and again whenever it has changed."""

import ctypes
import enum
import functools
import glob
import io
import os
import sqlite3
import sys
import threading
import types
from collections import defaultdict
from importlib import import_module
from os import getenv
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from exactgym import evaluate, solve
from exactgym.capture.door import view_of
from exactgym.capture.search import real_play
from exactgym.core.progress import progress_listener
from strangers import GridWorld, Scripted, one_shot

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


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: Turned(gym.wrappers.RecordEpisodeStatistics(GridWorld(slip=0.123))),
        lambda: gym.make("FrozenLake-v1", desc=["SFF", "HFG"]),
        lambda: gym.wrappers.PassiveEnvChecker(
            Scripted(lambda e, a: (0, setattr(e, "last", a) or 1, True), actions=2, last=None)
        ),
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_rare_effect_of_a_held_module_and_a_changed_file_are_noticed(tmp_path):
    path, module = tmp_path / "prize", types.ModuleType("chances")
    mine = one_shot(lambda e: int(path.read_text()) + (e.np_random.random() < e.it.p), it=module)
    for prize, module.p in [(1, 1e-6), (1, 2e-6), (2, 2e-6)]:
        path.write_text(str(prize))
        assert solve(mine).value == pytest.approx(prize + module.p, abs=1e-12)


def rarely(prize):
    """An environment that pays `prize(env)` too seldom for a few steps of play to show it."""
    return lambda env: prize(env) * 1e6 if env.np_random.random() < 1e-6 else 0


class Tile(enum.Enum):
    GOAL = 0

    def prize(self):
        return PRIZE


class Money(float):
    pass


def in_a_file(read):
    def case(patch, folder):
        patch.chdir(folder)
        Path("prize").write_text("1")
        return lambda e: read("prize"), lambda: Path("prize").write_text("2")

    return case


def a_file_that_appears(patch, folder):
    return lambda e: 1 + (folder / "bonus").exists(), (folder / "bonus").touch


def looked_for_by(look):
    def case(patch, folder):
        return lambda e: 1 + bool(look(str(folder / "bonus"))), (folder / "bonus").touch

    return case


def a_file_in_a_folder(patch, folder):
    return lambda e: 1 + len(list(folder.glob("*"))), (folder / "bonus").touch


def a_file_that_compiled_code_reads(patch, folder):
    path = folder / "prize.txt"
    path.write_text("1")
    return lambda e: int(io.FileIO(path).readall()), lambda: path.write_text("2")


def a_database(patch, folder):
    table = sqlite3.connect(":memory:")
    table.executescript("create table t (prize); insert into t values (1)")
    return (
        lambda e: table.execute("select prize from t").fetchone()[0],
        lambda: table.execute("update t set prize = 2"),
    )


def a_variable(patch, folder):
    return lambda e: int(getenv("EXACTGYM_PRIZE", "1")), lambda: patch.setenv("EXACTGYM_PRIZE", "2")


def a_field_of_a_library(patch, folder):
    patch.setattr(sys, "argv", ["run", "1"])
    return lambda e: int(sys.argv[1]), lambda: sys.argv.__setitem__(1, "2")


def an_attribute_of_a_library_class(patch, folder):
    patch.setattr(gym.Env, "bounty", 1, raising=False)
    return lambda e: e.bounty, lambda: patch.setattr(gym.Env, "bounty", 2)


def a_field_looked_up_by_text(patch, folder):
    config.level_1 = {"prize": 1}
    return lambda e: getattr(config, f"level_{1}")["prize"], lambda: config.level_1.update(prize=2)


def a_module_imported_by_text(patch, folder):
    patch.setitem(sys.modules, "rules", rules := types.ModuleType("rules"))
    exec("def pay(env): return globals()['P' + 'RIZES'][0]\nPRIZES = [1]", vars(rules))
    return lambda e: import_module("rules").pay(e), lambda: sys.modules["rules"].PRIZES.insert(0, 2)


def a_method_of_an_enum(patch, folder):
    return lambda e: Tile.GOAL.prize(), lambda: patch.setitem(globals(), "PRIZE", 2)


def in_a_cache(cached, change):
    def case(patch, folder):
        patch.setenv("EXACTGYM_PRIZE", "1")
        settings = cached(lambda: {"prize": int(getenv("EXACTGYM_PRIZE"))})
        settings()
        patch.setenv("EXACTGYM_PRIZE", "2")
        return lambda e: settings()["prize"], lambda: change(settings)

    return case


def an_event(patch, folder):
    event = threading.Event()
    return lambda e: 1 + event.is_set(), event.set


def a_mock(patch, folder):
    prize = mock.Mock(return_value=1)
    return lambda e: prize(), lambda: prize.configure_mock(return_value=2)


def a_compiled_number(patch, folder):
    prize = ctypes.c_int(1)
    return lambda e: prize.value, lambda: setattr(prize, "value", 2)


def held_in_a_list(before, after, read=lambda held: held):
    def case(patch, folder):
        box = [before]
        return lambda e: read(box[0]), lambda: box.__setitem__(0, after)

    return case


STALE = {
    "open": in_a_file(lambda name: int(Path(name).read_text())),
    "loadtxt": in_a_file(np.loadtxt),
    "glob": looked_for_by(glob.glob),
    "access": looked_for_by(lambda path: os.access(path, os.R_OK)),
    "a changed result": in_a_cache(functools.cache, lambda f: f().update(prize=2)),
    "one in a bounded cache": in_a_cache(functools.lru_cache(1), lambda f: f().update(prize=2)),
    "a cleared cache": in_a_cache(functools.lru_cache(1), lambda f: f.cache_clear()),
    "a type": held_in_a_list(np.True_, True, lambda flag: flag + flag),
    "a subclass of float": held_in_a_list(Money(1), Money(2)),
    "a mask": held_in_a_list(np.ma.array([1, 1], mask=[0, 1]), np.ma.array([1, 1]), np.sum),
    "a default": held_in_a_list(
        defaultdict(lambda: 1), defaultdict(lambda: 2), lambda held: held.default_factory()
    ),
} | {
    case.__name__: case
    for case in (
        a_file_that_appears, a_file_in_a_folder, a_file_that_compiled_code_reads, a_database,
        a_variable, a_field_of_a_library, an_attribute_of_a_library_class,
        a_field_looked_up_by_text, a_module_imported_by_text, a_method_of_an_enum, an_event,
        a_mock, a_compiled_number,
    )
}  # fmt: skip


@pytest.fixture
def brief_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 50)


@pytest.mark.parametrize("name", STALE)
def test_a_change_that_play_seldom_shows_is_noticed(name, monkeypatch, tmp_path, brief_play):
    prize, change = STALE[name](monkeypatch, tmp_path)
    mine = one_shot(rarely(prize))
    assert solve(mine).value == pytest.approx(1)
    assert captures(mine) == (name in ("a_database", "an_event", "a_mock"))
    change()
    assert solve(mine).value == pytest.approx(2)


def test_a_field_named_like_one_of_ours_counts(brief_play):
    mine = one_shot(rarely(lambda e: e._simulator["prize"]), _simulator={"prize": 1})
    assert solve(mine).value == pytest.approx(1)
    mine._simulator["prize"] = 2
    assert solve(mine).value == pytest.approx(2)


def test_logs_and_caches_that_grow_with_play_are_no_change(tmp_path, brief_play):
    appended, kept_open = tmp_path / "appended.log", tmp_path / "open.log"
    half, evicting = functools.cache(lambda x: x / 2), functools.lru_cache(2)(lambda x: x / 2)

    def pay(env):
        with open(appended, "a" if appended.exists() else "w") as log:
            print("step", file=log)
        print("step", file=stream, flush=True)
        return half(int(env.np_random.integers(5))) + evicting(env.np_random.integers(5))

    with open(kept_open, "w") as stream:
        mine = one_shot(pay, path=kept_open, lock=threading.Lock())
        first = view_of(mine).problem
        for seed in range(3):
            mine.reset(seed=seed), mine.step(0), half(100 + seed)
            assert view_of(mine).problem is first
