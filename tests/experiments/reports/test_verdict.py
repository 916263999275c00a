import math

import numpy as np
import pytest
from made_studies import BASE, made_run, made_runs, made_sweep

from exactgym.experiments.reports.comparison import Group, grouped
from exactgym.experiments.reports.export import rows_of
from exactgym.experiments.reports.sweeps import Sweep, find_sweeps
from exactgym.experiments.reports.verdict import Contest, standings, sweep_verdict, verdict

CLOSE = np.array([1, 2, 3, 4, 5]) / 1000


def said(**regrets):
    runs = [run for name, each in regrets.items() for run in made_runs(each, agent=name)]
    return verdict(Contest(grouped(rows_of(runs)), BASE))


def bare(values, name="", **settings):
    rows = [
        {"value": v, "regret": -v, "seed": seed, "error": 0, "optimal": 0, **settings}
        for seed, v in enumerate(values)
    ]
    return Group("g", name, rows)


NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: -rng.lognormal(0, 2, shape),
    "solved or stuck": lambda rng, shape: np.where(rng.random(shape) < 0.5, 0, -np.inf),
}


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("agents", [2, 12])
def test_among_identical_agents_any_claim_is_rare(noise, agents):
    studies = NOISES[noise](np.random.default_rng(0), (500, agents, 5))
    found = [set(standings(list(map(bare, study))).values()) for study in studies]
    assert np.mean(["best" in each for each in found]) <= 0.05
    assert np.mean(["worse" in each for each in found]) <= 0.05


@pytest.mark.slow
def test_of_two_equal_leaders_neither_is_often_named_and_the_rest_are_set_aside():
    means = np.array([5, 5, *[0] * 4])[:, None]
    studies = np.random.default_rng(1).normal(means, 1, (400, 6, 5))
    found = [list(standings(list(map(bare, study))).values()) for study in studies]
    assert np.mean(["best" in each for each in found]) <= 0.05
    assert np.mean([each[2:] == ["worse"] * 4 for each in found]) > 0.9


def test_a_clear_winner_among_twelve_is_named():
    means = np.array([4, *[0] * 11])[:, None]
    studies = np.random.default_rng(2).normal(means, 1, (100, 12, 5))
    groups = [list(map(bare, study)) for study in studies]
    assert np.mean([standings(each)[each[0]] == "best" for each in groups]) > 0.9
    text = said(slow=CLOSE + 0.01, quick=CLOSE, stuck=[math.inf] * 5)
    assert "quick does best, clearly ahead of the other 2" in text
    assert f"reaches {BASE.optimal - 0.003:.4f}" in text


def test_without_a_winner_it_says_who_is_level_and_who_is_worse():
    text = said(a=CLOSE, b=CLOSE + 0.0005, c=CLOSE + 0.02)
    assert "cannot tell apart a and b" in text and "c is clearly worse" in text
    assert "does best" not in text


def test_rounding_error_makes_no_winner():
    assert "cannot tell the 2 apart" in said(a=[0.01] * 5, b=[0.01 + 1e-15] * 5)
    assert "a does best" in said(a=[0.01] * 5, b=[0.0101] * 5)


@pytest.mark.parametrize("seeds", [1, 4])
def test_too_few_seeds_rank_nobody(seeds):
    text = said(a=CLOSE[:seeds], b=CLOSE[:seeds] + 0.02)
    assert "takes 5 seeds" in text and "best " not in text
    text = said(a=CLOSE, b=CLOSE + 0.02, c=[0] * seeds)
    assert "a does best among those with 5 seeds or more" in text and "to rank c" in text


@pytest.mark.parametrize(("half", "is_named"), [(0.001, True), (0.02, False)])
def test_an_estimate_must_win_by_more_than_its_interval(half, is_named):
    runs = made_runs(CLOSE, half=half) + made_runs(CLOSE + 0.01, agent="b")
    text = verdict(Contest(grouped(rows_of(runs)), BASE))
    assert ("a does best" in text) == is_named
    assert "≈" in text and "estimate" in text and "exact" not in text


def test_a_sweep_says_which_setting_matters():
    grid = {"agent.rate": [0.1, 1, 10], "agent.idle": ["x", "y"], "game.size": [1]}
    runs = made_sweep(grid, lambda rate, *_: 0.01 * (1 + np.log10(2 * rate) ** 2))
    (sweep,) = find_sweeps(grouped(rows_of([*runs[3:], made_run(0.1, agent="plain")])))
    text = sweep_verdict(sweep)
    assert "rate matters" in text and "lowest at 1 and highest at 10" in text
    assert "No clear effect on regret is seen from idle" in text and "size" not in text


def test_runs_that_repeat_a_seeds_luck_do_not_make_a_setting_matter():
    found = []
    for luck in np.random.default_rng(3).normal(size=(300, 4, 5)):  # the same for every y
        groups = [bare(luck[x], **{"a.x": x, "a.y": y}) for x in range(4) for y in range(3)]
        found.append(any(Sweep("g", "a", ("a.x", "a.y"), groups).effects.values()))
    assert np.mean(found) <= 0.05


def test_a_leader_below_the_baseline_is_said_to_be_worse_and_is_given_no_share():
    below, above = said(a=[0.4]), said(a=[0.001])
    assert "worse than the baseline" in below and "of the way" not in below
    assert "of the way" in above and "worse" not in above
