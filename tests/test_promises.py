"""What the manual shows keeps working, and what was stored keeps opening.

`fixtures/release-1` holds the values and seeded episodes of the `-v0` ids. The stored runs and
studies beside it were written in the format, or by the version, that their names give. None of them
is ever regenerated.
"""

import json
import re
import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import exactgym
import surface
from exactgym.experiments.store.results import read_results
from exactgym.experiments.store.written import OwnFiles
from helpers import ROOT, cli
from surface import FIXTURES


def released(name):
    return json.loads((FIXTURES / "release-1" / name).read_text())


RACE = "dice-race --set target=5"
COMMANDS = {  # by the words in the manual's table
    "list": "list",
    "solve GAME": f"solve {RACE}",
    "evaluate GAME POLICY": f"evaluate {RACE} safe",
    "evaluate GAME POLICY --episodes N": f"evaluate {RACE} safe --episodes 10",
    "advise GAME": f"advise {RACE}",
    "play GAME": f"play {RACE}",
    "distill GAME [POLICY]": f"distill {RACE}",
    "tournament GAME POLICY...": f"tournament {RACE} safe risky",
    "train GAME --agent A --out DIR": f"train {RACE} --agent q-learning --steps 100 --out run",
}


@pytest.mark.parametrize("usage", COMMANDS)
def test_a_command_gives_the_json_keys_that_the_manual_lists(usage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/reference/command-line.md").read_text().splitlines()
    (row,) = (line for line in manual if line.startswith(f"| `{usage}` |"))
    keys = set(re.findall(r"`(\w+)`", row.split(" | ")[-1]))
    assert keys and keys <= cli(*COMMANDS[usage].split(), "--json", typed="0\n" * 50).json.keys()


def test_a_stored_spec_makes_the_same_environments():
    spec = EnvSpec.from_json((FIXTURES / "release-1/env-spec.json").read_text())
    played = {
        "single": surface.play_single(gym.make(spec)),
        "native": surface.play_native(gym.make_vec(spec, 3)),
    }
    assert played == released("episodes.json")["env-spec"]
    assert exactgym.solve(gym.make(spec)).value == pytest.approx(
        released("values.json")["env-spec"]["optimal"], abs=1e-12
    )


@pytest.mark.parametrize("name", [name for name in released("values.json") if name != "env-spec"])
def test_values_and_seeded_episodes_are_the_released_ones(name):
    assert surface.values(name) == pytest.approx(released("values.json")[name], abs=1e-10)
    assert surface.seeded_episodes(name) == released("episodes.json")[name]


@pytest.mark.parametrize(
    "name", ["run-1-ppo", "run-1-q-learning", "run-2-frozen-lake", "run-3-careless"]
)
def test_a_stored_run_opens_with_its_value(name):
    record = json.loads((FIXTURES / name / "run.json").read_text())
    said = cli("evaluate", record["game"], FIXTURES / name, "--json").json
    assert [said["value"], said["optimal"]] == pytest.approx(
        [record["value"], record["optimal"]], abs=1e-10
    )


@pytest.mark.slow
def test_a_stored_study_opens_whole(tmp_path):
    folder = shutil.copytree(FIXTURES / "study-1", tmp_path / "study")
    said = cli("report", folder, "--json").json
    assert (len(said["runs"]), said["failed"]) == (4, [])
    assert len(exactgym.load_results(folder).curves) == sum(
        len(json.loads(p.read_text())["curve"]) for p in folder.glob("runs/*/run.json")
    )
    again = cli("run", FIXTURES / "study-1.toml", "--dry-run", "--json").json["runs"]
    assert [(r["game_label"], r["agent_label"], r["seed"]) for r in again] == [
        (r["game_label"], r["agent_label"], r["seed"]) for r in said["runs"]
    ]


@pytest.mark.slow
def test_a_stored_search_and_its_sweep_open_whole(tmp_path):
    folder = shutil.copytree(FIXTURES / "study-2", tmp_path / "study")
    said = cli("report", folder, "--json").json
    assert [run["game.target"] for run in said["runs"]] == [5, 5, 6, 6]
    assert all(run["cumulative_regret"] > 0 for run in said["runs"])
    assert [len(search.trials) for search in read_results(folder).searches] == [6, 6]
    assert list(folder.glob("figures/*sweep*.pdf"))
    again = cli("run", folder / "best.toml", "--dry-run", "--json").json["runs"]
    assert [run["agent_settings"]["memory"] for run in again] == [
        run["agent.memory"] for run in said["runs"]
    ]


def test_a_stored_estimate_opens_with_its_intervals_metrics_and_weights():
    folder = FIXTURES / "run-4-estimated"
    (stored,), curves = read_results(folder).runs, exactgym.load_results(folder).curves
    assert set(stored.run.intervals) == {"value", "greedy_value", "sampled_value", "untrained"}
    assert curves["loss"].tolist()[1] == 0.5 and (curves["value_low"] < curves["value_high"]).all()
    with np.load(folder / "weights.npz", allow_pickle=False) as weights:
        assert sorted(weights) == ["net.bias", "net.weight"]


def test_a_stored_study_with_checksums_opens_and_its_report_is_still_ours(tmp_path):
    folder = shutil.copytree(FIXTURES / "study-3", tmp_path / "study")
    study = read_results(folder)
    assert (study.note, study.failed, len(study.searches)) == ("", [], 1)
    assert [list(each.run.imports) for each in study.runs] == [["dice.py"], []]
    assert not any(each.run.old_defaults for each in study.runs)
    assert OwnFiles(folder, "report").add("table.md", "new") == "table.md"
