"""Finding an environment's table: its states, with their steps where those matter, and beliefs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from ...core.undo import undoing
from ...exact.tables.beliefs import Beliefs
from ...games.captured import Lost
from ..calls.blackjack import for_blackjack
from ..calls.calls import Calls
from ..calls.dealing import listing_small_decks
from ..calls.driver import Driver
from ..calls.options import Options
from ..chance.signals import Forbidden, Restart
from ..fields.twins import Pair
from ..state.sandbox import Attempt
from ..wrappers.stack import Stack
from .assemble import Found, variables_of, with_memory
from .breadth_first import StateSearch
from .forecast import Forecast
from .independence import InitializedLazily
from .listing import Listing
from .routes import Routes
from .unbroken import check_unbroken
from .unrolling import goes_by_step, unrolled, with_rewards_by_step


def _search(calls: Calls, forecast: Forecast, routes: Routes) -> tuple[StateSearch, Listing]:
    """Return the finished search and its table, once lazily set fields have settled."""
    base = calls.snapshots.take(0)
    while True:
        try:
            search = StateSearch(calls, base, forecast, routes)
            listing = search.stationary()
            if listing is None or (listing.limit is None and goes_by_step(listing) is not None):
                listing = search.timed()
            search.independence.check_variants()
            check_unbroken(calls, base)
            return search, listing
        except InitializedLazily as change:
            base, calls = change.args[0], Calls(calls.driver, calls.attempt, calls.options)


def _beliefs_first(listing: Listing, max_states: int) -> tuple[Listing, Beliefs] | None:
    """Return a table's beliefs as a listing, if only the reward that ends play goes by the step.

    No belief then depends on the step, so they need not be listed again for each.
    """
    mdp, kinds, is_formula = listing.outcomes, listing.reward_kinds, goes_by_step(listing)
    assert kinds is not None and is_formula is not None
    if (mdp.successor[is_formula] < mdp.rows).any() or (kinds[~is_formula] >= 0).any():
        return None
    # Meanwhile each reward is known by its number, which is negative for a formula.
    plain, numbers = np.unique(mdp.reward, return_inverse=True)
    numbered = mdp._replace(reward=np.where(is_formula, -1.0 - kinds, numbers))
    untimed = Listing(numbered, listing.percepts, listing.cores, None, None)
    if (beliefs := with_memory(untimed, lambda: untimed, max_states)[1]) is None:
        return None
    found, source = beliefs.outcomes, beliefs.likeliest
    numbers = found.reward.astype(np.int64)
    return listing._replace(
        outcomes=found._replace(reward=plain[numbers.clip(0)]),
        percepts=[listing.percepts[i] for i in source.tolist()],
        cores=listing.cores[source[: found.rows]],
        reward_kinds=(-1 - numbers).clip(-1).astype(kinds.dtype),
    ), beliefs


def _work(
    driver: Driver, options: Options, forecast: Forecast, routes: Routes, attempt: Attempt
) -> Found:
    with listing_small_decks(driver.decks, options.max_states):
        search, listing = _search(Calls(driver, attempt, options), forecast, routes)
    attempt.check(thorough=True)
    forecast.finish()
    beliefs, reserve = None, search.states.reserve
    if listing.steps is None and goes_by_step(listing) is not None:
        listing, beliefs = _beliefs_first(listing, options.max_states) or (listing, None)
        listing, source = unrolled(listing, reserve)
    if (paid := with_rewards_by_step(listing)) is None:
        driver.has_formulas = False
        raise Restart
    if beliefs is None:
        listing, beliefs = with_memory(paid, lambda: unrolled(paid, reserve)[0], options.max_states)
    else:
        is_certain = beliefs.certain[source] | (np.arange(len(source)) >= paid.outcomes.rows)
        listing = paid
        beliefs = Beliefs(paid.outcomes, np.arange(len(source)), is_certain, beliefs.misplaced)
    variables = variables_of(search.states.cores, attempt.snapshots, driver.stack.bare)
    lost = Lost(
        search.expansions.lost_at_start, search.expansions.lost, attempt.chance.most_blurred
    )
    return Found(listing, beliefs, variables, lost)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Have the garbage collector run less often. A search makes many tuples, and few cycles."""
    before = gc.get_threshold()
    with undoing(partial(gc.set_threshold, *before)):
        gc.set_threshold(before[0] and max(before[0], 50_000))
        yield


def find_table(stack: Stack, options: Options, twins: list[Pair]) -> tuple[Driver, Found]:
    """Return what a search of the environment finds, and the driver that has learned its fields."""
    options, forecast = for_blackjack(stack, options), Forecast()

    def find(driver: Driver) -> tuple[Driver, Found]:
        if options.survey is not None:
            options.survey(driver)
        driver.twins, work = twins, partial(_work, driver, options, forecast, Routes())
        return driver, driver.listing(work, options.max_states, options.seeds is not None)

    with forecast, _collecting_seldom():
        with suppress(Forbidden):  # something reads the counts of a wrapper that was left out
            return find(Driver(stack, skips_counting=True))
        return find(Driver(stack))
