"""The entries of a shuffled array as plain values, and what NumPy would make of each."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.backup import fill

_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_OTHERS = "lt le gt ge eq ne neg pos abs invert index contains call".split()  # noqa: SIM905
_BUILTINS: tuple[Any, ...] = (bool, int, float, complex, str, repr, format, round, divmod)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda own, other: function(other, own)


# By the name of a special method, the function of its arguments that does the same.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, f"__{name}__") for name in (*_BINARY, *_OTHERS, "delitem")},
    **{f"i{name}": getattr(operator, f"__i{name}__") for name in _BINARY},
    **{f"r{name}": _reflected(getattr(operator, f"__{name}__")) for name in _BINARY},
    **{each.__name__: each for each in (*_BUILTINS, math.floor, math.ceil, math.trunc)},
    "rdivmod": _reflected(divmod),
    "reduce_ex": lambda value, protocol: value.__reduce_ex__(protocol),
}


class Layout(NamedTuple):
    """The type of an array, and the shape of each entry along its first axis."""

    dtype: np.dtype[Any]
    row: tuple[int, ...]

    @property
    def form(self) -> Any:
        """That of one entry, for `in_form`."""
        return None if self.dtype.hasobject else self.dtype

    def array(self, values: list[Any]) -> Array:
        """Return the real array with these entries."""
        made = np.empty((len(values), *self.row), self.dtype)
        if self.dtype.hasobject:
            fill(made, values)
        elif values:
            made[...] = values
        return made


def entries_of(array: Array) -> list[Any]:
    """Return the entries along an array's first axis as Python's values, with tuples for rows."""
    if array.ndim <= 2:
        return array.tolist() if array.ndim == 1 else list(map(tuple, array.tolist()))
    return [tuple(entries_of(each)) for each in array]


class Arithmetic(NamedTuple):
    """One of the `OPERATIONS`, between a number and an array of the type `given`."""

    name: str
    number: Any
    given: np.dtype[Any]
    result: np.dtype[Any]


def in_form(value: Any, form: Any) -> Any:
    """Return an array's entry in a form. An entry is kept as a Python value, and a row as a tuple.

    For `list` that is as `tolist` gives it, and for a dtype as indexing does. For `Arithmetic` it
    is the entry of the result.
    """
    if form is None:
        return value
    if type(form) is Arithmetic:
        found = OPERATIONS[form.name](np.array([value], form.given), form.number)
        return found.astype(form.result).item()
    if form is list:
        return [in_form(each, list) for each in value] if type(value) is tuple else value
    return np.array(value, form) if type(value) is tuple else form.type(value)
