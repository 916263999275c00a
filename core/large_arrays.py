"""Copying, comparing and hashing large arrays in next to no memory.

An environment's large arrays are nearly always constant, but one that changes must still be put
back. So its copy lies in a temporary file, which has no name and serves for as long as the array
stays as it is.
"""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .arrays import Array

PIECE = 2**18  # bytes that are handled at a time
LARGE = 2**24  # bytes; a smaller array is copied in memory


def pieces(array: Array) -> Iterator[Array]:
    """Yield small views that make up an array, in C's order."""
    array = np.asarray(array)
    if array.nbytes <= PIECE or array.ndim == 0:
        yield array
    elif rows := PIECE * len(array) // array.nbytes:
        yield from (array[i : i + rows] for i in range(0, len(array), rows))
    else:
        for i in range(len(array)):
            yield from pieces(array[i, ...])


def _digest(array: Array) -> bytes:
    hashed = hashlib.sha256()
    for piece in pieces(array):
        hashed.update(piece.tobytes())
    return hashed.digest()


class FileCopy:
    """The copy of an array in a temporary file. Threads and forked processes can share it."""

    def __init__(self, array: Array) -> None:
        self._layout = array.dtype, array.shape, array.strides
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it is open while this lives
        weakref.finalize(self, self._file.close)
        for piece in pieces(_as_stored(array)):
            self._file.write(piece.tobytes())
        self._file.flush()

    def _differences(self, array: Array) -> Iterator[tuple[Array, bytes]]:
        """Yield each piece of the array that has changed, with what it held."""
        offset = 0
        for piece in pieces(_as_stored(array)):
            saved = os.pread(self._file.fileno(), piece.nbytes, offset)
            offset += piece.nbytes
            if piece.tobytes() != saved:
                yield piece, saved

    def equals(self, array: Array) -> bool:
        """Return whether the array is as it was copied, bit for bit."""
        is_alike = (array.dtype, array.shape, array.strides) == self._layout
        return is_alike and next(self._differences(array), None) is None

    def restore(self, array: Array) -> None:
        """Make the array as it was copied."""
        for piece, saved in self._differences(array):
            piece[...] = np.frombuffer(saved, piece.dtype).reshape(piece.shape)

    @cached_property
    def digest(self) -> bytes:
        """A hash of its bytes."""
        hashed, offset = hashlib.sha256(), 0
        while saved := os.pread(self._file.fileno(), PIECE, offset):
            hashed.update(saved)
            offset += len(saved)
        return hashed.digest()


def _as_stored(array: Array) -> Array:
    """Return a view whose axes are in the order of memory, which is the quickest to go through."""
    array = np.asarray(array)
    return array.transpose(sorted(range(array.ndim), key=lambda d: -abs(array.strides[d])))


_latest: dict[int, FileCopy] = {}  # by the id of a living array or tensor


def file_copy(owner: object, array: Array) -> FileCopy | None:
    """Return a copy of the array that `owner` is or holds; None if it is to be copied in memory."""
    if array.nbytes < LARGE or isinstance(array, np.ma.MaskedArray) or not hasattr(os, "pread"):
        return None
    copy = _latest.get(id(owner))
    if copy is None:
        weakref.finalize(owner, _latest.pop, id(owner), None)
    if copy is None or not copy.equals(array):
        try:
            copy = _latest[id(owner)] = FileCopy(array)
        except OSError:  # there is no room, or no temporary folder
            return None
    return copy


def array_digest(owner: object, array: Array) -> bytes:
    """Return a hash of an array's bytes in memory's order. Comparing is quicker than hashing."""
    copy = _latest.get(id(owner))
    return copy.digest if copy and copy.equals(array) else _digest(_as_stored(array))
