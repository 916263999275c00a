import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

import exactgym
from helpers import COMMAND, cli, wait_until
from lab import KNOBS, SEARCH, gone, started

pytestmark = pytest.mark.usefixtures("undrawn")

LEARNERS = """seeds = 2
steps = 3000
games = [{ name = "dice-race", settings = { target = 10 } }]
agents = ["ppo", "dqn", "q-learning"]
"""

# Each pause outlasts a few of a worker's heartbeats.
SLOW = """
import multiprocessing, random, time
import exactgym

class Slow(exactgym.Game):
    start = 0

    def actions(self, state):
        time.sleep(1.5)
        return [0]

    def outcomes(self, state, action):
        return [(1.0, 1, 1.0, True)]

def seeded(env, seed):
    time.sleep(1.5)
    assert random.random() == random.Random(seed).random(), "its stream was disturbed"
    return lambda observations: observations * 0

def square(x):
    return x * x

def parent(env):
    with multiprocessing.Pool(1) as pool:
        assert pool.map(square, [3]) == [9]
    return "random"
"""


def curves(folder):
    return exactgym.load_results(folder).curves.to_dict("list")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    (folder / "study.toml").write_text(LEARNERS)
    assert cli("run", folder / "study.toml", "--out", folder / "out", "--workers", 1).status == 0
    return folder


@pytest.mark.slow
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


@contextmanager
def cluster(workers, tmp_path_factory, nanny="--no-nanny"):
    """Its address, and its scheduler. Each process has a folder of its own."""
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    card = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    dask = [sys.executable, "-m", "dask"]
    with ExitStack() as stack:
        scheduler = [*dask, "scheduler", "--port", 0, "--scheduler-file", card, *loopback]
        (card.parent / "exactgym.py").write_text("raise ImportError('a scheduler lacks it')")
        process = stack.enter_context(started(scheduler, cwd=card.parent))
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        for _ in range(workers):
            home = tmp_path_factory.mktemp("worker")
            options = ["--nthreads", 1, nanny, "--local-directory", home, *loopback]
            stack.enter_context(started([*dask, "worker", address, *options], cwd=home))
        yield address, process


@pytest.mark.slow
def test_a_cluster_gives_the_same_numbers_and_redoes_a_lost_workers_run(
    alone, lab, tmp_path_factory
):
    with cluster(2, tmp_path_factory) as (address, _):
        (lab.folder / "0").write_text("wait")
        with lab.start("--scheduler", address) as process:
            worker = lab.begun(0)
            # The other worker must not need the client's files.
            for name in ("agent.py", "gambler.py"):
                (lab.folder / name).unlink()
            worker.kill()
            wait_until(lambda: gone(worker))
            (lab.folder / "0").unlink()
            said = json.loads(process.communicate(timeout=180)[0])
        assert (said["trained"], said["failed"]) == (3, [])
        assert lab.begun(0).pid != worker.pid

        far = cli("run", alone / "study.toml", "--out", lab.folder / "far", "--scheduler", address)
        assert far.status == 0
    assert curves(lab.folder / "far") == curves(alone / "out")


@pytest.mark.slow
def test_on_a_worker_an_agent_may_start_processes_and_its_draws_are_its_own(
    tmp_path, tmp_path_factory
):
    (tmp_path / "slow.py").write_text(SLOW)
    study = tmp_path / "study.toml"
    study.write_text('games = ["slow.py:Slow"]\nagents = ["slow.py:seeded", "slow.py:parent"]\n')
    with cluster(1, tmp_path_factory, "--nanny") as (address, _):
        said = cli("run", study, "--out", tmp_path / "out", "--scheduler", address, "--json")
    assert said.status == 0, said.err


@pytest.mark.slow
def test_a_lost_scheduler_gives_a_message_and_keeps_the_finished_runs(lab, tmp_path_factory):
    (lab.folder / "1").write_text("wait")
    command = [*COMMAND, "run", lab.study, "--out", lab.out, "--scheduler"]
    with (
        cluster(1, tmp_path_factory) as (address, scheduler),
        started([*command, address], stderr=subprocess.PIPE) as process,
    ):
        lab.begun(1)
        wait_until(lambda: lab.finished() == [0])
        scheduler.kill()
        said = process.communicate(timeout=100)[1]
    assert (process.returncode, "Traceback" in said) == (1, False), said
    assert f"scheduler at {address} was lost. Finished runs are safe" in said
    (lab.folder / "1").unlink()
    assert lab.run()[1]["reused"] == 1


@pytest.mark.slow
def test_a_cluster_tunes_too(tmp_path, tmp_path_factory):
    (tmp_path / "knobs.py").write_text(KNOBS)
    (tmp_path / "study.toml").write_text(SEARCH)
    with cluster(1, tmp_path_factory) as (address, _):
        far = cli(
            "tune",
            tmp_path / "study.toml",
            "--out",
            tmp_path / "far",
            "--scheduler",
            address,
            "--json",
        ).json
    near = cli(
        "tune", tmp_path / "study.toml", "--out", tmp_path / "near", "--workers", 1, "--json"
    ).json
    assert (far["trials"], far["best"]) == (near["trials"], near["best"])
    assert "pruned" in [trial["state"] for trial in far["trials"]]
