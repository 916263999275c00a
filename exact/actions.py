"""The two kinds of action space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..core.arrays import Array


@dataclass(frozen=True)
class DiscreteActions:
    names: tuple[str, ...]

    @property
    def n(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return f"integers from 0 to {self.n - 1}"


@dataclass(frozen=True, eq=False)
class BoxActions:
    """One number from -1 to 1, which stands for a quantity that the game has a word for."""

    quantity: str
    meaning: str  # of the quantity, in words
    to_quantity: Callable[[Any], Array]
    from_quantity: Callable[[Any], Array]
    discrete_setting: str  # what a user sets to have discrete actions instead

    def __str__(self) -> str:
        return "numbers from -1 to 1"


ActionSpace: TypeAlias = DiscreteActions | BoxActions
