"""Shadows for the functions that would make a plain number of a placeholder for a draw.

`math.exp(x)`, `np.float32(x)` and `np.array([x], float)` must each be given a true float. So in a
module that has passed a placeholder to one, the names `math` and `np` stand for these meanwhile.
"""

import builtins
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from ...core.heap import is_tensor
from ...core.undo import undoing
from ..chance.paths import Chance, Interval
from ..chance.proxy import Proxy, unproxied
from ..chance.seeds import Seed
from ..chance.signals import Restart
from .forms import Variable
from .real import Real, cast, compute, shadow, users_frame
from .real_arrays import RealArray, as_array

# By the id of some globals, a name, and whether its arrays are to hold placeholders: those globals.
Shadowed = dict[tuple[int, str, bool], dict[str, Any]]
_IN_NUMPY = {"atan": "arctan", "asin": "arcsin", "acos": "arccos", "atanh": "arctanh"}
_IN_NUMPY |= {"asinh": "arcsinh", "pow": "power", "radians": "deg2rad", "degrees": "rad2deg"}
_MAKES_ARRAYS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_MAKES_NEW_ARRAYS = (np.array, np.copy, np.empty, np.full, np.ones, np.zeros, np.zeros_like)
ROOMY = 256  # items
_CASTS = (float, int, np.float16, np.float32, np.float64, np.int64)


def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return bool(abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def _call_math(function: Any, *args: Any, **options: Any) -> Any:
    from scipy import special

    if function is math.fsum:
        items = list(args[0])
        return cast(sum(items), float) if Real in map(type, items) else function(items)
    if function is math.dist and Real in map(type, (*args[0], *args[1])):
        function, args = math.hypot, tuple(a - b for a, b in zip(*args, strict=True))
    if Real not in map(type, args):
        return function(*args, **options)
    name, numbers = function.__name__, [cast(each, float) for each in args]
    if function is math.isclose:
        return _isclose(*numbers, **options)
    if function is math.hypot:
        return _call_math(math.sqrt, sum(each * each for each in numbers))
    if function is math.copysign:
        return abs(numbers[0]) * (-1 if numbers[1] < 0 else 1)
    if function is math.log and len(args) == 2:
        return _call_math(function, args[0]) / _call_math(function, args[1])
    ufunc = getattr(special if name in ("erf", "erfc") else np, _IN_NUMPY.get(name, name), None)
    if type(ufunc) is not np.ufunc or ufunc.nin != len(args) or name in ("remainder", "ldexp"):
        return function(*args, **options)
    return compute(function, ufunc, *numbers)


def _call(function: Any, *args: Any, **options: Any) -> Any:
    given: list[Any] = list(map(unproxied, args))
    options = {name: unproxied(each) for name, each in options.items()}
    if not given or not (function in _CASTS or function in _MAKES_ARRAYS or _takes_lists(function)):
        return function(*given, **options)
    if function in (float, int) and _is_one_item(given[0]):
        given[0] = given[0].item()  # which may be a placeholder
    first = as_array(given[0])
    if type(first) not in (Real, RealArray):
        return function(*given, **options)
    if function in (float, int):
        return cast(first if type(first) is Real else first.item(), unproxied(function))
    if function in _CASTS:
        return cast(first, function) if type(first) is Real else first.astype(function)
    if function not in _MAKES_ARRAYS:
        return function(first, *given[1:], **options)
    array = first if type(first) is RealArray else as_array([first]).reshape(())
    dtype: Any = given[1] if len(given) > 1 else options.get("dtype")
    kind = array.dtype if dtype is None else np.dtype(dtype)
    if function is np.array or options.get("copy") or kind != array.dtype:
        array = array.astype(kind)
    return array.reshape((1,) * (options.get("ndmin", 0) - array.ndim) + array.shape)


def _is_one_item(value: Any) -> bool:
    return type(value) is Seed or (is_tensor(value) and value.numel() == 1)


def _takes_lists(function: Any) -> bool:
    """Return whether a list as its first argument is the same as an array."""
    names = ("around", "clip", "digitize", "dot", "mean", "round", "sum")
    return type(function) is np.ufunc or function.__name__ in names


def _make_roomy(function: Any, *args: Any, **options: Any) -> Any:
    """Make an array. A small one of floats is made so that placeholders can be written into it."""
    made = _call(function, *args, **options)
    if type(made) is not np.ndarray or made.dtype.kind != "f" or made.size > ROOMY:
        return made
    roomy = made.astype(object).view(RealArray)
    roomy.stands_for = made.dtype.type
    return roomy


class _Module:
    """What stands for `math` or NumPy."""

    def __init__(self, module: ModuleType, is_roomy: bool) -> None:
        self.__module, self.__is_roomy = module, is_roomy

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__module, name)
        if callable(found) and (found in _CASTS or not isinstance(found, type)):
            vars(self)[name] = found = _shadow_of(found, self.__is_roomy)
        return found


@cache
def _shadow_of(original: Any, is_roomy: bool) -> Any:
    if isinstance(original, ModuleType):
        return _Module(original, is_roomy)
    if is_roomy and original in _MAKES_NEW_ARRAYS:
        return Proxy(original, _make_roomy)
    if isinstance(original, type) and original not in _CASTS:
        return original
    is_math = getattr(original, "__module__", None) == "math"
    call: Callable[..., Any] = _call_math if is_math else _call
    return Proxy(original, call)


def accommodate(
    chance: Chance, draws: list[Interval], error: BaseException, eager: set[object]
) -> None:
    """Restart with less of the placeholders on which some code has failed, if that is possible.

    That is with new shadows, or failing those with a true float for one more of these `draws`: the
    latest, and first of those that no test has narrowed.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if users_frame(frame) is frame:
            shadow(chance, frame)
    ranked = [
        ((each.low, each.high) == each.law.support, number, each.law)
        for number, each in enumerate(draws)
        if type(each) is Variable and eager.isdisjoint([each.law, (each.law, number)])
    ]
    if ranked:
        _, number, law = max(ranked)
        eager.add((law, number))
        raise Restart


def make_room(names: Shadowed) -> None:
    """Restart with shadows whose new arrays can hold placeholders, unless they are in place."""
    roomy = {(module, name, True): each for (module, name, _), each in names.items()}
    if not roomy.keys() <= names.keys():
        names |= roomy
        raise Restart


@contextmanager
def shadowing(names: Shadowed) -> Iterator[None]:
    """Shadow these global names meanwhile."""
    before = [(module, name, module.get(name), roomy) for (_, name, roomy), module in names.items()]

    def undo() -> None:
        for module, name, value, _ in before:
            if value is None:
                module.pop(name, None)
            else:
                module[name] = value

    with undoing(undo):
        for module, name, value, is_roomy in before:
            if type(value) is Proxy:  # it shadows a built-in for other placeholders
                module[name] = Proxy(value, _call)
            else:
                module[name] = _shadow_of(
                    getattr(builtins, name) if value is None else value, is_roomy
                )
        yield
