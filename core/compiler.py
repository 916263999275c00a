"""Compiling kernels with Numba. This is the only module that imports it."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite
import numba
import numba.cpython.hashing  # it defines symbols, without which some loaded code would crash
import numpy as np
from llvmlite import ir
from numba.core import config
from numba.core.caching import NullCache
from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.types.containers import BaseTuple
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

from .cache_files import digest
from .hooks import unpatched
from .kernel_cache import CachedKernel
from .progress import waiting

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILING = "Compiling the loops that this work needs; later runs will load them"


def _described(kind: Any) -> object:
    """Return a type with the names of its fields, which its text leaves out."""
    if isinstance(kind, tuple | BaseTuple):
        return str(kind), getattr(kind, "fields", None), [_described(each) for each in kind]
    return str(kind)


class _Store(NullCache):  # type: ignore[misc]
    """A kernel's files, in the form of Numba's own cache."""

    def __init__(self, files: CachedKernel, context: Any) -> None:
        self.files = files
        versions = numba.__version__, llvmlite.__version__, np.__version__
        settings = _OPTIONS, config.BOUNDSCHECK, config.OPT, config.DEBUGINFO_DEFAULT
        self._setting = versions, settings, context.codegen().magic_tuple()

    def key(self, signature: Any) -> str:
        return digest(self._setting, _described(signature))

    def load_overload(self, signature: Any, context: Any) -> Any:
        if code := self.files.load(self.key(signature)):
            rtsys.initialize(context)  # all that loading needs; the rest of Numba is slow to start
            with suppress(ImportError, AttributeError):  # a class in the signature has moved
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # which are addresses in this process
            self.files.save(self.key(signature), dumps(result._reduce()))


class _Entry(CPUDispatcher):  # type: ignore[misc]
    """A kernel that Python calls. One process compiles it, and the others load it."""

    def compile(self, signature: Any) -> Any:
        store = self._cache
        with unpatched(), global_compiler_lock:
            if store.files.load(store.key(signature)):
                return super().compile(signature)
            with store.files.turn(), waiting(_COMPILING):
                return super().compile(signature)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    """A kernel that other kernels call. It becomes part of their code."""

    def get_call_template(self, arguments: Any, named: Any) -> Any:
        """Compile it once for all values of a constant argument, and not once for each."""
        return super().get_call_template([unliteral(each) for each in arguments], named)


def entry(source: Callable[..., Any], options: dict[str, Any], files: CachedKernel) -> Any:
    """Return a function that compiles `source` when it is called, or loads it from `files`."""
    dispatcher = _Entry(source, targetoptions=_OPTIONS | options)
    dispatcher._cache = _Store(files, dispatcher.targetctx)
    return dispatcher


def helper(source: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return `source` as kernels call it, without the costly code that reads Python's objects."""
    return _Helper(source, targetoptions=_OPTIONS | options | {"no_cpython_wrapper": True})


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


@intrinsic  # type: ignore[untyped-decorator]
def intrinsic_widen(_: Any) -> Any:
    """Set the attribute that `widen` stands for, which llvmlite's own `add` does not know."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.void(), build
