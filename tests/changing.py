"""Ways to change an environment that pays 1, so that it pays 2."""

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

PRIZE = 1
config = types.ModuleType("config")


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
