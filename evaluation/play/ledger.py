"""Adding up what the actions of a real environment's episodes cost."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.spaces import action_numbers
from ...envs.unwrap.played import played_view
from .costs import Costs, Places
from .tracking import Tracker, restarts_at_once


@kernel
def _book(
    costs: Array,
    done: Array,
    at_once: bool,
    discount: float,
    waiting: Array,
    steps: Array,
    weights: Array,
    running: Array,
    finished: Array,
) -> int:
    """Add each cost to its episode, and list the totals of those that end. Returns how many do.

    An environment that is `waiting` spends this step on a reset.
    """
    count = 0
    for i in range(len(costs)):
        plays = not waiting[i]
        total, ends = running[i] + (weights[i] * costs[i] if plays else 0.0), done[i] & plays
        finished[count] = total
        count += ends
        goes_on = plays & (not ends)
        running[i] = total if goes_on else 0.0
        weights[i] = weights[i] * discount if goes_on else 1.0
        steps[i] = (steps[i] + 1) * goes_on
        waiting[i] = ends & (not at_once)
    return count


class Ledger:
    """Charges each action its cost, episode by episode."""

    def __init__(self, env: Any, discount: float | None) -> None:
        played = played_view(env, discount)
        self.view, self.tracker, self._costs = played.view, Tracker(played), Costs(played.view)
        self.is_upper_bound = played.view.is_upper_bound or played.may_hide
        self.regrets: list[float] = []
        count, space = self.tracker.count, self.view.action_space
        self.running, self._weights, self._finished = (
            np.zeros(count),
            np.ones(count),
            np.empty(count),
        )
        self._steps, self._waiting = np.zeros(count, np.int64), np.zeros(count, dtype=bool)
        self._at_once, self._has_started = restarts_at_once(env), False
        self._is_numbered = isinstance(space, spaces.Discrete) and space.start == 0

    def restart(self, where: Array | None = None) -> None:
        chosen = slice(None) if where is None else where
        self.running[chosen], self._weights[chosen] = 0, 1
        self._steps[chosen], self._waiting[chosen], self._has_started = 0, False, True

    def places(self) -> Places:
        if not self._has_started:
            raise gym.error.ResetNeeded("RecordRegret has seen no reset. Call reset() on it first.")
        return self.tracker.places()

    def _read(self, actions: Any, places: Places) -> Array:
        given, view, count = np.asarray(actions), self.view, self.tracker.count
        if self._is_numbered:
            return np.ascontiguousarray(given, np.int64).reshape(count)
        if not isinstance(view.action_space, spaces.Box):
            return action_numbers(view.action_space, given.reshape(count, -1))
        states = view.problem.states.take(places.at, axis=1, mode="clip")
        return view.own_actions(states, given.reshape(count, 1).astype(np.float64))

    def charge(self, places: Places, actions: Any, done: Array) -> None:
        """For a step that the environment has accepted, from where it was before."""
        costs = self._costs.of(places, self._steps, self._read(actions, places))
        count = _book(
            costs, done, self._at_once, self.view.problem.discount,
            self._waiting, self._steps, self._weights, self.running, self._finished,
        )  # fmt: skip
        if count:
            self.regrets += self._finished[:count].tolist()


class Recorder:
    """What the three kinds of `RecordRegret` share. It comes before a wrapper among their bases."""

    def __init__(self, env: Any, *, discount: float | None = None) -> None:
        self._ledger = Ledger(env, discount)
        super().__init__(env)  # type: ignore[call-arg]

    @property
    def episode_regrets(self) -> list[float]:
        """One for each finished episode, in the order in which they ended."""
        return self._ledger.regrets

    @property
    def cumulative_regret(self) -> float:
        """The sum of `episode_regrets`."""
        return float(sum(self._ledger.regrets))

    @property
    def running_regrets(self) -> Array:
        """By environment, that of the episode under way. A reset drops it."""
        return self._ledger.running.copy()

    @property
    def is_upper_bound(self) -> bool:
        """Whether state is hidden, so that regrets are against an agent that sees it."""
        return self._ledger.is_upper_bound
