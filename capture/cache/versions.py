"""The files of the code on which a capture may have depended, and the versions of their packages.

That is every installed module that the process has imported, since any library may call any other,
and the user's own packages that the environment has code of. The user's files are known by their
contents, and the others by their sizes and times, which any installation changes.
"""

import os
import sys
import sysconfig
import time
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Self

from ...core.cache_files import digest
from ...core.heap import Heap, is_library
from ...core.local_modules import is_installed
from .fingerprint import Opaque
from .readings import file_contents, origin

_IMPORTED_AT = time.time()
_TICK = 0.02  # seconds to which the start of a process is known


@cache
def _start_of_process() -> float:
    """Return the time at which this process began, or where that is not known, a later one."""
    with suppress(OSError, AttributeError, ValueError, IndexError), open("/proc/self/stat") as file:
        began = int(file.read().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - began
        return min(time.time() - age + _TICK, _IMPORTED_AT)
    return _IMPORTED_AT


def _fields(module: object) -> dict[str, Any]:
    """Return a module's own fields, without waking one that loads lazily."""
    is_module = issubclass(type(module), types.ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _packages_in(heap: Heap) -> set[str]:
    """Return the top-level packages that the heap has code of."""
    names = {space.kind for space in heap.namespaces if space.owner is None}
    names |= {each.__module__ for each in heap.objects if issubclass(type(each), type)}
    names |= {each.__name__ for each in heap.objects if type(each) is types.ModuleType}
    return {str(name).partition(".")[0] for name in names}


def _installed_file(path: str) -> object:
    """Return a file's size and times.

    Raises:
        Opaque: if it is newer than this process, which may be running what it held before.
    """
    try:
        about = os.stat(path)
    except OSError:
        return None
    if about.st_ctime > _start_of_process():
        raise Opaque
    return about.st_size, about.st_mtime_ns, about.st_ctime_ns


class Module(NamedTuple):
    """A module's file, and whether that is installed or a library's, and not the user's own."""

    name: str
    path: str
    is_installed: bool
    version: str | None  # its `__version__`

    def is_the_one_imported(self) -> bool:
        """Return whether an import of its name gives this module here, as far as can be told."""
        if fields := _fields(sys.modules.get(self.name)):
            return (fields.get("__file__"), _version(fields)) == (self.path, self.version)
        return "." in self.name or origin(self.name) in (self.path, None)


def _version(fields: dict[str, Any]) -> str | None:
    return str(version) if isinstance(version := fields.get("__version__"), str) else None


class ModuleVersions(NamedTuple):
    """Some modules, and a name for the contents of their files."""

    modules: list[Module]
    digest: str

    @classmethod
    def of(cls, heap: Heap) -> Self:
        """Return those on which the play of a heap may have depended, so far.

        Raises:
            Opaque: if what runs may not be what the files hold, or what the heap has seen.
        """
        used, modules = _packages_in(heap), []
        standard = os.path.join(sysconfig.get_path("stdlib"), "")
        for name, module in sorted(sys.modules.copy().items()):
            fields, package = _fields(module), name.partition(".")[0]
            if type(path := fields.get("__file__")) is not str:
                continue
            if package in sys.stdlib_module_names and path.startswith(standard):
                continue  # Python's version stands for these
            is_own = package in ("__main__", "__mp_main__") or not is_installed(
                os.path.dirname(path)
            )
            if is_own and package in sys.stdlib_module_names and package in used:
                raise Opaque  # the heap has taken it for a library
            if (is_fixed := not is_own or is_library(package)) or package in used:
                modules.append(Module(name, path, is_fixed, _version(fields)))
        return cls(modules, _files_digest(modules))

    def is_unchanged(self) -> bool:
        """Return whether this process has the same modules, with the same files."""
        is_same = all(module.is_the_one_imported() for module in self.modules)
        return is_same and _files_digest(self.modules) == self.digest


def _releases(modules: list[Module]) -> Iterator[object]:
    """Yield the metadata of each release that lies beside a package of its name."""
    beside: dict[str, set[str]] = {}
    for module in (each for each in modules if "." not in each.name):
        folder, file = os.path.split(module.path)
        folder = os.path.dirname(folder) if file.startswith("__init__.") else folder
        beside.setdefault(folder, set()).add(module.name.lower())
    for folder, packages in sorted(beside.items()):
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                if name.endswith(".dist-info") and name.partition("-")[0].lower() in packages:
                    yield name, _installed_file(os.path.join(folder, name, "METADATA"))


def _files_digest(modules: list[Module]) -> str:
    files = [(_installed_file if m.is_installed else file_contents)(m.path) for m in modules]
    return digest(files, *_releases(modules))
