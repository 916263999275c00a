"""A little seeded random play in someone's environment."""

from collections.abc import Callable, Iterator
from typing import Any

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


def random_play(env: Any, steps: int, **reset_arguments: object) -> Iterator[Returned]:
    """Yield the result of each reset and step of an environment or a Gymnasium vector."""
    env.action_space.seed(0)
    is_over = True
    for step in range(steps):
        if is_over:
            yield _attempt(env.reset, seed=step, **reset_arguments)
        yield (result := _attempt(env.step, env.action_space.sample()))
        is_over = ends_episode(env, result)
