"""From whatever a user calls a policy to a `PolicyAdapter`."""

import sys
from typing import Any

from ..core.arrays import Array
from ..core.checks import InputError
from ..exact.box_problem import ContinuousPolicy
from ..exact.policy_values import PolicyValues
from .base import GreedyModel, PolicyAdapter
from .functions import FunctionAdapter, PredictAdapter
from .tabular import TabularAdapter, TabularModel
from .view import View


class NamedAdapter(PolicyAdapter):
    """One of the problem's own policies. It knows the state, so no wrapper comes between."""

    def __init__(self, name: str, view: View) -> None:
        super().__init__(name, view)
        self._policy = view.problem.policy(name)

    def __call__(self, states: Array) -> Array | ContinuousPolicy:
        return self._policy(states)

    def evaluate(self) -> PolicyValues:
        return self.view.problem.evaluate(self._policy)  # the problem may know a shorter way


def as_policy(thing: Any, view: View, deterministic: bool = True) -> PolicyAdapter:
    """Adapt a policy's name, an SB3 model, an object with SB3's `predict`, or a function.

    With `deterministic=False`, a model acts by its own distribution.
    """
    if isinstance(thing, str):
        return NamedAdapter(thing, view)
    if "stable_baselines3" in sys.modules:  # or it can be nothing of SB3's, and torch is spared
        from . import sb3

        if sb3.is_model(thing):
            return sb3.adapt(thing, view, deterministic)
        sb3.check_usable(thing, view)  # it may forward to a model
    if getattr(thing, "predict", None) is None:
        if not callable(thing):
            raise InputError(
                f"The policy is {thing!r}. Give a policy's name, a model with predict(), or a "
                "function from a batch of observations to a batch of actions."
            )
        return FunctionAdapter(thing, view)
    if not (deterministic or isinstance(thing, GreedyModel)):
        raise InputError(
            f"deterministic=False needs the action distribution of {type(thing).__name__}, which "
            "predict() only samples from. Pass a function that returns its probabilities."
        )
    return (TabularAdapter if type(thing) is TabularModel else PredictAdapter)(thing, view)
