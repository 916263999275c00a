"""Local worker processes. Each trains one run at a time, so a crash costs that run alone."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any

from ...core.progress import progress_listener
from ..plan import Plan
from .attempt import Result, attempt
from .base import Feed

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
            job, wants_answer = pipe.recv()
            answer = job()
            if wants_answer:
                pipe.send([answer])  # in a list, unlike word of progress


def _load_drawing() -> None:
    for name in ("figure", "backends.backend_agg", "backends.backend_pdf"):
        import_module(f"matplotlib.{name}")


def _or_none(job: Callable[[], Any]) -> list[Any] | None:
    with suppress(Exception):
        return [job()]
    return None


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

    def give(self, job: Callable[[], Any], wants_answer: bool = True) -> None:
        self.done = 0.0
        with suppress(OSError):  # if it has died, the next read says so
            self.pipe.send((job, wants_answer))

    def stop(self) -> int | None:
        self.process.kill()
        self.process.join()
        self.pipe.close()
        return self.process.exitcode


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalWorkers:
    """An `Executor`. Its workers stay until it is closed, to draw the report too."""

    def __init__(self, count: int) -> None:
        self._count, self._idle = count, list[_Worker]()
        self._busy: dict[_Worker, Any] = {}  # with what each is doing

    def _begin(self, job: Callable[[], Any], what: Any) -> None:
        """On the worker that has waited longest, which has had time to load the most."""
        while self._idle and not self._idle[0].process.is_alive():
            self._idle.pop(0).stop()
        worker = self._idle.pop(0) if self._idle else _Worker()
        self._busy[worker] = what
        worker.give(job)

    def _answers(self) -> list[tuple[Any, Any, int | None]]:
        """Wait a little. Gives each job that has ended: with its answer, or else an exit status."""
        ready: list[Any] = wait([worker.pipe for worker in self._busy], timeout=1)
        ended: list[tuple[Any, Any, int | None]] = []
        for worker in [w for w in self._busy if w.pipe in ready or not w.process.is_alive()]:
            try:
                if not worker.pipe.poll():
                    raise EOFError
                message = worker.pipe.recv()
            except (EOFError, OSError):
                worker.process.join(5)
                ended.append((self._busy.pop(worker), None, worker.stop()))
                continue
            if isinstance(message, float):
                worker.done = min(message, 1)
            else:
                ended.append((self._busy.pop(worker), message[0], None))
                self._idle.append(worker)
        return ended

    def train(
        self, feed: Feed, underway: Callable[[float], None]
    ) -> Generator[tuple[Plan, Result], None, None]:
        while True:
            while len(self._busy) < self._count and (plan := feed()) is not None:
                self._begin(partial(attempt, plan), plan)
            if not self._busy:
                return
            for worker in self._idle:  # it may have no more runs to train
                worker.give(_load_drawing, wants_answer=False)
            for plan, result, status in self._answers():
                crash = f"Its worker process crashed or was killed (exit status {status})."
                yield plan, crash if result is None else result
            underway(sum(worker.done for worker in self._busy))

    def share(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """A job that fails on a worker is done again here, where its error can be shown."""
        waiting, answers = list(reversed(range(len(jobs)))), dict[int, Any]()
        while len(self._idle) + len(self._busy) > 1 and (waiting or self._busy):
            while waiting and self._idle:
                i = waiting.pop()
                self._begin(partial(_or_none, jobs[i]), i)
            answers |= {i: answer[0] for i, answer, _ in self._answers() if answer}
        return [answers[i] if i in answers else job() for i, job in enumerate(jobs)]

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.stop()
        self._idle, self._busy = [], {}
