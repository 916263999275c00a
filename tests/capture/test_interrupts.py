"""Whatever stops a capture, the environment and all that the process shares are put back."""

import builtins
import copy
import gc
import io
import os
import random
import signal
import sys
from collections import Counter
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest

from exactgym import InputError
from exactgym.capture.cache import inspection, memo
from exactgym.capture.door import view_of
from exactgym.capture.search import real_play

CALLS = []


class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(1)
    episodes = 0

    def __init__(self, trouble=lambda: None):
        self.trouble, self.visits, self.total, self.at = trouble, np.zeros(3), 0.0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Walk.episodes += 1
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += 1 + random.randrange(2) * (self.at == 0)
        self.last = reward = int(np.random.randint(2))  # noqa: NPY002
        self.total += reward
        self.visits[self.at] += 1
        CALLS.append(action)
        self.trouble()
        return self.at, reward, self.at == 2, False, {"total": float(self.total)}


def everything(env):
    shared = Walk, type(env), builtins, io, os, type(os.environ), random, random.Random, np.random
    fields = [dict(vars(each)) for each in (*shared, gym.utils.seeding, env, env.unwrapped)]
    ids = [{k: id(v) for k, v in each.items() if k != "__slotnames__"} for each in fields]
    torch = sys.modules.get("torch")
    return {
        "fields": ids,
        "globals": {*globals()} - {"__warningregistry__"},
        "data": (env.unwrapped.visits.tolist(), CALLS[:]),
        "process": (sys.stdout, sys.meta_path[:], gc.get_threshold()),
        "random": random.getstate(),
        "np.random": repr(np.random.get_state()),  # noqa: NPY002
        "its own": copy.deepcopy(env.np_random.bit_generator.state),
        "torch": torch and torch.get_rng_state().tolist(),
    }, fields  # those keep the ids taken


def played(trouble=lambda: None):
    env = gym.wrappers.RecordEpisodeStatistics(Walk(trouble))
    env.reset(seed=0)
    return env


@pytest.fixture(autouse=True)
def _ctrl_c_is_heard():
    """A process that a shell starts in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(autouse=True)
def brief_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 4)
    monkeypatch.setattr(inspection, "STEPS", 2)


def assert_put_back(env, run, error, where=None):
    memo._entries.clear()
    before, _ = everything(env)
    with pytest.raises(error) as caught:
        run()
    assert everything(env)[0] == before, where  # a notebook keeps the traceback alive
    env.unwrapped.visits[0] += 1
    before, _ = everything(env)
    del caught
    gc.collect(1)
    assert everything(env)[0] == before, where  # and nothing is put back when it lets go


@contextmanager
def last_of(calls):
    """Yield a function that is true from this call on. A capture cannot put its count back."""
    reading, writing = os.pipe()
    os.write(writing, bytes(calls - 1))
    os.close(writing)
    yield lambda: not os.read(reading, 1)
    os.close(reading)


@pytest.mark.parametrize("calls", [1, 2, 9, 30])
@pytest.mark.parametrize("is_signal", [False, True])
def test_a_step_that_raises_or_a_real_ctrl_c(calls, is_signal):
    def trouble():
        if is_last():
            signal.raise_signal(signal.SIGINT) if is_signal else 1 / 0

    with last_of(calls) as is_last:
        env = played(trouble)
        assert_put_back(env, lambda: view_of(env), KeyboardInterrupt if is_signal else InputError)


@pytest.mark.slow
@pytest.mark.parametrize("calls", [3, 40])
def test_torch_is_put_back_too(calls):
    import torch

    def draw():
        torch.randint(2, ())
        if is_last():
            signal.raise_signal(signal.SIGINT)

    with last_of(calls) as is_last:
        env, before = played(draw), dict(vars(torch))
        assert_put_back(env, lambda: view_of(env), KeyboardInterrupt)
    assert all(vars(torch)[name] is value for name, value in before.items())


def places(env):
    """Return the first and last time that a capture is at each place where a signal can land."""
    counts = Counter()
    view_of(played())
    memo._entries.clear()
    sys.setprofile(lambda frame, event, _: counts.update([place_of(frame, event)]))
    try:
        view_of(env)
    finally:
        sys.setprofile(None)
    files = "undo hooks backup sandbox field_roles sources external randomness contextlib finding"
    return [
        (place, time)
        for place, count in counts.items()
        if place[2] in ("call", "c_return")
        if os.path.basename(place[0].co_filename).removesuffix(".py") in files.split()
        for time in sorted({1, (count + 1) // 2, count})
    ]


def place_of(frame, event):
    return frame.f_code, frame.f_lineno, event


def interrupted(env, place, time, again):
    """Capture with Ctrl-C at a place, and once more after `again` further calls."""
    left = [time, again]

    def second(*_):
        left[1] -= 1
        if left[1] == 0:
            raise KeyboardInterrupt

    def first(frame, event, _):
        if frame.f_code is place[0] and place_of(frame, event) == place:
            left[0] -= 1
            if left[0] == 0:
                sys.settrace(second if again else None)
                raise KeyboardInterrupt

    sys.setprofile(first)
    try:
        view_of(env)
    finally:
        left[1] = 0
        sys.setprofile(None)
        sys.settrace(None)
    raise KeyboardInterrupt  # the place was not met, as where a cache was cold before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_ctrl_c_anywhere_and_again_while_things_are_put_back(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", id)  # Python ignores Ctrl-C in a finaliser
    env, rng = played(), random.Random(0)
    every = places(env)
    assert len(every) > 500
    for place, time in rng.sample(every, 50):
        again = rng.choice([0, rng.randrange(1, 10), rng.randrange(1, 300)])
        run = lambda: interrupted(env, place, time, again)  # noqa: B023, E731
        assert_put_back(env, run, KeyboardInterrupt, (place, time, again))
