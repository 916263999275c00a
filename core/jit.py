"""Compiling kernels with Numba.

Numba checks only a kernel's own file for changes, so a kernel and the kernels that it calls share a
file. None checks bounds: the function in front of each does.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
U: Any = np.uint64  # an unsigned index spares Numba its check for negative ones
SIGNED: Any = np.int64


def _compiled(function: F, **options: Any) -> F:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return numba.njit(**options)(function)


def kernel(function: F) -> F:
    """Compile a kernel that releases the GIL, and is cached on disk."""
    return _compiled(function)


def inlined(function: F) -> F:
    """Compile a kernel that is inlined into those that call it."""
    return _compiled(function, forceinline=True)


def lean(function: F) -> F:
    """Compile an inlined kernel that makes no arrays, and so need not count references to any."""
    return _compiled(function, forceinline=True, _nrt=False, fastmath={"contract"})


def summing(function: F) -> F:
    """Compile a kernel whose sums may be reordered, so that they vectorise."""
    return _compiled(function, fastmath={"reassoc", "contract"})


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load array[index] into the cache. An index past the end does no harm."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, number = builder.bitcast(builder.gep(data, [arguments[1]]), voidptr_t), int32_t
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, number, number, number])
        call = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, number(0), number(3), number(1)])  # to read, and keep, data
        return context.get_dummy_value()

    return numba.void(array, numba.int64), build


@lean
def fetch_edges(successor: Any, coef: Any, first: int, stop: int) -> None:
    """Prefetch a span of edges, for a loop whose order the processor cannot foresee."""
    for e in range(first, stop + 7, 8):
        prefetch(coef, e)
        prefetch(successor, e)
