"""Value iteration where it comes to rest soon, and policy iteration elsewhere.

Policy iteration (Howard, 1960) alternates solving v = r_π + P_π · v with making π greedy for v.
While the policy still changes, v is only solved roughly, as in modified policy iteration (Puterman
and Shin, 1978). Blocks of the graph are solved one after another, successors first.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.limits import ROUNDING
from ...core.progress import show_progress
from ..linear.chain import Chain
from ..linear.solver import CALL_COST, LinearSolver
from .equations import Equations
from .extrapolation import spread_changes
from .graph import Graph
from .policy_chain import chain_of, trapped
from .sweeps import greediest, improve, settle, sweep

# Sweeps of a block, and edges in all, before policy iteration takes over.
PATIENCE = 0, 2 * CALL_COST
TWO_PLAYER_PATIENCE = 1000, 2 * CALL_COST
NO_PATIENCE = 0, 0
GROUP = 2000  # nodes; smaller blocks are taken together
MARGIN = 8 * ROUNDING  # the share by which a choice must be better, at first
ROUGHLY = 0.03  # how far the residual must fall in an evaluation while the policy still changes
FEW = 0.002  # once a smaller share of choices change, the next policy may well be the last
CREEPING = 8  # rounds, after which sweeps go both ways, and changes are tried further afield
MAX_ROUNDS = 2000


class Iteration:
    """A solver of equations on one graph, which keeps what it learns of that graph."""

    def __init__(self) -> None:
        self._solvers: defaultdict[int, LinearSolver] = defaultdict(LinearSolver)

    def converge(
        self,
        equations: Equations,
        v: Array,
        floor: float,
        start: Array | None = None,
        ceiling: float = np.inf,
        patience: tuple[int, int] = PATIENCE,
    ) -> Array:
        """Change `v` until it misses by rounding or `floor`, or passes `ceiling`; return a policy.

        `start` is a policy to begin policy iteration with.
        """
        graph, blocks = equations.graph, equations.graph.blocks
        cursor, n = np.zeros(2, np.int64), graph.nodes
        work = _Work(v, np.full(n, -1), np.full(n, -1, np.int32), np.zeros(n))
        patience = TWO_PLAYER_PATIENCE if equations.has_two_players else patience
        while cursor[0] < len(blocks.cyclic):
            if settle(equations.terms, *blocks, v, work.policy, cursor, floor, patience):
                if equations.has_two_players:
                    return _strategy_iteration(equations, v, floor)
                first, is_fresh = int(cursor[0]), not (cursor[1] or v.any())
                nodes, cursor[0] = blocks.group(first, GROUP)
                nodes, cursor[1] = graph.sorted(nodes[~graph.final[nodes]]), 0
                group = _Group(equations, nodes, work, self._solvers[first], is_closed=not first)
                group.begin(start, is_fresh)
                if not group.iterate(floor, ceiling):
                    break
            show_progress("Solving", int(blocks.bounds[cursor[0]]), n)
        return work.policy


class _Work(NamedTuple):
    """The arrays, by node, that policy iteration changes."""

    v: Array
    policy: Array
    place: Array  # in the group at hand, or -1
    safe: Array  # see `improve`


class _Group:
    """Policy iteration on `nodes`. The values of all nodes that they lead out to are known."""

    def __init__(
        self, equations: Equations, nodes: Array, work: _Work, linear: LinearSolver, is_closed: bool
    ) -> None:
        self._equations, self._linear = equations, linear
        self._nodes = nodes.astype(np.int64)  # NumPy indexes faster by these
        self._v, self._policy, self._place, self._safe = work
        self._orders = nodes, nodes[::-1].copy()
        self._margin, self._drift, self._reach = MARGIN, 0.0, 8.0
        # Whether adding the same to all values favours no choice.
        self._can_shift = is_closed and equations.steps is not None
        first_out = equations.graph.first_edge[
            equations.graph.first_choice[nodes[[0, -1]] + [0, 1]]
        ]
        self._node_cost = 10 + float(first_out[1] - first_out[0]) / (1 + nodes[-1] - nodes[0])

    def begin(self, start: Array | None, is_fresh: bool) -> None:
        """Pick the first policy. If `is_fresh`, the values say nothing yet."""
        equations, nodes = self._equations, self._nodes
        if start is not None or equations.may_hardly_end:
            self._policy[nodes] = (equations.cautious_policy if start is None else start)[nodes]
        elif not is_fresh or 2 * greediest(equations.terms, nodes, self._policy) < len(nodes):
            for order in self._orders:
                sweep(equations.terms, order, self._v, self._policy)

    def iterate(self, floor: float, ceiling: float) -> bool:
        """Evaluate and improve until no choice changes. Return whether `ceiling` held."""
        nodes, v, policy = self._nodes, self._v, self._policy
        self._place[nodes] = np.arange(len(nodes))
        reduction, last = ROUGHLY, None
        for rounds in range(MAX_ROUNDS):
            chain, before = self._ending_chain(None if last is None else last[0]), v[nodes]
            x, is_exact = self._linear.solve(chain, chain.right, before, reduction, floor)
            if last is not None and last[1] is not None and self._linear.was_direct:
                x = self._no_worse(x, last[0], last[1])
            v[nodes], last = x, (policy[nodes], x if self._linear.was_direct else None)
            moved = x - before
            low, high = float(moved.min()), float(moved.max())
            if not (np.isfinite(high - low) and x.max() <= ceiling):
                return False
            self._drift += high - low if self._can_shift else max(high, 0) - min(low, 0)
            creeps = rounds >= CREEPING
            changes = self._improve(floor, chain.moves.downwards != (creeps and rounds % 2 == 0))
            if is_exact and not changes:
                v[nodes] = x
                break
            if creeps and is_exact:
                self._extrapolate(last[0])
            reduction = ROUGHLY if changes > FEW * len(nodes) else 0.0
        self._place[nodes] = -1
        return True

    def _chain(self) -> Chain:
        return chain_of(self._equations, self._nodes, self._place, self._policy, self._v)

    def _ending_chain(self, before: Array | None) -> Chain:
        """Return the policy's chain, after changing choices that would go round for ever."""
        chain = self._chain()
        if not self._equations.may_loop or not (stuck := trapped(chain)).any():
            return chain
        safe = self._equations.cautious_policy[self._nodes] if before is None else before
        self._policy[self._nodes[stuck]] = safe[stuck]
        self._margin, self._drift = 2 * self._margin, np.inf
        return self._chain()

    def _noise(self, x: Array) -> Array:
        """Return how far two evaluations may differ from rounding alone."""
        return 256 * self._margin * (np.abs(x) + self._equations.unit)

    def _no_worse(self, x: Array, policy_before: Array, x_before: Array) -> Array:
        """Take back the choices that only rounding made look better, and return the values.

        Where play lasts long they can be far worse. A round that has gained nothing makes later
        ones harder to please.
        """
        size = self._noise(x_before)
        worse = x < x_before - size
        if worse.any():
            self._policy[self._nodes[worse]], self._drift = policy_before[worse], np.inf
            chain = self._ending_chain(policy_before)
            x = self._linear.solve(chain, chain.right, x)[0]
        if not (x > x_before + size).any():
            self._margin *= 2
        return x

    def _extrapolate(self, before: Array) -> None:
        """Spread the latest changes. Each node then follows the policy that is worth more there."""
        equations, nodes, policy = self._equations, self._nodes, self._policy
        self._reach *= 2
        if self._reach < 2:  # a pause, after extrapolations that failed
            return
        held, v, graph = policy[nodes], self._v[nodes], equations.graph
        entries = *graph.entries, graph.owner
        spread_changes(equations.terms, entries, nodes, self._place, before, policy, self._reach)
        chain, better = self._chain(), np.zeros(len(nodes), dtype=bool)
        if not (equations.may_loop and trapped(chain).any()):
            x = self._linear.solve(chain, chain.right, v)[0]
            better = x > v + self._noise(v)
            self._v[nodes], self._drift = np.where(better, x, v), np.inf
        if not (better & (policy[nodes] != held)).any():
            self._reach /= 16
        policy[nodes] = np.where(better, policy[nodes], held)

    def _improve(self, floor: float, downwards: bool) -> int:
        """Sweep while choices keep changing, for up to as long as the evaluation took."""
        state, budget = (self._v, self._policy, self._margin, floor, self._safe), self._linear.cost
        changes = first = 0
        for turn in count():
            order = self._orders[downwards != (turn % 16 == 15)]
            switched, seen, drift = improve(self._equations.terms, order, *state, self._drift)
            self._drift, changes, first = self._drift + drift, changes + switched, first or switched
            budget -= seen * self._node_cost + len(order) + CALL_COST / 50
            if budget < -CALL_COST or switched <= first // 20 * (not self._linear.was_direct):
                break
        return changes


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
