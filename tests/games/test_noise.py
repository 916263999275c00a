"""The record of a noisy reward, held to SciPy's distributions and to closed forms."""

import pickle

import numpy as np
import pytest
from scipy import stats

from exactgym.exact.tables.likelihood import distribution_of, likelihoods
from exactgym.games.noise import LEVELS, NoisyReward, Shape, from_arrays, standard_normal, to_arrays

NORMAL, Z = standard_normal(), stats.norm.ppf(LEVELS)
UNIFORM = Shape.from_quantiles(lambda u: u, 0.5, 1 / 12)
CLIPPED = Shape.from_curve(LEVELS, Z.clip(0), stats.norm.pdf(0))


def greatest_gap(reward, cdf):
    found, x = distribution_of(reward.terms), np.linspace(-6.01, 6, 2000)
    return np.abs(found.below(x - reward.shift) - cdf(x)).max(), found.distance


def own_mean(shape):
    return np.diff(shape.levels) @ (shape.values[1:] + shape.values[:-1]) / 2


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.t(3), stats.expon(), stats.beta(0.5, 2), stats.lognorm(1)]
)
def test_a_known_distribution_keeps_its_mean_and_its_distribution_function(law):
    shape = Shape.from_quantiles(law.ppf, law.mean())
    assert own_mean(shape) == pytest.approx(law.mean(), abs=1e-12)
    gap, distance = greatest_gap(NoisyReward(1, [(-2, shape)]), lambda x: law.sf((1 - x) / 2))
    assert gap <= distance < 1e-3


def test_a_curve_that_turns_back_is_sorted():
    shape = Shape.from_curve(LEVELS[::-1], np.abs(Z[::-1]), stats.halfnorm.mean())
    assert own_mean(shape) == pytest.approx(stats.halfnorm.mean(), abs=1e-14)
    gap, distance = greatest_gap(NoisyReward.of(shape), stats.halfnorm.cdf)
    assert gap <= distance and gap < 0.005 and shape.values[0] >= 0


def test_fitting_the_mean_moves_no_atom():
    points = np.random.default_rng(0).normal(size=4096).clip(0)
    for shape in (CLIPPED, Shape.from_points(points, None, CLIPPED.mean)):
        assert shape.atoms[0] == shape.values[0] == 0
        assert own_mean(shape) == pytest.approx(stats.norm.pdf(0), abs=1e-14)
        gap, distance = greatest_gap(NoisyReward.of(shape), lambda x: stats.norm.cdf(x) * (x > 0))
        assert gap <= distance < 0.05


def test_a_sum_has_the_distribution_of_the_convolution():
    reward = NoisyReward(0.5, [(1, UNIFORM), (1, UNIFORM)])
    assert (float(reward), reward.variance, reward.ends) == pytest.approx(
        (1.5, 1 / 6, pytest.approx((0.5, 2.5)))
    )
    gap, distance = greatest_gap(reward, stats.triang(0.5, 0.5, 2).cdf)
    assert gap <= distance and gap < 0.002


def test_rewards_are_equal_just_if_their_distributions_are():
    one = NoisyReward(1, [(3, NORMAL), (1, UNIFORM), (-4, NORMAL)])
    same = NoisyReward(1, [(1, Shape.from_quantiles(lambda u: u, 0.5)), (5, NORMAL)])
    wider = NoisyReward(1, [(1, UNIFORM), (6, NORMAL)])
    assert float(one) == float(wider) == 1.5
    assert len({one, same, wider, 1.5}) == 3 and one == same != wider != 1.5


def test_rewards_survive_a_pickle_and_plain_arrays():
    rewards = [NoisyReward(i, [(2, NORMAL), (1, UNIFORM)]) for i in range(50)]
    rewards.append(NoisyReward.of(CLIPPED, 1e-9))
    arrays = to_arrays(rewards)
    assert from_arrays(arrays) == pickle.loads(pickle.dumps(rewards)) == rewards
    assert from_arrays(arrays)[0].variance == 4 + 1 / 12
    assert len(arrays["summaries"]) == 3 and not any(x.dtype.hasobject for x in arrays.values())


def test_likelihoods_go_by_densities_unless_there_is_an_atom():
    near, far = (NoisyReward(mean, [(1, NORMAL)]) for mean in (0, 1))
    assert likelihoods([near, far, 7.0], 0.1) == pytest.approx([1, np.exp(-0.4), 0], rel=0.02)
    at_zero = likelihoods([0.0, NoisyReward.of(CLIPPED), near], 0.0)
    assert at_zero == pytest.approx([1, 0.5, 0], abs=0.01)
    assert likelihoods([NoisyReward.of(UNIFORM), 3.0], 2.0) == [0, 0]
