"""Wrappers that map each reward to another, applied to a table that is known already."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...exact.derived import with_step_rewards
from ...exact.problem import Problem
from ...games.captured import CapturedMDP
from .caches import Impure

WON_OR_LOST = np.array([0.0, 1.0])  # the rewards of any problem without a table


def paying(problem: Problem, change: Callable[[Array], Array]) -> Problem:
    """Return `problem` where a step that paid r pays change(r).

    Raises:
        Impure: if that cannot be had from its table, so that the wrappers must be captured.
    """
    if problem.tabular is None:
        if (change(WON_OR_LOST) != WON_OR_LOST).any():
            raise Impure("changes the rewards of a game that is not finite")
        return problem

    def checked(rewards: Array) -> Array:
        paid, game = np.asarray(change(rewards), dtype=np.float64), problem.game
        if not np.isfinite(paid).all():
            raise Impure(f"turns the reward {rewards[np.isfinite(paid).argmin()]:g} into no number")
        is_signal = isinstance(game, CapturedMDP) and game.has_look_alikes
        if is_signal and len(np.unique(paid)) < len(paid):
            raise Impure("makes rewards alike that may tell the agent about hidden state")
        return paid

    changed = with_step_rewards(problem.tabular, checked)
    if changed is None:
        raise Impure("changes rewards that this game adds up over several moves")
    return changed
