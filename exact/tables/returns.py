"""The spread and the distribution of a policy's return.

With δ = r + γ·V(s′) - V(s) on each edge, the return's variance obeys a Bellman equation of its own:

    Var(s) = E[δ² + γ²·Var(s′)]

For a noisy reward r, δ² averages to that of the mean reward, plus the variance of r.

The distribution is found by carrying probability forwards, by node and by the return so far.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, offsets, spans
from ...core.checks import InputError
from .finite_mdp import FiniteMDP
from .table import CHANCE, DECISION, Table

MAX_RETURNS = 10_000
MAX_WORK = 10**8  # edges followed; a round counts as at least a thousand
LEFT_OUT = 1e-14  # probability that may stay in play, where episodes have no longest length
SAME = 1e-12  # returns this close, relative to the largest, count as one
SAMPLE = "Sample returns with estimate(env, policy).to_frame()."


class ReturnDistribution(NamedTuple):
    """The distribution of an episode's return.

    Attributes:
        returns: the values that it can take, in rising order.
        probabilities: the chance of each.
    """

    returns: Array
    probabilities: Array


def noise_variances(table: Table, weight: Array) -> Array | float:
    """Return the variance of each edge's reward; 0 where play under `weight` never comes."""
    if table.noise is None:
        return 0.0
    by_kind = np.array([*(each.variance for each in table.noise.rewards), 0.0])
    by_edge = np.where(table.edges_met(weight), by_kind[table.noise.kinds], 0)
    if np.isnan(by_edge).any():
        raise InputError(
            "This policy is paid a noisy reward of which only the mean is known exactly, so its "
            f"return has no exact spread. {SAMPLE}"
        )
    return by_edge


def return_variance(mdp: FiniteMDP, weight: Array, v: Array) -> float:
    """Return the variance of the return under `weight`, by choice, whose values are `v`."""
    table, graph, discount = mdp.table, mdp.table.graph, mdp.discount
    owner, after = graph.per_edge(graph.owner), graph.successor
    surprise = table.reward + np.where(table.kind == CHANCE, 1, discount)[after] * v[after]
    if np.isinf(noise := noise_variances(table, weight)).any():
        return np.inf
    squares = (surprise - v[owner]) ** 2 + noise
    variance = table.equations(discount**2, squares).evaluate(weight, False).values
    if discount < 1:  # the way to the first decision is not discounted
        waiting, decides = table.weights(None), table.kind[after] == DECISION
        gained = table.reward + v[after] * decides
        mean = table.equations(1.0, gained).evaluate(waiting, False).values
        spread = (gained + mean[after] - mean[owner]) ** 2 + variance[after] * decides
        variance = table.equations(1.0, spread).evaluate(waiting, False).values
    return max(float(variance[table.opening]), 0.0)


def _too_many() -> InputError:
    return InputError(
        f"The return takes over {MAX_RETURNS:,} values here, or is too much work to follow. Use "
        "return_std, or sample returns with estimate(env, policy).to_frame()."
    )


def _levels(values: Array, peak: float = 0.0) -> tuple[Array, Array]:
    """Return the values that are distinct but for rounding, and which of those each value is."""
    exact, which = np.unique(values, return_inverse=True)
    is_new = np.diff(exact, prepend=-np.inf) > SAME * np.abs(exact).max(initial=peak)
    return exact[is_new], (is_new.cumsum() - 1)[which]


def merged(returns: Array, probabilities: Array, peak: float = 0.0) -> ReturnDistribution:
    """Return the distribution in which equal returns are one. Sums on the way reached `peak`."""
    levels, which = _levels(returns[probabilities > 0], peak)
    if len(levels) > MAX_RETURNS:
        raise _too_many()
    return ReturnDistribution(levels, np.bincount(which, probabilities[probabilities > 0]))


class _Flow:
    """The probability of being at each node with each return so far."""

    def __init__(self, mdp: FiniteMDP, weight: Array, start: Array) -> None:
        table, graph = mdp.table, mdp.table.graph
        chance = table.prob * graph.per_edge(weight)
        used = np.flatnonzero(chance > 0)
        self.chance, self.successor = chance[used], graph.successor[used]
        self.rewards, self.reward = np.unique(table.reward[used], return_inverse=True)
        self.widths = np.bincount(graph.per_edge(graph.owner)[used], minlength=graph.nodes)
        self.first, self.work = offsets(self.widths), 0
        self.nodes = np.flatnonzero(start)
        self.mass, self.level = start[self.nodes], np.zeros(len(self.nodes), np.int64)
        self.levels, self.peak = np.zeros(1), 0.0
        self.ended = ReturnDistribution(np.empty(0), np.empty(0))

    def end(self, over: Array) -> None:
        """Count the entries that are `over` as finished episodes."""
        if over.any():
            mass = np.bincount(self.level[over], self.mass[over], len(self.levels))
            returns, chances = map(np.append, self.ended, (self.levels, mass))
            self.ended = merged(returns, chances, self.peak)
        kept = ~over & (self.mass > LEFT_OUT**2)
        self.nodes, self.mass, self.level = self.nodes[kept], self.mass[kept], self.level[kept]

    def advance(self, moving: Array, scale: float) -> None:
        """Take one edge from the entries that are `moving`; rewards count `scale` times."""
        from scipy import sparse

        widths = self.widths[self.nodes[moving]]
        self.work += max(int(widths.sum()), 1000)
        if self.work > MAX_WORK or widths.sum() > MAX_WORK / 10:
            raise _too_many()
        edges, kinds = spans(self.first, self.nodes[moving]), len(self.rewards) + 1
        paid = self.level[moving].repeat(widths) * kinds + self.reward[edges]
        pairs = np.append(paid, self.level[~moving] * kinds + kinds - 1)  # (return so far, reward)
        pairs, pair = np.unique(pairs, return_inverse=True)
        totals = self.levels[pairs // kinds] + scale * np.append(self.rewards, 0)[pairs % kinds]
        self.levels, level = _levels(totals)
        self.peak = np.abs(self.levels).max(initial=self.peak)
        if len(self.levels) > 10 * MAX_RETURNS:
            raise _too_many()
        mass = np.append(self.mass[moving].repeat(widths) * self.chance[edges], self.mass[~moving])
        nodes = np.append(self.successor[edges], self.nodes[~moving])
        summed = sparse.coo_array((mass, (level[pair], nodes))).tocsr().tocoo()
        self.mass, self.level, self.nodes = summed.data, summed.row.astype(np.int64), summed.col
        self.end(self.widths[self.nodes] == 0)


def check_no_noise(table: Table, weight: Array) -> None:
    """Refuse to list the returns of a policy that can be paid a noisy reward."""
    if table.noise is not None and table.noise.among(table.edges_met(weight)):
        raise InputError(
            f"This policy is paid noisy rewards, so its returns cannot be listed. {SAMPLE}"
        )


def return_distribution(mdp: FiniteMDP, weight: Array, start: Array) -> ReturnDistribution:
    """Return the distribution from `start`. Play stops at a node that `weight` never leaves."""
    table, graph = mdp.table, mdp.table.graph
    if mdp.discount == 1 and not table.reward[~graph.final[graph.successor]].any():
        reached = mdp.equations.visits(weight, start)  # only endings pay, so one pass does it
        flow = table.prob * graph.per_edge(weight * reached[graph.owner])
        ends = graph.final[graph.successor]
        stays = ~graph.final & (np.bincount(graph.owner, weight, graph.nodes) == 0)
        return merged(np.append(table.reward[ends], 0), np.append(flow[ends], reached[stays].sum()))
    play, scale, has_decided = _Flow(mdp, weight, start), 1.0, False
    play.end(play.widths[play.nodes] == 0)
    while play.mass.sum() > LEFT_OUT:
        rolling = table.kind[play.nodes] == CHANCE
        if play.mass[rolling].sum() > LEFT_OUT**1.5:
            play.advance(rolling, scale)
            continue
        scale, has_decided = scale * mdp.discount if has_decided else 1.0, True
        if scale <= LEFT_OUT * (1 - mdp.discount):
            play.end(np.ones(len(play.nodes), dtype=bool))
        else:
            play.advance(~rolling, scale)
    return play.ended


def wasserstein(one: ReturnDistribution, other: ReturnDistribution) -> float:
    """Return the 1-Wasserstein distance: the area between the two distribution functions."""
    from scipy.stats import wasserstein_distance

    return float(wasserstein_distance(one[0], other[0], one[1], other[1]))
