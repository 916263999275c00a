"""Holding each branch that has placeholders for cards to a replay with a real order of them.

A placeholder cannot answer `type(card)` or `card is JOKER`, and compiled code may not take it for
its value. Where a replay shows that, cards are drawn at an earlier time, and the search restarts.
"""

import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, TypeAlias, TypeVar

from ...core.heap import ATOMS
from ..chance.paths import Path, replay
from ..chance.signals import Forbidden, Refusal
from ..decks.cards import UNDRAWN, Dealer, DeckHabits, Pool, Timing
from ..state.encoding import fits
from ..state.sandbox import Attempt
from ..state.snapshots import Snapshot
from .driver import Crash, Driver, Percept
from .state_numbering import StateNumbering

Result = TypeVar("Result")
_Orders: TypeAlias = list[list[int]]  # as `Dealer.orders`
_CALLS = (Driver.reset.__code__, Driver.step.__code__)


def _order(pool: Pool, undrawn: list[int]) -> list[int]:
    """Return the index of each card's value, where those not drawn take these in turn."""
    rest = iter(undrawn)
    return [next(rest) if each.index < 0 else each.index for each in pool.positions]


class Dealing:
    """The checks of one call that may have cards in it.

    Args:
        attempt: the search's attempt, whose `chance` has a dealer.
        states: numbers the states that it leads to.
        restore: sets the call up.
        play: makes it, and gives what it shows and its reward.
        arrival: the arguments of `Snapshots.take` for the state that it leads to.
    """

    def __init__(
        self,
        attempt: Attempt,
        states: StateNumbering,
        restore: Callable[[], None],
        play: Callable[[], tuple[Percept, Any]],
        arrival: tuple[int, bool],
    ) -> None:
        self._attempt, self._restore, self._play, self._arrival = attempt, restore, play, arrival
        self._dealer: Dealer = attempt.chance.dealer
        self._states, self._is_first = states, True

    def _may_go_unread(self, pool: Pool) -> bool:
        """Return whether the code may be able to tell these cards apart without reading them."""
        if not self._dealer.habits.shows_cards:
            return False
        sorter, kinds = self._dealer.sorter, set(map(type, pool.values))
        if sorter.tests_types or not kinds.isdisjoint({bool, type(None)}):
            return True
        has_identity = not all(kind in ATOMS or kind is tuple for kind in kinds)
        return (has_identity or str in kinds) and sorter.tests_identity

    def _all_orders(self) -> Iterator[_Orders]:
        """Yield a random order of each pool, and then if need be each card in each position."""
        pools, rng = self._dealer.pools, self._dealer.rng
        yield [_order(pool, rng.sample(pool.left, len(pool.left))) for pool in pools]
        # An alias of a replaced deck that was missed would show on the call's first branch.
        is_first, self._is_first = self._is_first and bool(self._dealer.retired), False
        doubtful = [x for x in pools if len(x.sizes) > 1 and (is_first or self._may_go_unread(x))]
        if doubtful:
            step = min(min(pool.sizes) for pool in doubtful)
            for turn in range(0, max(len(pool.left) for pool in doubtful), step):
                cuts = [turn % max(1, len(pool.left)) for pool in pools]
                yield [
                    _order(pool, pool.left[cut:] + pool.left[:cut])
                    for pool, cut in zip(pools, cuts, strict=True)
                ]

    def _other_draws(self) -> Path:
        """Return the path of the latest run, but for its cards."""
        cards = set(self._dealer.choices)
        return tuple([i for at, i in enumerate(self._attempt.chance.path) if at not in cards])

    def _state_with(self, orders: _Orders) -> Snapshot:
        """Return the state that the latest run has led to, had its cards been in this order."""
        dealer = self._dealer
        undrawn = [each for each in dealer.converted if each.value is UNDRAWN]
        for pool, order in zip(dealer.pools, orders, strict=True):
            for position, index in zip(pool.positions, order, strict=True):
                if position.index < 0:
                    position.value = pool.values[index]
                    undrawn.append(position)
        snapshot = self._attempt.snapshots.take_dealt(*self._arrival)
        for position in undrawn:
            position.value = UNDRAWN
        return snapshot

    def _replay(self, path: Path, orders: _Orders, then: Callable[..., bool]) -> Hashable:
        """Run the call with real cards, and ask `then` about what it shows and pays."""
        dealer = self._dealer

        def call() -> bool:
            try:
                self._restore()
                given = self._play()
            finally:
                while dealer.undo:
                    dealer.undo.pop()()
            self._attempt.check()
            return then(*given)

        dealer.orders = orders
        try:
            return replay(self._attempt.chance, call, path)
        finally:
            dealer.orders = None

    def _draw_earlier(self) -> NoReturn:
        habits = self._dealer.habits
        habits.draw_earlier(
            "it plays otherwise with placeholders for them, as where it tests one that is still in "
            "its list with `is` or type(), or hands that list to compiled code",
            Timing(habits.timing + 1),
        )

    def _confirm(self, others: Callable[[Any], None], outcome: tuple[int, Any]) -> None:
        """Replay the latest run with real cards. `others` confirms its other placeholders."""
        if not self._dealer.is_used:
            others(outcome)
            return
        (node, reward), states = outcome, self._states
        percept = states.endings[-1 - node] if node < 0 else states.nodes[node][1]
        path = self._other_draws()
        cases = [(x, None if node < 0 else self._state_with(x)) for x in self._all_orders()]

        def is_alike(state: Snapshot | None, *given: Any) -> bool:
            take = self._attempt.snapshots.take_dealt
            return given == (percept, reward) and (not state or fits(take(*self._arrival), state))

        def compare() -> None:
            for orders, state in cases:
                with suppress(Exception):
                    if self._replay(path, orders, partial(is_alike, state)) is True:
                        continue
                self._draw_earlier()

        try:
            others(outcome)
        except (Exception, Refusal):
            compare()
            raise
        compare()

    def listing(
        self, list_outcomes: Callable[[Callable[[Any], None]], Result], confirm: Callable[..., None]
    ) -> Result:
        """Return `list_outcomes` of a function that calls `confirm`, and confirms the cards too."""
        try:
            return list_outcomes(partial(self._confirm, confirm))
        except (Crash, Refusal) as error:
            codes = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
            is_own = type(error) is Crash or not codes.isdisjoint(_CALLS)
            if is_own and self._dealer.is_used and not self._attempt.chance.is_concrete:
                with suppress(Exception, Refusal):  # unless it fails with real cards too
                    self._replay(self._other_draws(), next(self._all_orders()), lambda *_: True)
                    self._draw_earlier()
            raise


def start_dealing(attempt: Attempt, habits: DeckHabits) -> bool:
    """Give the attempt's draws a dealer, and return whether its calls may have cards in them."""
    attempt.chance.dealer = dealer = Dealer(attempt.chance, attempt.snapshots.heap, habits)
    has_cards = habits.most_orders > 0 and habits.timing is not Timing.WHEN_SHUFFLED
    if has_cards:
        attempt.snapshots.follow_cards(dealer)
    return has_cards


@contextmanager
def listing_small_decks(habits: DeckHabits, max_outcomes: int) -> Iterator[None]:
    """Restart a search that is refused, if it can list each deck's orders in place of its cards.

    A small deck whose cards are turned up in any order has more states when it is partly drawn.
    However the search ends, no placeholder is left in a list of the user's.
    """
    try:
        yield
    except Forbidden:
        raise
    except Refusal:
        if 0 < habits.most_orders <= max_outcomes and habits.timing is not Timing.WHEN_SHUFFLED:
            habits.draw_earlier("")
        raise
    finally:
        habits.leave_no_cards()
