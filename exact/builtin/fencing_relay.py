"""The fencing relay by whole legs, with no table.

From a score (a, b), a leg to T with point probability p ends at (T, b + k) with the negative
binomial probability C(T - a - 1 + k, k) · p^(T - a) · (1 - p)^k, and at (a + k, T) likewise.
So a leg is a matrix from the scores that can end one leg to those that can end the next.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, several, whole
from ...core.limits import reserve
from ...games.base import Policy
from ...games.builtin.fencing_relay import FencingRelay
from ..game_problem import GameProblem

MOST_ORDERS = 50_000


class RelayOrder(NamedTuple):
    """How one fixed line-up fares."""

    order: tuple[int, ...]  # indices into `fencers`, in the order that they first fence
    value: float
    leg_wins: tuple[float, ...]  # the chance of being first to each target
    points: tuple[float, ...]  # the expected number of points fenced in each leg


def _ends(target: int) -> tuple[Array, Array]:
    """The scores at which a leg to `target` can end: ours first, then theirs."""
    if target == 0:
        return np.zeros(1, np.int64), np.zeros(1, np.int64)
    full, short = np.full(target, target), np.arange(target)
    return np.concatenate([full, short]), np.concatenate([short, full])


def _leg(before: int, target: int, p: float) -> Array:
    from scipy.special import gammaln, xlogy

    (a, b), (x, y) = (s[:, None] for s in _ends(before)), _ends(target)
    ours, theirs = x - a, y - b
    possible = (ours >= 0) & (theirs >= 0)
    ours, theirs = ours.clip(0), theirs.clip(0)
    last, other = np.where(x == target, ours, theirs), np.where(x == target, theirs, ours)
    ways = gammaln(last + other) - gammaln(last) - gammaln(other + 1)
    odds = np.exp(ways + xlogy(ours, p) + xlogy(theirs, 1 - p)) * possible
    return odds / odds.sum(axis=1, keepdims=True)


class _Legs:
    def __init__(self, game: FencingRelay) -> None:
        self.game, self.targets = game, (0, *game.targets)
        size = sum(32 * target**2 for target in game.targets) * (len(game.fencers) + 8)
        reserve(size, f"the last of targets (now {game.targets[-1]})")
        self.matrix = cache(self._matrix)

    def _matrix(self, leg: int, fencer: int) -> Array:
        return _leg(self.targets[leg], self.targets[leg + 1], self.game.point_odds[fencer, leg])

    def fence(self, order: Sequence[int]) -> RelayOrder:
        scores, wins, totals = np.ones(1), [], [0.0]
        for leg, target in enumerate(self.game.targets):
            scores = scores @ self.matrix(leg, order[self.game.pick_of_leg[leg]])
            wins.append(float(scores[:target].sum()))
            totals.append(float(scores @ sum(_ends(target))))
        return RelayOrder(tuple(order), wins[-1], tuple(wins), tuple(np.diff(totals).tolist()))


def relay_order(order: Sequence[int], **settings: Any) -> RelayOrder:
    """One line-up's exact record. `settings` are those of `FencingRelay-v0`."""
    game = FencingRelay(**settings)
    picks = several("order", order, "1,2,0", len(game.places))
    picks = tuple(whole("A fencer in order", i, 0, len(game.fencers) - 1) for i in picks)
    if len(set(picks)) < len(picks):
        raise InputError(f"order is {picks}, but each fencer has one place. Name each once.")
    return _Legs(game).fence(picks)


def ranked_orders(game: FencingRelay) -> list[RelayOrder]:
    count = math.perm(len(game.fencers), len(game.places))
    if count > MOST_ORDERS:
        raise InputError(
            f"There are {count:,} line-ups, too many to rank (the limit is {MOST_ORDERS:,}). "
            "Use fewer fencers, or ask for the adaptive optimum."
        )
    legs = _Legs(game)
    orders: Iterator[tuple[int, ...]] = permutations(range(len(game.fencers)), len(game.places))
    return sorted(map(legs.fence, orders), key=lambda record: -record.value)


def relay_orders(**settings: Any) -> list[RelayOrder]:
    """Every fixed line-up, best first. `settings` are those of `FencingRelay-v0`."""
    return ranked_orders(FencingRelay(**settings))


def relay_optimum(**settings: Any) -> float:
    """The best win probability. `settings` are those of `FencingRelay-v0`."""
    game = FencingRelay(**settings)
    if game.ordering == "fixed":
        return ranked_orders(game)[0].value
    legs, squad = _Legs(game), range(len(game.fencers))
    reserve(8 * game.size()[0], f"the number of fencers (now {len(squad)})")

    @cache
    def value(leg: int, picked: frozenset[int], places: tuple[int, ...]) -> Array:
        """By the score that the leg starts from."""
        if leg == len(game.targets):
            return np.repeat([1.0, 0.0], game.targets[-1])
        pick, later = game.pick_of_leg[leg], game.pick_of_leg[leg + 1 :]
        options = (
            [places] if pick < len(places) else [(*places, f) for f in squad if f not in picked]
        )
        results = []
        for option in options:
            kept = tuple(f if k in later else -1 for k, f in enumerate(option))
            after = value(leg + 1, picked | {option[pick]}, kept)
            results.append(legs.matrix(leg, option[pick]) @ after)
        return np.max(results, axis=0)

    return float(value(0, frozenset(), ())[0])


class RelayProblem(GameProblem):
    """Adds the named policies that need the line-ups ranked."""

    game: FencingRelay

    @cached_property
    def orders(self) -> list[RelayOrder]:
        return ranked_orders(self.game)

    def policies(self) -> dict[str, Policy]:
        def ranked(rank: int) -> Policy:
            return lambda state: self.game.in_order(self.orders[: rank + 1][-1].order)(state)

        if math.perm(len(self.game.fencers), len(self.game.places)) > MOST_ORDERS:
            return super().policies()
        return super().policies() | {"best-order": ranked(0), "second-best-order": ranked(1)}
