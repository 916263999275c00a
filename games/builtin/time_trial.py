"""The cycling time trial."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.checks import InputError, number, one_of, probability, whole
from ...core.spaces import unknown_observation
from ...core.typed_input import parts_of, tidy
from ..base import Action, Gauge, Move, Outcome, Policy, StateLike, Traits, VectorGame

STEP = float(np.finfo(np.float32).epsneg)  # between neighbouring float32 actions, at its widest
LEAST = 1e-300  # of a leader's pace
UNBEATABLE = 1 - STEP  # observed in place of 1 for a leader who is faster than any action
LATER_TEAMS = {  # by the setting `rivals`
    "optimal": "later teams who each ride at their own best pace",
    "match": "later teams who each match the leader's pace",
}


def _unlisted(pace: ArrayLike) -> Array:
    """Return the number of an unlisted leader at this pace: minus the float's bits."""
    return -np.asarray(pace, np.float64).view(np.int64)


def _read_pace(name: str, value: object) -> float:
    """Return the pace from a number, or from text such as 0.2, 20%, 1/5 or "pace 0.2"."""
    if isinstance(value, str):
        value = tidy(value).lower().removeprefix("pace ")
        above, _, below = value.partition("/")
        with suppress(ValueError, ZeroDivisionError):
            value = float(above) / float(below) if "/" in value else float(above)
    return probability(name, value)


def _is_printed(typed: float, pace: float, fewest: int) -> bool:
    """Return whether `typed` is `pace`, rounded to `fewest` significant digits or more."""
    return any(float(f"{pace:.{digits}g}") == typed for digits in range(fewest, 18))


@dataclass(frozen=True)
class TimeTrial(VectorGame):
    """Pick a pace q, your chance of finishing; the fastest finisher (smallest q) wins.

    Equal teams ride one at a time and see all earlier results. The smaller a pace, the faster it
    is, and at equal pace the later team wins. The puzzle is from FiveThirtyEight's Riddler.

    - **State:** the leader's pace, or None if nobody has finished.
    - **Action:** one number from -1 to 1, which `pace_scale` turns into a pace; or with `paces`,
      an index.
    - **Observation:** the leader's pace as an action (1 if there is none), and whether there is a
      leader. To match a leader, copy the first number.
    - **Reward:** 1 for a win, and otherwise 0.
    - **End:** after my one decision.

    Attributes:
        teams: the size of the field.
        position: when I ride, from 1.
        rivals: `"optimal"`, who with k teams left ride at 1/k, or at the leader's pace if that is
            faster; or `"match"`, who always copy a leader.
        pace_scale: `"linear"`, where the pace of action a is `(a + 1) / 2`; or `"log"`, where it
            is `(10 * teams) ** ((a - 1) / 2)`.
        paces: a number of evenly spaced actions, which makes the action space `Discrete`.
    """

    # A state's coordinates are (teams still to ride, leader, whether I lead). Leader 0 is nobody,
    # k up to `teams` rode at pace 1/k, and higher numbers stand for my own `paces`. A leader at any
    # other pace is *unlisted*, and has a negative number: a user can ask about one, but play never
    # meets one, so it has no row.

    teams: int = 20
    position: int = 1
    rivals: str = "optimal"
    pace_scale: str = "linear"
    paces: int | None = None

    payoff = "win probability"
    baseline = "untrained"
    _traits = Traits(wins_or_loses=True)
    _reads_text = True

    def __post_init__(self) -> None:
        self._set(
            teams=whole("teams", self.teams, 1, 100_000),
            position=whole("position", self.position, 1),
            rivals=one_of("kind of rivals", self.rivals, LATER_TEAMS),
            pace_scale=one_of("pace_scale", self.pace_scale, ("linear", "log")),
            paces=None if self.paces is None else whole("paces", self.paces, 2, 100_000),
        )
        if self.position > self.teams:
            raise InputError(
                f"position is {self.position}, past the field of {self.teams} teams. "
                f"Give a position from 1 to {self.teams}, or raise teams."
            )
        rivals = LATER_TEAMS[self.rivals] if self.left > 1 else "the earlier teams alone"
        self._set(_rivals=rivals, _tuning_case="behind" if self.position > 1 else "")

    @property
    def left(self) -> int:
        """The number of teams still to ride when it is my turn, mine included."""
        return self.teams - self.position + 1

    def pace(self, action: Action) -> Array:
        """Return the pace of an action from -1 to 1."""
        a = np.asarray(action, dtype=np.float64)
        is_linear = self.pace_scale == "linear"
        return (a + 1) * 0.5 if is_linear else (10.0 * self.teams) ** ((a - 1) / 2)

    def action_for(self, pace: ArrayLike, dtype: type = np.float64) -> Array:
        """Return the action of a pace, rounded so that it is never slower."""
        q = np.maximum(np.asarray(pace, dtype=np.float64), self.pace(-1.0))
        is_linear = self.pace_scale == "linear"
        exact = 2 * q - 1 if is_linear else 1 + 2 * np.log(q) / np.log(10.0 * self.teams)
        action: Array = np.clip(exact, -1, 1).astype(dtype)
        step: Array = np.asarray(np.finfo(action.dtype).epsneg, dtype=dtype)
        while (slow := self.pace(action) > q).any():
            action = np.where(slow, action - step, action)
        return action

    @cached_property
    def grid(self) -> Array:
        """The pace of each discrete action. One that should equal a rival's 1/k does, exactly."""
        q = self.pace(np.linspace(-1, 1, self.paces or 0))
        nearest = 1 / np.rint(1 / np.maximum(q, 1e-9))
        return np.where(np.abs(q - nearest) < 1e-14, nearest, q)

    @cached_property
    def leader_pace(self) -> Array:
        """The pace of each listed leader. It is 1 for nobody, since any pace then leads."""
        return np.concatenate([[1.0], 1 / np.arange(1, self.teams + 1), self.grid])

    def pace_of(self, leader: int | Array) -> Array:
        """Return the pace of each leader, listed or not."""
        try:
            return self.leader_pace[leader]
        except IndexError:  # the number of an unlisted leader is far out of range
            bits = np.asarray(-leader, np.int64)
            return np.where(bits > 0, bits.view(np.float64), self.leader_pace[(-bits).clip(0)])

    @property
    def fastest(self) -> float:
        """The pace of my fastest action."""
        return float(self.pace(-1.0) if self.paces is None else self.grid[0])

    def rival_pace(self, left: int | Array, leader: Array, anyone_leads: bool | Array) -> Array:
        """Return the pace of a rival with `left` teams to ride, behind the pace `leader`."""
        behind = np.minimum(leader, 1 / left) if self.rivals == "optimal" else leader
        return np.where(anyone_leads, behind, 1 / left)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(f"pace {q:.6g}" for q in self.grid)

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, (self.teams, 0, 0))

    def deciding(self, state: Array) -> Array:
        return state[0] == self.left

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        left, leader, _ = state
        q = self.grid[action]
        leads = q * (q <= self.leader_pace[leader])  # at equal pace the later rider is ahead
        yield Outcome(leads, (left - 1, self.teams + 1 + action, 1), left == 1, ends=left == 1)
        yield Outcome(1 - leads, (0, 0, 0), ends=True)

    def chance(self, state: Array) -> Iterator[Outcome]:
        left, leader, i_lead = state
        q = self.rival_pace(left, self.leader_pace[leader], leader > 0)
        new_leader = np.where((leader > 0) & (q == self.leader_pace[leader]), leader, left)
        beaten = i_lead == 1
        yield Outcome(q, (np.where(beaten, 0, left - 1), new_leader * ~beaten, 0), ends=beaten)
        yield Outcome(1 - q, (left - 1, leader, i_lead), left == 1, ends=left == 1)

    def seeds(self) -> Array:
        leader = np.array([0, *range(self.left + 1, self.teams + 1)])
        return np.stack([np.full_like(leader, self.left), leader, np.zeros_like(leader)])

    def size(self) -> tuple[int, int, str]:
        paces = self.paces or 0
        states = self.position**2 // 2 + self.left * paces
        advice = f"teams (now {self.teams}) or paces (now {paces})"
        return states, 2 * (states + self.position * paces), advice

    @property
    def space(self) -> tuple[Array, Array]:
        return np.array([-1, 0], np.float32), np.ones(2, np.float32)

    @cached_property
    def _leader_action(self) -> Array:
        """The float32 action that matches each listed leader."""
        return self.action_for(self.leader_pace, np.float32)

    def observe(self, state: Array) -> Array:
        try:
            action = self._leader_action[state[1]]
        except IndexError:
            return self._observe_unlisted(state)
        return np.stack([action, state[1] > 0], axis=1, dtype=np.float32)

    def _observe_unlisted(self, state: Array) -> Array:
        """Return the observations of a batch in which some leaders are unlisted."""
        pace, unlisted = self.pace_of(state[1]), state[1] < 0
        action = self.action_for(pace, np.float32)
        if self.paces is not None:  # one step aside from a finish that I won at that pace
            aside = unlisted & (self._on_grid(action) == pace)
            action = np.where(aside, action + np.where(action > -1, -STEP, STEP), action)
        leads = np.where(pace < self.fastest, UNBEATABLE, state[1] != 0)
        return np.stack([action, leads], axis=1, dtype=np.float32)

    def _on_grid(self, action: Array) -> Array:
        """Return the one of my `paces` that float32 can hardly tell from each action, or NaN."""
        nearest = np.rint((action.astype(np.float64) + 1) / 2 * (len(self.grid) - 1)).astype(int)
        gap = np.abs(self._leader_action[self.teams + 1 + nearest] - action)
        return np.where(gap <= 2 * STEP, self.grid[nearest], np.nan)

    def unlisted_states(self, observations: Array) -> Array:
        """Return the unlisted states that give these observations, to float32 precision."""
        action, leads = observations.astype(np.float32).T
        unbeatable = (leads == UNBEATABLE) & (action == -1) & (self.fastest > 0)
        sound = (np.abs(action) <= 1) & ((leads == 1) | unbeatable) & (self.position > 1)
        if not sound.all():
            raise unknown_observation(observations[sound.argmin()])
        pace = self.pace(action)
        if self.paces is not None:
            pace = np.where(np.isnan(self._on_grid(action)), pace, self._on_grid(action))
        pace = np.maximum(np.where(unbeatable, self.fastest / 2, pace), LEAST)
        return np.stack(np.broadcast_arrays(self.left, _unlisted(pace), 0))

    def _at_most(self, pace: Array) -> Array:
        """Return my slowest action that is no slower than each pace, or else my fastest."""
        if self.paces is None:
            return self.action_for(pace)[:, None]
        return np.maximum(np.searchsorted(self.grid, pace, side="right") - 1, 0)

    def policies(self) -> dict[str, Policy]:
        return {
            "match": lambda s: self._at_most(np.where(s[1], self.pace_of(s[1]), 1 / self.left)),
            "even-odds": lambda s: self._at_most(np.full(s.shape[1], 0.5)),
        }

    def _pace_ridden(self, action: Action) -> float:
        """Return the pace of one action, in either action space."""
        return float(
            (self.pace(action) if self.paces is None else self.grid[np.asarray(action, int)]).item()
        )

    def _moves(self) -> list[Move]:
        def match(state: Array) -> Array:
            return self._at_most(self.pace_of(state[1]))

        nearly = "" if self.paces is None else " as nearly as the paces allow"
        words = f"matches the leader{nearly}", f"match the leader{nearly}"
        aside = "(with no leader, pace 1)"
        move = Move(match, *words, lambda state: state[1] == 0, aside, self._pace_ridden)
        return [move] * (self.position > 1)

    def _pace_meant(self, typed: float) -> float:
        """Return the pace that `typed` was printed for, if it is an earlier rival's or one of mine.

        A rival's 1/k may be rounded to three digits, if all three are written. Mine take six.
        """
        rival = 1 / np.clip(np.rint(1 / max(typed, LEAST)), self.left + 1, self.teams + 1)
        has_three = float(f"{typed:.2g}") != typed
        offered = np.array([self.fastest]) if self.paces is None else self.grid
        mine = float(offered[np.abs(offered - typed).argmin()])
        is_rival = rival >= 1 / self.teams and _is_printed(typed, rival, 3 if has_three else 4)
        if is_rival and not abs(mine - typed) < abs(rival - typed) * _is_printed(typed, mine, 6):
            return float(rival)
        if _is_printed(typed, mine, 6):
            return mine
        if self.paces is not None and typed >= self.fastest:
            nearly = self._on_grid(self.action_for(typed, np.float32))
            return float(np.nan_to_num(nearly, nan=typed))
        return typed

    def _leader_at(self, typed: float) -> int:
        """Return the number of the leader whose pace a user typed."""
        pace = self._pace_meant(typed)
        k = round(1 / max(pace, LEAST))
        is_rival = self.left < k <= self.teams and pace == 1 / k
        return k if is_rival else int(_unlisted(max(pace, LEAST)))

    def read_state(self, value: object) -> tuple[int, ...]:
        """Return the state from the leader's pace, or from "none"."""
        if isinstance(value, str):
            words = r"(?:position (\d+) )?(?:with )?(?:a leader at )?(.*)"
            position, value = parts_of("state", value, words, "0.2")
            if position is not None and int(position) != self.position:
                raise InputError(
                    f"state names position {position}, but the setting position is "
                    f"{self.position}. Set position={position} too."
                )
            value = None if value.lower() in ("none", "no leader") else value
        if value is None:
            return self.left, 0, 0
        pace = _read_pace("state (the leader's pace, or none)", value)
        if self.position == 1:
            raise InputError(
                f"state is {value}, but nobody rides before position 1, so there is no leader. "
                "Set a later position, such as position=2, or give none."
            )
        if pace == 0:
            raise InputError(
                f"state is {value}, but a pace is the chance of finishing, and a leader has "
                "finished. Give a pace above 0, or none."
            )
        return self.left, self._leader_at(pace), 0

    def _read_action(self, text: str, legal: Sequence[int]) -> Action | None:
        """Return the action for a pace. One typed as a leader's was printed matches that leader."""
        if self.paces is not None:
            with suppress(InputError):
                pace = None if text.isdecimal() else self._pace_meant(_read_pace("The pace", text))
                return next(iter(np.flatnonzero(self.grid == pace).tolist()), None)
            return None
        pace = self._pace_meant(_read_pace("The pace", text))
        return self.action_for(number("The pace", pace, self.fastest, 1))

    def _state_labels(self, state: Array) -> list[Hashable]:
        return [float(self.pace_of(k)) if k else "none" for k in state[1].tolist()]

    def _printed(self, leader: int) -> str:
        """Return a leader's pace, with enough digits to be read as the same leader."""
        pace = float(self.pace_of(leader))
        texts = (f"{pace:.{digits}g}" for digits in range(4, 18))
        return next((text for text in texts if self._pace_meant(float(text)) == pace), repr(pace))

    def describe(self, state: StateLike) -> str:
        left, leader, i_lead = state
        if left == 0:
            return "the finish, as the winner" if i_lead else "the finish, beaten"
        ahead = f"a leader at pace {self._printed(leader)}" if leader else "no leader"
        return f"position {self.position} with {ahead}"

    def _aside(self, state: StateLike) -> str:
        words = "A pace is the chance of finishing: the smaller, the faster."
        if state[1] > 0:
            words += f" The leader's is taken to be exactly 1/{state[1]}, as an earlier team rides."
        elif state[1] and self.pace_of(state[1]) < self.fastest:
            words += f" On this pace_scale you can ride no faster than {self.fastest:.6g}."
        return words

    def _command(self, action: Action) -> str:
        return f"ride at {self.name_action(action)}"

    def _remark(self, action: Action, state: StateLike) -> str:
        pace, leader = self._pace_ridden(action), state[1]
        matches = leader and 0 <= self.pace_of(leader) - pace < 1e-15
        return "matching the leader" if matches else ""

    def name_action(self, action: Action) -> str:
        return f"pace {self._pace_ridden(action):.6g}"

    def gauges(self, state: StateLike) -> list[Gauge]:
        pace = float(self.pace_of(state[1])) if state[1] else 0
        return [Gauge("teams to ride", state[0], self.teams), Gauge("leader's pace", pace, 1)]

    def quantities(self, state: Array) -> dict[str, Array]:
        return {"the leader's pace (1 if none)": self.pace_of(state[1])}
