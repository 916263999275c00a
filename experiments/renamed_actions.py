"""What a model did under wrappers that rename or restrict its actions, in the game's own actions.

Its value is the same either way. Its regret and its map are against the game, not the wrapped one.
"""

import numpy as np

from ..core.arrays import Array, as_probabilities
from ..evaluation.play.costs import Costs, Places
from ..exact.actions import DiscreteActions
from ..exact.policy_values import PolicyValues
from ..policies.base import Behaviour, PolicyAdapter
from ..policies.view import View


class InGameActions(PolicyAdapter):
    """`inner` is greedy, in a problem with an `action_map`."""

    def __init__(self, inner: PolicyAdapter, view: View) -> None:
        super().__init__(inner.source, view)
        self._inner, self.note = inner, inner.note

    def __call__(self, states: Array) -> Array:
        offered = self._inner.view.problem.action_map
        assert offered is not None
        chosen = as_probabilities(np.asarray(self._inner(states)), offered.shape[1]).argmax(axis=1)
        own = offered[self.view.problem.index.rows_of(states), chosen]
        return own if isinstance(self.view.problem.action_space, DiscreteActions) else own[:, None]

    @property
    def scored(self) -> Behaviour:
        return self._inner.scored

    @property
    def can_sample(self) -> bool:
        return self._inner.can_sample

    def sampling(self, sampled: bool = True) -> PolicyAdapter:
        """Only its value is wanted, so it stays under the wrappers."""
        return self._inner.sampling(sampled)

    def zipped(self) -> bytes | None:
        return self._inner.zipped()


def in_game_actions(sampled: PolicyValues, action_map: Array, view: View) -> PolicyValues:
    """From the shares of the renamed actions that play was seen to take."""
    problem, costs, shares = view.problem, Costs(view), sampled.choices
    places = np.arange(len(shares))
    steps, rows = np.divmod(places, len(action_map))
    offered = action_map[rows]
    gaps = np.column_stack([costs.of(Places(rows), steps, actions) for actions in offered.T])
    values = PolicyValues(lambda: problem.optimum)
    values.visits, values.error = sampled.visits, sampled.error
    values.costs = (shares * np.where(shares > 0, gaps, 0)).sum(axis=1)
    if isinstance(problem.action_space, DiscreteActions):
        values.choices = np.zeros((len(places), problem.action_space.n))
        np.add.at(values.choices, (places[:, None], offered), shares)
    else:
        values.choices = (shares * offered).sum(axis=1, keepdims=True)
    return values
