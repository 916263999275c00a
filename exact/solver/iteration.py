"""Value iteration where it comes to rest soon, and policy iteration elsewhere.

Policy iteration (Howard, 1960) alternates solving v = r_π + P_π · v with making π greedy for v.
While the policy still changes, v is only solved roughly, as in modified policy iteration (Puterman
and Shin, 1978). Blocks of the graph are solved one after another, successors first.
"""

import math
from dataclasses import replace
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.limits import ROUNDING
from ...core.progress import show_progress
from ...core.threads import SHARE, together
from ..linear.chain import Chain
from ..linear.solver import CALL_COST, LinearSolver
from .equations import Equations, Solvers
from .extrapolation import spread_changes
from .graph import Graph
from .policy_chain import Played, play, trapped
from .sweeps import greediest, improve, settle, sweep

# Sweeps of a block, and edges in all, before policy iteration takes over.
PATIENCE = 0, 2 * CALL_COST
TWO_PLAYER_PATIENCE = 1000, 2 * CALL_COST
NO_PATIENCE = 0, 0
SWEEPS = 8  # of the whole graph; a block that is much of it gains little from sweeps
GROUP = 2000  # nodes; smaller blocks are taken together
MARGIN = 8 * ROUNDING  # the share by which a choice must be better, at first
ROUGHLY = 0.1  # how far the residual must fall in an evaluation while the policy still changes
FEW = 0.002  # once a smaller share of choices change, the next policy may well be the last
CREEPING = 8  # rounds, after which sweeps go both ways, and changes are tried further afield
MAX_ROUNDS = 2000
STILL = 20  # sweeps go on until they change this many times fewer choices than the first did
STREAMS, SHORT = 2, 24  # nodes with fewer edges than this are swept in so many stretches


class Iteration:
    """A solver of equations on one graph, which keeps what it learns of that graph."""

    def __init__(self) -> None:
        self._solvers: Solvers = {}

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
        solvers = equations.warm.solvers if equations.warm else self._solvers
        patience = patience[0], min(patience[1], SWEEPS * len(graph.successor))
        patience = TWO_PLAYER_PATIENCE if equations.has_two_players else patience
        while cursor[0] < len(blocks.cyclic):
            if settle(equations.terms, *blocks, v, work.policy, cursor, floor, patience):
                if equations.has_two_players:
                    return _strategy_iteration(equations, v, floor)
                first, is_fresh = int(cursor[0]), not (cursor[1] or v.any())
                nodes, cursor[0], cursor[1] = *group_from(graph, first, 1), 0
                linear = solver_for(solvers, nodes)
                group = _Group(equations, nodes, work, linear, is_closed=not first)
                if not group.solve(start, is_fresh, floor, ceiling):
                    break
            show_progress("Solving", int(blocks.bounds[cursor[0]]), n)
        return work.policy


def group_from(graph: Graph, block: int, step: int) -> tuple[Array, int]:
    """Return the nodes of a cyclic block and of the next few, in order; and the block after those.

    The next blocks are later ones if `step` is 1, and earlier ones if it is -1.
    """
    order, bounds, cyclic = graph.blocks
    if step > 0:
        first, stop = (
            block,
            max(int(bounds.searchsorted(bounds[block] + GROUP, "right")) - 1, block + 1),
        )
        stop -= not cyclic[stop - 1]
    else:
        first, stop = min(int(bounds.searchsorted(bounds[block + 1] - GROUP)), block), block + 1
        first += not cyclic[first]
    members = order[bounds[first] : bounds[stop]]
    low, high = int(members.min()), int(members.max()) + 1
    nodes = (
        np.arange(low, high) if high - low == len(members) else np.sort(members).astype(np.int64)
    )
    return nodes if stop == first + 1 else nodes[
        ~graph.final[nodes]
    ], stop if step > 0 else first - 1


def _interleaved(nodes: Array, streams: int) -> Array:
    """Return `nodes` as so many stretches, taken in turn, so that none waits for the one before."""
    order, even = nodes.astype(np.uint32), len(nodes) - len(nodes) % streams
    if streams > 1:
        order[:even].reshape(-1, streams)[:] = nodes[:even].reshape(streams, -1).T
    return order


def solver_for(solvers: Solvers, nodes: Array) -> LinearSolver:
    """Return the solver that has met these nodes, or much the same ones."""
    return solvers.setdefault((int(nodes[0]), len(nodes)), LinearSolver())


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
        self._equations, self._linear, self._nodes = equations, linear, nodes
        self._v, self._policy, self._place, self._safe = work
        self._margin, self._drift, self._reach = MARGIN, 0.0, 8.0
        self._played: Played | None = None
        # Whether adding the same to all values favours no choice.
        self._can_shift = is_closed and equations.steps is not None
        graph, first, stop = equations.graph, int(nodes[0]), int(nodes[-1]) + 1
        self._at = slice(first, stop) if stop - first == len(nodes) else nodes  # a slice is faster
        choices = graph.first_choice[first], graph.first_choice[stop]
        self._width = float(graph.first_edge[choices[1]] - graph.first_edge[choices[0]]) / (
            stop - first
        )

    @cached_property
    def _upwards(self) -> list[Array]:
        """The nodes in the order of a sweep; for a large group, in two halves."""
        is_large = len(self._nodes) * self._width >= 4 * SHARE
        parts = np.array_split(self._nodes, 2) if is_large else [self._nodes]
        return [_interleaved(part, STREAMS if self._width < SHORT else 1) for part in parts]

    @cached_property
    def _downwards(self) -> list[Array]:
        return [part[::-1].copy() for part in self._upwards]

    def solve(self, start: Array | None, is_fresh: bool, floor: float, ceiling: float) -> bool:
        """Solve from the policy `start`, if there is one. Return whether `ceiling` held.

        If `is_fresh`, the values say nothing yet.
        """
        equations, at = self._equations, self._at
        self._place[at] = np.arange(len(self._nodes), dtype=np.int32)
        if equations.graph.is_chain:
            self._policy[at] = equations.graph.first_choice[at]
            chain, guess = self._chain(), self._v[at]
            if equations.warm and equations.warm.values is not None:
                guess = self._linear.better_guess(chain, guess, equations.warm.values[at])
            self._v[at] = x = self._linear.solve(chain, chain.right, guess, 0.0, floor)[0]
            self._place[at] = -1
            return bool(-np.inf < x.min() and x.max() <= min(ceiling, np.finfo(float).max))
        if start is not None or equations.may_hardly_end:
            self._policy[at] = (equations.cautious_policy if start is None else start)[at]
        elif not is_fresh or 2 * self._pick_greediest() < len(self._nodes):
            for order in (*self._upwards, *self._downwards[::-1]):
                sweep(equations.terms, order, self._v, self._policy)
        return self._iterate(floor, ceiling)

    def _pick_greediest(self) -> int:
        return sum(greediest(self._equations.terms, part, self._policy) for part in self._upwards)

    def _iterate(self, floor: float, ceiling: float) -> bool:
        """Evaluate and improve until no choice changes. Return whether `ceiling` held."""
        at, v, reduction, last = self._at, self._v, ROUGHLY, None
        for rounds in range(MAX_ROUNDS):
            chain, before = self._ending_chain(None if last is None else last[0]), v[at]
            x, is_exact = self._linear.solve(chain, chain.right, before, reduction, floor)
            if last is not None and last[1] is not None and self._linear.was_direct:
                x = self._no_worse(x, last[0], last[1])
            moved = x - before
            v[at], last = x, (self._policy[at].copy(), x if self._linear.was_direct else None)
            low, high = float(moved.min()), float(moved.max())
            if not math.isfinite(high - low) or (ceiling < np.inf and x.max() > ceiling):
                return False
            self._drift += high - low if self._can_shift else max(high, 0) - min(low, 0)
            creeps = rounds >= CREEPING
            changes = self._improve(floor, chain.downwards != (creeps and rounds % 2 == 0))
            if is_exact and not changes:
                v[at] = x
                break
            if creeps and is_exact:
                self._extrapolate(last[0])
            reduction = ROUGHLY if changes > FEW * len(x) else 0.0
        self._place[at] = -1
        return True

    def _chain(self) -> Chain:
        choices = self._policy[self._at].copy()
        self._played = play(self._equations, choices, self._place, self._v, self._played)
        return self._played.chain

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
        budget, changes, first = self._linear.cost, 0, 0
        for turn in count():
            parts = self._downwards if downwards != (turn % 16 == 15) else self._upwards
            switched, seen = self._sweep(parts, floor)
            changes, first = changes + switched, first or switched
            budget -= seen * (10 + self._width) + len(self._nodes) + CALL_COST / 50
            if budget < -CALL_COST or switched <= first // STILL * (not self._linear.was_direct):
                break
        return changes

    def _sweep(self, parts: list[Array], floor: float) -> tuple[int, int]:
        """Improve each node once. Return the changes, and the nodes that were looked at.

        Of two halves, each reads the other's values from before, so they can be swept at once.
        """
        sweep_part, v = partial(improve, self._equations.terms), self._v
        state = self._policy, self._margin, floor, self._safe, self._drift
        copies = [v, *(v.copy() for _ in parts[1:])]
        found = together(
            [partial(sweep_part, *each, *state) for each in zip(parts, copies, strict=True)]
        )
        if len(parts) > 1:
            late = self._nodes[len(parts[0])]
            v[late:] = copies[1][late:]
        switched, seen, rise, fall = zip(*found, strict=True)
        self._drift += max(rise) + max(fall)
        return sum(switched), sum(seen)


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
