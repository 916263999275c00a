"""Timing two ways of doing the same work, in one run.

Each side lives in its own process on one core, so that its peak memory is its own. After a warm-up
on a tiny case the sides take turns, and the ratio is the median over those turns, so a slow spell
of the machine hits both. Memory is how far the resident set grew, building the case included.
"""

import multiprocessing
import os
import re
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], Any]  # returns its answer, or None
Setup = Callable[[Any], Work]  # from a size; not timed
SECONDS = 4.0  # turns are taken for about this long
PATIENCE = 240.0  # a side that takes longer for one turn is given up


def _memory(kind: str) -> float:
    found = re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def _serve(pipe: Connection, setup: Setup, tiny: Any, size: Any) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    resource.setrlimit(resource.RLIMIT_DATA, (12 << 30, 12 << 30))
    try:
        setup(tiny)()
        Path("/proc/self/clear_refs").write_text("5")
        before, work = _memory("VmRSS"), setup(size)
        pipe.send(None)
        while pipe.recv():
            started = time.perf_counter()
            answer = work()
            seconds = (time.perf_counter() - started) * getattr(work, "scale", 1)
            pipe.send((seconds, answer, _memory("VmHWM") - before))
    except MemoryError:
        pipe.send("does not fit in 12 GB")


@dataclass
class Side:
    name: str
    setup: Setup
    seconds: list[float] = field(default_factory=list)
    answer: Any = None
    megabytes: float = 0.0
    gave_up: str = ""

    def start(self, tiny: Any, size: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, self.setup, tiny, size), daemon=True
        )
        self._process.start()
        theirs.close()
        self._hear(PATIENCE)

    def _hear(self, patience: float) -> Any:
        message = self._pipe.recv() if self._pipe.poll(patience) else f"over {patience:.0f} s"
        if isinstance(message, str):
            self.gave_up = message
            self.stop()
        return message

    def turn(self, patience: float = PATIENCE) -> None:
        if not self.gave_up:
            started = time.monotonic()
            self._pipe.send(True)
            if not isinstance(message := self._hear(patience), str):
                seconds, self.answer, self.megabytes = message
                self.seconds.append(seconds)
            self.waited = time.monotonic() - started

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def __str__(self) -> str:
        return f"{duration(statistics.median(self.seconds))}, {self.megabytes:.0f} MB"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):,g} {unit}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def versus(
    work: str,
    ours: Setup,
    peers: dict[str, Setup],
    sizes: list[Any],
    target: float | None,
    agree: float = 1e-9,
) -> None:
    """A row for each size after the first, which is the warm-up. The fastest peer is the rival.

    `target` is how many times faster we mean to be at the usual size; below 1, how much slower.
    """
    for size in sizes[1:]:
        me, rival, losers = Side("exactgym", ours), None, []
        for name, setup in peers.items():
            peer = Side(name, setup)
            peer.start(sizes[0], size)
            peer.turn(PATIENCE if rival is None else 2 + 1.5 * rival.seconds[0])
            if not peer.gave_up and (rival is None or peer.seconds < rival.seconds):
                peer, rival = rival, peer  # type: ignore[assignment]
            if peer is not None:
                losers.append(f"{peer.name}: {peer.gave_up or duration(peer.seconds[0])}")
                peer.stop()
        if rival is None:
            row(work, size, "", "; ".join(losers), "", "")
            continue
        me.start(sizes[0], size)
        me.turn()
        deadline = time.monotonic() + SECONDS
        while time.monotonic() + rival.waited / 2 < deadline:
            rival.turn()
            me.turn()
        me.stop()
        rival.stop()
        if me.answer is not None and rival.answer is not None:
            gap = np.abs(np.subtract(me.answer, rival.answer)).max()
            assert gap <= agree, f"{work}: we and {rival.name} differ by {gap:g}"
        ratio = statistics.median(a / b for a, b in zip(rival.seconds, me.seconds, strict=True))
        verdict = ""
        if target and size == sizes[1]:
            goal = f"{target:,g}× faster" if target >= 1 else f"at most {1 / target:g}× as long"
            verdict = f"{goal}: {'met' if ratio >= target else 'NOT MET'}"
        found = (
            f"{float(f'{ratio:.3g}'):,.10g}× faster" if ratio >= 1 else f"{1 / ratio:.2f}× as long"
        )
        others = f" ({'; '.join(losers)})" if losers else ""
        row(work, size, me, f"{rival.name}: {rival}{others}", found, verdict)


def alone(
    work: str, ours: Setup, tiny: Any, size: Any, seconds: float | None, megabytes: float = np.inf
) -> None:
    """A row for work that has a budget and no peer."""
    me = Side("exactgym", ours)
    me.start(tiny, size)
    for _ in range(3):
        me.turn()
    me.stop()
    met = seconds and statistics.median(me.seconds) < seconds and me.megabytes < megabytes
    goal = f"under {seconds} s" + (f" and {megabytes:g} MB" if megabytes < np.inf else "")
    row(work, size, me, "", "", f"{goal}: {'met' if met else 'NOT MET'}" if seconds else "")


def scaled(work: Work, factor: float) -> Work:
    """`work` does only a part of the job, which takes `factor` times as long."""
    work.scale = factor  # type: ignore[attr-defined]
    return work
