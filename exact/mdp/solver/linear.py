"""Solving one chain after another on the same nodes, by whichever method costs least.

A narrow band is eliminated at once. Otherwise BiCGSTAB runs over Gauss-Seidel sweeps, which ends
within a few dozen of them, at any discount, if the chain mixes fast. Once it shows that it will
cost more than sparse elimination, that takes over. Costs are in the time of one edge of a sweep.
"""

from typing import Any, TypeAlias

import numpy as np

from ....core.arrays import Array
from ....core.limits import ROUNDING, memory_limit
from .band import BandFactors, band_cost
from .chain import Chain, Moves
from .dissection import Ordering, nested_dissection
from .fronts import FrontFactors, fronts_cost, plan_fronts

Factors: TypeAlias = BandFactors | FrontFactors
TRIFLE = 200_000  # about what one round through Python costs
QUICK = 200  # sweeps; a method that needs no more is not weighed against others
FIRST_ROUND = 10  # iterations of BiCGSTAB, each of two sweeps
NOISE = 4 * ROUNDING


def _bicgstab(moves: Moves, missed: Array, reduction: float, iterations: int) -> tuple[Array, int]:
    """The change in x that makes up for what a sweep still moves it by, and the sweeps spent."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    nothing, sweeps, scale = np.zeros(len(missed)), 0, np.abs(missed).max()

    def apply(x: Array) -> Array:
        nonlocal sweeps
        sweeps += 1
        return x - moves.relax(nothing, x.copy())

    operator = LinearOperator((len(missed),) * 2, apply, dtype=np.float64)
    with np.errstate(all="ignore"):
        change = bicgstab(operator, missed / scale, rtol=reduction, maxiter=iterations)[0]
        return scale * change, sweeps


class LinearSolver:
    def __init__(self) -> None:
        self.cost = 0.0  # of the latest solve, ...
        self.was_direct = False  # ... and whether that was by elimination
        self._spent = 0.0  # on iterating, in all
        self._ordering: Ordering | None = None
        self._pattern: Any = None  # all moves that an ordering has been made for
        self._direct_cost = np.inf  # as last planned
        self._eliminates = False
        self._latest: tuple[Chain, Factors] | None = None

    def solve(
        self, chain: Chain, right: Array, guess: Array, reduction: float = 0.0, floor: float = 0.0
    ) -> tuple[Array, bool]:
        """x = right + P · x, and whether that is as near as it can be had.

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
        return len(chain.moves.target) + 6.0 * len(chain)

    def _is_narrow(self, chain: Chain) -> bool:
        return band_cost(chain) <= max(QUICK / 4 * self._sweep_cost(chain), TRIFLE)

    def is_direct(self, chain: Chain) -> bool:
        return self._eliminates or self._is_narrow(chain)

    def factors(self, chain: Chain) -> Factors | None:
        """None if they would not fit in memory."""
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

    def _plan(self, chain: Chain) -> Any:
        """An ordering serves for as long as it does about as well as it did at first."""
        most = memory_limit() / 16
        if self._ordering is not None:
            plan = plan_fronts(chain, self._ordering, most)
            if plan is not None and fronts_cost(plan) <= 1.5 * self._direct_cost:
                return plan
        moves = chain.moves.matrix().astype(bool)
        moves = moves + moves.T
        self._pattern = moves if self._pattern is None else self._pattern + moves
        self._ordering = nested_dissection(self._pattern)
        plan = plan_fronts(chain, self._ordering, most)
        self._direct_cost = np.inf if plan is None else fronts_cost(plan)
        return plan

    def iterate(
        self, chain: Chain, moves: Moves, right: Array, x: Array, reduction: float, floor: float
    ) -> tuple[Array, float]:
        """With the chain's `moves` or their transpose. Gives x and its greatest residual."""
        sweep, iterations, stalls = self._sweep_cost(chain), FIRST_ROUND, 0
        after = moves.relax(right, x.copy())
        missed = float(np.abs(after - x).max())
        goal, self.cost, self.was_direct = max(floor, reduction * missed), 2 * sweep, False
        while missed > (aim := max(goal, NOISE * np.abs(after).max())) and stalls < 3:
            change, sweeps = _bicgstab(moves, after - x, aim / missed / 2, iterations)
            self.cost, self._spent = self.cost + sweeps * sweep, self._spent + sweeps * sweep
            tried = x + change
            with np.errstate(invalid="ignore"):
                tried_after = moves.relax(right, tried.copy())
                fall = float(np.abs(tried_after - tried).max()) / missed
            if fall < 1:
                x, after, missed = tried, tried_after, fall * missed
            is_noisy = missed <= 100 * NOISE * np.abs(after).max()
            stalls = 0 if fall < 0.5 else stalls + 1 + 2 * is_noisy
            if missed > aim and not is_noisy:
                rate = -np.log(fall) / max(sweeps, 1) if fall < 1 else 0.0
                ahead = np.log(missed / aim) / rate if rate else np.inf
                if self._should_eliminate(chain, sweep * ahead, stalls >= 3):
                    break
            iterations = min(3 * iterations, 500)
        return after, missed

    def _should_eliminate(self, chain: Chain, ahead: float, has_failed: bool) -> bool:
        """`ahead` is what iterating on would cost, at its present rate."""
        sweep = self._sweep_cost(chain)
        if self._ordering is None and (has_failed or self._spent + ahead > QUICK * sweep):
            self._plan(chain)
        expected = self.cost + min(ahead, 10 * self.cost)  # its rate often rises
        self._eliminates = self._direct_cost < (np.inf if has_failed else expected)
        return self._eliminates
