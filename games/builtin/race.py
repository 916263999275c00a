"""What races between two scores share, whether the dice have faces or densities."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, flag, number, one_of, several
from ...core.typed_input import SCORE, parts_of, read_score
from ..base import Action, Gauge, Policy, State, StateLike, Traits
from .dice import DiceGame

NEAR = 20  # distances to the target up to this many get a feature each


def nearness(distance: Array, levels: int = NEAR) -> Array:
    """Return a one-hot of min(distance, levels). A fraction is shared between its neighbours."""
    capped = np.minimum(distance, levels).astype(np.float32)[:, None]
    return np.maximum(0, 1 - np.abs(capped - np.arange(1, levels + 1, dtype=np.float32)))


class Race(DiceGame):
    """A game in which two players add rolls to their scores. A state is (mine, theirs)."""

    opponent = "standard"
    floor = 0
    _traits = Traits(wins_or_loses=True, guests=("standard",))
    _reads_text = True
    _checked_score = staticmethod(number)

    target: Any  # whole or real, as the scores are
    turns: str
    first: bool
    start: State

    def _check_opening(self) -> None:
        """Check `turns`, `first` and `start`, once the target and the dice are checked."""
        self._set(
            turns=one_of("turn order", self.turns, ("alternate", "coin")),
            first=flag("first", self.first),
            baseline="standard" if "standard" in self.actions else self.actions[0],
        )
        if self.turns == "coin" and not self.first:
            raise InputError(
                "first is false, but with turns='coin' a coin picks who rolls first. "
                "Leave first out, or use turns='alternate'."
            )
        start = self.read_state(self.start, "start")
        self._set(start=start, _start_state=start)

    @property
    def span(self) -> Any:
        """The width of the range of scores while the game lasts."""
        return self.target - self.floor

    @property
    def _moves_first(self) -> bool | None:
        return None if self.turns == "coin" else self.first

    @property
    def space(self) -> int | tuple[Array, Array]:
        low = np.array([-1, -1, -4, -4] + [0] * 2 * NEAR, dtype=np.float32)
        return low, np.array([1, 1, 4, 4] + [1] * 2 * NEAR, dtype=np.float32)

    def observe(self, state: Array) -> Array:
        """Return features of each player's distance to the target, which networks learn from."""
        my_need, their_need = self.target - state[0], self.target - state[1]
        lead = their_need - my_need
        head = [
            2 * my_need / self.span - 1,
            2 * their_need / self.span - 1,
            np.clip(lead / 10, -4, 4),
            np.clip(lead / np.sqrt(np.maximum(my_need + their_need, 1)), -4, 4),
        ]
        parts = [np.stack(head, axis=1), nearness(my_need), nearness(their_need)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def swap(self, state: Array) -> Array:
        return state[::-1]

    def policies(self) -> dict[str, Policy]:
        named = super().policies()
        if {"risky", "standard", "safe"} <= set(named):
            risky, standard, safe = map(self.actions.index, ("risky", "standard", "safe"))
            named["rule-of-thumb"] = lambda s: np.select(
                [s[0] < s[1], s[0] > s[1]], [risky, safe], standard
            )
        return named

    def practice(self, state: Array) -> Array:
        """Favour close games."""
        return np.exp(-(((state[0] - state[1]) / 6) ** 2) / 2) + 0.003

    def read_state(self, value: object, name: str = "state") -> State:
        """Return the scores from a pair or from text such as "88-95". `name` is for errors."""
        if isinstance(value, str):
            value = read_score(*parts_of(name, value, SCORE, "88-95: my score, then theirs"))
        given = several(name, value, "88-95 or 88,95", 2)
        scores = tuple(self._checked_score(f"A score in {name}", x) for x in given)
        if max(scores) >= self.target:
            raise InputError(
                f"{name} is {scores}, but that game is already over: the target is {self.target}. "
                "Give two scores below the target."
            )
        if min(scores) < self.floor:
            raise InputError(
                f"{name} is {scores}, but no score can be below {self.floor}. Raise it."
            )
        return scores

    def describe(self, state: StateLike) -> str:
        mine, theirs = (f"{round(float(score), 2):g}" for score in state)
        return f"{mine}-{theirs}" if min(state) >= 0 else f"{mine} to {theirs}"

    def _command(self, action: Action) -> str:
        return f"roll {self.name_action(action)}"

    def gauges(self, state: StateLike) -> list[Gauge]:
        return [Gauge("me", state[0], self.target), Gauge("them", state[1], self.target)]

    def quantities(self, state: Array) -> dict[str, Array]:
        mine, theirs = state
        return {"my score": mine, "their score": theirs, "my lead": mine - theirs}
