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
