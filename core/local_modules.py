"""The modules of a user's own that their file imports: finding them, and running them from a copy.

A module is *local* if it is Python source that is no part of an installed library. A run's identity
hashes a copy of each, and imports are then answered from those copies. So a worker runs the text
that was hashed, even if it has no such file or the file has been edited since.
"""

import ast
import io
import os
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import IO, ClassVar

from .hooks import replaced

# We hold classes of these, so they are never run anew, even where they are installed from a clone.
_LIBRARIES = sys.stdlib_module_names | {"exactgym", "gymnasium", "numba", "numpy", "pettingzoo"}
_LIBRARIES |= {"sb3_contrib", "scipy", "stable_baselines3", "torch", "__main__", "__mp_main__"}
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")  # as `gym.register` and `gym.make` take


@dataclass(frozen=True)
class LocalModule:
    """A copy of one local module's source."""

    name: str
    path: str  # of a package, that of its `__init__.py`, which it need not have
    source: bytes

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"


@cache
def is_installed(path: str) -> bool:
    """Return whether a file or folder is part of Python, or of an installed package."""
    homes = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    is_in_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_in_packages or any(Path(path).is_relative_to(home) for home in homes)


def _is_local(name: str, path: str) -> bool:
    is_library = name.partition(".")[0] in _LIBRARIES
    return path.endswith(".py") and not is_library and not is_installed(path)


@lru_cache(1024)
def _imported_names(source: bytes, package: str) -> tuple[str, ...]:
    """Return whatever may name a module that `source` imports, in functions too."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # running it will say what is wrong
        return ()
    names: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{parent}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names += [found[1]] if (found := _ENTRY_POINT.fullmatch(node.value)) else []
    return tuple(dict.fromkeys(names))


def _modules_on_path(name: str) -> Iterator[LocalModule]:
    """Yield the local modules that importing a.b.c runs: a, a.b and a.b.c. None is run."""
    parts = name.split(".")
    if parts[0] in _LIBRARIES or not all(parts):
        return
    finders = (each for each in sys.meta_path if each is not _CopyFinder)
    spec = next(filter(None, (each.find_spec(parts[0], None) for each in finders)), None)
    for depth in range(1, len(parts) + 1):
        if spec is None:
            return
        folders, dotted = list(spec.submodule_search_locations or ()), ".".join(parts[:depth])
        path = spec.origin or str(Path(next(iter(folders), ""), "__init__.py"))
        if _is_local(dotted, path):
            yield LocalModule(dotted, path, Path(path).read_bytes() if spec.origin else b"")
        elif spec.origin:
            return
        spec = PathFinder.find_spec(parts[depth], folders) if parts[depth:] and folders else None


def local_modules(names: Iterable[str]) -> tuple[LocalModule, ...]:
    """Return the local modules among `names` and those that they import, in order of name."""
    found: dict[str, LocalModule] = {}
    waiting, visited = list(names), set[str]()
    while waiting:
        if (name := waiting.pop()) in visited:
            continue
        visited.add(name)
        modules = list(_modules_on_path(name))
        while modules and not Path(modules[-1].path).exists():  # a mere folder of that name
            modules.pop()
        for module in modules:
            found[module.name] = module
            package = module.name if module.is_package else module.name.rpartition(".")[0]
            waiting += _imported_names(module.source, package)
    return tuple(found[name] for name in sorted(found))


def local_imports(source: bytes) -> tuple[LocalModule, ...]:
    """Return the local modules that a file imports, directly or through others."""
    return local_modules(_imported_names(source, ""))


class _CopyLoader(SourceLoader):
    """The loader of a copy. It reads no cached bytecode, which can outlive an edit."""

    def __init__(self, module: LocalModule) -> None:
        self.module = module

    def get_filename(self, name: str | None = None) -> str:
        return self.module.path

    def get_data(self, path: str) -> bytes:
        return self.module.source if path == self.module.path else Path(path).read_bytes()

    def get_resource_reader(self, name: str) -> object:
        return SourceFileLoader(name, self.module.path).get_resource_reader(name)


class _CopyFinder:
    """The finder on `sys.meta_path` that answers imports from the copies."""

    by_name: ClassVar[dict[str, LocalModule]] = {}

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (module := cls.by_name.get(name)) is None:
            return None
        return spec_from_file_location(name, module.path, loader=_CopyLoader(module))


def run_from(name: str) -> LocalModule | None:
    """Return the copy that the module of this name was run from, if it was."""
    loader = getattr(sys.modules.get(name), "__loader__", None)
    return loader.module if isinstance(loader, _CopyLoader) else None


def serve(modules: Collection[LocalModule]) -> None:
    """Answer imports of these from their copies. If any has changed, all are run anew."""
    if any(run_from(module.name) not in (None, module) for module in modules):
        forget(modules)
    _CopyFinder.by_name.update({module.name: module for module in modules})
    if modules and _CopyFinder not in sys.meta_path:
        sys.meta_path.insert(0, _CopyFinder)


def forget(modules: Iterable[LocalModule]) -> None:
    """Have these run anew when next imported, unless the program imported them for itself."""
    for module in modules:
        if run_from(module.name) is not None:
            del sys.modules[module.name]


@contextmanager
def noting_files_run() -> Iterator[set[str]]:
    """Yield the paths of the local files that are run meanwhile, by a loader or by `runpy`."""
    paths, get_code, open_code = set[str](), SourceFileLoader.get_code, io.open_code

    def note(name: str, path: str) -> None:
        if _is_local(name, path):
            paths.add(os.path.abspath(path))

    def loading(loader: SourceFileLoader, name: str) -> CodeType | None:
        note(name, loader.path)
        return get_code(loader, name)

    def opening(path: str) -> IO[bytes]:
        note("", path)
        return open_code(path)

    with replaced(SourceFileLoader, "get_code", loading), replaced(io, "open_code", opening):
        yield paths


def imported_since(known: Collection[str]) -> dict[str, str]:
    """Return the paths of the local modules now imported that are not in `known`, by name."""
    new = {name: module for name, module in sys.modules.copy().items() if name not in known}
    specs = {name: getattr(module, "__spec__", None) for name, module in new.items()}
    paths = {name: spec.origin for name, spec in specs.items() if spec and spec.origin}
    return {name: path for name, path in paths.items() if _is_local(name, path)}
