"""Local worker processes. Each trains one run at a time, so a crash costs that run alone."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from ...core.progress import progress_listener
from ..plan import Plan
from .attempt import Result, attempt

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def _serve(pipe: Connection) -> None:
    def die_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what an agent prints must not spoil --json
    progress_listener.set(
        lambda what, done, total: pipe.send(done / total) if what == "Training" else None
    )
    with suppress(EOFError, OSError):
        while True:
            pipe.send(attempt(pipe.recv()))


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        # It inherits one thread for each library, and deafness to Ctrl-C, which is ours to handle.
        before = dict(os.environ)
        os.environ.update(dict.fromkeys(_THREADS, "1"))
        main = threading.current_thread() is threading.main_thread()
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if main else None
        try:
            self.process.start()
        finally:
            os.environ.clear()
            os.environ.update(before)
            if main:
                signal.signal(signal.SIGINT, handler)
        theirs.close()

    def give(self, plan: Plan) -> None:
        self.plan, self.done = plan, 0.0
        with suppress(OSError):  # if it has died, the next read says so
            self.pipe.send(plan)

    def stop(self) -> int | None:
        self.process.kill()
        self.process.join()
        self.pipe.close()
        return self.process.exitcode


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    plans: Sequence[Plan], count: int, underway: Callable[[float], None]
) -> Iterator[tuple[Plan, Result]]:
    """Each plan with its result, as they finish. `underway` hears how much is partly done."""
    queue = list(reversed(plans))
    workers: list[_Worker] = []
    try:
        while queue or workers:
            while queue and len(workers) < count:
                workers.append(_Worker())
                workers[-1].give(queue.pop())
            ready: list[Any] = wait([worker.pipe for worker in workers], timeout=1)
            for worker in [w for w in workers if w.pipe in ready or not w.process.is_alive()]:
                plan = worker.plan
                try:
                    if not worker.pipe.poll():
                        raise EOFError
                    message = worker.pipe.recv()
                except (EOFError, OSError):
                    workers.remove(worker)
                    worker.process.join(5)
                    yield (
                        plan,
                        f"Its worker process crashed or was killed (exit status {worker.stop()}).",
                    )
                    continue
                if isinstance(message, float):
                    worker.done = min(message, 1)
                    underway(sum(w.done for w in workers))
                    continue
                if queue:
                    worker.give(queue.pop())
                else:
                    workers.remove(worker)
                    worker.stop()
                yield plan, message
    finally:
        for worker in workers:
            worker.stop()
