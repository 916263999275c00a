"""A count that decides when to change a file or a variable is state just if play looks at that."""

import os
import shutil
from pathlib import Path

import pytest
from walks import Walk

from exactgym import InputError, solve


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WALK_LEVEL", "1")
    Path("levels").mkdir()
    Path("levels/easy").write_text("1")
    Path("hard").write_text("2")


def seldom(change, cost):
    class Seldom(Walk):
        episodes = 0

        def start(self):
            self.episodes += 1
            if self.episodes % 100_000 == 0:
                change()

        def pay(self):
            return -float(cost())

    return Seldom()


def level():
    return Path("levels/easy").read_text()


def write(name):
    return lambda: Path(name).write_text("2")


CURRICULA = {
    "replace": (lambda: (write("draft")(), os.replace("draft", "levels/easy")), level),
    "copy": (lambda: shutil.copy("hard", "levels/easy"), level),
    "copy into a folder": (
        lambda: shutil.copy("hard", "levels"),
        lambda: len(os.listdir("levels")),
    ),
    "exists": (write("new"), lambda: 1 + os.path.exists("new")),
    "listdir": (write("levels/new"), lambda: len(os.listdir("levels"))),
    "rmtree": (lambda: shutil.rmtree("levels"), lambda: Path("levels/easy").exists()),
    "variable": (lambda: os.environ.update(WALK_LEVEL="2"), lambda: os.getenv("WALK_LEVEL")),
}


@pytest.mark.parametrize("case", CURRICULA.values(), ids=CURRICULA)
def test_a_change_that_play_would_see_is_memory(case):
    with pytest.raises(InputError, match=r"remembers .*episodes"):
        solve(seldom(*case))
    assert (level(), os.environ["WALK_LEVEL"], os.listdir("levels")) == ("1", "1", ["easy"])


def log():
    is_new = not os.path.exists("log")
    with open("log", "a") as file:
        file.write("header" * is_new + "row")
    return 1


def save_and_prune():
    os.makedirs("saved", exist_ok=True)
    write("last")()
    if os.path.exists("hard"):
        os.remove("hard")


HARMLESS = {
    "a backup": (lambda: shutil.copy("levels/easy", "backup"), level),
    "checkpoints": (save_and_prune, level),
    "rotation": (lambda: os.path.exists("log") and os.replace("log", "older"), log),
    "an unread variable": (lambda: os.environ.update(WALK_LEVEL="2"), level),
}


@pytest.mark.parametrize("case", HARMLESS.values(), ids=HARMLESS)
def test_any_other_is_not_made_and_has_no_effect(case):
    assert solve(seldom(*case)).value == pytest.approx(-6)
    assert (sorted(os.listdir()), os.environ["WALK_LEVEL"]) == (["hard", "levels"], "1")
