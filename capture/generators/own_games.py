"""Listing the draws of our own environments, from their tables, under someone's wrappers."""

import copy
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...envs.simulators.table import TableSimulator
from ...envs.single import GameEnv, set_simulator, simulator_of
from ...exact.tables.table import CHANCE
from ...games.noise import NoisyReward
from ..chance.paths import NEGLIGIBLE, Chance
from ..chance.signals import Refusal
from .own_noise import drawn

ROW = "_listed_row"  # the environment's field that holds its state meanwhile
Listed = tuple[list[tuple[int, float]], tuple[float, ...], float]  # (row, reward), chances, lost


class _ListingSimulator(TableSimulator):
    """A simulator whose draws `chance` answers.

    It keeps its state on the environment, where that is saved and restored with all the rest.
    """

    env: GameEnv
    chance: Chance
    listed: dict[int, Listed]  # by choice

    @property
    def rows(self) -> Array:  # type: ignore[override]
        return np.array([int(getattr(self.env, ROW)[0])])

    def _outcomes(self, choice: int) -> Listed:
        """Return where a choice can lead, past any chance nodes."""
        table, graph = self.problem.table, self.problem.table.graph
        ends: dict[tuple[int, float], float] = defaultdict(float)
        moving = {(choice, 0.0): 1.0}
        while sum(moving.values()) > NEGLIGIBLE:
            if len(ends) + len(moving) > self.chance.max_outcomes:
                raise Refusal("has steps with too many different rewards to list.")
            before, moving = moving, defaultdict(float)
            for (each, earned), p in before.items():
                for edge in range(*graph.first_edge[each : each + 2]):
                    node, reward = graph.successor[edge], earned + float(table.reward[edge])
                    if table.noise is not None and table.noise.kinds[edge] >= 0:
                        reward = table.noise.rewards[table.noise.kinds[edge]]  # a step's only edge
                    if table.kind[node] == CHANCE:
                        moving[int(graph.first_choice[node]), reward] += p * table.prob[edge]
                    else:
                        ends[int(table.row[node]), reward] += p * float(table.prob[edge])
        return list(ends), tuple(map(float, ends.values())), sum(moving.values())

    def _follow(self, choice: int) -> tuple[int, float]:
        if choice not in self.listed:
            self.listed[choice] = self._outcomes(choice)
        ends, probs, lost = self.listed[choice]
        return ends[self.chance.choose(probs, lost)]

    def _start(self, where: Array) -> None:
        table = self.problem.table
        if self.streams[0]:  # reset was given a seed
            real = TableSimulator(self.problem, 1)
            real.streams[0], self.streams[0] = self.streams[0], 0
            real.reset()
            state = real.saved()
            start = state.row, state.owed
        else:
            start = self._follow(int(table.graph.first_choice[table.opening]))
        setattr(self.env, ROW, start)

    def _place(self, where: Array, state: tuple[Any, ...]) -> None:
        setattr(self.env, ROW, (self.problem.index.row_of(state), 0.0))

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        (row, owed), reward, rows = getattr(self.env, ROW), 0.0, len(self.problem.index)
        if int(row) < rows:
            row, reward = self._follow(int(self.problem.table.first_action[row] + actions[0]))
        setattr(self.env, ROW, (row, 0.0))
        if isinstance(reward, NoisyReward):
            return np.fromiter([drawn(self.chance, reward)], object), np.array([row >= rows])
        return np.array([owed + reward]), np.array([row >= rows])


@cache
def _listing_subclass(simulator: type) -> type:
    return type(f"Listing{simulator.__name__}", (_ListingSimulator, simulator), {})


def list_draws(env: GameEnv, chance: Chance) -> None:
    """Give `env` a simulator whose draws `chance` answers."""
    if not isinstance(simulator_of(env), TableSimulator):
        raise Refusal(
            "must be followed step by step, but its game has infinitely many states or actions. "
            "Such a game takes only wrappers that map each observation or action, with no memory "
            "and no randomness."
        )
    simulator: Any = copy.copy(simulator_of(env))
    simulator.__class__ = _listing_subclass(simulator.__class__)
    vars(simulator).update(env=env, chance=chance, listed={}, started=True)
    simulator.streams = np.zeros(1, np.uint64)
    set_simulator(env, simulator, is_seeded=True)
