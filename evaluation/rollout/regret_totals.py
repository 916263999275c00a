"""Adding up what the actions of a real environment's episodes cost."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...capture.played import Played, played_view
from ...capture.search.reset_options import resetting_with
from ...core.arrays import Array
from ...core.checks import InputError
from ...core.jit import kernel
from ...core.spaces import action_numbers
from ..controllers import has_open_bracket
from .changes import ChangeAlarm
from .costs import Costs, Places, check_episodes_end
from .tracking import Tracker, resets_itself, restarts_at_once

LOGGED = 2**16  # episodes at a time; they stay in arrays until someone asks for the list
BYTE_NUMBERS = np.uint64(0x0001020304050607)  # times 256^k, its top byte is k


@kernel
def _book(
    gaps: Array,
    rows: Array,
    actions: Array,
    terminated: Array,
    truncated: Array,
    options: Array,
    waiting: Array,
    books: Array,
    finished: Array,
    count: int,
) -> int:
    """Add gaps[step, row, action] to each episode, and log the totals of those that end.

    `options` are the discount, and whether an ending is followed by a step of waiting.
    `books` holds each episode's total, discount so far and step. An environment that is `waiting`
    spends this step on a reset. `finished` holds `count` totals, and the new count is returned.
    """
    u64, n, flat = np.uint64, len(rows), gaps.reshape(-1)
    stages, size, width = u64(gaps.shape[0]), u64(gaps.shape[1]), u64(gaps.shape[2])
    discount, waits = options[0], options[1] > 0
    totals, weights, steps = books[0], books[1], books[2]
    cells = np.empty(n, np.uint32)  # the last row of each stage is for none, and costs nothing
    for i in range(n):  # short loops without branches let memory reads overlap
        row = size - u64(1) if waiting[i] else min(u64(rows[i]), size - u64(1))
        action = min(u64(actions[i]), width - u64(1))
        cells[i] = np.uint32(row) * np.uint32(width) + np.uint32(action)
    if stages > 1 or discount < 1:
        for i in range(n):
            stage = min(u64(steps[i]), stages - u64(1))
            totals[i] += weights[i] * flat[cells[i] + stage * size * width]
            weights[i] *= 1.0 if waiting[i] else discount
            steps[i] += 0.0 if waiting[i] else 1.0
    else:
        for i in range(n):
            totals[i] += flat[cells[i]]
    for i in range(n):
        waiting[i] = terminated[i] | truncated[i]
    words, ended = waiting.view(np.uint64), u64(0)  # eight at a time, since few episodes end
    for w in range(len(words)):
        cells[ended] = w
        ended += u64(words[w] != 0)
    for w in cells[:ended]:
        word = words[w]
        while word:
            lowest = word & (~word + u64(1))
            i = u64(8) * w + ((lowest * BYTE_NUMBERS) >> u64(56))
            finished[count], count, word = totals[i], count + 1, word ^ lowest
            totals[i], weights[i], steps[i], waiting[i] = 0.0, 1.0, 0.0, waits
    return count


class RegretTotals:
    """Charges each action its cost, episode by episode."""

    def __init__(self, env: Any, discount: float | None) -> None:
        self._env, self._discount = env, discount
        self._reset_options: Mapping[str, Any] = {}  # those that started the episode under way
        self._measure_against(played := played_view(env, discount))
        self._alarm, count = ChangeAlarm(played), self.tracker.count
        self._books, self._waiting = np.zeros((3, count)), np.zeros(-(-count // 8) * 8, dtype=bool)
        self._finished, self._logged, self._regrets = np.empty(LOGGED + count), 0, list[float]()
        self._aside, self._total, self._has_started = list[Array](), 0.0, False

    def _measure_against(self, played: Played) -> None:
        view, space = played.view, played.view.action_space
        check_episodes_end(view.problem)
        self.view, self.tracker, self._costs = view, Tracker(played), Costs(view)
        self.is_upper_bound = played.may_hide or has_open_bracket(view)
        self._options = np.array(
            [view.problem.objective.discount, not restarts_at_once(self._env)], float
        )
        self._is_numbered = isinstance(space, spaces.Discrete) and space.start == 0

    def _look_again(self, is_between_episodes: bool = False) -> None:
        """Find the environment's problem anew. Another one can only serve from a reset on."""
        with resetting_with(self._reset_options):
            played = played_view(self._env, self._discount)
        if is_between_episodes and not played.view.is_like(self.view):
            self._measure_against(played)
        elif not (is_between_episodes or played.view.problem.is_same_as(self.view.problem)):
            raise InputError(
                "The environment has changed in the middle of an episode, so that episode has no "
                "one optimum to be measured against. Make changes just before a reset() of the "
                "RecordRegret, from which it measures against the new problem. Options of a "
                "vector's reset() must have a lasting effect, since its automatic resets get none."
            )
        self._alarm.settle()

    def reset(self, options: Mapping[str, Any] | None, /, **arguments: Any) -> Any:
        """Reset the environment with `arguments`, by which or otherwise it gets `options`."""
        options = dict(options or {})
        where = options.pop("reset_mask", None)
        if not self.tracker.follows:  # one of our games, which is asked for its state
            options.pop("state", None)
        if options or self._reset_options:
            self._alarm.ring()
        self._reset_options = options
        if self._alarm.is_ringing():
            self._look_again(where is None or bool(where.all()))
        result = self.tracker.watch(self._env, "reset", **arguments)
        chosen = slice(None) if where is None else where
        self._books[:, chosen] = [[0], [1], [0]]
        self._waiting[: self.tracker.count][chosen], self._has_started = False, True
        if options:
            self._alarm.ring()  # they may have changed what it holds
            self._reset_options = {} if resets_itself(self._env) else options
        if self._alarm.rings_after_call(tuple):
            self._look_again()
        return result

    def _put_aside(self) -> None:
        self._aside.append(self._finished[: self._logged].copy())
        self._total, self._logged = self._total + float(self._aside[-1].sum()), 0

    @property
    def total(self) -> float:
        return self._total + float(self._finished[: self._logged].sum())

    @property
    def regrets(self) -> list[float]:
        self._put_aside()
        self._regrets += np.concatenate(self._aside).tolist()
        self._aside.clear()
        return self._regrets

    @property
    def running(self) -> Array:
        if self._has_started and self._alarm.is_ringing():
            self._look_again()
        return self._books[0].copy()

    def places(self) -> Places:
        if not self._has_started:
            raise gym.error.ResetNeeded("RecordRegret has seen no reset. Call reset() on it first.")
        if self._alarm.rings_before_step():
            self._look_again()
        return self.tracker.places()

    def _read(self, actions: Any, places: Places) -> Array:
        given, view = np.asarray(actions).reshape(self.tracker.count, -1), self.view
        if not isinstance(view.action_space, spaces.Box):
            return action_numbers(view.action_space, given)
        states = view.problem.states.take(places.at, axis=1, mode="clip")
        return view.own_actions(states, given.astype(np.float64))

    def charge(self, places: Places, actions: Any, terminated: Array, truncated: Array) -> None:
        """For a step that the environment has accepted, from where it was before."""
        if self._alarm.rings_after_call(lambda: np.flatnonzero(terminated | truncated).tolist()):
            self._look_again()
        gaps, rows = self._costs.table, places.at
        if self._is_numbered:
            actions = np.asarray(actions, np.int64).ravel()
        else:
            actions = self._read(actions, places)
        if gaps is None or places.episode is not None:  # a table with a row for each environment
            costs = self._costs.of(places, self._books[2].astype(np.int64), actions)
            gaps = np.tile(np.append(costs, 0)[:, None], (self.view.problem.objective.stages, 1, 1))
            rows = actions = np.arange(len(costs))
        self._logged = _book(
            gaps, rows, actions, terminated, truncated,
            self._options, self._waiting, self._books, self._finished, self._logged,
        )  # fmt: skip
        if self._logged >= LOGGED:
            self._put_aside()


class Recorder:
    """What the three kinds of `RecordRegret` share. It comes before a wrapper among their bases."""

    def __init__(self, env: Any, *, discount: float | None = None) -> None:
        self._ledger = RegretTotals(env, discount)
        super().__init__(env)  # type: ignore[call-arg]

    @property
    def episode_regrets(self) -> list[float]:
        """One for each finished episode, in the order in which they ended."""
        return self._ledger.regrets

    @property
    def cumulative_regret(self) -> float:
        """The sum of `episode_regrets`."""
        return self._ledger.total

    @property
    def running_regrets(self) -> Array:
        """By environment, that of the episode under way. A reset drops it."""
        return self._ledger.running

    @property
    def is_upper_bound(self) -> bool:
        """Whether state is hidden, so that regrets are only upper bounds."""
        return self._ledger.is_upper_bound
