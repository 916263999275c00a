"""The best that can be done in a problem, and which actions achieve it."""

import numpy as np

from ..core.arrays import Array
from ..core.limits import TIE


class Optimum:
    """`value` and its `error` are from the start. The arrays are by row."""

    legal: Array | bool = True  # by row and action, where a masked action may beat the optimum

    def __init__(self, value: float, error: float, values: Array, q: Array, actions: Array) -> None:
        self.value, self.error, self.values = value, error, values
        self.q = q  # (rows, actions); for a `Box` action, by `ACTION_GRID`
        self.actions = actions

    @property
    def gaps(self) -> Array:
        """V* - Q*. Where V* is not finite, no action is counted a mistake."""
        finite = np.isfinite(self.values)[:, None]
        return np.subtract(self.values[:, None], self.q, np.zeros(self.q.shape), where=finite)

    @staticmethod
    def _pick(by_row: Array, rows: Array, count: int, step: int | Array) -> Array:
        live = (rows < count) & (step * count < len(by_row))
        picked = by_row[np.where(live, rows + step * count, 0)]
        picked[~live] = 0
        return picked

    def actions_at(self, rows: Array, count: int, step: int | Array) -> Array:
        """For some of `count` states; zero where the episode is over."""
        return self._pick(self.actions, rows, count, step)

    def at(self, rows: Array, count: int, step: int) -> tuple[Array, Array]:
        """The same for q, and then those actions."""
        return self._pick(self.q, rows, count, step), self.actions_at(rows, count, step)


def tied(q: Array, legal: Array | bool = True) -> Array:
    """Which actions count as optimal."""
    allowed = np.where(legal, q, -np.inf)
    best = allowed.max(axis=1, keepdims=True)
    return ~(allowed < best - TIE * np.maximum(1, np.nan_to_num(np.abs(best)))) & legal
