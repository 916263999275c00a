"""The best that can be done in a problem, and which actions achieve it."""

import numpy as np

from ..core.arrays import Array
from ..core.limits import TIE


class Optimum:
    """`value` and its `error` are from the start. The arrays are by row."""

    def __init__(self, value: float, error: float, values: Array, q: Array, actions: Array) -> None:
        self.value, self.error, self.values = value, error, values
        self.q = q  # (rows, actions); for a `Box` action, by `ACTION_GRID`
        self.actions = actions

    @property
    def gaps(self) -> Array:
        """V* - Q*. Where V* is not finite, no action is counted a mistake."""
        finite = np.isfinite(self.values)[:, None]
        return np.subtract(self.values[:, None], self.q, np.zeros(self.q.shape), where=finite)

    def at(self, rows: Array, count: int, step: int) -> tuple[Array, Array]:
        """q and actions for some of `count` states; all zero where the episode is over."""
        live = (rows < count) & (step * count < len(self.q))
        where = np.where(live, rows + step * count, 0)
        q, actions = self.q[where], self.actions[where]
        q[~live], actions[~live] = 0, 0
        return q, actions


def tied(q: Array, legal: Array | bool = True) -> Array:
    """Which actions count as optimal."""
    allowed = np.where(legal, q, -np.inf)
    best = allowed.max(axis=1, keepdims=True)
    return ~(allowed < best - TIE * np.maximum(1, np.nan_to_num(np.abs(best)))) & legal
