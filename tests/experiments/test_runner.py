import json
import os
import resource
import shutil
import signal
import subprocess

import pytest

import exactgym
from helpers import COMMAND, wait_until
from lab import gone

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
