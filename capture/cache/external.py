"""Noting what an environment uses but does not hold: files, variables and libraries' fields.

Each is noted as a *reading*, which can be taken again later to see whether it has changed.
"""

import builtins
import importlib
import io
import json
import mmap
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from ...core.cache_files import digest
from ...core.heap import ABSENT, Heap, is_library
from ...core.hooks import patching, replaced
from ...core.limits import CAPTURE_VARIABLE
from ...core.randomness import loading_depth
from ...core.undo import undoing
from ..chance.proxy import Proxy
from .named import library_field, library_fields, paths_in
from .readings import (
    READER_NAMES,
    READERS,
    PortableReads,
    file_contents,
    file_type,
    folder_names,
    origin,
    variable,
    variable_names,
    working_folder,
)

MAX_FILES = 1_000
_ATOMIC = 512  # bytes that any system writes to a pipe in one piece
# Ways to another program's data, which cannot be read again: a module, a class in it, a function.
_CONNECTIONS = [
    ("socket", "socket", "connect"),
    ("subprocess", "Popen", "__init__"),
    ("sqlite3", None, "connect"),
    ("os", None, "system"),
]
_is_noting = ContextVar("is_noting", default=True)


@contextmanager
def noting(is_on: bool) -> Iterator[None]:
    """Say whether reads are an environment's meanwhile. A new watch turns that on again."""
    with undoing(partial(_is_noting.set, _is_noting.get())):
        _is_noting.set(is_on)
        yield


class _ImportWatcher(NamedTuple):
    """A finder for `sys.meta_path` that only listens, since an import that fails is a reading."""

    listen: Callable[[str], None]

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        self.listen(name)


class ExternalReads:
    """The readings on which one capture depends."""

    def __init__(self) -> None:
        self._readings: dict[tuple[Callable[[Any], Any], Any], Any] = {}  # by reader and subject
        self._opened: set[str] = set()  # to be read
        self._written: set[str] = set()
        self._is_lost = mmap.mmap(-1, 1)  # set, in any fork, for what cannot be read again
        self._process, self._to_parent = os.getpid(), -1
        self._began, self._depth = time.time_ns(), loading_depth()
        self._thread: int | None = None  # whose calls are being noted

    def is_unchanged(self) -> bool:
        """Return whether each reading can be taken again, and is as it was."""
        readings = self._readings.items()
        return not self._is_lost[0] and all(read(what) == was for (read, what), was in readings)

    def portable(self) -> PortableReads | None:
        """Return the readings but for libraries' fields; None if they do not tell all."""
        values = {
            (READER_NAMES[read], subject): value
            for (read, subject), value in self._readings.items()
            if read in READER_NAMES and subject != CAPTURE_VARIABLE  # it only says when to give up
        }
        taken = sorted(values)
        return None if self._is_lost[0] else PortableReads(taken, digest([*map(values.get, taken)]))

    def adopt(self, reads: PortableReads) -> None:
        """Take the readings that another process took. A watch around this one takes them too."""
        with noting(True):
            for name, subject in reads.taken:
                self.note(READERS[name], subject)

    def note(self, read: Callable[[Any], Any], subject: object) -> None:
        """Take a reading, unless it has been taken."""
        if (read, subject) not in self._readings:
            self._readings[read, subject] = value = read(subject)
            if os.getpid() != self._process:
                self._tell_parent(json.dumps([READER_NAMES[read], subject, digest(value)]) + "\n")

    def _tell_parent(self, line: str) -> None:
        try:
            is_told = len(line) <= _ATOMIC and os.write(self._to_parent, line.encode())
        except OSError:  # the pipe is full
            is_told = False
        self._is_lost[0] |= not is_told

    @contextmanager
    def _hearing_forks(self) -> Iterator[None]:
        """Take afterwards the readings that this process's forks take meanwhile."""
        reading, self._to_parent = os.pipe()
        with io.FileIO(reading) as heard, io.FileIO(self._to_parent, "w"):
            os.set_blocking(reading, False)
            os.set_blocking(self._to_parent, False)
            yield
            for name, subject, was in map(json.loads, (heard.readall() or b"").splitlines()):
                self.note(READERS[name], subject)
                self._is_lost[0] |= digest(self._readings[READERS[name], subject]) != was

    def _note_path(self, read: Callable[[str], Any], path: Any = ".", *_: Any, **__: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):  # and not a descriptor
            self.note(read, os.fsdecode(path))

    def _note_open(self, file: object, mode: str = "r", *_: object, **__: object) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        if (path := os.fsdecode(file)) == os.devnull:
            return
        if "r" not in mode and "+" not in mode:
            self._written.add(path)
        elif path not in self._opened:
            self._opened.add(path)
            is_stream = file_type(path) not in (None, stat.S_IFREG, stat.S_IFDIR)
            self._is_lost[0] |= is_stream or len(self._opened) > MAX_FILES
            self.note(file_contents, path)

    def _note_os_open(self, path: object, flags: int, *_: object, **__: object) -> None:
        self._note_open(path, "w" if flags & os.O_WRONLY else "r")

    def _note_connection(self, *_: object, **__: object) -> None:
        self._is_lost[0] = True

    def _is_listening(self) -> bool:
        return threading.get_ident() == self._thread and _is_noting.get()

    def _note_import(self, name: str) -> None:
        thread = self._thread
        if self._is_listening() and not is_library(name):
            self._thread = None
            try:
                self.note(origin, package := name.partition(".")[0])
                is_found = self._readings[origin, package] is not None
                self._is_lost[0] |= is_found and os.getpid() != self._process  # no heap has it
            finally:
                self._thread = thread

    def _noting(self, note: Callable[..., None], function: Any, /, *args: Any, **named: Any) -> Any:
        thread = self._thread
        if self._is_listening() and loading_depth() <= self._depth:
            self._thread = None  # taking a reading makes such calls too
            try:
                note(*args, **named)
            finally:
                self._thread = thread
        return function(*args, **named)

    def _noted(
        self, owner: object, name: str, note: Callable[..., None]
    ) -> AbstractContextManager[None]:
        original = getattr(owner, name)
        if not isinstance(owner, type):
            return replaced(owner, name, Proxy(original, partial(self._noting, note)))
        return replaced(owner, name, lambda *a, **k: self._noting(note, original, *a, **k))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the files, folders and environment variables that this thread reads meanwhile."""
        environ = type(os.environ)
        calls: list[tuple[Any, str, Callable[..., None]]] = [
            (builtins, "open", self._note_open),
            (io, "open", self._note_open),
            (os, "open", self._note_os_open),
            *(
                (os, name, partial(self._note_path, file_contents))
                for name in ("stat", "lstat", "access")
            ),
            (os, "listdir", partial(self._note_path, folder_names)),
            (os, "scandir", partial(self._note_path, folder_names)),
            (os, "getcwd", lambda: self.note(working_folder, None)),
            (environ, "__getitem__", lambda _, name: self.note(variable, os.fsdecode(name))),
            (environ, "__iter__", lambda _: self.note(variable_names, None)),
        ]
        for module, kind, name in _CONNECTIONS:
            with suppress(ImportError):
                owner = importlib.import_module(module)
                calls.append((getattr(owner, kind) if kind else owner, name, self._note_connection))
        watcher: Any = _ImportWatcher(self._note_import)

        def stop() -> None:
            self._thread = None
            sys.meta_path[:] = [each for each in sys.meta_path if each is not watcher]

        with patching, noting(True), undoing(stop), ExitStack() as stack:
            if hasattr(os, "fork"):
                stack.enter_context(self._hearing_forks())
            for call in calls:
                stack.enter_context(self._noted(*call))
            sys.meta_path.insert(0, watcher)
            self._thread = threading.get_ident()
            yield
        for path in self._written - self._opened:  # of a log, it matters only that it is there
            if self._readings.pop((file_contents, path), ABSENT) is not ABSENT:
                self.note(file_type, path)

    def note_what_is_named(self, heap: Heap, logs: Set[str]) -> None:
        """Note the libraries' fields that `heap` names, and files that compiled code may read."""
        for path in paths_in(heap) - self._written - logs:
            if os.path.isfile(path) and os.stat(path).st_mtime_ns <= self._began:  # else a log
                self.note(file_contents, path)
        for owner, names in library_fields(heap):
            for name in names:
                self.note(library_field, (owner, name))
