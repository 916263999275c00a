"""What races between two scores share, whether the dice have faces or densities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, flag, one_of, several
from ...core.typed_input import SCORE, parts_of, read_score
from ..base import Always, BaseGame, Gauge, Layout, Policy, Traits

NEAR = 20  # distances to the target up to this many get a feature each


def nearness(distance: Array, levels: int = NEAR) -> Array:
    """A one-hot of min(distance, levels); a fraction is shared between its two neighbours."""
    capped = np.minimum(distance, levels).astype(np.float32)[:, None]
    return np.maximum(0, 1 - np.abs(capped - np.arange(1, levels + 1, dtype=np.float32)))


def race_features(my_need: Array, their_need: Array, span: float) -> Array:
    """An encoding that networks learn well from, given each player's distance to the target."""
    lead = their_need - my_need
    head = [
        2 * my_need / span - 1,
        2 * their_need / span - 1,
        np.clip(lead / 10, -4, 4),
        np.clip(lead / np.sqrt(np.maximum(my_need + their_need, 1)), -4, 4),
    ]
    parts = [np.stack(head, axis=1), nearness(my_need), nearness(their_need)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def feature_bounds() -> tuple[Array, Array]:
    low = np.array([-1, -1, -4, -4] + [0] * 2 * NEAR, dtype=np.float32)
    return low, np.array([1, 1, 4, 4] + [1] * 2 * NEAR, dtype=np.float32)


class Race(BaseGame):
    """Two players add rolls to their scores; a state is (mine, theirs)."""

    players = 2
    total = 1.0
    payoff = "win probability"
    opponent = "standard"
    _traits = Traits(wins_or_loses=True, guests=("standard",))
    _reads_text = True

    target: Any
    turns: str
    first: bool
    start: tuple[Any, ...]

    @property
    def _start_state(self) -> tuple[Any, ...]:
        return self.start

    @property
    def _moves_first(self) -> bool | None:
        return None if self.turns == "coin" else self.first

    def _check_turns(self) -> None:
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

    def _two_scores(self, name: str, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            return read_score(*parts_of(name, value, SCORE, "88-95: my score, then theirs"))
        return several(name, value, "88-95 or 88,95", 2)

    def _check_unfinished(self, name: str, scores: tuple[Any, ...], floor: int) -> tuple[Any, ...]:
        if max(scores) >= self.target:
            raise InputError(
                f"{name} is {scores}, but that game is already over: the target is {self.target}. "
                "Give two scores below the target."
            )
        if min(scores) < floor:
            raise InputError(f"{name} is {scores}, but no score can be below {floor}. Raise it.")
        return scores

    def swap(self, state: Array) -> Array:
        return state[::-1]

    def policies(self) -> dict[str, Policy]:
        named: dict[str, Policy] = {name: Always(i) for i, name in enumerate(self.actions)}
        if {"risky", "standard", "safe"} <= set(named):
            risky, standard, safe = map(self.actions.index, ("risky", "standard", "safe"))
            named["rule-of-thumb"] = lambda s: np.select(
                [s[0] < s[1], s[0] > s[1]], [risky, safe], standard
            )
        return named

    def practice(self, state: Array) -> Array:
        """Mostly close games."""
        return np.exp(-(((state[0] - state[1]) / 6) ** 2) / 2) + 0.003

    def describe(self, state: Sequence[Any]) -> str:
        mine, theirs = (f"{round(float(score), 2):g}" for score in state)
        return f"{mine}-{theirs}" if min(state) >= 0 else f"{mine} to {theirs}"

    def verb(self, action: Any) -> str:
        return f"rolls {self.name_action(action)}"

    def _order(self, action: Any) -> str:
        return f"roll {self.name_action(action)}"

    def gauges(self, state: Sequence[Any]) -> list[Gauge]:
        return [Gauge("me", state[0], self.target), Gauge("them", state[1], self.target)]

    def quantities(self, state: Array) -> dict[str, Array]:
        mine, theirs = state
        return {"my score": mine, "their score": theirs, "my lead": mine - theirs}

    def layout(self, state: Array) -> Layout:
        return Layout(state[0], "my score", state[1], "their score")
