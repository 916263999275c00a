"""A study in real processes, with an agent that fails or waits when told to."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil

import exactgym
from helpers import COMMAND, ROOT, cli, wait_until

# An agent that does what a file named after its seed says, and says when it has begun.
AGENT = """
import os, pathlib, signal, time

def obedient(env, seed, orders):
    print("a word from the agent")
    order = pathlib.Path(orders, str(seed))
    pathlib.Path(orders, f"begun-{seed}").write_text(str(os.getpid()))
    while order.exists():
        if order.read_text() == "raise":
            raise ValueError("as ordered")
        if order.read_text() == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
    return lambda observations: observations * 0 + seed % 2
"""


# One decision: the regret is the chance of the wrong action, which `knob` sets and luck shifts.
KNOBS = """
import os, pathlib, time
import exactgym, numpy as np

class Choice(exactgym.Game):
    start = 0

    def __init__(self, prize=1.0):
        self.prize = prize

    def actions(self, state):
        return [0, 1]

    def outcomes(self, state, action):
        return [(1.0, 1, self.prize * action, True)]

def turned(env, steps, seed, knob=0.5, idle=1, layers=(), gate=""):
    if gate:
        with open(f"{gate}.log", "a") as log:
            print(os.getpid(), knob, file=log)
        while os.path.exists(gate) and pathlib.Path(f"{gate}.log").read_text().count("\\n") > 3:
            time.sleep(0.05)
    assert idle < 100, "too idle"
    wrong = abs(knob - 0.3) + 0.01 * (seed % 7)
    for tenth in range(1, 11):
        now = wrong + 0.01 * (10 - tenth)
        yield steps * tenth // 10, [[now, 1 - now]]

def drawn(env, knob=0.5, spare=1):
    return lambda seen: 1 * (np.random.random(len(seen)) > knob)
"""
SEARCH = """trials = 16
seeds = 3
games = ["knobs.py:Choice"]

[[agents]]
name = "knobs.py:turned"
search = { knob = { low = 0, high = 1 }, idle = { low = 1, high = 64, log = true } }
"""

GAME = '[[games]]\nname = "gambler.py:Gambler"\nsettings = { goal = 8, start = 4 }\n'


class Lab:
    def __init__(self, folder):
        self.folder, self.out, self.study = folder, folder / "out", folder / "study.toml"
        shutil.copy(ROOT / "examples/gambler.py", folder)
        (folder / "agent.py").write_text(AGENT)
        self.write(3)

    def write(self, seeds, more=""):
        agent = (
            f'[[agents]]\nname = "agent.py:obedient"\nsettings = {{ orders = "{self.folder}" }}\n'
        )
        self.study.write_text(f"seeds = {seeds}\n{GAME}{agent}{more}")

    def run(self, *more):
        said = cli("run", self.study, "--out", self.out, "--json", *(more or ("--workers", 1)))
        return said.status, json.loads(said.out or "null"), said.err

    def start(self, *more):
        return started(
            [*COMMAND, "run", self.study, "--out", self.out, "--json", *(more or ("--workers", 1))],
            stdout=subprocess.PIPE,
        )

    def begun(self, seed):
        note = self.folder / f"begun-{seed}"
        return psutil.Process(int(wait_until(lambda: note.exists() and note.read_text())))

    def finished(self):
        return sorted(exactgym.load_results(self.out).runs["seed"])


@contextmanager
def started(command, **options):
    # A shell starts background jobs deaf to Ctrl-C, and their children would inherit that.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        list(map(str, command)), start_new_session=True, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
