"""Giving all that hold an array or a list another object in its place, in the middle of a call."""

import ctypes
import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from types import BuiltinMethodType, CellType, FrameType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from ...core.backup import as_array
from ...core.heap import ATOMS, Heap, Namespace, is_library, is_singleton, is_tensor, package_of
from ..chance.signals import run_interruptible

_Place = tuple[Any, Any, Any]  # a value, its holder or None if that cannot be changed, and the key
_SEALED_HOLDERS = (tuple, deque, partial, MethodType, BuiltinMethodType, Iterator)


def _frames() -> Iterator[FrameType]:
    """Yield the frames of the running call, but for ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not run_interruptible.__code__:
        if not frame.f_globals.get("__name__", "").startswith("exactgym."):
            yield frame
        frame = frame.f_back


def _put(holder: Any, key: Any, value: object) -> None:
    if type(holder) is Namespace:
        holder.put(key, value)
    elif type(holder) is CellType:
        holder.cell_contents = value
    elif type(holder) is FrameType:
        holder.f_locals[key] = value
        if sys.version_info < (3, 13):  # until then, `f_locals` is only a copy
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(holder), ctypes.c_int(0))
    else:
        holder[key] = value


class Holders:
    """The finder of all that a running call can reach, from its variables or from a heap."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap

    @cached_property
    def _shared(self) -> list[tuple[Namespace, str]]:
        """The variables of classes, modules and closures, but for those that hold code."""
        spaces = (each for each in self._heap.namespaces if not each.is_instance)
        return [(s, name) for s in spaces for name in s.names if not callable(s.fields.get(name))]

    @cached_property
    def _instances(self) -> list[Namespace]:
        return [each for each in self._heap.namespaces if each.is_instance]

    def _inside(self, thing: Any) -> Iterable[_Place]:
        """Return what an object holds, unless that is among the heap's fields."""
        kind = type(thing)
        if issubclass(kind, list):
            items = list.copy(thing)
            return () if ATOMS.issuperset(map(type, items)) else _places(enumerate(items), thing)
        if issubclass(kind, dict):
            return _places(dict.items(thing), thing)
        if kind is memoryview or kind is np.flatiter:
            return [(thing.obj if kind is memoryview else thing.base, None, None)]
        if package_of(kind) == "exactgym" or is_singleton(thing):
            return ()
        if issubclass(kind, _SEALED_HOLDERS):
            return _places(enumerate(gc.get_referents(thing)), None)
        if id(thing) in self._heap.numbers:
            return ()
        if kind is FunctionType:
            return _places(enumerate((thing.__defaults__, *(thing.__closure__ or ()))), None)
        if kind is CellType:
            return _places(enumerate(gc.get_referents(thing)), thing)
        if is_library(kind.__module__) and kind is not SimpleNamespace:
            return ()
        if kind.__dictoffset__ and not hasattr(kind, "__slots__"):
            return _places(vars(thing).items(), vars(thing))
        return _places(enumerate(gc.get_referents(thing)), None)

    def replace(self, old: Any, new: object) -> bool:
        """Put `new` wherever `old` is. If a holder or a view would be left, return False."""
        places = [(space.fields.get(name), space, name) for space, name in self._shared]
        for space in self._instances:
            places += _places(space.fields.items(), space)
        for frame in _frames():
            places += _places(frame.f_locals.items(), frame)
        if (found := self._find(old, places, set())) is None:
            return False
        for _, holder, key in found:
            _put(holder, key, new)
        return True

    def _find(self, old: Any, places: list[_Place], seen: set[int]) -> list[_Place] | None:
        """Return where `old` lies, in or under these places; None if it cannot be replaced."""
        found, is_array = [], type(old) is np.ndarray
        for place in places:  # the list grows as it is walked
            value, holder, _ = place
            if value is old:
                if holder is None:
                    return None
                found.append(place)
            elif issubclass(type(value), np.ndarray) or is_tensor(value):
                if is_array and np.may_share_memory(as_array(value), old):
                    return None
            elif id(value) not in seen:
                seen.add(id(value))
                places += self._inside(value)
                if hasattr(type(value), "hidden_values"):  # it stands in for a container
                    hidden = _places(enumerate(value.hidden_values()), None)
                    if self._find(old, hidden, seen) != []:
                        value.promote_fields()
        return found


def _places(items: Iterable[tuple[Any, Any]], holder: object) -> list[_Place]:
    return [(value, holder, key) for key, value in items if type(value) not in ATOMS]
