"""The cycling time trial."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, number, one_of, whole
from ..base import Gauge, Layout, Outcome, Policy, VectorGame


@dataclass(frozen=True)
class TimeTrial(VectorGame):
    """Pick a pace q, your chance of finishing; the fastest finisher (smallest q) wins.

    A state is (teams still to ride, leader, whether I lead). Leader 0 is nobody; k up to `teams`
    rode at pace 1/k; higher numbers stand for my own `paces`. Only with `paces` is this a table.
    """

    teams: int = 20
    position: int = 1
    rivals: str = "optimal"
    pace_scale: str = "linear"
    paces: int | None = None

    payoff = "win probability"
    baseline = "untrained"
    _wins_or_loses = True

    def __post_init__(self) -> None:
        self._set(
            teams=whole("teams", self.teams, 1, 100_000),
            position=whole("position", self.position, 1),
            rivals=one_of("kind of rivals", self.rivals, ("optimal", "match")),
            pace_scale=one_of("pace_scale", self.pace_scale, ("linear", "log")),
            paces=None if self.paces is None else whole("paces", self.paces, 2, 100_000),
        )
        if self.position > self.teams:
            raise InputError(
                f"position is {self.position}, past the field of {self.teams} teams. "
                f"Give a position from 1 to {self.teams}, or raise teams."
            )

    @property
    def left(self) -> int:
        """Teams still to ride when it is my turn, mine included."""
        return self.teams - self.position + 1

    @property
    def _tuning_case(self) -> str:
        return "behind" if self.position > 1 else ""

    def pace(self, action: Any) -> Array:
        """The pace of an action from -1 to 1."""
        a = np.asarray(action, dtype=np.float64)
        return (a + 1) / 2 if self.pace_scale == "linear" else (10.0 * self.teams) ** ((a - 1) / 2)

    def action_for(self, pace: Any, dtype: type = np.float64) -> Array:
        """The action of a pace, rounded so that it is never slower."""
        q = np.maximum(np.asarray(pace, dtype=np.float64), self.pace(-1.0))
        exact = (
            2 * q - 1
            if self.pace_scale == "linear"
            else 1 + 2 * np.log(q) / np.log(10.0 * self.teams)
        )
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
        """By leader; with nobody leading, any pace up to 1 takes the lead."""
        return np.concatenate([[1.0], 1 / np.arange(1, self.teams + 1), self.grid])

    def rival_pace(self, left: Any, leader: Array, anyone_leads: Any) -> Array:
        """The pace of a rival with `left` teams to ride, behind a leader at pace `leader`."""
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
        return self.action_for(self.leader_pace, np.float32)

    def observe(self, state: Array) -> Array:
        return np.stack([self._leader_action[state[1]], state[1] > 0], axis=1, dtype=np.float32)

    def _at_most(self, pace: Array) -> Array:
        if self.paces is None:
            return self.action_for(pace)[:, None]
        return np.maximum(np.searchsorted(self.grid, pace, side="right") - 1, 0)

    def policies(self) -> dict[str, Policy]:
        return {
            "match": lambda s: self._at_most(np.where(s[1], self.leader_pace[s[1]], 1 / self.left)),
            "even-odds": lambda s: self._at_most(np.full(s.shape[1], 0.5)),
        }

    def read_state(self, value: Any) -> tuple[int, ...]:
        """From the leader's pace, or "none"."""
        if value is None or value == "none":
            return self.left, 0, 0
        q = number("state (the leader's pace, or none)", value, 0, 1)
        k = round(1 / q) if q > 1e-9 else 0
        if not (self.left < k <= self.teams and abs(q * k - 1) < 5e-3):
            paces = f"none, or 1/k for k from {self.left + 1} to {self.teams}"
            raise InputError(
                f"state is {value}, but no leader before position {self.position} rides at that "
                f"pace. Give {paces if self.position > 1 else 'none, or a later position'}."
            )
        return self.left, k, 0

    def _state_labels(self, state: Array) -> list[Any]:
        return [float(self.leader_pace[k]) if k else "none" for k in state[1].tolist()]

    def describe(self, state: Sequence[Any]) -> str:
        left, leader, i_lead = state
        if left == 0:
            return "the finish, as the winner" if i_lead else "the finish, beaten"
        ahead = f"a leader at pace {self.leader_pace[leader]:.4g}" if leader else "no leader"
        return f"position {self.position} with {ahead}"

    def name_action(self, action: Any) -> str:
        if self.paces is None:
            return f"pace {self.pace(action).item():.6g}"
        return self.actions[int(action)]

    def verb(self, action: Any) -> str:
        return f"rides at {self.name_action(action)}"

    def gauges(self, state: Sequence[Any]) -> list[Gauge]:
        pace = self.leader_pace[state[1]] if state[1] else 0
        return [Gauge("teams to ride", state[0], self.teams), Gauge("leader's pace", pace, 1)]

    def quantities(self, state: Array) -> dict[str, Array]:
        return {"the leader's pace (1 if none)": self.leader_pace[state[1]]}

    def layout(self, state: Array) -> Layout:
        return Layout(self.leader_pace[state[1]], "the leader's pace (1 if none)")
