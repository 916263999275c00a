"""Kernels: loops that Numba compiles, once there is enough work to pay for that.

Loading Numba takes longer than a small problem does, and compiling takes far longer. So a kernel at
first runs its own source in Python, or the NumPy expression that defines it. That must give the
same result, to rounding: in Python `U` and `SIGNED` are `int`, and so never wrap.

Numba checks only a kernel's own file for changes, so a kernel and the kernels that it calls share a
file. None checks bounds: the function in front of each does.
"""

import os
import types
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from time import thread_time
from typing import Any, NamedTuple, TypeVar, cast, overload

import numpy as np

from .checks import one_of

F = TypeVar("F", bound=Callable[..., Any])
U: Any = np.uint64  # an unsigned index spares Numba its check for negative ones
SIGNED: Any = np.int64

MODE_VARIABLE = "EXACTGYM_COMPILE"
MODES = ("auto", "always", "never")
ALLOWANCE = 1.0  # seconds that a process may spend in kernels that are not compiled
TRIFLE = 0.01  # seconds that each kernel may spend so, even after that
IN_PYTHON, IN_NUMPY = 3e-6, 3e-8  # seconds for one unit of work, such as an edge


def _largest_array(*arguments: object) -> int:
    sizes = (
        _largest_array(*each) if isinstance(each, tuple) else getattr(each, "size", 1)
        for each in arguments
    )
    return max(sizes, default=0)


class Uncompiled(NamedTuple):
    """How a kernel runs until it is compiled.

    Attributes:
        work: from its arguments, about how often its innermost loop runs.
        numpy: the NumPy expression that defines it, to run in place of its source.
    """

    work: Callable[..., float] = _largest_array
    numpy: Callable[..., Any] | None = None


class Kernel:
    """A function that is compiled when the time that it takes without has grown too long."""

    spent = 0.0  # by all kernels

    def __init__(
        self, source: Callable[..., Any], uncompiled: Uncompiled, options: dict[str, Any]
    ) -> None:
        self.source, self._uncompiled, self.options = source, uncompiled, options
        self._spent, self._is_compiled = 0.0, False
        update_wrapper(self, source)

    def __call__(self, *arguments: Any) -> Any:
        if self._is_compiled or self._should_compile(arguments):
            self._is_compiled = True
            return self.compiled(*arguments)
        started = thread_time()
        with np.errstate(all="ignore"):
            result = self.in_python(*arguments)
        seconds = thread_time() - started
        self._spent, Kernel.spent = self._spent + seconds, Kernel.spent + seconds
        return result

    def _should_compile(self, arguments: tuple[Any, ...]) -> bool:
        mode = one_of(MODE_VARIABLE, os.environ.get(MODE_VARIABLE, "auto"), MODES)
        if mode != "auto":
            return mode == "always"
        work, numpy = self._uncompiled
        seconds = work(*arguments) * (IN_NUMPY if numpy else IN_PYTHON)
        return Kernel.spent + seconds > ALLOWANCE and self._spent + seconds > TRIFLE

    @cached_property
    def compiled(self) -> Any:
        """Numba's dispatcher, which compiles or loads the kernel when it is first called."""
        from .compiler import dispatcher, intrinsic_prefetch

        names = {prefetch: intrinsic_prefetch}
        return dispatcher(self._calling(lambda each: each.compiled, names), self.options)

    @cached_property
    def in_python(self) -> Callable[..., Any]:
        """The kernel without Numba. It calls others directly, and without Numba too."""
        names = {U: int, SIGNED: int}
        return self._uncompiled.numpy or self._calling(lambda each: each.in_python, names)

    def _calling(self, form: Callable[["Kernel"], Any], names: dict[Any, Any]) -> Any:
        """Return a copy of the source that calls this `form` of other kernels, and `names`."""
        source = self.source
        scope = dict(source.__globals__)
        for name in set(source.__code__.co_names) & set(scope):
            if isinstance(scope[name], Kernel):
                scope[name] = form(scope[name])
            elif callable(scope[name]):
                scope[name] = names.get(scope[name], scope[name])
        return update_wrapper(types.FunctionType(source.__code__, scope), source)


class _Decorator:
    """A way of compiling. It decorates a function as it is, or after the fields of `Uncompiled`."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    @overload
    def __call__(self, source: F, /) -> F: ...

    @overload
    def __call__(self, /, **uncompiled: Callable[..., Any]) -> Callable[[F], F]: ...

    def __call__(self, source: Any = None, /, **uncompiled: Any) -> Any:
        if source is None:
            return partial(self, **uncompiled)
        return cast(Any, Kernel(source, Uncompiled(**uncompiled), self._options))


kernel = _Decorator()  # every kernel releases the GIL, and is cached on disk
inlined = _Decorator(forceinline=True)  # into the kernels that call it
lean = _Decorator(forceinline=True, _nrt=False, fastmath={"contract"})  # which makes no arrays
summing = _Decorator(fastmath={"reassoc", "contract"})  # its sums may be reordered, to vectorise


def prefetch(array: Any, index: Any) -> None:
    """Start to load array[index] into the cache, if compiled. An index past the end is harmless."""


@lean(numpy=lambda *_: None)
def fetch_edges(successor: Any, coef: Any, first: int, stop: int) -> None:
    """Prefetch a span of edges, for a loop whose order the processor cannot foresee."""
    for e in range(first, stop + 7, 8):
        prefetch(coef, e)
        prefetch(successor, e)
