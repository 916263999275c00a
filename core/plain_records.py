"""Our own records as bytes: one `.npz` file of plain arrays, of which one holds JSON.

Reading runs no code but the constructors of our records. The JSON is a list of nodes, each after
those that it holds, so what was shared is shared again. A node is a name and its parts. A part is
an atom, or a list with the number of a node.
"""

import dataclasses
import importlib
import io
import json
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np

_ATOMS = frozenset({int, float, bool, str, type(None)})
_CONTAINERS: dict[str, Any] = {each.__name__: each for each in (tuple, list, set, frozenset)}
_PACKAGE = "exactgym."


class NotPlain(Exception):
    """The error for a value that cannot be written, or for a class that cannot be told by name."""


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _maker(kind: Any) -> Callable[[list[Any]], Any] | None:
    """Return what makes one of our records from its parts; None for any other class."""
    if not (isinstance(kind, type) and kind.__module__.startswith(_PACKAGE)):
        return None
    if issubclass(kind, tuple):
        return getattr(kind, "_make", None)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return lambda parts: kind(**dict(zip(names, parts, strict=True)))
    if issubclass(kind, float) and "__reduce__" in vars(kind):  # a number that knows more
        return lambda parts: kind(*parts)
    return None


def _parts_of_record(record: Any) -> Iterable[object]:
    if _maker(type(record)) is None:
        raise NotPlain(_name(type(record)))
    if isinstance(record, tuple):
        return record
    if isinstance(record, float):
        return record.__reduce__()[1]
    return [getattr(record, field.name) for field in dataclasses.fields(record)]


def _by_name(classes: Iterable[type]) -> dict[str, type | None]:
    """Return the classes by name, with None for a name that several have."""
    found: dict[str, type | None] = {}
    for kind in classes:
        found[_name(kind)] = kind if found.get(_name(kind), kind) is kind else None
    return found


class _Writer:
    def __init__(self, classes: Iterable[type]) -> None:
        self.nodes: list[list[Any]] = []
        self.arrays: dict[str, Any] = {}
        self._classes = _by_name(classes)
        self._written: dict[int, tuple[list[int], object]] = {}  # by id; it is kept alive

    def part(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) not in self._written:
            self.nodes.append(self._node(value))
            self._written[id(value)] = [len(self.nodes) - 1], value
        return self._written[id(value)][0]

    def _node(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is bytes:
            return ["bytes", value.hex()]
        if kind in (tuple, list, set, frozenset):
            items = value if kind in (tuple, list) else sorted(value, key=repr)
            return [kind.__name__, *map(self.part, items)]
        if kind is dict:
            return ["dict", *map(self.part, chain.from_iterable(value.items()))]
        if (kind is np.ndarray or issubclass(kind, np.generic)) and not value.dtype.hasobject:
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return ["array" if kind is np.ndarray else "scalar", name]
        if isinstance(value, type) and self._classes.get(_name(value)) is value:
            return ["class", _name(value)]
        return [_name(kind), *map(self.part, _parts_of_record(value))]


def to_bytes(value: object, classes: Iterable[type] = ()) -> bytes:
    """Return the file for a value, which may hold these classes themselves.

    Raises:
        NotPlain: unless all in it is an atom, an array, a container or one of our records.
    """
    writer, file = _Writer(classes), io.BytesIO()
    writer.part([value])
    text = json.dumps(writer.nodes, separators=(",", ":")).encode()
    np.savez(file, nodes=np.frombuffer(text, np.uint8), **writer.arrays)
    return file.getvalue()


def _record_maker(name: str) -> Callable[[list[Any]], Any]:
    module, _, kind = name.partition(":")
    is_ours = module.startswith(_PACKAGE) and "__main__" not in module
    if not (make := is_ours and _maker(getattr(importlib.import_module(module), kind, None))):
        raise NotPlain(name)
    return make


def from_bytes(data: bytes, classes: Iterable[type] = ()) -> Any:
    """Return the value that `to_bytes` was given, with the classes of the same names.

    Raises:
        NotPlain: if it names a class that is not to be had.
    """
    known = _by_name(classes)

    def named_class(parts: list[Any]) -> type:
        if (kind := known.get(parts[0])) is None:
            raise NotPlain(parts[0])
        return kind

    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        makers: dict[str, Callable[[list[Any]], Any]] = _CONTAINERS | {
            "bytes": lambda parts: bytes.fromhex(parts[0]),
            "dict": lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
            "array": lambda parts: arrays[parts[0]],
            "scalar": lambda parts: arrays[parts[0]][()],
            "class": named_class,
        }
        made: list[Any] = []
        for name, *parts in json.loads(arrays["nodes"].tobytes()):
            if name not in makers:
                makers[name] = _record_maker(name)
            made.append(makers[name]([made[p[0]] if type(p) is list else p for p in parts]))
    return made[-1][0]
