"""Breaking ties: among optimal policies, one that finishes soonest."""

import numpy as np

from ...core.arrays import Array
from ...core.limits import TIE
from .equations import Equations, Solved
from .undiscounted import Idling, solve_any

SAME_TIME = 1e-9  # steps


def _fewest_steps(timing: Equations, tied: Array) -> tuple[Array, Array]:
    """Return by node the quickest `tied` choice, and whether play is sure to end from there.

    Of those that are as quick as each other it is the first, so that rounding does not pick.
    """
    choices = np.flatnonzero(tied)
    timing = timing.only(choices)
    steps, _, policy, _ = solve_any(timing, bounded=False)
    with np.errstate(invalid="ignore"):
        is_quick = timing.advantages(steps).gain >= -SAME_TIME
    is_quick[policy[policy >= 0]] = True
    return np.append(choices, -1)[timing.graph.first_of(is_quick)], np.isfinite(steps)


def quickest_optimal_policy(
    equations: Equations,
    best: Solved,
    timing: Equations,
    idling: Idling | None = None,
    blur: Array | float = 0.0,
) -> Array:
    """Return a best choice by node. `timing` is `equations` undiscounted, with -1 for each step.

    Choices are tied where rounding may hide their difference. As that can add up over long play,
    the policy is evaluated, and ties are drawn closer until it reaches the optimum. Unshaped
    equations come with their `idling`, and with the `blur`, by node, that the potential has left.
    """
    equations, timing = equations.beside_evaluation(), timing.beside_evaluation()
    graph, (v, errors, policy, _) = equations.graph, best
    finite = np.isfinite(v)
    with np.errstate(invalid="ignore"):
        gap = -equations.advantages(v).gain
    base, size = equations.base[equations.usable], np.where(finite, np.abs(v), 0)
    cancels = base.min(initial=0) < 0 < base.max(initial=0)
    width = np.minimum(2 * errors, TIE * (np.maximum(size, 1) if cancels else size))
    width = np.maximum(width, blur)
    bearable = 2 * errors + blur + TIE * np.maximum(size, equations.unit)
    for closer in (1, 1e-2, 1e-4, 0):
        tied = gap <= closer * width[graph.owner]
        tied[policy[policy >= 0]] = True
        if np.count_nonzero(tied) == np.count_nonzero(policy >= 0):
            break
        quick, ends = _fewest_steps(timing, tied)
        chosen = np.where(ends, quick, graph.first_of(tied) if equations.is_discounted else policy)
        used = chosen[chosen >= 0]
        staying = idling and idling._replace(choices=idling.choices[used])
        played = solve_any(equations.only(used), idling=staying).values
        if (played[finite] >= (v - bearable)[finite]).all():
            return chosen
    return policy
