"""The fencing relay by whole legs, with no table.

From a score (a, b), a leg to T with point probability p ends at (T, b + k) with the negative
binomial probability C(T - a - 1 + k, k) · p^(T - a) · (1 - p)^k, and at (a + k, T) likewise.
So a leg is a matrix from the scores that can end one leg to those that can end the next.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, several
from ...core.limits import reserve
from ...games.base import Policy
from ...games.builtin.fencing_relay import FencingRelay
from ..problem import Problem
from ..problems.from_rules import GameProblem
from ..problems.unlisted import Unlisted
from ..values.optimum import Optimum

MAX_ORDERS = 50_000


class RelayOrder(NamedTuple):
    """The exact record of one fixed line-up.

    Attributes:
        order: indices into `fencers`, in the order that they first fence.
        value: the win probability.
        leg_wins: the chance of being first to each target.
        points: the expected number of points fenced in each leg.
    """

    order: tuple[int, ...]
    value: float
    leg_wins: tuple[float, ...]
    points: tuple[float, ...]


def _ends(target: int) -> tuple[Array, Array]:
    """Return the scores at which a leg to `target` can end: ours first, then theirs."""
    if target == 0:
        return np.zeros(1, np.int64), np.zeros(1, np.int64)
    full, short = np.full(target, target), np.arange(target)
    return np.concatenate([full, short]), np.concatenate([short, full])


def _leg(starts: Array | tuple[Array, Array], target: int, p: float) -> Array:
    """Return the chance of going from each of the scores `starts` to each of `_ends(target)`."""
    from scipy.special import gammaln, xlogy

    (a, b), (x, y) = (s[:, None] for s in starts), _ends(target)
    ours, theirs = x - a, y - b
    possible = (ours >= 0) & (theirs >= 0)
    ours, theirs = ours.clip(0), theirs.clip(0)
    last, other = np.where(x == target, ours, theirs), np.where(x == target, theirs, ours)
    ways = gammaln(last + other) - gammaln(last) - gammaln(other + 1)
    odds = np.exp(ways + xlogy(ours, p) + xlogy(theirs, 1 - p)) * possible
    return odds / odds.sum(axis=1, keepdims=True)


class _Legs:
    """Dynamic programming over whole legs."""

    def __init__(self, game: FencingRelay) -> None:
        self.game, self.targets = game, (0, *game.targets)
        size = sum(32 * target**2 for target in game.targets) * (len(game.fencers) + 8)
        reserve(size, f"the last of targets (now {game.targets[-1]})")
        self.matrix, self.best = cache(self._matrix), cache(self._best)

    def _matrix(self, leg: int, fencer: int) -> Array:
        starts = _ends(self.targets[leg])
        return _leg(starts, self.targets[leg + 1], self.game.point_odds[fencer, leg])

    def _after(self, leg: int, picked: frozenset[int], places: tuple[int, ...]) -> Array:
        """Return the optimum by the score that ends `leg`."""
        later = self.game.pick_of_leg[leg + 1 :]
        return self.best(
            leg + 1, picked, tuple(f if k in later else -1 for k, f in enumerate(places))
        )

    def _best(self, leg: int, picked: frozenset[int], places: tuple[int, ...]) -> Array:
        """Return the optimum by the score that `leg` starts from, picking as each leg comes.

        `places` has the fencer of each pick so far, or -1 for one with no bout left.
        """
        game = self.game
        if leg == len(game.targets):
            return np.repeat([1.0, 0.0], game.targets[-1])
        pick, free = game.pick_of_leg[leg], set(range(len(game.fencers))) - picked
        options = [places] if pick < len(places) else [(*places, f) for f in free]
        results = [
            self.matrix(leg, each[pick]) @ self._after(leg, picked | {each[pick]}, each)
            for each in options
        ]
        return np.max(results, axis=0)

    def from_score(self, score: Array, picked: frozenset[int], places: tuple[int, ...]) -> float:
        """Return the optimum from any score, even one in the middle of a leg."""
        game, leg = self.game, int(self.game.leg_at(*score))
        pick = game.pick_of_leg[leg]
        if len(places) < (len(game.places) if game.ordering == "fixed" else pick + 1):
            free = set(range(len(game.fencers))) - picked
            return max(self.from_score(score, picked | {f}, (*places, f)) for f in free)
        ends = _leg(score[:, None], game.targets[leg], game.point_odds[places[pick], leg])
        return float(ends[0] @ self._after(leg, picked, places))

    def fence(self, order: Sequence[int]) -> RelayOrder:
        """Return the record of a fixed line-up."""
        scores, wins, totals = np.ones(1), [], [0.0]
        for leg, target in enumerate(self.game.targets):
            scores = scores @ self.matrix(leg, order[self.game.pick_of_leg[leg]])
            wins.append(float(scores[:target].sum()))
            totals.append(float(scores @ sum(_ends(target))))
        return RelayOrder(tuple(order), wins[-1], tuple(wins), tuple(np.diff(totals).tolist()))


def relay_order(order: Sequence[int | float | str], **settings: Any) -> RelayOrder:
    """Work out how one line-up fares in the fencing relay.

    Args:
        order: the fencers in the order that they first fence, by index, name or chance.
        **settings: those of `FencingRelay-v0`.

    Returns:
        The line-up's win probability, and its record in each leg.

    Raises:
        InputError: if a setting is wrong, or `order` is no line-up of those fencers.
    """
    game = FencingRelay(**settings)
    picks = game.fencers.line_up(several("order", order, "1,2,0", len(game.places)))
    return _Legs(game).fence(picks)


def _searching(game: FencingRelay) -> _Legs:
    """Return the legs for a search through the line-ups, if that fits in memory."""
    legs = _Legs(game)
    reserve(8 * game.size()[0], f"the number of fencers (now {len(game.fencers)})")
    return legs


@lru_cache(maxsize=2)
def ranked_orders(game: FencingRelay) -> Sequence[RelayOrder]:
    """Return the record of every fixed line-up, best first."""
    count = math.perm(len(game.fencers), len(game.places))
    if count > MAX_ORDERS:
        raise InputError(
            f"There are {count:,} line-ups, too many to rank (the limit is {MAX_ORDERS:,}). "
            "Use fewer fencers, or ask for the adaptive optimum."
        )
    legs = _Legs(game)
    orders = permutations(range(len(game.fencers)), len(game.places))
    return sorted(map(legs.fence, orders), key=lambda record: -record.value)


def relay_orders(**settings: Any) -> list[RelayOrder]:
    """Rank every fixed line-up of the fencing relay.

    Args:
        **settings: those of `FencingRelay-v0`.

    Returns:
        The record of each line-up, best first.

    Raises:
        InputError: if a setting is wrong, or there are over 50,000 line-ups.
    """
    return list(ranked_orders(FencingRelay(**settings)))


def relay_optimum(**settings: Any) -> float:
    """Work out the best win probability in the fencing relay, by whole legs.

    Args:
        **settings: those of `FencingRelay-v0`.

    Returns:
        The win probability of the best line-up, or of the best picks if `ordering` is adaptive.

    Raises:
        InputError: if a setting is wrong, or the line-ups are too many.
    """
    game = FencingRelay(**settings)
    if game.ordering == "fixed":
        return ranked_orders(game)[0].value
    return float(_searching(game).best(0, frozenset(), ())[0])


class RelayProblem(GameProblem):
    """The fencing relay, with policies from ranked line-ups and values in the middle of a leg."""

    game: FencingRelay

    @cached_property
    def _legs(self) -> _Legs:
        return _searching(self.game)

    def around(self, states: Array) -> Problem:
        """Return the problem for `states`. If no pick is due, Q* is that of picking at once."""
        game = self.game
        if game.deciding(states).all() and (self.index.find(states) >= 0).all():
            return self
        legs, picks = self._legs, np.bitwise_count(states[2])
        legal = game.legal(states) & (picks < len(game.places))[:, None]
        values, q = np.zeros(len(legal)), np.zeros(legal.shape)
        for row, state in enumerate(states.T):
            picked = frozenset(game.picks_in(state))
            score, places = state[:2], tuple((state[3:][: picks[row]] - 1).tolist())
            values[row] = legs.from_score(score, picked, places)
            for f in np.flatnonzero(legal[row]).tolist():
                q[row, f] = legs.from_score(score, picked | {f}, (*places, f))
        actions = np.where(legal, q, -1).argmax(axis=1)
        return Unlisted(self, states, legal, Optimum(float(values[0]), 0.0, values, q, actions))

    def _ranked(self, rank: int, states: Array) -> Array:
        """Return the picks of the line-up of that rank, or of the last if there are fewer."""
        record = ranked_orders(self.game)[: rank + 1][-1]
        return self.game.in_order(record.order)(states)

    def policies(self) -> dict[str, Policy]:
        if math.perm(len(self.game.fencers), len(self.game.places)) > MAX_ORDERS:
            return super().policies()
        best, second = partial(self._ranked, 0), partial(self._ranked, 1)
        return super().policies() | {"best-order": best, "second-best-order": second}
