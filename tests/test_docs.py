"""The README, the docs and the examples do what they say."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

import exactgym
from helpers import ROOT, cli, python

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SLOW = ("compare", "run", "tune", "report", "answers", "play")  # other tests run these, smaller


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.stem
    )


@pages_with("python")
def test_python_examples_run_and_print_what_they_say(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    printed = python(code, cwd=tmp_path)
    for promised in re.findall(r"^print\(.*\)  # (.*?)(?:\.\.\.)?$", code, re.MULTILINE):
        assert promised in printed


@pages_with("sh")
def test_commands_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["exactgym"]:
            more = ["--help"] if words[1] in SLOW else ["--steps", "2000"] * (words[1] == "train")
            said = cli(*words[1:], *more)
            assert said.status == 0, (line, said.err)


@pages_with("toml")
def test_study_files_are_sound(page, tmp_path):
    for text in blocks(page, "toml"):
        (tmp_path / "study.toml").write_text(text)
        command, key = ("tune", "searched") if "trials" in text else ("run", "runs")
        assert cli(command, tmp_path / "study.toml", "--dry-run", "--json").json[key]


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_source_files_that_the_docs_name_exist():
    text = "".join(page.read_text() for page in PAGES)
    named = re.findall(
        r"`((?:core|games|exact|policies|envs|evaluation|agents|tests)/[\w/.]+)`", text
    )
    assert len(named) > 10
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_reference_names_everything_public():
    text = (ROOT / "docs/api.md").read_text()
    assert [
        name
        for name in (*exactgym.__all__, *exactgym.exact.__all__, *exactgym.games.__all__)
        if f"`{name}" not in text
    ] == []


def test_the_manual_explains_every_hook_of_a_vector_game():
    text = (ROOT / "docs/own-games.md").read_text().partition("## The fast form")[2]
    hooks = [name for name in dir(exactgym.VectorGame) if not name.startswith("_")]
    assert [name for name in hooks if not re.search(rf"`{name}[`(]", text)] == []


def test_the_answers_are_what_the_solvers_say_now(tmp_path):
    said = cli("answers", "--out", tmp_path, "--json").json
    assert said["page"] == str(tmp_path / "answers.md")
    assert (tmp_path / "answers.md").read_text() == (ROOT / "docs/answers.md").read_text()


def test_the_tutorials_game_is_the_example_and_is_short():
    source = (ROOT / "examples/gambler.py").read_text()
    assert source in blocks(ROOT / "docs/own-games.md", "python")
    assert len(source.splitlines()) < 30


def test_the_plain_pytorch_agent_learns():
    printed = example("plain_torch_agent.py", "--steps", "600000")
    first, *_, last = map(float, re.findall(r"regret (\S+)", printed))
    assert last < min(first / 3, 0.02)


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_tree_search_beats_random_play():
    printed = example("tree_search.py", "--episodes", "60", "--simulations", "100")
    random, value, low, high, optimal = map(float, re.findall(r"0\.\d{4}", printed))
    assert random < low <= value <= high <= optimal


def test_ordinary_importance_sampling_is_unbiased_and_the_noisier():
    found = re.findall(r"bias (\S+), root mean square (\S+)", example("importance_sampling.py"))
    (bias, ordinary), (_, weighted) = (map(float, each) for each in found)
    assert abs(bias) < 0.4 * ordinary and 0 < weighted < ordinary
