"""Finding the problem inside an environment: by a table that it has, or else by capture.

All the environments of a vector must share one.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.heap import Field
from ..core.loaded import loaded
from ..core.spaces import is_finite
from ..envs.simulators.base import watched_by
from ..envs.single import GameEnv, problem_of
from ..exact.problem import Problem
from ..policies.view import View, refusal
from .cache.memo import remembered
from .calls.options import Options
from .mappings.caches import Impure
from .mappings.single import KnownTable, through_wrappers
from .mappings.unwrapped import Unwrapped
from .mappings.vector import through_vector_wrapper
from .p_tables import holder_of_p, p_table
from .search.api import capture
from .sight import with_sight
from .workers import worker_copies
from .wrappers.roles import Role, has_open_seats, library_class
from .wrappers.stack import Hosting, Stack, VectorStack, names_of, single_spaces


def _mapped(stack: Stack, around: Stack, table: KnownTable) -> Unwrapped | None:
    """Return a known table under the wrappers `around` it; None if they must be captured."""
    can_be_captured = table.problem.tabular is not None and stack.has_step

    def follow() -> tuple[Unwrapped | None, set[Field]]:
        try:
            return through_wrappers(around, table)
        except Impure as impure:
            if can_be_captured:
                return None, set()
            names = around.changing + names_of(around.having(Role.REWARD))
            raise refusal(", ".join(names) or "ActionMasker", str(impure)) from None

    # Only tables can be kept: any other answer goes on asking these very wrappers.
    return remembered(stack, table.problem, None, follow) if can_be_captured else follow()[0]


def _by_known_table(stack: Stack) -> Unwrapped | None:
    """Return it from one of our games or from a table `P`; None if it must be captured."""
    is_ours = isinstance(stack.bare, GameEnv)
    holder = stack.bare if is_ours else holder_of_p(stack)
    if holder is None or (is_ours and library_class(holder) is not GameEnv):
        return None
    if (around := Stack(stack.env, holder)).having(Role.OTHER):
        return None
    if (table := KnownTable(problem_of(holder)) if is_ours else p_table(holder)) is None:
        return None
    is_mapped = around.changing or around.having(Role.REWARD) or around.has_own_masks
    found = _mapped(stack, around, table) if is_mapped else Unwrapped.of(table.problem)
    return found and replace(found.limited(table.limit, around.limit), wrappers=around.changing)


@watched_by(None)
def captured(stack: Stack, options: Options) -> Unwrapped:
    """Return it by capture. An agent that our own game keeps from seeing rewards stays so."""
    problem: Problem = capture(stack, options).problem
    if isinstance(stack.bare, GameEnv):
        problem = with_sight(problem, problem_of(stack.bare).sees_rewards)
    assert problem.captured is not None
    return Unwrapped.of(problem).limited(problem.captured.limit)


@watched_by(None)
def unwrap_single(env: Any, options: Options | None = None) -> Unwrapped:
    """Return the problem of one environment, as `unwrap` does."""
    stack = Stack(env)
    has_mappings = stack.changing or stack.has_own_masks
    must_capture = options is not None and (options.key or options.seeds or has_mappings)
    found = None if must_capture else _by_known_table(stack)
    if found is None:
        if not stack.has_step and hasattr(env, "observation_space"):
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


def same_rules(a: Problem, b: Problem) -> bool:
    """Return whether two problems play alike, their time limits and discounts aside."""
    a, b = a.unlimited, b.unlimited
    return a is b or (a.has_outcomes_of(b) and View.of(a).observes_like(View.of(b)))


def _alike(a: Unwrapped, b: Unwrapped) -> bool:
    """Return whether two environments of a vector have one problem, and the same mappings."""
    mine, theirs = ((x.horizon, x.problem.objective, x.wrappers) for x in (a, b))
    if mine != theirs or not same_rules(a.problem, b.problem):
        return False
    space, states = a.action_space, a.problem.states
    offered: Array = np.arange(space.n if isinstance(space, spaces.Discrete) else 1)
    if isinstance(space, spaces.Box) and not is_finite(space):
        low, high = np.clip([space.low[0], space.high[0]], -1e6, 1e6)
        offered = np.linspace(low, high, 33)
    pairs: list[tuple[Any, Any, tuple[object, ...]]] = [
        (a.observation, b.observation, (states,)),
        (a.mask, b.mask, (states,)),
        (a.action, b.action, (states, np.tile(offered, (states.shape[1], 1)))),
    ]
    return all(
        one is other or (one and other and np.array_equal(one(*given), other(*given)))
        for one, other, given in pairs
    )


def shared(members: list[Unwrapped]) -> Unwrapped:
    """Return what all the environments of a vector are like, or refuse them if they differ."""
    if not all(_alike(members[0], other) for other in members[1:]):
        raise InputError(
            "The environments in this vector differ, in settings, wrappers or running statistics, "
            "so they have no single value. Pass one of them."
        )
    return members[0]


def unwrap(env: object, options: Options | None = None) -> Unwrapped:
    """Return the problem of an environment, or of each in a vector, with its wrappers' mappings.

    Args:
        env: an environment, or a vector of them.
        options: for a capture. With any, each environment's own wrappers become part of the
            problem, and a key or seeds call for a capture even where a table is known.
    """
    if has_open_seats(env):
        raise InputError(
            "Every seat of this game is open. Pass exactgym.as_player(game, seat) for one of them; "
            "on the command line, add --set seat=0."
        )
    if isinstance(env, loaded("torchrl.envs", "EnvBase")):
        raise InputError(
            "That is TorchRL's environment. Pass the id or the Gymnasium one inside it."
        )
    stack = VectorStack(env)
    if stack.hosting is Hosting.UNKNOWN:
        raise InputError(
            f"{type(stack.vector).__name__} steps many environments in its own way, which cannot "
            "be followed. Pass one environment, as gym.make gives it."
        )
    if stack.batch is not None:
        found = Unwrapped.of(stack.batch.problem).limited(stack.batch.limit)
    else:
        members = worker_copies(stack.vector) if stack.has_workers else stack.members
        found = shared([unwrap_single(each, options) for each in members])
    for layer in reversed(stack.vectors):
        if layer is not stack.vector:
            found = through_vector_wrapper(found, layer)
        observation_space, action_space = single_spaces(layer)
        found = replace(found, observation_space=observation_space, action_space=action_space)
    return found
