import json
import sys
from contextlib import ExitStack

import pytest

import exactgym
from helpers import cli, wait_until
from lab import gone, started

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
