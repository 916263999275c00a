"""Whatever an environment does to files, they end up as if it had never been captured."""

import bz2
import gzip
import logging
import lzma
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from os import remove
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from walks import Walk, play

from exactgym import InputError, estimate, solve


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in a folder of results, and check that no original is left on a shelf."""
    (tmp_path / "work" / "frames").mkdir(parents=True)
    (tmp_path / "temp").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    for name in ("last", "last.npy", "frames/1", "ep1", "ep2"):
        Path(name).write_text(f"my {name}")
    Path("link").symlink_to("last")
    yield
    assert not [*tmp_path.rglob("exactgym-originals-*")]


def files():
    return {
        str(path): path.is_dir()
        or (path.read_bytes(), path.lstat().st_ino, path.stat().st_mtime_ns)
        for path in Path().rglob("*")
    }


def at_the_end(do):
    class Saves(Walk):
        def keep(self, reward, done):
            if done:
                do(self)

    return Saves()


def append(name):
    with open(name, "a") as file:
        file.write("row")
        file.flush()
        os.fsync(file.fileno())


CHANGES = {
    "rewrites": lambda _: Path("last").write_text("junk"),
    "through a link": lambda _: Path("link").write_text("junk"),
    "asks first": lambda _: os.path.exists("last") and Path("last").write_text("junk"),
    "makes": lambda _: Path("new").write_text("junk"),
    "touches": lambda _: Path("last").touch(),
    "removes": lambda _: Path("last").unlink(missing_ok=True),
    "an imported name": lambda _: os.path.exists("last") and remove("last"),
    "replaces": lambda _: (Path("draft").write_text("junk"), os.replace("draft", "last")),
    "archives its log": lambda _: (append("ep1"), shutil.move("ep1", "ep2")),
    "starts a log": lambda _: (os.makedirs("a/b", exist_ok=True), append("a/b/log")),
    "copies": lambda _: shutil.copy("ep1", "frames/1"),
    "empties a folder": lambda _: (shutil.rmtree("frames"), os.mkdir("frames")),
    "moves a folder": lambda _: os.path.isdir("frames") and os.rename("frames", "old"),
    "save": lambda env: np.save("last", env.x),
    "savetxt": lambda env: np.savetxt("last", [env.x]),
    "torch": lambda env: torch.save(env.x, "last"),
    "bz2": lambda _: bz2.open("last", "wb").close(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_files_are_put_back(change):
    before, env = files(), at_the_end(change)
    assert solve(env).value == pytest.approx(-6)
    estimate(env, lambda _: 0, episodes=5)
    assert files() == before


def test_so_are_those_of_an_environment_that_is_refused():
    def keep_two(env):
        env.episodes += 1
        Path(f"ep{env.episodes}").write_text("junk")
        Path(f"ep{env.episodes - 2}").unlink(missing_ok=True)

    before, env = files(), at_the_end(keep_two)
    env.episodes = 0
    with pytest.raises(InputError, match="remembers"):
        solve(env)
    assert files() == before


def test_and_after_ctrl_c():
    def stop(_):
        shutil.rmtree("frames")
        raise KeyboardInterrupt

    before = files()
    with pytest.raises(KeyboardInterrupt):
        solve(at_the_end(stop))
    assert files() == before


def test_an_original_stays_on_its_own_disk(monkeypatch, tmp_path):
    def rename(source, target):
        if not all(Path(each).is_relative_to(tmp_path / "work") for each in (source, target)):
            raise OSError(18, "Invalid cross-device link")
        return real(source, target)

    real, before = Path.rename, files()
    monkeypatch.setattr(Path, "rename", rename)
    assert solve(at_the_end(CHANGES["rewrites"])).value == pytest.approx(-6)
    assert files() == before


def test_a_log_that_it_rotates_stays_the_one_that_it_holds():
    class Rotates(Walk):
        def start(self):
            self.file.close()
            os.replace("last", "ep1")
            self.file = open("last", "w")  # noqa: SIM115

    env = Rotates()
    with open("last", "w") as env.file:
        env.file.write("before, ")
        assert solve(env).value == pytest.approx(-6)
        env.file.write("after")
    assert (Path("last").read_text(), Path("ep1").read_text()) == ("before, after", "my ep1")


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
@pytest.mark.parametrize(("mode", "row"), [("b", b"row"), ("t", "row")])
def test_a_compressed_log_stays_whole(library, mode, row):
    env = at_the_end(lambda env: env.file.write(row))
    with library.open("log", "w" + mode) as env.file:
        assert solve(play(env, 2)).value == pytest.approx(-6)
        play(env, 1)
    with library.open("log", "r" + mode) as file:
        assert file.read() == row * 3


def test_a_pickler_and_a_truncation_leave_a_log_alone():
    env = at_the_end(lambda env: (env.file.seek(0), env.file.truncate(), env.pickler.dump(env.x)))
    with open("last", "ab") as env.file:
        env.pickler = pickle.Pickler(env.file)
        assert solve(env).value == pytest.approx(-6)
    assert Path("last").read_text() == "my last"


@pytest.mark.parametrize("played", [0, 1])
def test_a_logger_keeps_the_handlers_that_it_had(played):
    logger = logging.getLogger(f"episodes {played}")

    class Logs(Walk):
        def start(self):
            for handler in logger.handlers[:]:
                handler.close()
                logger.removeHandler(handler)
            logger.addHandler(logging.FileHandler("log", "w"))

    env = play(Logs(), played)
    before = logger.handlers[:]
    assert solve(env).value == pytest.approx(-6)
    assert logger.handlers == before
    for handler in before:
        logger.warning("after")
        handler.close()
        assert Path("log").read_text() == "after\n"


def test_a_module_that_it_imports_on_the_way_writes_afterwards(monkeypatch, tmp_path):
    (tmp_path / "late_log.py").write_text(
        "from io import open\ndef add():\n    with open('log', 'a') as file: file.write('row')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    env = at_the_end(lambda _: __import__("late_log").add())
    assert solve(env).value == pytest.approx(-6)
    assert not Path("log").exists()
    play(env, 1)
    assert Path("log").read_text() == "row"


def test_a_marker_made_by_appending_is_state():
    class Key(Walk):
        def start(self):
            Path("key").unlink(missing_ok=True)

        def pay(self):
            if self.np_random.random() < 0.25:
                append("key")
            return -1.0 + os.path.exists("key")

    with pytest.raises(InputError, match="does not play as it was captured"):
        solve(Key())


def test_a_level_that_is_drawn_once_and_saved_must_be_there_first():
    class Level(Walk):
        def start(self):
            if not os.path.exists("level"):
                Path("level").write_text(str(-1 - int(self.np_random.random() < 0.01)))
            self.cost = float(Path("level").read_text())

        def pay(self):
            return self.cost

    with pytest.raises(InputError, match="level, which an earlier call with random draws wrote"):
        solve(Level())
    env = play(Level(), 1)
    assert solve(env).value == pytest.approx(6 * env.cost)


def test_one_that_is_worked_out_need_not():
    class Level(Walk):
        def pay(self):
            return float(Path("level").read_text())

        def start(self):
            if not os.path.exists("level"):
                Path("level").write_text("-2")

    assert solve(Level()).value == pytest.approx(-12)


@pytest.mark.slow
def test_environments_in_other_processes_leave_them_too():
    def make():
        return at_the_end(lambda _: (Path("last").write_text("junk"), append("ep1")))

    before = files()
    with closing(gym.vector.AsyncVectorEnv([make, make], context="fork")) as vector:
        assert solve(vector).value == pytest.approx(-6)
    assert files() == before


def test_a_plot_that_a_replay_breaks_off_is_closed():
    def plot(env):
        env.episodes += 1
        if env.episodes % 10_000 == 0:
            plt.figure()
            plt.plot([0, int(np.sqrt(env.total))])
            plt.close()
        env.total = env.x

    mine, env = plt.figure(), at_the_end(plot)
    env.episodes = env.total = 0
    before = plt.get_fignums()
    assert solve(env).value == pytest.approx(-6)
    assert (plt.get_fignums(), plt.gcf()) == (before, mine)
    plt.close(mine)


SCRIPT = """
import os, sys, pathlib, exactgym, walks
def pay(env):
    pathlib.Path("last").write_text(sys.argv[1])
    if int(sys.argv[1]) > 0:
        os.kill(os.getpid(), int(sys.argv[1]))
    return float(pathlib.Path("last").read_text())
print(flush=True), input()
print(exactgym.solve(type("Scratch" + sys.argv[1], (walks.Walk,), {"pay": pay})()).value)
"""


def run_at_once(*numbers):
    """Solve, in a process each, a walk that is paid this number, or that gets this signal."""
    tests = os.path.dirname(sys.modules["walks"].__file__)
    variables = os.environ | {"PYTHONPATH": tests, "TMPDIR": tempfile.gettempdir()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    commands = [[sys.executable, "-c", SCRIPT, str(int(each))] for each in numbers]
    processes = [subprocess.Popen(each, env=variables, **pipes) for each in commands]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    return [float(each.communicate()[0] or each.returncode) for each in processes]


@pytest.mark.slow
def test_processes_take_turns():
    before = files()
    assert run_at_once(-1, -2) == pytest.approx([-6, -12])
    assert files() == before


@pytest.mark.slow
def test_a_process_that_is_told_to_end_puts_them_back_first():
    before = files()
    assert run_at_once(signal.SIGTERM) == [-signal.SIGTERM]
    assert files() == before


@pytest.mark.slow
def test_one_that_is_killed_leaves_the_original_under_its_path():
    assert run_at_once(signal.SIGKILL) == [-signal.SIGKILL]
    (shelf,) = Path(tempfile.gettempdir()).glob("exactgym-originals-*")
    assert Path(f"{shelf}{Path.cwd()}/last").read_text() == "my last"
    shutil.rmtree(shelf)
