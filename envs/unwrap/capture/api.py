"""Capturing one environment, from the search to the check."""

from typing import NamedTuple

from ....core.checks import InputError
from ....core.heap import Field
from ....exact.game_problem import GameProblem
from ..stack import Role, Stack
from .assemble import Found, assemble, variables_of, with_memory
from .blackjack import for_blackjack
from .driver import Driver, check_interface, explaining
from .expansions import Options
from .memo import remembered
from .real_play import Mismatch, Model, check_by_play
from .rig import Bench
from .search import settled_search


class Captured(NamedTuple):
    problem: GameProblem
    varying: frozenset[Field]  # the fields that a reset or a step can change
    unused: frozenset[Field]  # those whose values have no effect


def _capture(stack: Stack, options: Options, with_masks: bool) -> tuple[Captured, set[Field]]:
    options = for_blackjack(stack, options)
    driver, most = Driver(stack, with_masks), options.max_states

    def work(bench: Bench) -> Found:
        search, listing = settled_search(driver, bench, options)
        bench.check(thorough=True)
        listing, beliefs = with_memory(search, listing, most)
        variables = variables_of(search, bench.snapshots, stack.bare)
        return Found(listing, beliefs, variables, (search.lost_at_start, search.lost))

    found = driver.listing(work, most, options.seeds is not None)
    model = Model(found.listing.outcomes, found.listing.looks, found.listing.limit)
    try:
        checked = check_by_play(driver, model, options.seeds)
        if stack.having(Role.PAYS):  # code above a reward wrapper may act on what that pays
            driver.pays = True
            check_by_play(driver, model, options.seeds)
    except Mismatch as mismatch:
        cause = "key= may join states that differ, or it" if options.key else "It"
        raise InputError(
            f"{stack.name} does not play as it was captured: in real play, {mismatch}. {cause} may "
            "depend on something that cannot be followed, such as the time, a file, a native "
            "generator, the exact type of a number, or what a reward wrapper pays."
        ) from None
    note = f"The table was captured from {stack.name} and {checked}."
    problem, unused = GameProblem(assemble(driver, found, note)), driver.unused()
    return Captured(problem, frozenset(driver.levels.slots.values()), frozenset(unused)), unused


def capture(stack: Stack, options: Options, with_masks: bool = True) -> Captured:
    check_interface(stack)
    with_masks = with_masks and stack.action_masks is not None
    question = options.seeds, options.max_states, with_masks
    with explaining(stack.name):
        return remembered(
            stack, question, options.key, lambda: _capture(stack, options, with_masks)
        )
