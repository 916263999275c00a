import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import exactgym
from exactgym import evaluate, solve
from exactgym.evaluation import policy_maps
from exactgym.evaluation.policy_maps import policy_map, rarely_visited
from exactgym.exact.values.policy_values import PolicyValues
from exactgym.experiments.store.files import to_npz
from exactgym.figures.canvas import COLOURS
from exactgym.figures.maps import UNKNOWN
from exactgym.figures.policy_plots import FADED, plot_optimum, plot_policy
from helpers import case, make


@dataclass
class Fork(exactgym.Game):
    """Each step goes right, and from the start it also goes up by these chances."""

    start = (0, 0)
    chances = (0.9, 0.092, 0.005, 0.003)

    def actions(self, state):
        return ["good", "poor"]

    def outcomes(self, state, action):
        x, y = state
        for up, chance in enumerate(self.chances if x == 0 else [1]):
            yield chance, (x + 1, y + up), float(action == "good"), x == 2


def map_of(env, policy):
    result = evaluate(env, policy)
    return policy_map(result._problem, result._values)


def details_of(picture):
    details = json.loads(picture.details.tobytes())
    return details | {"cells": np.cumsum(details["gaps"])}


def sampled(env, policy, seen):
    """What an estimate knows of a policy, if play met only the rows that were `seen`."""
    result = evaluate(env, policy)
    problem, exact = result._problem, result._values
    values, is_box = PolicyValues(lambda: problem.optimum), not solve(env).actions
    met = seen(exact.visits)
    values.visits, values.costs = exact.visits * met, exact.costs * met
    values.choices = (exact.choices if is_box else exact.probabilities) * met[:, None]
    return policy_map(problem, values)


def colour_at(figure, points, panel=0):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = figure.axes[panel].transData.transform(points).astype(int).T
    return pixels[y, x]


def words(figure):
    return " | ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize(
    ("visits", "rare"),
    [
        ([1, 0.004, 0.005, 0.006, 0], [0, 1, 1, 0, 1]),
        ([1, 0.004, 0.004, 0.004], [0, 0, 0, 0]),  # not two of three that are alike
        ([np.inf, 1, 0.5, 0.001], [0, 0, 0, 1]),
        ([1e6, 1, 0], [0, 0, 1]),  # loitering in one state does not fade the start
        ([0.001, 0.002, 0], [0, 0, 1]),  # most episodes end before any decision
    ],
)
def test_the_faded_states_together_get_under_one_visit_in_100_episodes(visits, rare):
    assert rarely_visited(np.array(visits)).tolist() == list(map(bool, rare))


@pytest.mark.slow
def test_only_the_agents_panel_fades_and_says_so():
    result, blue = evaluate(Fork(), "optimal"), np.array(to_rgb(COLOURS[0]))
    # The top row's two states get 0.006 visits; the next row's would bring that to 0.016.
    points, plain = [(0, 0), (1, 2), (1, 3), (2, 3)], np.tile(blue, (4, 1))
    faded = np.array([blue, blue, *[1 - FADED * (1 - blue)] * 2])
    for figure, panel, colours in [
        (result.plot(), 0, faded),
        (result.heat_map(), 0, faded),
        (result.heat_map(), 1, plain),
    ]:
        assert colour_at(figure, points, panel) == pytest.approx(colours, abs=0.01)
        assert "faded: hardly ever visited" in words(figure)
    for alone in (solve(Fork()).plot(), plot_optimum(map_of(Fork(), "optimal"), "title")):
        assert colour_at(alone, points) == pytest.approx(plain, abs=0.01)
        assert "faded" not in words(alone)


def test_a_line_fades_unless_it_is_of_the_optimum_alone():
    picture = map_of(make("TimeTrial", teams=6, position=3), "optimal")
    picture = replace(picture, rare=np.arange(len(picture.x)) == 0)
    marks = plot_policy(picture).axes[0].collections[0].get_edgecolor()
    assert marks[:, 3].tolist() == [FADED] + [1] * (len(picture.x) - 1)
    assert "faded" not in words(plot_optimum(picture, "title"))


def test_under_a_time_limit_visits_count_on_every_step():
    picture = map_of("FrozenLake-v1", "random")
    assert picture.rare[:2].tolist() == [[False] * 4, [False, True, False, True]]  # two holes
    assert details_of(picture)["q_words"] == ["at step 0"]


@pytest.mark.slow
def test_a_policy_that_gets_stuck_keeps_its_path_and_its_infinite_regret():
    picture = map_of("CliffWalking-v1", np.zeros(48, int))  # up, and then against the wall
    assert not picture.rare[:, 0].any() and picture.rare[:3, 1:].all()
    stuck, on_the_way = colour_at(plot_policy(picture), [(0, 0), (0, 1)], panel=2)
    assert stuck == pytest.approx(to_rgb(COLOURS[2]), abs=0.01) and on_the_way.max() < 0.1


def test_all_that_a_merged_cell_shows_is_of_its_most_visited_state(monkeypatch):
    monkeypatch.setattr(policy_maps, "MAX_CELLS", 7)
    env, actions = case("race"), np.random.default_rng(0).integers(3, size=400)
    result, best = evaluate(env, actions), solve(env)
    picture, states = map_of(env, actions), np.array(best.states)
    details, cells = details_of(picture), states[:, 1] // 3 * 7 + states[:, 0] // 3
    assert details["cells"].tolist() == list(range(49))
    for cell, name in enumerate(details["states"]):
        at = best.at(tuple(map(int, name.split("-"))))
        assert cells[at.row] == cell and details["counts"][cell] == (cells == cell).sum()
        assert result.visits[at.row] == result.visits[cells == cell].max()
        assert picture.learned.flat[cell] == actions[at.row]
        assert details["q"][cell] == [round(q * 1e5) for q in at.q_values.values()]
        assert picture.regret.flat[cell] == pytest.approx(
            result.regret_by_state[cells == cell].sum(), abs=1e-8
        )


def test_a_slice_that_play_never_meets_gives_way_to_the_states_that_it_does():
    env = make("Pig", target=25, opponent="hold-at-20")  # so their score is never 7
    assert map_of(env, "optimal").labels.note == "actions where their score is 7"
    picture = map_of(env, "random")
    assert picture.labels.note == "each cell shows its most visited state"
    assert details_of(picture)["states"][0] == "0-0 with a turn total of 0"
    assert not picture.rare[0, 0]


def test_a_state_that_was_never_sampled_has_no_action():
    picture = sampled(Fork(), lambda seen: np.ones(len(seen), int), lambda visits: visits > 0.01)
    assert picture.learned[:, 1].tolist() == [1, 1, UNKNOWN, UNKNOWN] and picture.mixture is None
    figure = plot_policy(picture)
    seen, unseen = colour_at(figure, [(1, 0), (1, 3)])
    assert seen == pytest.approx(to_rgb(COLOURS[1]), abs=0.01) and np.ptp(unseen) == 0
    assert "unknown" in words(figure) and "faded" not in words(figure)

    line = sampled(case("trial"), "optimal", lambda visits: visits == visits.max())
    assert line.known.sum() == 1 < len(line.x) and "unknown" in words(plot_policy(line))


def test_sampled_actions_are_pooled_over_the_steps_of_a_time_limit():
    picture = sampled("FrozenLake-v1", np.full(16, 2), lambda visits: visits > 0)
    assert picture.learned[2, :3].tolist() == [2, 2, 2]  # none of them is met at step 0


def test_a_race_with_331_dice_is_stored_small():
    env = make("DiceRace", target=30, dice="equal-sum")
    probs = np.random.default_rng(0).dirichlet(np.ones(331), 900)
    picture, best = map_of(env, probs), solve(env)
    assert len(to_npz(picture.arrays())) < 100_000  # its probabilities alone take a megabyte
    details = details_of(picture)
    for name, listed in zip(details["states"], details["listed"], strict=True):
        at = best.at(tuple(map(int, name.split("-"))))
        assert {probs[at.row].argmax(), best.actions.index(at.action)} <= set(listed)
