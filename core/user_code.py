"""A user's own code: loading it as `module:Name` or `file.py:Name`, and looking into it."""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from .checks import InputError, unknown

_files: set[str] = set()  # those loaded so far, so that errors in them can be told from ours


def is_reference(name: str) -> bool:
    return ":" in name and not name.startswith("exactgym:exactgym/")


def takes(function: Any, name: str) -> bool:
    """Whether `function` has a parameter called `name`."""
    code = getattr(function, "__code__", None)
    if code is not None and not hasattr(function, "__wrapped__"):  # far quicker than a signature
        return name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def blame(error: BaseException) -> str | None:
    """Where in a user's file `error` arose, in words; None if not in one."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in _files:
            return f"{frame.filename}, line {frame.lineno}: {type(error).__name__}: {error}"
    return None


@dataclass(frozen=True)
class UserCode:
    """A file travels as its text, so that a worker runs exactly what the run's identity hashed."""

    name: str
    attribute: str
    module: str | None  # None for a file
    path: str
    source: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source.replace(b"\r\n", b"\n")).hexdigest()

    @property
    def _key(self) -> str:
        return f"_exactgym_user_{self.digest[:16]}"

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Processes that are started meanwhile can unpickle what the file defines."""
        with TemporaryDirectory(prefix="exactgym-") as folder:
            Path(folder, f"{self._key}.py").write_bytes(self.source)
            sys.path.append(folder)
            try:
                yield
            finally:
                sys.path.remove(folder)

    def imported(self) -> ModuleType:
        if self.module is not None:
            found = locate(self.name)
            if found.digest != self.digest:
                raise InputError(
                    f"{self.module} here differs from the one that the study began with."
                )
            return sys.modules[self.module]
        key = self._key
        if key not in sys.modules:
            module = sys.modules[key] = ModuleType(key)
            module.__file__ = self.path
            _search(Path(self.path).parent)
            _files.add(self.path)
            try:
                exec(compile(self.source, self.path, "exec"), vars(module))
            except Exception as error:
                del sys.modules[key]
                raise InputError(f"Cannot load {self.name}: {blame(error) or error}") from None
        return sys.modules[key]

    def forget(self) -> None:
        """A file is then run anew, so that nothing is left in its globals or default arguments."""
        sys.modules.pop(self._key, None)

    def load(self) -> Any:
        module = self.imported()
        if not hasattr(module, self.attribute):
            names = [name for name in vars(module) if not name.startswith("_")]
            raise unknown(f"name in {self.name.rpartition(':')[0]},", self.attribute, names)
        return getattr(module, self.attribute)


def _search(folder: Path) -> None:
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def locate(reference: str, folder: Path = Path()) -> UserCode:
    """Paths, and modules that are not installed, are looked for in `folder`."""
    where, _, attribute = reference.strip().rpartition(":")
    if where.endswith(".py"):
        path = (folder / Path(where.replace("\\", "/")).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"{reference} names the file {path}, which does not exist.")
        return UserCode(f"{path.name}:{attribute}", attribute, None, str(path), path.read_bytes())
    _search(folder)
    try:
        file = importlib.import_module(where).__file__ or ""
    except Exception as error:
        raise InputError(
            f"Cannot import {where!r} for {reference} ({type(error).__name__}: {error}). "
            "Write module:Name for a module that Python can import, or file.py:Name."
        ) from None
    _files.add(file)
    return UserCode(
        f"{where}:{attribute}", attribute, where, file, Path(file).read_bytes() if file else b""
    )
