"""An environment is captured once, and again whenever it has changed."""

import functools
import logging
import threading
import types

import gymnasium as gym
import pytest
from changing import STALE, changes, config, rarely

from exactgym import evaluate, solve
from exactgym.capture.door import view_of
from exactgym.capture.search import real_play
from exactgym.core.progress import progress_listener
from strangers import GridWorld, Scripted, one_shot

env = None  # wrappers' `self.env` makes it seem that they use this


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

    appended.touch()  # a capture writes no log, so it would appear only later
    with open(kept_open, "w") as stream:
        mine = one_shot(pay, path=kept_open, lock=threading.Lock())
        first = view_of(mine).problem
        for seed in range(3):
            mine.reset(seed=seed), mine.step(0), half(100 + seed)
            assert view_of(mine).problem is first


def test_a_dict_that_play_fills_is_no_change_but_an_entry_set_by_hand_is(brief_play):
    def pay(env):
        return env.known.setdefault(int(env.np_random.integers(5)), 1)

    mine = one_shot(rarely(pay), known={})
    assert solve(mine).value == pytest.approx(1)
    mine.known |= {0: 1, 3: 1}
    assert not captures(mine)
    mine.known[3] = 6
    assert solve(mine).value == pytest.approx(2)


def test_a_rare_effect_of_the_registry_or_of_a_loggers_level_is_noticed(monkeypatch):
    def pay(env):
        return env.np_random.random() < 1e-6 and gym.spec("Prize-v0").kwargs["x"] * env.log.level

    mine = one_shot(pay, log=logging.Logger("prize"))
    for x, level in [(1, 10), (2, 10), (2, 20)]:
        spec = gym.envs.registration.EnvSpec("Prize-v0", "a:b", kwargs={"x": x})
        monkeypatch.setitem(gym.registry, spec.id, spec)
        mine.log.setLevel(level)
        assert solve(mine).value == pytest.approx(1e-6 * x * level)
