import gymnasium as gym
import matplotlib as mpl
import numpy as np
import pytest
from made_studies import HOME, OPTIMAL, made_runs, made_sweep, write_study
from matplotlib.figure import Figure
from scipy import stats

import exactgym
from exactgym import InputError, plot

GRID = {"agent.lam": [0, 0.5, 0.8, 1], "agent.bonus": [0.001, 0.01, 0.1]}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    def metrics(steps):
        return {"_loss $^$": None if steps == 2 else 2.0 * steps}

    runs = made_sweep(GRID, lambda lam, bonus: 0.03 - lam / 50 + bonus / 10, metrics=metrics)
    return write_study(tmp_path_factory.mktemp("plot"), runs)


@pytest.fixture
def ax():
    """One of two. Nothing else may change, and what is drawn must be drawable."""
    figure, before = Figure(), dict(mpl.rcParams)
    ours, other = figure.subplots(1, 2)
    children = len(other.get_children())
    yield ours
    figure.draw_without_rendering()
    assert (figure.axes, figure.legends, figure.texts) == ([ours, other], [], [])
    assert len(other.get_children()) == children and dict(mpl.rcParams) == before


def middles(table, by, column="regret"):
    return table.groupby(by)[column].agg(lambda scores: stats.trim_mean(scores, 0.25))


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.slow
@pytest.mark.parametrize("read", [str, exactgym.load_results])
def test_a_sweep_gives_regret_against_a_setting_with_intervals(read, study, ax):
    assert plot.sweep(read(study), ax=ax) is ax.figure
    runs = exactgym.load_results(study).runs
    expected = middles(runs, ["agent.bonus", "agent.lam"])
    for bonus, bars in zip(GRID["agent.bonus"], ax.collections, strict=True):
        points = expected[bonus].reset_index().to_numpy()
        np.testing.assert_allclose(lines(ax)[str(bonus)], points)
        seeds = runs[runs["agent.bonus"] == bonus].groupby("agent.lam")["regret"]
        low, high = np.array(bars.get_segments())[:, :, 1].T
        assert (seeds.min() <= low + 1e-12).all() and (high <= seeds.max() + 1e-12).all()
        assert (low < points[:, 1]).all() and (points[:, 1] < high).all()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lam", "regret (exact, greedy)")


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1e-4, 3e-4, 1e-3], "log"),
        ([4, 16, 64, 256], "log"),
        ([0, 0.001, 0.01, 0.1], "symlog"),
        ([0.9, 0.99, 0.999], "logit"),
        ([0, 0.5, 0.8, 1], "linear"),
        (list(range(1, 50)), "linear"),
        ([-10, 1, 100], "linear"),
        ([True, "auto", [8, 8]], "linear"),
    ],
)
def test_a_settings_axis_suits_its_values(values, scale, tmp_path, ax):
    plot.sweep(write_study(tmp_path, made_sweep({"game.x": values}, lambda x: 0.01, 1)), ax=ax)
    assert ax.get_xscale() == scale
    low, high = ax.get_xlim()
    assert [low < x < high for x in ax.lines[0].get_xdata()] == [True] * len(values)
    assert all(isinstance(v, float) for v in values[1:2]) or not (ax.get_xticks() % 1).any()


def test_regrets_far_apart_get_a_log_axis_that_keeps_zero_and_owns_up_to_infinity(tmp_path, ax):
    runs = made_sweep({"agent.x": [1, 2, 3, 4]}, lambda x: [0, 1e-4, 0.1, np.inf][x - 1])
    plot.sweep(write_study(tmp_path, runs), ax=ax)
    assert ax.get_yscale() == "symlog" and ax.get_ylim()[0] < 0 < 0.1 < ax.get_ylim()[1]
    assert "infinite" in ax.get_title("right")


def test_two_settings_give_a_heat_map_with_its_holes(study, ax):
    runs, curves = exactgym.load_results(study)
    runs = runs[(runs["agent.lam"] < 1) | (runs["agent.bonus"] < 0.1)]
    plot.sweep((runs, curves), "lam", "agent.bonus", ax=ax)
    expected = middles(runs, ["agent.bonus", "agent.lam"]).unstack()
    np.testing.assert_allclose(ax.collections[0].get_array().filled(np.nan), expected)
    assert (ticks(ax.xaxis), ax.texts[-1].get_text()) == (["0", "0.5", "0.8", "1"], "no runs")


@pytest.mark.slow
def test_a_third_setting_is_pooled_with_a_word(tmp_path, ax):
    runs = made_sweep(GRID | {"game.size": [1, 2]}, lambda lam, *_: 0.03 - lam / 50)[1:]
    plot.sweep(write_study(tmp_path, runs), "lam", ax=ax)
    expected = middles(exactgym.load_results(tmp_path).runs, "agent.lam")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert len(ax.collections[0].get_segments()) == 4 and "pooled" in ax.get_title("right")


@pytest.mark.slow
@pytest.mark.parametrize("read", [str, exactgym.load_results])
def test_every_agent_has_a_curve_and_many_have_no_bands(read, study, ax):
    plot.curves(read(study), ax=ax)
    expected = middles(exactgym.load_results(study).curves, ["agent_label", "steps"])
    for agent in expected.index.levels[0]:
        np.testing.assert_allclose(lines(ax)[agent[2:]], expected[agent].reset_index())
    assert not ax.collections and not (ax.get_xticks() % 1).any()


def test_a_metric_is_drawn_under_its_own_name(study, ax):
    plot.curves(study, "_loss $^$", agent="a lam=0 bonus=0.1", ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [1, 2], [3, 6]]


def test_estimates_are_marked_and_banded_and_nothing_given_is_called_greedy(tmp_path, ax):
    runs = made_runs([0.02], agent="_mine", half=0.005, scored="as given", greedy_value=None)
    plot.curves(write_study(tmp_path, runs), "value", ax=ax)
    assert " ".join(ax.get_ylabel().split()) == "win probability (estimated, as given)"
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(OPTIMAL - 0.015)
    assert ax.get_legend().get_texts()[0].get_text() == "_mine"
    plot.policy(tmp_path, ax=ax)
    assert "estimated" in ax.get_title()


def test_a_policy_comes_from_a_run_a_study_or_an_evaluation(study, ax):
    result = exactgym.evaluate(gym.make("exactgym/DiceRace-v0", target=5), "safe")
    for source in (HOME, study, result):
        ax.clear()
        assert plot.policy(source, ax=ax) is ax.figure and ax.collections


def test_without_axes_a_notebook_gets_a_figure(study):
    assert plot.sweep(study)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: plot.sweep(s, "lamb"), "Did you mean 'lam'"),
        (lambda s: plot.sweep(s, "lam", "lam"), "two different"),
        (lambda s: plot.sweep(s, "lam", "bonus", "lam"), "two different"),
        (lambda s: plot.sweep(HOME), "sweep no setting"),
        (lambda s: plot.sweep(exactgym.load_results(s).runs), "both of the tables"),
        (lambda s: plot.sweep(exactgym.load_results(s)[::-1]), "runs has no column"),
        (lambda s: plot.curves(s, "loss"), "Unknown score"),
        (lambda s: plot.curves(s, agent="b"), "Unknown agent"),
        (lambda s: plot.curves(s, ax=Figure()), "one Matplotlib axes"),
        (lambda s: plot.curves(s / "nowhere"), "nowhere"),
        (lambda s: plot.policy(s, seed=9), "no run with seed 9"),
        (lambda s: plot.policy(exactgym.load_results(s)), "what evaluate gives"),
    ],
)
def test_bad_input_says_what_to_give(call, words, study):
    with pytest.raises(InputError, match=words):
        call(study)


def test_several_games_or_sweeps_ask_for_a_choice(tmp_path, ax):
    runs = [made_sweep({"agent.x": [1, 2]}, lambda x: 0.01, 1, game=game) for game in "gh"]
    write_study(tmp_path, [*runs[0], *runs[1]])
    for function in (plot.curves, plot.sweep, plot.policy):
        with pytest.raises(InputError, match="game="):
            function(tmp_path, ax=ax)
        function(tmp_path, ax=ax, game="h")
