import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

import exactgym
from helpers import cli, make


@pytest.mark.parametrize(("target", "mean"), [(0.5, 3.5), (3, 1), (10, 3.5), (37, 2), (100, 3.5)])
def test_the_error_estimate_covers_the_exponential_closed_form(target, mean):
    env = make("ContinuousDiceRace", target=target, dice={"standard": stats.expon(scale=mean)})
    truth = (1 + special.i0e(2 * target / mean)) / 2
    for result in (exactgym.solve(env), exactgym.evaluate(env, "standard")):
        assert abs(result.value - truth) <= result.error <= 1e-4


def test_the_error_estimate_covers_a_policy_with_a_border():
    # With exponential dice the opponent's rolls do not matter to mine, so the race is a matter of
    # who needs fewer. I switch from mean 1 to mean 2 at a score of 2.3.
    target, border = 6.0, 2.3
    env = make(
        "ContinuousDiceRace", target=target, dice={"standard": "expon()", "fast": "expon(scale=2)"}
    )
    result = exactgym.evaluate(env, lambda o: ((1 - o[:, 0]) * target / 2 > border).astype(int))
    n = np.arange(80)

    def wins_in(rolls):
        return stats.poisson.sf(rolls - 2, target)

    def after(x):  # the first score past the border is x
        more = stats.poisson.pmf(n, (target - x) / 2)
        return np.exp(border - x) * (
            stats.poisson.pmf(n, border) @ wins_in(n[:, None] + n + 2) @ more
        )

    at_once = np.exp(border - target) * stats.poisson.pmf(n, border) @ wins_in(n + 1)
    assert (
        abs(result.value - integrate.quad(after, border, target)[0] - at_once)
        <= result.error
        <= 1e-4
    )


def test_uniform_dice_match_the_irwin_hall_law():
    unfinished = [1.0] + [stats.irwinhall(n).cdf(20 / 7) for n in range(1, 40)]
    truth = sum((a - b) * a for a, b in itertools.pairwise(unfinished))
    result = exactgym.evaluate(make("ContinuousDiceRace", target=20), "standard")
    assert abs(result.value - truth) <= result.error <= 1e-4


def test_densities_by_name_are_scipys():
    named = cli(
        "solve",
        "continuous-dice-race",
        "--set",
        "target=9",
        "--set",
        "dice=gamma(2, scale=1.75),uniform(1,5)",
        "--json",
    ).json
    env = make(
        "ContinuousDiceRace", target=9, dice=[stats.gamma(2, scale=1.75), stats.Uniform(a=1, b=6)]
    )
    assert named["value"] == pytest.approx(exactgym.solve(env).value, abs=1e-12)
