"""Workers that share a search give the table that one process gives, and leave nothing behind."""

import os
import random
import select
from dataclasses import dataclass

import numpy as np
import psutil
import pytest
from gymnasium.wrappers import TimeLimit

from exactgym import InputError, evaluate, from_env, solve
from exactgym.capture.search import forks
from strangers import GridWorld, Scripted, begin, grid_optimum

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="workers are forks")


@pytest.fixture(autouse=True)
def adopted(monkeypatch):
    """Forks list all that they can of every layer. This is how many nodes each has handed over."""
    counts, adopt, fork = [], forks.Forks._adopt, forks.Forks._fork

    def counted(*arguments):
        counts.append(len(listed := adopt(*arguments)))
        return listed

    def fork_and_wait(*arguments):
        pipe = fork(*arguments)
        select.select([pipe], [], [], 60)
        return pipe

    monkeypatch.setattr(forks, "WORTH_A_FORK", -1)
    monkeypatch.setattr(forks.Forks, "_adopt", counted)
    monkeypatch.setattr(forks.Forks, "_fork", fork_and_wait)
    children = psutil.Process().children()
    yield counts
    assert psutil.Process().children() == children


@pytest.mark.slow
def test_the_optimum_is_that_of_the_recursion(adopted):
    assert solve(from_env(GridWorld(), workers=3)).value == pytest.approx(grid_optimum(), abs=1e-10)
    assert sum(adopted) > 10


def spread(then):
    """A first step to one of 40 states, and a second that pays `then(env)`."""

    def step(env, _):
        if env.at == 0:
            env.at = 1 + random.randrange(40)
            return env.at, 0, False
        return 0, then(env), True

    return Scripted(step, begin(at=0), flag=False)


def test_states_may_hold_objects_of_local_classes(adopted):
    @dataclass
    class Bag:
        coins: np.ndarray

    def step(env, action):
        env.bag = Bag(env.bag.coins + np.eye(2, dtype=int)[env.np_random.integers(2)] * action)
        return int(env.bag.coins @ [1, 10]), env.bag.coins.prod(), False

    env = TimeLimit(Scripted(step, begin(bag=lambda: Bag(np.zeros(2, int))), actions=2), 4)
    always = evaluate(from_env(env, workers=2), lambda seen: np.ones(len(seen), int))
    assert always.value == pytest.approx(sum(n * (n - 1) / 4 for n in range(1, 5)))
    assert sum(adopted) > 3


def test_a_field_that_only_a_forks_state_changes_is_found():
    def then(env):
        was, env.flag = env.flag, env.flag or env.at == 17
        return was

    with pytest.raises(InputError, match=r"remembers Scripted\.flag"):
        from_env(spread(then), workers=2)


def test_twins_that_only_a_forks_state_draws_from_are_found():
    a, b = np.random.default_rng(7), np.random.default_rng(7)
    env = spread(lambda env: env.at == 17 and a.integers(2) == b.integers(2))
    with pytest.raises(InputError, match="one seed"):
        from_env(env, workers=2)


def test_forks_do_not_move_the_position_of_an_open_file(tmp_path):
    (path := tmp_path / "pay").write_bytes(bytes(range(41)))
    parent, moved = os.getpid(), tmp_path / "moved"

    def then(env):
        file.seek(env.at)
        if os.getpid() != parent:
            os.mkfifo(moved)
        return file.read(1)[0]

    with open(path, "rb", buffering=0) as file:
        assert solve(from_env(spread(then), workers=2)).value == pytest.approx(20.5)
        assert (file.tell(), moved.exists()) == (0, False)


def test_forks_leave_the_changing_of_files_to_their_parent(tmp_path):
    def then(env):
        if env.at > 30:
            path.write_text("junk")
        return env.at

    (path := tmp_path / "best").write_text("mine")
    assert solve(from_env(spread(then), workers=2)).value == pytest.approx(20.5)
    assert path.read_text() == "mine"


def test_an_error_in_a_forks_state_is_reported():
    with pytest.raises(InputError, match="ZeroDivisionError"):
        from_env(spread(lambda env: 1 // (env.at - 33)), workers=2)


def test_a_fork_that_dies_costs_only_time(monkeypatch):
    monkeypatch.setattr(forks.Forks, "_work", lambda *_: os._exit(9))
    assert solve(from_env(spread(lambda env: env.at), workers=2)).value == pytest.approx(20.5)


@pytest.mark.parametrize("workers", [0, 1.5, "two"])
def test_a_bad_number_of_workers_is_refused(workers):
    with pytest.raises(InputError, match="workers"):
        from_env(GridWorld(), workers=workers)
