"""Tabular Q-learning, double Q-learning, expected SARSA, and Q-learning by self-play.

The learner is handed batches of sampled (state, action, reward, next state) and the action masks,
and nothing else. Each cell steps by h / (h - 1 + visits), which forgets early targets quickly
enough for episodes of about h steps, and the result is the average of the late Q tables.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.jit import kernel
from ..exact.problem import TabularProblem
from ..policies.tabular import TabularModel
from .episodes import Episodes

SNAPSHOTS = 200


@kernel
def _look(
    q: Array, barred: Array, rows: Array, bits: Array, softness: float, ahead: Array, best: Array
) -> None:
    """The value of each row, and its best action. A row past the table is an episode's end.

    `q` is (rows, tables, actions) and `barred` is -inf for masked actions. With two tables, the
    one that `bits` picks chooses the action and the other prices it. `softness` mixes in the mean
    over legal actions, as expected SARSA does.
    """
    count, last, width = q.shape[0], q.shape[1] - 1, q.shape[2]
    for i in range(len(rows)):
        t, mine = np.uint64(min(rows[i], count - 1)), np.uint64(last & bits[i])
        pick, most = 0, -np.inf
        for a in range(width):
            q_a = q[t, mine, a] + barred[t, a]
            pick += (a - pick) * (q_a > most)
            most = max(q_a, most)
        value = q[t, np.uint64(last) - mine, np.uint64(pick)]
        if softness > 0:
            total = allowed = 0.0
            for a in range(width):
                total += q[t, 0, a] * (barred[t, a] == 0)
                allowed += barred[t, a] == 0
            value += softness * (total / allowed - value)
        ahead[i], best[i] = value * (rows[i] < count), pick


@kernel
def _update(
    q: Array,
    counts: Array,
    rows: Array,
    actions: Array,
    bits: Array,
    skip: Array,
    target: Array,
    memory: float,
) -> None:
    count, tables, width = q.shape
    flat, visits, cell = q.reshape(-1), counts.reshape(-1), np.empty(len(rows), np.uint64)
    rate = np.empty(len(rows))
    for i in range(len(rows)):
        cell[i] = (min(rows[i], count - 1) * tables + (tables - 1 & bits[i])) * width + actions[i]
    for i in range(len(rows)):
        counted = (rows[i] < count) & ~skip[i]
        visits[cell[i]] = seen = visits[cell[i]] + counted
        rate[i] = counted * memory / (memory - 1 + max(seen, 1))
    for i in range(len(rows)):
        flat[cell[i]] += rate[i] * (target[i] - flat[cell[i]])


@kernel
def _explore(
    barred: Array,
    masked: bool,
    rows: Array,
    bits: Array,
    starting: Array,
    chances: tuple[float, float],
    actions: Array,
) -> None:
    """Swap each action for a legal one drawn evenly. An episode's first has the second chance."""
    count, width = barred.shape
    for i in range(len(rows)):
        word = bits[i]
        pick = ((word & 0xFFFFFFFF) * width) >> 32
        while masked and barred[min(rows[i], count - 1), pick] < 0:
            word = word * 6364136223846793005 + 1442695040888963407
            pick = ((word >> 32 & 0xFFFFFFFF) * width) >> 32
        chance = chances[1] if starting[i] else chances[0]
        actions[i] += (pick - actions[i]) * (bits[i] >> 32 & 0xFFFFFF < chance * 2.0**24)


def _from_the_movers_side(rows: int, total: float) -> Callable[..., tuple[Array, ...]]:
    """Self-play samples are player 0's; one table serves both players if they are the mover's."""

    def turned(before: Array, rewards: Array, done: Array, after: Array) -> tuple[Array, ...]:
        second = before >= rows
        passes = (second != (after >= rows)) & ~done
        rewards = np.where(second, total * done - rewards, rewards) + total * passes
        return before - rows * second, rewards, 1.0 - 2 * passes, after - rows * (after >= rows)

    return turned


def _faded(settings: Mapping[str, Any], name: str, done: float) -> float:
    return settings[name] * (1 + (settings[f"{name}_decay"] - 1) * done)


def learn_table(
    problem: TabularProblem, method: str, settings: Mapping[str, Any], seed: int, points: int
) -> Iterator[tuple[int, TabularModel]]:
    """Yield the steps taken and the model, at the start and `points` more times."""
    self_play = method == "self-play"
    world = (self_play and problem.both_seats) or problem
    episodes = Episodes(problem, world, settings, seed)
    legal, count, turns = episodes.legal, episodes.count, episodes.turns
    turned = _from_the_movers_side(len(legal), problem.game.total) if self_play else None

    tables = 2 if method == "double-q-learning" else 1
    q = np.full((len(legal), tables, legal.shape[1]), float(settings["initial_q"]))
    counts, total, averaged = np.zeros(q.shape, np.uint32), np.zeros(q.shape), 0
    barred, masked = np.where(legal, 0, -np.inf).astype(np.float32), not legal.all()
    gamma = float(settings["gamma"])
    snapshot_every = max(1, int(turns * settings["average"]) // SNAPSHOTS, q.size // count)

    def model() -> TabularModel:
        return episodes.model((total / averaged if averaged else q).mean(axis=1), gamma)

    yield 0, model()
    actions, rows, discounts = np.zeros(count, np.int64), episodes.rows(), np.full(count, gamma)
    for turn in range(1, turns + 1):
        before, starting = rows, episodes.restart
        rewards, done = episodes.step(actions)
        rows = episodes.rows()
        sample = before, rewards, discounts, rows
        before, rewards, carry, after = (
            sample if turned is None else turned(before, rewards, done, rows)
        )
        epsilon = _faded(settings, "epsilon", turn / turns)
        bits, softness = episodes.bits(), epsilon * (method == "expected-sarsa")
        ahead, following = np.empty(count), np.empty(count, np.int64)
        _look(q, barred, after, bits, softness, ahead, following)
        memory = max(1.0, _faded(settings, "memory", turn / turns))
        _update(q, counts, before, actions, bits, starting, rewards + carry * ahead, memory)
        chances = epsilon, max(epsilon, settings["exploring_starts"])
        _explore(barred, masked, after, bits, starting, chances, following)
        actions = following
        if turn > turns * (1 - settings["average"]) and (turns - turn) % snapshot_every == 0:
            total += q
            averaged += 1
        if turn * points // turns > (turn - 1) * points // turns:
            yield turn * count, model()
