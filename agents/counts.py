"""Counts of sampled transitions, in a hash table that grows.

A *cell* is a state with an action. An entry is a cell with a next state, and its key is
cell · 2³² + next state, plus 1 so that 0 marks a free slot.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Floats, Ints
from ..core.jit import U, kernel, prefetch
from ..core.limits import reserve

KEY, COUNT = range(2)
AHEAD = 16  # how many samples early a slot is fetched into the cache


class Transitions(NamedTuple):
    """The counted entries, in the order of their cells."""

    cell: Ints
    successor: Ints
    times: Ints
    sums: Floats  # (entries, 2): the sum of the rewards, and that of their squares


@kernel
def _place(slots: Array, keys: Array, places: Array) -> int:
    """Find or make each key's slot, by linear probing. Return how many are new."""
    last, new = U(len(slots) - 1), 0
    for i in range(len(keys)):
        places[i] = (keys[i] * U(0x9E3779B97F4A7C15) >> U(32)) & last
    for i in range(len(keys)):
        prefetch(slots, 2 * np.int64(places[min(i + AHEAD, len(keys) - 1)]))
        at = places[i]
        while slots[at, KEY] != keys[i]:
            if slots[at, KEY] == 0:
                slots[at, KEY], new = keys[i], new + 1
                break
            at = (at + U(1)) & last
        places[i] = at
    return new


@kernel
def _add(slots: Array, sums: Array, cells: Array, successors: Array, rewards: Array) -> int:
    """Count samples, but for those whose cell is negative. Return how many entries are new."""
    keys, kept_rewards, n = np.empty(len(cells), np.uint64), np.empty(len(cells)), 0
    for i in range(len(cells)):
        keys[n], kept_rewards[n] = (cells[i] << 32) + successors[i] + 1, rewards[i]
        n += cells[i] >= 0
    places = np.empty(n, np.uint64)
    new = _place(slots, keys[:n], places)
    for i, at in enumerate(places):
        slots[at, COUNT] += U(1)
        if kept_rewards[i]:
            sums[at, 0] += kept_rewards[i]
            sums[at, 1] += kept_rewards[i] ** 2
    return new


class Counts:
    """N(s, a, s′), with the sums of the rewards."""

    def __init__(self) -> None:
        self._slots, self._sums = np.zeros((2, 2), np.uint64), np.zeros((2, 2))
        self._used = 0

    def add(self, cells: Array, successors: Array, rewards: Array) -> None:
        if 2 * (most := self._used + len(cells)) > len(self._slots):
            self._grow(1 << (2 * most).bit_length())
        self._used += _add(self._slots, self._sums, cells, successors, rewards)

    def _grow(self, size: int) -> None:
        reserve(64 * size, "steps, since each new transition is counted")
        kept = np.flatnonzero(self._slots[:, KEY])
        old, sums, places = (
            self._slots[kept],
            self._sums[kept],
            np.empty(len(kept), np.uint64),
        )
        self._slots, self._sums = np.zeros((size, 2), np.uint64), np.zeros((size, 2))
        _place(self._slots, old[:, KEY].copy(), places)
        self._slots[places], self._sums[places] = old, sums

    def listed(self) -> Transitions:
        kept = np.flatnonzero(self._slots[:, KEY])
        kept = kept[np.argsort(self._slots[:, KEY][kept])]
        keys, count = self._slots.view(np.int64).take(kept, axis=0).T
        sums = self._sums.take(kept, axis=0)
        return Transitions(keys >> 32, (keys & 0xFFFFFFFF) - 1, count, sums)
