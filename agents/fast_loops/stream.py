"""Samples for a network, in which an observation that repeats is computed once.

Where states are finitely many, a sample holds a *key*, the number of its observation. A large batch
has few distinct keys, and a network's pass over those gives the same gradient as one over all.
Elsewhere a key is the observation itself.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...envs.batch import Batch
from ...envs.simulators.table import TableSimulator


class Steps(NamedTuple):
    """One step of each environment, or several such."""

    before: Array  # keys
    actions: Array
    rewards: Array
    after: Array  # keys; the episode's last, if it is over
    terminated: Array
    done: Array  # terminated, or cut short


class Seen(NamedTuple):
    """Sample i has the observation `observations[place[i]]`."""

    observations: Array
    masks: Array | None
    place: Array


@kernel
def _distinct(keys: Array, place: Array) -> tuple[Array, Array]:
    """The distinct keys, and each key's place among them. `place` is all -1, before and after."""
    found, index, count = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for i, key in enumerate(keys):
        if place[key] < 0:
            place[key], found[count], count = count, key, count + 1
        index[i] = place[key]
    for key in found[:count]:
        place[key] = -1
    return found[:count], index


class Stream:
    """The agent is shown scale · reward, plus `shift` when an episode ends by the game's rules."""

    def __init__(self, batch: Batch, scale: float, shift: float, masked: bool = False) -> None:
        self._batch, self._scale, self._shift = batch, np.float32(scale), np.float32(shift)
        self._masked, self._display = masked and batch.problem.game.masked, None
        if isinstance(simulator := batch.simulator, TableSimulator):
            self._display = copy(simulator)  # it is put in states only to show them
            self._place = np.full(
                len(simulator.problem.index) + simulator.problem.final_states.shape[1], -1
            )
        self.now = self._keys()

    def _keys(self) -> Array:
        simulator = self._batch.simulator
        is_table = isinstance(simulator, TableSimulator)
        return simulator.rows.copy() if is_table else simulator.observe()  # type: ignore[attr-defined]

    def see(self, keys: Array) -> Seen:
        if (display := self._display) is None:
            return Seen(keys, None, np.arange(len(keys)))
        display.rows, index = _distinct(keys, self._place)
        return Seen(display.observe(), display.masks() if self._masked else None, index)

    def step(self, actions: Array) -> Steps:
        rewards, terminated, truncated = self._batch.step(actions)
        before, after, done = self.now, self._keys(), terminated | truncated
        self._batch.reset(done)
        self.now = self._keys()
        shown = rewards.astype(np.float32) * self._scale + self._shift * terminated
        return Steps(before, actions, shown, after, terminated, done)


def joined(steps: list[Steps]) -> Steps:
    return steps[0] if len(steps) == 1 else Steps(*map(np.concatenate, zip(*steps, strict=True)))
