"""Running plans on a Dask cluster. Plans go out and files come back, so no disk is shared."""

import asyncio
import logging
import multiprocessing
import os
import pickle
import random
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ...core.checks import InputError
from ...core.progress import notice
from ..plan import Plan, library_versions
from .attempt import Result, attempt
from .base import Executor

CONNECT_SECONDS, ANSWER_SECONDS, POLL_SECONDS = 10, 60, 0.05
_client_log = logging.getLogger("distributed.client")
_one_at_a_time = threading.Lock()  # SB3 seeds the whole process, and Dask's tasks are threads


def _give_dask_its_own_generator() -> None:
    """Stop a worker's other threads from drawing from the global `random`.

    They do at every heartbeat, and to retry or compress. That would shift an agent's seeded stream,
    and look like draws by the rules of a game.
    """
    own = random.Random()
    for module, name, stand_in in (
        ("dask.sizeof", "random", own),
        ("distributed.comm.core", "random", own),
        ("distributed.utils_comm", "random", own),
        ("distributed.protocol.compression", "randint", own.randint),
    ):
        if module in sys.modules:
            setattr(sys.modules[module], name, stand_in)


def _on_worker(plan: Plan, versions: dict[str, str]) -> Result:
    """Attempt a plan, if this worker has the client's `versions` of the libraries."""
    here = library_versions()
    if differing := [f"{k} {v}, not {versions[k]}" for k, v in here.items() if v != versions[k]]:
        return f"The worker has {'; '.join(differing)}. Install the client's versions there."
    with _one_at_a_time:
        _give_dask_its_own_generator()
        # A nanny marks its worker as a daemon, and Python lets no daemon start processes.
        multiprocessing.current_process().daemon = False
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # as a nanny does, if there is one
        return attempt(plan)


class _Call:
    """An attempt at a plan, which is made by unpickling it.

    So a task is `pickle.loads` and some bytes, and the scheduler, which opens every task, needs
    nothing of ours.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __reduce__(self) -> tuple[Callable[..., Result], tuple[object, ...]]:
        return _on_worker, (self._plan, library_versions())


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Filter out the traceback that Dask logs for a lost scheduler, which we say in a line."""
    return record.exc_info is None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError(
            "--scheduler needs Dask. In the project's folder, run: pip install '.[dask]'"
        ) from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler is empty. Give an address, such as tcp://127.0.0.1:8786.")
    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or correct it."
        ) from None


class Cluster(Executor):
    """The workers of a Dask scheduler. Dask redoes the runs of one that is lost."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Any = None  # Dask has no types
        self._pending: dict[Any, Plan] = {}  # by future

    def _workers(self) -> int:
        """Return the number of workers, or raise if the scheduler has stopped answering."""
        client = self._client
        with suppress(Exception):
            if client.status == "running":
                return len(client.sync(client.scheduler.ncores, callback_timeout=ANSWER_SECONDS))
        raise ConnectionError(f"The Dask scheduler at {self._address} was lost")

    def _room(self) -> int:
        return 1 if self._client is None else max(self._workers(), 1)

    def _start(self, plan: Plan) -> None:
        if self._client is None:
            self._client = _connect(self._address)
            _client_log.addFilter(_has_no_traceback)
            if not self._workers():
                notice(f"{self._address} has no workers yet; waiting for some.")
        call, key = pickle.dumps(_Call(plan)), f"run-{plan.id}-{uuid.uuid4().hex[:8]}"
        try:
            self._pending[self._client.submit(pickle.loads, call, key=key)] = plan
        except Exception:
            self._workers()
            raise

    def _result(self, future: Any) -> Result:
        from distributed import KilledWorker

        try:
            return future.result(ANSWER_SECONDS)
        except KilledWorker:
            return "It crashed every worker that it was given to."
        except (Exception, asyncio.CancelledError) as error:
            self._workers()
            if isinstance(error, ImportError):
                return f"The worker cannot load it ({error}). Install the client's versions there."
            return f"{type(error).__name__}: {error}"

    def _finished(self) -> Iterator[tuple[Plan, Result]]:
        if not (done := [future for future in self._pending if future.done()]):
            time.sleep(POLL_SECONDS)
        return ((self._pending.pop(future), self._result(future)) for future in done)

    def close(self) -> None:
        if self._client is not None:
            with suppress(Exception):
                self._client.close(timeout=CONNECT_SECONDS)
            self._client = None
            _client_log.removeFilter(_has_no_traceback)
