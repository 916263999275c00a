"""What is left of an environment once its wrappers are understood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Lookup
from ..core.heap import Field
from ..core.spaces import Space, action_numbers
from ..exact.actions import DiscreteActions
from ..exact.problem import Problem
from ..policies.view import Scaling

ByState = Callable[[Array], Array]


class KnownTable(NamedTuple):
    """The problem of a layer that needs no capture: one of our games, or a `P` table."""

    problem: Problem
    limit: int | None = None
    hidden: frozenset[Field] = frozenset()  # the fields that vary, but for the state's number
    reward_types: frozenset[type] = frozenset({float})  # those in which `step` pays


@dataclass(frozen=True)
class Unwrapped:
    """A problem, and what the wrappers that are no part of it make of it."""

    problem: Problem
    observation_space: Space
    action_space: Space
    horizon: int | None = None
    observation: ByState | None = None
    action: Callable[[Array, Array], Array] | None = (
        None  # n states and (n, k) actions to the game's
    )
    mask: ByState | None = None
    has_mask_method: bool = False  # whether the game's masks come from `action_masks`
    normalisers: tuple[Callable[[Array], Array], ...] = ()  # of rewards, the outermost first
    wrappers: tuple[str, ...] = ()  # those that `see` and `act` stand for
    scaling: Scaling = None

    @classmethod
    def of(cls, problem: Problem, horizon: int | None = None) -> "Unwrapped":
        seen_in, acts_in = problem.interface.observation_space, problem.interface.action_space
        return cls(problem, seen_in, acts_in, horizon, has_mask_method=problem.game.masked)


def shortest(*limits: int | None) -> int | None:
    return min((each for each in limits if each is not None), default=None)


class Tabled:
    """A function of a finite problem's states, asked once and for all."""

    def __init__(self, problem: Problem, function: ByState, with_finals: bool = True) -> None:
        self._problem, self._rows = problem, len(problem.index)
        self._states = problem.states
        if with_finals:
            self._states = np.concatenate([problem.states, problem.final_states], axis=1)
        self.values = function(self._states)

    def __call__(self, states: Array) -> Array:
        if states is self._problem.states:
            return self.values[: self._rows]
        if states is self._problem.final_states:
            return self.values[self._rows :]
        return self.values[Lookup(self._states.T).find(states.T)]


def games_own(problem: Problem, actions: Array, shape: tuple[int, ...]) -> Array | None:
    """Actions that wrappers gave, as the problem's own in this shape; None if one is no action."""
    count, kind = int(np.prod(shape)), actions.dtype.kind
    space = problem.interface.action_space
    if actions.size != count * int(np.prod(space.shape or ())):
        return None
    if isinstance(problem.action_space, DiscreteActions):
        numbers = action_numbers(space, actions.reshape(count, -1)) if kind in "iu" else None
        return None if numbers is None or (numbers < 0).any() else numbers.reshape(shape)
    if kind in "iuf" and (np.abs(actions) <= 1 + 1e-6).all():  # float32 wrappers overshoot
        return actions.reshape(shape).astype(float).clip(-1, 1)
    return None
