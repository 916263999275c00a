"""The best that can be done in a problem, and which actions achieve it."""

import numpy as np

from ...core.arrays import Array
from ...core.limits import TIE


class Optimum:
    """The optimal values and actions of a problem.

    Attributes:
        value: V* from the start.
        error: a bound on the error of `value`.
        values: V* by row.
        q: Q* by row and action; for a `Box` action, by `ACTION_GRID`.
        actions: an optimal action by row.
        legal: by row and action, the masks, where a masked action may beat the optimum.
        even: by choice of a table, those that break even, if a potential had to be taken out.
    """

    legal: Array | bool = True
    even: Array | None = None

    def __init__(self, value: float, error: float, values: Array, q: Array, actions: Array) -> None:
        self.value, self.error, self.values = value, error, values
        self.q = q
        self.actions = actions

    @property
    def gaps(self) -> Array:
        """The action gaps V* - Q*; infinite for an action after which play may have no return.

        Where V* is not finite, no action is counted a mistake.
        """
        finite = np.isfinite(self.values)[:, None]
        gaps = np.subtract(self.values[:, None], self.q, np.zeros(self.q.shape), where=finite)
        gaps[np.isnan(gaps)] = np.inf
        return gaps

    @staticmethod
    def _pick(by_row: Array, rows: Array, count: int, step: int | Array) -> Array:
        live = (rows < count) & (step * count < len(by_row))
        picked = by_row[np.where(live, rows + step * count, 0)]
        picked[~live] = 0
        return picked

    def actions_at(self, rows: Array, count: int, step: int | Array) -> Array:
        """Return the optimal actions in `rows` of `count`; zero where the episode is over."""
        return self._pick(self.actions, rows, count, step)

    def at(self, rows: Array, count: int, step: int) -> tuple[Array, Array]:
        """Return Q* and the optimal actions in `rows`; zero where the episode is over."""
        return self._pick(self.q, rows, count, step), self.actions_at(rows, count, step)


def tied(q: Array, legal: Array | bool = True) -> Array:
    """Return by row and action whether the action counts as optimal."""
    allowed = np.where(legal & ~np.isnan(q), q, -np.inf)
    best = allowed.max(axis=1, keepdims=True)
    return ~(allowed < best - TIE * np.maximum(1, np.nan_to_num(np.abs(best)))) & legal
