"""Gauss-Seidel sweeps of x = right + P · x, and BiCGSTAB (van der Vorst, 1992) on top of them.

SciPy's BiCGSTAB takes longer between two sweeps than a sweep does, and cannot be paused to see how
it converges.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, kernel, lean, summing

Sparse: TypeAlias = Any  # a SciPy CSR array; SciPy has no type annotations

STREAMS = 4  # stretches of nodes swept side by side, so that no node waits for the one before
SHORT = 4  # rows with up to this many entries are padded to one length
ITERATIONS = 8  # between pauses; each takes two sweeps


class Moves(NamedTuple):
    """The matrix P, or its transpose, in compressed sparse rows."""

    first: Array
    target: Array
    share: Array
    rising: float  # the mean chance of a move to a higher number, less that of one to a lower

    def matrix(self) -> Sparse:
        from scipy import sparse

        arrays = self.share, self.target.view(np.int32), self.first
        return sparse.csr_array(arrays, shape=(len(self.first) - 1,) * 2)

    def transposed(self) -> "Moves":
        turned = self.matrix().tocsc()
        first, target = turned.indptr.astype(np.int64), turned.indices.astype(np.uint32)
        return Moves(first, target, turned.data, -self.rising)

    @property
    def downwards(self) -> bool:
        """Whether sweeps had better start from the highest number. Memory is slower that way."""
        return self.rising > 0.05

    def relax(self, right: Array, x: Array) -> Array:
        """Sweep `x` in place, against the main direction of play, and return it."""
        _relax(self.first, self.target, self.share, self.downwards, right, x)
        return x

    def corrections(self, missed: Array, reduction: float) -> Iterator[tuple[Array, int, float]]:
        """Yield ever better changes to an x that a sweep would move by `missed`, until `reduction`.

        They are in units of its greatest entry, and come with the sweeps that each took and the
        share of `missed` that is left.
        """
        vectors, numbers = np.zeros((6, len(missed))), np.array([1.0, 1.0, 1.0, 1.0])
        vectors[1] = missed / np.abs(missed).max()
        vectors[2], numbers[3] = vectors[1], (size := np.linalg.norm(vectors[1]))
        rows = _padded(*self[:3])
        while reduction * size < numbers[3] < np.inf:
            sweeps = _bicgstab(*rows, self.downwards, vectors, numbers, reduction * size)
            yield vectors[0], sweeps, float(numbers[3] / size)


@kernel
def _padded(first: Array, target: Array, share: Array) -> tuple[Array, Array, Array]:
    """Pad short rows to one length, with no `first`, so that a sweep has no branch to foresee."""
    n, width = len(first) - 1, 3
    for i in range(n):
        width = max(width, first[i + 1] - first[i])
    if width > SHORT:
        return first, target, share
    targets, shares = np.zeros(width * n, np.uint32), np.zeros(width * n)
    for i in range(n):
        for e in range(U(first[i]), U(first[i + 1])):
            at = U(width * i - first[i]) + e
            targets[at], shares[at] = target[e], share[e]
    return first[:0].copy(), targets, shares


@lean
def _relax_padded(target: Array, share: Array, width: int, down: bool, x: Array) -> None:
    n = len(x)
    length, step = n // STREAMS, -1 if down else 1
    for k in range(length + n % STREAMS):
        i = k if k < length else (STREAMS - 1) * length + k
        i = n - 1 - i if down else i
        for _ in range(STREAMS if k < length else 1):
            e = U(width * i)
            total = share[e] * x[target[e]] + share[e + U(1)] * x[target[e + U(1)]]
            rest = share[e + U(2)] * x[target[e + U(2)]]
            if width > 3:
                rest += share[e + U(3)] * x[target[e + U(3)]]
            x[U(i)], i = total + rest, i + step * length


@lean
def _update(first: Array, target: Array, share: Array, right: Array, x: Array, i: int) -> None:
    total, e, stop = right[i] if len(right) else 0.0, U(first[i]), U(first[i + U(1)])
    while e + U(1) < stop:
        total += share[e] * x[target[e]] + share[e + U(1)] * x[target[e + U(1)]]
        e += U(2)
    x[i] = total + share[e] * x[target[e]] if e < stop else total


@lean
def _relax(first: Array, target: Array, share: Array, down: bool, right: Array, x: Array) -> None:
    n = len(x)
    if not len(first):  # padded rows, which are only swept without `right`
        return _relax_padded(target, share, len(target) // n, down, x)
    length = n // STREAMS if len(target) < 6 * n else 0  # long rows keep a processor busy alone
    for k in range(length):
        for at in range(k, k + STREAMS * length, length):
            _update(first, target, share, right, x, U(n - 1 - at if down else at))
    for at in range(STREAMS * length, n):
        _update(first, target, share, right, x, U(n - 1 - at if down else at))


@summing
def _bicgstab(
    first: Array,
    target: Array,
    share: Array,
    down: bool,
    vectors: Array,
    numbers: Array,
    enough: float,
) -> int:
    """Iterate on x - sweep(x) = r. `numbers` are rho, alpha, omega and the residual's norm."""
    x, r, shadow, p, v, t = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    before, alpha, omega, left = numbers[0], numbers[1], numbers[2], numbers[3]
    rho, nothing, sweeps = np.dot(shadow, r), np.empty(0), 0
    while sweeps < 2 * ITERATIONS and enough < left < np.inf:
        beta, along, left = rho / before * alpha / omega, 0.0, 0.0
        for i in range(len(x)):
            v[i] = p[i] = r[i] + beta * (p[i] - omega * v[i])
        _relax(first, target, share, down, nothing, v)
        for i in range(len(x)):
            v[i] = p[i] - v[i]
            along += shadow[i] * v[i]
        alpha, sweeps = rho / along, sweeps + 1
        for i in range(len(x)):
            x[i] += alpha * p[i]
            t[i] = r[i] = r[i] - alpha * v[i]
            left += r[i] * r[i]
        left = np.sqrt(left)
        if not left > enough:
            break
        _relax(first, target, share, down, nothing, t)
        along, square, before, rho, left = 0.0, 0.0, rho, 0.0, 0.0
        for i in range(len(x)):
            t[i] = r[i] - t[i]
            along, square = along + t[i] * r[i], square + t[i] * t[i]
        omega, sweeps = along / square, sweeps + 1
        for i in range(len(x)):
            x[i] += omega * r[i]
            r[i] -= omega * t[i]
            rho, left = rho + shadow[i] * r[i], left + r[i] * r[i]
        left = np.sqrt(left)
    numbers[0], numbers[1], numbers[2], numbers[3] = before, alpha, omega, left
    return sweeps
