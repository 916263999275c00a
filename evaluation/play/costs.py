"""What each action costs against the best one: V*(s) - Q*(s, a).

Summed over an episode, with the discount, its mean is the agent's regret, whatever the agent is.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.limits import TIE
from ...exact.box_problem import BoxProblem
from ...exact.table_problem import TableProblem
from ...policies.view import View


class Places(NamedTuple):
    """Where some episodes are. A row past the last means that no decision is left."""

    at: Array  # rows; or states, where those are not finite
    episode: Array | None = None  # where a state is uncertain, whose each of `at` is, ...
    chance: Array | None = None  # ... and how likely it is


@kernel
def _look_up(gaps: Array, count: int, rows: Array, steps: Array, actions: Array) -> Array:
    costs, stages, width = np.empty(len(rows)), len(gaps) // count, gaps.shape[1]
    flat, u64 = gaps.reshape(-1), np.uint64
    for i in range(len(rows)):
        is_real = (u64(rows[i]) < u64(count)) & (u64(actions[i]) < u64(width))
        cell = (min(steps[i], stages - 1) * count + rows[i]) * width + actions[i]
        cost = flat[u64(cell * is_real)]
        costs[i] = cost if is_real else 0.0
    return costs


class Costs:
    def __init__(self, view: View) -> None:
        self.view, self.problem, best = view, view.problem, view.problem.optimum
        view.best_wrapped_actions()  # refuses wrappers that put the optimum out of reach
        self.count, self._is_table = len(self.problem.index), isinstance(view.problem, TableProblem)
        with np.errstate(invalid="ignore"):  # where every action is worth minus infinity
            gaps = best.values[:, None] - best.q
        self.gaps = np.where(gaps > TIE * np.maximum(1, np.abs(best.values))[:, None], gaps, 0)

    @property
    def greatest(self) -> float:
        """Of one mistake that leaves a finite value."""
        possible = np.isfinite(self.gaps)
        if self.problem.game._interface is not None:  # an action that is barred raises an error
            possible &= np.tile(self.problem.index.legal, (self.problem.stages, 1))
        return float(self.gaps.max(where=possible, initial=0))

    def of(self, places: Places, steps: Array, actions: Array) -> Array:
        """By episode. `actions` are numbers, or the problem's own `Box` actions."""
        at, episode, chance = places
        if episode is not None:
            costs = self.of(Places(at), steps[episode], actions[episode])
            return np.bincount(episode, chance * costs, len(steps))
        if self._is_table:
            return _look_up(self.gaps, self.count, at, steps, actions)
        problem = self.problem
        if isinstance(problem, BoxProblem):
            rows = at.clip(max=self.count - 1)
            gaps = problem.optimum.values[rows] - problem.q(actions.ravel(), rows)
            return gaps * (gaps > TIE) * (at < self.count)
        q = problem.advise(problem.game.observe(at))[0]
        return q.max(axis=1) - q[np.arange(len(q)), actions.clip(0, q.shape[1] - 1)]
