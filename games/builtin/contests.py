"""The dice duel, the fencing relay and the time trial, with a player in each of two seats."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats, Ints
from ...core.checks import InputError, is_list, whole
from ..base import Always, Gauge, Outcome, Policy, StateLike
from ..seated import SeatedRules
from .dice import read_dice
from .dice_duel import LOST, PICKING, WON, DiceDuel, duel_odds
from .fencing_relay import FencingRelay
from .squad import read_squad
from .time_trial import TimeTrial

RESULTS = "a win for seat 0", "a tie", "a win for seat 1"


def _shared_out(first: Array) -> Floats:
    """Return both seats' payoffs, given the first seat's share of the one point."""
    return np.column_stack([first, 1.0 - first])


@dataclass(frozen=True)
class DuelOfTwo(SeatedRules):
    """Both seats pick a die at the same time. Each sees and is paid what `DiceDuel`'s agent is.

    A state is (picks made, the first seat's die), and after the roll (2, the first seat's result).
    """

    dice: Any = DiceDuel.dice
    payoff = "win probability"

    def __post_init__(self) -> None:
        self._set(dice=read_dice(self.dice))

    @cached_property
    def _alone(self) -> DiceDuel:
        return DiceDuel(self.dice)

    @property
    def with_opponent(self) -> DiceDuel:
        return self._alone

    @cached_property
    def _odds(self) -> Floats:
        return duel_odds(self.dice, self.dice)

    @property
    def actions_by_seat(self) -> tuple[tuple[str, ...], ...]:
        return (self._alone.actions,) * 2

    def size(self) -> tuple[int, int, str]:
        count = len(self.dice)
        return count, 6 * count**2, f"the number of dice (now {count})"

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, (0, 0))

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        picks, die = state
        yield Outcome(picks == 0, (1, action))
        for result, odds in enumerate(self._odds, LOST):
            yield Outcome(odds[die, action] * picks, (2, result), ends=True)

    def mover(self, state: Array) -> Ints:
        return state[0]

    def seen_by(self, seat: int, state: Array) -> Floats:
        result = LOST + WON - state[1] if seat else state[1]
        return self._alone.observe(np.where(state[0] == 2, result, PICKING)[None])

    def bounds(self, seat: int) -> tuple[Floats, Floats]:
        return self._alone.space

    def payoffs(self, state: Array) -> Floats:
        return _shared_out((state[1] - LOST) / 2)

    def policies(self) -> dict[str, Policy]:
        return self._alone.policies()

    def describe(self, state: StateLike) -> str:
        return RESULTS[WON - state[1]] if state[0] == 2 else "the pick"


@dataclass(frozen=True)
class TrialOfTwo(SeatedRules):
    """Two riders, of whom the second sees the first's result. If neither finishes, it is a tie.

    A state is (rides done, the leader's pace as its index plus 1 or else 0, the leader's seat).
    """

    teams: int = 2
    paces: int | None = 21
    pace_scale: str = "linear"
    payoff = "win probability"

    def __post_init__(self) -> None:
        if whole("teams", self.teams) != 2:
            raise InputError(
                f"teams is {self.teams}, but with a player in each seat the time trial has two "
                "riders. Set teams=2."
            )
        if self.paces is None:
            raise InputError(
                "With a player in each seat the riders choose among a list of paces. Set how many, "
                "as in paces=21."
            )
        self._set(paces=self._alone.paces, pace_scale=self._alone.pace_scale)

    @cached_property
    def _alone(self) -> TimeTrial:
        return TimeTrial(2, paces=self.paces, pace_scale=self.pace_scale)

    @cached_property
    def _to_beat(self) -> Floats:
        """The leader's pace by its coordinate. Any pace leads where nobody has finished."""
        return np.append(1.0, self._alone.grid)

    @property
    def actions_by_seat(self) -> tuple[tuple[str, ...], ...]:
        return (self._alone.actions,) * 2

    def size(self) -> tuple[int, int, str]:
        paces = len(self._alone.grid)
        return 3 * paces, 4 * paces**2, f"paces (now {paces})"

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, (0, 0, 0))

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        rider, leader, seat = state
        pace = self._alone.grid[action]
        leads = pace * (pace <= self._to_beat[leader])  # at equal pace the later rider is ahead
        yield Outcome(leads, (rider + 1, action + 1, rider), ends=rider == 1)
        yield Outcome(1 - leads, (rider + 1, leader, seat), ends=rider == 1)

    def mover(self, state: Array) -> Ints:
        return state[0]

    def seen_by(self, seat: int, state: Array) -> Floats:
        leader = np.where(state[1] > 0, self.teams + state[1], 0)  # as `TimeTrial` numbers one
        return self._alone.observe(np.stack([state[0], leader]))

    def bounds(self, seat: int) -> tuple[Floats, Floats]:
        return self._alone.space

    def payoffs(self, state: Array) -> Floats:
        return _shared_out(np.where(state[1] == 0, 0.5, state[2] == 0))

    def policies(self) -> dict[str, Policy]:
        def at_most(pace: Floats) -> Ints:
            return (self._alone.grid.searchsorted(pace, "right") - 1).clip(0)

        def match(state: Array) -> Ints:
            return at_most(np.where(state[0] == 0, 0.5, self._to_beat[state[1]]))

        return {"match": match, "even-odds": Always(int(at_most(np.array(0.5))))}

    def describe(self, state: StateLike) -> str:
        rides, leader, seat = state
        if rides == 2:
            return RESULTS[2 * seat if leader else 1]
        ahead = f"a leader at {self.actions[leader - 1]}" if leader else "no leader"
        return f"position {rides + 1} with {ahead}"


def _log5(ours: Floats, theirs: Floats) -> Floats:
    """Return the chance of winning a point, from each fencer's chance against an even rival."""
    wins, loses = np.outer(ours, 1 - theirs), np.outer(1 - ours, theirs)
    return np.divide(wins, wins + loses, out=np.full(wins.shape, 0.5), where=wins + loses > 0)


@dataclass(frozen=True)
class RelayOfTwo(SeatedRules):
    """Both captains pick at the same time, and each learns of a pick when that fencer has fenced.

    Each side is a `FencingRelay` of its own, which keeps its line-up. A state is the first side's
    coordinates and then the second's.
    """

    fencers: Any = FencingRelay.fencers
    rivals: Any = None
    targets: Any = None
    ordering: str = FencingRelay.ordering
    schedule: Any = None
    masked = True
    payoff = "win probability"

    def __post_init__(self) -> None:
        ours = read_squad(self.fencers)
        if is_list(ours[0]) and self.rivals is not None:
            raise InputError(
                "fencers is a matrix, whose columns are the rivals already. Leave out rivals, or "
                "give one chance for each fencer."
            )
        theirs = ours if self.rivals is None else read_squad(self.rivals)
        if is_list(ours[0]):
            odds, theirs = np.array(ours), read_squad((1 - np.array(ours)).T.round(12).tolist())
        elif is_list(theirs[0]):
            raise InputError(
                "rivals is a matrix. Give one chance for each, or fencers as a matrix."
            )
        else:
            odds = _log5(np.array(ours), np.array(theirs))
        plain = FencingRelay((0.5,) * min(odds.shape), self.targets, self.ordering, self.schedule)
        bouts = plain.bouts if self.schedule else [(leg, leg) for leg, _ in plain.bouts]
        sides = (
            FencingRelay(ours, plain.targets, plain.ordering, bouts),
            FencingRelay(theirs, plain.targets, plain.ordering, [each[::-1] for each in bouts]),
        )
        self._set(fencers=ours, rivals=None if is_list(ours[0]) else theirs, targets=plain.targets)
        self._set(ordering=plain.ordering, schedule=plain.schedule, _odds=odds, _sides=sides)

    @property
    def sides(self) -> tuple[FencingRelay, FencingRelay]:
        return vars(self)["_sides"]

    def _split(self, state: Any) -> tuple[Any, Any]:
        width = 3 + len(self.sides[0].places)
        return state[:width], state[width:]

    @property
    def actions_by_seat(self) -> tuple[tuple[str, ...], ...]:
        return tuple(side.actions for side in self.sides)

    def size(self) -> tuple[int, int, str]:
        (ours, _, advice), (theirs, _, _) = (side.size() for side in self.sides)
        states = ours * theirs // self.targets[-1] ** 2
        return states, 2 * states, advice

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, tuple(x for side in self.sides for x in next(side.openings()).state))

    def _due(self, state: Array) -> list[Array]:
        """Return for each side whether it has a pick to make."""
        return [
            side.deciding(own) for side, own in zip(self.sides, self._split(state), strict=True)
        ]

    def deciding(self, state: Array) -> Array:
        return np.logical_or(*self._due(state))

    def mover(self, state: Array) -> Ints:
        (ours, theirs), (first, second) = self._split(state), self._due(state)
        is_behind = np.bitwise_count(theirs[2]) < np.bitwise_count(ours[2])
        return 1 * (second & (~first | (is_behind & (self.ordering == "fixed"))))

    def legal(self, state: Array) -> Array:
        found, mover = np.zeros((state.shape[1], len(self.actions)), bool), self.mover(state)
        for seat, (side, own) in enumerate(zip(self.sides, self._split(state), strict=True)):
            found[mover == seat, : len(side.fencers)] = side.legal(own[:, mover == seat])
        return found

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        mover, after = self.mover(state), []
        for seat, (side, own) in enumerate(zip(self.sides, self._split(state), strict=True)):
            after += list(np.where(mover == seat, next(side.outcomes(own, action)).state, own))
        yield Outcome(1.0, tuple(after))

    def chance(self, state: Array) -> Iterator[Outcome]:
        (first, second), (ours, theirs) = self.sides, self._split(state)
        leg = first.leg_at(*ours[:2])
        p = vars(self)["_odds"][first.fencer_of(ours, leg), second.fencer_of(theirs, leg)]
        (won, lost), (they_won, they_lost) = first.chance(ours), second.chance(theirs)
        yield Outcome(p, (*won.state, *they_lost.state), ends=won.ends)
        yield Outcome(1 - p, (*lost.state, *they_won.state), ends=lost.ends)

    def _in_public(self, seat: int, state: Array) -> Array:
        """Return a side's state without the picks of fencers who are yet to fence."""
        side, own = self.sides[seat], self._split(state)[seat].copy()
        is_over = own[:2].max(axis=0) == side.targets[-1]
        legs_fenced = side.leg_at(own[0], own[1]) + is_over
        known = np.append(0, np.maximum.accumulate(side.pick_of_leg) + 1)[legs_fenced]
        for place, fencer in enumerate(own[3:]):
            is_secret = (place >= known) & (fencer > 0)
            own[2] -= is_secret * (1 << (fencer - 1).clip(0))
            fencer[is_secret] = 0
        return own

    def seen_by(self, seat: int, state: Array) -> Floats:
        own = self.sides[seat].observe(self._split(state)[seat])
        return np.hstack(
            [own, self.sides[1 - seat].observe(self._in_public(1 - seat, state))[:, 3:]]
        )

    def bounds(self, seat: int) -> tuple[Floats, Floats]:
        own, other = self.sides[seat].space, self.sides[1 - seat].space
        return np.append(own[0], other[0][3:]), np.append(own[1], other[1][3:])

    def payoffs(self, state: Array) -> Floats:
        is_over = state[:2].max(axis=0) == self.targets[-1]  # or else the mover has forfeited
        return _shared_out(1.0 * np.where(is_over, state[0] > state[1], self.mover(state)))

    def policies(self) -> dict[str, Policy]:
        def for_both(name: str) -> Policy:
            first, second = (side.policies()[name] for side in self.sides)
            return lambda state: np.where(
                self.mover(state), second(self._split(state)[1]), first(self._split(state)[0])
            )

        return {name: for_both(name) for name in self.sides[0].policies()}

    def describe(self, state: StateLike) -> str:
        column = np.array(state)[:, None]
        if max(state[:2]) == self.targets[-1]:
            return f"{state[0]}-{state[1]}, {RESULTS[2 * (state[1] > state[0])]}"
        seat = int(self.mover(column)[0])
        own, other = self.sides[seat], self.sides[1 - seat]
        known = other.picked(self._in_public(1 - seat, column)[:, 0].tolist())
        return own.describe(self._split(state)[seat]) + f", against {known}" * (known != "nobody")

    def gauges(self, state: StateLike) -> list[Gauge]:
        return [Gauge(f"seat {seat}", state[seat], self.targets[-1]) for seat in range(2)]


OF_TWO: dict[type, type[SeatedRules]] = {
    DiceDuel: DuelOfTwo,
    FencingRelay: RelayOfTwo,
    TimeTrial: TrialOfTwo,
}
