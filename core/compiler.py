"""Compiling kernels with Numba. This is the only module that imports it."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.extending import intrinsic


def dispatcher(source: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return a function that compiles `source` when it is called, or loads it from the cache."""
    options = options | {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(source)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return numba.njit(**options)(source)


@intrinsic  # type: ignore[untyped-decorator]
def intrinsic_prefetch(_: Any, array: Any, index: Any) -> Any:
    """Emit the instruction that `prefetch` stands for."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, number = builder.bitcast(builder.gep(data, [arguments[1]]), voidptr_t), int32_t
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, number, number, number])
        call = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, number(0), number(3), number(1)])  # to read, and keep, data
        return context.get_dummy_value()

    return numba.void(array, numba.int64), build
