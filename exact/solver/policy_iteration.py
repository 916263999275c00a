"""Policy iteration (Howard, 1960) on one group of nodes.

It alternates solving v = r_π + P_π · v with making π greedy for v. While the policy still changes,
v is only solved roughly, as in modified policy iteration (Puterman and Shin, 1978).
"""

import math
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.limits import ROUNDING
from ...core.threads import HALVED, sweep_parts
from ..linear.chain import Chain
from ..linear.solver import CALL_COST, LinearSolver
from .equations import Equations
from .extrapolation import spread_changes
from .groups import indexer, key_of
from .policy_chain import Played, play, trapped
from .sweeps import greediest, improve, sweep

MARGIN = 8 * ROUNDING  # the share by which a choice must be better, at first
ROUGHLY = 0.1  # how far the residual must fall in an evaluation while the policy still changes
FINEST = 1e-6  # an evaluation that must be finer than this is made exact
FEW = 0.002  # once a smaller share of choices change, the next policy may well be the last
CREEPING = 8  # rounds, after which sweeps go both ways, and changes are tried further afield
MAX_ROUNDS = 2000
STILL = 20  # sweeps go on until they change this many times fewer choices than the first did


class Work(NamedTuple):
    """The arrays, by node, that policy iteration changes."""

    v: Array
    policy: Array
    place: Array  # in the group at hand, or -1
    safe: Array  # see `improve`


class PolicyIteration:
    """Policy iteration on `nodes`. The values of all nodes that they lead out to are known."""

    def __init__(
        self, equations: Equations, nodes: Array, work: Work, linear: LinearSolver, is_closed: bool
    ) -> None:
        self._equations, self._linear, self._nodes = equations, linear, nodes
        self._v, self._policy, self._place, self._safe = work
        self._margin, self._drift, self._reach = MARGIN, 0.0, 8.0
        self._played: Played | None = None
        # Whether adding the same to all values favours no choice.
        self._can_shift = is_closed and equations.steps is not None
        self._at, graph, ends = indexer(nodes), equations.graph, (nodes[0], nodes[-1] + 1)
        begin, end = (graph.first_edge[graph.first_choice[node]] for node in ends)
        self._width = float((end - begin) / (ends[1] - ends[0]))  # about a node's number of edges

    @cached_property
    def _upwards(self) -> list[Array]:
        """The nodes in the order of a sweep; for a large group, in two halves."""
        is_large = len(self._nodes) * self._width >= HALVED
        nodes, half = self._nodes.astype(np.uint32), len(self._nodes) // 2
        return [nodes[:half], nodes[half:]] if is_large and half else [nodes]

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
            return self._evaluate(floor, ceiling)
        if start is not None or equations.may_hardly_end:
            self._policy[at] = (equations.cautious_policy if start is None else start)[at]
        elif not is_fresh or 2 * self._pick_greediest() < len(self._nodes):
            for order in (*self._upwards, *self._downwards[::-1]):
                sweep(equations.terms, order, self._v, self._policy)
        return self._iterate(floor, ceiling)

    def _evaluate(self, floor: float, ceiling: float) -> bool:
        """Solve equations that leave nothing to choose. Return whether `ceiling` held."""
        equations, at = self._equations, self._at
        self._policy[at] = equations.graph.first_choice[at]
        chain, guess = self._chain(), self._v[at]
        if (warm := equations.warm) and equations.coef is warm.coef:
            warm.chains[key_of(self._nodes)] = self._nodes, chain
        if warm and warm.values is not None:
            guess = self._linear.better_guess(chain, guess, warm.values[at])
        self._v[at] = x = self._linear.solve(chain, chain.right, guess, 0.0, floor)[0]
        self._place[at] = -1
        return math.isfinite(x.min()) and math.isfinite(greatest := x.max()) and greatest <= ceiling

    def _pick_greediest(self) -> int:
        return sum(greediest(self._equations.terms, part, self._policy) for part in self._upwards)

    def _iterate(self, floor: float, ceiling: float) -> bool:
        """Evaluate and improve until no choice changes. Return whether `ceiling` held."""
        at, v, last = self._at, self._v, None
        reduction, roughly, changed = ROUGHLY, ROUGHLY, math.inf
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
            # Under rough values the policy can go in circles, so they grow finer while it may be.
            roughly, changed = roughly * (ROUGHLY if changes >= changed else 1), changes
            reduction = roughly if changes > FEW * len(x) and roughly > FINEST else 0.0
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
        """Improve each node once. Return the changes, and the nodes that were looked at."""
        terms, middle = self._equations.terms, int(self._nodes[len(self._nodes) // 2])
        state = self._policy, self._margin, floor, self._safe, self._drift
        found = sweep_parts(lambda part, v: improve(terms, part, v, *state), parts, self._v, middle)
        switched, seen, rise, fall = zip(*found, strict=True)
        self._drift += max(rise) + max(fall)
        return sum(switched), sum(seen)
