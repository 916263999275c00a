"""What can be asked of Bellman equations: the optimum, a policy's values, and its visits."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..linear.solver import LinearSolver
from .bounds import solve_bounded
from .equations import Equations, Solved
from .induction import induct
from .mixing import under
from .undiscounted import solve_any
from .visits import count_visits, push_visits


class _Valued(NamedTuple):
    """A policy that was valued, with its equations and what their solvers have made."""

    weight: Array
    equations: Equations
    values: Array


class BellmanEquations(Equations):
    """Equations that pick the method which suits their graph.

    They remember the policy that was valued last. Its visits use the same factors, and the next
    policy begins with its orderings, its methods and its values.
    """

    @cached_property
    def _latest(self) -> dict[None, _Valued]:
        """A place for one policy. Whoever works with it takes it out, so no two threads share it."""
        return {}

    def solve(self, guess: Array | None = None) -> Solved:
        """Return the optimum. Between two players, play must end whatever they do."""
        if self.is_discounted or not self.graph.endless.any():
            return solve_bounded(self, guess)
        return solve_any(self)

    def evaluate(self, weight: Array, bounded: bool = True) -> Solved:
        """Return the values of mixing choices by `weight`. Play stops at a node that has none."""
        if not self.graph.cyclic:
            return induct(self, weight)
        solvers, guess = defaultdict(LinearSolver), None
        if latest := self._latest.pop(None, None):
            solvers, guess = latest.equations.solvers, latest.values.copy()
            del latest
        played = replace(under(self, weight), solvers=solvers)
        if bounded and (self.is_discounted or not self.graph.endless.any()):
            found = solve_bounded(played, guess)
        else:
            found = solve_any(played, bounded)
        self._latest[None] = _Valued(weight, played, found.values)
        return found

    def under(self, weight: Array) -> Equations:
        """Return the equations of mixing choices by `weight`."""
        latest = self._latest.get(None)
        is_latest = latest is not None and (
            latest.weight is weight or np.array_equal(latest.weight, weight)
        )
        return latest.equations if is_latest else under(self, weight)

    def visits(self, weight: Array, source: int | Array) -> Array:
        """Return the discounted visits to each node, from one node or a distribution."""
        start = np.eye(1, self.graph.nodes, source)[0] if isinstance(source, int) else source
        if not self.graph.cyclic:
            return push_visits(self, weight, start)
        return count_visits(self.under(weight), start)
