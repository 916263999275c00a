"""Pig, the jeopardy dice game."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, flag, several, whole
from ...core.typed_input import NUMBER, SCORE, parts_of, read_number, read_score
from ..base import Action, Gauge, Layout, Outcome, Policy, StateLike, Traits, VectorGame

ROLL, HOLD = 0, 1


@dataclass(frozen=True)
class Pig(VectorGame):
    """Roll to grow a turn total, hold to bank it; a 1 wipes it. The first to `target` wins.

    On my turn I roll one die as often as I like. Faces 2 to 6 add to the turn total. A 1 wipes it
    and ends the turn, and holding adds it to my score and ends the turn. The setting `opponent` is
    by default `"hold-at-20"`.

    - **State:** my score, their score and the turn total.
    - **Action:** 0 rolls and 1 holds. Holding a turn total of 0 is masked.
    - **Observation:** eight floats: both scores, the turn total, what I still need, my lead with
      the turn total, each player's nearness to the target, and whether the turn total is 0.
    - **Reward:** 1 for a win, and otherwise 0.
    - **End:** as soon as the mover's score and turn total reach the target.

    Attributes:
        target: the score that wins.
        first: whether I move first.
        start: my score, their score and the mover's turn total.
    """

    target: int = 100
    first: bool = True
    start: tuple[int, ...] = (0, 0, 0)

    actions = ("roll", "hold")
    players = 2
    total = 1.0
    masked = True
    payoff = "win probability"
    opponent = "hold-at-20"
    baseline = "hold-at-20"
    _traits = Traits(wins_or_loses=True)
    _reads_text = True

    def __post_init__(self) -> None:
        self._set(target=whole("target", self.target, 1), first=flag("first", self.first))
        start = self.read_state(self.start, "start")
        self._set(start=start, _start_state=start)
        if not self.first and self.start[1] + self.start[2] >= self.target:
            raise InputError(f"start is {self.start}, but the opponent has then already won.")

    def openings(self) -> Iterator[Outcome]:
        mine, theirs, pot = self.start
        yield Outcome(1.0, self.start if self.first else (theirs, mine, pot), passes=not self.first)

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        mine, theirs, pot = state
        if action == HOLD:
            yield Outcome(1.0, (theirs, mine + pot, 0), passes=True)
            return
        yield Outcome(1 / 6, (theirs, mine, 0), passes=True)
        for face in range(2, 7):
            wins = mine + pot + face >= self.target
            after = (np.where(wins, self.target, mine), theirs, np.where(wins, 0, pot + face))
            yield Outcome(1 / 6, after, reward=wins, ends=wins)

    def legal(self, state: Array) -> Array:
        """Mask holding nothing, since two players who did so would never finish."""
        return np.stack([np.ones(state.shape[1], dtype=bool), state[2] > 0], axis=1)

    def swap(self, state: Array) -> Array:
        return state[[1, 0, 2]]

    def seeds(self) -> Array:
        scores = np.arange(self.target)
        unfinished = scores[:, None, None] + scores < self.target
        return np.stack(np.nonzero(np.broadcast_to(unfinished, (self.target,) * 3)))

    def size(self) -> tuple[int, int, str]:
        states = self.target**2 * (self.target + 1) // 2
        return states, 7 * states, f"target (now {self.target})"

    @property
    def space(self) -> tuple[Array, Array]:
        return np.full(8, -4, np.float32), np.full(8, 4, np.float32)

    def observe(self, state: Array) -> Array:
        mine, theirs, pot = state
        my_need, their_need = self.target - mine - pot, self.target - theirs
        columns = [
            2 * mine / self.target - 1,
            2 * theirs / self.target - 1,
            np.minimum(pot / 10 - 2, 4),
            2 * my_need / self.target - 1,
            np.clip((their_need - my_need) / 25, -4, 4),
            np.exp(-np.maximum(my_need, 0) / 15),
            np.exp(-their_need / 15),
            pot == 0,
        ]
        return np.stack(columns, axis=1, dtype=np.float32)

    def policies(self) -> dict[str, Policy]:
        return {"hold-at-20": lambda state: np.where(state[2] >= 20, HOLD, ROLL)}

    def practice(self, state: Array) -> Array:
        return np.where(state[2] <= 40, 1.0, 0.1)

    def read_state(self, value: object, name: str = "state") -> tuple[int, ...]:
        """Return the state from its numbers, or from its words. `name` is for errors."""
        if isinstance(value, str):
            pattern = rf"{SCORE}(?:(?: ?, ?| )(?:with )?(?:a turn total of )?({NUMBER}))?"
            *score, total = parts_of(name, value, pattern, "40-55 with a turn total of 12")
            value = (*read_score(*score), read_number(total or "0"))
        given = several(name, value, "40,55,12")
        given = several(name, (*given, 0) if len(given) == 2 else given, "40,55,12", 3)
        mine, theirs, pot = (whole(f"A number in {name}", x, 0) for x in given)
        if max(mine + pot, theirs) >= self.target:
            raise InputError(
                f"{name} is {(mine, theirs, pot)}, but that game is already over: the target is "
                f"{self.target}. Give my score, their score and a turn total that fall short of it."
            )
        return mine, theirs, pot

    def describe(self, state: StateLike) -> str:
        return "{}-{} with a turn total of {}".format(*state)

    def _command(self, action: Action) -> str:
        return self.name_action(action)

    def gauges(self, state: StateLike) -> list[Gauge]:
        labels = ("me", "them", "turn total")
        return [Gauge(label, x, self.target) for label, x in zip(labels, state, strict=True)]

    def quantities(self, state: Array) -> dict[str, Array]:
        mine, theirs, pot = state
        return {
            "the turn total": pot,
            "my score": mine,
            "their score": theirs,
            "my lead": mine - theirs,
            "my score with the turn total": mine + pot,
        }

    def layout(self, state: Array) -> Layout:
        cut = 3 * self.target // 10
        note = f"actions where their score is {cut}"
        return Layout(state[0], "my score", state[2], "turn total", state[1] == cut, note)
