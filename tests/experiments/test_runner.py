import json
import os
import resource
import shutil
import signal
import subprocess

import pytest

import exactgym
from exactgym.experiments.plan import library_versions
from helpers import COMMAND, cli, wait_until
from lab import GAME, gone
from surface import FIXTURES

pytestmark = pytest.mark.usefixtures("undrawn")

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


@pytest.mark.slow
def test_only_what_is_missing_is_run(lab):
    assert lab.run()[1]["trained"] == 3
    lab.write(4, '[[agents]]\nname = "q-learning"\nsteps = 500\nseeds = [7]')
    status, said, _ = lab.run()
    assert (status, said["trained"], said["reused"]) == (0, 2, 3)
    (lab.out / "runs" / said["runs"][0]["id"] / "model.npz").write_bytes(b"")
    assert lab.run()[1]["trained"] == 1
    assert lab.run()[1]["trained"] == 0


@pytest.mark.slow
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


@pytest.mark.slow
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
    (litter := lab.out / "runs" / f".unfinished-{32 * 'a'}").mkdir()
    (notes := lab.out / ".unfinished-notes").write_text("mine")
    with lab.start() as process:
        said = json.loads(process.communicate(timeout=120)[0])  # the agent's print is not in it
    assert (said["trained"], said["reused"], litter.exists()) == (2, 1, False)
    assert notes.exists()


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_module_works_in_workers_and_an_infinite_regret_is_reported(tmp_path):
    (tmp_path / "corridor_game.py").write_text(CORRIDOR)
    agents = "q-learning,corridor_game:staged"
    command = [*COMMAND, "compare", "corridor_game:Corridor", "--agents", agents, "--json"]
    done = subprocess.run(
        [*command, "--steps", "20000", "--workers", "1"], cwd=tmp_path, capture_output=True
    )
    first, *_, last = lines = done.stderr.decode().splitlines()
    assert (done.returncode, first) == (0, "Training 2 runs...")
    assert last.startswith("Training 2 runs: 100% after 0:") and 3 < len(lines) <= 11
    assert [run["value"] for run in json.loads(done.stdout)["runs"]] == [-4, "-Infinity"]
    assert exactgym.load_results(tmp_path / "runs/compare").runs["regret"][1] == float("inf")


FRAGILE = """
import pathlib

def fragile(env, tried, rate, size):
    with open(tried, "a") as file:
        print(rate, file=file)
    if rate < float(pathlib.Path(tried).with_name("least").read_text()):
        raise ValueError(f"{object()} cannot make the vector environment")
    return "random"
"""


@pytest.mark.slow
def test_an_agent_that_always_fails_is_tried_a_few_times_and_its_error_is_said_once(lab):
    (lab.folder / "agent.py").write_text(FRAGILE)
    lab.study.write_text(
        f'seeds = 2\n{GAME}[[agents]]\nname = "agent.py:fragile"\n'
        f'settings = {{ tried = "{lab.folder / "tried"}" }}\n'
        "sweep = { rate = [1, 2, 3, 4], size = [1, 2, 3] }\n"
        '[[agents]]\nname = "q-learning"\nsteps = 100'
    )
    (lab.folder / "least").write_text("9")
    status, said, err = lab.run()
    assert (lab.folder / "tried").read_text().split() == ["1", "2", "4"]
    assert (status, len(said["failed"]), said["trained"]) == (1, 24, 2)
    assert err.count("cannot make the vector") == err.count("Not tried") == 1
    assert "3 runs, such as" in err and "21 runs, such as" in err

    (lab.folder / "least").write_text("3")  # one bad corner does not stop the rest
    status, said, err = lab.run()
    assert (said["trained"], len(said["failed"]), "Not tried" in err) == (12, 12, False)
    assert err.count("cannot make the vector") == 1


@pytest.mark.slow
def test_a_damaged_list_is_rebuilt_from_the_runs(lab):
    sweep = "sweep = { epsilon = [0.1, 0.5] }"
    lab.study.write_text(f'seeds = 2\nsteps = 300\n{GAME}[[agents]]\nname = "q-learning"\n{sweep}')
    lab.run()
    columns = ["id", "agent_label", "seed", "value", "agent.epsilon"]
    before = exactgym.load_results(lab.out).runs[columns]
    (lab.out / "runs/notes").mkdir()
    for damage in ('{"format": 1, "ru', "", '{"format": 2}'):
        (lab.out / "study.json").write_text(damage)
        assert exactgym.load_results(lab.out).runs[columns].equals(before)
    assert cli("report", lab.out).status == 0
    assert "damaged or missing" in (lab.out / "report.html").read_text()
    status, said, err = lab.run()
    assert (status, said["trained"], "rebuilt" in err) == (0, 0, True)
    assert [path.read_text() for path in lab.out.glob("study.damaged-*")] == [damage]
    assert "damaged or missing" not in (lab.out / "report.html").read_text()


def test_a_rebuilt_list_pools_no_runs_that_differ(tmp_path):
    folder = shutil.copytree(FIXTURES / "study-1", tmp_path / "study")
    (folder / "study.json").unlink()
    assert exactgym.load_results(folder).runs.groupby("game_label").size().tolist() == [2, 2]
    for name, versions in (("a", {"torch": "1.0"}), ("b", {})):
        twin = shutil.copytree(min(folder.glob("runs/?????*")), folder / "runs" / name)
        record = json.loads((twin / "run.json").read_text())
        record |= {"id": name, "versions": record["versions"] | versions}
        (twin / "run.json").write_text(json.dumps(record))
        runs = exactgym.load_results(folder).runs
        assert not runs.duplicated(["game_label", "agent_label", "seed"]).any()
    assert len(runs) == 6


def test_another_tools_study_json_is_left_alone(lab):
    lab.out.mkdir()
    (lab.out / "study.json").write_text('{"patients": 40}')
    assert lab.run()[0] == 2
    assert [path.name for path in lab.out.iterdir()] == ["study.json"]


@pytest.mark.slow
def test_an_upgrade_is_announced_before_training_and_the_old_runs_still_report(lab, monkeypatch):
    lab.write(2)
    old = [run["id"] for run in lab.run()[1]["runs"]]
    now = library_versions()["torch"]
    monkeypatch.setitem(library_versions(), "torch", "99.0")
    words = f"2 finished runs will be retrained because of an upgrade: torch {now} is now 99.0."
    assert words in cli("run", lab.study, "--out", lab.out, "--dry-run").err
    assert not (lab.out / "earlier").exists()
    _, said, err = lab.run()
    assert err.index(words) < err.index("Training") and said["trained"] == 2
    earlier = err.partition("exactgym report ")[2].splitlines()[0]
    assert [run["id"] for run in cli("report", earlier, "--json").json["runs"]] == old
    assert "retrained" not in lab.run()[2]
