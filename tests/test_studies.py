"""Real processes, really interrupted."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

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


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_only_what_is_missing_is_run(lab):
    assert lab.run()[1]["trained"] == 3
    lab.write(4, '[[agents]]\nname = "q-learning"\nsteps = 500\nseeds = [7]')
    status, said, _ = lab.run()
    assert (status, said["trained"], said["reused"]) == (0, 2, 3)
    (lab.out / "runs" / said["runs"][0]["id"] / "model.npz").write_bytes(b"")
    assert lab.run()[1]["trained"] == 1
    assert lab.run()[1]["trained"] == 0


def test_failures_and_crashes_are_listed_and_retried(lab):
    (lab.folder / "0").write_text("raise")
    (lab.folder / "1").write_text("crash")
    status, said, err = lab.run()
    assert (status, [run["seed"] for run in said["runs"]]) == (1, [2])
    assert (
        "ValueError: as ordered" in said["failed"][0]["error"]
        and "crashed" in said["failed"][1]["error"]
    )
    assert "as ordered" in err and "as ordered" in (lab.out / "report.html").read_text()
    (lab.folder / "0").unlink(), (lab.folder / "1").unlink()
    status, said, _ = lab.run()
    assert (status, said["trained"], said["failed"]) == (0, 2, [])


@pytest.mark.parametrize("how", ["ctrl-c", "kill -9"])
def test_an_interrupted_study_keeps_its_runs_and_leaves_no_worker(lab, how):
    (lab.folder / "1").write_text("wait")
    with lab.start() as process:
        worker = lab.begun(1)
        wait_until(lambda: lab.finished() == [0])
        status, _, err = lab.run()
        assert (status, "Another process" in err) == (2, True)
        os.killpg(process.pid, signal.SIGINT) if how == "ctrl-c" else process.kill()
        assert process.wait(60) == (130 if how == "ctrl-c" else -9)
        wait_until(lambda: gone(worker), 20)
    (lab.folder / "1").unlink()
    (litter := lab.out / "runs/.unfinished-left").mkdir()
    with lab.start() as process:
        said = json.loads(process.communicate(timeout=120)[0])  # the agent's print is not in it
    assert (said["trained"], said["reused"], litter.exists()) == (2, 1, False)


def test_a_full_disk_leaves_no_half_written_run(lab):
    lab.write(12)
    lab.out.mkdir()
    mounted = (
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", lab.out], capture_output=True
        ).returncode
        == 0
    )

    def limit():  # where nothing can be mounted, a limit on a file's size makes writes fail alike
        if not mounted:
            lab.write(2)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    try:
        done = subprocess.run(
            [*COMMAND, "run", lab.study, "--out", lab.out, "--workers", "1"],
            capture_output=True,
            text=True,
            preexec_fn=limit,
        )
        whole = lab.finished()
        assert (done.returncode, "Traceback" in done.stderr, "Error: " in done.stderr) == (
            1,
            False,
            True,
        )
        assert len(list(lab.out.glob("runs/*"))) == len(whole) < 12
        assert whole or not mounted
        lab.out = shutil.copytree(lab.out, lab.folder / "roomier")
    finally:
        if mounted:
            subprocess.run(["umount", lab.folder / "out"], check=True)
    status, said, _ = lab.run()
    assert (status, said["reused"]) == (0, len(whole))


def test_a_folder_of_other_things_is_not_written_over(lab):
    lab.out.mkdir()
    (lab.out / "report.html").write_text("mine")
    assert lab.run()[0] == 2
    assert (lab.out / "report.html").read_text() == "mine"


LEARNERS = """seeds = 2
steps = 3000
games = [{ name = "dice-race", settings = { target = 10 } }]
agents = ["ppo", "dqn", "q-learning"]
"""


def curves(folder):
    return exactgym.load_results(folder).curves.to_dict("list")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    (folder / "study.toml").write_text(LEARNERS)
    assert cli("run", folder / "study.toml", "--out", folder / "out", "--workers", 1).status == 0
    return folder


def test_the_numbers_do_not_depend_on_the_workers_or_the_command(alone, tmp_path):
    args = [
        "compare",
        "dice-race",
        "--set",
        "target=10",
        "--agents",
        "ppo,dqn,q-learning",
        "--steps",
        3000,
        "--seeds",
        2,
        "--out",
        tmp_path / "c",
        "--workers",
        2,
        "--json",
    ]
    runs = cli(*args).json["runs"]
    assert curves(tmp_path / "c") == curves(alone / "out")
    assert cli(*args).json["trained"] == 0
    assert [(run["game"], run["agent"], run["seed"]) for run in runs[:2]] == [
        ("dice-race", "ppo", 0),
        ("dice-race", "ppo", 1),
    ]
    single = cli(
        "train",
        "dice-race",
        "--set",
        "target=10",
        "--agent",
        "dqn",
        "--seed",
        1,
        "--steps",
        3000,
        "--out",
        tmp_path / "t",
        "--json",
    ).json
    assert (single["id"], single["value"]) == (runs[3]["id"], runs[3]["value"])


def test_a_cluster_gives_the_same_numbers_and_redoes_a_lost_workers_run(
    alone, lab, tmp_path_factory
):
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    card, dask = lab.folder / "scheduler.json", [sys.executable, "-m", "dask"]
    with ExitStack() as stack:
        stack.enter_context(
            started(
                [*dask, "scheduler", "--port", 0, "--scheduler-file", card, *loopback],
                cwd=lab.folder,
            )
        )
        address = json.loads(
            wait_until(
                lambda: (
                    card.exists() and card.read_text().rstrip().endswith("}") and card.read_text()
                )
            )
        )["address"]
        assert address.startswith("tcp://127.0.0.1:")
        for _ in range(2):
            home = tmp_path_factory.mktemp("worker")
            stack.enter_context(
                started(
                    [
                        *dask,
                        "worker",
                        address,
                        "--nthreads",
                        1,
                        "--no-nanny",
                        "--local-directory",
                        home,
                        *loopback,
                    ],
                    cwd=home,
                )
            )

        (lab.folder / "0").write_text("wait")
        with lab.start("--scheduler", address) as process:
            worker = lab.begun(0)
            for name in (
                "agent.py",
                "gambler.py",
            ):  # the other worker must not need the client's files
                (lab.folder / name).unlink()
            worker.kill()
            wait_until(lambda: gone(worker))
            (lab.folder / "0").unlink()
            said = json.loads(process.communicate(timeout=180)[0])
        assert (said["trained"], said["failed"]) == (3, [])
        assert lab.begun(0).pid != worker.pid

        assert (
            cli(
                "run", alone / "study.toml", "--out", lab.folder / "far", "--scheduler", address
            ).status
            == 0
        )
    assert curves(lab.folder / "far") == curves(alone / "out")


CORRIDOR = """
import exactgym

class Corridor(exactgym.Game):
    start = 0

    def actions(self, place):
        return ["back", "on"]

    def outcomes(self, place, move):
        after = max(place + (1 if move == "on" else -1), 0)
        yield 1, after, -1, after == 4

def staged(env, steps):
    yield 0, lambda observations: observations * 0
    yield steps, lambda observations: observations * 0
"""


def test_a_module_works_in_workers_and_an_infinite_regret_is_reported(tmp_path):
    (tmp_path / "corridor_game.py").write_text(CORRIDOR)
    agents = "q-learning,corridor_game:staged"
    command = [*COMMAND, "compare", "corridor_game:Corridor", "--agents", agents, "--json"]
    done = subprocess.run(
        [*command, "--steps", "20000", "--workers", "1"], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr.decode()) == (0, "Training 2 runs...\n")
    assert [run["value"] for run in json.loads(done.stdout)["runs"]] == [-4, "-Infinity"]
    assert exactgym.load_results(tmp_path / "runs/compare").runs["regret"][1] == float("inf")
