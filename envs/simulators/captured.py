"""Episodes of a captured environment, with its own observations, actions and masks."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.actions import coordinates_of, coordinates_of_each
from ...core.arrays import Array
from ...core.checks import InputError
from ...core.spaces import action_numbers, columns, is_compound, join, one_by_one, parts
from ...exact.problem import Problem
from .base import ALL, Envs
from .table import TableSimulator


class CapturedSimulator(TableSimulator):
    """A table's simulator that turns numbers into the environment's observations and actions.

    Attributes:
        numbering: those observations and actions. It may be flattened before the first reset.
    """

    def __init__(self, problem: Problem, count: int, random_starts: float = 0.0) -> None:
        assert problem.tabular and problem.captured
        super().__init__(problem.tabular, count, random_starts)
        self._game = problem.captured
        self.numbering, self.truncates = self._game.numbering, bool(self._game.truncated.any())

    @cached_property
    def _columns(self) -> list[Array]:
        """Each part of the observations by number, in the type that vector environments give."""
        kinds = (part.dtype for _, part in parts(self.numbering.observation_space))
        listed = zip(columns(self.numbering.observations), kinds, strict=True)
        return [np.ascontiguousarray(column, kind) for column, kind in listed]

    def _checked(self, given: Any, skip: Array) -> Array:
        space: Any = self.numbering.action_space
        if isinstance(space, spaces.Discrete) and not space.start:
            return super()._checked(given, skip)
        with suppress(ValueError, TypeError):
            if is_compound(space):
                numbers = action_numbers(space, coordinates_of_each(space, given))
            else:
                numbers = action_numbers(space, coordinates_of(space, given, self.count))
            if len(numbers) == self.count and (skip | (numbers >= 0)).all():
                return numbers
        raise InputError(
            f"The actions given, {given!r:.80}, are outside the action space. Give one of {space} "
            f"for each of the {self.count} environment(s)."
        )

    def observe(self, envs: Envs = ALL) -> Any:
        numbers = super().observe(envs)
        batches = (column.take(numbers, axis=0) for column in self._columns)
        return join(self.numbering.observation_space, batches)

    def observe_each(self, envs: Envs = ALL) -> list[Any]:
        packed = self.numbering.observations[super().observe(envs)]
        return one_by_one(self.numbering.observation_space, packed)

    def masks(self) -> Array:
        return self._game.action_masks(self.states())

    def truncated(self) -> Array:
        return self._game.truncated[self.states()[0]]
