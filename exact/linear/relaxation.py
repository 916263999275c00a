"""Gauss-Seidel sweeps, for a chain that mixes fast.

Sweeps soon remove all of such a chain's error but one part, which only fades as play ends: a
constant in its values, and a factor in its visits. That part is found after each sweep and taken
out at once, as in MacQueen's (1966) extrapolation. So the discount does not matter.

A large chain is swept in two halves, each reading the other's values from the sweep before. It is
so with any number of threads.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, fetch_ahead, lean
from ...core.threads import HALVED, sweep_parts
from .chain import NOISE, Chain, Rows, size_of

SLOW = 0.75  # sweeps that each leave a greater share of the residual are given up
Span = tuple[int, int, int]  # of rows, as `range` takes it


@lean
def _sweep(moves: Rows, right: Array, unread: Array, span: Span, x: Array) -> tuple[float, float]:
    """Update the `span` of x in turn. Return the sum of the residuals, and the greatest change."""
    (first, target, share), (i, stop, step), residual, greatest = moves, span, 0.0, 0.0
    while i != stop:
        row = U(i)
        total, other, e, end = right[row], 0.0, U(first[row]), U(first[row + U(1)])
        fetch_ahead(target, share, e, end)
        while e + U(1) < end:  # in two sums, so that neither waits for the other
            total += share[e] * x[target[e]]
            other += share[e + U(1)] * x[target[e + U(1)]]
            e += U(2)
        if e < end:
            total += share[e] * x[target[e]]
        total += other
        change, x[row], i = total - x[row], total, i + step
        residual += unread[row] * change
        greatest = abs(change) if abs(change) > greatest else greatest
    return residual, greatest


@lean
def _add_unread(moves: Rows, unread: Array, span: Span) -> None:
    """Add up, by target, the moves from the `span` that a sweep of it reads an old value for."""
    (first, target, share), (begin, stop, step) = moves, span
    for i in range(begin, stop, step):
        low, high = min(begin, i), max(begin, i)
        for e in range(U(first[i]), U(first[i + 1])):
            unread[target[e]] += share[e] * ((target[e] < low) | (target[e] > high))


@lean
def _push(moves: Rows, pending: Array, z: Array, span: Span) -> None:
    """Move what is `pending` in the `span` into `z`, and on to its successors."""
    (first, target, share), (i, stop, step) = moves, span
    while i != stop:
        row = U(i)
        amount, pending[row], i = pending[row], 0.0, i + step
        z[row] += amount
        e, end = U(first[row]), U(first[row + U(amount != 0)])
        fetch_ahead(target, share, e, end)
        while e < end:
            pending[target[e]], e = pending[target[e]] + share[e] * amount, e + U(1)


def _span(first: int, stop: int, downwards: bool) -> Span:
    return (stop - 1, first - 1, -1) if downwards else (first, stop, 1)


def _is_slow(missed: list[float]) -> bool:
    """Return whether the last few sweeps have gained too little. The first tells nothing."""
    sweeps = min(len(missed) - 2, 5)
    return sweeps > 1 and not missed[-1] < SLOW**sweeps * missed[-1 - sweeps]


class Relaxation:
    """Sweeps of one chain, which also suit later ones that are much like it."""

    def __init__(self, chain: Chain) -> None:
        n, is_large = len(chain), chain.entries >= HALVED
        cuts = (0, n // 2, n) if is_large else (0, n)
        self._spans = [_span(*span, chain.downwards) for span in pairwise(cuts)]
        self._unread = np.zeros(n)  # so that a sweep's changes give the sum of its residuals
        for span in self._spans:
            _add_unread(chain.moves, self._unread, span)

    def _sweep(self, chain: Chain, right: Array, x: Array) -> tuple[float, float]:
        sweep = partial(_sweep, chain.moves, right, self._unread)
        residuals, changes = zip(*sweep_parts(sweep, self._spans, x, len(x) // 2), strict=True)
        return sum(residuals), max(changes)

    def values(
        self, chain: Chain, right: Array, guess: Array, reduction: float, floor: float
    ) -> tuple[Array | None, int]:
        """Return x = right + P · x, or None if the chain mixes slowly; and the number of sweeps.

        They stop once the change is `reduction` times the first, or under `floor` or rounding.
        """
        x, missed, leaving, noise = guess.copy(), list[float](), float(chain.exit.sum()), 0.0
        while True:
            residual, greatest = self._sweep(chain, right, x)
            missed.append(greatest)
            if len(missed) in (1, 4):
                noise = 8 * NOISE * size_of(x)
            if noise < np.inf and greatest <= max(reduction * missed[0], floor, noise):
                return x, len(missed)
            if _is_slow(missed) or not leaving:
                return None, len(missed)
            x += residual / leaving


def relaxed_visits(chain: Chain, entering: Array) -> Array | None:
    """Return z = entering + z · P, or None if the chain mixes slowly.

    After each sweep z is scaled so that as much leaves the chain as enters it. The first scales
    can be far too large, so what is pending is worked out anew once they have settled.
    """
    pending, z, missed = entering.copy(), np.zeros(len(chain)), list[float]()
    span, is_settled = _span(0, len(z), chain.rising.sum() < -0.05 * len(z)), False
    while True:
        _push(chain.moves, pending, z, span)
        missed.append(float(np.abs(pending).sum() / (total := np.abs(z).sum())))
        if not is_settled and missed[-1] < 1e-4:
            pending, is_settled = chain.residual(entering, z, transposed=True), True
        elif missed[-1] <= max(NOISE / 4, 100 * NOISE * entering.sum() / total):
            return z + pending
        if _is_slow(missed[2:]):  # play takes a few sweeps to spread from where it enters
            return None
        if left := (z * chain.exit).sum():
            more = pending.sum() / left
            z *= 1 + more
            pending += more * (pending - entering)
