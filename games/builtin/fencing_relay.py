"""The fencing relay, point by point."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, is_list, one_of, several, whole
from ...core.typed_input import SCORE, parts_of, read_score
from ..base import Gauge, Layout, Outcome, Policy, StateLike, Traits, VectorGame
from .squad import read_squad

# (our place in the line-up, their fencer); the FIE numbers their three 4, 5 and 6.
FIE = ((3, 3), (1, 2), (2, 1), (1, 3), (3, 1), (2, 2), (1, 1), (2, 3), (3, 2))
BETWEEN_PICKS = r"(?i) ?, ?(?:and )?(?:then )?| and (?:then )?| then "

Coordinate: TypeAlias = int | Array  # of one state, or of a batch


@dataclass(frozen=True)
class FencingRelay(VectorGame):
    """Pick who fences each leg; legs end at running scores, and the last target wins.

    Each of our fencers wins any point with their own probability. A leg ends when either team's
    running score reaches that leg's target, and the next fencer carries on from there. The puzzle
    is from FiveThirtyEight's Riddler.

    - **State:** both scores, and the fencers picked so far in their order.
    - **Action:** a fencer's index, from 0. One already picked is masked, and picking them
      forfeits.
    - **Observation:** both scores over the last target, the lead over 10, a flag for each fencer
      who is free, and a one-hot for each filled place that still has a bout.
    - **Reward:** 1 for a win, and otherwise 0.
    - **End:** when either team reaches the last target.

    Attributes:
        fencers: each fencer's chance of winning a point; or a matrix, with a row for each of ours
            and a column for each of theirs. A mapping gives the fencers names, in its order. There
            may be more fencers than places.
        targets: rising scores, one for each leg. By default they are 15, 30 and 45, or with a
            schedule 5, 10, 15 and so on.
        ordering: `"adaptive"` to pick each fencer on seeing the score, or `"fixed"` to pick the
            whole line-up first.
        schedule: None for each to fence once, `"fie"` for the nine bouts of the FIE team relay, or
            a list of bouts `[our place, their fencer]`, both counted from 1.
    """

    # A state's coordinates are (mine, theirs, picked, *places). `picked` has a bit for each fencer
    # in the line-up. A place holds its fencer's index plus 1, or 0 if open or out of bouts.

    fencers: Any = (0.75, 0.25, 0.5)
    targets: Any = None
    ordering: str = "adaptive"
    schedule: Any = None
    _names: tuple[str, ...] = field(init=False, repr=False)  # so that they tell relays apart

    masked = True
    payoff = "win probability"
    baseline = "second-best-order"
    _traits = Traits(wins_or_loses=True)
    _reads_text = True
    _numbers_actions = False
    _rivals = "a team that never changes its line-up"

    def __post_init__(self) -> None:
        self._set(
            fencers=read_squad(self.fencers),
            ordering=one_of("ordering", self.ordering, ("adaptive", "fixed")),
        )
        self._set(_names=self.fencers.names)
        if isinstance(self.schedule, str):
            self._set(schedule=one_of("schedule", self.schedule, ("fie",)))
        elif self.schedule is not None:
            pairs = several("schedule", self.schedule, "[[1,1],[2,2]]")
            bouts = [several("A bout in schedule", pair, "[1,2]", 2) for pair in pairs]
            self._set(schedule=tuple(tuple(whole("schedule", x, 1) for x in b) for b in bouts))
        elif is_list(self.fencers[0]):
            raise InputError(
                "fencers is a matrix, but nothing says who meets whom. "
                "Set schedule='fie', or list the bouts as [our place, their fencer]."
            )
        self._check_targets()
        self._check_bouts()

    def _check_targets(self) -> None:
        usual = (15, 30, 45) if self.schedule is None else range(5, 5 * len(self.bouts) + 1, 5)
        given = several("targets", usual if self.targets is None else self.targets, "15,30,45")
        self._set(targets=tuple(whole("A value in targets", t, 1) for t in given))
        if any(a >= b for a, b in pairwise(self.targets)):
            raise InputError(
                f"targets is {self.targets}, but they are running scores, so each must rise above "
                "the one before, as in 15,30,45."
            )
        if len(self.targets) != len(self.bouts):
            raise InputError(
                f"targets has {len(self.targets)} values but schedule has {len(self.bouts)} "
                "bouts. Give one target for each bout."
            )

    def _check_bouts(self) -> None:
        ours = len(self.fencers)
        if self.schedule is None and len(self.targets) > ours:
            raise InputError(
                f"targets has {len(self.targets)} legs but fencers lists only {ours}, and each "
                "fences once. Add fencers or remove targets."
            )
        theirs = len(self.fencers[0]) if is_list(self.fencers[0]) else math.inf
        for bout in self.bouts:
            for side, fencer, size in zip(("our", "their"), bout, (ours, theirs), strict=True):
                if fencer > size:
                    raise InputError(
                        f"schedule names {side} fencer {fencer}, but fencers has only {size} on "
                        "that side. Count each side from 1, or add the fencer."
                    )

    @property
    def bouts(self) -> tuple[tuple[int, ...], ...]:
        """The pair (our place, their fencer) for each leg, both counted from 1."""
        if self.schedule is None:
            return tuple((leg + 1, 1) for leg in range(len(self.targets)))
        return FIE if self.schedule == "fie" else self.schedule

    @cached_property
    def places(self) -> tuple[int, ...]:
        """The places of the line-up in the order that they first fence, and so are filled."""
        return tuple(dict.fromkeys(place for place, _ in self.bouts))

    @cached_property
    def pick_of_leg(self) -> Array:
        """The pick that fences each leg: 0 for the coach's first, 1 for the second and so on."""
        return np.array([self.places.index(place) for place, _ in self.bouts])

    @cached_property
    def point_odds(self) -> Array:
        """The chance of winning a point, by fencer and by the leg that they might fence."""
        return np.array(
            [[f[rival - 1] if is_list(f) else f for _, rival in self.bouts] for f in self.fencers]
        )

    @cached_property
    def actions(self) -> tuple[str, ...]:
        return self.fencers.titles

    def settings(self) -> dict[str, Any]:
        found = super().settings()
        named = dict(zip(self._names, found["fencers"], strict=False))
        return found | {"fencers": named or found["fencers"]}

    def leg_at(self, mine: Coordinate, theirs: Coordinate) -> Array:
        """Return the leg, from 0, that is fenced at these scores."""
        return np.searchsorted(self.targets[:-1], np.maximum(mine, theirs), side="right")

    def _tidy(
        self, mine: Coordinate, theirs: Coordinate, picked: Coordinate, places: StateLike
    ) -> StateLike:
        """Return the state without what can no longer matter, so that equal positions are one."""
        leg = self.leg_at(mine, theirs)
        last = [np.flatnonzero(self.pick_of_leg == k)[-1] for k in range(len(self.places))]
        return (mine, theirs, picked, *(x * (leg <= last[k]) for k, x in enumerate(places)))

    def openings(self) -> Iterator[Outcome]:
        yield Outcome(1.0, (0,) * (3 + len(self.places)))

    def deciding(self, state: Array) -> Array:
        picks = np.bitwise_count(state[2])
        if self.ordering == "fixed":
            return picks < len(self.places)
        return picks <= self.pick_of_leg[self.leg_at(state[0], state[1])]

    def legal(self, state: Array) -> Array:
        return (state[2][:, None] >> np.arange(len(self.fencers))) & 1 == 0

    def outcomes(self, state: Array, action: int) -> Iterator[Outcome]:
        mine, theirs, picked, *places = state
        picks = np.bitwise_count(picked)
        filled = (np.where(picks == k, action + 1, x) for k, x in enumerate(places))
        yield Outcome(1.0, (mine, theirs, picked | 1 << action, *filled))

    def fencer_of(self, state: Array, leg: Array) -> Array:
        """Return who fences each state's leg."""
        return state[3 + self.pick_of_leg[leg], np.arange(len(leg))] - 1

    def chance(self, state: Array) -> Iterator[Outcome]:
        mine, theirs, picked, *places = state
        leg = self.leg_at(mine, theirs)
        p, last = self.point_odds[self.fencer_of(state, leg), leg], self.targets[-1]
        won, lost = mine + 1 == last, theirs + 1 == last
        yield Outcome(p, self._tidy(mine + 1, theirs, picked, places), reward=won, ends=won)
        yield Outcome(1 - p, self._tidy(mine, theirs + 1, picked, places), ends=lost)

    def size(self) -> tuple[int, int, str]:
        n, states = len(self.fencers), 0
        for leg, (before, target) in enumerate(pairwise((0, *self.targets))):
            fixed = self.ordering == "fixed"
            picks = len(self.places) if fixed else int(self.pick_of_leg[: leg + 1].max()) + 1
            kept = len({k for k in self.pick_of_leg[leg:] if k < picks})
            states += math.comb(n, picks) * math.perm(picks, kept) * (target**2 - before**2)
        advice = f"the number of fencers (now {n}) or the last of targets (now {self.targets[-1]})"
        return states, 2 * states, advice

    @property
    def space(self) -> tuple[Array, Array]:
        width = 3 + len(self.fencers) * (1 + len(self.places))
        return np.full(width, -4, np.float32), np.full(width, 4, np.float32)

    def observe(self, state: Array) -> Array:
        mine, theirs, _, *places = state
        last, fencer = self.targets[-1], np.arange(1, len(self.fencers) + 1)
        head = np.stack([mine / last, theirs / last, np.clip((mine - theirs) / 10, -4, 4)], axis=1)
        parts = [head, self.legal(state), *(x[:, None] == fencer for x in places)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def in_order(self, order: Sequence[int]) -> Policy:
        """Return the policy that picks the first free fencer of `order`, or failing that any."""
        ranked = np.array([*order, *(i for i in range(len(self.fencers)) if i not in order)])
        return lambda state: ranked[self.legal(state)[:, ranked].argmax(axis=1)]

    def policies(self) -> dict[str, Policy]:
        strongest = np.argsort(-self.point_odds.mean(axis=1), kind="stable")[: len(self.places)]
        return {
            "weakest-first": self.in_order(strongest[::-1].tolist()),
            "strongest-first": self.in_order(strongest.tolist()),
            "as-listed": self.in_order([]),
        }

    def read_state(self, value: object) -> tuple[int, ...]:
        """Return the state from the score, and then the fencers picked so far in their order."""
        if isinstance(value, str):
            pattern = rf"{SCORE}(?:(?: ?, ?| )(?:with )?(.+?)(?: picked)?)?"
            *score, picks = parts_of("state", value, pattern, self._example)
            is_empty = picks is None or picks.lower() == "nobody"
            value = (*read_score(*score), *([] if is_empty else re.split(BETWEEN_PICKS, picks)))
        given = several("state", value, self._example)
        scores = several("state", given[:2], self._example, 2)
        mine, theirs = (whole("A score in state", x, 0) for x in scores)
        if max(mine, theirs) >= self.targets[-1]:
            raise InputError(f"state is {given}, but at {mine}-{theirs} the relay is already over.")
        order, places = self.fencers.line_up(given[2:]), len(self.places)
        if len(order) > places:
            raise InputError(
                f"state lists {len(order)} fencers, but the line-up has {places} places. List "
                "only those who have been picked."
            )
        leg = int(self.leg_at(mine, theirs))
        have_fenced = int(self.pick_of_leg[:leg].max(initial=-1)) + 1
        if len(order) < have_fenced:
            picked = self.line_up(range(self.pick_of_leg[: leg + 1].max() + 1))
            raise InputError(
                f"{mine}-{theirs} is in leg {leg + 1}, but state does not say who has fenced the "
                "legs before it. List them in their order, and then "
                f"whoever is fencing, as in '{mine}-{theirs} with {picked} picked'."
            )
        filled = [i + 1 for i in order] + [0] * (places - len(order))
        return tuple(map(int, self._tidy(mine, theirs, sum(1 << i for i in order), filled)))

    @property
    def _example(self) -> str:
        score = f"0-{self.targets[0] if len(self.targets) > 1 else 0}"
        return f"'{score} with {self.line_up([0])} picked' (the score, then who has been picked)"

    def _read_action(self, text: str, legal: Sequence[int]) -> int | None:
        """Return the fencer, or None to leave the start of a name, or a mistake, to the menu."""
        with suppress(InputError):
            return self.fencers.find(text, set(range(len(self.fencers))) - set(legal))
        return None

    def line_up(self, order: Iterable[int]) -> str:
        """Return these fencers in words: by name, or else by chance."""
        labels = self.fencers.labels
        return ", ".join(labels[i] for i in order)

    def picks_in(self, state: StateLike) -> list[int]:
        """Return who was picked, in order. Those with no bout left come in the order listed."""
        places = [int(x) - 1 for x in state[3:]][: int(state[2]).bit_count()]
        done = (i for i in range(len(self.fencers)) if state[2] >> i & 1 and i not in places)
        return [i if i >= 0 else next(done) for i in places]

    def picked(self, state: StateLike) -> str:
        """Return the picks in words, joined by "and" where the state has forgotten their order."""
        picks, labels = self.picks_in(state), self.fencers.labels
        done = next((k for k in range(len(picks)) if state[3 + k]), len(picks))
        if done < 2:
            return self.line_up(picks) or "nobody"
        first = f"{self.line_up(picks[: done - 1])} and {labels[picks[done - 1]]}"
        return first + f", then {self.line_up(picks[done:])}" * (done < len(picks))

    def _aside(self, state: StateLike) -> str:
        leg, picks = int(self.leg_at(state[0], state[1])), self.picks_in(state)
        is_under_way = max(state[:2]) > (0, *self.targets)[leg] or state[0] == state[1] > 0
        if self.pick_of_leg[leg] < len(picks) and (is_under_way or self.ordering == "adaptive"):
            return f"Leg {leg + 1} is being fenced by {self.actions[picks[self.pick_of_leg[leg]]]}."
        return f"Whoever is picked now fences the rest of leg {leg + 1}." * is_under_way

    def _state_labels(self, state: Array) -> list[Hashable]:
        return [(*each[:2], *self.picks_in(each)) for each in state.T.tolist()]

    def describe(self, state: StateLike) -> str:
        return f"{state[0]}-{state[1]} with {self.picked(state)} picked"

    def gauges(self, state: StateLike) -> list[Gauge]:
        return [Gauge("us", state[0], self.targets[-1]), Gauge("them", state[1], self.targets[-1])]

    def quantities(self, state: Array) -> dict[str, Array]:
        legal = self.legal(state)
        free = {f"{who} is free": legal[:, i] for i, who in enumerate(self.actions)}
        return {"picks made": np.bitwise_count(state[2]), "our lead": state[0] - state[1], **free}

    def layout(self, state: Array) -> Layout:
        keys = np.vstack([np.bitwise_count(state[2]), state[2:]])
        _, first, row = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        names = tuple(self.picked(state[:, i].tolist()) for i in first)
        return Layout(state[0] - state[1], "our lead", row, "already picked", y_names=names)
