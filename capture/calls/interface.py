"""What an environment must offer for a capture, and its actions one by one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium import spaces

from ...core.actions import each_action, why_not_listed
from ...core.checks import InputError
from ...core.spaces import Space, all_actions, is_compound
from ..wrappers.stack import Stack

OLD_GYM = (
    "That is how the old `gym` did it. Port it to Gymnasium, or wrap it, as Gymnasium's "
    "migration guide shows."
)


def check_interface(stack: Stack) -> None:
    """Refuse at once what is no Gymnasium environment, or has actions that cannot be listed."""
    env, name = stack.env, type(stack.bare).__name__
    both = [getattr(env, each, None) for each in ("observation_space", "action_space")]
    if any(type(space).__module__.startswith("gym.") for space in both):
        raise InputError(f"{name} has the spaces of `gym`, not of `gymnasium`. {OLD_GYM}")
    if not (all(isinstance(space, spaces.Space) for space in both) and hasattr(env, "__dict__")):
        inside = next((n for n in ("env", "_env", "unwrapped") if hasattr(env, n)), None)
        hint = f" If it wraps one, pass that, perhaps its `{inside}`." if inside else ""
        raise InputError(
            f"{env!r:.80} is not a Gymnasium environment: it lacks Gymnasium's observation_space or"
            f" action_space. Give an environment, a vector of them, an id or a game's name.{hint}"
        )
    if why := why_not_listed(env.action_space):
        raise InputError(f"{stack.name} cannot be solved: {why}")


def _copied(action: Any) -> Any:
    if type(action) is dict:
        return {key: _copied(each) for key, each in action.items()}
    if type(action) is tuple:
        return tuple(map(_copied, action))
    return action.copy() if action.ndim else action


def action_makers(space: Space) -> list[Callable[[], Any]]:
    """Return the actions by number, each as a function that gives a fresh one."""
    actions = each_action(space, all_actions(space))
    if is_compound(space):
        return [partial(_copied, each) for each in actions]
    return [each.item if isinstance(space, spaces.Discrete) else each.copy for each in actions]


def _in_words(action: Any) -> str:
    if type(action) is dict:
        return f"({', '.join(f'{key}={_in_words(each)}' for key, each in action.items())})"
    if type(action) is tuple:
        return f"({', '.join(map(_in_words, action))})"
    return str(tuple(action.ravel().tolist()) if action.ndim else action)


def action_names(space: Space) -> tuple[str, ...]:
    """Return the actions by number, in words."""
    return tuple(f"action {_in_words(each)}" for each in each_action(space, all_actions(space)))
