"""The functions by which Python changes files, and the paths that each call of them changes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .originals import Change

Changes = list[tuple[Change, object]]
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Some libraries keep `open` under a name of their own.
OPENERS = [
    ("builtins", "open"),
    ("io", "open"),
    ("bz2", "_builtin_open"),
    ("tarfile", "bltn_open"),
    ("numpy.lib._datasource", "open"),
]


def _open(file: object = None, mode: str = "r", *_: object, **__: object) -> Changes:
    if "a" in mode:  # what is appended is dropped
        return [(Change.MAKES, file)]
    return [] if set(mode).isdisjoint("wx+") else [(Change.WRITES, file)]


def _of_path(change: Change) -> Callable[..., Changes]:
    return lambda path, *_, **__: [(change, path)]


def _copy(src: object, dst: object, *_: object, **__: object) -> Changes:
    return [(Change.WRITES, dst)]


def _rename(src: object, dst: object, *_: object, **__: object) -> Changes:
    return [(Change.MOVES, src), (Change.REMOVES, dst)]


# By module and name. The rest of the standard library goes through these.
CHANGERS: dict[tuple[str, str], Callable[..., Changes]] = {
    **dict.fromkeys(OPENERS, _open),
    **{("os", name): _of_path(Change.WRITES) for name in ("chmod", "truncate", "utime")},
    **{("os", name): _of_path(Change.REMOVES) for name in ("remove", "rmdir", "unlink")},
    **{("os", name): _rename for name in ("rename", "replace")},
    ("os", "link"): lambda src, dst, **_: [(Change.REMOVES, dst)],
    ("os", "symlink"): lambda src, dst, *_, **__: [(Change.REMOVES, dst)],
    ("os", "mkdir"): _of_path(Change.MAKES),
    ("os", "open"): lambda path, flags, *_, **__: [(Change.WRITES, path)] * bool(flags & _WRITES),
    **{("shutil", name): _copy for name in ("copy", "copy2", "copyfile", "copytree")},
    ("shutil", "move"): _rename,
    ("shutil", "rmtree"): _of_path(Change.MOVES),
    ("torch", "save"): lambda obj, f, *_, **__: [(Change.WRITES, f)],
}


def imported(functions: Iterable[tuple[str, str]]) -> Iterator[tuple[Any, str]]:
    """Yield the module and the name of each of these functions that has been imported."""
    for module, name in functions:
        if hasattr(sys.modules.get(module), name):
            yield sys.modules[module], name


def changed_by(
    changes: Callable[..., Changes], args: tuple[Any, ...], options: dict[str, Any]
) -> list[tuple[Change, str]]:
    """Return the changes of a call, but for those through a descriptor, as within `rmtree`."""
    if any(name.endswith("dir_fd") and each is not None for name, each in options.items()):
        return []
    return [
        (change, os.fsdecode(path))
        for change, path in changes(*args, **options)
        if isinstance(path, str | bytes | os.PathLike)
    ]
