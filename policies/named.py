"""Policies that are given by name, such as "optimal" or "random"."""

from ..core.arrays import Array
from ..core.checks import InputError
from ..exact.values.policy_values import PolicyValues
from .base import Answer, PolicyAdapter
from .view import View


class NamedAdapter(PolicyAdapter):
    """One of the problem's own policies. It knows the state, so no wrapper comes between."""

    def __init__(self, name: str, view: View) -> None:
        super().__init__(name, view)
        self._policy = view.problem.policy(name)

    def __call__(self, states: Array) -> Answer:
        return self._policy(states)

    def evaluate(self) -> PolicyValues:
        return self.view.problem.evaluate(self._policy)  # the problem may know a shorter way


def adapt(source: object, view: View, *_: object) -> NamedAdapter | None:
    """Return the adapter of a name."""
    if not isinstance(source, str):
        return None
    if source.endswith(".zip"):
        raise InputError(f"{source!r} is a file. Load it first, as with PPO.load({source!r}).")
    return NamedAdapter(source, view)
