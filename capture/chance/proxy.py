"""A replacement for a function or a class that passes for the original."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Proxy:
    """An object that acts as `original` wherever it can, but whose calls go to `call`."""

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        self._original, self._call = original, call

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(self._original, *args, **options)

    def __instancecheck__(self, thing: object) -> bool:
        return isinstance(thing, self._original)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._original)

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (self._original,)

    def __or__(self, other: Any) -> Any:
        return self._original | getattr(other, "_original", other)

    __ror__ = __or__

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __getattr__(self, name: str) -> Any:
        return np.dtype(self._original) if name == "dtype" else getattr(self._original, name)


def unproxied(value: object) -> object:
    """Return what `value` stands for if it is a `Proxy`, or else itself."""
    return unproxied(value._original) if type(value) is Proxy else value
