"""BiCGSTAB (van der Vorst, 1992) over a modified incomplete factorisation, for slower chains.

Let P = L + U, before and after the diagonal. I - P is nearly (D - L) · D⁻¹ · (D - U), if the pivots
D also take in most of the entries that exact factors would add (Gustafsson, 1978). With rows
divided by their pivots, and K = D⁻¹ - 2, the preconditioned product needs each entry only once
(Eisenstat, 1981):

    (I - L)⁻¹ · (I - P) · (I - U)⁻¹ · y = t + (I - L)⁻¹ · (y + K · t)        t = (I - U)⁻¹ · y

SciPy's BiCGSTAB takes longer between two products than a product does, and cannot be paused to see
how it converges.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, lean, summing
from .chain import Chain, Rows, size_of

STREAMS = 4  # stretches of nodes are taken in turn, so that no node waits for the one before
LUMPED = 0.8  # the share of an added entry that the pivot takes in, ...
NEAR = 16  # ... if it comes by a move over less than one in this many of the nodes
ITERATIONS = 6  # between pauses; each takes two products

Triangle: TypeAlias = Rows  # in which each row has one or more pairs of entries


@lean
def _close_row(triangle: Triangle, k: int, used: int) -> int:
    """Pad row k, whose entries end at `used`. Return where it then ends."""
    first, target, share = triangle
    target[used], share[used], target[used + U(1)], share[used + U(1)] = k, 0.0, k, 0.0
    first[k + U(1)] = used = max(used + (used & U(1)), U(first[k]) + U(2))
    return used


@lean
def _factor(
    moves: Rows, place: Array, lower: Triangle, upper: Triangle, inverse: Array, onward: Array
) -> None:
    """Write L and U, divided by the pivots, and each pivot's `inverse`; in the order of `place`.

    `onward` is zero, and gets the sum of each row of U.
    """
    (first, target, share), n = moves, len(moves[0]) - 1
    length, reach = len(place) // STREAMS, len(place) // NEAR
    low = high = U(0)
    for k in range(U(len(place))):
        i = min(k % U(STREAMS) * U(length) + k // U(STREAMS), U(n))  # past the end, rows are empty
        begin, stop, lumped, later = U(first[i]), U(first[min(i + U(1), U(n))]), 0.0, 0.0
        for e in range(begin, stop):
            j, is_near = U(place[target[e]]), abs(SIGNED(target[e]) - SIGNED(i)) < reach
            lumped, later = lumped + share[e] * onward[j] * is_near, later + share[e] * (j > k)
        inverse[k] = scale = 1 / (1 - LUMPED * lumped)
        onward[k] = later * scale
        for e in range(begin, stop):
            j, p = U(place[target[e]]), share[e] * scale
            lower[1][low], lower[2][low], upper[1][high], upper[2][high] = j, p, j, p
            low, high = low + U(j < k), high + U(j > k)
        low, high = _close_row(lower, k, low), _close_row(upper, k, high)


@lean
def _gather(triangle: Triangle, x: Array, k: int, step: int) -> None:
    first, target, share = triangle
    for _ in range(len(x)):
        row, k = U(k), k + step
        e, stop = U(first[row]), U(first[row + U(1)])
        total = x[row] + share[e] * x[target[e]] + share[e + U(1)] * x[target[e + U(1)]]
        while e + U(2) < stop:
            e += U(2)
            total += share[e] * x[target[e]] + share[e + U(1)] * x[target[e + U(1)]]
        x[row] = total


@lean
def _scatter(triangle: Triangle, x: Array, k: int, step: int) -> None:
    first, target, share = triangle
    for _ in range(len(x)):
        row, k = U(k), k + step
        e, stop, amount = U(first[row]), U(first[row + U(1)]), x[row]
        while e < stop:
            x[target[e]] += share[e] * amount
            x[target[e + U(1)]] += share[e + U(1)] * amount
            e += U(2)


@summing
def _substitute(
    lower: Triangle, upper: Triangle, transposed: bool, is_forward: bool, x: Array
) -> None:
    """Solve in place with the factor that goes forward, I - L or (I - U)ᵀ; or with the other."""
    triangle = lower if is_forward != transposed else upper
    start, step = (0, 1) if is_forward else (len(x) - 1, -1)
    if transposed:
        _scatter(triangle, x, start, step)
    else:
        _gather(triangle, x, start, step)


@summing(work=lambda *given: 2 * ITERATIONS * given[4].size)
def _bicgstab(
    lower: Triangle,
    upper: Triangle,
    transposed: bool,
    inverse: Array,
    vectors: Array,
    numbers: Array,
    enough: float,
) -> int:
    """Iterate, and return the products. `numbers` are two rho, alpha, omega and the residual."""
    y, r, shadow, p = vectors[0], vectors[1], vectors[2], vectors[3]
    v, t, w = vectors[4], vectors[5], vectors[6]
    rho, before, alpha, omega, left = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    products = 0
    while products < 2 * ITERATIONS and enough < left < np.inf:
        is_first, products = products % 2 == 0, products + 1
        given, out = (p, v) if is_first else (r, t)
        if is_first:
            beta = rho / before * alpha / omega
            for i in range(len(y)):
                v[i] = p[i] = r[i] + beta * (p[i] - omega * v[i])
        _substitute(lower, upper, transposed, False, out)
        for i in range(len(y)):
            w[i] = given[i] + (inverse[i] - 2) * out[i]
        _substitute(lower, upper, transposed, True, w)
        along = square = left = 0.0
        if is_first:
            for i in range(len(y)):
                v[i] += w[i]
                along += shadow[i] * v[i]
            alpha = rho / along
            for i in range(len(y)):
                y[i] += alpha * p[i]
                t[i] = r[i] = r[i] - alpha * v[i]
                left += r[i] * r[i]
        else:
            for i in range(len(y)):
                t[i] += w[i]
                along, square = along + t[i] * r[i], square + t[i] * t[i]
            omega, before, rho = along / square, rho, 0.0
            for i in range(len(y)):
                y[i] += omega * r[i]
                r[i] -= omega * t[i]
                rho, left = rho + shadow[i] * r[i], left + r[i] * r[i]
        left = np.sqrt(left)
    numbers[0], numbers[1], numbers[2], numbers[3], numbers[4] = rho, before, alpha, omega, left
    return products


class IncompleteFactors:
    """A chain's incomplete factors, and BiCGSTAB over them."""

    def __init__(self, chain: Chain) -> None:
        self._n, edges = len(chain), chain.entries
        size = self._n + -self._n % STREAMS
        most = edges + 2 * size + 2
        lower, upper = (
            (np.zeros(size + 1, np.uint32), np.empty(most, np.uint32), np.empty(most)) for _ in "LU"
        )
        self._triangles = lower, upper
        place = np.arange(size, dtype=np.uint32).reshape(-1, STREAMS).T.ravel()
        self._inverse = np.empty(size)
        _factor(chain.moves, place, lower, upper, self._inverse, np.zeros(size))

    def corrections(
        self, residual: Array, reduction: float, transposed: bool
    ) -> Iterator[tuple[Callable[[], Array], int, float]]:
        """Yield ever better changes to an x with this `residual`, until it falls by `reduction`.

        Each comes as a function, with the products that it took and the share that is left.
        """
        substitute, inverse = partial(_substitute, *self._triangles, transposed), self._inverse
        vectors, unit = np.zeros((7, len(inverse))), size_of(residual)
        y, r, shadow = vectors[:3]
        np.multiply(residual, 1 / unit, shadow[: self._n])
        r.reshape(-1, STREAMS)[:] = shadow.reshape(STREAMS, -1).T
        if not transposed:
            r *= inverse
        substitute(True, r)
        shadow[:] = r

        def change() -> Array:
            substitute(False, x := unit * y)
            return (x * inverse if transposed else x).reshape(-1, STREAMS).T.ravel()[: self._n]

        size = float(np.sqrt(square := np.einsum("i,i", r, r)))
        numbers = np.array([square, 1, 1, 1, size])
        system = *self._triangles, transposed, inverse, vectors, numbers, reduction * size
        while reduction * size < numbers[4] < np.inf:
            yield change, _bicgstab(*system), float(numbers[4] / size)
