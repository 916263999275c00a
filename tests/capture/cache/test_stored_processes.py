"""Real processes share captures: with other hashes, at the same time, and when they are killed."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from helpers import wait_until

pytestmark = pytest.mark.slow

SCRIPT = """
import os, sys, time
import gymnasium as gym
import exactgym
from exactgym.capture.search import api, real_play
import prizes, rules

class Doors(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    names = {"red", "green", "blue"}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.began = time.time()
        return 0, {}

    def step(self, action):
        is_lucky = "red" in self.names and self.np_random.random() < 1e-6
        return 0, is_lucky and 1e6 * prizes.pay() * rules.SCALE, True, False, {}

def find_table(*args, find=api.find_table):
    print("searched", flush=True)
    if "stall" in sys.argv:
        input()
    return find(*args)

api.find_table, api.WORTH_STORING, real_play.STEPS = find_table, 0, 50
if "die" in sys.argv:
    os.replace = os.rename = lambda *_: os.kill(os.getpid(), 9)
print(round(exactgym.solve(Doors()).value))
"""


@pytest.fixture
def project(tmp_path, capture_folder, monkeypatch):
    """A script, a module of the user's own, and an installed package."""
    (site := tmp_path / "site-packages" / "prizes-1.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Name: prizes\nVersion: 1\n")
    (site.parent / "prizes.py").write_text("def pay(): return 1\n")
    (tmp_path / "rules.py").write_text("SCALE = 1\n")
    (tmp_path / "main.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site.parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("EXACTGYM_COMPILE", "never")
    return tmp_path


def start(*args, hashes=1):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = os.environ | {"PYTHONHASHSEED": str(hashes)}
    return subprocess.Popen([sys.executable, "main.py", *args], env=variables, **pipes)


def said(process):
    with process:
        return process.communicate("\n")[0].split()


def test_only_an_unchanged_script_with_unchanged_modules_is_a_hit(project):
    assert said(start()) == ["searched", "1"]
    assert said(start(hashes=2)) == ["1"]
    for path, old, new, value in [
        ("rules.py", "1", "2", "2"),
        ("site-packages/prizes-1.dist-info/METADATA", "1", "2", "2"),
        ("main.py", "import gymnasium", "# A comment.\nimport gymnasium", "2"),
    ]:
        (project / path).write_text((project / path).read_text().replace(old, new))
        assert said(start()) == ["searched", value]


def test_workers_wait_for_the_first_and_not_for_one_that_was_killed(project, capture_folder):
    with start("die") as killed:
        assert killed.wait() == -signal.SIGKILL
    assert [path.suffix for path in capture_folder.glob("*.[tc]*")] == [".tmp"]
    first = start("stall")
    assert first.stdout.readline() == "searched\n"
    second = start(hashes=2)
    wait_until(lambda: is_waiting(second))
    assert (said(first), said(second)) == (["1"], ["1"])


def is_waiting(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING
