"""The list of all that a policy is asked, and the record of what it answered in play."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.spaces import columns
from .calling import Question


class Call(NamedTuple):
    """What a policy answered before it was listed."""

    question: Question
    answer: Array  # as `comparable` gives it
    live: Array  # the rows that count
    episode: int | None = None  # that of the first row; None if the rows are of no episode


class Failure(NamedTuple):
    """An error of the policy's own, which ended play."""

    question: Question
    error: Exception


class Record(NamedTuple):
    calls: list[Call]
    failure: Failure | None = None
    forget: Callable[[], None] = lambda: None  # puts the policy's memory back as it was


class Listing:
    """Rows of an observation, its masks if they are taken, and a step if that is taken."""

    def __init__(
        self,
        observations: Array,
        masks: Array | None,
        steps: Array | None = None,
        shown: Array | None = None,
    ) -> None:
        """`shown` gives each row's index in `observations` and `masks`, where steps share them."""
        self.observations, self.masks, self.steps = observations, masks, steps
        self.shown = np.arange(len(observations)) if shown is None else shown
        self.unanswered: dict[int, LookupError] = {}  # by row, where a table has no entry

    @classmethod
    def of(cls, calls: Sequence[Call], with_masks: bool, with_steps: bool) -> "Listing":
        """The rows of `calls`, in order."""
        questions = [each.question for each in calls]
        masks = [each.masks for each in questions if each.masks is not None]
        steps = np.repeat([each.step for each in questions], [len(each.live) for each in calls])
        return cls(
            np.concatenate([each.observations for each in questions]),
            np.concatenate(masks) if with_masks else None,
            steps if with_steps else None,
        )

    def __len__(self) -> int:
        return len(self.shown)

    def batches(self, rows: Array | None, size: int) -> tuple[list[Array], Array | slice]:
        """Split `rows`, or all, into batches of one step. Also give the order that undoes that."""
        rows = np.arange(len(self)) if rows is None else rows
        groups, undo = [rows], slice(None)
        if self.steps is not None:
            order = np.argsort(self.steps[rows], kind="stable")
            groups = np.split(rows[order], np.flatnonzero(np.diff(self.steps[rows[order]])) + 1)
            undo = np.argsort(order)  # type: ignore[assignment]
        return [each[i : i + size] for each in groups for i in range(0, len(each), size)], undo

    def question(self, batch: Array, starts: bool) -> Question:
        at = self.shown[batch]
        masks = None if self.masks is None else self.masks.take(at, axis=0)
        step = 0 if self.steps is None else int(self.steps[batch[0]])
        return Question(self.observations.take(at, axis=0), masks, np.full(len(at), starts), step)

    def _keys(self, rows: Array, numbers: Array) -> Array:
        masks = [] if self.masks is None else [self.masks[self.shown[rows]]]
        steps = [] if self.steps is None else [self.steps[rows]]
        return np.column_stack([numbers[rows], *masks, *steps]).astype(np.int64)

    def find(self, other: "Listing") -> Array:
        """For each row of `other`, a row here that asks just the same, or -1."""
        played = other.observations.astype(self.observations.dtype)
        theirs, mine = _index(played, played), _index(played, self.observations)[self.shown]
        met = np.flatnonzero(mine >= 0)
        if not len(met):
            return np.full(len(other), -1)
        found = _index(self._keys(met, mine), other._keys(np.arange(len(other)), theirs))
        for cast, given in zip(columns(played), columns(other.observations), strict=True):
            found[(cast != given).reshape(len(found), -1).any(axis=1)] = -1
        return np.where(found >= 0, met[found], -1)


def _index(rows: Array, wanted: Array) -> Array:
    """For each of `wanted`, the first of `rows` that has the very same bytes, or -1."""
    known, asked = (
        np.ascontiguousarray(each).reshape(len(each), -1).view(f"V{each.nbytes // len(each)}")[:, 0]
        for each in (rows, wanted)
    )
    distinct, first = np.unique(known, return_index=True)
    at = distinct.searchsorted(asked).clip(max=len(distinct) - 1)
    return np.where(distinct[at] == asked, first[at], -1)
