"""The names that users know states and actions by."""

from collections.abc import Hashable

from ..core.arrays import hashable
from ..core.spaces import all_actions, one_by_one
from ..exact.actions import DiscreteActions
from ..games.explicit import ExplicitMDP
from ..games.wording import Wording
from .view import View


def observation_labels(view: View) -> list[Hashable]:
    """Return each row's observation, as a key."""
    distinct, inverse = view.distinct(view.problem.states)
    labels = list(map(hashable, one_by_one(view.observation_space, view.observe(distinct))))
    return labels if isinstance(inverse, slice) else [labels[i] for i in inverse.tolist()]


def state_labels(view: View) -> list[Hashable]:
    """Return each row's label. In someone's environment that is its observation, and may repeat."""
    game, states = view.problem.game, view.problem.states
    if isinstance(game, ExplicitMDP) and game.is_foreign:
        return observation_labels(view)
    return Wording(game).state_labels(states)


def action_labels(view: View) -> list[Hashable]:
    """Return each action's label. A `Box` has none."""
    problem = view.problem
    if not isinstance(problem.action_space, DiscreteActions):
        return []
    own = Wording(problem.game).action_labels if problem.action_map is None else None
    space = view.action_space
    return list(map(hashable, one_by_one(space, all_actions(space))) if own is None else own)
