"""Tabular Q-learning, double Q-learning and expected SARSA.

The learner is handed batches of sampled (state, action, reward, next state) and the action masks,
and nothing else. Each cell steps by h / (h - 1 + visits), which forgets early targets quickly
enough for episodes of about h steps, and the result is the average of the late Q tables.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..envs.simulator import TableSimulator
from ..exact.finite import BothSeats, TableProblem
from ..exact.jit import inlined, kernel
from ..exact.problem import Problem
from ..games.base import Array

METHODS = ("q-learning", "double-q-learning", "expected-sarsa")
SNAPSHOTS = 200


@inlined
def _greedy(q: Array, legal: Array, row: int, first: int, last: int) -> int:
    """The best legal action by the sum of tables `first` and `last`."""
    best, most = 0, -np.inf
    for a in range(q.shape[2]):
        worth = q[row, first, a] + q[row, last, a] if legal[row, a] else -np.inf
        best, most = a if worth > most else best, max(worth, most)
    return best


@kernel
def _learn(
    q: Array,
    counts: Array,
    legal: Array,
    before: Array,
    actions: Array,
    rewards: Array,
    carry: Array,
    after: Array,
    skip: Array,
    memory: float,
    softness: float,
    epsilon: float,
    luck: Array,
) -> None:
    """Move q[before, action] towards reward + carry · value(after); then pick the next actions.

    `q` is (rows, tables, actions). With two tables one picks the next action and the other prices
    it. `softness` mixes in the mean over legal actions, as expected SARSA does. A row past the
    table is the end of an episode.
    """
    rows, last, width = q.shape[0], q.shape[1] - 1, q.shape[2]
    for i in range(len(before)):
        s, a, t = before[i], actions[i], after[i]
        mine = last & luck[i]
        target, best = rewards[i], 0
        if t < rows:
            best = _greedy(q, legal, t, mine, mine)
            ahead = q[t, last - mine, best]
            if softness > 0:
                total = allowed = 0.0
                for b in range(width):
                    total, allowed = total + q[t, 0, b] * legal[t, b], allowed + legal[t, b]
                ahead += softness * (total / allowed - ahead)
            target += carry[i] * ahead
        if s < rows and not skip[i]:
            counts[s, mine, a] += 1
            q[s, mine, a] += memory / (memory - 1 + counts[s, mine, a]) * (target - q[s, mine, a])
        if t < rows:
            best = _greedy(q, legal, t, 0, last) if last else best
            bits = luck[i]
            pick = ((bits & 0xFFFFFFFF) * width) >> 32
            while not legal[t, pick]:
                bits = (bits * 6364136223846793005 + 1442695040888963407) >> 1
                pick = ((bits >> 16 & 0xFFFFFFFF) * width) >> 32
            best = pick if luck[i] >> 32 & 0xFFFFFF < epsilon * 2.0**24 else best
        actions[i] = best


class TabularModel:
    """Greedy play from a table of action values, with SB3's `predict`."""

    always_greedy = True

    def __init__(self, problem: Problem, q: Array, gamma: float = 1.0) -> None:
        self._problem, self.q, self.gamma = problem, q, gamma
        self.actions = np.where(problem.legal, q, -np.inf).argmax(axis=1)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, None]:
        given, shape = np.asarray(observation), self._problem.observations.shape[1:]
        rows = self._problem.rows_seen(given.reshape(-1, *shape))
        actions = np.append(self.actions, 0)[rows.clip(max=len(self.actions))]
        return (actions[0] if given.shape == shape else actions), None


def _from_the_movers_side(rows: int, total: float) -> Callable[..., tuple[Array, ...]]:
    """Self-play samples are player 0's; one table serves both players if they are the mover's."""

    def turned(before: Array, rewards: Array, done: Array, after: Array) -> tuple[Array, ...]:
        second = before >= rows
        passes = (second != (after >= rows)) & ~done
        rewards = np.where(second, total * done - rewards, rewards) + total * passes
        return before - rows * second, rewards, 1.0 - 2 * passes, after - rows * (after >= rows)

    return turned


def learn_table(
    problem: TableProblem, method: str, settings: Mapping[str, Any], seed: int, points: int, self_play: bool = False
) -> Iterator[tuple[int, TabularModel]]:
    """Yield the steps taken and the model, at the start and `points` more times."""
    legal, steps = problem.legal, settings["steps"]
    count = max(1, min(settings["n_envs"], steps // 200))
    world = BothSeats(problem.game, tabulated=problem.tabulated) if self_play else problem
    simulator = TableSimulator(world, count, settings["random_starts"])
    turned = _from_the_movers_side(len(legal), problem.game.total) if self_play else None
    env_seed, own_seed = np.random.SeedSequence(seed).generate_state(2)
    simulator.seed(env_seed)
    bits = np.random.SFC64(own_seed)

    tables = 2 if method == "double-q-learning" else 1
    q = np.full((len(legal), tables, legal.shape[1]), float(settings["initial_q"]))
    counts, total, averaged = np.zeros(q.shape, np.uint32), np.zeros(legal.shape), 0
    gamma, limit = float(settings["gamma"]), settings["episode_steps"]
    rounds = -(-steps // count)
    snapshot_every = max(1, int(rounds * settings["average"]) // SNAPSHOTS, q.size // count)

    def model() -> TabularModel:
        return TabularModel(problem, total / averaged if averaged else q.mean(axis=1), gamma)

    yield 0, model()
    simulator.reset()
    actions, age = np.zeros(count, np.int64), np.zeros(count, np.int64)
    restart, carry = np.ones(count, dtype=bool), np.full(count, gamma)
    for turn in range(1, rounds + 1):
        before = simulator.rows.copy()
        rewards, done = simulator.step(actions, restart)
        sample = before, rewards, carry, simulator.rows
        before, rewards, carry, after = sample if turned is None else turned(before, rewards, done, simulator.rows)
        epsilon = settings["epsilon"] * (1 + (settings["epsilon_decay"] - 1) * turn / rounds)
        _learn(
            q, counts, legal, before, actions, rewards, carry, after, restart,
            float(settings["memory"]), epsilon * (method == "expected-sarsa"), epsilon,
            bits.random_raw(count).view(np.int64),
        )  # fmt: skip
        if limit:
            age = np.where(restart, 0, age + 1)
            done |= age >= limit
        restart = done
        if turn > rounds * (1 - settings["average"]) and (rounds - turn) % snapshot_every == 0:
            total, averaged = total + q.mean(axis=1), averaged + 1
        if turn * points // rounds > (turn - 1) * points // rounds:
            yield turn * count, model()
