"""What a model did under wrappers that rename or restrict its actions, in the game's own actions.

Its value is the same either way. Its regret and its map are against the game, not the wrapped one.
"""

import numpy as np

from ..core.arrays import Array, as_probabilities
from ..exact.actions import DiscreteActions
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
