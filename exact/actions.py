"""The two kinds of action space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from numpy.typing import ArrayLike

from ..core.arrays import Array


@dataclass(frozen=True)
class DiscreteActions:
    """Actions that are numbered from 0, each with a name."""

    names: tuple[str, ...]

    @property
    def n(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return f"integers from 0 to {self.n - 1}"


@dataclass(frozen=True, eq=False)
class BoxActions:
    """An action that is one number from -1 to 1, and stands for a quantity such as a pace."""

    quantity: str
    meaning: str  # of the quantity, in words
    to_quantity: Callable[[ArrayLike], Array]
    discrete_setting: str  # what a user sets to have discrete actions instead

    def __str__(self) -> str:
        return "numbers from -1 to 1"


ActionSpace: TypeAlias = DiscreteActions | BoxActions
