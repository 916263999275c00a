"""Stand-ins for open files that can be read, whose contents and position no snapshot holds."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from ..chance.signals import Refusal, leave_forks

_READS = {"read", "read1", "readall", "readinto", "readinto1", "readline", "readlines", "peek"}
_READS |= {"buffer", "raw", "tell"}
_WHOLE = {"getvalue", "getbuffer"}  # these read it all, wherever its position is
_NO_CALL = object()


def read_and_written(name: object) -> Refusal:
    """Return the refusal of a file that is used as a memory."""
    return Refusal(f"reads {name}, to which it also writes. Keep that in an attribute.")


def is_data(native: Any) -> bool:
    """Return whether it is an open file that can be read, and no pipe from another program."""
    is_open = issubclass(type(native), io.IOBase) and not native.closed
    return is_open and native.readable() and native.seekable()


class GuardedFile:
    """A file that may be a log, whose writes are dropped, or constant data, but not both.

    Each call of the environment must seek before it reads, or else the position would be state.
    `hear` is given what is written, and `call` gives what is identical within one call.
    """

    def __init__(self, file: Any, hear: Callable[..., None], call: Callable[[], object]) -> None:
        self._file, self._hear, self._call = file, hear, call
        name = getattr(file, "name", None)
        self._name = name if isinstance(name, str) else f"an open {type(file).__name__}"
        self._is_read = self._is_written = False
        self._sought_in: object = _NO_CALL
        self._start: int | None = None
        self._process = os.getpid()  # a fork shares its position, and cannot tell it what it does

    def put_back(self) -> None:
        """Put the real file's position back."""
        if self._start is not None:
            self._file.seek(self._start)

    def position(self) -> int | None:
        """Return where the call that is under way would read next; None if it may not read."""
        may_read = self._sought_in is not _NO_CALL and self._sought_in is self._call()
        return self._file.tell() if may_read else None

    def _moving(self) -> None:
        leave_forks(self._process, self._name)
        if self._start is None:
            with suppress(OSError):  # a text file in mid-iteration does not tell its position
                self._start = self._file.tell()

    def _note(self, reads: bool = False, writes: bool = False) -> None:
        if reads > self._is_read or writes > self._is_written:
            leave_forks(self._process, self._name)
        self._is_read, self._is_written = self._is_read or reads, self._is_written or writes
        if self._is_read and self._is_written:
            raise read_and_written(self._name)

    def _reading(self) -> None:
        self._note(reads=True)
        if self._sought_in is not self._call():
            raise Refusal(
                f"reads {self._name} from wherever its last call stopped, so the position is state "
                "that cannot be saved. Load the data into a list, and keep an index into that."
            )
        self._moving()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> Any:
        """Move the position. From then on this call may read, unless the move was relative."""
        self._moving()
        if whence != os.SEEK_CUR:
            self._sought_in = self._call()
        return self._file.seek(offset, whence)

    def write(self, data: Any) -> int:
        """Drop some data."""
        self.writelines([data])
        return len(data)

    def writelines(self, lines: Any) -> None:
        """Drop some lines."""
        if not self._file.writable():
            self._file.write("")  # which raises the file's own error
        self._note(writes=True)
        self._hear(*lines)

    def truncate(self, _: int | None = None) -> None:
        """Leave the file whole."""
        self.writelines([])

    def close(self) -> None:
        """Leave the file open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self._file, name)
        if name not in _READS | _WHOLE:
            return found

        def guarded(*args: Any) -> Any:
            self._note(reads=True) if name in _WHOLE else self._reading()
            return found(*args) if callable(found) else found

        return guarded if callable(found) else guarded()


class OpenedFile(GuardedFile):
    """Such a file that a call has opened itself. Its position starts afresh, and it is closed."""

    def __init__(self, file: Any, hear: Callable[..., None]) -> None:
        super().__init__(file, hear, lambda: _NO_CALL)

    def close(self) -> None:
        """Close the file."""
        self._file.close()
