"""What an environment must offer for a capture, and its actions one by one."""

import math
from collections.abc import Callable
from typing import Any

from gymnasium import spaces

from ...core.checks import InputError
from ...core.spaces import Space, action_sizes, all_actions
from ..wrappers.stack import Stack

MAX_ACTIONS = 100_000
OLD_GYM = (
    "That is how the old `gym` did it. Port it to Gymnasium, or wrap it in shimmy's "
    "GymV21CompatibilityV0."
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
    space = env.action_space
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind = "continuous, " * isinstance(space, spaces.Box)
        raise InputError(
            f"{stack.name} cannot be solved: its actions are {kind}{space}, and only Discrete and "
            "MultiDiscrete ones can be listed. Offer a finite choice, as DiscretizeAction does."
        )
    if math.prod(action_sizes(space)) > MAX_ACTIONS:
        raise InputError(
            f"{stack.name} has {math.prod(action_sizes(space)):,} actions, over the limit of "
            f"{MAX_ACTIONS:,}. Offer fewer."
        )


def action_makers(space: Space) -> list[Callable[[], Any]]:
    """Return the actions by number, each as a function that gives a fresh one."""
    return [each.copy if each.ndim else each.item for each in all_actions(space)]


def action_names(space: Space) -> tuple[str, ...]:
    """Return the actions by number, in words."""
    actions = all_actions(space)
    return tuple(f"action {tuple(a.ravel().tolist()) if a.ndim else a}" for a in actions)
