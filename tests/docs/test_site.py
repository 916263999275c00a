"""The site builds strictly, and works in a browser with no network."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT

pytestmark = pytest.mark.slow

MEMBERS = {
    "Solution": "value error low high is_upper_bound observations values q_values predict states"
    " actions at to_frame plot horizon note observation_space action_space",
    "Evaluation": "value optimal regret error is_upper_bound regret_low deterministic scored note"
    " values visits regret_by_state probabilities q_values occupancy gain forfeits return_std"
    " return_distribution return_distance at to_frame optimal_share episode_length mistakes plot"
    " heat_map critic_error policy_gradient gradient_cosine",
    "Estimate": "value low high optimal regret is_upper_bound note episodes to_frame mistakes",
    "RecordRegret": "episode_regrets cumulative_regret running_regrets is_upper_bound",
    "ExactCallback": "curve",
    "envs.single.GameEnv": "get_state set_state state_of",
    "testing": "assert_learns PROBES",
    "plot": "curves sweep policy",
    "experiments.statistics": "interquartile_mean probability_of_improvement performance_profile"
    " steps_to_regret regret_area misranking",
}


def build(root, site):
    command = [sys.executable, root / "docs/tools/build.py", site]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done = build(ROOT, folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture
def phone(site):
    """A tab of a phone's width, which may read the site's files and nothing else."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        assert not os.environ.get("EXACTGYM_REQUIRE_BROWSER")
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium,
            args=["--disable-background-networking", "--disable-component-update"],
        )
        tab = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
        requested, errors = set(), []
        tab.on("request", lambda request: requested.add(request.url))
        tab.on("pageerror", errors.append)
        yield tab
        assert [url for url in requested if not url.startswith((site.as_uri(), "blob:"))] == []
        assert errors == []


def test_no_page_loads_anything_from_another_host(site):
    pages = list(site.rglob("*.html"))
    assert len(pages) > 60
    for page in pages:
        assert not re.search(r'(src|<link[^>]* href)="(https?:)?//', page.read_text("utf-8")), page


@pytest.mark.parametrize(
    "page", ["how-to/score-a-jax-policy", "reference/api/scoring", "explanation/performance"]
)
def test_wide_code_and_tables_fit_a_phone(site, phone, page):
    phone.goto((site / f"{page}.html").as_uri())
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_formulas_are_typeset(site, phone):
    phone.goto((site / "tutorial.html").as_uri())
    above, below = (part.bounding_box() for part in phone.locator("mfrac > *").all())
    assert above["y"] + above["height"] <= below["y"]
    for page in site.rglob("*.html"):
        text = re.sub(r"<(code|script).*?</\1>", "", page.read_text("utf-8"), flags=re.DOTALL)
        assert not re.search(r"\$|\\[a-z]{3}", text), page


def test_search_finds_a_page(site, phone):
    phone.goto((site / "index.html").as_uri())
    phone.locator("label.md-header__button[for=__search]").click()
    phone.get_by_placeholder("Search").fill("Gaffke")
    phone.locator("a[href*='explanation/estimates.html']", has_text="Gaffke").first.click()
    phone.wait_for_url(re.compile("explanation/estimates.html"))


@pytest.mark.parametrize("name", MEMBERS)
def test_the_reference_has_every_member(site, name):
    text = "".join(page.read_text("utf-8") for page in site.glob("reference/api/*.html"))
    entry = text.partition(f'<h2 id="exactgym.{name}"')[2].partition("<h2 ")[0]
    assert [
        member
        for member in MEMBERS[name].split()
        if not re.search(rf'{name}\.{member}"|<code>{member}</code>', entry)
    ] == []


def test_the_reference_has_results_fields_and_no_private_name(site):
    text = "".join(page.read_text("utf-8") for page in site.glob("reference/api/*.html"))
    assert re.findall(r'id="exactgym[\w.]*\._\w+', text) == []
    for field in ("leg_wins", "points", "beats", "equilibrium", "distance", "areas"):
        assert f">{field}<" in text


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("[a page](lost.md)", "lost.md"),
        ("[a section](index.md#lost)", "anchor does not exist"),
        ("::: exactgym.lost", "exactgym.lost"),
        ("::: exactgym.stale", "does not appear in the function signature"),
    ],
)
def test_a_broken_link_or_reference_fails_the_build(fault, complaint, tmp_path):
    shutil.copytree(ROOT / "docs/tools", tmp_path / "docs/tools")
    settings = tmp_path / "docs/tools/zensical.toml"
    settings.write_text(re.sub(r"(?ms)^nav = \[.*?^\]", "", settings.read_text()))
    (tmp_path / "__init__.py").write_text('def stale():\n """A.\n\n Args:\n     gone: B.\n """')
    (tmp_path / "docs/index.md").write_text(f"# Home\n\n{fault}\n")
    done = build(tmp_path, tmp_path / "site")
    assert done.returncode != 0 and complaint in done.stdout + done.stderr
    assert not (tmp_path / "site").exists()


def test_the_build_replaces_no_folder_but_a_site(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="new or empty"):
        runpy.run_path(str(ROOT / "docs/tools/build.py"))["build"](tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
