"""A value of many objects is used again only while a step has left all of it as it was."""

import numpy as np
import pytest

import exactgym
from strangers import Scripted


class Cell:
    pay = 0

    def __init__(self):
        self.size, self.items, self.marks = 1, [], np.zeros(2)


class Gold(Cell):
    pay = 1


def start(env):
    env.grid = [Cell() for _ in range(4)] + [{"a": 0, "b": 0}, set(), [None], []]
    env.carried, env.left = None, 3


def alias(env):
    env.carried = env.grid[0]


def rename(env):
    if not (cell := env.grid[0]).pay:
        cell.pay = cell.size
        del cell.size


# Each is a change, and what then gives 1 where it gave 0.
CHANGES = {
    "field": (lambda e: setattr(e.grid[1], "size", 2), lambda e: e.grid[1].size - 1),
    "type": (lambda e: setattr(e.grid[1], "size", True), lambda e: e.grid[1].size is True),
    "class": (lambda e: setattr(e.grid[2], "__class__", Gold), lambda e: e.grid[2].pay),
    "name": (rename, lambda e: e.grid[0].pay),
    "array": (lambda e: e.grid[3].marks.fill(1), lambda e: int(e.grid[3].marks[0] > 0)),
    "order": (lambda e: e.grid[4].update(a=e.grid[4].pop("a")), lambda e: [*e.grid[4]][1] == "a"),
    "set": (lambda e: e.grid[5].add(3), lambda e: len(e.grid[5])),
    "move": (lambda e: e.grid[6] and e.grid[7].append(e.grid[6].pop()), lambda e: len(e.grid[7])),
    "alias": (alias, lambda e: e.carried is e.grid[0]),
}


def game(change, read):
    def step(env, action):
        reward = float(read(env))
        env.left -= 1
        if action == 0:
            change(env)
        is_whole = all(cell.marks.size > len(cell.items) for cell in env.grid[:4])
        return int(read(env)), reward * is_whole, not env.left

    return Scripted(step, start, actions=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_any_change_inside_a_large_value_is_seen_and_undone(name):
    # The second step pays if the first changed it, and the third if either did.
    assert exactgym.evaluate(game(*CHANGES[name]), "random").value == pytest.approx(1 / 2 + 3 / 4)


def test_a_large_value_that_stays_as_it_is_is_decoded_seldom(monkeypatch):
    made = []

    def fill(thing, items):
        made.append(thing)
        thing.extend(items)

    def walk(env, action):
        env.at = (env.at * 7 + action) % 101
        return env.at, float(env.grid[env.at % 8].size), False

    def begin(env):
        env.grid, env.at = [Cell() for _ in range(8)], 0

    monkeypatch.setattr("exactgym.capture.state.encoding.fill", fill)
    exactgym.from_env(Scripted(walk, begin, actions=5))
    assert 0 < len(made) < 50  # of 505 steps that are listed
