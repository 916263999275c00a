"""Bellman equations on a graph.

    q[c] = base[c] + discount · Σ_e coef[e] · v[successor[e]]        over the edges e of choice c
    v[n] = max_c q[c]                                                over the choices c of node n

`coef` is negative where the turn passes, so one formula serves solo and zero-sum games. What the
edges leave out is the choice's `leak`: discount · Σ |coef| + leak = 1. The leak is given, never
found as a difference, since it may be far below the rounding of that sum. For the same reason an
*advantage* q[c] - v[n] is summed in differences,

    base[c] + discount · Σ_e coef[e] · (v[successor[e]] - v[n]) - leak[c] · v[n]

whose rounding, the *slack*, goes with those differences and not with v. On a plateau it is 0.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ...core.arrays import Array, offsets
from ...core.jit import SIGNED, U, fetch_ahead, kernel, lean
from ...core.limits import ROUNDING, Footprint, memory_limit
from ...core.threads import in_parts
from ..linear.chain import Chain
from ..linear.solver import LinearSolver
from . import graph_kernels
from .graph import Graph
from .graph_kernels import run_sums

Terms: TypeAlias = tuple[Any, ...]  # `Equations.terms`, as kernels take them
Solvers: TypeAlias = defaultdict[tuple[int, int], LinearSolver]  # by each group's `key_of`
NO_POLICY, NONE_MERGED = np.empty(0, np.int64), np.empty(0)


class Advantages(NamedTuple):
    """The advantage q[c] - v[n] of each choice, which lies within `slack` of `gain`."""

    gain: Array
    slack: Array


class WarmStart(NamedTuple):
    """What solving a policy's equations takes over from the policy before, and leaves for later."""

    solvers: Solvers
    values: Array | None  # of the policy before
    coef: Array  # of this policy, ...
    chains: dict[tuple[int, int], tuple[Array, Chain]]  # ... and each group's nodes and chain


class Solved(NamedTuple):
    """A solution by node. A node without choices has the value 0 and the policy -1."""

    values: Array
    errors: Array
    policy: Array  # a best choice
    blamed: Array = np.empty(0, np.int64)  # choices that pay on loops which make values infinite


def _look_ahead_in_numpy(terms: Terms, v: Array, q: Array) -> None:
    _, first_edge, successor, coef, discount, _, base = terms[:7]
    q[:] = base + discount * run_sums(np.diff(first_edge), coef * v[successor])


@kernel(numpy=_look_ahead_in_numpy)
def _look_ahead(terms: Terms, v: Array, q: Array) -> None:
    _, first_edge, successor, coef, discount, _, base = terms[:7]
    for c in range(len(q)):
        total = 0.0
        for e in range(U(first_edge[c]), U(first_edge[c + 1])):
            total += coef[e] * v[successor[e]]
        q[c] = base[c] + discount * total


@lean
def _term(terms: Terms, e: int, v: Array, own: float) -> float:
    """Return an edge's part of an advantage, at a node whose value is `own`."""
    successor, coef = terms[2], terms[3]
    return coef[e] * (v[successor[e]] - (own if coef[e] > 0 else -own))


def _advantages_in_numpy(terms: Terms, v: Array, policy: Array, *rest: Any) -> None:
    first_choice, first_edge, successor, coef, discount, leak, base, base_error, merged = terms
    gain, slack, part = *rest[:2], slice(*first_choice[list(rest[2:])])
    own, width, usable = v.repeat(np.diff(first_choice)), np.diff(first_edge), base > -np.inf
    term = coef * (v[successor] - np.where(coef > 0, 1, -1) * own.repeat(width))
    moved, spread = (np.where(usable, run_sums(width, x), 0) for x in (term, np.abs(term)))
    found, width = base + discount * moved - leak * own, width + (merged if len(merged) else 0)
    others = ROUNDING * (np.abs(base) + leak * np.abs(own))
    rounding = (width + 5) * ROUNDING * discount * spread + (2 * width + 12) * others
    doubt = np.where(usable, base_error + rounding, 0)
    if len(policy):
        is_own = policy.repeat(np.diff(first_choice)) == np.arange(len(base))
        found = np.where(is_own, np.abs(found), found) + doubt
    slack[part], gain[part] = doubt[part], found[part]  # in this order, as they may be one array


@lean(numpy=_advantages_in_numpy)
def _advantages(
    terms: Terms, v: Array, policy: Array, gain: Array, slack: Array, begin: int, end: int
) -> None:
    """Write the advantages of nodes `begin` to `end`; with a `policy`, their misses instead."""
    first_choice, first_edge, successor, coef, discount, leak, base, base_error, merged = terms
    for node in range(U(begin), U(end)):
        own = v[node]
        for c in range(U(first_choice[node]), U(first_choice[node + U(1)])):
            e, stop = U(first_edge[c]), U(first_edge[c + U(base[c] > -np.inf)])
            width, moved, spread = float(stop - e) + (merged[c] if len(merged) else 0.0), 0.0, 0.0
            fetch_ahead(successor, coef, e, stop)
            while e + U(1) < stop:  # in pairs, which halves the time that sums wait
                term, other = _term(terms, e, v, own), _term(terms, e + U(1), v, own)
                moved, spread = moved + (term + other), spread + (abs(term) + abs(other))
                e += U(2)
            if e < stop:
                term = _term(terms, e, v, own)
                moved, spread = moved + term, spread + abs(term)
            found = base[c] + discount * moved - leak[c] * own
            # Probabilities that sum to 1 only roughly weigh the moves against the other two terms.
            others = ROUNDING * (abs(base[c]) + leak[c] * abs(own))
            rounding = (width + 5) * ROUNDING * discount * spread + (2 * width + 12) * others
            slack[c] = doubt = base_error[c] + rounding if base[c] > -np.inf else 0.0
            if len(policy):
                found = (abs(found) if policy[node] == SIGNED(c) else found) + doubt
            gain[c] = found


@kernel
def _divide_out(
    terms: Terms, coef: Array, new_leak: Array, new_base: Array, new_base_error: Array
) -> None:
    """Write the terms in which each choice is repeated for as long as it stays in its node."""
    first_choice, first_edge, successor, _, discount, leak, base, base_error = terms[:8]
    for node in range(len(first_choice) - 1):
        for c in range(first_choice[node], first_choice[node + 1]):
            leaves, moves, stays = leak[c], 0.0, False
            for e in range(first_edge[c], first_edge[c + 1]):
                if successor[e] == node:
                    leaves, coef[e], stays = leaves - 2 * discount * min(coef[e], 0), 0.0, True
                moves += discount * abs(coef[e])
            scale = 1 / (leaves + moves) if stays and leaves + moves else 1.0
            for e in range(first_edge[c], first_edge[c + 1]):
                coef[e] *= scale
            new_leak[c], new_base[c], new_base_error[c] = (
                leaves * scale,
                base[c] * scale,
                base_error[c] * scale,
            )
            if leaves + moves == 0:
                new_base[c] = -np.inf


@dataclass(frozen=True, eq=False)
class Equations:
    """The terms of the Bellman equations, and what is known about their solution."""

    graph: Graph
    coef: Array  # by edge
    discount: float
    leak: Array  # by choice, as are the next two
    base: Array  # -inf bars a choice
    base_error: Array  # a bound on the rounding already in `base`
    is_discounted: bool = False
    steps: float | None = None  # a bound on the expected number of moves, where one is known
    start: int = 0  # the node whose error matters most
    has_two_players: bool = False  # whether any `coef` may be negative
    may_loop: bool = False  # whether some policies never end; those must lose without limit
    room: float = field(default_factory=memory_limit)  # in bytes, for the factors of an elimination
    merged: Array = field(default_factory=NONE_MERGED.view)  # by choice, edges added to others
    warm: WarmStart | None = None  # shared by all equations that are made from these

    @property
    def terms(self) -> Terms:
        """The arrays and the discount, as kernels take them."""
        by_choice = self.leak, self.base, self.base_error, self.merged
        return *self.graph.arrays, self.coef, self.discount, *by_choice

    @property
    def usable(self) -> Array:
        """The mask of choices that are not barred."""
        return self.base > -np.inf

    @cached_property
    def unit(self) -> float:
        """The smallest reward, up to 1: no value need be known to a share of anything less."""
        sizes = np.abs(self.base)
        np.putmask(sizes, sizes == 0, 1.0)
        return float(sizes.min(initial=1.0))

    @cached_property
    def may_hardly_end(self) -> bool:
        """Whether a careless choice may lose more than float64 holds, by play that hardly ends."""
        if self.is_discounted or self.graph.is_chain:
            return self.may_loop
        return self.may_loop or bool(self.base.min(where=self.usable, initial=0) < 0)

    def q(self, v: Array) -> Array:
        """Return each choice's value, one move ahead of `v`."""
        q = np.empty(self.graph.choices)
        _look_ahead(self.terms, v, q)
        return q

    def advantages(self, v: Array) -> Advantages:
        """Return each choice's advantage over `v`."""
        found = Advantages(np.empty(self.graph.choices), np.empty(self.graph.choices))
        self._write_advantages(v, NO_POLICY, *found)
        return found

    def misses(self, v: Array, policy: Array, slack: Array | None = None) -> Array:
        """Return the most that each advantage can be; for `policy`'s, that it can differ from 0.

        The part of each that is rounding is written into `slack`.
        """
        miss = np.empty(self.graph.choices)
        self._write_advantages(v, policy, miss, miss if slack is None else slack)
        return miss

    def _write_advantages(self, v: Array, policy: Array, gain: Array, slack: Array) -> None:
        write = partial(_advantages, self.terms, v, policy, gain, slack)
        in_parts(write, self.graph.nodes, len(self.coef))

    def with_rewards(self, base: Array, base_error: Array | None = None) -> Self:
        """Return these equations with other rewards by choice."""
        return replace(
            self, base=base, base_error=np.zeros(len(base)) if base_error is None else base_error
        )

    def beside_evaluation(self) -> Self:
        """Return these equations with the room that is left beside a policy's evaluation."""
        size = Footprint.of(self.graph.nodes, self.graph.choices, len(self.coef))
        return replace(self, room=self.room - (size.evaluating - size.solving))

    def allowing(self, choices: Array) -> Self:
        """Return these equations with all but the masked `choices` barred."""
        return replace(self, base=np.where(choices, self.base, -np.inf))

    def without_staying(self) -> Self:
        """Return equations with the same solution, in which no choice stays in its node."""
        coef, leak, base, base_error = self.coef.copy(), *np.empty((3, self.graph.choices))
        _divide_out(self.terms, coef, leak, base, base_error)
        return replace(self, coef=coef, leak=leak, base=base, base_error=base_error)

    def _edges_of(self, choices: Array, weight: Array) -> tuple[Array, Array, Array]:
        """Return first_edge, successor and coef for `choices`, each times its `weight`."""
        graph = self.graph
        first = offsets(graph.first_edge[choices + 1] - graph.first_edge[choices])
        copies = np.empty(first[-1], np.uint32), np.empty(first[-1])
        graph_kernels.copy_edges(
            graph.first_edge, graph.successor, self.coef, choices, weight, *copies
        )
        return first, *copies

    def only(self, choices: Array, owner: Array | None = None) -> Self:
        """Keep just the listed choices, numbered as listed. `owner`, in order, may move them."""
        first_edge, successor, coef = self._edges_of(choices, np.ones(len(choices)))
        make = self.graph.part if owner is None else Graph
        owner = self.graph.owner[choices] if owner is None else owner
        first_choice = offsets(np.bincount(owner, minlength=self.graph.nodes))
        return replace(
            self,
            graph=make(first_choice, first_edge, successor),
            coef=coef,
            leak=self.leak[choices],
            base=self.base[choices],
            base_error=self.base_error[choices],
            merged=self.merged[choices] if len(self.merged) else self.merged,
        )

    def with_stops(self, nodes: Array) -> tuple[Self, Array]:
        """Give the listed nodes a first choice that ends play for nothing.

        It also returns the old number of each new choice, or -1.
        """
        graph, has_stop = self.graph, np.zeros(self.graph.nodes, dtype=bool)
        has_stop[nodes], at = True, graph.first_choice[nodes]
        longer = Graph(
            graph.first_choice + offsets(has_stop),
            np.insert(graph.first_edge, at, graph.first_edge[at]),
            graph.successor,
        )
        return replace(
            self,
            graph=longer,
            leak=np.insert(self.leak, at, 1.0),
            base=np.insert(self.base, at, 0.0),
            base_error=np.insert(self.base_error, at, 0.0),
            merged=np.insert(self.merged, at, 0.0) if len(self.merged) else self.merged,
        ), np.insert(np.arange(graph.choices), at, -1)

    @cached_property
    def to_the_end(self) -> Array:
        """The fewest moves from each node to one at which play may end, or -1."""
        graph, usable = self.graph, self.usable
        return graph.distances(graph.final | graph.has(usable & (self.leak > 0)), usable)

    @cached_property
    def cautious_policy(self) -> Array:
        """The policy that takes, at each node, the choice that nears the end fastest on average.

        Play must be able to end from every node. It then does, under this policy.
        """
        return self.nearing(self.to_the_end + 1.0 * ~self.graph.final)

    def nearing(self, distance: Array) -> Array:
        """Return each node's choice that lowers `distance` most on average, of those that may."""
        policy = np.full(self.graph.nodes, -1)
        _towards_the_end(self.terms, distance, policy)
        return policy


@kernel
def _towards_the_end(terms: Terms, distance: Array, policy: Array) -> None:
    first_choice, first_edge, successor, coef, discount, leak, base = terms[:7]
    for node in range(len(policy)):
        least = np.inf
        for c in range(first_choice[node], first_choice[node + 1]):
            mean, nears = -leak[c], leak[c] > 0
            for e in range(U(first_edge[c]), U(first_edge[c + 1])):
                change = distance[successor[e]] - distance[node]
                mean += discount * coef[e] * (change if distance[successor[e]] else -1.0)
                nears |= change < 0 or distance[successor[e]] == 0
            if nears and mean < least and base[c] > -np.inf:
                least, policy[node] = mean, c
