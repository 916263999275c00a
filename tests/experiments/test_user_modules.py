"""A run is made by the code that is there now, and starts with that code's globals fresh."""

import json
import os
import pickle
import sys

import pytest

from exactgym import InputError, load_results
from exactgym.experiments.executors.attempt import attempt
from exactgym.experiments.study import read_study
from helpers import cli, python

GAME = """
import exactgym
{imports}

class Pick(exactgym.Game):
    start = 0

    def actions(self, state):
        return range(10)

    def outcomes(self, state, action):
        return [(1.0, 1, {pays}, True)]
"""
PLAIN_GAME = GAME.format(imports="", pays="action")
PICKS = "def agent(env):\n    {}\n    return {{0: PICK}}\n"


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    """Each test has a folder of modules whose names the others use too."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def write(folder, files):
    """Every file has the same time, as when an edit follows within a second."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9, 1e9))


def plans(folder, agent="mine.py:agent", game="game.py:Pick", seeds=1):
    (folder / "study.toml").write_text(f"seeds = {seeds}\ngames = ['{game}']\nagents = ['{agent}']")
    return read_study(folder / "study.toml").plans


def value(plan):
    result = attempt(plan)
    assert isinstance(result, dict), result
    return json.loads(result["run.json"])["value"]


ON_THE_PATH = "import os, sys; sys.path.append(os.path.dirname(__file__) + '/lib')\n"
LAYOUTS = {  # the agent, the file that has PICK, and the other files
    "at the top": (
        "mine.py:agent",
        "picks.py",
        {"mine.py": "from picks import PICK\n" + PICKS.format("")},
    ),
    "in a function, through another": (
        "mine.py:agent",
        "picks.py",
        {"mine.py": PICKS.format("from middle import PICK"), "middle.py": "from picks import *"},
    ),
    "in a package": (
        "kit.learn:agent",
        "kit/deep/picks.py",
        {"kit/__init__.py": "", "kit/learn.py": PICKS.format("from .deep.picks import PICK")},
    ),
    "the module itself": ("mine:agent", "mine.py", {}),
    "on a path that the file adds": (
        "mine.py:agent",
        "lib/picks.py",
        {"mine.py": ON_THE_PATH + PICKS.format("from picks import PICK")},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_to_an_imported_module_makes_another_run(layout, tmp_path):
    agent, edited, files = LAYOUTS[layout]
    write(tmp_path, {"game.py": PLAIN_GAME, **files})
    found = []
    for pick in (3, 4):
        write(tmp_path, {edited: f"PICK = {pick}\n" + PICKS.format("")})
        found += plans(tmp_path, agent)
    write(tmp_path, {"unrelated.py": "PICK = 5"})
    assert found[0].id != found[1].id == plans(tmp_path, agent)[0].id
    assert list(map(value, found)) == [3, 4]  # each runs the text that its id was made from


@pytest.mark.slow
def test_an_edit_to_a_module_of_the_game_makes_another_run(tmp_path):
    game = GAME.format(imports="import prices", pays="action * prices.EACH")
    write(tmp_path, {"game.py": game, "mine.py": PICKS.format("PICK = 2")})
    found = []
    for each in (3, 4):
        write(tmp_path, {"prices.py": f"EACH = {each}"})
        found += plans(tmp_path)
    assert found[0].id != found[1].id and list(map(value, found)) == [6, 8]


@pytest.mark.slow
def test_a_worker_needs_none_of_the_files(tmp_path):
    agent, edited, files = LAYOUTS["in a package"]
    write(home := tmp_path / "client", {"game.py": PLAIN_GAME, edited: "PICK = 7", **files})
    (tmp_path / "plan").write_bytes(pickle.dumps(plans(home, agent, "game:Pick")[0]))
    home.rename(tmp_path / "elsewhere")
    code = (
        "import json, pickle; from exactgym.experiments.executors.attempt import attempt;"
        "print(json.loads(attempt(pickle.load(open('plan', 'rb')))['run.json'])['value'])"
    )
    assert float(python(code, cwd=tmp_path)) == 7


COUNTS = PICKS.format("CALLS.append(1); PICK = len(CALLS)")
BY_NAME = PICKS.format("CALLS = __import__('ca' + 'lls').CALLS; CALLS += [1]; PICK = len(CALLS)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "files"),
    [
        ("mine:agent", {"mine.py": "CALLS = []\n" + COUNTS}),
        ("mine.py:agent", {"mine.py": "from calls import CALLS\n" + COUNTS}),
        ("game.py:agent", {"game.py": PLAIN_GAME + "CALLS = []\n" + COUNTS}),
        (
            "mine.py:agent",
            {
                "mine.py": "from calls import CALLS\n" + COUNTS,
                "game.py": GAME.format(imports="import calls", pays="action + len(calls.CALLS)"),
            },
        ),
        ("mine.py:agent", {"mine.py": BY_NAME}),
    ],
    ids=["a module", "an import", "one file for both", "an import of both", "imported by name"],
)
def test_one_runs_globals_do_not_reach_the_next(agent, files, tmp_path):
    write(tmp_path, {"game.py": PLAIN_GAME, "calls.py": "CALLS = []", **files})
    assert list(map(value, plans(tmp_path, agent, seeds=3))) == [1, 1, 1]


PATH = "path = __file__.replace('mine.py', 'picks.py')"
UNFORESEEN = {
    "a computed name": "PICK = __import__('pi' + 'cks').PICK",
    "runpy": f"import runpy; {PATH}; PICK = runpy.run_path(path)['PICK']",
    "a loader": (
        f"import importlib.util as u; {PATH}; s = u.spec_from_file_location('p', path); "
        "s.loader.exec_module(m := u.module_from_spec(s)); PICK = m.PICK"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("by", UNFORESEEN)
def test_a_module_that_no_import_names_is_followed_too(by, tmp_path, undrawn):
    agent = PICKS.format(UNFORESEEN[by])
    write(tmp_path, {"game.py": PLAIN_GAME, "mine.py": agent})
    plans(tmp_path, seeds=2)
    found = []
    for text in ("PICK = 3", "PICK = 3", "PICK = 4  # edited"):
        write(tmp_path, {"picks.py": text})
        words = "run", tmp_path / "study.toml", "--out", tmp_path / "out", "--workers", 1, "--json"
        said = cli(*words).json
        found += [(said["trained"], [run["value"] for run in said["runs"]])]
    assert found == [(2, [3, 3]), (0, [3, 3]), (2, [4, 4])]
    assert len(list(tmp_path.glob("out/runs/*.outdated-*/run.json"))) == 2


@pytest.mark.slow
def test_an_earlier_list_keeps_its_runs_when_an_edit_retrains_them(tmp_path, undrawn):
    write(tmp_path, {"game.py": PLAIN_GAME, "mine.py": PICKS.format(UNFORESEEN["runpy"])})
    for seeds, text in ((2, "PICK = 3"), (1, "PICK = 3"), (1, "PICK = 4")):
        write(tmp_path, {"picks.py": text})
        plans(tmp_path, seeds=seeds)
        cli("run", tmp_path / "study.toml", "--out", tmp_path / "out", "--workers", 1)
    assert load_results(tmp_path / "out").runs["value"].tolist() == [4]
    assert load_results(tmp_path / "out/earlier/1").runs["value"].tolist() == [3, 3]


def test_agents_in_two_folders_each_get_their_own_module(tmp_path):
    agent = "from picks import PICK\n" + PICKS.format("")
    write(tmp_path, {"game.py": PLAIN_GAME, "a/one.py": agent, "b/two.py": agent})
    write(tmp_path, {"a/picks.py": "PICK = 1", "b/picks.py": "PICK = 2"})
    found = [*plans(tmp_path, "a/one.py:agent"), *plans(tmp_path, "b/two.py:agent")]
    assert list(map(value, found)) == [1, 2]
    write(tmp_path, {"a/game.py": GAME.format(imports="import picks", pays="picks.PICK")})
    with pytest.raises(InputError, match="both are called picks"):
        plans(tmp_path, "b/two.py:agent", "a/game.py:Pick")


@pytest.mark.slow
def test_games_that_differ_only_in_the_order_of_a_table_are_not_taken_for_one(tmp_path):
    write(tmp_path, {"mine.py": "def agent(env): return lambda seen: seen[:, 0].astype(int) * 0"})
    found = []
    for dice in ("low = [1], high = [9]", "high = [9], low = [1]"):
        settings = f"{{ target = 9, dice = {{ {dice} }}, opponent = 'high' }}"
        game = f"{{ name = 'dice-race', settings = {settings} }}"
        (tmp_path / "study.toml").write_text(f"games = [{game}]\nagents = ['mine.py:agent']")
        found += read_study(tmp_path / "study.toml").plans
    assert list(map(value, found)) == [0, 1]
