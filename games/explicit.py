"""An MDP given by listing every outcome, as plain rules, `P` tables and arrays all are."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, hashable
from ..core.checks import InputError
from .base import BaseGame, Policy, StateLike
from .outcome_noise import OutcomeNoise


@dataclass(frozen=True, eq=False)
class ExplicitMDP(BaseGame):
    """An MDP whose outcomes are all listed. A state is (its number,).

    The first `len(mask)` states ask for an action, and the rest only end play. An action that
    `mask` rules out has the outcomes that are listed for it, or else forfeits.

    Attributes:
        labels: by state, what a user calls it.
        mask: (deciding states, actions) the legal actions.
        choice: by outcome, state · actions + action. `prob`, `successor`, `reward`, `ends` and,
            for two players only, `passes` are by outcome too.
        start: by state, the chance of starting there.
        first: whether the agent opens, in a game of two.
        features: by state, its observation. Without them that is the state's number.
        is_timed: whether the labels are pairs (state, moves made).
        named: each named policy's action by state.
        grid: the rows and columns of a map whose cells are the observations.
        action_labels: a `Game`'s own.
        is_foreign: whether the outcomes are those of someone's environment.
        note: sentences for users on how those were found and checked.
        info_keys: the keys of that environment's `info`, which the table does not hold.
        masks: by state, the action masks as that environment gives them.
        masks_bind: False if those are only advice, and `mask` does not follow them.
        noise: the outcomes for which `reward` is only the mean.
    """

    labels: Sequence[Any]
    action_names: tuple[str, ...]
    mask: Array
    choice: Array
    prob: Array
    successor: Array
    reward: Array
    ends: Array
    start: Array
    passes: Array | None = None
    first: bool = True
    features: Array | None = None
    total: float = 0.0
    discount: float = 1.0
    forfeit: float | None = None
    is_timed: bool = False
    named: dict[str, Array] = field(default_factory=dict)
    given_settings: dict[str, Any] = field(default_factory=dict)
    grid: tuple[int, int] | None = None
    action_labels: tuple[Hashable, ...] | None = None
    is_foreign: bool = False
    note: str = ""
    info_keys: frozenset[Any] = frozenset()
    masks: Array | None = None
    masks_bind: bool = True
    noise: OutcomeNoise | None = None

    def __post_init__(self) -> None:
        self._set(players=1 if self.passes is None else 2)
        self._set(masked=self.masks is not None or not self.mask.all())
        if self.total == 1:
            self._set(payoff="win probability")

    @property
    def actions(self) -> tuple[str, ...]:
        return self.action_names

    @property
    def space(self) -> int | None:
        return len(self.labels) if self.features is None else None

    @property
    def _moves_first(self) -> bool:
        return self.first

    def _state_labels(self, state: Array) -> list[Hashable]:
        return [self.labels[i] for i in state[0].tolist()]

    @property
    def _action_labels(self) -> tuple[Hashable, ...] | None:
        return self.action_labels

    def observe(self, state: Array) -> Array:
        return state[0].copy() if self.features is None else self.features[state[0]]

    def legal(self, state: Array) -> Array:
        return self.mask[np.minimum(state[0], len(self.mask) - 1)]

    def policies(self) -> dict[str, Policy]:
        def looked_up(actions: Array) -> Policy:
            return lambda state: actions[state[0]]

        return {name: looked_up(actions) for name, actions in self.named.items()}

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {self.labels[i]: i for i in range(len(self.mask))}

    def read_state(self, value: object) -> tuple[int, ...]:
        label = hashable(value)
        for each in ((label, 0), label) if self.is_timed else (label,):
            if each in self._numbers:
                return (self._numbers[each],)
        raise InputError(
            f"state is {value!r}, but play never asks for an action there: it is already over or "
            f"cannot be reached. Give a state such as {self.labels[0]!r}."
        )

    def describe(self, state: StateLike) -> str:
        label = self.labels[state[0]]
        return f"state {label[0]!r} after {label[1]} moves" if self.is_timed else f"state {label!r}"

    @cached_property
    def _quantities(self) -> dict[str, Array]:
        """By state, the numbers in its label if it has only numbers, or else its own number."""
        labels = [label[0] for label in self.labels] if self.is_timed else self.labels
        try:
            numbers = np.array(labels, dtype=np.float64).reshape(len(labels), -1)
            if not (numbers.size and np.isfinite(numbers).all()):
                raise ValueError
        except (ValueError, TypeError):
            found = {"the state's number": np.arange(len(labels))}
        else:
            plain = [f"state[{i}]" for i in range(numbers.shape[1])]
            names = getattr(labels[0], "_fields", plain if len(plain) > 1 else ["the state"])
            found = dict(zip(names, numbers.T, strict=True))
        if self.is_timed:
            found["moves made"] = np.array([label[1] for label in self.labels])
        return found

    def _on_grid(self, cells: Array) -> dict[str, Array]:
        """Return the column and the row of each cell of the map."""
        assert self.grid is not None
        return {"column": cells % self.grid[1], "row": cells // self.grid[1]}

    def quantities(self, state: Array) -> dict[str, Array]:
        if self.grid is not None:
            return self._on_grid(state[0])
        return {name: column[state[0]] for name, column in self._quantities.items()}

    def settings(self) -> dict[str, Any]:
        return dict(self.given_settings)
