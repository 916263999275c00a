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
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], Any]  # returns its answer, or None
Setup = Callable[[Any], Work]  # from a size; not timed
SECONDS = 4.0  # turns are taken for about this long
PATIENCE = 240.0  # a side that takes longer for one turn is given up


def resident(kind: str) -> float:
    found = re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def _serve(pipe: Connection, setup: Setup, tiny: Any, size: Any) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    resource.setrlimit(resource.RLIMIT_DATA, (12 << 30, 12 << 30))
    try:
        setup(tiny)()
        Path("/proc/self/clear_refs").write_text("5")
        before, work = resident("VmRSS"), setup(size)
        pipe.send(None)
        while pipe.recv():
            started = time.perf_counter()
            answer = work()
            seconds = (time.perf_counter() - started) * getattr(work, "scale", 1)
            pipe.send((seconds, answer, resident("VmHWM") - before))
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


def in_a_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return what `function` gives in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):,g} {unit}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    """Start a new table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))


def as_ratio(times_faster: float) -> str:
    if times_faster < 1:
        return f"{1 / times_faster:.2f}× as long"
    return f"{float(f'{times_faster:.3g}'):,.10g}× faster"


def _fastest(peers: Mapping[str, Setup], tiny: Any, size: Any) -> Side:
    """Started, and with one turn taken."""
    sides: list[Side] = []
    for name, setup in peers.items():
        peer = Side(name, setup)
        peer.start(tiny, size)
        peer.turn(2 + 1.5 * sides[0].seconds[0] if sides else PATIENCE)
        if not peer.gave_up:
            sides = sorted([*sides, peer], key=lambda side: side.seconds)
            if len(sides) > 1:
                sides.pop().stop()
    assert sides, f"None of {', '.join(peers)} finished."
    return sides[0]


def _contest(
    ours: Setup, rivals: list[Mapping[str, Setup]], tiny: Any, size: Any, agree: float
) -> tuple[Side, list[tuple[Side, float]]]:
    """Our side, and each rival's with how many times faster we are."""
    others = [_fastest(peers, tiny, size) for peers in rivals]
    me = Side("exactgym", ours)
    me.start(tiny, size)
    me.turn()
    deadline = time.monotonic() + SECONDS * len(others)
    while time.monotonic() + sum(other.waited for other in others) / 2 < deadline:
        for side in (*others, me):
            side.turn()
    for side in (*others, me):
        side.stop()
    results = []
    for other in others:
        if me.answer is not None and other.answer is not None:
            gap = np.abs(np.subtract(me.answer, other.answer)).max()
            assert gap <= agree, f"We and {other.name} differ by {gap:g}."
        turns = zip(other.seconds, me.seconds, strict=True)
        results.append((other, statistics.median(theirs / mine for theirs, mine in turns)))
    return me, results


def versus(
    work: str, ours: Setup, rivals: list[Mapping[str, Setup]], sizes: list[Any], agree: float = 1e-9
) -> None:
    """A row for each rival, which is the fastest of its peers.

    `sizes` are the warm-up's, the usual one, and perhaps one with ten times the states.
    """
    tiny, usual, *larger = sizes
    me, results = _contest(ours, rivals, tiny, usual, agree)
    tenfold = [""] * len(rivals)
    for size in larger:
        tenfold = [as_ratio(ratio) for _, ratio in _contest(ours, rivals, tiny, size, agree)[1]]
    for i, (other, ratio) in enumerate(results):
        mine = ("", "") if i else (work, me)
        row(*mine, f"{other.name}: {other}", as_ratio(ratio), tenfold[i])


def alone(work: str, ours: Setup, tiny: Any, size: Any) -> None:
    """A row for work that has no peer."""
    me = Side("exactgym", ours)
    me.start(tiny, size)
    for _ in range(3):
        me.turn()
    me.stop()
    row(work, me, "", "", "")


def scaled(work: Work, factor: float) -> Work:
    """`work` does only a part of the job, which takes `factor` times as long."""
    work.scale = factor  # type: ignore[attr-defined]
    return work
