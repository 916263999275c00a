"""Whether an environment plays otherwise when the same action comes in another type.

A table is made with actions of the space's own dtype, such as a `MultiBinary`'s int8. A policy may
give int64, bools or floats, and `100 * action[0] + 50 * action[1]` is another number in each.
"""

from copy import deepcopy
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from ...capture.borrowing import Loan
from ...capture.random_play import Returned, random_play
from ...capture.workers import worker_copies
from ...capture.wrappers.stack import Stack, VectorStack
from ...core.actions import each_action
from ...core.spaces import (
    Space,
    action_sizes,
    action_starts,
    is_finite,
    join,
    parts,
    split,
    with_coordinates,
)
from ...policies.base import PolicyAdapter
from ...policies.functions import FunctionAdapter

STEPS = 64


def _other_types(part: Space) -> list[type]:
    """Return the types in which a policy may give this part, and in which sums may differ."""
    if isinstance(part, spaces.Discrete):
        return []
    is_binary = set(action_sizes(part)) == {2} and not any(action_starts(part))
    kinds = [
        np.int64,
        *[np.bool_] * is_binary,
        *[np.float32] * isinstance(part, spaces.MultiBinary),
    ]
    return [kind for kind in kinds if kind != part.dtype]


def _step_in(env: Any, kind: type | None, action: object) -> object:
    space = env.action_space
    by_part = zip(parts(space), split(space, action), strict=True)
    cast = (x.astype(kind) if kind in _other_types(part) else x for (_, part), x in by_part)
    return env.step(join(space, cast))


def _numbers_in(space: Space, result: Returned) -> Any:
    """Return all the numbers that a reset or a step gave; None if it raised an error."""
    if isinstance(result, Exception):
        return None
    arrays = map(np.ravel, (*split(space, result[0]), *result[1:-1]))
    return np.hstack([[], *(each.astype(float) for each in arrays if each.dtype.kind != "U")])


def _extremes(space: Space) -> list[SimpleNamespace]:
    """Return spaces that give only the lowest action and only the highest, which overflow first."""
    lowest = np.array(action_starts(space))
    ends = np.stack([lowest, lowest + action_sizes(space) - 1])
    return [
        SimpleNamespace(seed=lambda _: None, sample=partial(deepcopy, action))
        for action in each_action(space, with_coordinates(space, ends))
    ]


def _played(env: Any, kind: type | None) -> list[list[Any]]:
    """Return the numbers of random play, and of play with each extreme action."""
    step, plays = partial(_step_in, env, kind), []
    with Loan(env, 0).lent(), np.errstate(all="ignore"):
        for space in (deepcopy(env.action_space), *_extremes(env.action_space)):
            playing = SimpleNamespace(reset=env.reset, step=step, action_space=space)
            results = random_play(playing, STEPS)
            plays.append([_numbers_in(env.observation_space, each) for each in results])
    return plays


def _differ(first: list[Any], second: list[Any]) -> bool:
    """Return whether two plays part. An error ends the comparison, as it shows itself in play."""
    for a, b in zip(first, second, strict=False):
        if (a is None) != (b is None):
            return False
        if a is not None and not np.allclose(a, b, 1e-5, 1e-6, equal_nan=True):
            return True
    return False


def watch_action_types(real: VectorStack | None, policy: PolicyAdapter) -> None:
    """Have `policy` refused if it gives actions in a type that the environment takes otherwise."""
    space = policy.view.action_space
    if real is None or real.batch or not (isinstance(policy, FunctionAdapter) and is_finite(space)):
        return
    if not (kinds := {kind for _, part in parts(space) for kind in _other_types(part)}):
        return
    env = (real.members or worker_copies(real.vector))[0]
    if env.action_space != space or not Stack(env).has_step:
        return
    usual = _played(env, None)
    differing = {
        np.dtype(kind).kind for kind in kinds if any(map(_differ, usual, _played(env, kind)))
    }
    if differing and not any(map(_differ, usual, _played(env, None))):
        policy.reader.misread_kinds = frozenset(differing)
