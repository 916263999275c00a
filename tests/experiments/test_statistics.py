import numpy as np
import pytest
from scipy import stats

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
