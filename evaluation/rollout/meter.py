"""The cumulative regret of a learner, in whichever environments of a problem it plays.

It is `RecordRegret`'s figure, taken at the simulators, so that there is nothing to wrap.
"""

from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array
from ...envs.simulators.base import Simulator
from ...exact.problem import Problem
from ...policies.view import View
from .costs import Costs, Places, check_episodes_end
from .tracking import Locator


class _Episodes:
    """Those under way in one simulator."""

    def __init__(self, count: int) -> None:
        self.regrets, self.steps = np.zeros(count), np.zeros(count, np.int64)
        self.live = np.zeros(count, dtype=bool)


class RegretMeter:
    """An `Onlooker`. An episode counts once it ends, meets the time limit or is reset."""

    def __init__(self, problem: Problem) -> None:
        check_episodes_end(problem)
        self._problem, self._costs = problem, Costs(View.of(problem))
        self._locate = Locator(problem.root)
        self._episodes: WeakKeyDictionary[Simulator, _Episodes] = WeakKeyDictionary()
        self.total, self.steps = 0.0, 0

    def _book(self, episodes: _Episodes, over: Array) -> None:
        ended = np.flatnonzero(over)
        self.total += float(episodes.regrets[ended].sum())
        episodes.regrets[ended], episodes.steps[ended], episodes.live[ended] = 0, 0, False

    def restart(self, simulator: Simulator, where: Array) -> None:
        if simulator.problem.root is self._problem.root:
            if simulator not in self._episodes:
                self._episodes[simulator] = _Episodes(simulator.count)
            self._book(episodes := self._episodes[simulator], where)
            episodes.live |= where

    def cut(self, simulator: Simulator, where: Array) -> None:
        if (episodes := self._episodes.get(simulator)) is not None:
            self._book(episodes, where)

    def step(self, simulator: Simulator, actions: Array, restart: Array) -> tuple[Array, Array]:
        if (episodes := self._episodes.get(simulator)) is None:
            return simulator._step(actions, restart)
        problem, acting = self._problem, episodes.live & ~restart
        places = Places(self._locate(simulator))
        rewards, done = simulator._step(actions, restart)
        costs = self._costs.of(places, episodes.steps, np.where(acting, actions, 0))
        if problem.objective.discount < 1:
            costs = costs * problem.objective.discount**episodes.steps
        episodes.regrets += np.where(acting, costs, 0)
        episodes.steps += acting
        self.steps += simulator.count
        is_cut = (
            problem.objective.horizon is not None and episodes.steps >= problem.objective.horizon
        )
        self._book(episodes, done | restart | is_cut)
        episodes.live |= restart
        return rewards, done
