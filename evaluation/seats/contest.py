"""What the questions about several players need of a game, whichever way it is solved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...capture.seats.referee import RealSeat, referee_of
from ...capture.wrappers.stack import VectorStack
from ...core.arrays import Array, Floats
from ...core.checks import InputError, suggestion, whole
from ...exact.problem import Problem
from ...exact.tables.product import Controller
from ...policies import mixed, openspiel
from ...policies.base import NotExact, PolicyAdapter
from ...policies.user_code.answers import Output

Player = TypeVar("Player")  # a policy, in the form in which a contest can seat it


class Reading(NamedTuple):
    """How policies are read, as `evaluate`'s arguments of these names say."""

    deterministic: bool = True
    output: Output = None

    def of(self, policy: object) -> "Reading":
        """Return it for one policy. Ours and OpenSpiel's say themselves how they act."""
        return Reading() if mixed.is_mixed(policy) or openspiel.is_policy(policy) else self


def choices_of(adapt: Callable[[], PolicyAdapter], may_have_gaps: bool) -> Array | Controller:
    """Return a policy's choices by the rows of its problem, or its controller if it has a memory.

    Args:
        adapt: gives a new adapter of it.
        may_have_gaps: whether it needs no answer in the rows that it never reaches in this problem.
    """
    adapter = adapt()
    try:
        return np.asarray(adapter(adapter.view.problem.states))
    except InputError as refusal:
        if not (may_have_gaps or isinstance(refusal, NotExact)):
            raise
    values: Any = adapt().evaluate()
    return values.controller if values.has_memory else values.choices


class Contest(ABC, Generic[Player]):
    """A game with all its seats open.

    Attributes:
        names: of the seats, as PettingZoo calls their agents.
        own_seat: that of the environment that it was given as; else 0.
        payoff: what a value is, in words.
        zoo: the PettingZoo environment that it was given as, if any.
        wrappers: the names of those of observations, if it was given as one seat under some.
    """

    names: Sequence[Any] = ("player_0", "player_1")
    own_seat = 0
    payoff: str
    zoo: object = None
    wrappers: tuple[str, ...] = ()

    @property
    @abstractmethod
    def why_not_constant_sum(self) -> str:
        """Why it is no constant-sum game of two, in words; "" if it is one."""

    @abstractmethod
    def player(self, policy: object, seat: int, reading: Reading) -> Player:
        """Return a user's policy as it plays in one seat."""

    @abstractmethod
    def value(self, seat: int, players: Sequence[Player]) -> float:
        """Return what one seat expects."""

    @abstractmethod
    def values(self, players: Sequence[Player]) -> Floats:
        """Return what each seat expects."""

    @abstractmethod
    def nash_conv(self, players: Sequence[Player]) -> float:
        """Return the sum over the seats of what a best response would gain."""

    @abstractmethod
    def problem(self, seat: int, players: Sequence[Player], others: str) -> Problem:
        """Return one seat's problem. Its own player is not read. `others` names the rest."""

    @abstractmethod
    def equilibrium(self, tolerance: float | None) -> tuple[Sequence[Any], Sequence[Player]]:
        """Return an equilibrium as users' policies, and as the players that those are."""

    def check(self, players: Sequence[Player]) -> None:
        """Refuse a game whose rules are at fault against these players."""
        return

    @property
    def has_as_many_rows_as_seats(self) -> bool:
        """Whether a row of numbers for each seat is rather one policy's table."""
        return False

    def require_no_wrappers(self) -> None:
        """Refuse a game that was given as one seat under wrappers, where those would be lost."""
        if self.wrappers:
            raise InputError(
                f"The wrapper {', '.join(self.wrappers)} is around one seat's environment. Pass "
                "the game without it, and wrap the result."
            )

    def real_seat(self, seat: int) -> VectorStack | None:
        """Return the environment in which a user's code is tried, if there is one to play."""
        return None if self.zoo is None else VectorStack(RealSeat(referee_of(self.zoo), seat))

    def read_seat(self, seat: object) -> int:
        """Return the number of a seat that is given by that, or by its agent's name."""
        if not isinstance(seat, str):
            return whole("seat", seat, 0, len(self.names) - 1)
        if seat not in self.names:
            names = list(map(str, self.names))
            raise InputError(
                f"seat is {seat!r}.{suggestion(seat, names)} Give a number from 0 to "
                f"{len(names) - 1}, or one of {', '.join(names)}."
            )
        return self.names.index(seat)
