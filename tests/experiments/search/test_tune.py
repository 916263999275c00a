"""`exactgym tune`, on an agent whose regret is a known function of its settings and its seed."""

import json
import resource
import shutil
import signal
import subprocess
import tomllib

import optuna
import pytest

import exactgym
from exactgym.experiments.search.space import Choices, Range
from helpers import COMMAND, cli, wait_until
from lab import KNOBS, SEARCH, started

pytestmark = pytest.mark.usefixtures("undrawn")


def regret(knob, seed):
    return abs(knob - 0.3) + 0.01 * (seed % 7)


def tune(folder, text=SEARCH, *more):
    (folder / "knobs.py").write_text(KNOBS)
    (folder / "study.toml").write_text(text)
    return cli("tune", folder / "study.toml", "--out", folder / "out", "--workers", 1, *more)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune ?100% #1")
    return folder, tune(folder, SEARCH, "--json").json


@pytest.mark.slow
def test_the_result_is_the_winners_rerun_on_seeds_that_tuning_never_used(tuned):
    folder, said = tuned
    (best,), complete = said["best"], [t for t in said["trials"] if t["state"] == "complete"]
    trials = exactgym.load_results(folder / "out/trials").runs
    (seed,) = set(trials["seed"])
    assert len(said["trials"]) == 16 and len(trials) == len(complete) and seed not in range(3)
    for trial in complete:
        assert trial["regret"] == pytest.approx(regret(trial["settings"]["knob"], seed))
        assert type(trial["settings"]["idle"]) is int
    assert best["settings"] == min(complete, key=lambda trial: trial["regret"])["settings"]
    assert (best["game"], best["agent"]) == ("knobs.py:Choice", "knobs.py:turned")
    assert best["regret"] == pytest.approx(regret(best["settings"]["knob"], seed=1))
    assert best["settings"]["knob"] == pytest.approx(0.3, abs=0.05)
    assert [run["seed"] for run in said["runs"]] == [0, 1, 2]


def test_only_trials_behind_the_median_are_pruned_and_they_leave_no_run(tuned):
    folder, said = tuned
    rivals, pruned = [], 0
    for trial in said["trials"]:
        off = abs(trial["settings"]["knob"] - 0.3)
        is_behind = len(rivals) >= 4 and 2 * sum(each < off for each in rivals) > len(rivals)
        if trial["state"] == "pruned":
            assert len(rivals) >= 4 and 2 * sum(each < off for each in rivals) >= len(rivals)
            assert (trial["steps"], trial["runs"]) == (30_000, [])
            pruned += 1
        else:
            assert not is_behind and trial["steps"] == 100_000
            rivals.append(off)
    assert pruned > 1 and len(list(folder.glob("out/trials/runs/*"))) == len(rivals)


def test_best_toml_is_an_ordinary_study_of_the_same_runs(tuned, tmp_path):
    folder, said = tuned
    best = folder / "out/best.toml"
    assert tomllib.loads(best.read_text())["agents"][0]["settings"] == said["best"][0]["settings"]
    listed = cli("run", best, "--dry-run", "--out", folder / "out", "--json").json["runs"]
    assert [(r["id"], r["finished"]) for r in listed] == [(r["id"], True) for r in said["runs"]]


def test_the_storage_is_optunas_and_the_report_has_the_search(tuned, tmp_path):
    shutil.copy(tuned[0] / "out/optuna.db", tmp_path)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/optuna.db")
    assert study.best_params["knob"] == pytest.approx(
        tuned[1]["best"][0]["settings"]["knob"], abs=1e-3
    )
    (search,) = json.loads((tuned[0] / "out/search.json").read_text())["searches"]
    assert search["importances"]["knob"] > search["importances"]["idle"]
    assert "pruned" in (tuned[0] / "out/report.html").read_text()


@pytest.mark.slow
def test_a_search_survives_kill_9_and_ends_as_if_it_had_not_been(tuned, tmp_path):
    gate, log = tmp_path / "gate", tmp_path / "gate.log"
    text = SEARCH + f'settings = {{ gate = "{gate}" }}\n'
    (tmp_path / "knobs.py").write_text(KNOBS)
    (tmp_path / "study.toml").write_text(text)
    gate.touch()
    command = [*COMMAND, "tune", tmp_path / "study.toml", "--out", tmp_path / "out", "--workers", 1]
    with started(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: log.exists() and log.read_text().count("\n") == 4)
        process.kill()
    gate.unlink()
    said = tune(tmp_path, text, "--json").json
    tried = log.read_text().split()[1::2]
    assert len(tried) == 16 + 1 + 3 and tried[3] == tried[4]  # only the fourth was begun twice
    outline = [[(t["settings"], t["state"]) for t in each["trials"]] for each in (said, tuned[1])]
    assert outline[0] == outline[1]

    again = tune(tmp_path, text.replace("trials = 16", "trials = 17"), "--json").json
    assert again["trials"][:16] == said["trials"] and len(again["trials"]) == 17


SHORT = SEARCH.replace("trials = 16", "trials = 2").replace("seeds = 3", "seeds = 1")


@pytest.mark.slow
def test_following_the_advice_mends_each_damaged_part_of_a_search(tmp_path):
    first, out = tune(tmp_path, SHORT, "--json").json, tmp_path / "out"
    for path in (out / "optuna.db", out / "search.json", min(out.glob("trials/runs/*/*.npz"))):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert "`exactgym tune` with its file restores" in cli("report", out).err
    said = tune(tmp_path, SHORT)
    assert (said.status, "Move it away" in said.err) == (2, True)
    (out / "optuna.db").rename(tmp_path / "damaged.db")
    assert tune(tmp_path, SHORT, "--json").json["trials"] == first["trials"]
    assert len(exactgym.load_results(out / "trials").runs) == 2
    assert "Tuning</h2>" in (out / "report.html").read_text() and list(out.glob("search.damaged-*"))


@pytest.mark.slow
@pytest.mark.parametrize("has_storage", [False, True])
def test_a_full_disk_is_named_and_not_taken_for_damage(has_storage, tuned, tmp_path):
    if has_storage:
        shutil.copytree(tuned[0] / "out", tmp_path / "out")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    assert handler == signal.SIG_IGN  # so that a write past the limit fails, as on a full disk
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        said = tune(tmp_path, SEARCH.replace("trials = 16", "trials = 17"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (said.status, "disk may be full" in said.err, "Move it" in said.err) == (1, True, False)


@pytest.mark.parametrize(
    "name", ["best.toml", "optuna.db", "search.json", "trials/study.json", ".lock"]
)
def test_a_search_is_not_begun_over_a_users_file(name, tmp_path):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    said = tune(tmp_path)
    assert (said.status, "another --out" in said.err, path.read_text()) == (2, True, "mine")


@pytest.mark.slow
def test_a_search_starts_again_once_a_module_imported_by_a_computed_name_is_edited(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def agent(env, flip):\n    return {0: __import__('be' + 'st').ACTION ^ flip}"
    )
    agents = "agents = [{ name = 'mine.py:agent', search = { flip = [0, 1] } }]"
    winners = []
    for text in ("ACTION = 1", "ACTION = 0  # edited"):
        (tmp_path / "best.py").write_text(text)
        said = tune(tmp_path, f"trials = 4\ngames = ['knobs.py:Choice']\n{agents}", "--json").json
        winners += [(best["settings"]["flip"], best["regret"]) for best in said["best"]]
    assert winners == [(0, 0), (1, 0)]


MIXED = """trials = 3
tuning_seeds = 2
prune = false
seeds = [1_000_000, 5]

[[games]]
name = "knobs:Choice"
sweep = { prize = [1, 2] }

[[agents]]
name = "knobs:turned"
sweep = { knob = [0.1, 0.4] }
search = { layers = [[4], [8, 8]] }

[[agents]]
name = "q-learning"
steps = 100
"""


@pytest.mark.slow
def test_each_game_and_swept_value_has_a_search_and_other_agents_come_along(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    said = tune(tmp_path, MIXED, "--json").json
    assert (len(said["best"]), len(said["trials"]), len(said["runs"])) == (4, 12, 12)
    for best, prize in zip(said["best"], (1, 1, 2, 2), strict=True):
        knob = best["settings"]["knob"]
        assert best["tuning_seeds"] == [1_000_001, 1_000_002]
        assert best["regret"] == pytest.approx(prize * (regret(knob, 10**6) + regret(knob, 5)) / 2)
    first = said["trials"][0]
    assert first["regret"] == pytest.approx(regret(0.1, 1_000_001) + 0.005)
    assert first["settings"]["layers"] in ([4], [8, 8]) and len(first["runs"]) == 2
    assert {"agent.knob", "game.prize"} <= set(exactgym.load_results(tmp_path / "out").curves)


@pytest.mark.slow
def test_a_search_whose_trials_fail_alike_stops_and_has_no_winner(tmp_path):
    said = tune(tmp_path, SEARCH.replace("low = 1, high = 64", "low = 100, high = 200"), "--json")
    assert (said.status, said.err.count("too idle"), "3 trials" in said.err) == (1, 1, True)
    assert json.loads(said.out)["best"] == [] and not (tmp_path / "out/best.toml").exists()


@pytest.mark.slow
def test_estimated_trials_and_results_carry_their_intervals(tmp_path):
    text = SEARCH.replace("turned", "drawn").replace("16", "2").replace("idle", "spare")
    said = tune(tmp_path, text + "episodes = 400", "--json").json
    for trial in said["trials"]:
        low, high = trial["interval"]
        assert low < trial["settings"]["knob"] < high < low + 0.15
    (best,) = said["best"]
    assert best["is_estimated"] and best["regret_low"] < best["regret"] < best["regret_high"]
    assert {run["episodes"] for run in said["runs"]} == {400}


@pytest.mark.slow
def test_a_built_in_agents_range_is_whole_only_if_the_setting_is(tmp_path):
    text = """trials = 2
        steps = 300
        games = [{ name = "dice-race", settings = { target = 5 } }]
        [[agents]]
        name = "q-learning"
        search = { epsilon = { low = 0, high = 1 }, n_envs = { low = 1e0, high = 1e3 } }"""
    said = tune(tmp_path, text)
    assert said.status == 0 and "best.toml" in said.out
    settings = tomllib.loads((tmp_path / "out/best.toml").read_text())["agents"][0]["settings"]
    assert 0 < settings["epsilon"] < 1 and type(settings["n_envs"]) is int


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials = 16", "", "Add trials = 30"),
        ("trials = 16", "trials = 1.000", "could mean 1 or 1000"),
        ("trials = 16", "trials = 2000\ntuning_seeds = 1000", "have 2,000,000 runs"),
        ("search =", "settings =", "No agent has a search"),
        ("knob = {", "nob = {", "Did you mean 'knob'"),
        ("low = 0, high = 1", "low = 1, high = 0", "must be the smaller"),
        ("low = 0, high = 1", "min = 0, max = 1", "Unknown key 'min'"),
        ("low = 0, high = 1", "high = 1", "needs both"),
        ("low = 1, high = 64", "low = 0, high = 64", "must be above 0"),
        ("{ low = 0, high = 1 }", "0.5", "Give a range or a list"),
        ("{ low = 0, high = 1 }", "[1, 1.0]", "different values"),
        ("search =", "settings = { knob = 1 }\nsearch =", "also set or swept"),
        (
            "search =",
            'search = { knob = [1] }\n[[agents]]\nname = "knobs.py:turned"\nsearch =',
            "own label",
        ),
    ],
)
def test_a_faulty_search_is_explained_before_anything_is_written(old, new, message, tmp_path):
    said = tune(tmp_path, SEARCH.replace(old, new))
    assert (said.status, message in said.err) == (2, True), said.err
    assert not (tmp_path / "out").exists()


def test_a_search_space_prints_as_it_did_when_stored_searches_were_named_by_it():
    assert repr([Range(0.5, 1.0, False, False), Choices({"4": 4})]) == (
        "[Range(low=0.5, high=1.0, log=False, is_whole=False), Choices(by_text={'4': 4})]"
    )
