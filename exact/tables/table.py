"""A finite game as one flat, sparse table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.limits import Footprint, memory_limit, reserve
from ...games.outcome_noise import OutcomeNoise
from ..solver import graph_kernels
from ..solver.bellman import BellmanEquations
from ..solver.graph import Graph

DECISION, CHANCE, FINAL = range(3)
_ADVICE = "the number of states, actions or outcomes"


@dataclass(frozen=True, eq=False)
class Table:
    """The transition and reward functions: nodes, their choices, and each choice's edges.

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
    noise: OutcomeNoise | None = None  # the edges for which `paid` is only the mean

    @property
    def footprint(self) -> Footprint:
        """The memory that solving and evaluating take."""
        return Footprint.of(self.graph.nodes, self.graph.choices, len(self.prob))

    def reserve_evaluating(self) -> None:
        """Refuse, if evaluating a policy here would pass the memory limit, as solving may not."""
        reserve(self.footprint.evaluating + self.beside, _ADVICE)

    @cached_property
    def reward(self) -> Array:
        """The reward of each edge. With as many edges as choices, `paid`'s two forms are one."""
        return self.paid if len(self.paid) == len(self.prob) else self.graph.per_edge(self.paid)

    def coded(self) -> tuple["Table", Array | None]:
        """Return the table with codes for its rewards if some are noisy, and the codes' amounts.

        Such a table has no chance node but the opening, so no two codes are ever added up.
        """
        if self.noise is None:
            return self, None
        codes, amounts = self.noise.coded(self.reward)
        return replace(self, paid=codes, noise=None), amounts

    def edges_met(self, weight: Array) -> Array:
        """Return which edges play can cross, if each choice is taken with this probability."""
        graph, is_taken = self.graph, weight > 0
        met = graph.reached(np.arange(graph.nodes) == self.opening, is_taken)
        return graph.per_edge(met[graph.owner] & is_taken)

    @cached_property
    def decisions(self) -> Array:
        """The node of each row."""
        return np.flatnonzero(self.kind == DECISION)

    @cached_property
    def finals(self) -> Array:
        """The nodes that end play."""
        return np.flatnonzero(self.kind == FINAL)

    @cached_property
    def decision_states(self) -> Array:
        """The (coordinates, rows) states in which the agent acts."""
        return np.stack([each.take(self.decisions) for each in self.states])

    @cached_property
    def row(self) -> Array:
        """The row of each node: decisions first, then finals; -1 for a chance node."""
        row = np.full(self.graph.nodes, -1, np.int32)
        stops = np.concatenate([self.decisions, self.finals])
        row[stops] = np.arange(len(stops))
        return row

    @cached_property
    def first_action(self) -> Array:
        """The choice that is each row's action 0."""
        return self.graph.first_choice[self.decisions]

    @property
    def choice(self) -> Array:
        """The choice that each action is, by row and action."""
        return self.first_action[:, None] + np.arange(self.legal.shape[1])

    @cached_property
    def _is_action(self) -> Array:
        """The mask of choices that are the agent's, and not chance's."""
        is_action = np.ones(self.graph.choices, dtype=bool)
        is_action[self.graph.first_choice[:-1][self.kind == CHANCE]] = False
        return is_action

    def weights(self, policy: Array | None) -> Array:
        """Return each choice's probability under `policy`. None stops play at every decision."""
        if policy is not None:
            self.reserve_evaluating()
        weight = (~self._is_action).astype(np.float64)
        if policy is not None and policy.ndim == 1:
            weight[self.first_action + policy] = 1
        elif policy is not None:
            weight[self._is_action] = np.broadcast_to(policy, self.legal.shape).ravel()
        return weight

    def mean(self, by_edge: Array) -> Array:
        """Return each choice's expectation of an amount by edge."""
        out = np.empty(self.graph.choices)
        graph_kernels.dot_by_choice(self.graph.first_edge, self.prob, by_edge, out)
        return out

    def _rewards(self, reward: Array) -> tuple[Array, Array]:
        """Return each choice's mean reward and a bound on its rounding, from either form."""
        if len(reward) == self.graph.choices:
            return reward, np.zeros(len(reward))
        mean, base_error = np.empty((2, self.graph.choices))
        graph_kernels.mean_rewards(self.graph.first_edge, self.prob, reward, mean, base_error)
        return mean, base_error

    def equations(self, discount: float = 1.0, reward: Array | None = None) -> BellmanEquations:
        """Return the one-player equations. The discount falls on arriving at a decision."""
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
        """Return undiscounted equations in which each step costs 1."""
        self.reserve_evaluating()  # they break ties, which takes as much
        return self.equations(1.0, -1.0 * (self.kind == DECISION)[self.graph.owner])

    def without_forfeits(self, equations: BellmanEquations) -> BellmanEquations:
        """Return `equations` with every masked action barred."""
        if self.legal.all():
            return equations
        base = equations.base.copy()
        base[self.choice[~self.legal]] = -np.inf
        return replace(equations, base=base)

    def minimax_equations(self, total: float) -> BellmanEquations:
        """Return the two-player equations: the mover gets what the next lacks of `total`."""
        assert self.passes is not None
        handed = self.passes & (self.kind != FINAL)[self.graph.successor]
        equations = self.equations(1.0, self.reward + total * handed)
        return replace(
            equations, coef=np.where(self.passes, -self.prob, self.prob), has_two_players=True
        )
