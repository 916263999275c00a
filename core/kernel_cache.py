"""The folder of compiled kernels, which processes share. It can be read without loading Numba.

A file's name says all that its code depends on, so there is no index to race for and nothing goes
stale. A file appears whole or not at all. None is read that another user could have written.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .cache_files import is_trusted_folder, read_whole, user_id, write_whole
from .progress import waiting

PACKAGE = Path(__file__).parent.parent
TICK = 0.01  # seconds of uncompiled work that one byte of a tally stands for
LONGEST_WAIT = 60  # seconds to wait for another process, which may have been suspended
_OTHER_PROCESS = "Waiting for another process, which is compiling the same loops"


def _owners() -> tuple[int, ...]:
    """Return the users who are trusted: this one, root, and whoever installed exactgym."""
    return user_id(), 0, PACKAGE.stat().st_uid


def _candidates() -> Iterator[Path]:
    """Yield the places for the cache, best first."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    yield Path(chosen, "exactgym") if chosen else PACKAGE / "__pycache__" / "kernels"
    with suppress(RuntimeError):  # the user has no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "exactgym")
    import tempfile

    with suppress(OSError):
        yield Path(tempfile.gettempdir(), f"exactgym-{getattr(os, 'geteuid', str)()}")


class Folders(NamedTuple):
    """Where kernels are read from, and the one folder that they are written to, if there is one."""

    read: list[Path]
    written: Path | None


@cache
def folders() -> Folders:
    """Return the first place that can be written, and the read-only ones before it."""
    read = []
    for folder in _candidates():
        with suppress(OSError):
            folder = folder.absolute()
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if is_trusted_folder(folder, _owners()):
                read.append(folder)
                if os.access(folder, os.W_OK):
                    return Folders(read, folder)
    return Folders(read, None)


def _for_me(path: str, flags: int) -> int:
    """Open a file that, if it is new, no one else can write, whatever the umask is."""
    return os.open(path, flags, 0o644)


class CachedKernel(NamedTuple):
    """One kernel's files: its code for each signature, and a tally of the time spent without."""

    name: str

    def exists(self) -> bool:
        """Return whether the kernel has been compiled, for any signature."""
        for folder in folders().read:
            with suppress(OSError):
                if any(n.startswith(self.name) and n.endswith(".code") for n in os.listdir(folder)):
                    return True
        return False

    def load(self, signature: str) -> bytes | None:
        """Return the code, unless it is missing, damaged or not to be trusted."""
        paths = (folder / f"{self.name}-{signature}.code" for folder in folders().read)
        return next(filter(None, (read_whole(path, _owners()) for path in paths)), None)

    def save(self, signature: str, code: bytes) -> None:
        """Store the code, if that can be done."""
        if folder := folders().written:
            write_whole(folder / f"{self.name}-{signature}.code", code, 0o644)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until no other process compiles this kernel. A killed one's lock goes with it.

        The lock only saves work, so where it cannot be had the block runs without.
        """
        from filelock import FileLock

        with ExitStack() as stack:
            if folder := folders().written:
                lock = FileLock(folder / f"{self.name}.lock", timeout=LONGEST_WAIT)
                with suppress(OSError, NotImplementedError), waiting(_OTHER_PROCESS):
                    stack.enter_context(lock)
            yield

    def tally(self, ticks: int = 0) -> float:
        """Add to the time that all processes have run the kernel uncompiled, and return it.

        The time is a file's length, since appending needs no lock.
        """
        if folder := folders().written:
            with suppress(OSError):
                path = folder / f"{self.name}.tally"
                if ticks:
                    with open(path, "ab", opener=_for_me) as file:
                        file.write(b"." * ticks)
                return path.stat().st_size * TICK
        return 0.0
