"""Arrays whose rows have much in common: finding the distinct rows, and copying many out."""

from functools import cached_property

import numpy as np

from ...core.arrays import Array, allocate
from ...core.jit import U, lean, prefetch

LINE = 64  # bytes in a cache line
BLOCK = np.dtype([("bytes", np.uint8, LINE)])
MANY = 256  # rows, from which a kernel copies them sooner than NumPy does
AHEAD = 12  # rows, by which the kernel asks for memory early
SMALL, LARGE = 2**18, 2**25  # bytes


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Return `kept` and `which`, such that `rows[kept][which]` is `rows`, bit for bit.

    The entries take 8 bytes each. Rows are matched by a hash, so a few may be kept twice.
    """
    words, own = rows.view(np.uint64), np.arange(len(rows))
    weights = np.full(rows.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()
    hashes = (words ^ words >> np.uint64(32)) @ weights
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    twin = first[inverse]
    twin = np.where((words.take(twin, axis=0) == words).all(axis=1), twin, own)
    return np.flatnonzero(twin == own), (np.cumsum(twin == own) - 1)[twin]


@lean(work=lambda _, layout, rows, *__: len(rows) * layout.shape[1])
def _copy(blocks: Array, layout: Array, rows: Array, width: int, memory: Array, out: Array) -> None:
    """Write these rows one after another. `out` has a block at each byte of `memory`."""
    for i in range(len(rows)):
        prefetch(blocks, layout[U(rows[U(min(i + AHEAD, len(rows) - 1))]), 0])
        for k in range(layout.shape[1]):
            at = i * width + k * LINE
            prefetch(memory, at + AHEAD * width)
            out[U(at)] = blocks[layout[U(rows[i]), k]]


class ByRow:
    """An array with an entry for each row of a table, such as its observation.

    Many entries are copied out in blocks of a fixed size, each entry overwriting what the last one
    wrote past its end. Equal blocks are held once, so that they stay in the cache.
    """

    def __init__(self, array: Array) -> None:
        self._array, self._width = array, array.nbytes // len(array)

    @cached_property
    def _blocks(self) -> tuple[Array, Array] | None:
        """The distinct blocks, and which make up each entry. None where NumPy does as well."""
        count, width = len(self._array), self._width
        size = width + -width % LINE
        if width in (0, 1, 2, 4, 8, 16, 32) or count * size > LARGE:
            return None
        padded = np.zeros((count, size), np.uint8)
        padded[:, :width] = np.ascontiguousarray(self._array).reshape(count, -1).view(np.uint8)
        words = padded.view(np.uint64).reshape(-1, LINE // 8)
        kept, which = distinct_rows(words)
        if len(kept) * LINE > max(self._array.nbytes, SMALL):
            return None
        (blocks,) = allocate((len(kept), BLOCK))
        blocks[:] = words[kept].view(BLOCK).ravel()
        return blocks, which.astype(np.uint32).reshape(count, -1)

    def take(self, rows: Array) -> Array:
        """Return a new array of the entries of these rows, which must all be in range."""
        if len(rows) < MANY or self._blocks is None:
            return self._array.take(rows, axis=0, mode="clip")
        size = len(rows) * self._width
        out = np.empty(size + LINE, np.uint8)
        _copy(*self._blocks, rows, self._width, out, np.ndarray(size, BLOCK, out, 0, (1,)))
        return np.ndarray((len(rows), *self._array.shape[1:]), self._array.dtype, out)
