import numpy as np
import pandas as pd
import pytest
from scipy import stats

from exactgym import InputError
from exactgym.experiments import statistics
from helpers import assert_mean_is


def test_the_interquartile_mean_and_its_interval_match_scipy():
    scores = list(np.random.default_rng(0).normal([[0], [3], [4]], 1, (3, 12)))
    ours = statistics.interquartile_mean(scores)
    assert ours.value == pytest.approx(np.sort(np.ravel(scores))[9:27].mean())
    peer = stats.bootstrap(
        scores,
        lambda *s, axis: stats.trim_mean(np.concatenate(s, axis), 0.25, axis),
        method="percentile",
        rng=1,
    )
    assert ours[1:] == pytest.approx(tuple(peer.confidence_interval), abs=0.05)
    assert statistics.interquartile_mean([scores[0], scores[1][:4]])[1:] == (None, None)


def test_improvement_is_mann_whitney_by_task():
    a, b = np.random.default_rng(0).integers(4, size=(2, 3, 8))
    expected = np.mean(
        [stats.mannwhitneyu(x, y[:6]).statistic / 48 for x, y in zip(a, b, strict=True)]
    )
    found = statistics.probability_of_improvement(list(a), list(b[:, :6]))
    assert found.low < found.value == pytest.approx(expected) and found.value < found.high


def test_profiles_steps_and_areas_by_hand():
    assert statistics.performance_profile([[0, 1], [1, 1, 1, 2]], [-1, 0, 1, 2]).tolist() == [
        1,
        0.75,
        0.125,
        0,
    ]
    curve = [0, 10, 30], [4, 2, 0]
    assert statistics.regret_area(*curve) == pytest.approx((30 + 20) / 30)
    assert [statistics.steps_to_regret(*curve, goal) for goal in (5, 2, 1, -1)] == [
        0,
        10,
        30,
        np.inf,
    ]


def test_the_chance_of_misranking_matches_sampling():
    a, b = np.random.default_rng(0).binomial(100, [[0.6], [0.55]], (2, 200_000))
    assert_mean_is((b > a) + (b == a) / 2, statistics.misranking(0.6, 0.55, 100))


@pytest.mark.parametrize(("p", "q"), [(0.6, 0.55), (0.9, 0.5), (1, 0.99), (0.01, 0), (1, 1)])
@pytest.mark.parametrize("episodes", [1, 100, 1000])
def test_the_chance_of_misranking_matches_scipys_binomial(p, q, episodes):
    wins = np.arange(episodes + 1)
    beaten = stats.binom.sf(wins, episodes, q) + stats.binom.pmf(wins, episodes, q) / 2
    expected = stats.binom.pmf(wins, episodes, p) @ beaten
    assert statistics.misranking(p, q, episodes) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series])
def test_one_games_scores_may_be_a_flat_list(kind):
    ours, theirs = [9, 1, 2, 3, 7], [0, 2, 4, 1, 1]
    middle = statistics.interquartile_mean(kind(ours))
    assert middle.value == 4 and middle == statistics.interquartile_mean([ours])
    chance = statistics.probability_of_improvement(kind(ours), kind(theirs))
    assert chance.value == pytest.approx((5 + 2 + 3.5 + 4 + 5) / 25) and chance.low is not None
    assert statistics.performance_profile(kind(ours), [2]).tolist() == [0.6]


@pytest.mark.parametrize("scores", [[], [[]], [1, [2]], [1, 2, 3, np.nan], ["a"], 3, [[[1]]]])
def test_scores_that_are_no_numbers_are_refused(scores):
    with pytest.raises(InputError, match="score"):
        statistics.interquartile_mean(scores)


def test_agents_are_compared_on_the_same_games():
    with pytest.raises(InputError, match="2 games and the other for 1"):
        statistics.probability_of_improvement([[1], [2]], [1, 2])
