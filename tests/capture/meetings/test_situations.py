"""Paths that meet are followed once, and paths that only seem to meet are not."""

import ast
import linecache
import math
import random
import textwrap
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import BlackjackEnv
from scipy import stats

from exactgym import solve
from exactgym.capture.calls.blackjack import for_blackjack
from exactgym.capture.calls.calls import Calls
from exactgym.capture.calls.driver import Driver
from exactgym.capture.calls.options import Options
from exactgym.capture.chance.loops import LoopTest
from exactgym.capture.wrappers.stack import Stack

PROGRAM = """
import collections
import dataclasses
import functools
import gymnasium as gym
import numpy as np

TALLY = 0


Pair = collections.namedtuple("Pair", "n m")


@dataclasses.dataclass
class Box:
    n: int


def flip(rng):
    return int(rng.integers(2))


def flips(rng, n):
    for _ in range(n):
        yield flip(rng)


class Env(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.n, self.scratch, self.pile, self.rates = 2, 0, [], [0.25, 0.5]
        self.twice, self.pair = [1, 1, 0], Pair(1, 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.cells, self.grid = 0, [0, 1], np.zeros(2, int)
        return 0, {{}}

    def coin(self):
        return int(self.np_random.integers(2))

    def take(self):
        self.x = 0
        return self.coin()

    def wipe(self):
        self.cells[0] = 0
        return self.coin()

    def clear(self):
        global TALLY
        TALLY = 0
        return self.coin()

    @property
    def taken(self):
        x, self.x = self.x, 0
        return x

    def step(self, action):
        global TALLY
        rng, a, b, TALLY = self.np_random, action % 2, action // 2, 0
{body}
        return 0, float({result}), True, False, {{}}
"""
SHOWN = [
    "a",
    "3 * b",
    "9 * self.x",
    "27 * self.cells[0]",
    "81 * len(self.cells)",
    "self.grid[1] / 7",
]
# Most of these hold something that no variable or field shows, at one of their draws.
TRAPS = [
    "a = (a + self.coin()) % 3",
    "b = self.coin()",
    "self.x = (a + self.coin()) % 2",
    "a, b = b, self.coin()",
    "a += rng.random() < 0.3",
    "self.x += int(rng.random() * 2)",
    "a = self.coin() + 2 * self.coin()",
    "a = min(b, self.coin())",
    "a = max(self.coin(), self.coin())",
    "a = [self.coin(), self.coin()][b % 2]",
    "a = {0: b, 1: self.coin()}[0]",
    "a = sum(self.coin() for _ in range(2))",
    "a = sum([self.coin() for _ in range(2)])",
    "a = sum(map(flip, [rng, rng]))",
    "a = sum(flips(rng, 2))",
    "a = sorted([0, 1], key=lambda _: self.coin())[0]",
    "a = functools.reduce(lambda s, _: s + self.coin(), 'xy', 0)",
    "a = int(rng.integers(2, size=2).sum())",
    "a = int((rng.random(2) < 0.5).sum())",
    "a = int((np.array([rng.random(), rng.random()]) < 0.5).sum())",
    "a = int(np.floor(np.array([rng.random() * 2, rng.random() * 2], object)).sum())",
    "a = int(b < 0.5 + self.coin() < 1)",
    "a = int(0.2 < rng.random() + b / 4 < 0.7)",
    "u = rng.random()\na = int(u < 0.5)\na = self.coin()\nb = int(u < 0.25)",
    "self.x += self.take()",
    "a = self.x + self.take()",
    "a = self.taken + self.coin()",
    "a = a + (a := 0) + self.coin()",
    "a = a + ((a := 0) or self.coin())",
    "self.cells[0] += self.wipe()",
    "a = self.cells[0] * 2 + self.wipe()",
    "self.cells[0] = (self.cells[0] + self.coin()) % 2",
    "self.cells[self.coin()] = self.coin()",
    "self.grid[a % 2] += self.coin()",
    "self.cells.append(self.coin())",
    "TALLY = a\na = TALLY + self.clear()",
    "self.scratch = a\na = self.coin()\na += self.scratch\nself.scratch = 0",
    "self.scratch, a = a, 0\na = self.coin()\nb = self.scratch\nself.scratch = 0",
    "self.pile.append(a)\na = self.coin()\nb = self.pile.pop()",
    "c = self.cells if a else self.cells[:]\na = self.coin()\nc[0] = a",
    "c = self.grid[:] if a else self.grid.copy()\na = self.coin()\nc[1] = a",
    "c = True if a else 1\na = self.coin()\nb = int(c is True)",
    "c = 0.0 if a else -0.0\na = self.coin()\nb = int(np.signbit(c))",
    "c = Box(a)\na = self.coin()\nb = c.n",
    "c = Pair(a, 0)\na = self.coin()\nb = c.n",
    "c = functools.partial(max, a)\na = self.coin()\nb = c(0)",
    "c = iter([a, 0])\na = self.coin()\nb = next(c)",
    "c = (lambda n: lambda: n)(a)\na = self.coin()\nb = c()",
    "c = (n for n in [a])\na = self.coin()\nb = next(c)",
    "c, a = a, 0\na = self.coin()\nb = locals()['c']",
    "def f():\n    nonlocal a\n    a = 0\n    return self.coin()\nb = a + f()",
    "def f():\n    try:\n        return b\n    finally:\n        self.x = self.coin()\nb = f()",
    "c, b = b, 0\ntry:\n    a = 1 // self.coin()\n    c = 0\nexcept ZeroDivisionError:\n    b = c",
    "for c in range(a % 3):\n    a = 0\n    b = (b + self.coin()) % 3",
    "for c in range(2):\n    c = 0\n    b = (b + self.coin()) % 3",
    "for c in range(self.x % 3):\n    self.x = self.coin()",
    "for c in range(self.x % 3):\n    b = (b + self.take()) % 3",
    "for c in range(self.n):\n    a = (a + c * self.coin()) % 3",
    "for c in self.twice:\n    a = (a + self.coin()) % 2",
    "for c in self.rates:\n    a += rng.random() < c",
    "for c in (a, b):\n    a, b = 0, 0\n    self.x = (self.x + c + self.coin()) % 3",
    "for c, d in enumerate(self.cells[:2]):\n    self.cells[1] = 0\n    a = d + self.coin()",
    "for c, d in zip(self.rates, self.cells):\n    self.cells = [0, 0]\n    a = d + self.coin()",
    "for c in flips(rng, 2):\n    a = (a + c) % 3",
    "c = [0] * (1 + a % 2)\nfor a in range(len(c)):\n    c.clear()\n    b = (b + self.coin()) % 3",
    "c = 0\nwhile c < 2:\n    c += 1 + self.coin()\n    a = (a + 1) % 3",
]
AROUND = ["{}"] * 4 + ["if a:\n{}", "if self.coin():\n{}", "for i in range(2):\n{}"]
AROUND += ["for i in range(1 + b % 2):\n{}", "with np.errstate():\n{}"]


def program(folder, statements, shown=SHOWN):
    path = folder / f"program_{len(list(folder.iterdir()))}.py"
    body = textwrap.indent("\n".join(statements), " " * 8)
    path.write_text(PROGRAM.format(body=body, result=" + ".join(shown)))
    namespace = {"__name__": "__main__"}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["Env"]


def listed(env, may_merge=True, max_outcomes=5_000):
    """The distribution of each action's reward, the runs made, and whether every meeting held."""
    driver, runs = Driver(Stack(env)), []
    rng = random.Random()
    driver.habits.may_merge, driver.habits.is_wide = may_merge, True

    def work(attempt):
        rng.seed(1)
        calls = Calls(driver, attempt, for_blackjack(driver.stack, Options()))
        start, _ = calls.along(calls.origin(attempt.snapshots.take(0), 0), None, rng=rng)
        origin = calls.origin(calls.states.cores[calls.states.nodes[start][0]], 0)
        found = [calls.outcomes(origin, action) for action in range(len(calls.actions))]
        runs.append(sum(each._runs.count for each in found))
        return [rewards_in(each.probs) for each in found]

    return driver.listing(work, max_outcomes), runs[-1], driver.habits.may_merge


def rewards_in(outcomes):
    found = Counter()
    for (_, reward), prob in outcomes.items():
        found[reward] += prob
    return found


def runs_saved(make):
    """The runs without merging and with it, once the two are seen to agree."""
    plain, before, _ = listed(make(), may_merge=False)
    merged, after, has_held = listed(make())
    assert has_held
    for expected, found in zip(plain, merged, strict=True):
        assert found == pytest.approx(expected, rel=1e-12)
    return np.array([before, after])


@pytest.mark.slow
@pytest.mark.parametrize("trap", TRAPS)
def test_what_a_statement_holds_keeps_paths_apart(trap, tmp_path):
    start = "self.x = self.cells[0] = b = self.coin()" if "self.x" in trap else "b = self.coin()"
    first = "self.cells[0] = self.coin()" if "cells" in trap else "a = self.coin()"
    forgetting = [] if " b" in trap.replace("\nb =", "") else ["b = 0"]
    runs_saved(program(tmp_path, [start, first, *forgetting, trap]))


def generated(folder, seed):
    rng, statements = random.Random(seed), []
    for trap in [*rng.choices(TRAPS[:6]), *rng.choices(TRAPS, k=2), *rng.choices(TRAPS[:6])]:
        around = rng.choice(AROUND)
        statements.append(around.format(textwrap.indent(trap, "    " * (around != "{}"))))
    return program(folder, statements, rng.sample(SHOWN, rng.randint(1, 4)))


@pytest.mark.slow
def test_generated_programs_have_the_same_outcomes_in_fewer_runs(tmp_path):
    before, after = sum(runs_saved(generated(tmp_path, seed)) for seed in range(24))
    assert after < before / 2


class Played(gym.Env):
    """One step, which pays what `play` gives."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.play()), True, False, {}


class TenDice(Played):
    def play(self):
        total = 0
        for _ in range(10):
            total += self.np_random.integers(1, 7)
        return total


class TenDiceOfTheStandardLibrary(Played):
    def play(self):
        self.total = 0
        for _ in range(10):
            self.total += random.randint(1, 6)
        return self.total


@pytest.mark.parametrize("dice", [TenDice, TenDiceOfTheStandardLibrary])
def test_ten_dice_take_a_run_for_each_total_and_face(dice):
    (found,), runs, _ = listed(dice())
    ways = np.polynomial.Polynomial([0, 1, 1, 1, 1, 1, 1]) ** 10
    assert found == pytest.approx({n: ways.coef[n] / 6**10 for n in range(10, 61)}, rel=1e-12)
    assert runs < 3_000  # of 60 million paths


class Machines(Played):
    def __init__(self, p):
        self.count, self.p = 20, p

    def play(self):
        failed = 0
        for _ in range(self.count):
            if self.np_random.random() < self.p:
                failed += 1
        return failed


class WorkingMachines(Machines):
    def play(self):
        self.working = self.count
        for _ in range(self.working):
            self.working -= self.np_random.random() < self.p
        return self.count - self.working


class MachinesByName(Machines):
    def __init__(self, p):
        self.rates = {f"machine {i}": p for i in range(20)}

    def play(self):
        failed = 0
        for _name, p in self.rates.items():
            u = self.np_random.uniform()
            failed += u < p
        return failed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machines", "p"), [(Machines, 0.02), (WorkingMachines, 0.3), (MachinesByName, 0.98)]
)
def test_failures_of_twenty_machines_are_binomial(machines, p):
    (found,), runs, _ = listed(machines(p))
    for count in range(21):
        assert found[count] == pytest.approx(stats.binom.pmf(count, 20, p), rel=1e-12, abs=1e-13)
    assert runs < 1_500  # of a million paths


class Dealer(Played):
    def play(self):
        total = 0
        while total < 17:
            total += min(10, self.np_random.integers(1, 14))
        return total


def test_a_dealer_draws_once_from_each_total():
    reach = Counter({0: 1.0})
    for total in range(17):
        for card in range(1, 14):
            reach[total + min(10, card)] += reach[total] / 13
    (found,), runs, _ = listed(Dealer())
    assert found == pytest.approx({n: reach[n] for n in range(17, 27)}, rel=1e-12)
    assert runs < 1_000


class Doubling(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, 2 * reward, *rest


def test_blackjacks_hands_meet_under_a_wrapper():
    before, after = runs_saved(lambda: Doubling(BlackjackEnv()))
    assert after < before / 2


class Shops(Played):
    def __init__(self):
        self.demand = [1.0, 2.0, 1.0, 0.5]

    def play(self):
        self.stock, revenue = [2, 3, 2, 1], 0
        for i, rate in enumerate(self.demand):
            sold = min(self.stock[i], self.np_random.poisson(rate))
            self.stock[i] -= sold
            revenue += sold
        return revenue


def test_demand_past_the_stock_is_followed_once():
    (found,), runs, _ = listed(Shops())
    sales = [
        [*stats.poisson.pmf(range(stock), rate), stats.poisson.sf(stock - 1, rate)]
        for stock, rate in zip([2, 3, 2, 1], Shops().demand, strict=True)
    ]
    expected = math.prod(map(np.polynomial.Polynomial, sales)).coef
    assert found == pytest.approx(dict(enumerate(expected)), rel=1e-12)
    assert runs < 1_500  # of 200,000 paths


class SmallRental(gym.Env):
    """Jack's car rental, with lots of two cars."""

    observation_space = gym.spaces.MultiDiscrete([3, 3])
    action_space = gym.spaces.Discrete(3)
    REQUESTS, RETURNS = (0.3, 0.5), (0.2, 0.1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cars = [2, 2]
        return np.array(self.cars), {}

    def step(self, action):
        moved = max(-self.cars[1], min(action - 1, self.cars[0]))
        self.cars = [min(2, self.cars[0] - moved), min(2, self.cars[1] + moved)]
        reward = -2 * abs(moved)
        for lot in range(2):
            rented = min(self.cars[lot], self.np_random.poisson(self.REQUESTS[lot]))
            reward += 10 * rented
            self.cars[lot] -= rented
            self.cars[lot] = min(2, self.cars[lot] + self.np_random.poisson(self.RETURNS[lot]))
        return np.array(self.cars), reward, False, False, {}


def rental_optimum(discount):
    def capped(rate, most):
        return enumerate([*stats.poisson.pmf(range(most), rate), stats.poisson.sf(most - 1, rate)])

    moves, pays = np.zeros((2, 3, 3)), np.zeros((2, 3))
    for lot, cars in np.ndindex(2, 3):
        for rented, p in capped(SmallRental.REQUESTS[lot], cars):
            pays[lot, cars] += 10 * rented * p
            for back, q in capped(SmallRental.RETURNS[lot], 2 - cars + rented):
                moves[lot, cars, cars - rented + back] += p * q
    v = np.zeros((3, 3))
    for _ in range(300):
        after = pays[0][:, None] + pays[1] + discount * moves[0] @ v @ moves[1].T
        for i, j in np.ndindex(3, 3):
            moved = {max(-j, min(m, i)) for m in (-1, 0, 1)}
            v[i, j] = max(after[min(2, i - m), min(2, j + m)] - 2 * abs(m) for m in moved)
    return v[2, 2]


@pytest.mark.slow
def test_a_small_car_rental_is_solved_lot_by_lot():
    value = solve(SmallRental(), discount=0.9).value
    assert value == pytest.approx(rental_optimum(0.9), abs=1e-6)


def test_paths_do_not_meet_where_the_source_has_changed_or_is_missing(tmp_path):
    make = program(tmp_path, ["a = self.coin()", "self.x = self.coin()", "b = a"], ["b"])
    (path,) = tmp_path.iterdir()
    before, after = runs_saved(make)
    assert after < before
    for text in (path.read_text().replace("b = a\n", "b = 0\n"), ""):
        path.write_text(text)
        linecache.clearcache()
        before, after = runs_saved(make)
        assert after == before


def test_paths_meet_in_a_cell_of_a_notebook(tmp_path):
    program(tmp_path, ["a = np.abs(self.coin())", "a = self.coin()", "b = self.coin()"], ["b"])
    (path,) = tmp_path.iterdir()
    cell = {"__name__": "__main__"}
    for statement in ast.parse(path.read_text()).body:
        exec(compile(ast.Module([statement], []), str(path), "exec"), cell)
    before, after = runs_saved(cell["Env"])
    assert after < before


def capped(rng):
    for _ in range(100):
        face = rng.integers(6)
        if face > 2:
            break
    return face


def recursive(rng, depth=0):
    face = rng.integers(6)
    return face if face > 2 else recursive(rng, depth + 1)


def with_a_list(rng):
    seen = []
    while (face := rng.integers(6)) < 2:
        seen.append(face)
    return face


def with_a_closure(rng):
    def note(face):
        nonlocal total
        total += face

    total = 0
    while (face := rng.integers(6)) < 2:
        note(face)
    return face


@pytest.mark.parametrize(
    ("loop", "keeps"),
    [(capped, False), (recursive, False), (with_a_list, True), (with_a_closure, True)],
)
def test_variables_show_whether_a_loop_keeps_what_it_rejects(loop, keeps, monkeypatch):
    class Looping(Played):
        def play(self):
            return loop(self.np_random)

    answers, asked = set(), LoopTest.keeps_history

    def noted(*arguments):
        answers.add(answer := asked(*arguments))
        return answer

    monkeypatch.setattr(LoopTest, "keeps_history", noted)
    listed(Looping(), may_merge=False)
    assert answers == {keeps}


def counting_to_a_cap(rng):
    tries = 0
    while True:
        if tries > 1_000:
            raise RecursionError(f"no luck in {tries} tries")
        tries += 1
        if (face := rng.integers(40)) >= 4:
            return face


def paying_on_the_third_try(rng):
    tries = 0
    while True:
        tries += 1
        if (face := rng.integers(40)) >= 4:
            return face + 1_000 * (tries == 3 and face == 17)


def paying_after_one_face(rng):
    last = None
    while (face := rng.integers(100)) < 5:
        last = face if face == 3 else last
    return face + 1_000 * (last == 3 and face == 57)


def paying_on_a_later_branch(rng):
    retried, hits = False, 0
    while rng.integers(8) == 0:
        retried = True
    for _ in range(4):
        hits += rng.integers(4) == 3
    return 1_000 * (retried and hits == 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loop", "mean"),
    [
        (counting_to_a_cap, 21.5),
        (paying_on_a_later_branch, 1_000 / 8 / 4**4),
        (paying_on_the_third_try, 21.5 + 1_000 * 0.1**2 / 40),
        (paying_after_one_face, 52 + 1_000 / 96 / 95),
    ],
)
def test_a_trace_that_shows_with_only_one_way_on_is_found(loop, mean):
    class Looping(Played):
        def play(self):
            return loop(self.np_random)

    (found,), _, _ = listed(Looping(), max_outcomes=100_000)
    assert sum(reward * prob for reward, prob in found.items()) == pytest.approx(mean, rel=1e-12)
