"""Simulators for the two games that have no table. They follow the rules, not the solvers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...exact.builtin.continuous_race import ContinuousRaceProblem
from ...exact.builtin.time_trial import PaceProblem
from ...games.builtin.densities import Density
from .base import Simulator, State


class _StateSimulator(Simulator):
    """Keeps each environment's state as a column of `_state`."""

    _state: Array

    def states(self, envs: Array | slice = slice(None)) -> Array:
        return self._state[:, envs]

    def state_at(self, coordinates: Array) -> State:
        return State(tuple(coordinates.tolist()), is_over=self._is_final(coordinates))

    def _is_final(self, coordinates: Array) -> bool:
        raise NotImplementedError

    def restore(self, state: State) -> bool:
        if state.row >= 0 or len(state.coordinates) != len(self._state):
            return False
        self._place(~self._nobody, state.coordinates)
        self.started = True
        return True

    def tour(self, states: Array) -> Iterator[int]:
        self.started = True
        for i in range(states.shape[1]):
            self._state = states[:, [i]]
            yield i

    def _place(self, where: Array, state: tuple[Any, ...]) -> None:
        self._state[:, where] = np.array(state)[:, None]

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        reward, done = np.zeros(self.count), np.zeros(self.count, dtype=bool)
        envs = np.flatnonzero(~restart)
        reward[envs], done[envs] = self._play(envs, actions[envs])
        if restart.any():
            self._start(restart)
        return reward, done

    def _practising(self, envs: Array) -> Array:
        return self.draw(envs) < self.random_starts if self.random_starts else envs < 0

    def _play(self, envs: Array, actions: Array) -> tuple[Any, Any]:
        raise NotImplementedError


class PaceSimulator(_StateSimulator):
    problem: PaceProblem

    def __init__(self, problem: PaceProblem, count: int, random_starts: float = 0.0) -> None:
        super().__init__(problem, count, random_starts)
        self._state = np.zeros((3, self.count), np.int64)

    def _is_final(self, coordinates: Array) -> bool:
        return not coordinates[0]

    def _start(self, where: Array) -> None:
        game, envs = self.problem.game, np.flatnonzero(where)
        leader = np.zeros(len(envs), np.int64)
        for left in range(game.teams, game.left, -1):
            ahead = game.leader_pace[leader]
            pace = game.rival_pace(left, ahead, leader > 0)
            leader[(self.draw(envs) < pace) & (pace < ahead)] = left
        self._state[0, envs], self._state[1, envs], self._state[2, envs] = game.left, leader, 0
        envs, states = envs[self._practising(envs)], self.problem.states
        self._state[:, envs] = states[:, (self.draw(envs) * states.shape[1]).astype(np.int64)]

    def _play(self, envs: Array, actions: Array) -> tuple[Any, Any]:
        game, pace = self.problem.game, self.problem.game.pace(actions)
        leads = (self.draw(envs) < pace) & (pace <= game.pace_of(self._state[1, envs]))
        ahead = np.flatnonzero(leads)
        for left in range(game.left - 1, 0, -1):
            if not len(ahead):
                break
            ahead = ahead[self.draw(envs[ahead]) >= game.rival_pace(left, pace[ahead], True)]
        self._state[:, envs] = 0
        self._state[2, envs[ahead]] = 1
        return self._state[2, envs], True


class DensitySimulator(_StateSimulator):
    problem: ContinuousRaceProblem

    def __init__(
        self, problem: ContinuousRaceProblem, count: int, random_starts: float = 0.0
    ) -> None:
        super().__init__(problem, count, random_starts)
        self._state = np.zeros((2, self.count))

    def _roll(self, side: int, envs: Array, dice: tuple[Density, ...], picks: Array) -> None:
        uniform, gain = self.draw(envs), np.empty(len(envs))
        for die in np.unique(picks):
            gain[picks == die] = dice[die].quantile(uniform[picks == die])
        self._state[side, envs] = np.minimum(
            self._state[side, envs] + gain, self.problem.game.target
        )

    def _is_final(self, coordinates: Array) -> bool:
        return bool(coordinates.max() >= self.problem.game.target)

    def decided(self) -> Array:
        return self._state.max(axis=0) >= self.problem.game.target

    def _their_turns(self, envs: Array) -> None:
        problem, coin = self.problem, self.problem.game.turns == "coin"
        while True:
            envs = envs[~self.decided()[envs]]
            envs = envs[self.draw(envs) < 0.5] if coin else envs
            if not len(envs):
                return
            picks = problem.their_policy(self._state[::-1, envs])
            if picks.ndim == 2:
                picks = (self.draw(envs)[:, None] > picks.cumsum(axis=1)[:, :-1]).sum(axis=1)
            self._roll(1, envs, problem.their_dice, picks)
            if not coin:
                return

    def _start(self, where: Array) -> None:
        game, envs = self.problem.game, np.flatnonzero(where)
        self._place(where, game.start)
        if game.turns == "coin" or not game.first:
            self._their_turns(envs)
        envs = envs[self._practising(envs)]
        mine = game.start[0] + self.draw(envs) * (game.target - game.start[0])
        low = np.clip(mine - 15, game.start[1], None)
        high = np.clip(mine + 15, low, game.target)
        self._state[:, envs] = mine, low + self.draw(envs) * (high - low)

    def _play(self, envs: Array, actions: Array) -> tuple[Any, Any]:
        live = ~self.decided()[envs]
        self._roll(0, envs[live], self.problem.game.dice, actions[live])
        self._their_turns(envs)
        return self._state[0, envs] >= self.problem.game.target, self.decided()[envs]
