"""Noting what an environment uses but does not hold: files, variables and libraries' fields.

Each is noted as a *reading*, which can be taken again later to see whether it has changed.
"""

import builtins
import hashlib
import importlib.util
import io
import mmap
import os
import stat
import sys
import threading
import time
import types
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from ...core.cache_files import digest
from ...core.heap import ABSENT, Heap, contents, is_library, is_plain_data, strings_in
from ...core.hooks import patching, replaced
from ...core.limits import CAPTURE_VARIABLE
from ...core.randomness import loading_depth
from ...core.undo import undoing
from ..chance.proxy import Proxy, unproxied

HASHED = 2**20  # bytes; a larger file is known by its size and its times
MAX_FILES = 1_000
_CALLED_BY_LIBRARIES = {"step", "reset", "observation", "action", "reward"}
# Ways to another program's data, which cannot be read again: a module, a class in it, a function.
_CONNECTIONS = [
    ("socket", "socket", "connect"),
    ("subprocess", "Popen", "__init__"),
    ("sqlite3", None, "connect"),
    ("os", None, "system"),
]


def _file_type(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.stat(path).st_mode)
    except (OSError, ValueError):
        return None


def file_contents(path: str) -> Hashable:
    """Return what changes when a file does. Two quick writes can leave its times as they were."""
    try:
        about = os.stat(path)
        if not stat.S_ISREG(about.st_mode):
            return stat.S_IFMT(about.st_mode)
        if about.st_size > HASHED:
            return about.st_size, about.st_ino, about.st_mtime_ns, about.st_ctime_ns
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except (OSError, ValueError):
        return None


def _folder(path: str) -> list[str] | None:
    try:
        return sorted(os.listdir(path))
    except (OSError, ValueError):
        return None


def _variable(name: str) -> str | None:
    return os.environ.get(name)


def _variable_names(_: None) -> list[str]:
    return sorted(os.environ)


def _working_folder(_: None) -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def origin(name: str) -> str | None:
    """Return the file that importing a top-level module gives, if there is one."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return spec.origin if spec and spec.has_location else None


def library_field(place: tuple[object, str]) -> object:
    """Return a field that is a function or plain data. Others, like `sys.stdout`, are None."""
    value = unproxied(vars(place[0]).get(place[1], ABSENT))
    if type(value) in (list, dict, set):
        return items if is_plain_data(items := contents(value)) else None
    return value if callable(value) or is_plain_data([value]) else None


# The readers whose subjects are text, so that another process can use them too.
_PORTABLE: dict[str, Callable[[Any], Any]] = {
    "file": file_contents,
    "type of file": _file_type,
    "folder": _folder,
    "variable": _variable,
    "variables": _variable_names,
    "working folder": _working_folder,
    "module": origin,
}


class PortableReads(NamedTuple):
    """Readings for another process. Their values may be secrets, so only a hash is kept."""

    taken: list[tuple[str, str | None]]  # each reader's name, and its subject
    digest: str

    def is_unchanged(self) -> bool:
        return digest([_PORTABLE[name](subject) for name, subject in self.taken]) == self.digest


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
        # Set once it depends on what cannot be read again, or was read only by a fork of ours.
        self._is_lost, self._process = mmap.mmap(-1, 1), os.getpid()
        self._began, self._depth = time.time_ns(), loading_depth()
        self._thread: int | None = None  # whose calls are being noted

    def is_unchanged(self) -> bool:
        """Return whether each reading can be taken again, and is as it was."""
        readings = self._readings.items()
        return not self._is_lost[0] and all(read(what) == was for (read, what), was in readings)

    def portable(self) -> PortableReads | None:
        """Return the readings but for libraries' fields; None if they do not tell all."""
        names = {read: name for name, read in _PORTABLE.items()}
        values = {
            (names[read], subject): value
            for (read, subject), value in self._readings.items()
            if read in names and subject != CAPTURE_VARIABLE  # it only says when to give up
        }
        taken = sorted(values)
        return None if self._is_lost[0] else PortableReads(taken, digest([*map(values.get, taken)]))

    def adopt(self, reads: PortableReads) -> None:
        """Take the readings that another process took."""
        for name, subject in reads.taken:
            self.note(_PORTABLE[name], subject)

    def note(self, read: Callable[[Any], Any], subject: object) -> None:
        """Take a reading, unless it has been taken."""
        if (read, subject) not in self._readings:
            self._readings[read, subject] = read(subject)
            self._is_lost[0] |= os.getpid() != self._process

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
            is_stream = _file_type(path) not in (None, stat.S_IFREG, stat.S_IFDIR)
            self._is_lost[0] |= is_stream or len(self._opened) > MAX_FILES
            self.note(file_contents, path)

    def _note_os_open(self, path: object, flags: int, *_: object, **__: object) -> None:
        self._note_open(path, "w" if flags & os.O_WRONLY else "r")

    def _note_connection(self, *_: object, **__: object) -> None:
        self._is_lost[0] = True

    def _note_import(self, name: str) -> None:
        thread = self._thread
        if threading.get_ident() == thread and not is_library(name):
            self._thread = None
            try:
                self._is_lost[0] |= os.getpid() != self._process
                self.note(origin, name.partition(".")[0])
            finally:
                self._thread = thread

    def _noting(self, note: Callable[..., None], function: Any, /, *args: Any, **named: Any) -> Any:
        thread = self._thread
        if threading.get_ident() == thread and loading_depth() <= self._depth:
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
            (os, "listdir", partial(self._note_path, _folder)),
            (os, "scandir", partial(self._note_path, _folder)),
            (os, "getcwd", lambda: self.note(_working_folder, None)),
            (environ, "__getitem__", lambda _, name: self.note(_variable, os.fsdecode(name))),
            (environ, "__iter__", lambda _: self.note(_variable_names, None)),
        ]
        for module, kind, name in _CONNECTIONS:
            with suppress(ImportError):
                owner = importlib.import_module(module)
                calls.append((getattr(owner, kind) if kind else owner, name, self._note_connection))
        watcher: Any = _ImportWatcher(self._note_import)

        def stop() -> None:
            self._thread = None
            sys.meta_path[:] = [each for each in sys.meta_path if each is not watcher]

        with patching, undoing(stop), ExitStack() as stack:
            for call in calls:
                stack.enter_context(self._noted(*call))
            sys.meta_path.insert(0, watcher)
            self._thread = threading.get_ident()
            yield
        for path in self._written - self._opened:  # of a log, it matters only that it is there
            if self._readings.pop((file_contents, path), ABSENT) is not ABSENT:
                self.note(_file_type, path)

    def note_what_is_named(self, heap: Heap) -> None:
        """Note the libraries' fields that `heap` names, and files that compiled code may read."""
        for path in _paths(heap) - self._written:
            if os.path.isfile(path) and os.stat(path).st_mtime_ns <= self._began:  # else a log
                self.note(file_contents, path)
        for owner, names in library_fields(heap):
            for name in names:
                self.note(library_field, (owner, name))


def library_fields(heap: Heap) -> Iterator[tuple[Any, list[str]]]:
    """Yield each library's module or class that the heap uses, with the names that it may use."""
    names = heap.names | _CALLED_BY_LIBRARIES
    for owner in dict.fromkeys(_libraries(heap)):
        yield owner, sorted(names & vars(owner).keys())


def _paths(heap: Heap) -> set[str]:
    """Return every text in the heap and its code that could name a file."""
    values: list[Any] = [*heap.natives, *(each for held in heap.held.values() for each in held)]
    values += [space.fields.get(name) for space in heap.namespaces for name in space.names]
    for each in heap.objects:
        if type(each) is types.FunctionType and not is_library(each.__globals__.get("__name__")):
            values += strings_in(each.__code__)
    kinds = {kind for kind in set(map(type, values)) if issubclass(kind, str | os.PathLike)}
    texts = {os.fsdecode(each) for each in values if type(each) in kinds}
    return {text for text in texts if len(text) < 1024 and ("." in text or os.sep in text)}


def _libraries(heap: Heap) -> list[object]:
    """Return the libraries' classes and modules that are in the heap, or that its code names."""
    modules = [each for each in heap.objects if type(each) is types.ModuleType]
    modules += filter(None, map(sys.modules.get, heap.names))
    for module in modules:  # the list grows as it is walked
        inside = (vars(module)[name] for name in heap.names & vars(module).keys())
        modules += [m for m in inside if type(m) is types.ModuleType and m not in modules]
    kinds = {base for each in heap.objects if issubclass(type(each), type) for base in each.__mro__}
    return [
        *(module for module in modules if is_library(module.__name__)),
        *(kind for kind in kinds if is_library(str(kind.__module__))),
    ]
