"""Bellman equations on a graph, solved with a bound on the error.

    q[c] = base[c] + Σ_e coef[e] · v[successor[e]]        over the edges e of choice c
    v[n] = max_c q[c]   or   Σ_c weight[c] · q[c]         over the choices c of node n

`coef` is the edge's probability, times the discount, and negative where the turn passes, so one
formula serves solo and zero-sum games.

Without cycles one backward pass is exact up to rounding. With them, suppose that v misses the
equations by at most δ, and that w bounds the expected number of further steps for all choices
within δ·max(w) of the best. Then v + δw can only fall under the equations and v - δw can only
rise, so the true solution lies between: the error is at most δ·max(w).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.limits import EXACT, USELESS, endless_play, label_error
from ...core.progress import show_progress
from . import kernels
from .graph import Graph

NO_WEIGHT = np.empty(0)
ROUNDING = 2.0**-50
ROUNDS = 5  # of sweeps and then linear solves, before a block is given up


@dataclass(frozen=True, eq=False)
class BellmanEquations:
    graph: Graph
    coef: Array
    base: Array  # -inf bars a choice
    steps: float | None = None  # a bound on the expected steps, where a discount gives one

    def q(self, v: Array) -> Array:
        out = self.base.copy()
        kernels.look_ahead(self.graph.first_edge, self.graph.successor, self.coef, v, out)
        return out

    def backup(self, q: Array, weight: Array) -> Array:
        if not len(weight):
            return self.graph.best(q)
        return np.bincount(self.graph.owner, weight * np.where(weight > 0, q, 0), self.graph.nodes)

    def solve(self, weight: Array = NO_WEIGHT, guess: Array | None = None) -> tuple[Array, float]:
        """Each node's value, and a bound on its error (0 without cycles: rounding only).

        Play must end, or be discounted, under `weight` or under all near-best choices.
        """
        v = np.zeros(self.graph.nodes) if guess is None else guess
        if not self.graph.cyclic:
            self._settle(v, weight, 0.0)
            return v, 0.0
        unit = float(np.abs(self.base[np.isfinite(self.base)]).max(initial=0))
        self._settle(v, weight, ROUNDING * min(unit, 1))
        size, q = float(np.abs(v).max()), self.q(v)
        missed = float(np.abs(self.backup(q, weight) - v).max()) + ROUNDING * size
        scale = max(size, 1)
        if self.steps is not None:
            return v, label_error(missed * self.steps, EXACT * scale, USELESS * scale)
        for margin in (EXACT * scale, USELESS * scale):
            near = weight > 0 if len(weight) else q >= v[self.graph.owner] - 2 * margin
            error = missed * self._most_steps(near, weight)
            if error <= margin or len(weight):
                break
        return v, label_error(error, EXACT * scale, USELESS * scale)

    def _most_steps(self, allowed: Array, weight: Array) -> float:
        counting = replace(self, coef=np.abs(self.coef), base=np.where(allowed, 1.0, -np.inf))
        w = np.zeros(self.graph.nodes)
        counting._settle(w, weight, 0.25)
        short = float((counting.backup(counting.q(w), weight) - w).max())
        return float(w.max()) / (1 - max(short, 0)) if short < 1 and w.min() >= 0 else np.inf

    def _settle(self, v: Array, weight: Array, tolerance: float) -> None:
        graph, cursor = self.graph, np.zeros(2, np.int64)
        blocks, stuck, rounds = graph.blocks, -1, 0
        while cursor[0] < len(blocks.cyclic):
            rounds = rounds if cursor[0] == stuck else 0
            patience, slack = 1500 << rounds, 4.0**rounds  # rounding noise may never rest
            kernels.settle(
                *graph.arrays, self.coef, self.base, weight, *blocks, v, cursor,
                tolerance, ROUNDING * slack, patience, self.steps is not None,
            )  # fmt: skip
            show_progress("Solving", int(blocks.bounds[cursor[0]]), graph.nodes)
            if cursor[1] >= patience:
                rounds = rounds + 1 if cursor[0] == stuck else 1
                stuck, cursor[1] = int(cursor[0]), 0
                if rounds == ROUNDS:
                    raise endless_play()
                self._leap(v, weight, blocks.nodes(stuck))

    def _leap(self, v: Array, weight: Array, nodes: Array) -> None:
        """Policy iteration on a block where sweeps are slow. It is undone if it does not help."""
        graph, matrix = self.graph, self.graph.matrix(self.coef)
        before, first_miss, chosen = v[nodes], None, weight
        for _ in range(1 if len(weight) else 200):
            q = self.q(v)
            miss = np.abs(self.backup(q, weight) - v)[nodes].max()
            first_miss = miss if first_miss is None else first_miss
            if not len(weight):
                best = graph.best(q)
                if len(chosen) and (best - self.backup(q, chosen))[nodes].max() <= (
                    8 * ROUNDING * np.abs(v[nodes]).max()
                ):
                    break
                greedy = np.flatnonzero(q == best[graph.owner])
                chosen = np.zeros(graph.choices)
                chosen[greedy[np.unique(graph.owner[greedy], return_index=True)[1]]] = 1
            step = _solve_linear(
                (graph.mixer(chosen)[nodes] @ matrix)[:, nodes], (self.backup(q, chosen) - v)[nodes]
            )
            if step is None:
                break
            v[nodes] += step
        if not np.abs(self.backup(self.q(v), weight) - v)[nodes].max() < first_miss:
            v[nodes] = before

    def visits(self, weight: Array, source: int | Array) -> Array:
        """How often each node is entered, discounted, from one node or a distribution."""
        graph, cursor, patience = self.graph, np.zeros(2, np.int64), 1500
        blocks, count, stuck = graph.blocks, len(graph.blocks.cyclic), -1
        pending = np.eye(1, graph.nodes, source)[0] if isinstance(source, int) else source.copy()
        visits = np.zeros(graph.nodes)
        while cursor[0] < count:
            kernels.flow(
                *graph.arrays, self.coef, weight, *blocks[:2], pending, visits, cursor, patience
            )
            if cursor[1] >= patience:
                nodes = blocks.nodes(count - 1 - cursor[0])
                moves = graph.mixer(weight)[nodes] @ graph.matrix(self.coef)
                rest = _solve_linear(moves[:, nodes].T, pending[nodes])
                if rest is None or stuck == cursor[0]:
                    raise endless_play()
                visits[nodes] += rest
                pending += moves.T @ rest
                pending[nodes], stuck, cursor[1] = 0, int(cursor[0]), 0
        return visits


def _solve_linear(moves: Any, right: Array) -> Array | None:
    """x with x = right + moves @ x, or None if there is no such thing."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    try:
        x = splu((sparse.eye_array(len(right)) - moves).tocsc()).solve(right)
    except RuntimeError:
        return None
    return x if np.isfinite(x).all() else None
