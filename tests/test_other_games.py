"""Pig, the goalie, the duel, the continuous race and the circles, each against another method."""

import itertools
import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, sparse, special, stats

import exactgym
from exactgym import exact
from exactgym.exact.builtin.circles import region_areas
from helpers import cli, make


def test_pig_to_100_matches_the_published_and_reference_values():
    assert exactgym.solve(make("Pig", opponent="optimal")).value == pytest.approx(
        0.5305927252737, abs=1e-10
    )
    result = exactgym.evaluate(make("Pig"), "equilibrium")
    assert [result.value, result.optimal] == pytest.approx([0.571498430, 0.587367621], abs=1e-9)


def test_pig_matches_open_spiels_rules():
    import pyspiel

    states = [pyspiel.load_game("pig", {"winscore": 10}).new_initial_state()]
    number, moves = {str(states[0]): 0}, []
    for i, state in enumerate(states):
        options = (
            state.chance_outcomes()
            if state.is_chance_node()
            else [(a, 1) for a in state.legal_actions()]
        )
        for k, (action, p) in enumerate(options):
            child = state.child(action)
            if number.setdefault(str(child), len(states)) == len(states):
                states.append(child)
            for slot in (0, 1) if state.is_chance_node() or len(options) == 1 else (k,):
                moves.append((p, 2 * i + slot, number[str(child)]))
    p, rows, columns = zip(*moves, strict=True)
    step = sparse.csr_array((p, (rows, columns)), (2 * len(states), len(states)))
    paid = np.array([s.is_terminal() and s.returns()[0] > 0 for s in states])
    second, v = np.array([s.current_player() == 1 for s in states]), np.zeros(len(states))
    for _ in range(2000):
        q = (step @ v).reshape(-1, 2)
        v = paid + np.where(second, q.min(axis=1), q.max(axis=1))
    assert exactgym.solve(make("Pig", target=10, opponent="optimal")).value == pytest.approx(
        v[0], abs=1e-10
    )


@pytest.mark.parametrize(
    ("rates", "value", "times"),
    [
        ((0.0197, 0.0430), 1.1455445458, ["6:10", "13:00"]),
        ((0.0118, 0.0258), 1.1166622379, ["5:40", "11:40"]),
    ],
)
def test_goalie_reference_values(rates, value, times):
    said = cli(
        "solve",
        "goalie-pull",
        "--set",
        f"scoring={rates[0]}",
        "--set",
        f"conceding={rates[1]}",
        "--json",
    ).json
    assert said["value"] == pytest.approx(value, abs=1e-10)
    assert [row["from"] for row in said["pull_times"][:2]] == times


@given(
    st.integers(1, 14), st.integers(-8, 8), st.floats(0, 0.5), st.floats(0, 0.5), st.floats(0, 0.5)
)
def test_goalie_matches_a_recursion(ticks, lead, even, scoring, conceding):
    @cache
    def points(left, lead, late):
        if left == 0:
            return 3 if lead > 0 else 1 if lead == 0 else -1
        options = [
            up * points(left - 1, lead + 1, late)
            + down * points(left - 1, lead - 1, late)
            + (1 - up - down) * points(left - 1, lead, late)
            for up, down in ((even, even), (scoring, conceding))
        ]
        return options[left <= 6 and lead < 0] if late else max(options)

    env = make(
        "GoaliePull",
        ticks=ticks,
        lead=lead,
        even=even,
        scoring=scoring,
        conceding=conceding,
        points=(3, 1, -1),
    )
    result = exactgym.evaluate(env, "last-minute")
    assert [result.value, result.optimal] == pytest.approx(
        [points(ticks, lead, True), points(ticks, lead, False)], abs=1e-12
    )


def score(mine, theirs):
    return np.mean([(a > b) + (a == b) / 2 for a in mine for b in theirs])


@given(st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=4), min_size=1, max_size=6))
def test_the_duels_equilibrium_is_unbeaten_and_has_the_most_entropy(dice):
    table = np.array([[score(a, b) for b in dice] for a in dice])
    duel = exact.dice_duel(dice)
    assert duel.scores == pytest.approx(table, abs=1e-15)
    p = duel.equilibrium
    assert (table @ p).max() <= 0.5 + 1e-12
    assert p.sum() == pytest.approx(1)
    # Entropy is concave, so p is its maximum if no other equilibrium lies uphill.
    uphill = np.where(p > 0, -np.log(p + (p == 0)), 1e3)
    other = optimize.linprog(-uphill, table - 0.5, np.zeros(len(p)), [np.ones(len(p))], [1])
    assert uphill @ other.x <= uphill @ p + 1e-5


def test_efrons_dice_form_a_ring():
    duel = exact.dice_duel("efron")
    assert duel.cycles(4) == [duel.names]
    triples = [
        t
        for t in itertools.permutations(range(4), 3)
        if t[0] == min(t)
        and all(duel.scores[a, b] > 0.5 + 1e-9 for a, b in zip(t, t[1:] + t[:1], strict=True))
    ]
    assert duel.cycles(3) == [tuple(duel.names[i] for i in t) for t in triples]
    best = exactgym.solve(make("DiceDuel", dice="efron"))
    assert best.q_values(best.observations)[0] == pytest.approx([0.5] * 4, abs=1e-12)


def test_with_zero_faces_every_die_is_beaten():
    assert exact.dice_duel("equal-sum").beats.any(axis=0).all()
    env = make("DiceDuel", opponent="0,0,3,6,6,6")
    assert exactgym.evaluate(env, "standard").value == pytest.approx(17 / 36, abs=1e-14)
    assert exactgym.exploitability(env, "equilibrium") == pytest.approx(0, abs=1e-12)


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


@pytest.mark.parametrize("count", [2, 3])
def test_the_circles_meet_the_reference_distance(count):
    found = cli("solve", "circles", "--set", f"circles={count}", "--json").json
    assert found["value"] == pytest.approx(0.8079455065990346, abs=1e-12)
    areas = [math.pi / 2] * 2 if count == 2 else [1.06805844, 0.50273789, 1.06805844]
    assert list(found["areas"].values()) == pytest.approx(areas, abs=1e-8)


@pytest.mark.parametrize("distance", [0.3, 1.0, 1.6])
def test_region_areas_match_a_pixel_count(distance):
    axis = np.linspace(-2, 2, 1501)
    centres = distance / math.sqrt(3) * np.exp(2j * np.pi * np.arange(3) / 3)
    cover = sum(np.abs(axis + 1j * axis[:, None] - c) < 1 for c in centres)
    counted = [(cover == k).sum() * (4 / 1500) ** 2 / n for k, n in ((1, 3), (2, 3), (3, 1))]
    assert list(region_areas(3, distance).values()) == pytest.approx(counted, abs=1e-3)
