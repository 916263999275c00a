"""A bound on a policy's values that holds however long play lasts.

By the Markov chain tree theorem, each value is a ratio of sums of products, with one entry from
each row of the chain. So a relative change of ε in one row changes it by at most 2ε, as a share of
the value that rewards would have without their signs. Elimination without subtraction only makes
such changes, and the factors' `roundings` counts them (O'Cinneide, Numer. Math. 65, 1993).
"""

import numpy as np

from ...core.arrays import Array
from ...core.limits import ROUNDING
from ..linear.solver import LinearSolver
from .equations import Equations
from .policy_chain import chain_of, trapped


def by_elimination(equations: Equations, policy: Array) -> tuple[Array, Array] | None:
    """Return the policy's values and errors; None if play may not end, or factors are too large."""
    graph, nodes = equations.graph, np.flatnonzero(policy >= 0)
    place, (values, errors) = np.full(graph.nodes, -1, np.int32), np.zeros((2, graph.nodes))
    place[nodes] = np.arange(len(nodes))
    chain = chain_of(equations, nodes, place, policy, values)
    if trapped(chain).any() or not (factors := LinearSolver().affordable_factors(chain)):
        return None
    edges = np.diff(graph.first_edge)[policy[nodes]].sum() + equations.merged.sum()
    share = np.expm1(ROUNDING * (factors.roundings + 4 * edges + 32 * len(nodes)))
    doubt = (
        share * np.abs(chain.right) + (1 + share) * equations.base_error[policy[nodes]] * chain.stay
    )
    values[nodes], errors[nodes] = factors.solve(chain.right), (1 + share) * factors.solve(doubt)
    return (values, errors) if factors.solve(chain.stay).max() < 1e250 else None
