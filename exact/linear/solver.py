"""Solving one chain after another on the same nodes, by whichever method costs least.

A narrow band is eliminated at once. Otherwise BiCGSTAB runs over Gauss-Seidel sweeps, which ends
within a few dozen of them, at any discount, if the chain mixes fast. Once it shows that it will
cost more than sparse elimination, that takes over. Costs are in the time of one edge of a sweep.
"""

from typing import TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.limits import ROUNDING
from .banded import BandFactors, band_cost
from .chain import Chain
from .dissection import Ordering, nested_dissection
from .krylov import Moves, Sparse
from .multifrontal import FrontFactors, FrontPlan, fronts_cost, plan_fronts

Factors: TypeAlias = BandFactors | FrontFactors
CALL_COST = 200_000  # about what one round through Python costs
QUICK = 200  # sweeps; a method that needs no more is not weighed against others
NARROW = 80  # sweeps; a band that costs no more is eliminated at once
BAND_ALLOWED = 64  # bytes a node that a band may always take, since iterating would take as many
SPARE_SWEEPS, SPARE_EDGES = 10_000, 3e9  # what checking an answer may cost: the greater of these
STALE = 1000  # sweeps without progress, after which BiCGSTAB starts afresh
NOISE = 4 * ROUNDING


class LinearSolver:
    """A solver of x = right + P · x that keeps orderings and factors for the next chain."""

    def __init__(self) -> None:
        self.cost = 0.0  # of the latest solve, ...
        self.was_direct = False  # ... and whether that was by elimination
        self._ordering: Ordering | None = None
        self._pattern: Sparse | None = None  # all moves that an ordering has been made for
        self._pools_moves = True
        self._direct_cost = np.inf  # as last planned
        self._eliminates = False
        self._latest: tuple[Chain, Factors] | None = None

    def solve(
        self, chain: Chain, right: Array, guess: Array, reduction: float = 0.0, floor: float = 0.0
    ) -> tuple[Array, bool]:
        """Return x = right + P · x, and whether that is as near as it can be had.

        Iteration may stop once the residual is `reduction` times that of `guess`, or under `floor`.
        """
        if self.is_direct(chain) and (factors := self.factors(chain)):
            return factors.solve(right), True
        x, missed = self.iterate(chain, chain.moves, right, guess, reduction, floor)
        if self._eliminates and (factors := self.factors(chain)):
            return factors.solve(right), True
        return x, not reduction or missed <= max(floor, NOISE * np.abs(x).max())

    @staticmethod
    def _sweep_cost(chain: Chain) -> float:
        return len(chain.moves.target) + 4.0 * len(chain)

    def _is_narrow(self, chain: Chain) -> bool:
        cost, size = band_cost(chain), 8 * len(chain) * (chain.below + chain.above + 1)
        fits = size <= max(chain.room, BAND_ALLOWED * len(chain))
        return cost <= CALL_COST or (fits and cost <= NARROW * self._sweep_cost(chain))

    def is_direct(self, chain: Chain) -> bool:
        """Return whether the chain would be eliminated rather than iterated."""
        return self._eliminates or self._is_narrow(chain)

    def affordable_factors(self, chain: Chain) -> Factors | None:
        """Return factors if they are cheap enough for checking an answer that exists."""
        if not self.is_direct(chain):
            self._plan(chain)
            if self._direct_cost > max(SPARE_SWEEPS * self._sweep_cost(chain), SPARE_EDGES):
                return None
        return self.factors(chain)

    def factors(self, chain: Chain) -> Factors | None:
        """Return the chain's LU factors; None if they would not fit in memory."""
        self.was_direct = True
        if self._latest is not None and self._latest[0].moves_as(chain):
            return self._latest[1]
        self._latest = None  # to free its memory first
        if factors := self._factorise(chain):
            self._latest = chain, factors
        return factors

    def _factorise(self, chain: Chain) -> Factors | None:
        if self._is_narrow(chain):
            self.cost = band_cost(chain)
            return BandFactors(chain)
        plan = self._plan(chain)
        if plan is None or self._ordering is None:
            self._eliminates = self.was_direct = False
            return None
        self.cost = self._direct_cost
        return FrontFactors(chain, self._ordering, plan)

    def _plan(self, chain: Chain) -> FrontPlan | None:
        """Plan an elimination, with the last ordering while that does about as well as at first.

        A new one is made for the moves of earlier chains too, unless that has proved far worse.
        """
        most, cost = chain.room / 16, self._direct_cost
        if self._ordering is not None:
            plan = plan_fronts(chain, self._ordering, most)
            if fronts_cost(plan) <= 1.5 * cost < np.inf:
                return plan
        moves = chain.moves.matrix().astype(bool)
        moves = moves + moves.T
        if self._pattern is not None and self._pools_moves:
            plan = self._plan_for(self._pattern + moves, chain, most)
            self._pools_moves = self._direct_cost <= 10 * cost
            if self._pools_moves:
                return plan
        return self._plan_for(moves, chain, most)

    def _plan_for(self, pattern: Sparse, chain: Chain, most: float) -> FrontPlan | None:
        self._pattern, self._ordering = pattern, nested_dissection(pattern)
        plan = plan_fronts(chain, self._ordering, most)
        self._direct_cost = fronts_cost(plan)
        return plan

    def iterate(
        self, chain: Chain, moves: Moves, right: Array, x: Array, reduction: float, floor: float
    ) -> tuple[Array, float]:
        """Return x and its greatest residual, by the chain's `moves` or their transpose."""
        after = moves.relax(right, x.copy())
        missed, stalls = float(np.abs(after - x).max()), 0
        goal, self.cost, self.was_direct = max(floor, reduction * missed), 0.0, False
        while missed > (aim := max(goal, NOISE * np.abs(after).max())) and stalls < 3:
            with np.errstate(all="ignore"):
                tried = x + missed * self._correction(chain, moves, after - x, aim / missed / 2)
                tried_after = moves.relax(right, tried.copy())
                fall = float(np.abs(tried_after - tried).max()) / missed
            if fall < 1:
                x, after, missed = tried, tried_after, fall * missed
            else:  # BiCGSTAB can break down, but not twice in the same way
                x, after = after, moves.relax(right, after.copy())
                missed = float(np.abs(after - x).max())
            is_noisy = missed <= 100 * NOISE * np.abs(after).max()
            if (
                self._eliminates
                or (is_noisy and not fall < 0.5)
                or (reduction and missed < 10 * aim)
            ):
                break
            stalls = 0 if fall < 0.5 else stalls + 1
        if stalls == 3:
            self._weigh_elimination(chain, np.inf)
        return after, missed

    def _correction(self, chain: Chain, moves: Moves, missed: Array, reduction: float) -> Array:
        """Run BiCGSTAB until it is done, gets nowhere, or would cost more than elimination."""
        sweep, done, least, best_at = self._sweep_cost(chain), 0, 1.0, 0
        change = missed / np.abs(missed).max()
        for change, sweeps, left in moves.corrections(missed, reduction):  # noqa: B007
            done, self.cost = done + sweeps, self.cost + sweeps * sweep
            least, best_at = min((least, best_at), (left, done))
            if left > reduction:
                ahead = done * np.log(reduction / least) / np.log(least) if least < 1 else np.inf
                # Its rate often rises, so the forecast is halved, and kept under what is spent.
                self._weigh_elimination(chain, min(sweep * ahead / 2, self.cost))
            if self._eliminates or done > best_at + max(best_at, STALE):
                break
        return change

    def _weigh_elimination(self, chain: Chain, iterating: float) -> None:
        """Switch to elimination if it costs less than `iterating` is still to cost."""
        if self._ordering is None and iterating > QUICK * self._sweep_cost(chain):
            self._plan(chain)
        self._eliminates = self._direct_cost < iterating
