"""An equilibrium of a constant-sum game of two, stage by stage from the last (Shapley, 1953).

A stage in which only one seat acts is solved by its best actions, and any other by a linear
program. Where play can go round, all the stages are solved again until their values settle.
"""

import numpy as np

from ...core.arrays import Bools, Floats, as_probabilities
from ...core.checks import InputError
from ...core.progress import show_progress
from ...games.seated import numbered_together
from ..values.optimum import tied
from .cfr import cfr_profiles
from .linear_program import solve_by_program
from .sequence_form import (
    Backup,
    back_up,
    best_response_value,
    leaf_values,
    plans_of,
    replan,
    stages_reached,
    weights_of,
)
from .stages import Stages

MAX_PROGRAM = 400_000  # leaves of a game with one stage, past which it gets CFR+ unasked
USUAL_TOLERANCE = 1e-4  # for that, as a share of the range of the payoffs
MAX_ROUNDS = 100  # of `cfr_profiles`, which is over a million of CFR+
MAX_SWEEPS = 20_000


def why_not_constant_sum(stages: Stages, totals: Floats) -> str:
    """Return in words how the sum of all the rewards depends on legal play; "" if it does not.

    `totals` are the sums that some play expects from each stage on, and then 0.
    """
    plans = plans_of(stages, [rows.uniform for rows in stages.rows])
    is_legal = weights_of(stages.leaves, plans) > 0
    is_legal &= stages_reached(stages, plans)[stages.leaves.stage]
    leaves, after = stages.leaves.at(is_legal), stages.after[is_legal]
    surplus = leaves.earned.sum(axis=0) + totals[after] - totals[leaves.stage]
    scale = max(np.abs(leaves.earned).max(), np.abs(totals).max())
    if np.abs(surplus).max() <= 1e-12 * scale:
        return ""
    moves = numbered_together(*leaves.sequence)  # chance alone may change the sum, if not its mean
    means = np.bincount(moves, leaves.chance * surplus) / np.bincount(moves, leaves.chance)
    if np.abs(means).max() <= 1e-12 * scale:
        return ""
    return f"the sum of the rewards differs by {np.ptp(means):.3g} between ways of playing"


def _take_best(legal: Bools, out: Floats) -> Backup:
    """Return the backup that also writes the first of the best actions into `out`."""

    def take_best(block: slice, q: Floats) -> Floats:
        best = tied(q, legal[block]).argmax(axis=1)
        out[block] = as_probabilities(best, legal.shape[1])
        return np.where(legal[block], q, -np.inf).max(axis=1)

    return take_best


def _sweep(stages: Stages, values: Floats, profile: list[Floats]) -> None:
    """Solve each level, given the first seat's `values` of what follows. Both are rewritten."""
    is_shared = np.logical_and(*(np.bincount(r.stage, None, stages.count) for r in stages.rows))
    plans = plans_of(stages, profile)
    totals = [np.zeros(len(plan)) for plan in plans]
    for number, level in enumerate(stages.levels):
        leaves, payoffs = stages.leaves.at(level.leaves), leaf_values(stages, 0, level, values)
        for seat, sign in enumerate((1, -1)):
            backup = _take_best(stages.rows[seat].legal, profile[seat])
            back_up(stages, seat, number, sign * leaves.chance * payoffs, backup, totals[seat])
        if (shared := is_shared[leaves.stage]).any():
            is_solved = np.bincount(leaves.stage[shared], None, stages.count) > 0
            solve_by_program(stages.rows, is_solved, leaves.at(shared), payoffs[shared], profile)
        for rows, policy, plan in zip(stages.rows, profile, plans, strict=True):
            replan(rows, policy, number, plan)
        earned = np.bincount(leaves.stage, weights_of(leaves, plans) * payoffs)
        values[level.stages] = earned[level.stages]
        show_progress("Solving stages", level.stages.stop, stages.count)


def _by_cfr(stages: Stages, total: float, tolerance: float) -> list[Floats]:
    for _, profile in zip(range(MAX_ROUNDS), cfr_profiles(stages), strict=False):
        plans = plans_of(stages, profile)
        error = (sum(best_response_value(stages, seat, plans) for seat in range(2)) - total) / 2
        if error <= tolerance:
            break
        show_progress("Matching regrets", int(1000 * (tolerance / error) ** 0.5), 1000)
    return profile


def equilibrium_of(stages: Stages, total: float, tolerance: float | None) -> list[Floats]:
    """Return both seats' policies by row, in a game whose rewards add up to `total`.

    With a `tolerance` above 0, a game of one stage is solved only until it is so exploitable.

    Raises:
        InputError: if play can go round so long that the values do not settle.
    """
    if stages.count == 1 and tolerance is None and len(stages.after) > MAX_PROGRAM:
        tolerance = USUAL_TOLERANCE * float(np.ptp(stages.leaves.earned[0]))
    if stages.count == 1 and tolerance:
        return _by_cfr(stages, total, tolerance)
    values, profile = np.zeros(stages.count + 1), [rows.uniform for rows in stages.rows]
    for _ in range(MAX_SWEEPS):
        before = values.copy()
        _sweep(stages, values, profile)
        if not stages.is_cyclic or np.abs(values - before).max() <= 1e-14 * np.abs(values).max():
            return profile
    raise InputError(
        f"Play can go round so long that this game's values do not settle in {MAX_SWEEPS:,} "
        "sweeps. Make it end sooner, as with a limit on its steps."
    )
