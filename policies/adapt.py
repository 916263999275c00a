"""From whatever a user calls a policy to a `PolicyAdapter`."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.user_code import takes
from ..exact.policy_values import PolicyValues
from ..exact.quadrature import ContinuousPolicy
from .answers import Output
from .base import GreedyModel, PolicyAdapter, not_exact
from .functions import FunctionAdapter, PredictAdapter
from .lookups import LookupAdapter, is_array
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


def knows_the_state(thing: Any) -> bool:
    """Whether it is a name or a table, which is shown no observations."""
    is_code = callable(thing) or hasattr(thing, "predict")  # as a NamedTuple may be
    return (isinstance(thing, str | Mapping) or is_array(thing)) and not is_code


def has_predict(thing: Any) -> bool:
    """Whether it acts by SB3's `predict`. A network may have another method of that name."""
    predict = getattr(thing, "predict", None)
    if predict is None or not callable(thing) or takes(predict, "deterministic"):
        return predict is not None
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(predict).parameters.values())


def as_function(
    thing: Any, view: View, deterministic: bool = True, output: Output = None
) -> FunctionAdapter:
    """A function of observations, a torch module, or a method of one."""
    module = sys.modules["torch"].nn.Module if "torch" in sys.modules else ()
    if isinstance(thing, module) or isinstance(getattr(thing, "__self__", None), module):
        from .torch import ModuleAdapter

        return ModuleAdapter(thing, view, deterministic, output)
    return FunctionAdapter(thing, view, deterministic, output)


def _without_output(thing: Any, output: Output) -> None:
    if output is not None:
        what = repr(thing) if isinstance(thing, str) else f"A {type(thing).__name__}"
        raise InputError(
            f"{what} says itself how it acts, so output={output!r} has no use. Leave it out."
        )


def as_policy(
    thing: Any, view: View, deterministic: bool = True, output: Output = None
) -> PolicyAdapter:
    """Adapt a name, a table, a model, an object with SB3's `predict`, a module or a function.

    With `deterministic=False`, whatever has a distribution acts by it.
    """
    if isinstance(thing, str):
        _without_output(thing, output)
        if thing.endswith(".zip"):
            raise InputError(f"{thing!r} is a file. Load it first, as with PPO.load({thing!r}).")
        return NamedAdapter(thing, view)
    if knows_the_state(thing):
        return LookupAdapter(thing, view, deterministic, output)
    if "stable_baselines3" in sys.modules:  # or it can be nothing of SB3's, and torch is spared
        from . import sb3

        if sb3.is_model(thing):
            _without_output(thing, output)
            return sb3.adapt(thing, view, deterministic)
        sb3.check_usable(thing, view)  # it may forward to a model
    if not has_predict(thing):
        if not callable(thing):
            raise InputError(
                f"The policy is {thing!r}. Give a policy's name, a model with predict(), a torch "
                "module, an array or a dict by state, or a function of observations."
            )
        return as_function(thing, view, deterministic, output)
    if isinstance(thing, GreedyModel):
        _without_output(thing, output)
        adapter = (TabularAdapter if type(thing) is TabularModel else PredictAdapter)(thing, view)
        is_ours = type(thing).__module__.startswith("exactgym.") and "predict" not in vars(thing)
        adapter.checks = None if is_ours else adapter.checks
        return adapter
    if not (deterministic or output):
        raise not_exact(
            f"deterministic=False needs the action distribution of {type(thing).__name__}, which "
            "predict() only samples from. Pass a function that returns its probabilities."
        )
    return PredictAdapter(thing, view, deterministic, output)
