"""A Markov chain on some of the nodes, as a linear system.

    x = right + P · x

A row of P and its `exit` sum to 1. Moves from a node to itself are left out, and the rest is scaled
up, so the system is known to rounding however long play stays.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from .krylov import Moves

TINY = 1e-300  # stands for a chance of leaving that is 0, or too small for float64


@dataclass(frozen=True, eq=False)
class Chain:
    """The system x = right + P · x, where each row of P and its `exit` sum to 1."""

    moves: Moves
    right: Array
    exit: Array
    stay: Array  # the mean number of moves that play spends in a node, once there
    below: int  # how far before the diagonal P has entries, ...
    above: int  # ... and how far after it
    room: float  # in bytes, for its factors

    def __len__(self) -> int:
        return len(self.exit)

    def moves_as(self, other: "Chain") -> bool:
        """Return whether the two chains have the same P."""
        mine, theirs = (
            (c.exit, c.moves.first, c.moves.target, c.moves.share) for c in (self, other)
        )
        return all(map(np.array_equal, mine, theirs))
