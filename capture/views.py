"""The view of an environment that is made already: its problem, as its wrappers show it."""

from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array, Bools, Floats
from ..core.spaces import action_sizes, allowed_actions, split, unpack
from ..exact.problem import Problem
from ..exact.problems.derived import with_action_map, with_masks
from ..policies.view import View, refusal
from .hidden_state import view_with_beliefs
from .mappings.unwrapped import ArrayMap, Unwrapped, every_action, refusing
from .wrappers.masks import KEY


def _normalised(normalisers: tuple[ArrayMap, ...], rewards: Floats) -> Floats:
    for normalise in reversed(normalisers):
        rewards = np.asarray(normalise(rewards), dtype=np.float64)
    return rewards


def _masks_in_observations(found: Unwrapped) -> ArrayMap | None:
    """Return the masks that wrappers of observations put into a `Dict`, if they do."""
    space = found.observation_space
    if found.observation is None or not isinstance(space, spaces.Dict) or KEY not in space.spaces:
        return None

    def masks(states: Array) -> Bools:
        given = split(space[KEY], unpack(space, found.observe(states))[KEY])
        flags = np.hstack([each.reshape(len(each), -1) for each in given]).astype(bool)
        if flags.shape[1] != sum(action_sizes(found.action_space)):
            raise found.refusal("shows masks that do not fit its actions")
        return flags

    return masks


def _with_masks(found: Unwrapped, problem: Problem) -> View:
    """Return the view of `problem`, which has the agent's actions, under the agent's masks."""
    inner, space = View.of(found.problem), found.action_space
    mask, binds = found.mask, True
    if mask is None and not found.has_mask_method:
        mask = _masks_in_observations(found)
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
    """Return the view whose problem has taken in discrete actions, masks, limits and beliefs."""
    problem, action = found.problem, found.action
    if action is not None:
        offered = refusing(", ".join(found.wrappers), every_action, problem, found.action_space)
        if offered is not None:
            problem, action = with_action_map(problem, action(problem.states, offered)), None
    view = replace(
        _with_masks(found, problem),
        observation=found.observation,
        action=action,
        reward=partial(_normalised, found.normalisers) if found.normalisers else None,
        wrappers=found.wrappers,
        scaling=found.scaling,
    )
    return view_with_beliefs(view, found.problem, found.horizon, discount)
