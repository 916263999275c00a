"""Local worker processes. Each trains one run at a time, so a crash costs that run alone."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any

from ...core.progress import Scope, progress_listener, show_progress
from ...core.threads import THREAD_VARIABLES
from ..plan import Plan
from .attempt import Result, attempt
from .base import Answer, Executor

_THREADS = (*THREAD_VARIABLES, "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _Progress(float):
    """The share of its training that a worker has done, as it tells its parent."""


class _Wait(str):
    """What a worker has long been waiting for, as it tells its parent."""


def _serve(pipe: Connection) -> None:
    """Do the jobs that come through the pipe, and send back their answers."""

    def report(doing: str, done: int, total: int, scope: Scope) -> None:
        if scope is Scope.TRAINING:
            pipe.send(_Progress(done / total))
        elif scope is Scope.WAIT:
            pipe.send(_Wait(doing))

    def die_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what an agent prints must not spoil --json
    progress_listener.set(report)
    with suppress(EOFError, OSError):
        while True:
            job, wants_answer = pipe.recv()
            answer = job()
            if wants_answer:
                pipe.send(answer)


def _load_drawing() -> None:
    for name in ("figure", "backends.backend_agg", "backends.backend_pdf"):
        import_module(f"matplotlib.{name}")


def _or_none(job: Callable[[], object]) -> object:
    with suppress(Exception):
        return job()
    return None


class _Worker:
    """A process that does one job at a time."""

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

    def give(self, job: Callable[[], object], wants_answer: bool = True) -> None:
        self.done = 0.0
        with suppress(OSError):  # if it has died, the next read says so
            self.pipe.send((job, wants_answer))

    def stop(self) -> int | None:
        """End the process, and return its exit status."""
        self.process.kill()
        self.process.join()
        self.pipe.close()
        return self.process.exitcode


class LocalWorkers(Executor):
    """Up to `count` processes. They stay until this is closed, to draw the report too."""

    def __init__(self, count: int) -> None:
        self._count, self._idle = count, list[_Worker]()
        self._busy: dict[_Worker, Any] = {}  # each with its plan, or the number of its shared job

    def _assign(self, job: Callable[[], object], tag: Plan | int) -> None:
        """Give a job to the worker that has waited longest, and so has had time to load most."""
        while self._idle and not self._idle[0].process.is_alive():
            self._idle.pop(0).stop()
        worker = self._idle.pop(0) if self._idle else _Worker()
        self._busy[worker] = tag
        worker.give(job)

    def _answers(self) -> Iterator[tuple[Any, Any, int | None]]:
        """Wait a little, and yield each ended job's tag with its answer or else an exit status."""
        ready = wait([worker.pipe for worker in self._busy], timeout=1)
        for worker in [w for w in self._busy if w.pipe in ready or not w.process.is_alive()]:
            try:
                if not worker.pipe.poll():
                    raise EOFError
                message = worker.pipe.recv()
            except (EOFError, OSError):
                worker.process.join(5)
                yield self._busy.pop(worker), None, worker.stop()
                continue
            if isinstance(message, _Progress):
                worker.done = min(message, 1)
            elif isinstance(message, _Wait):
                show_progress(message, 0, 0, Scope.WAIT)
            else:
                self._idle.append(worker)
                yield self._busy.pop(worker), message, None

    def _room(self) -> int:
        return self._count

    def _start(self, plan: Plan) -> None:
        self._assign(partial(attempt, plan), plan)

    def _finished(self) -> Iterator[tuple[Plan, Result]]:
        for worker in self._idle:  # it may have no more runs to train
            worker.give(_load_drawing, wants_answer=False)
        for plan, result, status in self._answers():
            crash = f"Its worker process crashed or was killed (exit status {status})."
            yield plan, crash if result is None else result

    def _partly_done(self) -> float:
        return sum(worker.done for worker in self._busy)

    def share(self, jobs: Sequence[Callable[[], Answer]]) -> list[Answer]:
        """Have idle workers do the jobs. One that fails is done again here, to show its error."""
        waiting, answers = list(reversed(range(len(jobs)))), dict[int, Answer]()
        while len(self._idle) + len(self._busy) > 1 and (waiting or self._busy):
            while waiting and self._idle:
                i = waiting.pop()
                self._assign(partial(_or_none, jobs[i]), i)
            answers |= {i: answer for i, answer, _ in self._answers() if answer is not None}
        return [answers[i] if i in answers else job() for i, job in enumerate(jobs)]

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.stop()
        self._idle, self._busy = [], {}
