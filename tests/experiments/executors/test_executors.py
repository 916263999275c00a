import json
import sys
from contextlib import ExitStack, contextmanager

import pytest

import exactgym
from helpers import cli, wait_until
from lab import gone, started

LEARNERS = """seeds = 2
steps = 3000
games = [{ name = "dice-race", settings = { target = 10 } }]
agents = ["ppo", "dqn", "q-learning"]
"""

# Each pause outlasts a few of a worker's heartbeats.
SLOW = """
import random, time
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


@contextmanager
def cluster(workers, tmp_path_factory):
    """Its address. Each process has a folder of its own."""
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    card = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    dask = [sys.executable, "-m", "dask"]
    with ExitStack() as stack:
        scheduler = [*dask, "scheduler", "--port", 0, "--scheduler-file", card, *loopback]
        stack.enter_context(started(scheduler, cwd=card.parent))
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        for _ in range(workers):
            home = tmp_path_factory.mktemp("worker")
            options = ["--nthreads", 1, "--no-nanny", "--local-directory", home, *loopback]
            stack.enter_context(started([*dask, "worker", address, *options], cwd=home))
        yield address


def test_a_cluster_gives_the_same_numbers_and_redoes_a_lost_workers_run(
    alone, lab, tmp_path_factory
):
    with cluster(2, tmp_path_factory) as address:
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


def test_a_workers_own_draws_are_neither_the_games_nor_the_agents(tmp_path, tmp_path_factory):
    (tmp_path / "slow.py").write_text(SLOW)
    study = tmp_path / "study.toml"
    study.write_text('seeds = 1\ngames = ["slow.py:Slow"]\nagents = ["slow.py:seeded"]\n')
    with cluster(1, tmp_path_factory) as address:
        said = cli("run", study, "--out", tmp_path / "out", "--scheduler", address, "--json")
    assert said.status == 0, said.err
