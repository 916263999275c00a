"""Putting aside the files that an environment changes, and putting them back afterwards.

The environment works on a copy under the same name, so that every library reads what it wrote. The
original is moved and not copied, since the environment may hold it open.
"""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import partial
from pathlib import Path

from ...core.cache_files import user_id
from ...core.hooks import unpatched
from ...core.undo import Undo, undoing
from ..chance.signals import Refusal, leave_forks

_SHELF = "exactgym-originals-"  # the start of the name of a folder of originals
_ENDINGS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_keeping: list["Originals"] = []  # the outermost, which serves those within it


class Change(Enum):
    """What a function does to a path."""

    MAKES = auto()  # a folder or an empty log, if it is missing
    WRITES = auto()
    REMOVES = auto()  # or replaces, which fails for a folder that is not empty
    MOVES = auto()  # or removes, with all that it holds


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _delete(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _delete_if_empty(path: Path) -> None:
    """Delete a log or a folder, unless another program has put something in it."""
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()


def _move_back(shelf: Path, original: Path, path: Path) -> None:
    if os.path.lexists(original):
        _delete(path)
        original.rename(path)
    _delete(shelf)


class Originals:
    """The files and folders that have been changed, as they were.

    A user's processes take turns at having any, or each could put back what another has written.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._aside: set[Path] = set()  # whatever is there now is ours to delete
        self._heard: set[tuple[Change, str]] = set()
        self._undos: list[Undo] = []

    def _take_turn(self) -> None:
        if not self._aside:
            from filelock import FileLock

            lock = FileLock(Path(tempfile.gettempdir(), f"exactgym-{user_id()}.lock"), mode=0o600)
            self._undos.append(lock.release)
            lock.acquire()
            for number in _ENDINGS if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) is signal.SIG_DFL:
                    self._undos.append(partial(signal.signal, number, signal.SIG_DFL))
                    signal.signal(number, self._end)

    def _end(self, number: int, _: object) -> None:
        """Put everything back, and then let the signal end the process."""
        try:
            if os.getpid() == self._process:
                self.put_back()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def _put_aside(self, path: Path) -> None:
        leave_forks(self._process, path)
        if self._is_covered(path):
            return
        self._take_turn()
        self._aside.add(path)
        if not os.path.lexists(path):
            return self._undos.append(partial(_delete, path))
        original = self._shelved(path)
        if _is_folder(original):
            shutil.copytree(original, path, symlinks=True)
        else:
            shutil.copy2(original, path, follow_symlinks=False)

    def _shelved(self, path: Path) -> Path:
        """Move something to the first folder that will take it, which must be on the same disk."""
        for folder in (Path(tempfile.gettempdir()), *reversed(path.parents)):
            with suppress(OSError):
                shelf = Path(tempfile.mkdtemp(prefix=_SHELF, dir=folder))
                original = shelf / path.relative_to(path.anchor)  # which tells where it belongs
                self._undos.append(partial(_move_back, shelf, original, path))
                original.parent.mkdir(parents=True, exist_ok=True)
                return path.rename(original)
        raise Refusal(f"changes {path}, which cannot be put aside meanwhile. Turn that off.")

    def _is_covered(self, path: Path) -> bool:
        return not self._aside.isdisjoint([path, *path.parents])

    def hear(self, change: Change, name: str) -> None:
        """Prepare for a change that is about to be made."""
        if (change, name := os.path.join(os.getcwd(), name)) not in self._heard:
            with unpatched():
                self._prepare(change, Path(name))
            if change is not Change.REMOVES:  # a folder that is not empty may become so
                self._heard.add((change, name))
        elif change is not Change.MAKES:
            leave_forks(self._process, name)

    def _prepare(self, change: Change, path: Path) -> None:
        entry = path.parent.resolve() / path.name  # a link itself, and not what it leads to
        if change is Change.MAKES:
            if not path.exists() and not self._is_covered(path.resolve()):
                leave_forks(self._process, path)
                self._undos.append(partial(_delete_if_empty, path.resolve()))
        elif change is Change.WRITES:
            if path.is_file() or not path.exists():  # a device or a pipe holds nothing
                self._put_aside(path.resolve())
        elif change is Change.MOVES or not (_is_folder(entry) and any(entry.iterdir())):
            self._put_aside(entry)

    def put_back(self) -> None:
        """Undo every change, the latest first."""
        if self._undos:
            with unpatched(), undoing(self._undos.clear, *self._undos):
                pass


@contextmanager
def keeping_originals() -> Iterator[Originals]:
    """Put back afterwards all that the result is told of."""
    if _keeping:
        yield _keeping[0]
        return
    originals = Originals()
    with undoing(_keeping.clear, originals.put_back):
        _keeping.append(originals)
        yield originals
