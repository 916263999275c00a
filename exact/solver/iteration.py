"""Value iteration where it comes to rest soon, and policy iteration elsewhere.

Blocks of the graph are solved one after another, successors first.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.progress import show_progress
from ..linear.solver import CALL_COST, LinearSolver
from .equations import Equations, Solvers
from .graph import Graph
from .groups import edges_to_sweep, group_from, key_of
from .policy_iteration import MARGIN, MAX_ROUNDS, PolicyIteration, Work
from .sweeps import settle, sweep

TWO_PLAYER_PATIENCE = 1000, 2 * CALL_COST  # sweeps of a block, and edges in all


class Iteration:
    """A solver of equations on one graph, which keeps what it learns of that graph."""

    def __init__(self) -> None:
        self._solvers: Solvers = defaultdict(LinearSolver)

    def converge(
        self,
        equations: Equations,
        v: Array,
        floor: float,
        start: Array | None = None,
        ceiling: float = np.inf,
        sweeps_first: bool = True,
    ) -> Array:
        """Change `v` until it misses by rounding or `floor`, or passes `ceiling`; return a policy.

        `start` is a policy to begin policy iteration with.
        """
        graph, blocks = equations.graph, equations.graph.blocks
        cursor, n = np.zeros(2, np.int64), graph.nodes
        work = Work(v, np.full(n, -1), np.full(n, -1, np.int32), np.zeros(n))
        solvers = equations.warm.solvers if equations.warm else self._solvers
        patience = 0, edges_to_sweep(graph) * sweeps_first
        patience = TWO_PLAYER_PATIENCE if equations.has_two_players else patience
        while cursor[0] < len(blocks.cyclic):
            if settle(equations.terms, *blocks, v, work.policy, cursor, floor, patience):
                if equations.has_two_players:
                    return _strategy_iteration(equations, v, floor)
                first, is_fresh = int(cursor[0]), not (cursor[1] or v.any())
                nodes, cursor[0], cursor[1] = *group_from(graph, first, 1), 0
                linear = solvers[key_of(nodes)]
                group = PolicyIteration(equations, nodes, work, linear, is_closed=not first)
                if not group.solve(start, is_fresh, floor, ceiling):
                    break
            show_progress("Solving", int(blocks.bounds[cursor[0]]), n)
        return work.policy


def _both_sides(equations: Equations) -> Equations:
    """Return a two-player game as one player's: node N + n is n with the other to move."""
    graph, n = equations.graph, equations.graph.nodes
    passes = equations.coef < 0
    doubled = Graph(
        np.append(graph.first_choice[:-1], graph.first_choice + graph.choices),
        np.append(graph.first_edge[:-1], graph.first_edge + len(passes)),
        np.append(graph.successor + n * passes, graph.successor + n * ~passes).astype(np.uint32),
    )
    return replace(
        equations,
        graph=doubled,
        has_two_players=False,
        coef=np.tile(np.abs(equations.coef), 2),
        leak=np.tile(equations.leak, 2),
        base=np.append(equations.base, np.where(equations.usable, -equations.base, -np.inf)),
        base_error=np.tile(equations.base_error, 2),
    )


def _strategy_iteration(equations: Equations, v: Array, floor: float) -> Array:
    """Alternate a best reply with improving the other's policy (Hoffman and Karp, 1966)."""
    graph, both = equations.graph, _both_sides(equations)
    deciding, policy = np.flatnonzero(~graph.final), np.full(graph.nodes, -1)
    sweep(equations.terms, graph.blocks.order, v, policy)
    values, margin = np.append(v, -v), MARGIN
    for _ in range(MAX_ROUNDS):
        reply = both.only(np.append(np.arange(graph.choices), graph.choices + policy[deciding]))
        Iteration().converge(reply, values, floor)
        q = np.where(equations.usable, -both.q(values)[graph.choices :], -np.inf)
        best, held = graph.first_of(q == graph.best(q)[graph.owner])[deciding], policy[deciding]
        better = q[best] - q[held] > margin * (np.abs(q[held]) + equations.unit)
        if not better.any():
            break
        policy[deciding[better]], margin = best[better], 1.5 * margin
    v[:] = values[: graph.nodes]
    return policy
