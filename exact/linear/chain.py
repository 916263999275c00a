"""A Markov chain on some of the nodes, as a linear system.

    x = right + P · x

A row of P and its `exit` sum to 1. Moves from a node to itself are left out, and the rest is scaled
up, so the system is known to rounding however long play stays.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.jit import U, lean
from ...core.limits import ROUNDING

Sparse: TypeAlias = Any  # a SciPy CSR array; SciPy has no type annotations
Rows: TypeAlias = tuple[Array, Array, Array]  # compressed and sparse: `first`, `target` and `share`
TINY = 1e-300  # stands for a chance of leaving that is 0, or too small for float64
NOISE = 4 * ROUNDING  # a residual that is a smaller share of the solution cannot be lowered


@lean
def _residual(
    first: Array, target: Array, share: Array, leaves: Array, x: Array, out: Array
) -> None:
    """Add P · x - x to `out`, summed in differences."""
    for i in range(len(x)):
        total = out[i] - leaves[i] * x[i]
        for e in range(U(first[i]), U(first[i + 1])):
            total += share[e] * (x[target[e]] - x[i])
        out[i] = total


@lean
def _inflow(first: Array, target: Array, share: Array, x: Array, out: Array) -> None:
    """Add x · P to `out`."""
    for i in range(len(x)):
        amount = x[i]
        for e in range(U(first[i]), U(first[i + 1])):
            out[target[e]] += share[e] * amount


@lean
def _are_alike(one: Array, other: Array) -> bool:
    is_alike = True
    for k in range(len(one)):
        is_alike &= abs(one[k] - other[k]) <= 16 * ROUNDING * one[k]
    return is_alike


@dataclass(frozen=True, eq=False)
class Chain:
    """The system x = right + P · x, where each row of P and its `exit` sum to 1."""

    moves: Rows  # P
    right: Array
    exit: Array
    stay: Array  # the mean number of moves that play spends in a node, once there
    rising: Array  # the chance of a move to a higher number, less that of one to a lower
    below: int  # P has no entries further before the diagonal than this, ...
    above: int  # ... nor further after it than this
    room: float  # in bytes, for its factors

    def __len__(self) -> int:
        return len(self.exit)

    @property
    def entries(self) -> int:
        """The number of entries of P."""
        return len(self.moves[1])

    @property
    def downwards(self) -> bool:
        """Whether sweeps had better start from the highest number. Memory is slower that way."""
        return bool(self.rising.sum() > 0.05 * len(self))

    def pattern(self) -> Sparse:
        """Return the boolean matrix of the pairs of nodes that a move joins, either way."""
        from scipy import sparse

        (first, target, _), n = self.moves, len(self)
        joined = sparse.csr_array(
            (np.ones(len(target), bool), target.view(np.int32), first), (n, n)
        )
        return joined + joined.T

    def residual(self, right: Array, x: Array, transposed: bool = False) -> Array:
        """Return right + P · x - x, or the same with P transposed."""
        if transposed:
            _inflow(*self.moves, x, out := right.copy())
            return np.subtract(out, x, out)
        _residual(*self.moves, self.exit, x, out := right.copy())
        return out

    def moves_as(self, other: "Chain") -> bool:
        """Return whether the two chains have the same P, but for the rounding in each entry."""
        return (
            all(map(np.array_equal, self.moves[:2], other.moves[:2]))
            and _are_alike(self.moves[2], other.moves[2])
            and _are_alike(self.exit, other.exit)
        )


def size_of(vector: Array) -> float:
    """Return the greatest size of an entry; NaN if any is."""
    return float(max(vector.max(), -vector.min()))
