"""Sharing large loops among threads, in a way that no result depends on."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from .arrays import Array

P = TypeVar("P")
T = TypeVar("T")
THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")  # the first that is set is the limit
MAX_THREADS = 4  # more would only wait for memory
SHARE = 200_000  # edges; fewer are done before another thread has woken
HALVED = 800_000  # edges, from which a sweep goes through two halves that can be done at once


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limit() -> int:
    """Return how many threads may work at once."""
    for name in THREAD_VARIABLES:
        if (given := os.environ.get(name, "").split(",")[0].strip()).isdecimal():
            return min(max(int(given), 1), MAX_THREADS)
    return min(usable_cores(), MAX_THREADS)


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Return this process's own threads. A forked child has none of its parent's."""
    return ThreadPoolExecutor(MAX_THREADS - 1, "exactgym")


def together(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Return the result of each job. No job may read or write what another writes."""
    if len(jobs) == 1 or thread_limit() == 1:
        return [job() for job in jobs]
    try:
        others = [_pool(os.getpid()).submit(job) for job in jobs[1:]]
    except RuntimeError:  # the interpreter is shutting down, and starts no more work
        return [job() for job in jobs]
    try:
        results = [jobs[0]()]
        for job, other in zip(jobs[1:], others, strict=True):
            results.append(job() if other.cancel() else other.result())  # if its core is busy
        return results
    finally:
        wait([other for other in others if not other.cancel()])


def in_parts(job: Callable[[int, int], T], rows: int, edges: int) -> list[T]:
    """Return job(first, stop) for consecutive spans of `rows`, which have `edges` in all.

    The spans depend on the number of threads, so each row's result must not depend on its span.
    """
    parts = min(edges // SHARE, thread_limit(), rows) if edges >= 2 * SHARE else 1
    cuts = [rows * k // parts for k in range(parts + 1)]
    return together([partial(job, *span) for span in pairwise(cuts)])


def sweep_parts(sweep: Callable[[P, Array], T], parts: Sequence[P], x: Array, cut: int) -> list[T]:
    """Return sweep(part, x) for one part, or for two that change x before `cut` and from it on.

    Each of two reads the other's entries as they were before, so they can be swept at once.
    """
    if len(parts) == 1:
        return [sweep(parts[0], x)]
    (early, late), apart = parts, x.copy()
    found = together([partial(sweep, early, x), partial(sweep, late, apart)])
    x[cut:] = apart[cut:]
    return found


_limiting = threading.RLock()  # the limit is the whole process's, so only one may set and undo it


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - it loads the BLAS that kernels call
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread meanwhile, since its rounding depends on their number."""
    with _limiting, _blas().limit(limits=1):
        yield
