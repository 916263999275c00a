"""A long capture says how long it will take, and one that is too long is refused at once.

The clock is one that each call of `step` moves on, so nothing here is timed.
"""

import re
import sys

import gymnasium as gym
import pytest

from exactgym import InputError, solve
from exactgym.capture.calls.driver import Driver
from exactgym.capture.search import forecast
from exactgym.core import progress
from strangers import Scripted, begin


@pytest.fixture
def clock(monkeypatch):
    """Its `now` grows by `cost(env)` for each step."""

    class Clock:
        now, cost = 0.0, staticmethod(lambda env: 0.01)

    percept = Driver._percept

    def costly(driver, *arguments):
        Clock.now += Clock.cost(driver.stack.bare) * (driver.stack.bare.has_stepped is True)
        return percept(driver, *arguments)

    monkeypatch.setattr(Driver, "_percept", costly)
    for module in (forecast, progress):
        monkeypatch.setattr(module, "monotonic", lambda: Clock.now)
    return Clock


def jumps(states):
    """Each step goes to any state, and pays its number."""

    def step(env, action):
        env.at = (env.at + int(env.np_random.integers(states))) % states
        return env.at, env.at, False

    return gym.wrappers.TimeLimit(Scripted(step, begin(at=0), actions=2, has_stepped=True), 3)


def test_a_capture_of_hours_is_refused_in_seconds_with_its_estimate(clock):
    clock.cost = staticmethod(lambda env: 0.001)
    with pytest.raises(InputError, match=r"limit of 20 minutes.*from_arrays") as refusal:
        solve(jumps(1000))
    minutes = float(re.search(r"about (\d+) minutes", str(refusal.value))[1])
    assert 0.6 < minutes * 60 / (2 * 1000**2 * 0.001) < 1.5
    assert clock.now < 15


def test_the_limit_is_a_setting(clock, monkeypatch):
    monkeypatch.setenv("EXACTGYM_CAPTURE_MINUTES", "0.2")
    with pytest.raises(InputError, match="limit of 12 seconds"):
        solve(jumps(40))
    monkeypatch.setenv("EXACTGYM_CAPTURE_MINUTES", "soon")
    with pytest.raises(InputError, match="EXACTGYM_CAPTURE_MINUTES is 'soon'"):
        solve(jumps(40))


@pytest.mark.parametrize("is_screen", [False, True])
def test_a_capture_below_the_limit_shows_its_progress(clock, capsys, monkeypatch, is_screen):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_screen)
    assert solve(jumps(60 + is_screen)).value == pytest.approx(3 * (59 + is_screen) / 2)
    said = capsys.readouterr().err
    left = [float(each) for each in re.findall(r"about ([\d.]+) seconds? left", said)]
    assert 40 < left[0] < 100  # the whole is 72
    assert left[-1] < left[0] / 2
    assert ("\r" in said, "or more\n" in said) == (is_screen, not is_screen)


def test_a_short_capture_says_nothing(clock, capsys):
    clock.cost = staticmethod(lambda env: 1e-5)
    solve(jumps(60))
    assert capsys.readouterr().err == ""


def test_one_costly_state_is_not_taken_for_all(clock):
    def step(env, action):
        env.at = int(env.np_random.integers(1, 1000)) if env.at == 0 else 1000
        return env.at, 1, env.at == 1000

    clock.cost = staticmethod(lambda env: 0.01 if vars(env).get("at") != 1000 else 1e-4)
    env = Scripted(step, begin(at=0), observations=1001, has_stepped=True)
    assert solve(env).value == pytest.approx(2)


@pytest.mark.slow
def test_random_play_shows_early_that_the_states_are_too_many(clock):
    def step(env, action):
        env.seen = (*env.seen, int(env.np_random.integers(8)))
        return 0, sum(env.seen), len(env.seen) == 12

    clock.cost = staticmethod(lambda env: 1e-4)
    with pytest.raises(InputError, match="max_states=500,000 states: by random play, at least"):
        solve(Scripted(step, begin(seen=tuple), has_stepped=True))
    assert clock.now < 10


def test_work_that_is_done_is_not_thrown_away_for_less_that_is_left(clock, monkeypatch):
    """Each state shows only the next, so the estimate grows as they are found."""

    def step(env, action):
        env.at += 1 + action
        return 0, 1, env.at >= env.length

    def corridor(length):
        return Scripted(step, begin(at=0), actions=2, has_stepped=True, length=length)

    monkeypatch.setenv("EXACTGYM_CAPTURE_MINUTES", "0.5")
    clock.cost = staticmethod(lambda env: 0.004)
    assert solve(corridor(2500)).value == pytest.approx(2500)
    clock.now = 0.0
    with pytest.raises(InputError, match="limit of 30 seconds"):
        solve(corridor(20_000))
    assert 45 < clock.now < 75


def test_the_estimate_counts_a_last_step_that_must_be_run_apart(clock, capsys):
    def step(env, action):
        env.at, env.t = (env.at + int(env.np_random.integers(60))) % 60, env.t + 1
        return env.at, env.at, env.t >= 50

    solve(Scripted(step, begin(at=0, t=0), actions=2, has_stepped=True))
    left = [float(x) for x in re.findall(r"about ([\d.]+) seconds? left", capsys.readouterr().err)]
    assert max(left) > 80  # one pass takes 72
