"""The folder of stored captures: where it is, who may read it, and how large it may grow.

A capture tells much about an environment, so only its user can read the files. The folder can be
deleted at any time, and whatever goes wrong in it only costs a fresh capture.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import platformdirs

from .cache_files import DRAFT, is_trusted_folder, read_whole, user_id, write_whole
from .checks import InputError
from .limits import cache_limit
from .progress import waiting

SWITCH, PLACE = "EXACTGYM_CAPTURE_CACHE", "EXACTGYM_CAPTURE_CACHE_DIR"
LONGEST_WAIT = 120.0  # seconds to wait for another process, which may have been suspended
ABANDONED = 600  # seconds after which a draft's writer must have been killed
_OTHER_PROCESS = "Waiting for another process, which is capturing the same environment"
_OURS = re.compile(rf"[0-9a-f]{{20}}(-[0-9a-f]{{20}})*(\.capture|\.fields|\{DRAFT})")


def _place() -> Path:
    """Return the folder's path.

    Raises:
        PermissionError: if it would be made in another user's home, as under `sudo`.
    """
    if chosen := os.environ.get(PLACE):
        return Path(chosen, "captures").expanduser().absolute()
    place = platformdirs.user_cache_path("exactgym", appauthor=False) / "captures"
    nearest = next((each for each in place.parents if each.exists()), place)
    if not place.is_absolute() or nearest.stat().st_uid not in (user_id(), 0):
        raise PermissionError(place)
    return place


class CaptureFolder(NamedTuple):
    """The folder, with its limit in bytes. It drops the files that were used longest ago."""

    path: Path
    limit: float

    @classmethod
    def opened(cls) -> Self | None:
        """Return the folder; None if the cache is off, or has no place that is this user's own."""
        switch = os.environ.get(SWITCH) or "on"
        if switch.lower() not in ("on", "off", "1", "0"):
            raise InputError(f"{SWITCH} is {switch!r}. Set it to on or off.")
        if switch.lower() in ("off", "0"):
            return None
        limit = cache_limit()
        with suppress(OSError, RuntimeError):  # the latter is for a user with no home
            path = _place()
            path.parent.mkdir(0o755, parents=True, exist_ok=True)
            path.mkdir(0o700, exist_ok=True)
            if is_trusted_folder(path, [user_id()]):
                return cls(path, limit)
        return None

    def _files(self, start: str = "") -> list[tuple[str, os.stat_result]]:
        """Return our files whose names start so, the one that was used last first."""
        found = []
        with suppress(OSError):
            for name in os.listdir(self.path):
                if name.startswith(start) and _OURS.fullmatch(name):
                    with suppress(OSError):
                        found.append((name, (self.path / name).stat()))
        return sorted(found, key=lambda file: -file[1].st_mtime_ns)

    def names(self, start: str, suffix: str) -> list[str]:
        """Return the names that start and end so, the one that was used last first."""
        return [name for name, _ in self._files(start) if name.endswith(suffix)]

    def read(self, name: str) -> bytes | None:
        """Return a file's contents, unless it is gone or damaged."""
        return read_whole(self.path / name, [user_id()])

    def touch(self, name: str) -> None:
        """Note that a file has been of use."""
        with suppress(OSError):
            os.utime(self.path / name)

    def drop(self, name: str) -> None:
        with suppress(OSError):
            (self.path / name).unlink()

    def write(self, files: dict[str, bytes]) -> None:
        """Store some files, unless they alone would pass the limit, and keep to that."""
        if sum(len(data) + 64 for data in files.values()) <= self.limit:
            for name, data in files.items():
                write_whole(self.path / name, data, 0o600)
        room = self.limit
        for name, about in self._files():
            if name.endswith(DRAFT):
                if about.st_mtime < time.time() - ABANDONED:
                    self.drop(name)
            elif (room := room - about.st_size) < 0:
                self.drop(name)

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Have other processes that ask for this name wait meanwhile, or else wait for the one.

        Those that have waited then go on together, so work that cannot be shared is not done by one
        after another. A killed process's lock goes with it, and none is needed to be correct.
        """
        from filelock import FileLock

        lock = FileLock(self.path / f"{name[:3]}.lock", mode=0o600)  # so that they stay few
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError, RuntimeError):
                try:
                    stack.enter_context(lock.acquire(blocking=False))
                except TimeoutError:
                    with waiting(_OTHER_PROCESS), lock.acquire(LONGEST_WAIT):
                        pass
            yield
