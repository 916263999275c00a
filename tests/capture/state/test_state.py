"""What counts as the state, and that the user's objects come back as they were."""

import copy
import dataclasses
import functools
import heapq
import itertools
import json
import pickle
import random
from collections import Counter, defaultdict, deque
from fractions import Fraction
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3.common.monitor import Monitor

from exactgym import InputError, evaluate, from_env, solve
from exactgym.core.progress import progress_listener
from strangers import GridWorld, Scripted, begin

CALLS, RETURNS = 0, []
PRICES, DAYS = pd.Series({34: 100}), pd.Series(range(41), pd.date_range("2020", periods=41))


def walk(keep=None, **fields):
    """Up or stay, evenly, from 0 to 3, for -1 a step: three states, worth -6."""

    def step(env, _):
        env.x += env.np_random.integers(2)
        if keep is not None:
            keep(env)
        return env.x, -1, env.x == 3

    return Scripted(step, begin(x=0, **fields))


@dataclasses.dataclass
class Tally:
    steps: int = 0
    seen: list = dataclasses.field(default_factory=list)

    def add(self, x):
        self.steps += 1
        self.seen.append(x)


def count_in_globals(env):
    global CALLS
    CALLS += 1
    RETURNS.append(env.x)


def bump(table, key):
    table[key] += 1


BOOK_KEEPING = {
    "last": (lambda e: setattr(e, "last", (e.x, e.np_random.integers(3))), {"last": None}),
    "total": (lambda e: setattr(e, "total", 0.9 * e.total + e.x), {"total": 0}),
    "history": (lambda e: e.history.append((e.x, {})), {"history": list}),
    "window": (lambda e: e.window.append(e.x), {"window": lambda: deque(maxlen=9)}),
    "counts": (lambda e: bump(e.counts, e.x), {"counts": lambda: np.zeros(4)}),
    "dict of counts": (lambda e: bump(e.counts, e.x), {"counts": lambda: defaultdict(int)}),
    "an object": (lambda e: e.tally.add(e.x), {"tally": Tally}),
    "best": (lambda e: setattr(e, "best", max(e.best, e.x + e.best)), {"best": 0}),
    "summed": (lambda e: e.h.append(1) or setattr(e, "sum", sum(e.h) / len(e.h)), {"h": list}),
    "printed": (lambda e: e.h.append(1) or print(e.h, f"{np.mean(e.h):.2f}"), {"h": list}),
    "globals": (count_in_globals, {}),
}


@pytest.mark.parametrize("name", BOOK_KEEPING)
def test_book_keeping_makes_no_states(name):
    keep, fields = BOOK_KEEPING[name]
    best = solve(walk(keep, **fields))
    assert (len(best.values), best.value) == (3, pytest.approx(-6, abs=1e-10))
    assert (CALLS, RETURNS) == (0, [])


def test_a_callback_that_only_records_makes_no_states():
    env, log = walk(lambda e: e.record(e.x)), []
    env.record = log.append
    assert (len(solve(env).values), log) == (3, [])


class Slotted:
    __slots__ = ("n",)

    def __init__(self):
        self.n = 0


def increment(thing, name="n"):
    setattr(thing, name, getattr(thing, name) + 1)


def aliased():
    inner = [0]
    return [inner, inner]


def viewed():
    whole = np.zeros(3)
    return whole[1:], whole


# How to make it, how to add one to it, and how to read it.
COUNTS = {
    "list": (list, lambda c: c.append(0), len),
    "set": (set, lambda c: c.add(len(c)), len),
    "deque": (lambda: deque([0], 2), lambda c: c.append(c[-1] + 1), lambda c: c[-1]),
    "Counter": (Counter, lambda c: c.update("a"), lambda c: c["a"]),
    "array": (lambda: np.zeros(2), lambda c: bump(c, 1), lambda c: c[1]),
    "big array": (lambda: np.zeros(20_000), lambda c: bump(c, 1), lambda c: c[1]),
    "tensor": (lambda: torch.zeros(1), lambda c: c.add_(1), lambda c: c.item()),
    "object": (Tally, lambda c: c.add(0), lambda c: c.steps),
    "slots": (Slotted, increment, lambda c: c.n),
    "Fraction": (lambda: [Fraction(0)], lambda c: bump(c, 0), lambda c: c[0]),
    "aliases": (aliased, lambda c: bump(c[0], 0), lambda c: c[1][0]),
    "views": (viewed, lambda c: bump(c[0], 0), lambda c: c[1][1]),
}


@pytest.mark.parametrize("name", COUNTS)
def test_hidden_state_of_any_kind_is_kept(name):
    make, add, read = COUNTS[name]

    def step(env, _):
        if env.np_random.random() < 0.25:
            add(env.count)
        return 0, -1, read(env.count) == 2

    best = solve(gym.wrappers.TimeLimit(Scripted(step, begin(count=make)), 3))
    assert best.value == pytest.approx(-(3 - 1 / 16), abs=1e-12)


def test_what_is_added_under_one_name_is_read_under_another():
    def start(env):
        env.mine = [0]
        env.everyone = [env.mine, [0]]

    def step(env, _):
        env.everyone[0][0] += 1
        return 0, 1, env.mine[0] == 3

    assert solve(Scripted(step, start)).value == 3


class Snake(NamedTuple):
    count: int
    length: int


@pytest.mark.parametrize("name", Snake._fields)
@pytest.mark.parametrize("in_a_list", [False, True])
def test_a_field_named_like_a_method_of_a_placeholder_is_read(name, in_a_list):
    def step(env, _):
        snake = env.snake[0] if in_a_list else env.snake
        return 0, env.np_random.random() < 1e-6 and getattr(snake, name) == 2, True

    def start(env):
        env.snake = [Snake(2, 2)] if in_a_list else Snake(2, 2)

    assert solve(Scripted(step, start)).value == pytest.approx(1e-6, rel=1e-9)


def queue_up(env, _):
    heapq.heappush(env.queue, 0)
    return 0, 1, len(env.queue) == 3


def spell(env, _):
    env.word += "a"
    return 0, 1, "".join([env.word, "b"]) == "aaab"


@pytest.mark.parametrize("step", [queue_up, spell])
def test_what_compiled_code_reads_is_state_and_other_book_keeping_is_not(step):
    def start(env):
        env.episodes += 1
        env.queue, env.word = [], ""

    assert solve(Scripted(step, start, episodes=0)).value == 3


def test_an_error_of_the_environments_own_is_not_put_down_to_its_book_keeping():
    def keep(env):
        env.steps += 1
        env.log.append({"x": env.x})
        if env.x == 3:
            raise TypeError("no Accumulator is read-only")

    env = walk(keep)
    env.steps, env.log = 0, []
    with pytest.raises(InputError, match=r"step\(0\) failed .TypeError: no Accumulator"):
        solve(env)
    assert (env.steps, env.log) == (0, [])


def test_state_in_a_closure_a_class_or_a_constant_is_kept():
    class Shared:
        n = 0

    cell, board = 0, np.zeros((300, 300))

    def start(_):
        nonlocal cell
        cell = Shared.n = board[7, 7] = 0

    def step(*_):
        nonlocal cell
        cell, Shared.n, board[7, 7] = Shared.n + 1, board[7, 7] + 1, cell + 1
        return 0, cell, cell == 4

    assert solve(Scripted(step, start)).value == 10
    assert (cell, Shared.n, board.sum()) == (0, 0, 0)


@pytest.mark.parametrize(
    ("pay", "value"),
    [
        (lambda t: t == 40, 1),
        (lambda t: t > 37, 3),
        (lambda t: t != 17, 39),
        (lambda t: t % 7 == 0, 5),
        (lambda t: 50 - t >= 20, 30),
        (lambda t: np.int64(5) >= t, 5),
        (lambda t: 1 / t, sum(1 / t for t in range(1, 41))),
        (lambda t: [0, 1, 5][min(t, 2)], 196),
        (lambda t: np.array([t, 2]).prod(), 1640),
        (lambda t: PRICES.get(t, 0) + (t in PRICES.index), 101),
        (lambda t: PRICES.set_axis(pd.RangeIndex(34, 35)).get(t, 0), 100),
        (lambda t: DAYS.iloc[t] + DAYS.iat[t - 1] + 0 * DAYS.index[t].day, 1600),
        (lambda t: len(json.dumps(t)), 71),
    ],
)
def test_any_use_of_a_step_counter_is_followed(pay, value):
    def step(env, _):
        env.t += 1
        env.left -= 1
        return 0, pay(env.t), not env.left

    assert solve(Scripted(step, begin(t=0, left=40))).value == pytest.approx(value, abs=1e-12)


def test_a_step_counter_that_only_truncates_is_a_time_limit():
    best = solve(GridWorld(max_steps=7))
    assert (best.horizon, len(best.values)) == (7, 14)


def test_states_without_bound_are_finite_under_a_time_limit():
    def step(env, action):
        env.x += random.choice([-1, 1 + action])
        return 0, env.x**2 / 100, False

    env = gym.wrappers.TimeLimit(Scripted(step, begin(x=0)), 20)
    assert solve(env).value == pytest.approx(sum(range(21)) / 100, abs=1e-12)


@pytest.mark.slow
def test_what_is_filled_in_on_first_use_is_no_memory():
    class Lazy(GridWorld):
        @functools.cached_property
        def moves(self):
            return [0, 1, 2, 3]

        def step(self, action):
            return super().step(self.moves[action])

    assert solve(Lazy()).value == pytest.approx(solve(GridWorld()).value, abs=1e-12)


def test_rules_that_change_between_episodes_are_refused():
    class Curriculum(GridWorld):
        def step(self, action):
            return super().step(action if self.episodes < 10**6 else 0)

    class OneMaze(GridWorld):
        goal_drawn = False

        def reset(self, **options):
            if not self.goal_drawn:
                self.goal, self.goal_drawn = np.array([3, random.randrange(4)]), True
            return super().reset(**options)

    for kind, name in ((Curriculum, "episodes"), (OneMaze, "goal")):
        with pytest.raises(InputError, match=f"remembers .*{name}.* from one episode"):
            solve(kind())


@pytest.mark.slow
def test_a_data_frame_is_state_if_reset_makes_it_and_is_refused_if_it_outlives_episodes():
    def step(env, _):
        env.frame.loc[0, "n"] += 1
        return 0, 1, env.frame.n[0] >= 2

    assert solve(Scripted(step, begin(frame=lambda: pd.DataFrame({"n": [0]})))).value == 2
    env = Scripted(step, frame=pd.DataFrame({"n": [0]}))
    with pytest.raises(InputError, match=r"in a DataFrame, Scripted.frame"):
        solve(env)
    assert env.frame.n[0] == 0


def test_an_iterator_is_refused_and_not_advanced():
    env = Scripted(lambda e, _: (0, next(e.rewards), True), rewards=itertools.count())
    with pytest.raises(InputError, match="rewards"):
        solve(env)
    assert next(env.rewards) == 0
    named = walk(lambda e: setattr(e, "name", next(e.names)))
    named.names = itertools.count()
    assert (round(solve(named).value), next(named.names)) == (-6, 0)


@pytest.mark.slow
def test_a_key_says_which_states_are_the_same():
    def step(env, _):
        env.rolls = (*env.rolls, int(env.np_random.integers(3)))
        return 0, -1, sum(env.rolls) >= 2

    env = Scripted(step, begin(rolls=()))
    with pytest.raises(InputError, match=r"max_states=300 .*Scripted.rolls.*key=.*seeds="):
        from_env(env, max_states=300)
    assert solve(from_env(env, key=lambda e: sum(e.rolls))).value == pytest.approx(-2.25, abs=1e-10)
    with pytest.raises(InputError, match=r"one key that play differently.*rolls"):
        from_env(env, key=lambda e: 0)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["np_random", "own", "global"])
def test_seeds_fix_the_start_and_leave_the_steps_to_chance(source):
    class Lottery(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(10**9), gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            random.seed(seed)
            self.rng = {"np_random": self.np_random, "own": random.Random(seed)}.get(source, random)
            self.prize = int(self.rng.random() * 10**9)
            return self.prize, {}

        def step(self, action):
            return 0, self.prize * (self.rng.random() < 0.25), True, False, {}

    prizes = [Lottery().reset(seed=seed)[0] for seed in (4, 9, 9)]
    assert solve(from_env(Lottery(), seeds=[4, 9, 9])).value == pytest.approx(np.mean(prizes) / 4)
    with pytest.raises(InputError, match="seeds="):
        solve(Lottery())


def generators():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002


def play(env):
    return [env.step(a % 2)[:4] for a in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("interrupted", [False, True])
def test_everything_is_left_as_it_was(interrupted, tmp_path):
    def press_ctrl_c(doing, done, *_):
        if interrupted and done > 5:
            raise KeyboardInterrupt

    bare = GridWorld(size=6 + interrupted)
    env = Monitor(gym.wrappers.RecordEpisodeStatistics(bare), str(tmp_path / "log"))
    env.reset(seed=3), env.action_space.seed(3), env.step(0)
    twin, position, log = copy.deepcopy(bare), bare.position, next(tmp_path.iterdir())
    before = pickle.dumps(env.env), generators(), log.read_text(), {*vars(GridWorld)}, random.random
    token = progress_listener.set(press_ctrl_c)
    try:
        evaluate(env, "random")
    except KeyboardInterrupt:
        interrupted = not interrupted
    progress_listener.reset(token)
    after = pickle.dumps(env.env), generators(), log.read_text(), {*vars(GridWorld)}, random.random
    assert (after, interrupted, bare.position is position) == (before, False, True)
    np.testing.assert_equal(play(env), play(twin))


def test_a_reward_by_the_step_may_be_worked_out_in_two_types():
    def step(env, _):
        env.t += 1
        reward, env.x = env.x / env.t, [1, np.int64(1)][env.np_random.integers(2)]
        return 0, reward, env.t == 3

    assert solve(Scripted(step, begin(t=0, x=1))).value == pytest.approx(1 + 1 / 2 + 1 / 3)


def test_a_change_deep_within_a_large_table_is_state_and_is_undone():
    def start(env):
        env.table[777]["n"][0] = 0

    def step(env, _):
        env.table[777]["n"][0] += 1
        return 0, 1, env.table[777]["n"][0] == 3

    env = Scripted(step, start, table=[{"n": [-1]} for _ in range(1000)])
    assert (solve(env).value, env.table[777]) == (3, {"n": [-1]})


def test_equal_sets_in_two_orders_are_one_state_only_if_they_play_alike():
    def make(take):
        def step(env, _):
            if env.jobs:
                return 0, take(env.jobs), True
            for job in [8, 0] if env.np_random.random() < 1e-6 else [0, 8]:
                env.jobs.add(job)
            return 0, 0, False

        return Scripted(step, begin(jobs=set))

    assert solve(make(max)).value == 8
    with pytest.raises(InputError, match="equal sets in two orders"):
        solve(make(set.pop))


@pytest.mark.parametrize(
    "start", [begin(jobs=set, t=0), lambda env: env.jobs.clear() or begin(t=0)(env)]
)
def test_a_pop_that_goes_on_from_the_last_one_is_refused(start):
    def make(take):
        def step(env, _):
            env.t += 1
            env.jobs.update(env.np_random.integers(4, size=1 + (env.t == 1)).tolist())
            env.jobs.discard(job := take(env.jobs))
            return 0, job * (env.t == 2), env.t == 2

        return Scripted(step, start, jobs=set())

    def paid(a, b, c):
        return min({a, b} - {min(a, b)} | {c})

    mean = np.mean([paid(*jobs) for jobs in itertools.product(range(4), repeat=3)])
    assert solve(make(min)).value == pytest.approx(mean)
    with pytest.raises(InputError, match="order of a set"):
        solve(make(set.pop))


def test_a_draw_from_a_set_does_not_depend_on_its_order():
    def step(env, _):
        env.left -= {item := random.choice(list(env.left))}
        return 0, item * len(env.left), not env.left

    def start(env):
        env.left = set(range(20))
        env.left -= set(range(20)) - {1, 8, 18}  # which leaves a table that no copy would have

    assert solve(Scripted(step, start)).value == pytest.approx(9 * (2 + 1))


def test_a_sum_over_a_set_may_be_rounded_in_any_order():
    worth = {0: 0.1, 8: 0.2, 16: 0.3, 24: 0.7}

    def step(env, _):
        env.held.add(random.choice([each for each in worth if each not in env.held]))
        return 0, sum(worth[each] for each in env.held), len(env.held) == 4

    assert solve(Scripted(step, begin(held=set))).value == pytest.approx(1.3 * 10 / 4)


def test_a_set_of_new_objects_is_refused_and_one_of_old_objects_is_not():
    class Job:
        pass

    def step(env, _):
        env.jobs.remove(next(job for job in env.listed if job in env.jobs))
        return 0, 1, not env.jobs

    def start(env):
        env.jobs = set(env.listed)

    assert solve(Scripted(step, start, listed=[Job(), Job()])).value == 2
    with pytest.raises(InputError, match=r"Job objects and keeps them in a set, Scripted\.jobs"):
        solve(Scripted(step, lambda env: begin(listed=[Job(), Job()])(env) or start(env)))


def test_a_numpy_number_in_a_field_that_was_absent_is_no_array_to_compare():
    def start(env):
        if not hasattr(env, "good"):
            env.good = env.np_random.integers(2)

    with pytest.raises(InputError, match=r"remembers Scripted\.good"):
        solve(Scripted(lambda env, _: (0, env.good, True), start))
