"""A game of several seats, listed as the MDP of a referee who makes each seat's move in turn.

Where seats move at the same time, the referee takes their moves one after another and shows none
of them to the seats that follow. So there is one kind of state, in which one seat, the *mover*,
acts on what it is shown. Rewards are paid on arriving at a state.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.actions import mask_width
from ..core.arrays import Array, Bools, Floats, Ints, offsets, spans
from ..core.spaces import Numbering
from .base import BaseGame, Gauge, Policy, StateLike, VectorGame
from .captured import Lost
from .explicit import ExplicitMDP


class Seat(NamedTuple):
    """One player's place in a game: its name, spaces and observations, and its actions in words."""

    name: Any  # as PettingZoo calls the agent
    numbering: Numbering
    actions: tuple[str, ...]

    @property
    def mask_width(self) -> int:
        """The number of flags in its masks."""
        return mask_width(self.numbering.action_space)


class Source:
    """Where a listed game came from. It puts states into words, and may know them by more."""

    def describe(self, game: "SeatedMDP", state: int) -> str | None:
        """Return a state in its mover's words; None to have its observation printed."""
        return None

    def gauges(self, state: int) -> list[Gauge]:
        """Return the bars of a rendered frame."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class SeatedMDP(ExplicitMDP):
    """The referee's MDP. Its own rewards are 0, and its outcomes are in the order of their choices.

    An action with no listed outcome is one for which the game raises an error.

    Attributes:
        seats: in their order.
        mover: by deciding state.
        paid: (states, seats) the rewards for arriving there.
        shown: (states, seats) the number of each seat's observation. It must be right for the
            mover, and for every seat at an ending.
        cut: (states, seats) whether a seat's episode has been truncated, at an ending.
        flags: by deciding state, the mover's masks as the game gives them; None if it gives none.
        told: by deciding state, a number for all that the mover is told besides its reward. The
            same number must mean the same observation and masks.
        lost: the probability that is left out or may be misplaced.
    """

    seats: tuple[Seat, ...]
    mover: Ints
    paid: Floats
    shown: Ints
    cut: Bools
    flags: Bools | None
    told: Ints
    source: Source
    lost: Lost = field(default_factory=Lost)
    payoff: str = ExplicitMDP.payoff

    @classmethod
    def of(cls, mask: Bools, prob: Floats, successor: Ints, **fields: Any) -> Self:
        """Return the game with these fields, and those that follow from them."""
        return cls(
            labels=range(len(fields["paid"])),
            action_names=tuple(f"action {a}" for a in range(mask.shape[1])),
            mask=mask,
            prob=prob,
            successor=successor,
            reward=np.zeros(len(prob)),
            ends=successor >= len(mask),
            **fields,
        )

    def with_states(
        self,
        copied: Ints,
        choice: Ints,
        prob: Array,
        successor: Ints,
        start: Array,
        **fields: Any,
    ) -> Self:
        """Return a game with these outcomes, whose states are copies of this one's."""
        deciding = copied[copied < len(self.mask)]
        kept = {name: getattr(self, name) for name in ("seats", "source", "lost", "payoff", "note")}
        kept |= {name: getattr(self, name)[copied] for name in ("paid", "shown", "cut")}
        kept |= {"mask": self.mask[deciding], "mover": self.mover[deciding]}
        kept["flags"] = None if self.flags is None else self.flags[deciding]
        kept["named"] = {name: each[deciding] for name, each in self.named.items()}
        return self.of(choice=choice, prob=prob, successor=successor, start=start, **kept | fields)

    @cached_property
    def first_outcome(self) -> Ints:
        """Where each deciding state's outcomes begin, and where the last one's end."""
        return offsets(np.bincount(self.choice // self.mask.shape[1], minlength=len(self.mask)))

    @cached_property
    def listed(self) -> Bools:
        """By deciding state and action, whether the game can be played on."""
        return np.bincount(self.choice, minlength=self.mask.size).reshape(self.mask.shape) > 0

    @cached_property
    def observed(self) -> Ints:
        """By deciding state, the number of its mover's observation."""
        return self.shown[np.arange(len(self.mask)), self.mover]

    @cached_property
    def percepts(self) -> Ints:
        """By deciding state, a number for its mover together with its observation and masks."""
        return percept_numbers(self.mover, self.observed, self.mask)

    @cached_property
    def ahead(self) -> Ints:
        """By deciding state, where the first outcome of its first legal action leads."""
        rows, width = self.mask.shape
        choices = np.arange(rows) * width + self.mask.argmax(axis=1)
        return self.successor[self.choice.searchsorted(choices)]

    @cached_property
    def way_in(self) -> Ints:
        """By state, the last outcome on a shortest way there; -1 at a start."""
        found, is_met = np.full(len(self.paid), -1), self.start > 0
        states = np.flatnonzero(is_met)
        while len(states := states[states < len(self.mask)]):
            outcomes = spans(self.first_outcome, states)
            outcomes = outcomes[~is_met[self.successor[outcomes]]]
            states, first = np.unique(self.successor[outcomes], return_index=True)
            found[states], is_met[states] = outcomes[first], True
        return found

    @cached_property
    def moves_together(self) -> bool:
        """Whether play goes in rounds, in which every seat acts without seeing the others do so."""
        (rows, width), last = self.mask.shape, len(self.seats) - 1
        is_legal = self.mask.ravel()[self.choice]
        before, after = self.choice[is_legal] // width, self.successor[is_legal]
        mover = np.append(self.mover, np.zeros(len(self.paid) - rows, np.int64))
        in_order = np.array_equal(mover[after], (mover[before] + 1) % (last + 1))
        if not in_order or mover[self.start > 0].any():
            return False
        percepts = self.percepts
        for seats_to_come in range(last):
            within = mover[before] < last - seats_to_come
            if (percepts[after[within]] != percepts[self.ahead[before[within]]]).any():
                return False
            percepts = percepts[self.ahead.clip(max=rows - 1)]
        return True

    def describe(self, state: StateLike) -> str:
        return self.source.describe(self, int(state[0])) or f"state {state[0]}"

    def gauges(self, state: StateLike) -> list[Gauge]:
        return self.source.gauges(int(state[0]))


def numbered_together(first: Ints, *others: Ints) -> Ints:
    """Return a number from 0 for each distinct row of these columns of whole numbers, in order."""
    numbers = first
    for column in others or (np.zeros_like(first),):
        keys = numbers.astype(np.int64) * (int(column.max(initial=0)) + 1) + column
        numbers = np.unique(keys, return_inverse=True)[1]
    return numbers


def percept_numbers(mover: Ints, observed: Ints, masks: Bools) -> Ints:
    """Return a number for each distinct mover, observation and masks."""
    packed = np.packbits(masks, axis=1)
    flags = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    return numbered_together(mover, observed, np.unique(flags, return_inverse=True)[1])


class SeatedRules(VectorGame):
    """Rules for a referee, from which a `SeatedMDP` is listed. `outcomes` pays nothing.

    An illegal action ends play in the state in which it was taken.
    """

    @property
    def actions(self) -> tuple[str, ...]:
        return max(self.actions_by_seat, key=len)

    @property
    def actions_by_seat(self) -> tuple[tuple[str, ...], ...]:
        """The names of each seat's actions."""
        raise NotImplementedError

    @property
    def with_opponent(self) -> BaseGame | None:
        """The same game as one of two players, if it has that form and its own solver there."""
        return None

    def mover(self, state: Array) -> Ints:
        """Return the seat that acts in each state."""
        raise NotImplementedError

    def seen_by(self, seat: int, state: Array) -> Floats:
        """Return the features `(n, features)` that a seat observes in each state."""
        raise NotImplementedError

    def bounds(self, seat: int) -> tuple[Floats, Floats]:
        """Return the least and the greatest of those features."""
        raise NotImplementedError

    def payoffs(self, state: Array) -> Floats:
        """Return `(n, seats)` what each seat is paid where play ends in these states."""
        raise NotImplementedError

    def policies(self) -> dict[str, Policy]:
        """Return the named policies, each of which acts for whichever seat is to move."""
        return {}
