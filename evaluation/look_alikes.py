"""Grouping the rows that an agent cannot tell apart, and the best that it can do by those alone."""

from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, Lookup
from ..core.checks import InputError
from ..core.spaces import unseen
from ..exact.optimum import tied
from ..policies.view import View

OVER = -1  # in place of a row or a class, for an observation that ends the episode


class LookAlikes:
    """A *look* numbers an observation, or with `by_masks` an observation and its masks.

    A *class* is the rows that have one look on one step.
    """

    def __init__(self, view: View, by_masks: bool = False) -> None:
        problem = self._problem = view.problem
        count = len(problem.index)
        distinct, inverse = view.distinct(np.hstack([problem.states, problem.final_states]))
        seen = view.observe(distinct)
        self._lookup = Lookup(seen)
        looks = self._lookup.find(seen)[inverse]  # by row and then by ending
        self.may_end = np.isin(np.arange(len(seen)), looks[count:])  # by observation's look
        self._needs_masks = np.zeros(len(seen), dtype=bool)  # likewise
        looks = looks[:count]
        if by_masks:
            pairs = np.column_stack([looks, view.masks(problem.states)])
            self._with_masks, self._mask_width = Lookup(pairs), pairs.shape[1] - 1
            first = self._with_masks.find(pairs)
            self._needs_masks = np.bincount(looks[np.unique(first)], minlength=len(seen)) > 1
            looks = np.where(self._needs_masks[looks], len(seen) + first, looks)
        self.looks = np.tile(looks, problem.objective.stages)  # by row

        counted = problem.counted_steps
        steps = np.arange(problem.objective.stages).repeat(count)
        steps = steps if counted is None else counted[problem.states[0]]
        self._span = int(steps.max()) + 2
        self._codes, self._first, self.classes = np.unique(
            self.looks * self._span + steps, return_index=True, return_inverse=True
        )

    @property
    def tells_rows_apart(self) -> bool:
        return len(self._codes) == len(self.looks)

    def read(self, observations: Array, masks: Any = None) -> tuple[Array, Array]:
        """Return the look of each observation, and whether an episode can end with it."""
        looks = self._lookup.find(observations)
        if (looks < 0).any():
            raise unseen(observations[looks.argmin()])
        may_end, needy = self.may_end[looks], self._needs_masks[looks]
        if needy.any():
            if masks is None or np.size(masks) != len(looks) * self._mask_width:
                raise InputError(
                    "Optimal play here goes by masks that do not follow from the observation. Pass "
                    "predict() those of each observation as `action_masks`."
                )
            flags = np.reshape(masks, (len(looks), -1)).astype(bool)
            rows = self._with_masks.find(np.column_stack([looks, flags]))
            if (strange := needy & (rows < 0) & ~may_end).any():
                raise InputError(
                    f"The masks {flags[strange.argmax()].tolist()} are not ones that this "
                    "environment gives with that observation. Pass them unchanged."
                )
            looks = np.where(needy & (rows >= 0), len(self.may_end) + rows, looks)
        return looks, may_end

    def classes_of(self, looks: Array, step: int | Array) -> Array:
        """Of the first step from `step` on which each can be seen, or else the last; or OVER."""
        codes, span = self._codes, self._span
        at = codes.searchsorted(looks * span + np.minimum(step, span - 1)).clip(max=len(codes) - 1)
        at = np.where(codes[at] // span == looks, at, at - 1)
        return np.where((codes[at] // span == looks) & (step < span - 1), at, OVER)

    @cached_property
    def _weights(self) -> Array:
        """By row, its share of its class under optimal play; even where that never gets there."""
        if self.tells_rows_apart:
            return np.ones(len(self.classes))
        visits = self._problem.evaluate("optimal").capped_visits
        visits = visits + (np.bincount(self.classes, visits) == 0)[self.classes]
        return visits / np.bincount(self.classes, visits)[self.classes]

    def _sums(self, by_action: Array) -> Array:
        return np.stack([np.bincount(self.classes, column) for column in by_action.T], axis=1)

    @cached_property
    def q(self) -> Array:
        """By class and action, the mean of the optimal q."""
        weights = self._weights[:, None]
        return self._sums(np.where(weights > 0, self._problem.optimum.q, 0) * weights)

    @cached_property
    def actions(self) -> Array | None:
        """By class, the action of greatest `q` that is legal in all its rows; None if one has none.

        Ties go to the action that is optimal in most rows, and then to that of the likeliest row.
        """
        problem, best = self._problem, self._problem.optimum
        if self.tells_rows_apart:
            return best.actions[self._first]
        legal = np.tile(problem.index.legal, (problem.objective.stages, 1))
        allowed = self._sums(~legal) == 0
        if not allowed.any(axis=1).all():
            return None
        begins = np.append(0, np.bincount(self.classes).cumsum()[:-1])
        likeliest = np.lexsort((-self._weights, self.classes))[begins]
        is_usual = np.arange(legal.shape[1]) == best.actions[likeliest, None]
        rank = self._sums(~tied(best.q, legal)) - 0.5 * is_usual
        return np.where(tied(self.q, allowed), rank, np.inf).argmin(axis=1)
