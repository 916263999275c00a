"""Small tools for NumPy arrays, and finding an array's rows by their contents."""

import hashlib
import math
from collections.abc import Hashable, Mapping
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

HUGE_PAGE = 2**21  # bytes


def allocate(*wanted: tuple[int, DTypeLike]) -> list[Array]:
    """Empty arrays of these lengths and types, from one block that they all keep alive.

    Touching fresh memory costs more than filling it, and far less by the huge page. NumPy asks for
    those, but they only serve the aligned part of a large block, so a large block is aligned.
    """
    sizes = [int(length) * np.dtype(dtype).itemsize for length, dtype in wanted]
    begins = list(accumulate((size + -size % 64 for size in sizes), initial=0))
    unit = HUGE_PAGE if begins[-1] >= HUGE_PAGE else 64
    block = np.empty(begins[-1] + 2 * unit, np.uint8)
    block = block[-block.ctypes.data % unit :]
    return [
        block[begin : begin + size].view(dtype)
        for begin, size, (_, dtype) in zip(begins, sizes, wanted, strict=False)
    ]


def offsets(counts: Any) -> Array:
    """Where each run begins, and the last one ends, given the runs' lengths."""
    first = np.empty(np.size(counts) + 1, np.int64)
    first[0], first[1:] = 0, np.ravel(counts)
    return np.cumsum(first, out=first)


def spans(first: Array, picked: Array) -> Array:
    """The indices from first[i] up to first[i + 1], for each i in `picked`."""
    counts = first[picked + 1] - first[picked]
    begins = offsets(counts)
    return np.repeat(first[picked] - begins[:-1], counts) + np.arange(begins[-1])


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def as_probabilities(choices: Array, actions: int) -> Array:
    """(n, actions), from actions (n,) or from what are probabilities already."""
    return choices if choices.ndim == 2 else 1.0 * (choices[:, None] == np.arange(actions))


def jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(each) for key, each in value.items()}
    return [jsonable(each) for each in value] if isinstance(value, tuple | list) else value


def hashable(value: Any) -> Hashable:
    """An array or a list as a tuple, and a dict as a tuple of its items."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return tuple((key, hashable(each)) for key, each in value.items())
    return tuple(map(hashable, value)) if type(value) in (list, tuple) else value


def _hashes(rows: Array) -> Array:
    bits = rows.view(np.uint32 if rows.dtype == np.float32 else np.uint64)
    hashes = np.zeros(len(rows), np.uint64)
    for first in range(0, len(rows), 4096):  # in pieces that stay in cache
        part = hashes[first : first + 4096]
        for column in bits[first : first + 4096].T:
            part += column
            part *= np.uint64(0x9E3779B97F4A7C15)
            part ^= part >> np.uint64(31)
    return hashes


def _as_integers(rows: Array) -> Array:
    """Records and text as rows of integers. Anything else stays as it is."""
    if rows.dtype.kind == "U":
        digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in rows.flat)
        return np.frombuffer(b"".join(digests), np.uint16).reshape(len(rows), 4)
    if not rows.dtype.names:
        return rows
    fields = (_as_integers(rows[name]) for name in rows.dtype.names)
    bits = ((f.astype(np.float32) + 0).view(np.int32) for f in fields)
    return np.hstack([each.reshape(len(rows), math.prod(each.shape[1:])) for each in bits])


class Lookup:
    """Rows are compared as float32, the precision of observations, unless they are integers."""

    def __init__(self, rows: Array) -> None:
        rows = _as_integers(rows)
        self._dtype: Any = np.float32 if rows.dtype.kind == "f" else np.int64
        self._rows = self._normal(rows)
        hashes = _hashes(self._rows)
        self._order = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._order]

    def _normal(self, rows: Array) -> Array:
        flat = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
        return np.ascontiguousarray(flat, dtype=self._dtype) + self._dtype(0)  # -0.0 becomes 0.0

    def find(self, rows: Array) -> Array:
        """The first index that holds each row, or -1."""
        rows = _as_integers(rows)
        wanted = self._normal(rows)
        at = self._order[self._sorted.searchsorted(_hashes(wanted)).clip(max=len(self._order) - 1)]
        same = self._rows[at] == (
            wanted if self._dtype is np.float32 else rows.reshape(wanted.shape)
        )
        return np.where(same.all(axis=1), at, -1)
