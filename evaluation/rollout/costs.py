"""What each action costs against the best one: V*(s) - Q*(s, a).

Summed over an episode, with the discount, its mean is the agent's regret, whatever the agent is.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.limits import TIE
from ...exact.problem import Problem
from ...policies.view import View


class Places(NamedTuple):
    """Where some episodes are. A row past the last means that no decision is left."""

    at: Array  # rows; or states, where those are not finite
    episode: Array | None = None  # where a state is uncertain, whose each of `at` is, ...
    chance: Array | None = None  # ... and how likely it is


def check_episodes_end(problem: Problem) -> None:
    """Refuse to add up regret by episode where no episode is ever over."""
    if problem.tabular and not (problem.objective.horizon or len(problem.tabular.table.finals)):
        raise InputError(
            "This task never ends, so it has no episodes whose regrets could be added up. Give it "
            "a time limit, as gymnasium.wrappers.TimeLimit or max_episode_steps does."
        )


class Costs:
    def __init__(self, view: View) -> None:
        self.view, self.problem, best = view, view.problem, view.problem.optimum
        view.best_wrapped_actions()  # refuses wrappers that put the optimum out of reach
        self.count = len(self.problem.index)
        gaps = best.gaps  # that of a masked action may be negative
        size = np.where(best.legal, gaps, np.abs(gaps))
        self.gaps = np.where(size > TIE * np.maximum(1, np.abs(best.values))[:, None], gaps, 0)
        self.table: Array | None = None  # (stages, rows + 1, actions); the last row is for none
        if self.problem.tabular:
            by_stage = self.gaps.reshape(self.problem.objective.stages, self.count, -1)
            self.table = np.pad(by_stage, ((0, 0), (0, 1), (0, 0)))

    @property
    def greatest(self) -> float:
        """Of one mistake that leaves a finite value."""
        possible = np.isfinite(self.gaps)
        if self.problem.raises is not None:
            possible &= ~np.tile(self.problem.raises, (self.problem.objective.stages, 1))
        return float(self.gaps.max(where=possible, initial=0))

    def of(self, places: Places, steps: Array, actions: Array) -> Array:
        """By episode. `actions` are numbers, or the problem's own `Box` actions."""
        at, episode, chance = places
        if episode is not None:
            costs = self.of(Places(at), steps[episode], actions[episode])
            return np.bincount(episode, chance * costs, len(steps))
        if self.table is not None:
            cells = np.ravel_multi_index((steps, at, actions), self.table.shape, mode="clip")
            return self.table.take(cells)
        problem = self.problem
        if problem.box:
            rows = at.clip(max=self.count - 1)
            gaps = problem.optimum.values[rows] - problem.box.q(actions.ravel(), rows)
            return gaps * (gaps > TIE) * (at < self.count)
        q = problem.advise(problem.game.observe(at))[0]
        return q.max(axis=1) - q[np.arange(len(q)), actions.clip(0, q.shape[1] - 1)]
