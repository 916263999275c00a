"""Converging on the solution: sweeps where they come to rest soon, policy iteration where not."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ....core.arrays import Array
from ....core.limits import ROUNDING
from ....core.progress import show_progress
from ..graph import Graph
from .chain import Chain, chain_of
from .equations import Equations
from .linear import TRIFLE, LinearSolver
from .sweeps import improve, settle, sweep

PATIENCE = 2, 2 * TRIFLE  # sweeps of a block, and edges in all, before policy iteration takes over
TWO_PLAYER_PATIENCE = 1000, 2 * TRIFLE
GROUP = 2000  # nodes; smaller blocks are taken together
MARGIN = 8 * ROUNDING  # the share by which a choice must be better, at first
ROUGHLY = 0.03  # how far the residual must fall in an evaluation while the policy still changes
MOST_ROUNDS = 2000


class Iteration:
    """Solves equations on one graph, one after another, and keeps what it learns of the graph."""

    def __init__(self) -> None:
        self._solvers: defaultdict[int, LinearSolver] = defaultdict(LinearSolver)

    def converge(
        self,
        equations: Equations,
        v: Array,
        floor: float,
        start: Array | None = None,
        ceiling: float = np.inf,
    ) -> Array:
        """Change `v` until it misses by rounding or `floor`, or passes `ceiling`; give a policy.

        `start` is a policy to begin policy iteration with.
        """
        graph, blocks = equations.graph, equations.graph.blocks
        policy, cursor = np.full(graph.nodes, -1), np.zeros(2, np.int64)
        patience = TWO_PLAYER_PATIENCE if equations.has_two_players else PATIENCE
        place = np.full(graph.nodes, -1, np.int32)
        while cursor[0] < len(blocks.cyclic):
            if settle(equations.terms, *blocks, v, policy, cursor, floor, patience):
                if equations.has_two_players:
                    return _strategy_iteration(equations, v, floor)
                first = int(cursor[0])
                nodes, cursor[0] = blocks.group(first, GROUP)
                nodes, cursor[1] = nodes[~graph.final[nodes]], 0
                sweep(equations.terms, nodes, v, policy)
                group = _Group(equations, np.sort(nodes), place, v, policy, self._solvers[first])
                if start is not None:
                    policy[nodes] = start[nodes]
                elif equations.may_loop:
                    policy[nodes] = equations.cautious_policy[nodes]
                group.iterate(floor, ceiling)
                if v[nodes].max() > ceiling:
                    break
            show_progress("Solving", int(blocks.bounds[cursor[0]]), graph.nodes)
        return policy


class _Group:
    """Policy iteration on `nodes`. The values of all nodes that they lead out to are known."""

    def __init__(
        self,
        equations: Equations,
        nodes: Array,
        place: Array,
        v: Array,
        policy: Array,
        linear: LinearSolver,
    ) -> None:
        self._equations, self._nodes, self._place = equations, nodes, place
        self._v, self._policy, self._linear = v, policy, linear
        self._orders = nodes[::-1].copy(), nodes
        self._margin, self._turn = MARGIN, 0
        first_out = equations.graph.first_edge[equations.graph.first_choice]
        self._sweep_cost = float((first_out[nodes + 1] - first_out[nodes]).sum() + 10 * len(nodes))

    def iterate(self, floor: float, ceiling: float) -> None:
        nodes, v, policy = self._nodes, self._v, self._policy
        self._place[nodes] = np.arange(len(nodes))
        reduction, last = ROUGHLY, None
        for _ in range(MOST_ROUNDS):
            chain = self._ending_chain(None if last is None else last[0])
            x, is_exact = self._linear.solve(chain, chain.right, v[nodes], reduction, floor)
            if last is not None and last[1] is not None and self._linear.was_direct:
                x = self._no_worse(x, last[0], last[1])
            v[nodes], last = x, (policy[nodes], x if self._linear.was_direct else None)
            if not (np.isfinite(x).all() and x.max() <= ceiling):
                break
            if not self._improve(floor):
                if is_exact:
                    v[nodes] = x
                    break
                reduction = 0.0
        self._place[nodes] = -1

    def _chain(self) -> Chain:
        return chain_of(self._equations, self._nodes, self._place, self._policy, self._v)

    def _ending_chain(self, before: Array | None) -> Chain:
        """Where the policy would go round for ever, it takes choices of one that does not."""
        chain = self._chain()
        if not self._equations.may_loop or not (trapped := chain.trapped()).any():
            return chain
        safe = self._equations.cautious_policy[self._nodes] if before is None else before
        self._policy[self._nodes[trapped]] = safe[trapped]
        self._margin *= 2
        return self._chain()

    def _no_worse(self, x: Array, policy_before: Array, x_before: Array) -> Array:
        """Choices that only rounding made look better can be far worse, where play lasts long.

        Those are taken back; and a round that has gained nothing makes later ones harder to please.
        """
        size = 256 * self._margin * (np.abs(x_before) + self._equations.unit)
        worse = x < x_before - size
        if worse.any():
            self._policy[self._nodes[worse]] = policy_before[worse]
            chain = self._ending_chain(policy_before)
            x = self._linear.solve(chain, chain.right, x)[0]
        if not (x > x_before + size).any():
            self._margin *= 2
        return x

    def _improve(self, floor: float) -> bool:
        """Sweep while choices change, for about as long as the evaluation took."""
        terms, changed = self._equations.terms, False
        for _ in range(1 + int((self._linear.cost + TRIFLE) / (self._sweep_cost + TRIFLE / 50))):
            self._turn += 1
            order = self._orders[self._turn % 2]
            if not improve(terms, order, self._v, self._policy, self._margin, floor):
                break
            changed = True
        return changed


def _both_sides(equations: Equations) -> Equations:
    """A two-player game as one player's: node N + n is node n with the other player to move."""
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
        coef=np.tile(np.abs(equations.coef), 2),
        leak=np.tile(equations.leak, 2),
        base=np.append(equations.base, np.where(equations.usable, -equations.base, -np.inf)),
        fuzz=np.tile(equations.fuzz, 2),
    )


def _strategy_iteration(equations: Equations, v: Array, floor: float) -> Array:
    """Hoffman and Karp's: solve the best reply to one player's policy, improve that, repeat."""
    graph, both = equations.graph, _both_sides(equations)
    deciding, policy = np.flatnonzero(~graph.final), np.full(graph.nodes, -1)
    sweep(equations.terms, graph.blocks.order, v, policy)
    values, margin = np.append(v, -v), MARGIN
    for _ in range(MOST_ROUNDS):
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
