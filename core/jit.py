"""Compiling kernels. Numba checks only a kernel's own file for changes, so a kernel and the
kernels that it calls share a file. None checks bounds: the function in front of each does."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
U: Any = np.uint64  # an unsigned index spares Numba its check for negative ones


def _compiled(function: F, **options: Any) -> F:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return numba.njit(**options)(function)


def kernel(function: F) -> F:
    return _compiled(function)


def inlined(function: F) -> F:
    return _compiled(function, forceinline=True)


def summing(function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return _compiled(function, forceinline=True, fastmath={"reassoc", "contract"})
