import itertools
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactgym
from exactgym import exact
from helpers import MATRIX, make


def both_ways(**settings):
    return [exactgym.solve(make("FencingRelay", **settings)).value, exact.relay_optimum(**settings)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 0.9317336077289636),
        ({"ordering": "fixed"}, 0.9317336077289636),
        ({"fencers": (0, 0.5, 0.75)}, 0.8630059974),
        ({"fencers": (0, 0, 0.75)}, 0.4801262715),
        ({"targets": (1, 2, 3)}, 0.65625),
        ({"targets": (40, 80, 120)}, 0.9930147706),
        ({"fencers": (0.2, 0.35, 0.5, 0.6, 0.7), "targets": (5, 10, 15, 20, 25)}, 0.6409431053),
        (
            {
                "fencers": (0.2, 0.35, 0.5, 0.6, 0.7),
                "targets": (5, 10, 15, 20, 25),
                "ordering": "fixed",
            },
            0.6409097392,
        ),
    ],
)
def test_reference_values(settings, expected):
    assert both_ways(**settings) == pytest.approx([expected] * 2, abs=1e-10)


def test_the_six_orders_are_ranked():
    orders = exact.relay_orders()
    assert [o.order for o in orders[:2]] == [(1, 2, 0), (2, 1, 0)]
    assert [o.value for o in orders[:2]] == pytest.approx(
        [0.9317336077289636, 0.924881309108], abs=1e-12
    )
    assert len(orders) == 6
    assert exactgym.evaluate(make("FencingRelay"), "second-best-order").value == pytest.approx(
        orders[1].value, abs=1e-12
    )


def test_weakest_first_is_not_always_best():
    best = exact.relay_orders(
        fencers=(0.3, 0.4, 0.5, 0.6), targets=(10, 12, 30, 32), ordering="fixed"
    )[0]
    assert (best.order, best.value) == ((2, 0, 3, 1), pytest.approx(0.7293784811, abs=1e-10))


@st.composite
def relays(draw):
    fencers = draw(st.lists(st.sampled_from([0, 0.1, 0.35, 0.5, 0.8, 1]), min_size=1, max_size=4))
    gaps = draw(st.lists(st.integers(1, 4), min_size=1, max_size=len(fencers)))
    return {"fencers": fencers, "targets": np.cumsum(gaps).tolist()}


@given(relays(), st.sampled_from(["adaptive", "fixed"]))
def test_points_and_whole_legs_agree(settings, ordering):
    table, legs = both_ways(**settings, ordering=ordering)
    assert table == pytest.approx(legs, abs=1e-12)


@given(relays())
def test_swapping_the_teams_turns_w_into_one_minus_w(settings):
    order = range(len(settings["targets"]))
    mirror = settings | {"fencers": [1 - p for p in settings["fencers"]]}
    total = exact.relay_order(order, **settings).value + exact.relay_order(order, **mirror).value
    assert total == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("squad", [MATRIX, [*MATRIX, [0.7, 0.3, 0.55]]])
def test_the_fie_relay_matches_a_recursion_over_its_printed_order(squad):
    bouts = [
        sorted(map(int, bout.split("-")))
        for bout in ["3-6", "5-1", "2-4", "6-1", "3-4", "5-2", "1-4", "6-2", "3-5"]
    ]

    @cache
    def wins(line_up, mine, theirs):
        if max(mine, theirs) == 45:
            return float(mine == 45)
        ours, rival = bouts[max(mine, theirs) // 5]
        p = squad[line_up[ours - 1]][rival - 4]
        return p * wins(line_up, mine + 1, theirs) + (1 - p) * wins(line_up, mine, theirs + 1)

    best = max(wins(line_up, 0, 0) for line_up in itertools.permutations(range(len(squad)), 3))
    assert both_ways(fencers=squad, schedule="fie", ordering="fixed") == pytest.approx(
        [best] * 2, abs=1e-12
    )
    table, legs = both_ways(fencers=squad, schedule="fie")
    assert table == pytest.approx(legs, abs=1e-12)
    assert table >= best - 1e-12


def test_a_masked_fencer_forfeits_in_play_and_in_the_score():
    env = make("FencingRelay")
    env.reset(seed=0)
    info = env.step(0)[4]
    assert info["action_mask"].tolist() == env.unwrapped.action_masks().tolist() == [0, 1, 1]
    assert env.step(0)[1:4] == (0.0, True, False)
    assert exactgym.evaluate(env, lambda o: np.zeros(len(o), int)).value == 0
    blind = exactgym.evaluate(env, lambda o: np.full((len(o), 3), 1 / 3))
    assert blind.value == pytest.approx(6 / 27 * 0.5, abs=1e-12)  # 6 of 27 pick lists are legal
