"""Turning whatever a user calls a policy into a `PolicyAdapter`.

Each kind of policy has a module with a function `adapt`, and an entry in `KINDS`.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import TypeAlias

from ..core.checks import InputError
from . import functions, lookups, mixed, named, openspiel, predict, tabular
from .base import PolicyAdapter
from .functions import FunctionAdapter
from .user_code.answers import Output
from .view import View

# Given the arguments of `as_policy`, it returns an adapter, or None for a policy of another kind.
Kind: TypeAlias = Callable[[object, View, bool, Output], PolicyAdapter | None]


def once_imported(library: str, module: str) -> Kind:
    """Return the kind in `module`, which is not loaded until the user has imported `library`."""

    def adapt(*arguments: object) -> PolicyAdapter | None:
        is_possible = library in sys.modules
        return import_module(module, __package__).adapt(*arguments) if is_possible else None

    return adapt


_TORCH = once_imported("torch", ".torch")

# The first that takes a policy has it.
KINDS: list[Kind] = [
    named.adapt,
    mixed.adapt,
    openspiel.adapt,
    lookups.adapt,
    once_imported("stable_baselines3", ".sb3"),
    tabular.adapt,
    predict.adapt,
    _TORCH,
    functions.adapt,
]


def as_policy(
    source: object, view: View, deterministic: bool = True, output: Output = None
) -> PolicyAdapter:
    """Return the adapter of a policy of any kind.

    Args:
        source: the policy, as the user gave it.
        view: the problem that it is to act in.
        deterministic: with False, whatever has a distribution acts by it.
        output: what the policy's numbers are, if they are not actions or probabilities.
    """
    adapters = (kind(source, view, deterministic, output) for kind in KINDS)
    if (adapter := next(filter(None, adapters), None)) is None:
        raise InputError(
            f"The policy is {source!r}. Give a policy's name, a model with predict(), a torch "
            "module, an array or a dict by state, or a function of observations."
        )
    if adapter.output != output:
        what = repr(source) if isinstance(source, str) else f"A {type(source).__name__}"
        raise InputError(
            f"{what} says itself how it acts, so output={output!r} has no use. Leave it out."
        )
    return adapter


def as_function(source: object, view: View) -> FunctionAdapter:
    """Return the adapter of a function of observations, a torch module, or a method of one."""
    module = _TORCH(source, view, True, None)
    return module if isinstance(module, FunctionAdapter) else FunctionAdapter(source, view)


def knows_the_state(source: object) -> bool:
    """Return whether a policy is a name or a table, which is listed and never called in play."""
    is_table = lookups.is_table(source) or mixed.is_mixed(source) or openspiel.is_policy(source)
    return isinstance(source, str) or is_table
