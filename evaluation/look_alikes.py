"""Acting optimally from observations, where several states give the same one."""

from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, Lookup
from ..core.checks import InputError
from ..core.limits import EXACT
from ..core.spaces import unseen
from ..exact.notes import counted_steps
from ..exact.optimum import tied
from ..exact.table_problem import TableProblem
from ..policies.view import View

OVER = -1  # in place of a row, for an observation that ends the episode


class LookAlikes:
    """A *class* is the rows that have one observation on one step."""

    def __init__(self, view: View) -> None:
        problem = view.problem
        self._view, self._problem, self._count = view, problem, len(problem.index)
        states = np.concatenate([problem.states, problem.final_states], axis=1)
        distinct, inverse = view.distinct(states)
        seen = view.observe(distinct)
        self._lookup = Lookup(seen)
        self._looks = self._lookup.find(seen)[inverse]  # by row and then by ending
        self._looks_of_rows = np.tile(self._looks[: self._count], problem.stages)
        steps = np.arange(problem.stages).repeat(self._count)
        if (counted := counted_steps(problem)) is not None:
            steps = counted[problem.states[0]]
        self._span = int(steps.max()) + 2
        self._codes, self._first, self._class = np.unique(
            self._looks_of_rows * self._span + steps, return_index=True, return_inverse=True
        )
        self._is_plain = len(self._codes) == len(steps)

    def _looks_of(self, observations: Array) -> Array:
        looks = self._lookup.find(observations)
        if (looks < 0).any():
            raise unseen(observations[looks.argmin()])
        return looks

    def _classes(self, observations: Array, step: int | Array) -> Array:
        """Of the first step from `step` on which each can be seen, or else the last; or OVER."""
        looks, codes, span = self._looks_of(observations), self._codes, self._span
        at = codes.searchsorted(looks * span + np.minimum(step, span - 1)).clip(max=len(codes) - 1)
        at = np.where(codes[at] // span == looks, at, at - 1)
        return np.where((codes[at] // span == looks) & (step < span - 1), at, OVER)

    @cached_property
    def _weights(self) -> Array:
        """By row, its share of its class under optimal play; even where that never gets there."""
        if self._is_plain:
            return np.ones(len(self._class))
        visits = self._problem.evaluate("optimal").capped_visits
        visits = visits + (np.bincount(self._class, visits) == 0)[self._class]
        return visits / np.bincount(self._class, visits)[self._class]

    @cached_property
    def _q(self) -> Array:
        q = (
            np.where(self._weights[:, None] > 0, self._problem.optimum.q, 0)
            * self._weights[:, None]
        )
        return np.stack([np.bincount(self._class, column) for column in q.T], axis=1)

    @cached_property
    def _actions(self) -> Array | None:
        """By class, if a policy without memory attains the optimum."""
        problem, best = self._problem, self._problem.optimum
        if self._is_plain:
            return best.actions[self._first]
        legal = np.tile(problem.index.legal, (problem.stages, 1))
        misses = np.stack([np.bincount(self._class, ~good) for good in tied(best.q, legal).T], 1)
        likeliest = np.lexsort((-self._weights, self._class))[
            np.append(0, self._sizes.cumsum()[:-1])
        ]
        is_usual = np.arange(legal.shape[1]) == best.actions[likeliest, None]
        actions = np.where(tied(self._q), misses - 0.5 * is_usual, np.inf).argmin(axis=1)
        value = problem.evaluate_choices(actions[self._class]).value
        return actions if value >= best.value - EXACT * max(1, abs(best.value)) else None

    @property
    def _sizes(self) -> Array:
        return np.bincount(self._class)

    @property
    def needs_memory(self) -> bool:
        return self._actions is None

    def q_values(self, observations: Array, step: int) -> Array:
        classes = self._classes(observations, step)
        return self._q[classes] * (classes != OVER)[:, None]

    def actions(self, observations: Array, step: int | Array) -> Array:
        assert self._actions is not None
        classes = self._classes(observations, step)
        return self._actions[classes] * (classes != OVER)

    def _following(self, row: int | None, look: int) -> int:
        """The row that optimal play comes to next, or first, if it shows `look`."""
        problem = self._problem
        assert isinstance(problem, TableProblem)
        table, graph = problem.table, problem.table.graph
        choice, count, step = graph.first_choice[table.opening], len(table.decisions), 0
        if row is not None:
            choice = table.first_action[row % count] + problem.optimum.actions[row]
            step = (row // count + 1) * (count < len(self._looks_of_rows))
        rows = table.row[graph.successor[slice(*graph.first_edge[choice : choice + 2])]]
        rows = rows[rows < count] + np.int64(step * count)
        rows = rows[rows < len(self._looks_of_rows)]
        return _only(np.unique(rows[self._looks_of_rows[rows] == look]))

    def remembering(self, observations: Array, state: Any, starts: Any) -> tuple[Array, Array]:
        """Optimal actions, and the rows that they were for, given those of the step before."""
        if self._view.is_upper_bound:
            raise InputError(
                "This optimum is an upper bound, that of an agent which sees the hidden state, so "
                "no action follows from an observation. Score your own policies with evaluate()."
            )
        count, looks = len(observations), self._looks_of(observations).tolist()
        fresh = np.broadcast_to(False if starts is None else starts, count)
        before = np.full(count, OVER) if state is None else np.ravel(state)
        rows = np.array(
            [
                self._following(None if new or row == OVER else row, look)
                for row, new, look in zip(before.tolist(), fresh, looks, strict=True)
            ]
        )
        return self._problem.optimum.actions[rows], rows


def _only(rows: Array) -> int:
    if not len(rows):
        raise InputError(
            "Optimal play here needs memory, and this observation cannot follow from what is "
            "remembered. Play each action given, and pass predict() the `state` that it last "
            "returned, with `episode_start` or state=None for a new episode."
        )
    if len(rows) > 1:
        raise InputError(
            "Optimal play here learns from rewards or masks, which predict() does not see. "
            'evaluate(env, "optimal") scores it.'
        )
    return int(rows[0])
