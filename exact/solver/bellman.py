"""What can be asked of Bellman equations: the optimum, a policy's values, and its visits."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array
from ..linear.solver import LinearSolver
from .bounds import solve_bounded
from .equations import Equations, Solved, WarmStart
from .induction import carry_forward, induct
from .mixing import under
from .undiscounted import solve_any
from .visits import count_visits


class _Valued(NamedTuple):
    """A policy that was valued, with its equations and what their solvers have made."""

    weight: Array
    equations: Equations
    values: Array


# The policy that was valued last. Whoever works with it takes it out, so no two threads share it.
_latest = ContextVar("latest", default=WeakKeyDictionary[Equations, _Valued]())  # noqa: B039


@contextmanager
def afresh() -> Iterator[None]:
    """Value policies apart from all others, so that not even rounding depends on those."""
    token = _latest.set(WeakKeyDictionary())
    try:
        yield
    finally:
        _latest.reset(token)


class BellmanEquations(Equations):
    """Equations that pick the method which suits their graph.

    The policy that was valued last is remembered. Its visits use the same factors, and the next
    policy begins with its values; and, if it has the same moves, with its orderings and methods.
    """

    def solve(self, guess: Array | None = None) -> Solved:
        """Return the optimum. Between two players, play must end whatever they do."""
        if self.is_discounted or not self.graph.endless.any():
            return solve_bounded(self, guess)
        return solve_any(self)

    def evaluate(self, weight: Array, bounded: bool = True) -> Solved:
        """Return the values of mixing choices by `weight`. Play stops at a node that has none."""
        if not self.graph.cyclic:
            return induct(self, weight)
        played = self._after_latest(weight)
        if bounded and (self.is_discounted or not self.graph.endless.any()):
            found = solve_bounded(played)
        else:
            found = solve_any(played, bounded)
        _latest.get()[self] = _Valued(weight, played, found.values)
        return found

    def _after_latest(self, weight: Array) -> Equations:
        """Return a policy's equations, with all that they can take over from the latest one's."""
        played, latest = under(self, weight), _latest.get().pop(self, None)
        graph, solvers = played.graph, defaultdict[tuple[int, int], LinearSolver](LinearSolver)
        if latest and all(map(np.array_equal, graph.arrays, latest.equations.graph.arrays)):
            assert latest.equations.warm is not None
            graph, solvers = latest.equations.graph, latest.equations.warm.solvers
        warm = WarmStart(solvers, latest.values if latest else None, played.coef, {})
        return replace(played, graph=graph, warm=warm)

    @contextmanager
    def playing(self, weight: Array) -> Iterator[Equations]:
        """Lend the equations of mixing choices by `weight`."""
        latest = _latest.get().pop(self, None)
        is_latest = latest and (latest.weight is weight or np.array_equal(latest.weight, weight))
        yield latest.equations if latest and is_latest else under(self, weight)
        if latest:
            _latest.get()[self] = latest

    def visits(self, weight: Array, source: int | Array) -> Array:
        """Return the discounted visits to each node, from one node or a distribution."""
        start = np.eye(1, self.graph.nodes, source)[0] if isinstance(source, int) else source
        if not self.graph.cyclic:
            return carry_forward(self, weight, start)
        with self.playing(weight) as played:
            return count_visits(played, start)
