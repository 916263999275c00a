"""Following someone's environment through its table, from all that it shows."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ...capture.wrappers.masks import masks_given
from ...core.arrays import Array, Lookup
from ...core.checks import InputError
from ...core.spaces import action_numbers, read_batch
from ...policies.view import View
from .costs import Places

Belief = dict[int, float]  # the probability of each row
Edge = tuple[int, float, float]  # the next row, its probability and the reward
ROUNDING = 1e-6  # vector environments give rewards in float32


def _lost(what: str) -> InputError:
    return InputError(
        f"The environment {what}, which its table does not allow there, so its state is lost. "
        "Change its settings only just before a reset, reset it without options, and put "
        "RecordRegret inside any wrapper with running statistics."
    )


class Filter:
    """Bayes' rule on a table without chance nodes: b′(s′) ∝ Σ_s b(s) · P(s′, o, r | s, a)."""

    def __init__(self, view: View) -> None:
        assert view.problem.tabular
        self.view, self._table, self._count = (
            view,
            view.problem.tabular.table,
            len(view.problem.index),
        )
        seen = view.observe(view.problem.states)
        self._lookup = Lookup(seen)
        self._shown = self._lookup.find(seen).tolist()
        self._masks = view.masks(view.problem.states) if view.has_masks else None
        self._edges = cache(self._edges_of)
        self._number_of_integer = cache(self._number)

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self.view,)

    def _edges_of(self, choice: int) -> list[Edge]:
        table = self._table
        span = slice(*table.graph.first_edge[choice : choice + 2])
        listed = table.row[table.graph.successor[span]], table.prob[span], table.reward[span]
        return list(zip(*(each.tolist() for each in listed), strict=True))

    def _number(self, observation: Any) -> int:
        with suppress(InputError):
            batch, _ = read_batch(self.view.observation_space, observation)
            return int(self._lookup.find(batch)[0])
        return -1

    def starts(self) -> list[Edge]:
        return self._edges(int(self._table.graph.first_choice[self._table.opening]))

    def outcomes(self, belief: Belief, action: Any) -> list[Edge]:
        taken = int(action_numbers(self.view.action_space, np.asarray(action)[None])[0])
        return [
            (after, p * prob, reward)
            for row, p in belief.items()
            for after, prob, reward in self._edges(int(self._table.first_action[row]) + taken)
        ]

    def showing(self, edges: list[Edge], observation: Any, masks: Callable[[], Any]) -> list[Edge]:
        """Those that lead to a decision with this observation and these masks."""
        is_integer = isinstance(observation, int | np.integer)
        number = (self._number_of_integer if is_integer else self._number)(observation)
        edges = [each for each in edges if each[0] < self._count and self._shown[each[0]] == number]
        if len(edges) > 1 and self._masks is not None and (given := masks()) is not None:
            edges = [each for each in edges if np.array_equal(self._masks[each[0]], given)]
        if not edges:
            raise _lost(f"showed {observation!r:.120}")
        return edges

    @staticmethod
    def paying(edges: list[Edge], reward: float | None) -> list[Edge]:
        """Those with this reward; all of them if it is not known."""
        if reward is None:
            return edges
        nearest = min((paid for *_, paid in edges), key=lambda paid: abs(paid - reward))
        if not math.isclose(nearest, reward, rel_tol=ROUNDING, abs_tol=ROUNDING**2):
            raise _lost(f"paid {reward:g}")
        return [each for each in edges if each[2] == nearest]


def _belief(edges: list[Edge]) -> Belief:
    found: Belief = defaultdict(float)
    for row, p, _ in edges:
        found[row] += p
    total = sum(found.values())
    return {row: p / total for row, p in found.items()}


class Follower:
    """One environment's belief; None between episodes."""

    def __init__(self, rule: Filter, action_masks: Callable[[], Any] | None) -> None:
        self._rule, self._action_masks = rule, action_masks
        self.belief: Belief | None = None
        self._step: tuple[Any, Any] | None = None  # what it gave, and the action
        self._reward: float | None = None

    def _showing(self, edges: list[Edge], observation: Any, info: Any) -> list[Edge]:
        def masks() -> Array | None:
            return masks_given(self._action_masks, observation, info)

        return self._rule.showing(edges, observation, masks)

    def begin(self, observation: Any, info: Any = None) -> None:
        self.belief = None
        self.belief = _belief(self._showing(self._rule.starts(), observation, info))

    def advance(
        self, action: Any, observation: Any, reward: float | None, done: bool, info: Any = None
    ) -> None:
        if self.belief is None:  # this step only began the next episode
            self.begin(observation, info)
            return
        edges = self._rule.outcomes(self.belief, action)
        edges = edges if done else self._showing(edges, observation, info)
        edges = self._rule.paying(edges, reward)
        self.belief = None if done else _belief(edges)

    # One step passes through several wrappers. These listen to the layers that the table is of.

    def after_reset(self, result: Any, *_: Any) -> None:
        self.begin(*result)

    def after_shown(self, result: Any, action: Any) -> None:
        self._step = result, action

    def after_paid(self, result: Any, *_: Any) -> None:
        self._reward = float(np.asarray(result[1]).item())

    def after_step(self, *_: Any) -> None:
        (step, self._step), (reward, self._reward) = (self._step, None), (self._reward, None)
        if step is not None:
            (observation, _, terminated, truncated, info), action = step
            self.advance(action, observation, reward, terminated or truncated, info)


def places_of(followers: list[Follower], rows: int) -> Places:
    beliefs = [each.belief or {rows: 1.0} for each in followers]
    at = np.array([row for belief in beliefs for row in belief])
    if len(at) == len(beliefs):
        return Places(at)
    episodes = np.arange(len(beliefs)).repeat(list(map(len, beliefs)))
    return Places(at, episodes, np.array([p for belief in beliefs for p in belief.values()]))
