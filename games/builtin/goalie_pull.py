"""When to pull the goalie, after Asness and Brown's model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, number, probability, several, whole
from ...core.typed_input import parts_of
from ..base import Action, Always, Gauge, Layout, Outcome, Policy, StateLike, VectorGame
from .race import nearness

KEEP, PULL = 0, 1
TICKS_A_MINUTE = 6
CLOSE = 5  # leads up to this size get a feature each


def clock(ticks: int) -> str:
    """Return a number of ticks as minutes and seconds, such as "6:00"."""
    return f"{ticks // TICKS_A_MINUTE}:{ticks % TICKS_A_MINUTE}0"


def _read_words(text: str) -> tuple[int, int]:
    """Return the ticks left and the lead, from what `describe` prints."""
    left = r"(?:(\d+):([0-5]\d)(?: left)?(?: ?, ?| )|(\d+) ?, ?)"
    lead = r"(?:level|tied|([-+]?\d+)|(\d+) (up|down))"
    parts = parts_of("state", text, left + lead, "6:00 left, 1 down (or 2 up, or level)")
    minutes, seconds, ticks, signed, goals, side = parts
    if seconds and int(seconds) % 10:
        raise InputError(
            f"state is {text!r}, but the clock moves in ticks of ten seconds. Give a time such as "
            f"{minutes}:{seconds[0]}0."
        )
    ticks = ticks or TICKS_A_MINUTE * int(minutes) + int(seconds) // 10
    return int(ticks), int(signed or goals or 0) * (-1 if str(side).lower() == "down" else 1)


@dataclass(frozen=True)
class GoaliePull(VectorGame):
    """Every ten seconds, keep the goalie or pull them for an attacker.

    At most one goal falls in each tick of ten seconds, and the other side never pulls. The model
    is Asness and Brown's ("Pulling the Goalie", 2018).

    - **State:** the ticks left, and my lead.
    - **Action:** 0 keeps the goalie and 1 pulls them, for one tick.
    - **Observation:** 15 floats: the time left, plain and on a log scale; the lead, plain and
      clipped to 5; and a one-hot of the clipped lead.
    - **Reward:** the standings `points`, on the last tick.
    - **End:** when no tick is left.

    Attributes:
        ticks: the ticks left at the start.
        lead: my goals minus theirs at the start.
        even: with the goalie in, each side's chance of scoring in a tick.
        scoring: with the goalie out, my chance of scoring in a tick.
        conceding: with the goalie out, theirs.
        points: the rewards for a lead, a tie and a deficit at the end.
    """

    ticks: int = 360
    lead: int = 0
    even: float = 0.0065
    scoring: float = 0.0197
    conceding: float = 0.0430
    points: tuple[float, ...] = (2, 1.5, 0)

    actions = ("keep", "pull")
    payoff = "points total"
    baseline = "never-pull"
    _reads_text = True
    _rivals = "an opponent who never pulls their goalie"

    def __post_init__(self) -> None:
        ticks, lead = self.read_state((self.ticks, self.lead))
        self._set(
            ticks=ticks,
            lead=lead,
            points=tuple(number("points", x) for x in several("points", self.points, "2,1.5,0", 3)),
            **{k: probability(k, getattr(self, k)) for k in ("even", "scoring", "conceding")},
        )
        for rates, chance in (
            ("even for both sides", 2 * self.even),
            ("scoring and conceding", self.scoring + self.conceding),
        ):
            if chance > 1:
                raise InputError(
                    f"The rates {rates} sum to {chance:g}, past 1, but at most one goal falls in "
                    "a tick. Lower them."
                )

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, (self.ticks, self.lead))

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        left, lead = state
        up, down = (self.scoring, self.conceding) if action == PULL else (self.even, self.even)
        for change, prob in ((1, up), (-1, down), (0, 1 - (up + down))):
            points = np.array(self.points)[1 - np.sign(lead + change)]
            yield Outcome(prob, (left - 1, lead + change), (left == 1) * points, ends=left == 1)

    @property
    def _widest(self) -> int:
        """The greatest lead or deficit in any state."""
        return self.ticks + max(abs(self.lead), CLOSE)

    def seeds(self) -> Array:
        """Return every close score at every time, and all that can follow one."""
        left, lead = np.indices((self.ticks, 2 * (self.ticks + CLOSE) + 1)).reshape(2, -1)
        left, lead = left + 1, lead - self.ticks - CLOSE
        return np.stack([left, lead])[:, np.abs(lead) <= self.ticks + CLOSE - left]

    def size(self) -> tuple[int, int, str]:
        states = self.ticks * (self.ticks + 2 * CLOSE) * (1 if abs(self.lead) <= CLOSE else 2)
        return states, 6 * states, f"ticks (now {self.ticks})"

    @property
    def space(self) -> tuple[Array, Array]:
        return np.full(2 * CLOSE + 5, -1, np.float32), np.ones(2 * CLOSE + 5, np.float32)

    def observe(self, state: Array) -> Array:
        left, lead = state
        near = np.clip(lead, -CLOSE, CLOSE)
        head = [
            2 * left / self.ticks - 1,
            2 * np.log1p(left) / np.log1p(self.ticks) - 1,
            lead / self._widest,
            near / CLOSE,
        ]
        parts = [np.stack(head, axis=1), nearness(near + CLOSE + 1, 2 * CLOSE + 1)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def policies(self) -> dict[str, Policy]:
        return {
            "never-pull": Always(KEEP),
            "always-pull": Always(PULL),
            "last-minute": lambda s: np.where((s[0] <= TICKS_A_MINUTE) & (s[1] < 0), PULL, KEEP),
        }

    def practice(self, state: Array) -> Array:
        return 1.0 * (np.abs(state[1]) < CLOSE)

    def read_state(self, value: object) -> tuple[int, ...]:
        value = _read_words(value) if isinstance(value, str) else value
        ticks, lead = several("state", value, "36,-1 (ticks left, lead)", 2)
        if whole("ticks", ticks) < 1:
            raise InputError(f"ticks is {ticks}, so the game is already over. Give at least 1.")
        return int(ticks), whole("lead", lead, -(10**6), 10**6)

    def describe(self, state: StateLike) -> str:
        left, lead = state
        score = "level" if lead == 0 else f"{abs(lead)} {'up' if lead > 0 else 'down'}"
        return f"{clock(left)} left, {score}"

    def _command(self, action: Action) -> str:
        return f"{self.name_action(action)} the goalie"

    def gauges(self, state: StateLike) -> list[Gauge]:
        left, lead = state
        return [
            Gauge("ticks left", left, self.ticks),
            Gauge("lead", max(lead, 0), CLOSE),
            Gauge("deficit", max(-lead, 0), CLOSE),
        ]

    def quantities(self, state: Array) -> dict[str, Array]:
        return {"ticks left": state[0], "my lead": state[1]}

    def layout(self, state: Array) -> Layout:
        left, lead = state
        near, note = np.clip(lead, -CLOSE, CLOSE), f"wider leads count towards ±{CLOSE}"
        return Layout(left / TICKS_A_MINUTE, "minutes left", near, "my lead", near == lead, note)
