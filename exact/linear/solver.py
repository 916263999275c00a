"""Solving one chain after another on the same nodes, by whichever method costs least.

A narrow band is eliminated at once. Any other chain is swept, which ends within a few dozen sweeps
if it mixes fast. If it does not, BiCGSTAB takes over; and once that shows that it will cost more
than sparse elimination, elimination does. Later chains begin with the method that ended the last.
Costs are in the time of one edge of a sweep.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array
from .banded import BandFactors, band_cost
from .chain import NOISE, Chain, Sparse, size_of
from .dissection import Ordering, nested_dissection
from .krylov import IncompleteFactors
from .multifrontal import FrontFactors, FrontPlan, fronts_cost, plan_fronts
from .relaxation import Relaxation, relaxed_visits

Factors: TypeAlias = BandFactors | FrontFactors
CALL_COST = 200_000  # about what one round through Python costs
QUICK = 250  # sweeps; a method that needs no more is not weighed against others
NARROW = 20  # sweeps; a band that costs no more is eliminated at once
BAND_ALLOWED = 64  # bytes a node that a band may always take, since iterating would take as many
SPARE_SWEEPS, SPARE_EDGES = 10_000, 3e9  # what checking an answer may cost: the greater of these
FIRST_FALL = 1e-13  # the most that is asked of BiCGSTAB before the size of x is known
TRUST = 8  # a forecast of its cost is believed up to this many times what it has spent
STALE = 1000  # products without progress, after which BiCGSTAB starts afresh


class LinearSolver:
    """A solver of x = right + P · x that keeps orderings and factors for the next chain."""

    def __init__(self) -> None:
        self.cost = 0.0  # of the latest solve, ...
        self.was_direct = False  # ... and whether that was by elimination
        self._ordering: Ordering | None = None
        self._pattern: Sparse | None = None  # all moves that an ordering has been made for
        self._pools_moves = True
        self._planned: tuple[tuple[Array, Array], FrontPlan | None] | None = None
        self._direct_cost = np.inf  # as last planned
        self._relaxation: Relaxation | None = None
        self._mixes_fast, self._eliminates = True, False
        self._latest: tuple[Chain, Factors] | None = None

    def solve(
        self, chain: Chain, right: Array, guess: Array, reduction: float = 0.0, floor: float = 0.0
    ) -> tuple[Array, bool]:
        """Return x = right + P · x, and whether that is as near as it can be had.

        Iteration may stop once the residual is `reduction` times that of `guess`, or under `floor`.
        """
        if self._is_direct(chain) and (factors := self._factors(chain)):
            return factors.solve(right), True
        self.cost, self.was_direct = 0.0, False
        with np.errstate(all="ignore"):
            if self._mixes_fast:
                self._relaxation = self._relaxation or Relaxation(chain)
                x, sweeps = self._relaxation.values(chain, right, guess, reduction, floor)
                self.cost, self._mixes_fast = sweeps * self._sweep_cost(chain), x is not None
                if x is not None:
                    return x, not reduction
            x = self._iterate(chain, right, guess, reduction, floor)
        if self._eliminates:
            return self.solve(chain, right, x, reduction, floor)
        return x, not reduction

    def better_guess(self, chain: Chain, guess: Array, other: Array) -> Array:
        """Return whichever is nearer to solving the chain, if a guess is of any use."""
        if self._is_direct(chain):
            return guess
        with np.errstate(all="ignore"):
            missed = chain.residual(chain.right, guess) if guess.any() else chain.right
            is_nearer = np.abs(chain.residual(chain.right, other)).sum() < np.abs(missed).sum()
        return other if is_nearer else guess

    def visits(self, chain: Chain, entering: Array) -> Array:
        """Return z = entering + z · P. Unless `was_direct`, only its residual vouches for it."""
        if self._is_direct(chain) and (factors := self._factors(chain)):
            return factors.solve(entering, transposed=True)
        self.cost, self.was_direct = 0.0, False
        with np.errstate(all="ignore"):
            z = relaxed_visits(chain, entering) if self._mixes_fast else None
            if z is None:
                z = self._iterate(chain, entering, np.zeros(len(chain)), 0.0, 0.0, transposed=True)
        return self.visits(chain, entering) if self._eliminates else z.clip(0)

    @staticmethod
    def _sweep_cost(chain: Chain) -> float:
        return chain.entries + 4.0 * len(chain)

    def _is_narrow(self, chain: Chain) -> bool:
        cost, size = band_cost(chain), 8 * len(chain) * (chain.below + chain.above + 1)
        fits = size <= max(chain.room, BAND_ALLOWED * len(chain))
        return cost <= CALL_COST or (fits and cost <= NARROW * self._sweep_cost(chain))

    def _is_direct(self, chain: Chain) -> bool:
        """Return whether the chain would be eliminated rather than iterated."""
        return self._eliminates or self._is_narrow(chain)

    def affordable_factors(self, chain: Chain) -> Factors | None:
        """Return factors if they are cheap enough for checking an answer that exists."""
        if not self._is_direct(chain):
            self._plan(chain)
            if self._direct_cost > max(SPARE_SWEEPS * self._sweep_cost(chain), SPARE_EDGES):
                return None
        return self._factors(chain)

    def _factors(self, chain: Chain) -> Factors | None:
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
        """Return a plan of elimination: the last one, if P's entries are in the same places."""
        places = chain.moves[:2]
        if self._planned is None or not all(map(np.array_equal, places, self._planned[0])):
            self._planned = places, self._new_plan(chain)
        return self._planned[1]

    def _new_plan(self, chain: Chain) -> FrontPlan | None:
        """Plan an elimination, with the last ordering while that does about as well as at first.

        A new one is made for the moves of earlier chains too, unless that has proved far worse.
        """
        most, cost = chain.room / 16, self._direct_cost
        if self._ordering is not None:
            plan = plan_fronts(chain, self._ordering, most)
            if fronts_cost(plan) <= 1.5 * cost < np.inf:
                return plan
        moves = chain.pattern()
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

    def _iterate(
        self,
        chain: Chain,
        right: Array,
        x: Array,
        reduction: float,
        floor: float,
        transposed: bool = False,
    ) -> Array:
        """Correct `x` by BiCGSTAB, again and again while its true residual falls."""
        residual, stalls = chain.residual(right, x, transposed), 0
        missed, factors = size_of(residual), IncompleteFactors(chain)
        goal = max(floor, reduction * missed)
        while missed > (aim := max(goal, NOISE * size_of(x))) and stalls < 3:
            # From a poor guess, the solution's size and so its noise are only known on the way.
            fall = max(aim / missed / 2, reduction / 2, FIRST_FALL * (aim < NOISE * missed))
            change, has_fallen = self._correction(chain, factors, residual, fall, transposed)
            if self._eliminates or (reduction and has_fallen):
                return x + change if has_fallen else x
            residual_then = chain.residual(right, tried := x + change, transposed)
            if (fall := size_of(residual_then) / missed) < 1:
                x, residual, missed = tried, residual_then, fall * missed
            else:  # BiCGSTAB can break down, but not twice in the same way
                x = x + residual
                missed = size_of(residual := chain.residual(right, x, transposed))
            if missed <= (4 if fall < 0.5 else 100) * NOISE * size_of(x):
                break
            stalls = 0 if fall < 0.5 else stalls + 1
        if stalls == 3:
            self._weigh_elimination(chain, np.inf)
        return x

    def _correction(
        self, chain: Chain, factors: IncompleteFactors, residual: Array, fall: float, turned: bool
    ) -> tuple[Array, bool]:
        """Run BiCGSTAB until it is done, gets nowhere, or would cost more than elimination.

        Return the change to x, and whether it is done.
        """
        sweep, done, least, best_at, left = self._sweep_cost(chain), 0, 1.0, 0, 1.0
        trust = TRUST if fall < 1e-6 else 1  # a few rough products foretell little
        change: Callable[[], Array] = residual.copy
        for change, products, left in factors.corrections(residual, fall, turned):  # noqa: B007
            done, self.cost = done + products, self.cost + products * sweep
            least, best_at = min((least, best_at), (left, done))
            if left > fall:
                ahead = done * np.log(fall / least) / np.log(least) if least < 1 else np.inf
                # Its rate often rises, so the forecast is halved, and kept near what is spent.
                self._weigh_elimination(chain, min(sweep * ahead / 2, trust * self.cost))
            if self._eliminates or done > best_at + max(best_at, STALE):
                break
        return change(), left <= fall

    def _weigh_elimination(self, chain: Chain, iterating: float) -> None:
        """Switch to elimination if it costs less than `iterating` is still to cost."""
        if self._ordering is None and iterating > QUICK * self._sweep_cost(chain):
            self._plan(chain)
        self._eliminates = self._direct_cost < iterating
