"""Following someone's environment through its table, from all that it shows."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from ...core.checks import InputError
from ...core.spaces import action_numbers, read_batch
from ...exact.problem import Problem
from ...exact.table_problem import TableProblem
from ...games.captured import CapturedMDP
from ...policies.view import action_space, observation_space
from .costs import Places


class Filter:
    """Bayes' rule on a table without chance nodes. A belief gives each row's probability."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem, TableProblem)
        self.problem, self.count = problem, len(problem.index)
        self.seen_in, self.acts_in = observation_space(problem), action_space(problem)
        self._shown = problem.index.observations.tolist()
        self._edges = cache(self._edges_of)

    def __reduce__(self) -> tuple[Any, ...]:
        return Filter, (self.problem,)

    def _edges_of(self, choice: int) -> list[tuple[int, float, float]]:
        table = self.problem.table
        span = slice(*table.graph.first_edge[choice : choice + 2])
        listed = table.row[table.graph.successor[span]], table.prob[span], table.reward[span]
        return list(zip(*(each.tolist() for each in listed), strict=True))

    def _number(self, observation: Any) -> int:
        interface = self.problem.game._interface
        if interface is None:
            return int(observation)
        with suppress(InputError):
            return int(interface.numbers_of(read_batch(self.seen_in, observation)[0])[0])
        return -1

    def update(
        self,
        belief: dict[int, float] | None,
        action: Any,
        observation: Any,
        miss: Callable[[float], float],
        masks: Callable[[], Any] | None,
    ) -> dict[int, float]:
        """None for a reset. `miss` says how far a reward is from the one that was paid."""
        table, game, number = self.problem.table, self.problem.game, self._number(observation)
        choices = {int(table.graph.first_choice[table.opening]): 1.0}
        if belief is not None:
            taken = int(action_numbers(self.acts_in, np.asarray(action)[None])[0])
            choices = {int(table.first_action[row]) + taken: p for row, p in belief.items()}
        edges = [
            (row, p * prob, reward)
            for choice, p in choices.items()
            for row, prob, reward in self._edges(choice)
            if row < self.count and self._shown[row] == number
        ]
        if len(edges) > 1 and masks and isinstance(game, CapturedMDP) and game.masks is not None:
            allowed = np.ravel(masks()).astype(bool)
            edges = [edge for edge in edges if (game.masks[edge[0]] == allowed).all()]
        if not edges:
            raise InputError(
                f"The environment showed {observation!r:.120}, which its table does not allow "
                "there, so its state is lost. Leave its settings as they were, reset it without "
                "options, and put RecordRegret inside any wrapper with running statistics."
            )
        misses = [miss(reward) for *_, reward in edges] if len(edges) > 1 else [0.0]
        found: dict[int, float] = defaultdict(float)
        for (row, p, _), missed in zip(edges, misses, strict=True):
            if missed <= min(misses):
                found[row] += p
        return {row: p / sum(found.values()) for row, p in found.items()}


class Follower:
    """One environment's belief; None between episodes."""

    def __init__(self, rule: Filter, masks: Any = None, pays: Any = ()) -> None:
        self._rule, self._masks, self._pays = rule, masks, pays
        self.belief: dict[int, float] | None = None

    def _miss(self, paid: float, reward: float) -> float:
        shown = np.array([reward])
        for change in reversed(self._pays() if self._pays else ()):
            shown = change(shown)
        return float(abs(shown[0] - paid))

    def see(self, observation: Any, action: Any = None, reward: float = 0.0) -> None:
        miss = partial(self._miss, reward)
        self.belief = self._rule.update(self.belief, action, observation, miss, self._masks)

    def after_reset(self, result: Any, *_: Any) -> None:
        self.belief = None
        self.see(result[0])

    def after_step(self, result: Any, action: Any) -> None:
        observation, reward, terminated, truncated, _ = result
        if terminated or truncated:
            self.belief = None
        else:
            self.see(observation, action, float(reward))


def places_of(followers: list[Follower], rows: int) -> Places:
    beliefs = [each.belief or {rows: 1.0} for each in followers]
    at = np.array([row for belief in beliefs for row in belief])
    if len(at) == len(beliefs):
        return Places(at)
    episodes = np.arange(len(beliefs)).repeat(list(map(len, beliefs)))
    return Places(at, episodes, np.array([p for belief in beliefs for p in belief.values()]))
