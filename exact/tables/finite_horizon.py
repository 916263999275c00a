"""A table under a time limit. Each step has its own values; the table is never copied."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.limits import reserve
from ...core.progress import show_progress
from ..solver import induction
from ..solver.equations import Solved
from ..solver.induction import Record, Stage
from ..solver.sweeps import WORK
from .finite_mdp import FiniteMDP
from .table import CHANCE, Table

OPTIMAL = np.empty((0, 0, 0))  # in place of a policy


def stage_of(table: Table) -> Stage | None:
    """None if chance can go round in a circle within one step."""
    rolling, graph = table.kind == CHANCE, table.graph
    blocks = graph.restricted(rolling[graph.owner]).blocks
    return (
        None if blocks.cyclic.any() else Stage(table.decisions, blocks.order[rolling[blocks.order]])
    )


class Staged(NamedTuple):
    value: float
    error: float
    values: Array  # by step and row, flat
    errors: Array  # by row, at step 0
    precise: bool


@dataclass(frozen=True, eq=False)
class TimedMDP:
    """A *policy* is by step, or has one block for all steps; then by row; then by action."""

    mdp: FiniteMDP
    stage: Stage
    horizon: int

    def by_step(self, *shape: int, dtype: type = np.float64) -> Array:
        """Action values, which have a `shape`, come with the arrays that regret is found from."""
        rows, each = len(self.stage.deciding), 64 + 36 * math.prod(shape) if shape else 40
        size = self.mdp.table.footprint.solving + each * self.horizon * rows
        reserve(size, f"the time limit (now {self.horizon})")
        return np.empty((self.horizon, rows, *shape), dtype)

    @cached_property
    def _nothing(self) -> Record:
        return Record(np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0), np.int64))

    def _induct(self, policy: Array, record: Record, precise: bool) -> Array:
        """What is known of each node at step 0."""
        mdp, graph = self.mdp, self.mdp.table.graph
        known = np.zeros((graph.nodes, 5 if len(record.actions) else 3))
        terms, stride = (
            (mdp.legal_play.terms, mdp.equations.terms),
            1 + WORK // len(graph.successor),
        )
        for stop in range(self.horizon, 0, -stride):
            steps = max(stop - stride, 0), stop
            induction.step_back(*terms, self.stage, policy, steps, known, record, precise)
            show_progress("Solving", self.horizon - steps[0], self.horizon)
        return known

    def solve(self, policy: Array = OPTIMAL) -> Staged:
        mdp, record = self.mdp, self._nothing._replace(values=self.by_step())
        values, errors = np.empty((2, mdp.table.graph.nodes))
        found = Solved(values, errors, np.empty(0))
        for precise in (False, True):
            known = self._induct(policy, record, precise)
            if induction.read(known, mdp.equations.unit, values, errors):
                break
        start = mdp.from_first_decisions(found, mdp.legal_play.usable)
        return Staged(*start, record.values.ravel(), errors[self.stage.deciding], precise)

    def q(self, solved: Staged, policy: Array = OPTIMAL) -> Array:
        q = self.by_step(self.mdp.table.legal.shape[1])
        self._induct(policy, self._nothing._replace(q=q), solved.precise)
        return q.reshape(len(solved.values), -1)

    def best_actions(self, solved: Staged) -> Array:
        actions = self.by_step(dtype=np.int64)
        self._induct(OPTIMAL, self._nothing._replace(actions=actions), solved.precise)
        return actions.ravel()

    def visits(self, policy: Array) -> Array:
        """(steps, rows), not discounted."""
        mass, visits = np.zeros(self.mdp.table.graph.nodes), self.by_step()
        mass[self.stage.deciding] = self.mdp.opening.probs
        induction.step_forward(self.mdp.undiscounted.terms, self.stage, policy, mass, visits)
        return visits
