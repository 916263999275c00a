"""The time trial's closed forms.

With K teams to ride, mine included, finishing at a pace q that beats the leader wins if none of
the K - 1 later rivals finishes. A matching rival rides at q. An optimal one with k to ride picks
min(q, 1/k), which is q for k up to m = min(⌊1/q⌋, K - 1), and the product of (1 - 1/k) over the
rest telescopes to m / (K - 1). Both curves rise to one peak, at q = 1/K.
"""

from typing import Any

import numpy as np

from ...core.checks import probability
from ...games.base import Array
from ...games.builtin.time_trial import TimeTrial


def win_chance(game: TimeTrial, pace: Array, leader: Array | float) -> Array:
    later = game.left - 1
    if game.rivals == "match" or later == 0:
        unbeaten = (1 - pace) ** later
    else:
        m = np.minimum(np.floor(1 / np.maximum(pace, 1e-300)), later)
        unbeaten = (1 - pace) ** m * m / later
    return pace * unbeaten * (pace <= leader)


def leaders(game: TimeTrial) -> tuple[Array, Array]:
    """The paces that can lead when my turn comes, with 1 for nobody first, and their chances.

    The first to finish sets the pace, and each earlier team is that one with chance 1 / teams.
    """
    paces = game.leader_pace[game.seeds()[1]]
    return paces, np.concatenate([[game.left], np.ones(game.position - 1)]) / game.teams


def time_trial_value(pace: float, **settings: Any) -> float:
    """The win probability of riding at `pace` whatever happened before.

    `settings` are those of `TimeTrial-v0`.
    """
    game = TimeTrial(**settings)
    leader, chance = leaders(game)
    return float(chance @ win_chance(game, np.array(probability("pace", pace)), leader))


def time_trial_optimum(**settings: Any) -> float:
    """The best win probability. `settings` are those of `TimeTrial-v0`."""
    game = TimeTrial(**settings)
    leader, chance = leaders(game)
    if game.paces is None:
        return float(chance @ win_chance(game, np.minimum(leader, 1 / game.left), leader))
    return float(chance @ [win_chance(game, game.grid, each).max() for each in leader])
