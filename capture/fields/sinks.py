"""Stand-ins for open logs, and for what writes to them, which keep nothing."""

import csv
import io
import os
import pickle
import stat
import sys
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

from ...core.heap import Heap, is_library
from .decisions import Decisions
from .guarded_files import read_and_written


class Sink(io.TextIOWrapper):
    """A file that keeps nothing, and is never closed."""

    decisions = Decisions()  # which hear what is written

    def write(self, text: object) -> int:
        self.decisions.hear(text)
        return 0

    def writelines(self, lines: Any) -> None:
        self.decisions.hear(*lines)

    def read(self, *_: object) -> NoReturn:
        raise read_and_written("a log")

    readline = readlines = __next__ = read

    def truncate(self, _: int | None = None) -> int:
        return 0

    def close(self) -> None:
        pass


@cache
def sink() -> Sink:
    return Sink(io.FileIO(os.open(os.devnull, os.O_WRONLY), "w", closefd=False), "utf-8")


@cache
def _csv_writer() -> object:
    return csv.writer(sink())


def _is_log(file: Any) -> bool:
    """Return whether it is an open file that is only written to, and no pipe to another program."""
    if not (issubclass(type(file), io.IOBase) and is_library(type(file).__module__)) or file.closed:
        return False
    if any(file is each for each in (sys.__stdout__, sys.__stderr__)):
        return True
    with suppress(OSError):
        if file.writable() and not file.readable():  # a compressed one may not be able to seek
            return bool(file.seekable() or stat.S_ISREG(os.fstat(file.fileno()).st_mode))
    return False


def sinks_for(heap: Heap) -> dict[int, object]:
    """Return a stand-in for each log in `heap` and each writer that hides one, by its id."""
    writers = {type(each): each for each in (_csv_writer(), pickle.Pickler(sink()))}
    logs: dict[int, object] = {id(each): sink() for each in heap.objects if _is_log(each)}
    return logs | {id(it): writers[type(it)] for it in heap.natives if type(it) in writers}
