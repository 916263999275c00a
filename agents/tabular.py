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
from ..envs.simulators.table import TableSimulator
from ..exact.game_problem import BothSeats, GameProblem
from ..exact.states import first_alike
from ..exact.table_problem import TableProblem
from ..policies.tabular import TabularModel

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
    barred: Array, masked: bool, rows: Array, bits: Array, epsilon: float, actions: Array
) -> None:
    """Swap each action, with chance `epsilon`, for a legal one drawn evenly."""
    count, width = barred.shape
    for i in range(len(rows)):
        word = bits[i]
        pick = ((word & 0xFFFFFFFF) * width) >> 32
        while masked and barred[min(rows[i], count - 1), pick] < 0:
            word = word * 6364136223846793005 + 1442695040888963407
            pick = ((word >> 32 & 0xFFFFFFFF) * width) >> 32
        actions[i] += (pick - actions[i]) * (bits[i] >> 32 & 0xFFFFFF < epsilon * 2.0**24)


def _from_the_movers_side(rows: int, total: float) -> Callable[..., tuple[Array, ...]]:
    """Self-play samples are player 0's; one table serves both players if they are the mover's."""

    def turned(before: Array, rewards: Array, done: Array, after: Array) -> tuple[Array, ...]:
        second = before >= rows
        passes = (second != (after >= rows)) & ~done
        rewards = np.where(second, total * done - rewards, rewards) + total * passes
        return before - rows * second, rewards, 1.0 - 2 * passes, after - rows * (after >= rows)

    return turned


def learn_table(
    problem: TableProblem, method: str, settings: Mapping[str, Any], seed: int, points: int
) -> Iterator[tuple[int, TabularModel]]:
    """Yield the steps taken and the model, at the start and `points` more times."""
    legal, steps, self_play = problem.index.legal, settings["steps"], method == "self-play"
    count = max(1, min(settings["n_envs"], steps // 200))
    world = (
        BothSeats(problem.game_table) if self_play and isinstance(problem, GameProblem) else problem
    )
    simulator = TableSimulator(world, count, settings["random_starts"])
    turned = _from_the_movers_side(len(legal), problem.game.total) if self_play else None
    env_seed, own_seed = np.random.SeedSequence(seed).generate_state(2)
    simulator.seed(env_seed)
    rng = np.random.SFC64(own_seed)

    alike = None
    if problem.game._interface is not None:
        endings = len(legal) + np.arange(problem.final_states.shape[1])
        alike = np.append(first_alike(problem.index.observations), endings)

    tables = 2 if method == "double-q-learning" else 1
    q = np.full((len(legal), tables, legal.shape[1]), float(settings["initial_q"]))
    counts, total, averaged = np.zeros(q.shape, np.uint32), np.zeros(legal.shape), 0
    barred = np.where(legal, 0, -np.inf).astype(np.float32)
    gamma, limit = float(settings["gamma"]), settings["episode_steps"]
    rounds = -(-steps // count)
    snapshot_every = max(1, int(rounds * settings["average"]) // SNAPSHOTS, q.size // count)

    def model() -> TabularModel:
        learned = total / averaged if averaged else q.mean(axis=1)
        return TabularModel(problem, learned if alike is None else learned[alike[: len(q)]], gamma)

    def seen() -> Array:
        """Where state is hidden, one row stands for all that look alike."""
        return simulator.rows.copy() if alike is None else alike[simulator.rows]

    yield 0, model()
    simulator.reset()
    actions, age = np.zeros(count, np.int64), np.zeros(count, np.int64)
    restart, carry = np.ones(count, dtype=bool), np.full(count, gamma)
    for turn in range(1, rounds + 1):
        before = seen()
        rewards, done = simulator.step(actions, restart)
        sample = before, rewards, carry, simulator.rows if alike is None else seen()
        before, rewards, carry, after = (
            sample if turned is None else turned(before, rewards, done, simulator.rows)
        )
        epsilon = settings["epsilon"] * (1 + (settings["epsilon_decay"] - 1) * turn / rounds)
        bits, softness = (
            rng.random_raw(count).view(np.int64),
            epsilon * (method == "expected-sarsa"),
        )
        ahead, following = np.empty(count), np.empty(count, np.int64)
        _look(q, barred, after, bits, softness, ahead, following)
        _update(
            q, counts, before, actions, bits, restart, rewards + carry * ahead, settings["memory"]
        )
        _explore(barred, problem.game.masked, after, bits, epsilon, following)
        actions = following
        if limit:
            age = np.where(restart, 0, age + 1)
            done |= age >= limit
        restart = done
        if turn > rounds * (1 - settings["average"]) and (rounds - turn) % snapshot_every == 0:
            total, averaged = total + q.mean(axis=1), averaged + 1
        if turn * points // rounds > (turn - 1) * points // rounds:
            yield turn * count, model()
