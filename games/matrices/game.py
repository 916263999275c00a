"""An MDP that was given as matrices."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, hashable
from ...core.checks import InputError
from ..base import BaseGame, StateLike


@dataclass(frozen=True, eq=False, repr=False)
class MatrixMDP(BaseGame):
    """An MDP that was given as matrices, held as the arrays of its table.

    A state is (its number,), and every state has a row. Choice s · actions + a is action a in
    state s, and the last choice is the start. Node s is state s, node `states` is the start, and
    node `states` + 1 + i ends play in state endings[i]. An unavailable action has one edge, which
    ends play; its problem works out what that pays.

    Attributes:
        mask: (states, actions) the available actions.
        terminal: by state, whether it was named as an end, or has only rows of zeros.
        first_edge: by choice, where its entries of `successor` and `prob` begin.
        paid: the rewards, by edge or by choice.
        empty: how many states are terminal without having been named.
    """

    mask: Array
    terminal: Array
    first_edge: Array
    successor: Array
    prob: Array
    paid: Array
    endings: Array
    discount: float = 1.0
    empty: int = 0

    def __post_init__(self) -> None:
        self._set(masked=not self.mask.all())

    @cached_property
    def actions(self) -> tuple[str, ...]:
        return tuple(f"action {a}" for a in range(self.mask.shape[1]))

    @property
    def space(self) -> int:
        return len(self.mask)

    @property
    def _action_labels(self) -> None:
        return None

    def _state_labels(self, state: Array) -> list[Hashable]:
        return state[0].tolist()

    def observe(self, state: Array) -> Array:
        return state[0].copy()

    def legal(self, state: Array) -> Array:
        return self.mask.take(state[0], axis=0)

    def read_state(self, value: object) -> tuple[int, ...]:
        label: Any = hashable(value)
        if label not in range(self.space):
            raise InputError(
                f"state is {value!r}, but there is no such state. Give a number from 0 to "
                f"{self.space - 1}."
            )
        return (int(label),)

    def describe(self, state: StateLike) -> str:
        return f"state {state[0]}"

    def quantities(self, state: Array) -> dict[str, Array]:
        return {"the state": state[0].astype(np.float64)}

    def settings(self) -> dict[str, Any]:
        return {}
