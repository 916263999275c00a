"""Readings of what lies outside a process. Each changes when what it reads does."""

import hashlib
import importlib.util
import os
import stat
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ...core.cache_files import digest

HASHED = 2**20  # bytes; a larger file is known by its size and its times


def file_type(path: str) -> int | None:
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


def folder_names(path: str) -> list[str] | None:
    try:
        return sorted(os.listdir(path))
    except (OSError, ValueError):
        return None


def variable(name: str) -> str | None:
    return os.environ.get(name)


def variable_names(_: None) -> list[str]:
    return sorted(os.environ)


def working_folder(_: None) -> str | None:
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


# The readers whose subjects are text, so that another process can use them too.
READERS: dict[str, Callable[[Any], Any]] = {
    "file": file_contents,
    "type of file": file_type,
    "folder": folder_names,
    "variable": variable,
    "variables": variable_names,
    "working folder": working_folder,
    "module": origin,
}
READER_NAMES = {read: name for name, read in READERS.items()}


class PortableReads(NamedTuple):
    """Readings for another process. Their values may be secrets, so only a hash is kept."""

    taken: list[tuple[str, str | None]]  # each reader's name, and its subject
    digest: str

    def is_unchanged(self) -> bool:
        return digest([READERS[name](subject) for name, subject in self.taken]) == self.digest
