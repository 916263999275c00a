"""Files in a folder that processes share, as every cache on disk needs them.

A file appears whole or not at all, and none is read that is damaged, or that someone who is not
trusted could have written.
"""

import hashlib
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

DRAFT = ".tmp"  # the suffix of a file that is being written, or whose writer was killed
_CHECKSUM = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    """Return a short name for values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def user_id() -> int:
    """Return the number of this process's user; 0 where files have no such owners."""
    return os.geteuid() if os.name == "posix" else 0


def _is_trusted(about: os.stat_result, owners: Collection[int]) -> bool:
    """Return whether only one of `owners` can write something."""
    is_open = about.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return os.name != "posix" or (not is_open and about.st_uid in owners)


def is_trusted_folder(folder: Path, owners: Collection[int]) -> bool:
    """Return whether only one of `owners` can write a folder, or point it elsewhere."""
    is_link_trusted = os.name != "posix" or folder.lstat().st_uid in owners
    return is_link_trusted and _is_trusted(folder.stat(), owners)


def _checksum(path: Path, data: bytes) -> bytes:
    hashed = hashlib.sha256(path.name.encode())
    hashed.update(data)
    return hashed.digest()


def read_whole(path: Path, owners: Collection[int]) -> bytes | None:
    """Return what `write_whole` wrote, unless it is missing, damaged or not to be trusted."""
    with suppress(OSError), open(path, "rb") as file:
        if _is_trusted(os.fstat(file.fileno()), owners):
            checksum, data = file.read(_CHECKSUM), file.read()
            if checksum == _checksum(path, data):
                return data
    return None


def write_whole(path: Path, data: bytes, mode: int) -> None:
    """Write a file, if that can be done. It allows no more than `mode`, whatever the umask is."""
    draft = path.with_name(os.urandom(10).hex() + DRAFT)
    with suppress(OSError):
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(_checksum(path, data))
                file.write(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
