"""Capturing one environment, from the search to the check."""

from dataclasses import replace
from typing import NamedTuple

from ...core.checks import InputError
from ...core.heap import Field
from ...envs.single import GameEnv, problem_of
from ...exact.problems.from_rules import GameProblem
from ..wrappers.roles import Role
from ..wrappers.stack import Stack
from .assemble import assemble, grid_of
from .driver import explaining
from .finding import find_table
from .interface import check_interface
from .memo import remembered
from .options import Options
from .real_play import Mismatch, Model, check_by_play


class Captured(NamedTuple):
    """The problem of an environment, and what the capture learned of its fields."""

    problem: GameProblem
    varying: frozenset[Field]  # the fields that a reset or a step can change
    unused: frozenset[Field]  # those whose values have no effect


def _capture(stack: Stack, options: Options) -> tuple[Captured, set[Field]]:
    driver, found = find_table(stack, options)
    model = Model.of(found.listing)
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
    note = f"The table was captured from {stack.name} and {checked}."
    bare, space = stack.bare, driver.observation_space
    game = replace(
        assemble(found, space, driver.action_space, driver.masks_bind),
        discount=problem_of(bare).objective.discount if isinstance(bare, GameEnv) else 1.0,
        grid=grid_of(bare, space),
        note=note,
        info_keys=frozenset(driver.info_keys),
    )
    problem, unused = GameProblem(game), driver.unused()
    return Captured(problem, frozenset(driver.roles.slots.values()), frozenset(unused)), unused


def capture(stack: Stack, options: Options) -> Captured:
    """Return the environment's table, which is remembered while the environment is unchanged.

    Raises:
        InputError: if it cannot be captured, or real play disagrees with the table.
    """
    check_interface(stack)
    question = options.seeds, options.max_states
    with explaining(stack.name):
        return remembered(stack, question, options.key, lambda: _capture(stack, options))
