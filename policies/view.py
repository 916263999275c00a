"""A problem as an agent meets it, through whatever wrappers stand between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ..exact.problem import Problem
from ..games.base import Array


def observation_space(problem: Problem) -> spaces.Space[Any]:
    space = problem.space
    return (
        spaces.Discrete(space) if isinstance(space, int) else spaces.Box(*space, dtype=np.float32)
    )


def action_space(problem: Problem) -> spaces.Space[Any]:
    count = len(problem.actions)
    return spaces.Discrete(count) if count else spaces.Box(-1, 1, (1,), np.float32)


@dataclass(frozen=True)
class View:
    problem: Problem
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    see: Callable[[Array], Array] | None = None  # states to wrapped observations
    act: Callable[[Array, Array], Array] | None = (
        None  # (rows, wrapped `Box` actions) to the game's
    )
    mask: Callable[[Array], Array] | None = None  # states to a wrapper's own action masks
    pay: Callable[[Array], Array] | None = None  # rewards as the agent is shown them
    wrappers: tuple[str, ...] = ()  # those that change observations or actions
    normalized: bool = False  # whether VecNormalize scales the observations

    @classmethod
    def of(cls, problem: Problem) -> "View":
        return cls(problem, observation_space(problem), action_space(problem))

    def observe(self, state: Array) -> Array:
        return (self.see or self.problem.observe)(state)

    def masks(self, state: Array) -> Array:
        return (self.mask or self.problem.legal_in)(state)
