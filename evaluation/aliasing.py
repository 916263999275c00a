"""Perceptual aliasing: the rows that an agent cannot tell apart, and the best action for them."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Bools, Floats, Ints, Lookup
from ..core.checks import InputError
from ..core.spaces import unknown_observation
from ..exact.values.optimum import tied
from ..policies.view import View

OVER = -1  # in place of a row or a class, for an observation that ends the episode


class AliasClasses:
    """A view's rows, grouped by what an agent observes.

    A *signal* numbers an observation, or with `by_masks` an observation and its masks. A *class*
    is the rows that have one signal on one step.

    Attributes:
        signals: by row.
        classes: by row.
    """

    def __init__(self, view: View, by_masks: bool = False) -> None:
        problem = self._problem = view.problem
        count = len(problem.index)
        distinct, inverse = view.distinct(np.hstack([problem.states, problem.final_states]))
        observed = view.observe(distinct)
        self._lookup = Lookup(observed)
        signals = self._lookup.find(observed)[inverse]  # by row and then by ending
        self._may_end = np.isin(np.arange(len(observed)), signals[count:])
        self._needs_masks = np.zeros(len(observed), dtype=bool)
        signals = signals[:count]
        if by_masks:
            pairs = np.column_stack([signals, view.masks(problem.states)])
            self._with_masks, self._mask_width = Lookup(pairs), pairs.shape[1] - 1
            first = self._with_masks.find(pairs)
            kinds_of_mask = np.bincount(signals[np.unique(first)], minlength=len(observed))
            self._needs_masks = kinds_of_mask > 1
            signals = np.where(self._needs_masks[signals], len(observed) + first, signals)
        self.signals = np.tile(signals, problem.objective.stages)

        counted = problem.counted_steps
        steps = np.arange(problem.objective.stages).repeat(count)
        steps = steps if counted is None else counted[problem.states[0]]
        self._span = int(steps.max()) + 2
        self._codes, self._first, self.classes = np.unique(
            self.signals * self._span + steps, return_index=True, return_inverse=True
        )

    @property
    def tells_rows_apart(self) -> bool:
        """Whether each class has only one row."""
        return len(self._codes) == len(self.signals)

    def read(self, observations: Array, masks: ArrayLike | None = None) -> tuple[Ints, Bools]:
        """Return the signal of each observation, and whether an episode can end with it."""
        signals = self._lookup.find(observations)
        if (signals < 0).any():
            raise unknown_observation(observations[signals.argmin()])
        may_end, needy = self._may_end[signals], self._needs_masks[signals]
        if needy.any():
            if masks is None or np.size(masks) != len(signals) * self._mask_width:
                raise InputError(
                    "Optimal play here goes by masks that do not follow from the observation. Pass "
                    "predict() those of each observation as `action_masks`."
                )
            flags = np.reshape(masks, (len(signals), -1)).astype(bool)
            rows = self._with_masks.find(np.column_stack([signals, flags]))
            if (strange := needy & (rows < 0) & ~may_end).any():
                raise InputError(
                    f"The masks {flags[strange.argmax()].tolist()} are not ones that this "
                    "environment gives with that observation. Pass them unchanged."
                )
            signals = np.where(needy & (rows >= 0), len(self._may_end) + rows, signals)
        return signals, may_end

    def classes_of(self, signals: Ints, step: int | Ints) -> Ints:
        """Return each signal's class on the first step from `step` that has it, or else the last.

        It is OVER where no decision has that signal.
        """
        codes, span = self._codes, self._span
        at = codes.searchsorted(signals * span + np.minimum(step, span - 1)).clip(
            max=len(codes) - 1
        )
        at = np.where(codes[at] // span == signals, at, at - 1)
        return np.where((codes[at] // span == signals) & (step < span - 1), at, OVER)

    @cached_property
    def _weights(self) -> Floats:
        """Each row's share of its class under optimal play; even where that never gets there."""
        if self.tells_rows_apart:
            return np.ones(len(self.classes))
        visits = self._problem.evaluate("optimal").capped_visits
        visits = visits + (np.bincount(self.classes, visits) == 0)[self.classes]
        return visits / np.bincount(self.classes, visits)[self.classes]

    def _sums(self, by_action: Array) -> Array:
        return np.stack([np.bincount(self.classes, column) for column in by_action.T], axis=1)

    @cached_property
    def q(self) -> Floats:
        """The mean of Q*, by class and action."""
        weights = self._weights[:, None]
        return self._sums(np.where(weights > 0, self._problem.optimum.q, 0) * weights)

    @cached_property
    def actions(self) -> Ints | None:
        """Each class's action of greatest `q` that is legal in all its rows; None if one has none.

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
