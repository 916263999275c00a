"""What was released keeps working, and what was stored keeps opening.

`fixtures/public.txt` and `fixtures/release-1` were recorded from the first release, and the stored
runs and studies beside them were written in the format that their names give. None of them is
ever regenerated.
"""

import hashlib
import inspect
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
from helpers import cli
from surface import FIXTURES


def released(name):
    return json.loads((FIXTURES / "release-1" / name).read_text())


def test_the_record_of_the_release_never_changes():
    files = [FIXTURES / "public.txt", *sorted(FIXTURES.glob("release-1/*"))]
    digest = hashlib.sha256("".join(file.read_text() for file in files).encode())
    assert digest.hexdigest()[:16] == "7fd4b0e410403469"


def parsed(signature):
    scope = {}
    exec(f"def function{signature}: ...", scope)
    return inspect.signature(scope["function"])


def allows_every_call(new, old):
    """Whether each call that the signature `old` took means the same under `new`."""
    new, old = parsed(new).parameters, parsed(old).parameters
    for position, (name, was) in enumerate(old.items()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            kept = any(now.kind is was.kind for now in new.values())
        elif (now := new.get(name)) is None:
            kept = False
        else:
            in_place = now.kind is was.kind and list(new).index(name) == position
            by_name = now.kind in (now.KEYWORD_ONLY, now.POSITIONAL_OR_KEYWORD)
            passed_alike = by_name if was.kind is was.KEYWORD_ONLY else in_place
            kept = passed_alike and was.default in (was.empty, now.default)
        if not kept:
            return False
    added = [now for name, now in new.items() if name not in old]
    return all(
        now.default is not now.empty or now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        for now in added
    )


@pytest.mark.parametrize(
    ("new", "allowed"),
    [
        ("(a, b=1, *, c=2, **rest)", True),
        ("(a=0, b=1, d=3, *, e=4, c=2, **more)", True),
        ("(a, b=1, c=2, **rest)", True),
        ("(x, b=1, *, c=2, **rest)", False),
        ("(a, d=3, b=1, *, c=2, **rest)", False),
        ("(a, b=5, *, c=2, **rest)", False),
        ("(a, b, *, c=2, **rest)", False),
        ("(a, *, b=1, c=2, **rest)", False),
        ("(a, /, b=1, *, c=2, **rest)", False),
        ("(a, b=1, *, c=2, d, **rest)", False),
        ("(a, b=1, *, c=2)", False),
    ],
)
def test_the_check_on_signatures_tells_an_addition_from_a_break(new, allowed):
    assert allows_every_call(new, "(a, b=1, *, c=2, **rest)") is allowed


def signatures(lines):
    """By name. A line that is no function stands for itself."""
    calls = (re.fullmatch(r"([\w.]+)(\(.*\))|(.*)", line) for line in lines)
    return {call[1] or call[3]: call[2] or "" for call in calls}


def broken(new, old):
    return [
        name
        for name, was in old.items()
        if name not in new or (was and not (new[name] and allows_every_call(new[name], was)))
    ]


def test_every_call_that_the_release_allowed_is_still_allowed():
    old = signatures((FIXTURES / "public.txt").read_text().splitlines())
    assert broken(signatures(surface.public_lines()), old) == []


@pytest.mark.parametrize("module", released("exports.json"))
def test_every_package_still_exports_what_it_did(module):
    assert broken(surface.exported(module), released("exports.json")[module]) == []


# Those of `answers` are checked in test_docs.py, which runs it anyway.
@pytest.mark.parametrize("command", [c for c in released("json-keys.json") if "answers" not in c])
def test_every_command_still_gives_its_json_keys(command, tmp_path):
    if command.startswith("report"):  # with a run missing, for the keys of a failure
        shutil.copytree(FIXTURES / "study-1", tmp_path, dirs_exist_ok=True)
        shutil.rmtree(min((tmp_path / "runs").iterdir()))
    now = surface.json_keys(command, tmp_path)
    assert [key for key in released("json-keys.json")[command] if key not in now] == []


@pytest.mark.parametrize("folder", released("result-columns.json"))
def test_the_results_keep_their_columns_in_order(folder):
    now = surface.result_columns(FIXTURES / folder)
    for table, columns in released("result-columns.json")[folder].items():
        assert [name for name in now[table] if name in columns] == columns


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
