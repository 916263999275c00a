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

from ...core.undo import undoing
from .forms import Variable
from .paths import Chance
from .proxy import Proxy, unproxied
from .real import Real, cast, compute, shadow, users_frame
from .real_arrays import RealArray, as_array

_IN_NUMPY = {"atan": "arctan", "asin": "arcsin", "acos": "arccos", "atanh": "arctanh"}
_IN_NUMPY |= {"asinh": "arcsinh", "pow": "power", "radians": "deg2rad", "degrees": "rad2deg"}
_MAKES_ARRAYS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_CASTS = (float, int, np.float16, np.float32, np.float64, np.int64)


def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return bool(abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def _call_math(function: Any, *args: Any, **options: Any) -> Any:
    from scipy import special

    if function is math.fsum:
        items = list(args[0])
        return cast(sum(items), float) if Real in map(type, items) else function(items)
    if Real not in map(type, args):
        return function(*args, **options)
    name, numbers = function.__name__, [cast(each, float) for each in args]
    if function is math.isclose:
        return _isclose(*numbers, **options)
    if function is math.copysign:
        return abs(numbers[0]) * (-1 if numbers[1] < 0 else 1)
    if function is math.log and len(args) == 2:
        return _call_math(function, args[0]) / _call_math(function, args[1])
    ufunc = getattr(special if name in ("erf", "erfc") else np, _IN_NUMPY.get(name, name), None)
    if type(ufunc) is not np.ufunc or ufunc.nin != len(args) or name in ("remainder", "ldexp"):
        return function(*args, **options)
    return compute(function, ufunc, *numbers)


def _call(function: Any, *args: Any, **options: Any) -> Any:
    given = list(map(unproxied, args))
    options = {name: unproxied(each) for name, each in options.items()}
    if not given or not (function in _CASTS or function in _MAKES_ARRAYS or _takes_lists(function)):
        return function(*given, **options)
    first = as_array(given[0])
    if type(first) not in (Real, RealArray):
        return function(*given, **options)
    if function in (float, int):
        return cast(first if type(first) is Real else first.item(), function)
    if function in _CASTS:
        return cast(first, function) if type(first) is Real else first.astype(function)
    if function not in _MAKES_ARRAYS:
        return function(first, *given[1:], **options)
    array = first if type(first) is RealArray else as_array([first]).reshape(())
    dtype = given[1] if len(given) > 1 else options.get("dtype")
    kind = array.dtype if dtype is None else np.dtype(dtype)
    if function is np.array or options.get("copy") or kind != array.dtype:
        array = array.astype(kind)
    return array.reshape((1,) * (options.get("ndmin", 0) - array.ndim) + array.shape)


def _takes_lists(function: Any) -> bool:
    """Return whether a list as its first argument is the same as an array."""
    names = ("around", "clip", "digitize", "dot", "mean", "round", "sum")
    return type(function) is np.ufunc or function.__name__ in names


class _Module:
    """What stands for `math` or NumPy."""

    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__module, name)
        if callable(found) and (found in _CASTS or not isinstance(found, type)):
            vars(self)[name] = found = _shadow_of(found)
        return found


@cache
def _shadow_of(original: Any) -> Any:
    if isinstance(original, ModuleType):
        return _Module(original)
    if isinstance(original, type) and original not in _CASTS:
        return original
    is_math = getattr(original, "__module__", None) == "math"
    call: Callable[..., Any] = _call_math if is_math else _call
    return Proxy(original, call)


def shadow_callers(chance: Chance, error: BaseException | None) -> None:
    """Restart with new shadows, if NumPy may have failed on a list of placeholders."""
    has_draws = any(type(each) is Variable for each in chance.uniforms)
    if has_draws and isinstance(error, TypeError | AttributeError):
        *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
        if frame := users_frame(innermost):
            shadow(chance, frame)


@contextmanager
def shadowing(names: dict[tuple[int, str], dict[str, Any]]) -> Iterator[None]:
    """Shadow these global names meanwhile. Each is given with its module's variables."""
    before = [(module, name, module.get(name)) for (_, name), module in names.items()]

    def undo() -> None:
        for module, name, value in before:
            if value is None:
                module.pop(name, None)
            else:
                module[name] = value

    with undoing(undo):
        for module, name, value in before:
            original = getattr(builtins, name) if value is None else unproxied(value)
            module[name] = _shadow_of(original)
        yield
