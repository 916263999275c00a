"""The view of an environment that is made already: its problem, as its wrappers show it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from ..core.spaces import action_sizes, allowed_actions, split, unpack
from ..exact.actions import BoxActions
from ..exact.derived import with_action_map, with_masks
from ..exact.problem import Problem
from ..policies.view import View, refusal
from .hidden_state import with_beliefs
from .unwrapped import ByState, Unwrapped
from .vectors import unwrap
from .wrappers.masks import KEY
from .wrappers.vector_mappings_in_play import check_mappings


def _pay(changes: tuple[Callable[[Array], Array], ...], rewards: Array) -> Array:
    for change in reversed(changes):
        rewards = np.asarray(change(rewards), dtype=np.float64)
    return rewards


def _masks_shown(found: Unwrapped) -> ByState | None:
    """Those that wrappers of observations put into a `Dict`."""
    space, see = found.observation_space, found.observation
    if see is None or not isinstance(space, spaces.Dict) or KEY not in space.spaces:
        return None

    def masks(states: Array) -> Array:
        given = split(space[KEY], unpack(space, see(states))[KEY])
        flags = np.hstack([each.reshape(len(each), -1) for each in given]).astype(bool)
        if flags.shape[1] != sum(action_sizes(found.action_space)):
            raise refusal(", ".join(found.wrappers), "shows masks that do not fit its actions")
        return flags

    return masks


def _with_masks(found: Unwrapped, problem: Problem) -> View:
    """The view of `problem`, which has the agent's actions, under the masks that it is given."""
    inner, space = View.of(found.problem), found.action_space
    mask, binds = found.mask, True
    if mask is None and not found.has_mask_method:
        mask = _masks_shown(found)
    if mask is None and inner.has_masks and problem.action_map is not None:
        fits = space == inner.action_space  # they reach the agent without being renamed
        mask, binds = inner.masks if fits else None, inner.masks_bind
    if mask is not None and binds:
        if problem.tabular is None:
            name = ", ".join(found.wrappers) or "ActionMasker"
            raise refusal(name, "masks the actions of a game that is not finite")
        problem = with_masks(problem.tabular, allowed_actions(space, mask(problem.states)))
    binds = binds if mask is not None else inner.masks_bind
    return View(problem, found.observation_space, space, mask=mask, masks_bind=binds)


def view_from(found: Unwrapped, discount: float | None) -> View:
    problem, space, act = found.problem, found.action_space, found.action
    if (
        act is not None
        and isinstance(space, spaces.Discrete)
        and space.start == 0
        and problem.grid is None
    ):
        offered = np.tile(np.arange(space.n), (len(problem.index), 1))
        problem, act = with_action_map(problem, act(problem.states, offered)), None
    elif act is not None and not (
        isinstance(problem.action_space, BoxActions) and space.shape == (1,)
    ):
        raise refusal(", ".join(found.wrappers), f"turns this game's actions into {space}")
    view = replace(
        _with_masks(found, problem),
        observation=found.observation,
        action=act,
        reward=partial(_pay, found.normalisers) if found.normalisers else None,
        wrappers=found.wrappers,
        scaling=found.scaling,
    )
    return with_beliefs(view, found.problem, found.horizon, discount)


def checked_view(env: Any, discount: float | None) -> View:
    """The view of an environment or a vector that is made already, under all its wrappers."""
    found = unwrap(env)
    check_mappings(env)
    return view_from(found, discount)
