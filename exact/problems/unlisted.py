"""States that can be asked about though their problem has no row for them."""

from functools import cached_property

from ...core.arrays import Array
from ...games.base import Choices
from ..problem import Problem
from ..states import StateIndex
from ..values.optimum import Optimum
from ..values.policy_values import PolicyValues


class Unlisted(Problem):
    """Some states of the problem `whole`, with an optimum that a game's own solver has found."""

    def __init__(self, whole: Problem, states: Array, legal: Array, optimum: Optimum) -> None:
        super().__init__(whole.game, whole.action_space, whole.opponent)
        self._whole, self._states, self._legal, self._optimum = whole, states, legal, optimum

    @cached_property
    def states(self) -> Array:
        return self._states

    @cached_property
    def final_states(self) -> Array:
        return self._whole.final_states

    @cached_property
    def index(self) -> StateIndex:
        return StateIndex(self.game, self._states, self._legal)

    @cached_property
    def optimum(self) -> Optimum:
        return self._optimum

    def evaluate_choices(self, choices: Choices) -> PolicyValues:
        raise NotImplementedError("Policies are valued in the whole problem.")
