"""What can be asked of Bellman equations: the optimum, a policy's values, and its visits."""

import numpy as np

from ...core.arrays import Array
from .bounds import solve_bounded
from .equations import Equations, Solved
from .induction import induct
from .undiscounted import solve_any
from .visits import count_visits


class BellmanEquations(Equations):
    """Equations that pick the method which suits their graph."""

    def solve(self, guess: Array | None = None) -> Solved:
        """Return the optimum. Between two players, play must end whatever they do."""
        if self.is_discounted or not self.graph.endless.any():
            return solve_bounded(self, guess)
        return solve_any(self)

    def evaluate(self, weight: Array, bounded: bool = True) -> Solved:
        """Return the values of mixing choices by `weight`. Play stops at a node that has none."""
        if not self.graph.cyclic:
            return induct(self, weight)
        if bounded and (self.is_discounted or not self.graph.endless.any()):
            return solve_bounded(self.under(weight))
        return solve_any(self.under(weight), bounded)

    def visits(self, weight: Array, source: int | Array) -> Array:
        """Return the discounted visits to each node, from one node or a distribution."""
        start = np.eye(1, self.graph.nodes, source)[0] if isinstance(source, int) else source
        return count_visits(self, weight, start)
