"""Drawing again until a condition holds is summed up, unless what was rejected leaves a trace."""

import random
from fractions import Fraction
from itertools import product

import pytest

from exactgym import InputError, evaluate, solve
from exactgym.capture.calls.calls import Calls
from exactgym.capture.search import real_play
from strangers import Scripted, begin, one_shot


def by_while(rng, taken):
    while True:
        cell = int(rng.integers(3)), int(rng.integers(3))
        if cell not in taken:
            return cell


def by_recursion(rng, taken):
    cell = int(rng.integers(3)), int(rng.integers(3))
    return by_recursion(rng, taken) if cell in taken else cell


def by_pairs(rng, taken):
    cell = tuple(rng.integers(3, size=2))
    while cell in taken:
        cell = tuple(rng.integers(3, size=2))
    return cell


def after_a_first_try(rng, taken):
    cell = int(rng.integers(3)), int(rng.integers(3))
    while cell in taken:
        cell = int(rng.integers(3)), int(rng.integers(3))
    return cell


def keeping_the_last(rng, taken, tries=6):
    for _ in range(tries):
        cell = int(rng.integers(3)), int(rng.integers(3))
        if cell not in taken:
            break
    return cell


def with_a_default(rng, taken, tries=6):
    cell = int(rng.integers(3)), int(rng.integers(3))
    if cell not in taken:
        return cell
    return with_a_default(rng, taken, tries - 1) if tries > 1 else (9, 0)


TAKEN = [(0, 0), (0, 1), (0, 2), (1, 0), (2, 2)]  # their rows add up to 3, and the others' to 6
GIVES_UP = (5 / 9) ** 6
ROWS = {
    by_while: 1.5,
    by_recursion: 1.5,
    by_pairs: 1.5,
    after_a_first_try: 1.5,
    keeping_the_last: 1.5 + GIVES_UP * (3 / 5 - 1.5),
    with_a_default: 1.5 + GIVES_UP * (9 - 1.5),
}


@pytest.mark.parametrize("place", ROWS)
def test_a_loop_has_its_mean_and_costs_a_few_rounds(place, monkeypatch):
    steps, runs, outcomes = 12, [], Calls.outcomes

    def step(env, _):
        env.at += [0]
        return len(env.at), place(env.np_random, TAKEN)[0], sum(env.at) + len(env.at) == steps

    def counted(calls, *arguments, **named):
        before = calls.attempt._calls
        found = outcomes(calls, *arguments, **named)
        runs.append(calls.attempt._calls - before)
        return found

    monkeypatch.setattr(Calls, "outcomes", counted)
    best = solve(Scripted(step, begin(at=list)))
    assert best.value == pytest.approx(steps * ROWS[place], abs=1e-12)
    assert best.error < 1e-12
    assert runs[-1] <= 6 * 9  # a round has 9 outcomes, and six rounds have 78,000


def test_a_cap_that_is_seldom_met_is_exact():
    def pay(env):
        for _ in range(12):
            if (drawn := env.np_random.integers(20)) >= 4:
                break
        return 1e6 * (drawn < 4)

    best = solve(one_shot(pay))
    assert best.value == pytest.approx(1e6 * 0.2**12, rel=1e-12)
    assert best.error < 1e-12


def test_a_loop_that_often_gives_up_with_an_error_is_refused():
    def pay(env):
        for _ in range(10):
            if env.np_random.integers(4) == 0:
                return 1
        raise RuntimeError("no room")

    with pytest.raises(InputError, match="no room"):
        solve(one_shot(pay))


def test_a_loop_with_no_way_out_but_its_cap():
    def pay(env):
        for _ in range(40):
            if env.np_random.integers(5) > 9:
                return 0
        return 40

    assert solve(one_shot(pay)).value == pytest.approx(40, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("cap", [4, None])
def test_one_series_of_rejections_that_pays(cap):
    def pay(env):
        rolls = []
        while len(rolls) != cap and (roll := int(env.np_random.integers(1, 5))) != 4:
            rolls.append(roll)
        return rolls[:3] == [2, 3, 1]

    try:
        value = solve(Scripted(lambda env, _: (0, pay(env), True))).value
    except InputError:
        assert cap is None  # its histories have no end
    else:
        assert value == pytest.approx(1 / 64, abs=1e-14)


def on_the_third_try(rng):
    tries = 1
    while (drawn := rng.integers(40)) < 4:
        tries += 1
    return tries == 3 and drawn == 17


def after_two_different_ones(rng):
    seen = set()
    while (drawn := rng.integers(40)) < 4:
        seen.add(drawn)
    return len(seen) == 2 and drawn == 9


def only_like_a_loop(rng):
    a = b = 0
    for _ in range(1 + b % 2):
        b = int(rng.integers(2))
    for _ in range(1 + b % 2):
        b, a = a, int(rng.integers(2))
    for _ in range(1 + b % 2):
        b = int(rng.integers(2))
    return b


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pay", "mean"),
    [
        (on_the_third_try, 0.1**2 / 40),
        (after_two_different_ones, 6 / 40 * (1 / 0.95 - 2 / 0.975 + 1)),
        (only_like_a_loop, 0.5),
    ],
)
def test_a_trace_that_shows_with_one_way_on_is_never_summed_up(pay, mean):
    assert solve(one_shot(lambda env: pay(env.np_random))).value == pytest.approx(mean, abs=1e-14)


TRACES = {  # what is paid for the rejected draws and the last one
    "none": lambda rejected, last: last,
    "their number": lambda rejected, last: len(rejected) * last,
    "just two": lambda rejected, last: len(rejected) == 2,
    "the latest": lambda rejected, last: rejected[-1:] == [0] and last == 3,
    "the first": lambda rejected, last: rejected[:1] == [1] and len(rejected) > 2,
    "all of them": lambda rejected, last: len(rejected) == 3 and len(set(rejected)) == 1,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_loops_that_leave_a_trace_in_a_few_states_match_brute_force(seed):
    rng = random.Random(seed)
    rules = [(rng.randint(1, 3), rng.randint(2, 5), "none") for _ in range(12)]
    for t in rng.sample(range(6, 12), 3):  # by then the loop is trusted
        rules[t] = *rules[t][:2], rng.choice(list(TRACES))

    def paid(draw, least, cap, trace):
        rejected = []
        while (last := draw()) < least and len(rejected) < cap:
            rejected.append(last)
        return float(TRACES[trace](rejected, last))

    def step(env, _):
        reward = paid(lambda: int(env.np_random.integers(4)), *rules[env.t])
        env.t += 1
        return env.t, reward, env.t == len(rules)

    def mean(least, cap, trace):
        series = list(product(range(4), repeat=cap + 1))
        total = sum(Fraction(paid(iter(each).__next__, least, cap, trace)) for each in series)
        return total / len(series)

    expected = float(sum(mean(*each) for each in rules))
    assert evaluate(Scripted(step, begin(t=0)), "random").value == pytest.approx(
        expected, abs=1e-12
    )


def survives_35_throws(rng):
    for throw in range(35):
        if rng.integers(20) < 5 + throw % 2:
            return 0
    return 1e5


def rolls_until_a_three(rng):
    rolls = 1
    while rng.integers(1, 4) != 3:
        rolls += 1
    return rolls


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pay", "mean"), [(survives_35_throws, 1e5 * 0.75**18 * 0.7**17), (rolls_until_a_three, 3)]
)
def test_paths_that_are_each_negligible_are_not_cut_if_they_count_together(pay, mean):
    best = solve(one_shot(lambda env: pay(env.np_random)))
    assert best.value == pytest.approx(mean, rel=1e-12)
    assert best.error < 1e-11


def test_a_cut_that_counts_is_refused_even_if_all_that_is_listed_pays_nothing(monkeypatch):
    monkeypatch.setattr("exactgym.capture.chance.branches.CUT_IF_MERGED", 1.0)
    monkeypatch.setattr(real_play, "STEPS", 20)
    with pytest.raises(InputError, match="too rare to list"):
        solve(one_shot(lambda env: survives_35_throws(env.np_random)))


@pytest.mark.slow
def test_two_capped_loops_whose_ways_on_look_like_rejections():
    def pay(env):
        taken = {0, 1, 2}
        for _ in range(2):
            for _ in range(60):
                if (cell := int(env.np_random.integers(5))) not in taken:
                    taken.add(cell)
                    break
        return len(taken)  # wherever they are, it ends alike

    first, second = 0.6**60, 0.8**60  # the chances of giving up, with two cells free and with one
    expected = 5 - first - ((1 - first) * second + first * first)
    assert solve(one_shot(pay)).value == pytest.approx(expected, abs=1e-12)
