"""A little seeded random play in someone's environment."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ..core.spaces import is_compound
from .wrappers.roles import is_vector

Returned = tuple[Any, ...] | Exception  # what a reset or a step returned, or else raised


def _attempt(method: Callable[..., Any], *arguments: object, **named: object) -> Returned:
    try:
        return tuple(method(*arguments, **named))
    except Exception as error:  # as an action that is masked may raise
        return error


def ends_episode(env: object, result: Returned) -> bool:
    """Return whether `env` must now be reset. A vector resets itself, except after an error."""
    return isinstance(result, Exception) or (not is_vector(env) and any(result[2:4]))


def _one_for_each(vector: Any) -> object:
    actions = [vector.action_space.sample() for _ in range(vector.num_envs)]
    return actions if is_compound(vector.action_space) else np.array(actions)


def random_play(env: Any, steps: int, **reset_arguments: object) -> Iterator[Returned]:
    """Yield the result of each reset and step of an environment, or of a vector of either kind."""
    env.action_space.seed(0)
    is_over, is_sb3s = True, is_vector(env) and not isinstance(env, VectorEnv)
    for step in range(steps):
        if is_over:
            yield _attempt(env.reset, **{} if is_sb3s else {"seed": step, **reset_arguments})
        action = _one_for_each(env) if is_sb3s else env.action_space.sample()
        yield (result := _attempt(env.step, action))
        is_over = ends_episode(env, result)
