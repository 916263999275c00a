"""Timing work that may hang, crash or refuse, in a process of its own.

Time is CPU time on one core, and the least of a few turns, each set up afresh. Memory is how
far the resident set grew in the first turn, set-up included, above the imports and the case itself.
A turn that had to compile or import something is taken again.
"""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import resource
import signal
import sys
import warnings
from dataclasses import dataclass, replace
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from numba.core import event

from exactgym import InputError
from measure import PATIENCE, Setup, duration, resident

SECONDS = 1.0  # no turn starts after this long
TURNS = 5
WARM_UP = 30.0  # seconds, at least

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["exactgym.evaluation.api", "quantecon", "stormpy"])


@dataclass(frozen=True)
class Trial:
    seconds: float = inf
    megabytes: float = inf
    answer: Any = None
    failure: str = ""

    def __str__(self) -> str:
        return self.failure or f"{duration(self.seconds)}, {self.megabytes:,.1f} MB"


def _clock() -> float:
    """`time.process_time` moves in ticks of some milliseconds while a timer is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def _turn(setup: Setup, case: Any, limit: float, is_first: bool = True) -> Trial:
    gc.collect()
    if is_first:  # or memory freed earlier would be used again unseen
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, work = resident("VmRSS"), setup(case)
    signal.setitimer(signal.ITIMER_PROF, limit)  # ends the process, even inside compiled code
    try:
        started = _clock()
        answer = work()
        seconds = _clock() - started
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return Trial(seconds, resident("VmHWM") - before, answer)


def _warm_turn(setup: Setup, case: Any, limit: float) -> Trial:
    modules = len(sys.modules)
    with event.install_recorder("numba:compiler_lock") as compiled:
        turn = _turn(setup, case, limit)
    cold = compiled.buffer or len(sys.modules) > modules
    return _turn(setup, case, limit) if cold else turn


def _serve(
    pipe: Connection, setup: Setup, tiny: Any, case: Any, limit: float, seconds: float
) -> None:
    os.sched_setaffinity(0, {ctypes.CDLL(None).sched_getcpu()})
    os.dup2(2, 1)  # what a solver prints stays out of the table
    resource.setrlimit(resource.RLIMIT_DATA, (12 << 30, 12 << 30))
    warnings.simplefilter("ignore")
    try:
        with contextlib.suppress(InputError):
            _turn(setup, tiny, max(limit, WARM_UP))
        deadline = _clock() + seconds
        turns = [_warm_turn(setup, case, limit)]
        while len(turns) < TURNS and _clock() < deadline:
            turns.append(_turn(setup, case, PATIENCE, is_first=False))
        pipe.send(replace(turns[0], seconds=min(turn.seconds for turn in turns)))
    except InputError as refusal:
        pipe.send(Trial(failure=f"refused: {str(refusal).split('. ')[0]}"))
    except MemoryError:
        pipe.send(Trial(failure="does not fit in 12 GB"))


def trial(setup: Setup, tiny: Any, case: Any, limit: float, seconds: float = SECONDS) -> Trial:
    """After a warm-up on `tiny`, the work on `case` gets `limit` seconds."""
    pipe, theirs = _context.Pipe(duplex=False)
    child = _context.Process(
        target=_serve, args=(theirs, setup, tiny, case, limit, seconds), daemon=True
    )
    child.start()
    theirs.close()
    try:
        if pipe.poll(PATIENCE + 4 * limit):
            return pipe.recv()
        return Trial(failure=f"no answer in {duration(PATIENCE + 4 * limit)}, set-up included")
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGPROF:
            return Trial(failure=f"no answer in {duration(limit)}")
        return Trial(failure=f"crashed with exit code {child.exitcode}")
    finally:
        child.kill()
        child.join()
