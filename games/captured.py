"""The MDP of someone's environment, as listed by running it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.spaces import Numbering, columns, one_by_one, parts, read_batch
from .base import Layout
from .explicit import ExplicitMDP

MAX_NUMBERS = 8  # in an observation that is still put into words


@dataclass(frozen=True, eq=False, kw_only=True)
class CapturedMDP(ExplicitMDP):
    """Its states are the environment's, or beliefs about them, so several may look alike.

    It shows an observation's number, and takes an action's; `numbering` has the real ones.
    """

    numbering: Numbering
    is_foreign: bool = True
    shown: Array  # by state, its observation's number
    raises: Array  # by row and action, whether `step` raises an error; only masked actions may
    truncated: Array  # by state, whether the episode is cut short there
    steps: Array | None  # by state, the steps taken, where the rules count them
    variables: dict[str, Array]  # by state, the numbers in it, or in a belief's likeliest state
    certain: Array  # by state, False for a belief that spreads over several
    limit: int | None  # a time limit, where that is all that the rules count steps for
    lost: tuple[float, float]  # the most probability that the start, and a step, leave out
    is_upper_bound: bool  # whether the states hold more than any agent can know

    @property
    def space(self) -> int:
        return len(self.numbering.observations)

    def observe(self, state: Array) -> Array:
        return self.shown[state[0]]

    def action_masks(self, state: Array) -> Array:
        """As the environment gives them, or all true."""
        if self.masks is None:
            width = int(np.sum(getattr(self.numbering.action_space, "nvec", len(self.actions))))
            return np.ones((state.shape[1], width), dtype=bool)
        return self.masks[state[0]]

    @cached_property
    def looks(self) -> Array:
        """By state, a number for its observation together with its masks."""
        if self.masks is None:
            return self.shown
        return np.unique(np.column_stack([self.shown, self.masks]), axis=0, return_inverse=True)[1]

    @property
    def has_look_alikes(self) -> bool:
        return bool(self._has_twin[: len(self.mask)].any())

    @cached_property
    def _seen(self) -> dict[str, Array]:
        """By observation number, the numbers in it that vary."""
        found = {}
        names = [name for name, _ in parts(self.numbering.observation_space)]
        for name, column in zip(names, columns(self.numbering.observations), strict=True):
            flat = column.reshape(len(column), -1)
            for i in np.flatnonzero((flat != flat[0]).any(axis=0) & (flat.dtype.kind != "U")):
                found[name if column.ndim == 1 else f"{name}[{i}]"] = flat[:, i].astype(np.float64)
        return found

    def quantities(self, state: Array) -> dict[str, Array]:
        shown = self.observe(state)
        if self.grid is not None:
            return self._on_grid(self.numbering.observations[shown])
        return {name: each[shown] for name, each in self._seen.items()} or {"observation": shown}

    def layout(self, state: Array) -> Layout:
        """By the two numbers of an observation or a state, or failing that by the first two."""
        inside = {name: each[state[0]] for name, each in self.variables.items()}
        seen = self.quantities(state)
        few = 2 <= len(seen) <= MAX_NUMBERS or (len(seen) == 1 and len(inside) != 2)
        axes = list((seen if few or not inside else inside).items())
        if len(axes) == 1:
            return Layout(axes[0][1], axes[0][0])
        pairs = [i for i, (name, _) in enumerate(axes[:-1]) if name.endswith("[0]")]
        first = pairs[0] if pairs and axes[pairs[0] + 1][0].endswith("[1]") else 0
        (x_label, x), (y_label, y) = sorted(axes[first : first + 2], key=lambda a: a[0] == "row")
        earliest = np.unique(np.stack([x, y]), axis=1, return_index=True)[1]
        note = "where states share a cell, the action is that of one of them"
        return Layout(x, x_label, y, y_label, earliest, note * (len(earliest) < len(x)))

    @cached_property
    def _has_twin(self) -> Array:
        """By state, whether another that asks for an action has its observation and step."""
        steps = np.zeros_like(self.shown) if self.steps is None else self.steps
        _, group = np.unique(steps * self.space + self.shown, return_inverse=True)
        return np.bincount(group[: len(self.mask)], minlength=group.max() + 1)[group] > 1

    def describe(self, state: Sequence[Any]) -> str:
        i, numbering, words = state[0], self.numbering, []
        packed = numbering.observations[self.shown[i], None]
        is_short = sum(column.size for column in columns(packed)) <= MAX_NUMBERS
        if is_short:
            words.append(
                f"observation {_plain(one_by_one(numbering.observation_space, packed)[0])}"
            )
        if i < len(self.mask) and (self._has_twin[i] or not is_short):
            inside = ", ".join(f"{name}={each[i]:g}" for name, each in self.variables.items())
            inside = inside or f"state {i}"
            inside = inside if self.certain[i] else f"most likely {inside}"
            words.append(f"({inside})" if is_short else inside)
        if self.steps is not None and i < len(self.mask):
            words.append(f"on step {self.steps[i]}")
        return " ".join(words) or "the end"

    def read_state(self, value: Any) -> tuple[int, ...]:
        """The first state that play can reach with this observation."""
        batch, single = read_batch(self.numbering.observation_space, value)
        number = self.numbering.numbers_of(batch)[0]
        showing = np.flatnonzero(self.shown[: len(self.mask)] == number)
        if not (single and len(showing)):
            raise InputError(
                f"state is {value!r}, but play never asks for an action there. Give one "
                f"observation, as at {self.describe([0])}."
            )
        return (int(showing[0]),)

    def only_state_showing(self, observation: Any) -> tuple[int, ...]:
        (first,) = self.read_state(observation)
        count = np.count_nonzero(self.shown[: len(self.mask)] == self.shown[first])
        if count > 1:
            raise InputError(
                f"{count} states give the observation {observation!r:.120}. They differ in their "
                "step or in what is hidden, so keep the state from get_state() instead."
            )
        return (first,)


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_plain(each)}" for key, each in value.items())
    if isinstance(value, tuple | np.ndarray):
        return f"({', '.join(map(_plain, value))})"
    return repr(value) if isinstance(value, str) else f"{value:g}"
