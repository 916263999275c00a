"""A table under a time limit H, solved by backward induction without being copied.

    V_H = 0        V_t(s) = max_a r(s, a) + γ Σ P(s' | s, a) V_{t+1}(s')

See Puterman, "Markov Decision Processes" (1994), chapter 4.
"""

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
from ..solver.induction import Stage, StageRecord
from ..solver.sweeps import WORK
from .finite_mdp import FiniteMDP
from .table import CHANCE, Table

OPTIMAL = np.empty((0, 0, 0))  # in place of a policy


def stage_of(table: Table) -> Stage | None:
    """Return the nodes of one step; None if chance can go round in a circle within a step."""
    rolling, graph = table.kind == CHANCE, table.graph
    blocks = graph.restricted(rolling[graph.owner]).blocks
    if blocks.cyclic.any():
        return None
    return Stage(table.decisions.astype(np.uint32), blocks.order[rolling[blocks.order]])


class StageValues(NamedTuple):
    """The values at every step, with the value from the start and its error."""

    value: float
    error: float
    values: Array  # by step and row, flat
    errors: Array  # by row, at step 0
    precise: bool


@dataclass(frozen=True, eq=False)
class TimedMDP:
    """A table with a discount and a time limit.

    Here a policy is an array by step, or with one block for all steps; then by row; then by action.
    """

    mdp: FiniteMDP
    stage: Stage
    horizon: int

    def by_step(self, *shape: int, dtype: type = np.float64) -> Array:
        """Return an empty (steps, rows, *shape) array, if it fits within the memory limit.

        Action values, which have a `shape`, are reckoned with the arrays that regret is found from.
        """
        rows, each = len(self.stage.deciding), 64 + 36 * math.prod(shape) if shape else 40
        size = self.mdp.table.footprint.solving + each * self.horizon * rows
        reserve(size, f"the time limit (now {self.horizon})")
        return np.empty((self.horizon, rows, *shape), dtype)

    @cached_property
    def _nothing(self) -> StageRecord:
        return StageRecord(np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0), np.int64))

    def _induct(self, policy: Array, record: StageRecord, precise: bool) -> Array:
        """Work back from the last step, and return what is known of each node at step 0."""
        mdp, graph = self.mdp, self.mdp.table.graph
        known = np.zeros((graph.nodes, 5 if len(record.actions) else 3))
        scratch = np.zeros(known.shape), np.zeros(graph.choices if len(policy) else 0)
        terms, stride = (
            (mdp.legal_play.terms, mdp.equations.terms),
            1 + WORK // len(graph.successor),
        )
        for stop in range(self.horizon, 0, -stride):
            steps = max(stop - stride, 0), stop
            induction.step_back(*terms, self.stage, policy, steps, known, *scratch, record, precise)
            show_progress("Solving", self.horizon - steps[0], self.horizon)
        return known

    def solve(self, policy: Array = OPTIMAL) -> StageValues:
        """Return the optimal values, or those of `policy`."""
        mdp, record = self.mdp, self._nothing._replace(values=self.by_step())
        values, errors = np.empty((2, mdp.table.graph.nodes))
        found = Solved(values, errors, np.empty(0))
        for precise in (False, True):
            known = self._induct(policy, record, precise)
            if induction.read(known, mdp.equations.unit, values, errors):
                break
        start = mdp.from_first_decisions(found, mdp.legal_play.usable)
        return StageValues(*start, record.values.ravel(), errors[self.stage.deciding], precise)

    def q(self, solved: StageValues, policy: Array = OPTIMAL) -> Array:
        """Return the action values, by step and row, that go with `solved`."""
        q = self.by_step(self.mdp.table.legal.shape[1])
        self._induct(policy, self._nothing._replace(q=q), solved.precise)
        return q.reshape(len(solved.values), -1)

    def best_actions(self, solved: StageValues) -> Array:
        """Return by step and row the optimal action that finishes soonest."""
        actions = self.by_step(dtype=np.int64)
        self._induct(OPTIMAL, self._nothing._replace(actions=actions), solved.precise)
        return actions.ravel()

    def visits(self, policy: Array) -> Array:
        """Return the (steps, rows) probabilities of being in each state, not discounted."""
        mass, visits = np.zeros(self.mdp.table.graph.nodes), self.by_step()
        mass[self.stage.deciding] = self.mdp.opening.probs
        terms, weight = self.mdp.undiscounted.terms, np.ones(self.mdp.table.graph.choices)
        induction.step_forward(terms, self.stage, policy, weight, mass, visits)
        return visits
