"""The time trial with a few paces: its table, and leaders at paces that the table lacks."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...games.base import State as Coordinates
from ...games.builtin.time_trial import TimeTrial
from .base import ALL, Envs, State
from .table import TableSimulator

NO_LEADER = 0  # the row in which nobody has finished


class PaceGridSimulator(TableSimulator):
    """The table's simulator, which can also be placed behind an unlisted leader.

    There I ride as if nobody led, and lose if my pace was the slower.
    """

    _leaders: Array  # by episode; it only counts where `unlisted` says

    @property
    def _game(self) -> TimeTrial:
        assert isinstance(self.problem.game, TimeTrial)
        return self.problem.game

    def _forget(self, where: Array) -> None:
        """Mark these episodes as being in the table again."""
        if self.unlisted is not None:
            left = self.unlisted & ~where
            self.unlisted = left if left.any() else None

    def _start(self, where: Array) -> None:
        self._forget(where)
        super()._start(where)

    def _place(self, where: Array, state: Coordinates) -> None:
        if state[1] >= 0 or not where.any():
            super()._place(where, state)
            self._forget(where)
            return
        self.rows[where], self._owed[where] = NO_LEADER, 0
        if self.unlisted is None:
            self._leaders, self.unlisted = np.full(self.count, state[1]), where.copy()
        else:
            self._leaders = np.where(where, state[1], self._leaders)
            self.unlisted = self.unlisted | where

    def _step(self, actions: Array, restart: Array) -> tuple[Array, Array]:
        reward, done = self._advance(actions, restart, True)
        if self.unlisted is not None:
            riding = np.flatnonzero(self.unlisted & ~restart)
            ahead = self._game.pace_of(self._leaders[riding])
            beaten = riding[self._game.grid[actions[riding]] > ahead]
            reward[beaten], self.rows[beaten] = 0, super().state_at(np.zeros(3, np.int64)).row
            self.unlisted = None
        return reward, done

    def states(self, envs: Envs = ALL) -> Array:
        states = super().states(envs)
        if self.unlisted is not None:
            states[1] = np.where(self.unlisted[envs], self._leaders[envs], states[1])
        return states

    def observe(self, envs: Envs = ALL) -> Array:
        if self.unlisted is None:
            return self._tables.observations.take(self.rows[envs])
        return self._game.observe(self.states(envs))

    def saved(self) -> State:
        return super().saved() if self.unlisted is None else self.state_at(self.states()[:, 0])

    def restore(self, state: State) -> bool:
        left, leader, *_ = *state.coordinates, 0, 0
        if state.row < 0 and leader < 0 and state.coordinates == (self._game.left, leader, 0):
            self._place(~self._nobody, (left, leader, 0))
            self.started = True
            return True
        is_ours = super().restore(state)
        if is_ours:
            self.unlisted = None
        return is_ours

    def tour(self, states: Array) -> Iterator[int]:
        for i in super().tour(states):
            self.unlisted = None
            if states[1, i] < 0:
                self._leaders, self.unlisted = states[1, [i]], np.ones(1, dtype=bool)
                self.rows = np.array([NO_LEADER])
            yield i
