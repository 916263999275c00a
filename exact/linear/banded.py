"""Gaussian elimination of a chain whose moves stay near the diagonal.

As in the method of Grassmann, Taksar and Heyman, a pivot is the sum of all that leaves its node,
never 1 minus what stays. Nothing is subtracted, so every factor is right to a few roundings even
where play lasts 1e100 moves.
"""

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, kernel
from .chain import TINY, Chain


@kernel(work=lambda *given: given[4].size * (1 + given[5] / 20))
def _factor(
    first: Array, target: Array, share: Array, leaves: Array, band: Array, below: int
) -> None:
    """Factorise in place. Entry (i, j) is band[i, below + j - i]; the diagonal gets 1 / pivot."""
    (n, width), flat = band.shape, band.reshape(-1)
    above = U(width - below - 1)
    for i in range(n):
        for e in range(U(first[i]), U(first[i + 1])):
            flat[U(i * width + below + target[e] - i)] += share[e]
    for k in range(n):
        row, pivot, reach = U(k * width + below + 1), leaves[k], above
        while reach and not flat[row + reach - U(1)]:
            reach -= U(1)
        for j in range(reach):
            pivot += flat[row + j]
        flat[row - U(1)] = inverse = 1 / max(pivot, TINY)
        for i in range(k + 1, min(k + below + 1, n)):
            at = U(i * width + below + k - i)
            flat[at] = factor = flat[at] * inverse
            if factor:
                leaves[i] += factor * leaves[k]
                for j in range(reach):
                    flat[at + U(1) + j] += factor * flat[row + j]


@kernel
def _solve(band: Array, below: int, x: Array) -> None:
    n, above = len(x), band.shape[1] - below - 1
    for i in range(n):
        total = x[i]
        for j in range(max(i - below, 0), i):
            total += band[i, U(below + j - i)] * x[U(j)]
        x[i] = total
    for i in range(n - 1, -1, -1):
        total = x[U(i)]
        for j in range(min(i + above, n - 1), i, -1):
            total += band[U(i), U(below + j - i)] * x[U(j)]
        x[U(i)] = total * band[U(i), U(below)]


@kernel
def _solve_transposed(band: Array, below: int, x: Array) -> None:
    """Solve in place. What is less than `TINY` is not passed on, since such sums are slow."""
    n, above = len(x), band.shape[1] - below - 1
    for i in range(n):
        x[i] = amount = x[i] * band[i, U(below)] if abs(x[i]) > TINY else 0.0
        for j in range(i + 1, min(i + above + 1, n)):
            x[U(j)] += band[i, U(below + j - i)] * amount
    for i in range(n - 1, -1, -1):
        amount = x[U(i)] if abs(x[U(i)]) > TINY else 0.0
        for j in range(max(i - below, 0), i):
            x[U(j)] += band[U(i), U(below + j - i)] * amount


def band_cost(chain: Chain) -> float:
    """Return the cost of eliminating the band, in the time of one edge of a sweep."""
    width = chain.below + chain.above
    return len(chain) * (10 + 4 * width + chain.below * chain.above / 4)


class BandFactors:
    """The LU factors of I - P, with the number of `roundings` that made them."""

    def __init__(self, chain: Chain) -> None:
        self._below = chain.below
        self.roundings = 2.0 * len(chain) * (chain.below + 1) * (chain.above + 5)
        self._band = np.zeros((len(chain), chain.below + chain.above + 1))
        _factor(*chain.moves, chain.exit.copy(), self._band, chain.below)

    def solve(self, right: Array, transposed: bool = False) -> Array:
        """Return x = right + P · x, or the same with P transposed."""
        x = right.copy()
        (_solve_transposed if transposed else _solve)(self._band, self._below, x)
        return x
