"""Replacements for built-ins such as `float` and `len`, which let a placeholder pass through."""

import builtins
from types import GeneratorType
from typing import Any

from ...core.heap import is_tensor
from ..chance.proxy import Proxy
from ..chance.seeds import Seed
from ..continuous.real import Real
from ..continuous.real_arrays import RealArray
from .accumulator import Accumulator, Items, StandIn
from .counters import Formula

_SUMMARIES = (sum, max, min, any, all)


def _call_builtin(builtin: Any, *args: Any, **options: Any) -> Any:
    if builtin in (int, float) and len(args) == 1 and is_tensor(args[0]) and args[0].numel() == 1:
        args = (args[0].item(),)  # which may be a placeholder
    if builtin is int and len(args) == 1 and type(args[0]) is Seed:
        return args[0].item()
    if builtin is float and args and type(args[0]) in (Real, RealArray):
        return args[0].as_float()
    if builtin is float and args and type(args[0]) is Formula:
        return args[0].apply(float, args[0])
    if args and type(args[0]) is GeneratorType and args[0].gi_frame and builtin in _SUMMARIES:
        items = args[0].gi_frame.f_locals.get(".0")  # what a generator expression goes over
        if type(items) is Items:
            return items.summed(args[0])
    if builtin is print:
        return print(*(each for each in args if type(each) is not Accumulator), **options)
    if builtin in (len, iter) and len(args) == 1 and issubclass(type(args[0]), StandIn):
        return args[0].summary(builtin)
    found = next((each for each in args if type(each) is Accumulator), None)
    if found is None or (builtin is len and found.length is not None):
        return builtin(*args, **options)
    return found.derive(*args)


def shadow_of(builtin: str) -> Proxy:
    """Return a replacement for a built-in, which gives an `Accumulator` when it is given one."""
    return Proxy(getattr(builtins, builtin), _call_builtin)
