"""A finite game as one flat, sparse table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.limits import Footprint, memory_limit, reserve
from . import kernels
from .bellman import BellmanEquations
from .graph import Graph

DECISION, CHANCE, FINAL = range(3)
_ADVICE = "the number of states, actions or outcomes"


@dataclass(frozen=True, eq=False)
class Table:
    """Nodes, their choices, and each choice's edges.

    A DECISION node has one choice for each action, a masked one being the forfeit. A CHANCE node
    has one choice and a FINAL node none. A decision's rank among decisions is its *row*.
    """

    graph: Graph
    states: Array  # (coordinates, nodes)
    kind: Array
    prob: Array  # by edge
    paid: Array  # rewards to the mover: by edge, or by choice where no outcome changes them
    legal: Array  # (rows, actions)
    opening: int  # the chance node that play starts from
    passes: Array | None = None  # by edge; None once there is a single player
    beside: float = 0.0  # bytes, for the tables that wrappers made this one from, which stay

    @property
    def footprint(self) -> Footprint:
        return Footprint.of(self.graph.nodes, self.graph.choices, len(self.prob))

    def reserve_evaluating(self) -> None:
        """Refuse, if evaluating a policy here would pass the memory limit, as solving may not."""
        reserve(self.footprint.evaluating + self.beside, _ADVICE)

    @cached_property
    def reward(self) -> Array:
        """By edge. Every choice has an edge, so with as many of each the two forms are one."""
        return self.paid if len(self.paid) == len(self.prob) else self.graph.per_edge(self.paid)

    @cached_property
    def decisions(self) -> Array:
        return np.flatnonzero(self.kind == DECISION)

    @cached_property
    def finals(self) -> Array:
        return np.flatnonzero(self.kind == FINAL)

    @cached_property
    def decision_states(self) -> Array:
        """(coordinates, rows)"""
        return np.stack([each.take(self.decisions) for each in self.states])

    @cached_property
    def row(self) -> Array:
        """By node: decisions are numbered first, then finals; -1 for chance."""
        row = np.full(self.graph.nodes, -1, np.int32)
        shown = np.concatenate([self.decisions, self.finals])
        row[shown] = np.arange(len(shown))
        return row

    @cached_property
    def first_action(self) -> Array:
        """By row, the choice that is action 0."""
        return self.graph.first_choice[self.decisions]

    @property
    def choice(self) -> Array:
        """(rows, actions): the choice that each action is."""
        return self.first_action[:, None] + np.arange(self.legal.shape[1])

    @cached_property
    def _chance_weight(self) -> Array:
        weight = np.zeros(self.graph.choices)
        weight[self.graph.first_choice[:-1][self.kind == CHANCE]] = 1
        return weight

    def weights(self, policy: Array | None) -> Array:
        """By choice, from actions or probabilities by row. None stops play at every decision."""
        if policy is not None:
            self.reserve_evaluating()
        weight = self._chance_weight.copy()
        if policy is not None and policy.ndim == 1:
            weight[self.first_action + policy] = 1
        elif policy is not None:
            weight[self.choice] = policy
        return weight

    def mean(self, by_edge: Array) -> Array:
        out = np.empty(self.graph.choices)
        kernels.dot_by_choice(self.graph.first_edge, self.prob, by_edge, out)
        return out

    def _rewards(self, reward: Array) -> tuple[Array, Array]:
        """By choice, the mean and a bound on its rounding. `reward` is as `paid` may be."""
        if len(reward) == self.graph.choices:
            return reward, np.zeros(len(reward))
        mean, fuzz = np.empty((2, self.graph.choices))
        kernels.mean_rewards(self.graph.first_edge, self.prob, reward, mean, fuzz)
        return mean, fuzz

    def equations(self, discount: float = 1.0, reward: Array | None = None) -> BellmanEquations:
        """The one-player equations. The discount falls on arriving at a decision."""
        reserve(size := self.footprint.solving, _ADVICE)
        graph, rewards = self.graph, self._rewards(self.paid if reward is None else reward)
        leak = np.full(graph.choices, 1 - discount) if discount < 1 else np.zeros(graph.choices)
        plain = BellmanEquations(
            graph,
            self.prob,
            1.0 * discount,
            leak,
            *rewards,
            start=self.opening,
            room=memory_limit() - size,
        )
        if discount == 1:
            return plain
        if np.count_nonzero(self.kind == CHANCE) == 1:
            return replace(plain, is_discounted=True, steps=1 / (1 - discount))
        arrives = (self.kind != CHANCE)[graph.successor]
        coef, leak = self.prob * np.where(arrives, discount, 1), leak * self.mean(1.0 * arrives)
        return replace(plain, coef=coef, discount=1.0, leak=leak, is_discounted=True)

    def timing(self) -> BellmanEquations:
        """Undiscounted equations in which each step costs 1."""
        self.reserve_evaluating()  # they break ties, which takes as much
        return self.equations(1.0, -1.0 * (self.kind == DECISION)[self.graph.owner])

    def without_forfeits(self, equations: BellmanEquations) -> BellmanEquations:
        """`equations` with every masked action barred."""
        if self.legal.all():
            return equations
        base = equations.base.copy()
        base[self.choice[~self.legal]] = -np.inf
        return replace(equations, base=base)

    def minimax_equations(self, total: float) -> BellmanEquations:
        """The two-player equations: what the next mover does not get of `total` is the mover's."""
        assert self.passes is not None
        handed = self.passes & (self.kind != FINAL)[self.graph.successor]
        equations = self.equations(1.0, self.reward + total * handed)
        return replace(
            equations, coef=np.where(self.passes, -self.prob, self.prob), has_two_players=True
        )
