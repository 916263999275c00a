"""The table of all that a policy is asked, and the record of what it answered in play."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Bools
from ...core.spaces import columns
from .calling import Query, slices


class Call(NamedTuple):
    """One call of a policy in play, with its answer."""

    query: Query
    answer: Array  # as `comparable` gives it
    live: Bools  # the rows that count
    episode: int | None = None  # that of the first row; None if the rows are of no episode


class Failure(NamedTuple):
    """An error of the policy's own, which ended play."""

    query: Query
    error: Exception


class PlayRecord(NamedTuple):
    """All that a policy was asked and answered in play."""

    calls: list[Call]
    failure: Failure | None = None


class QueryTable:
    """A row for each distinct query: an observation, with masks and a step if those are taken.

    Attributes:
        source_rows: each row's index in `observations` and `masks`, which steps may share.
        unanswered: by row, the error that the policy raised where its own table has no entry.
    """

    def __init__(
        self,
        observations: Array,
        masks: Array | None,
        steps: Array | None = None,
        source_rows: Array | None = None,
    ) -> None:
        self.observations, self.masks, self.steps = observations, masks, steps
        self.source_rows = np.arange(len(observations)) if source_rows is None else source_rows
        self.unanswered: dict[int, LookupError] = {}

    def with_rows_of(self, calls: Sequence[Call]) -> "QueryTable":
        """Return a table with the columns of this one, and the rows of `calls` in order."""
        queries = [each.query for each in calls]
        masks = [each.masks for each in queries if each.masks is not None]
        steps = np.repeat([each.step for each in queries], [len(each.live) for each in calls])
        return QueryTable(
            np.concatenate([each.observations for each in queries]),
            None if self.masks is None else np.concatenate(masks),
            None if self.steps is None else steps,
        )

    def __len__(self) -> int:
        return len(self.source_rows)

    def batches(self, rows: Array | None, size: int) -> tuple[list[Array], Array | slice]:
        """Split `rows`, or all, into batches of one step. Also give the order that undoes that."""
        rows = np.arange(len(self)) if rows is None else rows
        groups, undo = [rows], slice(None)
        if self.steps is not None:
            order = np.argsort(self.steps[rows], kind="stable")
            groups = np.split(rows[order], np.flatnonzero(np.diff(self.steps[rows[order]])) + 1)
            undo = np.argsort(order)  # type: ignore[assignment]
        return [each[part] for each in groups for part in slices(len(each), size)], undo

    def query(self, batch: Array, starts: bool) -> Query:
        """Return the query for some rows of one step."""
        at = self.source_rows[batch]
        masks = None if self.masks is None else self.masks.take(at, axis=0)
        step = 0 if self.steps is None else int(self.steps[batch[0]])
        return Query(self.observations.take(at, axis=0), masks, np.full(len(at), starts), step)

    def _keys(self, rows: Array, numbers: Array) -> Array:
        masks = [] if self.masks is None else [self.masks[self.source_rows[rows]]]
        steps = [] if self.steps is None else [self.steps[rows]]
        return np.column_stack([numbers[rows], *masks, *steps]).astype(np.int64)

    def find(self, other: "QueryTable") -> Array:
        """Return for each row of `other` a row here that asks just the same, or -1."""
        played = other.observations.astype(self.observations.dtype)
        theirs, mine = _index(played, played), _index(played, self.observations)[self.source_rows]
        met = np.flatnonzero(mine >= 0)
        if not len(met):
            return np.full(len(other), -1)
        found = _index(self._keys(met, mine), other._keys(np.arange(len(other)), theirs))
        for cast, given in zip(columns(played), columns(other.observations), strict=True):
            found[(cast != given).reshape(len(found), -1).any(axis=1)] = -1
        return np.where(found >= 0, met[found], -1)


def _index(rows: Array, wanted: Array) -> Array:
    """Return for each of `wanted` the first of `rows` that has the very same bytes, or -1."""
    known, asked = (
        np.ascontiguousarray(each).reshape(len(each), -1).view(f"V{each.nbytes // len(each)}")[:, 0]
        for each in (rows, wanted)
    )
    distinct, first = np.unique(known, return_index=True)
    at = distinct.searchsorted(asked).clip(max=len(distinct) - 1)
    return np.where(distinct[at] == asked, first[at], -1)
