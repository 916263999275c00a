"""Reading a pickle as data. Nothing that it names is imported, and nothing is called.

`describe` gives each object as a `Described`: the name of its class or function, with the arguments
and the state that it would have been made from. `rebuild` then makes arrays and spaces from those
descriptions, by our own calls, and refuses every other object.
"""

import pickle
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.spaces import Space


class Described:
    """An object in a pickle. A class or function that the pickle only names is a subclass."""

    name: str  # such as "numpy.dtype"
    arguments: tuple[Any, ...]
    items: dict[Any, Any]  # if it is a kind of dict
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> "Described":
        described = super().__new__(cls)
        described.arguments, described.items = arguments, {}
        return described

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, _: Any) -> None:
        """Drop the elements, since no kind of list is rebuilt."""

    def __call__(self, *_: Any) -> "Described":
        """Stand for the result of a function that the pickle itself defines."""
        return type(self)()


class _Describer(pickle.Unpickler):
    """An unpickler that finds a `Described` for every name."""

    def find_class(self, module: str, name: str) -> type[Described]:
        return type("Named", (Described,), {"name": f"{module}.{name}"})


def describe(pickled: bytes) -> Any:
    """Return a pickle's numbers, text and containers as they are, and all else as `Described`."""
    return _Describer(BytesIO(pickled)).load()


class NeedsCode(InputError):
    """The error for a file that describes what only its own code, or an import, could make."""

    def __init__(self, name: str) -> None:
        what = "a class or function of its own" if name.startswith("cloudpickle.") else name
        super().__init__(f"it needs {what}, and no code is run from a file")


def _dtype(described: Described) -> np.dtype[Any]:
    dtype = np.dtype(str(described.arguments[0]))
    if dtype.kind not in "biuf":
        raise InputError(f"it holds an array of {dtype}, which is no kind of number")
    return dtype.newbyteorder(described.state[1])


def _array(data: bytes, dtype: Described, shape: tuple[int, ...], order: Any = "C") -> Array:
    return np.frombuffer(data, _dtype(dtype)).reshape(shape, order=order).copy()


def _from_numpy(kind: str, described: Described) -> Any:
    """Return the dtype, scalar or array that NumPy's function `kind` would make."""
    if kind == "dtype":
        return _dtype(described)
    if kind == "scalar":
        dtype, data = described.arguments
        return _array(data, dtype, ())[()]
    if kind == "_frombuffer":
        return _array(*described.arguments)
    if kind == "_reconstruct":
        _, shape, dtype, is_fortran, data = described.state
        return _array(data, dtype, shape, "F" if is_fortran else "C")
    raise NeedsCode(described.name)


def _space(kind: str, described: Described) -> Space:
    """Return the space that Gymnasium's class `kind` would make."""

    def field(name: str) -> Any:
        return rebuild(described.state.get(name))

    if kind == "Box":
        return spaces.Box(field("low"), field("high"), field("_shape"), field("dtype"))
    if kind == "Discrete":
        space = spaces.Discrete(field("n"), start=field("start") or 0)
        space.dtype = field("dtype")  # which older Gymnasiums take no argument for
        return space
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(field("nvec"), field("dtype"), start=field("start"))
    if kind == "MultiBinary":
        return spaces.MultiBinary(field("n"))
    if kind == "Dict":
        return spaces.Dict(list(field("spaces").items()))  # a list keeps its order
    raise NeedsCode(described.name)


def rebuild(value: Any, classes: Mapping[str, type] | None = None) -> Any:
    """Return the plain data, arrays and spaces that `value` describes.

    Args:
        value: what `describe` gave, or a part of it.
        classes: those that it may name, by their full names. None of them is called.
    """
    if isinstance(value, dict):
        return {rebuild(key): rebuild(each, classes) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(rebuild(each, classes) for each in value)
    if isinstance(value, type) and issubclass(value, Described):
        if classes is None or value.name not in classes:
            raise NeedsCode(value.name)
        return classes[value.name]
    if not isinstance(value, Described):
        return value
    module, _, kind = value.name.rpartition(".")
    if value.name == "collections.OrderedDict":
        return rebuild(value.items, classes)
    if module.partition(".")[0] == "numpy":
        return _from_numpy(kind, value)
    if module.startswith("gymnasium.spaces."):
        return _space(kind, value)
    raise NeedsCode(value.name)
