"""Networks for the finite action spaces that Stable-Baselines3 builds none for.

Such a network has a `MultiDiscrete` with an entry for each coordinate of the action. It trains in
that space, and its `predict` gives the environment's own actions.
"""

from functools import cache, wraps
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.actions import as_predicted
from ..core.spaces import Space, action_starts, is_finite, with_coordinates


def is_built_in(space: Space) -> bool:
    """Return whether an SB3 network gives actions of this space, once it has the space's shape."""
    if isinstance(space, spaces.MultiBinary):
        return isinstance(space.n, int)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return not np.any(space.start)
    return not is_finite(space)


@cache
def _converting(policy_class: Any) -> type:
    class Converting(policy_class):  # type: ignore[misc]
        exactgym_actions: Space

        @wraps(policy_class.predict)
        def predict(self, *arguments: Any, **named: Any) -> tuple[Any, Any]:
            digits, state = super().predict(*arguments, **named)
            space = self.exactgym_actions
            packed = with_coordinates(space, np.atleast_2d(digits) + action_starts(space))
            return as_predicted(space, packed, digits.ndim == 1), state

    return Converting


def give_actions_of(space: Space, policy: Any) -> None:
    """Have a policy's `predict` give actions of `space`. Its model's zips stay SB3's own."""
    policy.__class__, policy.exactgym_actions = _converting(policy.__class__), space
