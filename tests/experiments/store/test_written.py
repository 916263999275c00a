"""Commands replace and delete only what they wrote, and notice damage to it."""

import io
import json
import shutil
import sys

import pytest

import exactgym
from exactgym import InputError
from exactgym.experiments.cli import main
from exactgym.experiments.puzzles.page import Page
from exactgym.experiments.store import written
from exactgym.experiments.store.written import RECORD, OwnFiles
from helpers import ROOT, cli
from surface import FIXTURES

pytestmark = pytest.mark.usefixtures("undrawn")

RACE = "dice-race", "--set", "target=5"


def write(folder, files, work="report"):
    writer = OwnFiles(folder, work)
    places = [writer.add(name, content) for name, content in files.items()]
    writer.finish()
    return places


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_files_that_are_as_we_wrote_them_are_replaced_or_deleted(tmp_path):
    write(tmp_path, dict.fromkeys(["kept", "edited.tex", "f/gone", "f/cropped"], "old"))
    write(tmp_path, {"f/answer": "other work"}, "answers")
    mine = dict.fromkeys(["edited.tex", "f/cropped", "f/gone-copy", "theirs.csv"], "mine")
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    for text in ("new", "newer"):
        places = write(tmp_path, dict.fromkeys(["kept", "edited.tex", "theirs.csv"], text))
        assert places == ["kept", "edited.exactgym-1.tex", "theirs.exactgym-1.csv"]
        assert contents(tmp_path) == mine | dict.fromkeys(places, text) | {"f/answer": "other work"}
    (tmp_path / "edited.tex").unlink()  # as the message advises
    assert write(tmp_path, {"edited.tex": "last"}) == ["edited.tex"]
    assert not list(tmp_path.glob("*exactgym-1*"))


def test_files_stay_ours_when_writing_stops_half_way(tmp_path, monkeypatch):
    def write_file(path, content, real=written.write_file):
        if path.name == "b":
            raise OSError("full")
        real(path, content)

    write(tmp_path, {"a": "1", "b": "1"})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(written, "write_file", write_file)
        write(tmp_path, {"a": "2", "b": "2"})
    write(tmp_path, {"a": "3", "b": "3"})
    assert contents(tmp_path) == {"a": "3", "b": "3"}


def test_a_record_that_leads_out_of_its_folder_deletes_nothing(tmp_path):
    write(tmp_path, {"mine": "text"})
    (folder := tmp_path / "strangers").mkdir()
    (folder / RECORD).write_text((tmp_path / RECORD).read_text().replace("mine", "../mine"))
    write(folder, {"new": "text"})
    assert contents(tmp_path) == {"mine": "text", "strangers/new": "text"}


def test_a_report_is_written_beside_the_users_files_of_the_same_names(tmp_path):
    shutil.copytree(FIXTURES / "run-1-q-learning", tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures").mkdir()
    names = ["report.html", "runs.csv", "table.md", "figures/01-curves-dice-race.png"]
    names += ["figures/profiles.pdf"]
    for name in names:
        (tmp_path / name).write_text("my regret")
    said = cli("report", tmp_path, "--json")
    assert [(tmp_path / name).read_text() for name in names] == ["my regret"] * 5
    assert said.json["report"] == str(tmp_path / "report.exactgym-1.html")
    assert "table.md is yours" in said.err and (tmp_path / "table.tex").exists()


def test_the_answers_link_to_their_own_figure_and_keep_the_users(tmp_path):
    from matplotlib.figure import Figure

    (tmp_path / "figures").mkdir()
    for name in ("answers.md", "figures/a.png"):
        (tmp_path / name).write_text("mine")
    page = Page(tmp_path)
    page.figure("a", "A", Figure((1, 1)))
    assert page.save("answers.md").read_text() == "![A](figures/a.exactgym-1.png)\n"
    assert {(tmp_path / name).read_text() for name in ("answers.md", "figures/a.png")} == {"mine"}


def test_make_answers_may_replace_the_page_and_figures_in_the_docs():
    folder = ROOT / "docs/explanation"
    writer, page = OwnFiles(folder, "answers"), (folder / "answers.md").read_text()
    figures = [f"figures/{path.name}" for path in folder.glob("figures/*")]
    names = ["answers.md", *(name for name in figures if f"({name})" in page)]
    assert len(names) > 5 and [writer.add(name, "new") for name in names] == names


def compare(folder, *more):
    words = "--agents", "q-learning", "--steps", 200, "--workers", 1, "--out", folder, "--json"
    return cli("compare", *more, *words)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert compare(folder, *RACE, "--seeds", 2).json["trained"] == 2
    return folder


@pytest.fixture
def folder(study, tmp_path):
    return shutil.copytree(study, tmp_path / "study")


@pytest.mark.slow
def test_another_study_keeps_the_list_and_the_report_that_were_there(folder):
    assert compare(folder, *RACE, "--seeds", 2).json["reused"] == 2
    assert not (folder / "earlier").exists() and not list(folder.rglob("*.exactgym-1.*"))
    page, runs = (folder / "report.html").read_text(), exactgym.load_results(folder).runs
    said = compare(folder, "dice-duel")
    assert "2 finished runs that this study does not have" in said.err
    assert (folder / "earlier/1/report.html").read_text() == page
    assert exactgym.load_results(folder / "earlier/1").runs.equals(runs)
    assert cli("report", folder / "earlier/1", "--json").json["report"].endswith("/report.html")


def flip(path, after=None):
    """Change one bit: in the middle of the file, or of the first digit after some text."""
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if after is None else content.index(after) + len(after)] ^= 1
    path.write_bytes(content)


@pytest.mark.slow
def test_one_wrong_bit_in_any_file_is_noticed_and_running_again_mends_it(folder):
    before = exactgym.load_results(folder).runs.drop(columns="seconds")
    first, second = (folder / "runs" / name for name in before["id"])
    flip(first / "picture.npz")
    flip(second / "run.json", b'"value": 0.')
    flip(folder / "study.json", b'"seed": ')
    with pytest.raises(InputError, match=r"study\.json is damaged"):
        exactgym.load_results(folder)
    for home, name in ((first, "picture.npz"), (second, "run.json")):
        assert f"{name} is damaged" in cli("report", home).err
    assert compare(folder, *RACE, "--seeds", 2).json["trained"] == 2
    assert exactgym.load_results(folder).runs.drop(columns="seconds").equals(before)


def test_a_record_that_was_only_laid_out_again_is_not_damaged(folder):
    for path in (folder / "study.json", *folder.glob("runs/*/run.json")):
        text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
        path.write_text(text, "utf-8-sig", newline="\r\n")
    said = cli("report", folder, "--json")
    assert (len(said.json["runs"]), said.err) == (2, "")


@pytest.mark.parametrize("name", ["model.zip", "picture.npz"])
def test_one_wrong_bit_is_noticed_in_a_run_that_has_no_digests(name, tmp_path):
    flip(shutil.copytree(FIXTURES / "run-1-ppo", tmp_path / "run") / name)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        exactgym.load_results(tmp_path / "run")


def test_a_report_prints_in_an_encoding_that_lacks_its_signs(tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "run-4-estimated", tmp_path / "骰子")
    monkeypatch.setattr(sys, "argv", ["exactgym", "report", str(folder)])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        main()
    printed = sys.stdout.buffer.getvalue().decode()
    assert "~ marks an estimate" in printed and r"\u9ab0\u5b50" in printed
