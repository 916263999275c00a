"""An equilibrium of a constant-sum game of two that has one stage, by CFR+.

The seats take turns. Each finds its counterfactual values q against the other's plan, and in each
row plays in proportion to its regrets:

    R ← max(R + q - π · q, 0),     π ∝ R.

The result is the mean of the plans, with weight t² for round t (Tammelin, 2014; Brown and Sandholm,
2019).
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ...core.arrays import Floats
from .sequence_form import back_up, plan_of
from .stages import Stages


def in_proportion(shares: Floats, otherwise: Floats) -> Floats:
    """Return probabilities in proportion to each row of `shares`; `otherwise` where that is 0."""
    totals = (shares @ np.ones(shares.shape[1]))[:, None]
    return np.divide(shares, totals, out=otherwise.copy(), where=totals > 0)


class _Player:
    """One seat's regrets, policy and mean plan."""

    def __init__(self, stages: Stages, seat: int) -> None:
        self._stages, self._seat, rows = stages, seat, stages.rows[seat]
        self._uniform, self._policy, self._legal = rows.uniform, rows.uniform, 1.0 * rows.legal
        self._regrets, self._summed = np.zeros((2, *rows.legal.shape))
        self.plan = plan_of(stages, seat, self._policy)

    def _learn(self, block: slice, q: Floats) -> Floats:
        values = np.einsum("ij,ij->i", q, self._policy[block])
        regret = (q - values[:, None]) * self._legal[block]
        kept = self._regrets[block] = np.maximum(self._regrets[block] + regret, 0)
        self._policy[block] = in_proportion(kept, self._uniform[block])
        return values

    def update(self, weighted: Floats, weight: float) -> None:
        """Play one round, given each leaf's payoff times the chance that the other leads there."""
        back_up(self._stages, self._seat, 0, weighted, self._learn, np.zeros(len(self.plan)))
        self.plan = plan_of(self._stages, self._seat, self._policy)
        self._summed += weight * self.plan[: self._summed.size].reshape(self._summed.shape)

    @property
    def mean_policy(self) -> Floats:
        return in_proportion(self._summed, self._uniform)


def cfr_profiles(stages: Stages) -> Iterator[list[Floats]]:
    """Yield both seats' mean policies, each time after about a tenth more rounds."""
    leaves, players = stages.leaves, [_Player(stages, seat) for seat in range(2)]
    stakes, due = leaves.chance * leaves.earned, 10
    for done in count(1):
        for seat, other in ((0, 1), (1, 0)):
            reach = players[other].plan.take(leaves.sequence[other])
            players[seat].update(stakes[seat] * reach, float(done) ** 2)
        if done >= due:
            due += 10 + done // 10
            yield [player.mean_policy for player in players]
