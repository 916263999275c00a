import csv
import os
import shutil

import numpy as np
import pytest

import exactgym
from exactgym.experiments.reports.text_table import TextTable
from helpers import cli

NASTY = "=1+1 <script>alert(1)</script> $x^$ | 50%_&"


STUDY = f"""title = "<b>mine</b>"
seeds = 5
games = [
    {{ name = "dice-race", settings = {{ target = 10 }} }},
    {{ name = "fencing-relay", settings = {{ targets = [2, 4, 6] }} }},
]

[[agents]]
name = "q-learning"
steps = 50_000

[[agents]]
name = "q-learning"
label = '{NASTY}'
steps = 1
seeds = 2
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "study.toml").write_text(STUDY)
    assert cli("run", folder / "study.toml", "--out", folder / "out", "--workers", 1).status == 0
    return folder / "out"


def test_the_tables_are_tidy(study):
    runs, curves = exactgym.load_results(study)
    assert len(runs) == 14 and runs["id"].is_unique
    assert np.allclose(runs["optimal"] - runs["value"], runs["regret"])
    assert curves.groupby("id")["value"].last().to_dict() == runs.set_index("id")["value"].to_dict()
    assert set(runs["game.target"].dropna()) == {10}


def test_a_users_text_stays_text_in_every_format(study):
    with (study / "runs.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["agent_label"] for row in rows} == {"q-learning", f"'{NASTY}"}
    assert min(float(row["gain"]) for row in rows) < 0  # a negative number is still a number
    assert "<script" not in (study / "report.html").read_text()
    assert r"\<script\>" in (study / "table.md").read_text()
    assert r"\$x\textasciicircum{}\$ \textbar{} 50\%\_\&" in (study / "table.tex").read_text()
    assert TextTable("", ["a"], [["x|y"]]).markdown().splitlines()[2] == r"| x\|y |"


def test_the_report_comes_back_from_stored_results(study, tmp_path):
    folder = shutil.copytree(
        study, tmp_path / "moved", ignore=shutil.ignore_patterns("report.html", "figures")
    )
    assert cli("report", folder, "--tensorboard").status == 0
    assert (folder / "report.html").read_text() == (study / "report.html").read_text()
    stems = [{path.stem for path in folder.glob(f"figures/*.{kind}")} for kind in ("png", "pdf")]
    assert stems[0] == stems[1] and len(stems[0]) == 7
    assert len(list(folder.glob("tensorboard/**/events.*"))) == 14


def test_a_narrow_terminal_breaks_no_word_or_number(study, tmp_path, monkeypatch):
    monkeypatch.setattr("os.isatty", lambda descriptor: True)
    monkeypatch.setenv("COLUMNS", "40")
    folder = shutil.copytree(study, tmp_path / "copy")
    lines = [line.split() for line in cli("report", folder).out.splitlines()]
    optimal = f"{exactgym.load_results(study).runs['optimal'][0]:.6f}"
    assert any(words[:1] == ["q-learning"] and optimal in words for words in lines)


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_works_offline_in_a_browser(study, width):
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        assert not os.environ.get("EXACTGYM_REQUIRE_BROWSER")
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium,
            args=["--disable-background-networking", "--disable-component-update"],
        )
        page, asked, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((study / "report.html").as_uri())
        assert (len([url for url in asked if not url.startswith("data:")]), errors) == (1, [])
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (
            page.evaluate("[...document.images].filter(i => i.naturalWidth && i.alt).length") == 7
        )
        assert page.locator("#verdict").bounding_box()["y"] < 150
        text = page.inner_text("body")
        assert page.inner_text("h1") == "<b>mine</b>"
        for words in (
            NASTY,
            "no better than a constant action",
            "too few seeds",
            "untrained",
            "To repeat this",
        ):
            assert words in text
        page.screenshot(path=study.parent / f"page-{width}.png", full_page=True)
        browser.close()
