"""The README and the manual do what they say, and leave nothing out."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from docs.manual import FENCED, Block, blocks, prose

import exactgym
from helpers import ROOT, cli

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
FOR_CONTRIBUTORS = [ROOT / "CONTRIBUTING.md", DOCS / "explanation/architecture.md"]  # sketches only
USER_PAGES = [page for page in PAGES if page not in FOR_CONTRIBUTORS]
GUIDES = sorted(DOCS.glob("how-to/*.md"))
QUICK = ["docs/index.md", "docs/explanation/capture.md", "docs/how-to/compute-statistics.md"]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def problems_with(page, folder):
    """Run a page's blocks in a new process, and list the ways in which the page is wrong."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    done = subprocess.run(
        [sys.executable, ROOT / "tests/docs/manual.py", page],
        cwd=folder,
        env={**os.environ, "COLUMNS": "80"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    if done.returncode:
        return [done.stderr]
    outputs = json.loads(done.stdout.splitlines()[-1])
    return [
        f"The block at line {block.line} printed:\n{printed}"
        for block, printed in zip(blocks(page), outputs, strict=True)
        if not shows(block, printed)
    ]


def shows(block: Block, printed: str) -> bool:
    if block.shown is None:
        return block.language == "sh" or not printed
    passages = re.split(r"^\.\.\.$", block.shown, flags=re.MULTILINE)
    pattern = ".*".join(
        r"\S*".join(map(re.escape, " ".join(passage.split()).split("..."))) for passage in passages
    )
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[] if name_of(page) in QUICK else pytest.mark.slow)
        for page in USER_PAGES
        if blocks(page)
    ],
    ids=name_of,
)
def test_every_block_runs_and_prints_what_the_page_shows(page, tmp_path):
    problems = problems_with(page, tmp_path)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n", "printed:\n2"),
        ("```python\nprint('unshown')\n```\n", "printed:\nunshown"),
        ("```py\npass\n```\n", "no way to run"),
        ("```toml\nseeds = 5\n```\n", "no way to run"),
        ("```text\noutput of nothing\n```\n", "no way to run"),
        ("```sh\nls\n```\n", "no way to run"),
        ("```sh\nmake nothing\n```\n", "make nothing"),
    ],
)
def test_a_wrong_page_is_caught(text, complaint, tmp_path):
    (tmp_path / "page.md").write_text(text)
    (problem,) = problems_with(tmp_path / "page.md", tmp_path)
    assert complaint in problem


def test_no_block_is_passed_over():
    for page in USER_PAGES:
        assert not re.search(r"```|~~~|\n\n {4}|\n\n\t", prose(page)), page
        found = blocks(page)
        for place, block in enumerate(found):
            later = "".join(each.code for each in found[place + 1 :])
            assert block.file is None or block.file in later, (page, block.file)


def test_the_readmes_first_example_promises_nine_tenths_of_the_gain():
    first = next(block for block in blocks(ROOT / "README.md") if block.language == "python")
    assert "result.gain" in first.code and re.search(r"^gain +0\.9", first.shown, re.MULTILINE)


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_opens_with_an_example_and_ends_with_its_limits(page):
    opening, *_, last = page.read_text().split("\n## ")
    assert "```text" in opening or "![" in opening
    assert last.startswith("Limits\n") and last.count("\n| --- |") == 1


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", prose(page))
    ]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_readmes_links_to_sections_lead_somewhere():
    """The site's strict build checks those of the other pages."""
    for link, anchor in re.findall(r"\]\((?!http)([^)#]+)#([^)]+)", prose(ROOT / "README.md")):
        headings = re.findall(r"^#+ (.*)", prose(ROOT / link), re.MULTILINE)
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings], link


def test_every_page_is_in_the_sites_navigation_and_on_its_first_page():
    navigation, home = (DOCS / "tools/zensical.toml").read_text(), (DOCS / "index.md").read_text()
    for page in DOCS.rglob("*.md"):
        path = page.relative_to(DOCS).as_posix()
        assert f'"{path}"' in navigation
        assert (page.parent / "index.md").exists() or f"({path})" in home


def test_source_files_that_the_docs_name_exist():
    folders = "|".join(["tests", *(path.parent.name for path in ROOT.glob("*/__init__.py"))])
    text = "".join(page.read_text() for page in FOR_CONTRIBUTORS)
    named = re.findall(rf"`((?:{folders})/[\w/.]+)`", text)
    assert len(named) > 10
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_reference_has_everything_public():
    text = "".join(page.read_text() for page in DOCS.glob("reference/api/*.md"))
    entries = " ".join(re.findall(r"^::: .*", text, re.MULTILINE))
    public = (*exactgym.__all__, *exactgym.exact.__all__, *exactgym.games.__all__)
    assert [name for name in public if name not in re.findall(r"\w+", entries)] == []


@pytest.mark.parametrize("name", exactgym.__all__)
def test_the_examples_in_a_docstring_run(name):
    for language, code, _ in FENCED.findall(inspect.getdoc(getattr(exactgym, name))):
        assert language == "python"
        names = {"exactgym": exactgym, "np": np}
        exec(code, names)
        for each in names.values():
            if isinstance(each, type) and issubclass(each, exactgym.Game | exactgym.VectorGame):
                assert np.isfinite(exactgym.solve(each).value)


def test_the_reference_has_every_command_and_option():
    text = (DOCS / "reference/command-line.md").read_text()
    commands = re.findall(r"^  (\w+) ", cli("--help").out.partition("Commands:")[2], re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        assert re.search(rf"^\| `{command}\b", text, re.MULTILINE)
        options = re.findall(r"^  (--[\w-]+)", cli(command, "--help").out, re.MULTILINE)
        assert [option for option in options if f"`{option}" not in text] == []


def test_the_manual_explains_every_hook_of_a_vector_game():
    text = (DOCS / "reference/game-rules.md").read_text().partition("## Hooks")[2]
    hooks = [name for name in dir(exactgym.VectorGame) if not name.startswith("_")]
    assert [name for name in hooks if not re.search(rf"`{name}[`(]", text)] == []


@pytest.mark.slow
def test_the_answers_are_what_the_solvers_say_now(tmp_path):
    said = cli("answers", "--out", tmp_path, "--json").json
    assert said["page"] == str(tmp_path / "answers.md")
    assert (tmp_path / "answers.md").read_text() == (DOCS / "explanation/answers.md").read_text()


def test_the_guides_game_is_the_example_and_is_short():
    source = (ROOT / "examples/gambler.py").read_text()
    assert source in [block.code for block in blocks(DOCS / "how-to/write-a-game.md")]
    assert len(source.splitlines()) < 30
