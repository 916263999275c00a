"""Finding a problem's rows, from states or from observations."""

from functools import cached_property

import numpy as np

from ..core.arrays import Array, Lookup, read_only
from ..core.checks import InputError
from ..core.spaces import unknown_observation
from ..games.base import BaseGame, StateLike


class StateIndex:
    """A problem's decision states, with what an agent sees and may do in each."""

    def __init__(self, game: BaseGame, states: Array, legal: Array | None = None) -> None:
        """Index `states`. `legal` is given where the actions are not the game's own."""
        self.game, self.states, self._legal = game, states, legal

    def __len__(self) -> int:
        return self.states.shape[1]

    @cached_property
    def observations(self) -> Array:
        """The game's own observation in each row."""
        return read_only(self._observe(self.states))

    def _observe(self, states: Array) -> Array:
        observed = np.ascontiguousarray(self.game.observe(states))
        return observed.astype(np.int64 if observed.ndim == 1 else np.float32, copy=False)

    @cached_property
    def legal(self) -> Array:
        """The mask of legal actions, by row and action."""
        return self.game.legal(self.states) if self._legal is None else self._legal

    def observe(self, states: Array) -> Array:
        return self.observations if states is self.states else self._observe(states)

    def legal_in(self, states: Array) -> Array:
        if states is self.states or self._legal is not None:
            return self.select(self.legal, states)
        return self.game.legal(states)

    def describe(self, row: int) -> str:
        return self.game.describe(self.states[:, row].tolist())

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.states.T)

    def find(self, states: Array) -> Array:
        """Return the row of each state, or -1."""
        fits = len(states) == len(self.states)
        return self._lookup.find(states.T) if fits else np.full(states.shape[1], -1)

    def rows_of(self, states: Array) -> Array:
        """Return the row of each state, or refuse one that has none."""
        if np.array_equal(states, self.states):
            return np.arange(len(self))
        rows = self.find(states)
        if (rows < 0).any():
            state = tuple(states[:, rows.argmin()].tolist())
            where = self.game.describe(state) if len(states) == len(self.states) else state
            raise InputError(f"Play never asks for an action at {where}. Choose another state.")
        return rows

    def row_of(self, state: StateLike) -> int:
        return int(self.rows_of(np.array(state)[:, None])[0])

    def select(self, by_row: Array, states: Array) -> Array:
        """Return the entries of `by_row` for `states`, from each step's block if it has several."""
        if states is self.states:
            return by_row
        rest = by_row.shape[1:]
        return by_row.reshape(-1, len(self), *rest)[:, self.rows_of(states)].reshape(-1, *rest)


class ObservationIndex:
    """The rows by observation. One that ends an episode lies past the last row."""

    def __init__(self, deciding: Array, final: Array) -> None:
        self._lookup = Lookup(np.concatenate([deciding, final]))

    def find(self, observations: Array) -> Array:
        """Return the row of each observation, or -1."""
        return self._lookup.find(observations)

    def rows_of(self, observations: Array) -> Array:
        """Return the row of each observation, or refuse one that never occurs."""
        rows = self.find(observations)
        if (rows < 0).any():
            raise unknown_observation(observations[rows.argmin()])
        return rows


def first_alike(observations: Array) -> Array:
    """Return for each row the first that has the same observation."""
    return Lookup(observations).find(observations)
