"""The equilibria of some stages of a constant-sum game of two, by one linear program.

With A[σ, τ] the first seat's payoff for a pair of sequences, weighted by chance, it finds

    max Σ p[stage]   such that   E x = e,   x ≥ 0,   Fᵀ p ≤ Aᵀ x.

E x = e says that x is a plan, and F says the same of the second seat. p is what that seat can hold
the first to, from each of its rows and stages. Its own plan is the dual solution (Koller, Megiddo
and von Stengel, 1996). Where both seats move once, this is the usual program of a matrix game.
"""

from typing import Any

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.checks import InputError
from .stages import Histories, Rows

TOLERANCE = 1e-10  # the least that HiGHS takes


class _Plans:
    """The constraints on one seat's plans in some stages.

    Attributes:
        rows: the seat's rows there.
        sequences: the legal ones there, in order, and then the empty ones.
        matrix: with a line for each of those rows and then each stage, and a column by sequence.
        totals: what the lines must come to.
    """

    def __init__(self, rows: Rows, is_solved: Bools) -> None:
        from scipy import sparse

        self._legal, stages = rows.legal, np.flatnonzero(is_solved)
        self.rows = np.flatnonzero(is_solved[rows.stage])
        line, action = np.nonzero(rows.legal[self.rows])
        own = self.rows[line] * rows.legal.shape[1] + action
        self.sequences = np.append(own, rows.legal.size + stages)
        lines = np.append(line, len(self.rows) + np.arange(len(stages)))
        parent, is_legal = self.columns(rows.parent[self.rows])
        entries = np.append(np.ones(len(lines)), -np.ones(is_legal.sum()))
        at = (
            np.append(lines, np.flatnonzero(is_legal)),
            np.append(range(len(lines)), parent[is_legal]),
        )
        self.matrix: Any = sparse.csr_array((entries, at))
        self.totals = np.repeat([0.0, 1.0], [len(self.rows), len(stages)])

    def columns(self, sequences: Ints) -> tuple[Ints, Bools]:
        """Return the column of each sequence, and whether it has one."""
        at = self.sequences.searchsorted(sequences).clip(max=len(self.sequences) - 1)
        return at, self.sequences[at] == sequences

    def policy(self, plan: Floats) -> Floats:
        """Return the probabilities in `rows`. They are even where the plan never leads."""
        legal = self._legal[self.rows]
        shares = np.zeros(legal.shape)
        shares[legal] = np.where(plan > 1e-14, plan, 0)[: legal.sum()]
        shares += legal * ~shares.any(axis=1, keepdims=True)
        return shares / shares.sum(axis=1, keepdims=True)


def solve_by_program(
    rows: tuple[Rows, ...], is_solved: Bools, leaves: Histories, payoffs: Floats, out: list[Floats]
) -> None:
    """Write both seats' equilibrium policies into `out`, for the stages that `is_solved` marks.

    `payoffs` are the first seat's at those stages' `leaves`, with all that it earns afterwards.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    first, second = both = [_Plans(each, is_solved) for each in rows]
    (column, mine), (line, theirs) = (both[i].columns(leaves.sequence[i]) for i in range(2))
    played, least, most = mine & theirs, *np.full((2, len(is_solved)), [[np.inf], [-np.inf]])
    np.minimum.at(least, leaves.stage[played], payoffs[played])
    np.maximum.at(most, leaves.stage[played], payoffs[played])
    # Each stage gets payoffs from 0 to 1, so that the tolerance is a share of what is at stake.
    stage = leaves.stage[played]
    scaled = (payoffs[played] - least[stage]) / np.where(most > least, most - least, 1)[stage]
    shape = len(second.sequences), len(first.sequences)
    matrix = sparse.csr_array(
        (scaled * leaves.chance[played], (line[played], column[played])), shape
    )
    found = linprog(
        np.append(np.zeros(shape[1]), -second.totals),
        sparse.hstack([-matrix, second.matrix.T]),
        np.zeros(shape[0]),
        sparse.hstack([first.matrix, sparse.csr_array((len(first.totals), len(second.totals)))]),
        first.totals,
        np.repeat([[0, np.inf], [-np.inf, np.inf]], [shape[1], len(second.totals)], axis=0),
        options={f"{kind}_feasibility_tolerance": TOLERANCE for kind in ("primal", "dual")},
    )
    if not found.success:
        raise InputError(
            f"The linear program of this game failed ({found.message}). Pass a tolerance, such as "
            "tolerance=1e-6, to have it solved by regret matching."
        )
    out[0][first.rows] = first.policy(found.x[: shape[1]])
    out[1][second.rows] = second.policy(-found.ineqlin.marginals)
