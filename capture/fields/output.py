"""Keeping an environment from writing its logs while we run it, since we run it very often."""

import builtins
import copy
import csv
import io
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import FrameType
from typing import Any, NoReturn

from ...core.heap import Heap
from ...core.hooks import replaced
from ...core.undo import Undo
from ..chance.proxy import Proxy
from .accumulator import Accumulator
from .decisions import Decisions
from .guarded_files import GuardedFile, OpenedFile, read_and_written

_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")
_SUMMARIES = ("add_scalar", "add_scalars", "add_histogram", "add_text")  # for TensorBoard
# By module, the functions that change files, or start programs, without `open`.
_WRITERS = {
    "os": "link makedirs mkdir remove rename replace rmdir symlink system truncate unlink",
    "shutil": "copy copy2 copyfile copytree move rmtree",
    "subprocess": "call check_call run",
    "torch": "save",
}
_NOT_THE_ENVIRONMENTS = ("importlib.", "numba.", "exactgym.core.")


class _Sink(io.TextIOWrapper):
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

    def close(self) -> None:
        pass


@cache
def _sink() -> _Sink:
    return _Sink(io.FileIO(os.open(os.devnull, os.O_WRONLY), "w", closefd=False), "utf-8")


@cache
def _csv_sink() -> object:
    return csv.writer(_sink())


def _is_log(native: Any) -> bool:
    """Return whether it is an open file that is only written to, and no pipe to another program."""
    if not issubclass(type(native), io.IOBase) or native.closed:
        return False
    is_console = any(native is each for each in (sys.__stdout__, sys.__stderr__))
    return is_console or (native.writable() and not native.readable() and native.seekable())


def _is_data(native: Any) -> bool:
    """Return whether it is an open file that can be read, and no pipe from another program."""
    is_open = issubclass(type(native), io.IOBase) and not native.closed
    return is_open and native.readable() and native.seekable()


def _in_words(value: Any) -> Any:
    """Return data for JSON, with a text for each `Accumulator` in it."""
    if type(value) is dict:
        return {key: _in_words(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [*map(_in_words, value)]
    return f"{value}" if type(value) is Accumulator else value


class _Console:
    """A stream that drops what the environment writes to it."""

    def __init__(self, stream: Any, write: Callable[[str], object]) -> None:
        self._stream, self.write = stream, write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Output:
    """All that the objects of a heap print, log, or add to files.

    A run that has branched on book-keeping may be one that real play would seldom make. So it
    changes no file either, gives no warning, and does not sleep. The files that it would have
    replaced are added to `logs`, which real play then leaves alone too.

    No run may change a file that it has found and read, since that would be a memory.
    """

    def __init__(self, heap: Heap, decisions: Decisions, logs: set[str]) -> None:
        self._heap, self._decisions, self._logs = heap, decisions, logs
        self._dropped: set[str] = set()  # the files that were not written
        self._is_input: dict[str, bool] = {}  # by path: whether it was first opened to be read
        self._files = {id(each): self._guarded(each) for each in heap.natives if _is_data(each)}

    def _environments_calls(self) -> Iterator[FrameType]:
        """Yield the calls of `step` and `reset` that are under way, from the innermost."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not str(frame.f_globals.get("__name__")).startswith(_NOT_THE_ENVIRONMENTS):
            is_call = frame.f_code.co_name in ("step", "reset") and frame.f_code.co_argcount
            if (
                is_call
                and id(frame.f_locals.get(frame.f_code.co_varnames[0])) in self._heap.numbers
            ):
                yield frame
            frame = frame.f_back

    def _is_environments_call(self) -> bool:
        return any(self._environments_calls())

    def _outermost_call(self) -> FrameType | None:
        return [None, *self._environments_calls()][-1]

    def _is_supposed(self) -> bool:
        return self._decisions.is_open and bool(self._decisions.asked)

    def _dropping(self, function: Callable[..., Any], always: bool = True) -> Callable[..., Any]:
        def dropping(*args: Any, **options: Any) -> Any:
            if (always or self._is_supposed()) and self._is_environments_call():
                return self._decisions.hear(*args)
            return function(*args, **options)

        return dropping

    def _open(self, original: Any, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if isinstance(file, str | os.PathLike) and self._is_environments_call():
            path, only_writes = os.path.abspath(file), "r" not in mode and "+" not in mode
            if "+" in mode and self._is_supposed():
                if "r" in mode:
                    self._decisions.asked[0].give_up()
                return io.BytesIO() if "b" in mode else io.StringIO()
            if only_writes and "a" not in mode and self._is_supposed():
                self._logs.add(path)
            if "a" in mode or (only_writes and path in self._logs):
                if os.path.isfile(path):  # so that whoever watches files knows it for a log
                    original(file, "ab").close()
                self._dropped.add(path)
                return _sink()
            if path in self._dropped and "w" not in mode:
                self._logs.discard(path)
                if self._is_supposed():
                    self._decisions.asked[0].give_up()
                raise read_and_written(path)
            self._dropped.discard(path)
            is_input = "r" in mode and os.path.isfile(path)
            if self._is_input.setdefault(path, is_input) and "r" not in mode:
                raise read_and_written(path)
            if self._is_input[path] and "+" in mode:
                return OpenedFile(original(file, mode, *args, **options), self._decisions.hear)
        return original(file, mode, *args, **options)

    def _guarded(self, file: Any) -> GuardedFile:
        if type(file) in (io.StringIO, io.BytesIO):  # whose position is watched like any state
            file = copy.copy(file)
        return GuardedFile(file, self._decisions.hear, self._outermost_call)

    def positions(self) -> tuple[int | None, ...]:
        """Return where the call that is under way has come to in each open file."""
        return tuple([each.position() for each in self._files.values()])

    def _replacements(self) -> Iterator[tuple[object, str, object]]:
        yield _Sink, "decisions", self._decisions
        yield sys, "stdout", _sink()
        if sys.stderr is not None:
            yield sys, "stderr", _Console(sys.stderr, self._dropping(sys.stderr.write))
        for module in (builtins, io):
            yield module, "open", Proxy(module.open, self._open)
        writer = getattr(sys.modules.get("torch.utils.tensorboard"), "SummaryWriter", None)
        loggers = [(logging, _LEVELS), (logging.Logger, (*_LEVELS, "_log"))]
        for owner, names in [*loggers, *([(writer, _SUMMARIES)] if writer else [])]:
            yield from ((owner, name, self._dropping(getattr(owner, name))) for name in names)
        if self._decisions.is_offered:
            encode = json.JSONEncoder.iterencode
            yield time, "sleep", self._dropping(time.sleep, always=False)
            for home, writers in _WRITERS.items():
                loaded = sys.modules.get(home)
                for name in writers.split() if loaded else ():
                    yield loaded, name, self._dropping(getattr(loaded, name), always=False)
            yield warnings, "warn", self._dropping(warnings.warn, always=False)
            yield json.JSONEncoder, "iterencode", lambda s, o, **k: encode(s, _in_words(o), **k)

    @contextmanager
    def dropped(self, undos: list[Undo]) -> Iterator[None]:
        """Drop the output meanwhile. The caller undoes what this writes into the heap."""
        natives, stand_ins = self._heap.natives, dict[int, object](self._files)
        undos += (each.put_back for each in self._files.values())
        stand_ins |= {id(each): _sink() for each in natives if _is_log(each)}
        stand_ins |= {id(each): _csv_sink() for each in natives if type(each) is type(_csv_sink())}
        self._heap.replace_everywhere(stand_ins, undos)
        with ExitStack() as stack:
            for replacement in self._replacements():
                stack.enter_context(replaced(*replacement))
            yield
