"""Simulators for the two games that have no table. They follow the rules, not the solvers."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...exact.builtin.continuous_race import ContinuousRaceProblem
from ...exact.builtin.time_trial import PaceProblem
from ...exact.problem import Problem
from ...games.base import State as Coordinates
from ...games.builtin.densities import Density
from .base import ALL, Envs, Simulator, State


class _StateSimulator(Simulator):
    """A simulator that keeps each episode's state as a column of `_state`."""

    _coordinates: int
    _dtype: type

    def __init__(self, problem: Problem, count: int, random_starts: float = 0.0) -> None:
        super().__init__(problem, count, random_starts)
        self._state: Array = np.zeros((self._coordinates, self.count), self._dtype)

    def states(self, envs: Envs = ALL) -> Array:
        return self._state[:, envs]

    def decided(self) -> Array:
        return self._are_final(self._state)

    def state_at(self, coordinates: Array) -> State:
        return State(tuple(coordinates.tolist()), is_over=bool(self._are_final(coordinates)))

    def _are_final(self, states: Array) -> Array:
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

    def _place(self, where: Array, state: Coordinates) -> None:
        self._state[:, where] = np.array(state)[:, None]

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        reward, done = np.zeros(self.count), np.zeros(self.count, dtype=bool)
        envs = np.flatnonzero(~restart)
        reward[envs], done[envs] = self._play(envs, actions[envs])
        if restart.any():
            self._start(restart)
        return reward, done

    def _start_at_random(self, envs: Array) -> Array:
        """Draw which of these begin at a random state. Without random starts, nothing is drawn."""
        return self.draw(envs) < self.random_starts if self.random_starts else envs < 0

    def _play(self, envs: Array, actions: Array) -> tuple[Array, Array | bool]:
        """Step the listed episodes, and return their rewards and terminations."""
        raise NotImplementedError


class PaceSimulator(_StateSimulator):
    """The time trial with a real-valued pace, one team's ride after another."""

    problem: PaceProblem
    _coordinates, _dtype = 3, np.int64

    def _are_final(self, states: Array) -> Array:
        return states[0] == 0

    def _start(self, where: Array) -> None:
        game, envs = self.problem.game, np.flatnonzero(where)
        leader = np.zeros(len(envs), np.int64)
        for left in range(game.teams, game.left, -1):
            ahead = game.leader_pace[leader]
            pace = game.rival_pace(left, ahead, leader > 0)
            leader[(self.draw(envs) < pace) & (pace < ahead)] = left
        self._state[0, envs], self._state[1, envs], self._state[2, envs] = game.left, leader, 0
        envs, states = envs[self._start_at_random(envs)], self.problem.states
        self._state[:, envs] = states[:, (self.draw(envs) * states.shape[1]).astype(np.int64)]

    def _play(self, envs: Array, actions: Array) -> tuple[Array, Array | bool]:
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
    """The continuous dice race, with each roll drawn by inverting its distribution function."""

    problem: ContinuousRaceProblem
    _coordinates, _dtype = 2, np.float64

    def _roll(self, side: int, envs: Array, dice: tuple[Density, ...], picks: Array) -> None:
        """Add a roll of each picked die to my score (side 0) or to theirs (side 1)."""
        uniform, gain = self.draw(envs), np.empty(len(envs))
        for die in np.unique(picks):
            gain[picks == die] = dice[die].quantile(uniform[picks == die])
        target = self.problem.game.target
        self._state[side, envs] = np.minimum(self._state[side, envs] + gain, target)

    def _are_final(self, states: Array) -> Array:
        return states.max(axis=0) >= self.problem.game.target

    def _their_turns(self, envs: Array) -> None:
        """Let the opponent roll until it is my turn or the game is over."""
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
        envs = envs[self._start_at_random(envs)]
        mine = game.start[0] + self.draw(envs) * (game.target - game.start[0])
        low = np.clip(mine - 15, game.start[1], None)
        high = np.clip(mine + 15, low, game.target)
        self._state[:, envs] = mine, low + self.draw(envs) * (high - low)

    def _play(self, envs: Array, actions: Array) -> tuple[Array, Array | bool]:
        live = ~self.decided()[envs]
        self._roll(0, envs[live], self.problem.game.dice, actions[live])
        self._their_turns(envs)
        return self._state[0, envs] >= self.problem.game.target, self.decided()[envs]
