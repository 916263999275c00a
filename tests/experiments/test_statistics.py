import itertools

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
    assert statistics.stratified_iqm(scores) == pytest.approx(ours, rel=1e-14)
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


@pytest.mark.parametrize("seed", range(4))
def test_the_rank_sum_test_counts_every_way_to_split_the_scores(seed):
    scores = np.random.default_rng(seed).choice([-np.inf, 0, 1, 2, 2.5], 11)

    def wins(chosen):
        rest = np.delete(scores, chosen)
        return sum((a > b) + (a == b) / 2 for a in scores[list(chosen)] for b in rest)

    every = [wins(chosen) for chosen in itertools.combinations(range(11), 5)]
    expected = np.mean(np.array(every) >= wins(range(5)))
    assert statistics.rank_sum_p(scores[:5], scores[5:]) == pytest.approx(expected)


def test_the_large_sample_tests_match_scipy():
    a, b, *rest = np.random.default_rng(0).normal([[0.4], [0], [0], [0], [0.2]], 1, (5, 40))
    assert statistics.rank_sum_p(a, b) == pytest.approx(
        stats.mannwhitneyu(a, b, alternative="greater").pvalue
    )
    for count in range(4):
        samples = [a.round(), b[:7].round(), *np.round(rest[:count])]
        assert statistics.kruskal_wallis_p(samples) == pytest.approx(stats.kruskal(*samples).pvalue)


@pytest.mark.parametrize("seed", range(5))
def test_each_step_of_kruskal_wallis_is_scipys_test_of_the_samples_that_are_left(seed):
    rng = np.random.default_rng(seed)
    samples = [rng.normal(-i / 4, 1, rng.integers(5, 12)).round(seed % 2) for i in range(9)]
    samples[3][0] = samples[6][:2] = -np.inf
    expected = [stats.kruskal(*samples[:k]).pvalue for k in range(9, 1, -1)]
    assert list(statistics.kruskal_wallis_steps(samples)) == pytest.approx(expected, rel=1e-10)


def test_scores_that_tie_only_through_a_third_part_when_it_is_left_out():
    # With the last sample each score is within 1 of the next, so all tie.
    found = statistics.kruskal_wallis_steps([[2, 2], [0, 0], [1]], tolerance=1)
    assert list(found) == [1, pytest.approx(stats.kruskal([2, 2], [0, 0]).pvalue)]


def test_scores_within_the_tolerance_tie_and_so_do_equal_infinities():
    scores = [np.inf, 1, -np.inf, 1 + 1e-9, np.inf, 2]
    assert statistics.ranks(scores, 1e-6).tolist() == [5.5, 2.5, 1, 2.5, 5.5, 4]
    assert statistics.kruskal_wallis_p([[1, 1 + 1e-9], [1, 1]], 1e-6) == 1


def test_kruskal_wallis_with_ties_and_infinities_by_hand():
    # The ranks are 1.5, 1.5, 3 and 4, 5.5, 5.5, so H = (4.5² + 4.5²) / 3 / 3.3 with one degree.
    found = statistics.kruskal_wallis_p([[-np.inf, -np.inf, 0], [1, np.inf, np.inf]])
    assert found == pytest.approx(2 * stats.norm.sf(np.sqrt(13.5 / 3.3)))


@pytest.mark.parametrize("runs", range(1, 10))
def test_a_missing_run_counts_for_nothing_and_an_infinite_one_may_be_trimmed(runs):
    scores = np.append(np.random.default_rng(runs).normal(size=runs - 1), np.inf)
    expected = np.sort(scores)[runs // 4 : runs - runs // 4].mean()
    assert statistics.interquartile_mean(scores).value == pytest.approx(expected)
    assert statistics.iqm_of_present([np.nan, *scores, np.nan]) == pytest.approx(expected)


def test_a_win_probability_that_rounding_left_above_one_is_a_sure_win():
    assert statistics.misranking(1 + 1e-15, 0.5, 3) == pytest.approx(0.5**3 / 2)
