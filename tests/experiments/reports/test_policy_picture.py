"""Cells are found by the colours of the image, so the page's own geometry is not trusted."""

import base64
import io
import os
import pickle
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy import ndimage

import exactgym
from exactgym import evaluate, solve
from exactgym.core.checks import InputError
from exactgym.evaluation.policy_maps import policy_map
from exactgym.experiments.reports.figure_jobs import draw_run
from exactgym.experiments.reports.page import templates
from exactgym.experiments.store.run import read_run
from exactgym.figures.canvas import COLOURS
from exactgym.figures.maps import UNKNOWN
from exactgym.figures.policy_picture import picture_of
from exactgym.figures.policy_plots import FADED
from helpers import ROOT, case, make

NASTY = "</script><img src=x onerror=alert(1)> $x^$"
PAGE = """{% import "policy_picture.html.jinja" as policy %}<!doctype html><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline';
 script-src '{{ script_hash }}'">
<link rel="icon" href="data:,">{{ policy.assets() }}<body style="font-family: sans-serif">
{% for drawn in pictures %}{{ policy.picture(drawn, about) }}{% endfor %}"""
OLD_RUN = ROOT / "tests/fixtures/run-2-frozen-lake"


@dataclass
class Hostile(exactgym.Game):
    start = "a " + NASTY

    def actions(self, state):
        return [NASTY, "wait"] if state == self.start else ["wait"]

    def outcomes(self, state, action):
        yield 1, "b " + NASTY, 2.0 if action == NASTY else 0.25, state != self.start


RACE, LAKE = make("DiceRace", target=12), "FrozenLake-v1"
RACE_ACTIONS = np.random.default_rng(0).integers(3, size=144)
TRIAL, DUEL = case("trial"), make("DiceDuel")
POLICIES = {
    "race": (RACE, RACE_ACTIONS),
    "lake": (LAKE, np.tile([0.125, 0.5, 0.375, 0], (16, 1))),
    "hostile": (Hostile(), {Hostile.start: "wait", "b " + NASTY: "wait"}),
    "trial": (TRIAL, lambda seen: np.full((len(seen), 1), 0.2)),
    "duel": (DUEL, lambda seen: np.zeros(len(seen), int)),
}
NAMES = [*POLICIES, "old"]


@pytest.fixture(scope="module")
def pictures():
    found = {}
    for name, (env, policy) in POLICIES.items():
        result = evaluate(env, policy)
        picture = policy_map(result._problem, result._values)
        if name == "hostile":
            picture = replace(picture, learned=np.array([picture.learned[0], UNKNOWN]))
        found[name] = picture_of(picture, NASTY)
    return found | {"old": draw_run(OLD_RUN, read_run(OLD_RUN), "old")}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        assert not os.environ.get("EXACTGYM_REQUIRE_BROWSER")
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium,
            args=["--disable-background-networking", "--disable-component-update"],
        )


class Reader:
    """Someone with a mouse, or on a phone."""

    def __init__(self, page, is_phone):
        self.page, self.is_phone = page, is_phone

    def look_at(self, name):
        """Give the panels' frames, as left, top, right and bottom shares of the image."""
        self.image = self.page.locator("figure img").nth(NAMES.index(name))
        source = self.image.evaluate("image => image.currentSrc").partition(",")[2]
        self.pixels = imread(io.BytesIO(base64.b64decode(source)))[..., :3]
        height, width, _ = self.pixels.shape
        outlines = ndimage.find_objects(ndimage.label(self.pixels.max(axis=2) < 0.3)[0])
        frames = []
        for rows, columns in outlines:
            dark = self.pixels[rows, columns].max(axis=2) < 0.3
            if min(dark.shape) > 150:
                across, down = (
                    np.flatnonzero(dark.mean(1) > 0.8),
                    np.flatnonzero(dark.mean(0) > 0.8),
                )
                x, y = columns.start + down[[0, -1]] + 0.5, rows.start + across[[0, -1]] + 0.5
                frames.append((x[0] / width, y[0] / height, x[1] / width, y[1] / height))
        return sorted(frames, key=lambda frame: frame[0] + frame[1])

    def point(self, frame, across, down):
        """Give the tip's paragraphs by class, its table, and the colour that is pointed at."""
        x, y = frame[0] + across * (frame[2] - frame[0]), frame[1] + down * (frame[3] - frame[1])
        place = self.image.evaluate(
            """async (image, [x, y]) => {
                const before = image.getBoundingClientRect();
                scrollBy(0, before.top + y * before.height - 400);
                dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
                const box = image.getBoundingClientRect();
                return [box.left + x * box.width, box.top + y * box.height];
            }""",
            [x, y],
        )
        (self.page.touchscreen.tap if self.is_phone else self.page.mouse.move)(*place)
        height, width, _ = self.pixels.shape
        return self.tip() | {"colour": self.pixels[int(y * height), int(x * width)]}

    def tip(self):
        tip = self.page.evaluate(
            """async () => {
                for (let wait = 0; wait < 500 && !document.querySelector("#policy-tip"); wait++)
                    await new Promise((done) => setTimeout(done, 10));
                const tip = document.querySelector("#policy-tip");
                const all = (selector) => [...tip.querySelectorAll(selector)];
                const {left, top, right, bottom} = tip.getBoundingClientRect();
                return {
                    ...Object.fromEntries(all("p").map((p) => [p.className, p.textContent])),
                    text: tip.textContent,
                    rows: all("tr").slice(1).map((row) => [...row.cells].map((c) => c.textContent)),
                    room: Math.min(left, top, innerWidth - right, innerHeight - bottom),
                };
            }"""
        )
        assert tip["room"] >= 0
        return tip


@pytest.fixture(scope="module", params=[1280, 375])
def reader(request, browser, pictures, tmp_path_factory):
    path, is_phone = tmp_path_factory.mktemp("page") / "page.html", request.param < 500
    html = templates().from_string(PAGE).render(pictures=pictures.values(), about=NASTY)
    path.write_text(html, "utf-8")
    size = {"width": request.param, "height": 667}
    page, troubles = browser.new_page(viewport=size, has_touch=is_phone, is_mobile=is_phone), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda trouble: troubles.append(str(trouble)))
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    yield Reader(page, is_phone)
    assert not troubles


def assert_true_to_its_digits(text, value):
    assert text == f"{value:.{len(text.partition('.')[2])}f}" and len(text) >= 6


@pytest.mark.slow
def test_every_panel_of_a_map_shows_the_state_that_is_pointed_at(reader):
    best, visits, frames = solve(RACE), evaluate(*POLICIES["race"]).visits, reader.look_at("race")
    assert len(frames) == 3
    assert (frames[0][2] - frames[0][0]) * reader.image.bounding_box()["width"] > 280
    faded = set()
    for panel, x, y, corner in [
        (0, 0, 0, 0.2), (0, 11, 11, 0.8), (0, 1, 0, 0.5), (0, 6, 4, 0.2), (1, 0, 11, 0.8),
        (1, 7, 9, 0.2), (2, 11, 0, 0.8), (2, 4, 6, 0.2),
    ]:  # fmt: skip
        tip = reader.point(frames[panel], (x + corner) / 12, 1 - (y + corner) / 12)
        at = best.at((x, y))
        action = RACE_ACTIONS[at.row]
        assert (tip["state"], tip["choice"]) == (f"{x}-{y}", f"Agent: {best.actions[action]}")
        assert [row[0] for row in tip["rows"]] == list(best.actions)
        for name, value, is_optimal, is_chosen in tip["rows"]:
            assert_true_to_its_digits(value, at.q_values[name])
            assert bool(is_optimal) == (at.q_values[name] > at.value - 1e-12)
            assert bool(is_chosen) == (name == best.actions[action])
        assert float(tip["visits"].split(": ")[1].split(",")[0]) == float(f"{visits[at.row]:.2g}")
        if panel == 0:
            strength = FADED if "faded" in tip["visits"] else 1
            colour = 1 - strength * (1 - np.array(to_rgb(COLOURS[action])))
            assert tip["colour"] == pytest.approx(colour, abs=0.01)
            faded.add(strength)
    assert faded == {FADED, 1}


@pytest.mark.slow
def test_a_grid_is_read_from_the_top_and_a_random_policy_gives_its_chances(reader):
    best, frames = solve(LAKE), reader.look_at("lake")
    for frame, row, column in zip(frames, (0, 3, 2), (1, 2, 0), strict=True):
        tip = reader.point(frame, (column + 0.1) / 4, (row + 0.9) / 4)
        at = best.at(4 * row + column)
        assert tip["state"] == f"state {4 * row + column}" and "at step 0" in tip["text"]
        assert [row[3] for row in tip["rows"]] == ["12.5%", "50.0%", "37.5%", "0.0%"]
        for shown, value in zip(tip["rows"], at.q_values.values(), strict=True):
            assert_true_to_its_digits(shown[1], value)


@pytest.mark.slow
def test_arrow_keys_step_from_cell_to_cell(reader):
    for name, start, after in [("lake", 0.3, "state 2"), ("race", 0.3, "4-9")]:
        reader.point(reader.look_at(name)[0], start, start)
        reader.image.evaluate("image => image.closest('[tabindex]').focus({preventScroll: true})")
        for key in ("ArrowRight", "ArrowUp"):
            reader.page.keyboard.press(key)
        assert reader.tip()["state"] == after


@pytest.mark.slow
def test_a_users_names_stay_text_and_masked_actions_are_marked(reader):
    acts, lost = reader.look_at("hostile")
    first, second = reader.point(acts, 0.1, 0.5), reader.point(lost, 0.9, 0.5)
    assert first["state"] == f"state {Hostile.start!r}" and first["regret"] == "Regret: 1.8"
    assert first["rows"] == [[NASTY, "2.2500", "✓", ""], ["wait", "0.5000", "", "●"]]
    assert second["rows"] == [[NASTY, "masked", "", ""], ["wait", "0.2500", "✓", ""]]
    assert second["choice"].startswith("Agent: unknown")
    assert reader.page.evaluate("document.images.length") == len(NAMES)
    assert NASTY in reader.page.inner_text("figcaption")


@pytest.mark.slow
def test_a_real_action_is_shown_with_its_value_beside_the_optimal_one(reader):
    best, result = solve(TRIAL), evaluate(*POLICIES["trial"])
    tip = reader.point(reader.look_at("trial")[0], 0.95, 0.5)
    row = best.at("none").row
    (optimal, value, _), (pace, its_value, _) = tip["rows"]
    assert "no leader" in tip["state"] and (optimal, pace) == ("0.25", "0.6")
    assert_true_to_its_digits(value, best.values[row])
    assert_true_to_its_digits(its_value, result.values[row])


@pytest.mark.slow
def test_any_of_a_duels_331_dice_can_be_pointed_at(reader):
    (frame,), best = reader.look_at("duel"), solve(DUEL)
    at = best.at(best.states[0])
    tip = reader.point(frame, (122 + 16.5) / 363, 0.5)  # the axis has a margin of 5% at each end
    rows = {name: rest for name, *rest in tip["rows"]}
    assert len(rows) == 14 and "and 317 more" in tip["text"]
    assert rows[best.actions[0]][2] == "●" and rows.keys() & set(best.actions[120:125])
    for name, (value, *_) in rows.items():
        assert_true_to_its_digits(value, at.q_values[name])


@pytest.mark.slow
def test_an_old_run_shows_what_it_stored_and_says_what_it_did_not(reader):
    tip = reader.point(reader.look_at("old")[1], 2.5 / 4, 3.5 / 4)
    with np.load(OLD_RUN / "picture.npz") as stored:
        assert tip["choice"] == f"Agent: action {stored['learned'][3, 2]}"
    assert tip["state"] == "column 2, row 3" and not tip["rows"]
    assert tip["best"] == f"Optimal: action {solve(LAKE).at(14).action}"
    assert "did not store" in tip["text"]


def test_a_picture_can_come_back_from_a_worker(pictures):
    picture = pickle.loads(pickle.dumps(pictures["race"]))
    assert picture == pictures["race"]
    assert picture.pdf.startswith(b"%PDF")


@pytest.mark.slow
def test_damaged_details_are_named(tmp_path):
    with np.load(OLD_RUN / "picture.npz") as stored:
        np.savez(tmp_path / "picture.npz", **stored, details=np.frombuffer(b"{", np.uint8))
    with pytest.raises(InputError, match=r"picture\.npz is damaged.*'details'"):
        draw_run(tmp_path, read_run(OLD_RUN), "agent")
