"""Loading a user's own code, which is named as `module:Name` or `file.py:Name`."""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from .checks import InputError, unknown
from .local_modules import LocalModule, forget, local_imports, local_modules, run_from, serve

_added_folders: list[str] = []  # the folders that we have put at the end of `sys.path`
_files: set[str] = set()  # those loaded so far, so that errors in them can be told from ours


def is_reference(name: str) -> bool:
    """Return whether `name` names a user's code, and nothing built in."""
    return ":" in name and not name.startswith("exactgym:exactgym/")


def takes(function: Callable[..., object], name: str) -> bool:
    """Return whether `function` has a parameter called `name`."""
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def blame(error: BaseException) -> str | None:
    """Return where in a user's file `error` arose, in words; None if it arose in none."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in _files:
            return f"{frame.filename}, line {frame.lineno}: {type(error).__name__}: {error}"
    return None


def source_digest(source: bytes) -> str:
    """Return a hash of source code that is the same for either kind of line ending."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


@dataclass(frozen=True)
class UserCode:
    """A name in a user's file or module, with the source of that and of its local imports.

    It travels as text, so that a worker runs exactly what the run's identity hashed.
    """

    name: str
    attribute: str
    module: str | None  # None for a file
    path: str
    source: bytes
    folder: str  # where its imports are looked for, after what is installed
    modules: tuple[LocalModule, ...] = ()  # those that it imports, and itself if it is one

    @cached_property
    def digest(self) -> str:
        """A hash of all its source."""
        imported = [f"\0{each.name}\0".encode() + each.source for each in self.modules]
        return source_digest(b"".join([self.source, *imported]))

    @property
    def _module_name(self) -> str:
        return f"_exactgym_user_{self.digest[:16]}"

    @property
    def module_names(self) -> set[str]:
        """Its own name in `sys.modules`, and those of the local modules that it imports."""
        return {self.module or self._module_name, *(each.name for each in self.modules)}

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let processes that are started meanwhile unpickle what the file defines."""
        with TemporaryDirectory(prefix="exactgym-") as folder:
            Path(folder, f"{self._module_name}.py").write_bytes(self.source)
            for each in self.modules:
                parts = [*each.name.split("."), *["__init__"] * each.is_package]
                (path := Path(folder, *parts).with_suffix(".py")).parent.mkdir(exist_ok=True)
                path.write_bytes(each.source)
            sys.path.append(folder)
            try:
                yield
            finally:
                sys.path.remove(folder)

    def imported(self) -> ModuleType:
        """Return its module, which is run from the copied source if it has not been yet."""
        serve(self.modules)
        _add_to_path(Path(self.folder))
        _files.update([self.path, *(each.path for each in self.modules)])
        if self.module is not None:
            module = _import(self.module, self.name)
            if run_from(self.module) is None and _source_of(module) != self.source:
                raise InputError(
                    f"{self.module} here differs from the one that the study began with."
                )
            return module
        key = self._module_name
        if key not in sys.modules:
            module = sys.modules[key] = ModuleType(key)
            module.__file__ = self.path
            try:
                exec(compile(self.source, self.path, "exec"), vars(module))
            except Exception as error:
                del sys.modules[key]
                raise InputError(f"Cannot load {self.name}: {blame(error) or error}") from None
        return sys.modules[key]

    def forget(self) -> None:
        """Have it and its local modules run anew, so that nothing is left in their globals."""
        sys.modules.pop(self._module_name, None)
        forget(self.modules)

    def load(self) -> Any:
        """Return the object that it names."""
        module = self.imported()
        if not hasattr(module, self.attribute):
            names = [name for name in vars(module) if not name.startswith("_")]
            raise unknown(f"name in {self.name.rpartition(':')[0]},", self.attribute, names)
        return getattr(module, self.attribute)


def _add_to_path(folder: Path) -> None:
    """Have imports look in `folder`: after what is installed, but before other users' folders."""
    name, path, ours = str(folder.resolve()), sys.path[::-1], []
    for each in (each for each in _added_folders if each in path):
        path.remove(each)
        ours += [each] * (each != name)
    _added_folders[:] = [name] * (name not in path) + ours
    sys.path[:] = path[::-1] + _added_folders


def _import(module: str, reference: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise InputError(
            f"Cannot import {module!r} for {reference} ({type(error).__name__}: {error}). "
            "Write module:Name for a module that Python can import, or file.py:Name."
        ) from None


def _source_of(module: ModuleType) -> bytes:
    file = getattr(module, "__file__", None)
    return Path(file).read_bytes() if file else b""


def locate(reference: str, folder: Path = Path()) -> UserCode:
    """Load the file or module that `reference` names, and copy the local modules that it imports.

    Paths, and modules that are not installed, are looked for in `folder`. The imports are looked
    for twice, since loading may add to `sys.path`.
    """
    where, _, attribute = reference.strip().rpartition(":")
    if where.endswith(".py"):
        path = (folder / Path(where.replace("\\", "/")).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"{reference} names the file {path}, which does not exist.")
        _add_to_path(path.parent)
        name, source, home = f"{path.name}:{attribute}", path.read_bytes(), str(path.parent)
        code = UserCode(name, attribute, None, str(path), source, home, local_imports(source))
        code.imported()
        return replace(code, modules=local_imports(source))
    _add_to_path(folder)
    serve(local_modules([where]))
    module, home = _import(where, reference), str(folder.resolve())
    file, modules = getattr(module, "__file__", None) or "", local_modules([where])
    name = f"{where}:{attribute}"
    return UserCode(name, attribute, where, file, _source_of(module), home, modules)
