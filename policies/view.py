"""A problem as an agent meets it, through whatever wrappers stand between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from ..core.checks import InputError
from ..exact.actions import DiscreteActions
from ..exact.box_problem import BoxProblem
from ..exact.problem import Problem, observation_bounds


def observation_space(problem: Problem) -> spaces.Space[Any]:
    bounds = observation_bounds(problem)
    if isinstance(bounds, int):
        return spaces.Discrete(bounds)
    return spaces.Box(*bounds, dtype=np.float32)


def action_space(problem: Problem) -> spaces.Space[Any]:
    if isinstance(problem.action_space, DiscreteActions):
        return spaces.Discrete(problem.action_space.n)
    return spaces.Box(-1, 1, (1,), np.float32)


def describe_space(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Box):
        return (
            f"Box({space.low.min():g} to {space.high.max():g}, shape {space.shape}, {space.dtype})"
        )
    return str(space)


def refusal(
    name: str, why: str = "changes the problem in a way that cannot be followed"
) -> InputError:
    return InputError(
        f"The wrapper {name} {why}, so the result would not be exact. Remove it from the "
        "environment that you solve or evaluate on."
    )


@dataclass(frozen=True)
class View:
    problem: Problem
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    see: Callable[[Array], Array] | None = None  # states to wrapped observations
    act: Callable[[Array, Array], Array] | None = None  # states and `Box` actions to the game's
    mask: Callable[[Array], Array] | None = None  # states to a wrapper's own action masks
    pay: Callable[[Array], Array] | None = None  # rewards as the agent is shown them
    wrappers: tuple[str, ...] = ()  # those that change observations or actions
    normalized: bool = False  # whether VecNormalize scales the observations

    @classmethod
    def of(cls, problem: Problem) -> "View":
        """With no wrappers."""
        return cls(problem, observation_space(problem), action_space(problem))

    def observe(self, states: Array) -> Array:
        return (self.see or self.problem.observe)(states)

    def masks(self, states: Array) -> Array:
        return (self.mask or self.problem.legal_in)(states)

    def own_actions(self, states: Array, actions: Array) -> Array:
        """The game's own for the agent's `Box` actions, k for each of the n states."""
        return actions if self.act is None else self.act(states, actions)

    def refusal(self, why: str) -> InputError:
        return refusal(", ".join(self.wrappers), why)

    def best_wrapped_actions(self) -> Array | None:
        """(rows, 1): the `Box` actions that wrappers turn into the optimal ones, by bisection.

        None without such wrappers. They are refused if the optimum under them is not the game's.
        """
        if self.act is None:
            return None
        problem, space = self.problem, self.action_space
        assert isinstance(problem, BoxProblem) and isinstance(space, spaces.Box)
        act, wanted = partial(self.act, problem.states), problem.optimum.actions
        ends = np.clip([space.low[0], space.high[0]], -1e6, 1e6)
        below, above = (np.full(wanted.shape, end, np.float32) for end in ends)
        if (act(below) > act(above)).any():
            below, above = above, below
        for _ in range(64):
            middle = below + (above - below) / 2
            past = act(middle) > wanted
            below, above = np.where(past, below, middle), np.where(past, middle, above)
        if (problem.q(act(below))[:, 0] < problem.optimum.values - 1e-6).any():
            raise self.refusal(f"puts the best {problem.action_space.quantity} out of reach")
        return below
