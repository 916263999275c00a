"""Capturing one environment, from the search to the check."""

from collections.abc import Set
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from ...core.capture_cache import CaptureFolder
from ...core.checks import InputError
from ...core.heap import Field
from ...core.hooks import patching
from ...envs.single import GameEnv, problem_of
from ...exact.problems.from_rules import GameProblem
from ...games.noise import NoisyReward
from ..cache.external import noting
from ..cache.inspection import BookKeeping, Inspection
from ..cache.memo import recalled
from ..cache.stored import StoredCaptures
from ..calls.driver import FAILED, Driver, explaining
from ..calls.interface import check_interface
from ..calls.options import Options
from ..chance.signals import Refusal
from ..fields.twins import Pair, names_of, one_seed
from ..wrappers.roles import Role
from ..wrappers.stack import Stack
from .assemble import Found, assemble, grid_of
from .finding import find_table
from .real_play import Mismatch, Model, check_by_play

WORTH_STORING = 0.2  # seconds of search; a look-up on disk would save nothing of a shorter one


class Captured(NamedTuple):
    """The problem of an environment, and what the capture learned of its fields."""

    problem: GameProblem
    varying: frozenset[Field]  # the fields that a reset or a step can change
    unused: frozenset[Field]  # those whose values have no effect
    filled: frozenset[Field] = frozenset()  # those that hold caches, if it was searched just now


class _Record(NamedTuple):
    """All that a search has found, and that its driver has learned."""

    found: Found
    has_masks: bool
    masks_bind: bool
    info_keys: frozenset[str]
    varying: frozenset[Field]
    unused: frozenset[Field]


def _check(driver: Driver, found: Found, options: Options) -> str:
    """Hold a table to real play, and return what was checked, in words."""
    stack, model = driver.stack, Model.of(found.listing)
    try:
        checked = check_by_play(driver, model, options.seeds)
        if stack.having(Role.SCALES):  # code above a normaliser may act on the scaled rewards
            driver.normalises = True
            check_by_play(driver, model, options.seeds)
    except Mismatch as mismatch:
        cause = "key= may join states that differ, or it" if options.key else "It"
        raise InputError(
            f"{stack.name} does not play as it was captured: in real play, {mismatch}. {cause} may "
            "depend on something that cannot be followed, such as the time, a file, a native "
            "generator, the exact type of a number, or the scale of a NormalizeReward."
        ) from None
    return checked


def _check_not_in_step(inspection: Inspection, driver: Driver) -> None:
    """Refuse a table that takes the draws of two twins for independent, unless they drift apart."""
    used = driver.twin_watch.used()
    for pair in inspection.find_twins(may_step=True).lasting if used else ():
        if names_of(pair) in used:
            raise Refusal(f"draws from two generators that stay in step. {one_seed(pair)}")


def _check_seeded(driver: Driver, found: Found, twins: Pair) -> None:
    """Hold a table to play with a seed for each episode, which makes these two twins."""
    try:
        check_by_play(driver, Model.of(found.listing), range(2**31), keeps_seed=True)
    except Mismatch as mismatch:
        raise InputError(
            f"{driver.stack.name} has no one value, since it plays otherwise when each episode is "
            f"given a seed: {mismatch}. Then {one_seed(twins)}"
        ) from None


def _captured(driver: Driver, record: _Record, checked: str) -> Captured:
    stack, bare, space = driver.stack, driver.stack.bare, driver.observation_space
    game = replace(
        assemble(record.found, space, driver.action_space, record.masks_bind),
        discount=problem_of(bare).objective.discount if isinstance(bare, GameEnv) else 1.0,
        grid=grid_of(bare, space),
        note=f"The table was captured from {stack.name} and {checked}.",
        info_keys=record.info_keys,
    )
    return Captured(GameProblem(game), record.varying, record.unused)


def _afresh(inspection: Inspection, options: Options, stored: StoredCaptures | None) -> Captured:
    with inspection.working():
        began = monotonic()
        driver, found = find_table(inspection.stack, options, inspection.twins.lasting)
        _check_not_in_step(inspection, driver)
        is_slow, checked = monotonic() - began >= WORTH_STORING, _check(driver, found, options)
        if inspection.twins.seeded and options.seeds is None:
            _check_seeded(driver, found, inspection.twins.seeded[0])
    learned = driver.info_keys, driver.roles.slots.values(), driver.unused()
    info_keys, varying, unused = map(frozenset[Any], learned)
    record = _Record(found, driver.has_masks, driver.masks_bind, info_keys, varying, unused)
    if stored is not None and is_slow:
        # Any other special reward has been worked out by now.
        kept = [r if type(r) is NoisyReward else None for r in found.listing.special_rewards]
        plain = found._replace(listing=found.listing._replace(special_rewards=kept))
        stored.store(record._replace(found=plain), BookKeeping.of(unused))
    return _captured(driver, record, checked)._replace(filled=frozenset(driver.filled()))


def _from_record(inspection: Inspection, options: Options, record: _Record) -> Captured:
    """Return the problem of a stored record, once it has been held to real play."""
    percepts = record.found.listing.percepts
    percepts[:] = [FAILED if each == FAILED else each for each in percepts]
    with inspection.external.watching():
        driver = Driver(inspection.stack)
        driver.has_masks, driver.masks_bind = record.has_masks, record.masks_bind
        checked = _check(driver, record.found, options)
    return _captured(driver, record, checked)


def _stored_or_afresh(inspection: Inspection, options: Options, question: object) -> Captured:
    if (folder := CaptureFolder.opened()) is None:
        return _afresh(inspection, options, None)
    stored = StoredCaptures(folder, inspection, question)
    use = partial(_from_record, inspection, options)
    if captured := stored.answer(use):
        return captured
    with stored.turn():
        return stored.answer(use) or _afresh(inspection, options, stored)


def capture(stack: Stack, options: Options) -> Captured:
    """Return the environment's table, which is kept in memory and on disk while it is unchanged.

    Raises:
        InputError: if it cannot be captured, or real play disagrees with the table.
    """
    check_interface(stack)

    def answer() -> tuple[Captured, Set[Field]]:
        with noting(False):  # an outer question's answer does not depend on the cache's files
            captured = _stored_or_afresh(inspection, options, question)
        return captured, captured.unused | captured.filled

    with patching, explaining(stack.name):  # threads take turns, since each replaces generators
        inspection = Inspection(stack, options.key)
        twins = tuple(map(names_of, inspection.twins.lasting))
        question = options.seeds, options.max_states, twins
        return recalled(inspection, question, answer)
