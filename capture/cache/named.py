"""What a heap only names, and does not hold: libraries' fields, and the paths of files."""

import io
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from ...core.heap import ABSENT, Heap, contents, is_library, is_plain_data, strings_in
from ..chance.proxy import unproxied

_CALLED_BY_LIBRARIES = {"step", "reset", "observation", "action", "reward"}


def library_field(place: tuple[object, str]) -> object:
    """Return a field that is a function or plain data. Others, like `sys.stdout`, are None."""
    value = unproxied(vars(place[0]).get(place[1], ABSENT))
    if value is gym.spec or value is gym.registry:  # which give what anyone has registered
        return repr(gym.registry)
    if type(value) in (list, dict, set):
        return items if is_plain_data(items := contents(value)) else None
    return value if callable(value) or is_plain_data([value]) else None


def library_fields(heap: Heap) -> Iterator[tuple[Any, list[str]]]:
    """Yield each library's module or class that the heap uses, with the names that it may use."""
    names = heap.names | _CALLED_BY_LIBRARIES
    for owner in dict.fromkeys(_libraries(heap)):
        yield owner, sorted(names & vars(owner).keys())


def paths_in(heap: Heap) -> set[str]:
    """Return every text in the heap and its code that could name a file."""
    values: list[Any] = [*heap.natives, *(each for held in heap.held.values() for each in held)]
    values += [space.fields.get(name) for space in heap.namespaces for name in space.names]
    for each in heap.objects:
        if type(each) is types.FunctionType and not is_library(each.__globals__.get("__name__")):
            values += strings_in(each.__code__)
    kinds = {kind for kind in set(map(type, values)) if issubclass(kind, str | os.PathLike)}
    texts = {os.fsdecode(each) for each in values if type(each) in kinds}
    return {text for text in texts if len(text) < 1024 and ("." in text or os.sep in text)}


def _libraries(heap: Heap) -> list[object]:
    """Return the libraries' classes and modules that are in the heap, or that its code names."""
    modules = [each for each in heap.objects if type(each) is types.ModuleType]
    modules += filter(None, map(sys.modules.get, heap.names))
    for module in modules:  # the list grows as it is walked
        inside = (vars(module)[name] for name in heap.names & vars(module).keys())
        modules += [m for m in inside if type(m) is types.ModuleType and m not in modules]
    kinds = {base for each in heap.objects if issubclass(type(each), type) for base in each.__mro__}
    return [
        *(module for module in modules if is_library(module.__name__)),
        *(kind for kind in kinds if is_library(str(kind.__module__))),
    ]


def logs_in(heap: Heap) -> set[str]:
    """Return the paths of the files that the heap holds open, only to write to them."""
    streams = (each for each in heap.objects if issubclass(type(each), io.IOBase))
    names = (getattr(s, "name", None) for s in streams if not (s.closed or s.readable()))
    return {os.fsdecode(name) for name in names if isinstance(name, str | os.PathLike)}
