"""The problem of one environment: by a table that it has, or else by capture."""

from dataclasses import replace
from typing import Any

from ..core.checks import InputError
from ..core.heap import Field
from ..envs.simulators.base import watched_by
from ..envs.single import GameEnv
from ..games.captured import CapturedMDP
from ..policies.view import refusal
from .p_tables import has_step, holder_of_p, p_table
from .search.api import capture
from .search.expansions import Options
from .search.memo import remembered
from .unwrapped import KnownTable, Unwrapped, shortest
from .wrappers.caches import Impure
from .wrappers.mappings import has_own_masks, through_wrappers
from .wrappers.stack import Role, Stack, library_stepper


def _known_table(stack: Stack) -> tuple[Stack, KnownTable] | None:
    """The wrappers around a layer whose table is known, and that table."""
    if isinstance(stack.bare, GameEnv):
        if library_stepper(stack.bare) != "GameEnv":
            return None
        return stack, KnownTable(stack.bare._problem)
    holder = holder_of_p(stack)
    if holder is None or (around := Stack(stack.env, holder)).having(Role.OTHER):
        return None
    table = p_table(holder)
    return table and (around, table)


def _through(stack: Stack, around: Stack, table: KnownTable) -> Unwrapped | None:
    """None if the wrappers `around` a known table are not pure, and so must be captured."""
    can_be_captured = table.problem.tabular is not None and has_step(stack)

    def follow() -> tuple[Unwrapped | None, set[Field]]:
        try:
            return through_wrappers(around, table)
        except Impure as impure:
            if can_be_captured:
                return None, set()
            names = [
                *around.changing,
                *(type(each).__name__ for each in around.having(Role.REWARD)),
            ]
            raise refusal(", ".join(names) or "ActionMasker", str(impure)) from None

    # Only tables can be kept: any other answer goes on asking these very wrappers.
    return remembered(stack, table.problem, None, follow) if can_be_captured else follow()[0]


def _by_known_table(stack: Stack) -> Unwrapped | None:
    """None where it must be captured."""
    known = _known_table(stack)
    if known is None or known[0].having(Role.OTHER):
        return None
    around, table = known
    is_wrapped = around.changing or around.having(Role.REWARD) or has_own_masks(around)
    found = _through(stack, *known) if is_wrapped else Unwrapped.of(table.problem, table.limit)
    return found and replace(
        found, horizon=shortest(found.horizon, around.limit), wrappers=around.changing
    )


def captured(stack: Stack, options: Options) -> Unwrapped:
    """With every wrapper made part of the problem, but for normalisers of rewards."""
    problem = capture(stack, options).problem
    assert isinstance(problem.game, CapturedMDP)
    return Unwrapped.of(problem, problem.game.limit)


@watched_by(None)
def unwrap_single(env: Any, options: Options | None = None) -> Unwrapped:
    """With `options`, no wrapper is left to apply, and a key or seeds call for a capture."""
    stack = Stack(env)
    must_capture = options is not None and bool(
        options.key or options.seeds or stack.changing or has_own_masks(stack)
    )
    found = None if must_capture else _by_known_table(stack)
    if found is None:
        if not has_step(stack) and hasattr(env, "observation_space"):
            raise InputError(
                f"{stack.name} cannot be solved: it has no step(), and no transition table `P` "
                "over Discrete spaces that start at 0 to stand for one."
            )
        found = captured(stack, options or Options())
    return replace(
        found,
        observation_space=env.observation_space,
        action_space=env.action_space,
        has_mask_method=stack.action_masks is not None,
        normalisers=tuple(stack.normalisers()),
    )
