"""Checking what a game's rules have said, and naming the choice at fault."""

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.jit import kernel
from ...games.base import BaseGame
from ..solver.graph_kernels import run_sums
from .table import CHANCE, Table

REFUSED = 1e-9  # probabilities whose sum is further from 1 are an error
KEPT = 1e-15  # and unless it is this near, they are scaled


def name_choice(game: BaseGame, table: Table, choice: int) -> str:
    """Return a choice in the user's words."""
    node = int(table.graph.owner[choice])
    if node == table.opening:
        return "the start"
    where = game.describe(table.states[:, node].tolist())
    if table.kind[node] == CHANCE:
        return f"the move that follows {where}"
    return f"{game.actions[choice - table.graph.first_choice[node]]!r} at {where}"


def _are_clean_in_numpy(first_edge: Array, prob: Array, reward: Array) -> bool:
    off = np.abs(run_sums(np.diff(first_edge), prob) - 1)
    return bool((prob >= 0).all() and np.isfinite(reward).all() and (off <= KEPT).all())


@kernel(numpy=_are_clean_in_numpy)
def _are_clean(first_edge: Array, prob: Array, reward: Array) -> bool:
    """Return whether no number needs refusing or scaling, as is nearly always so."""
    clean = True
    for e in range(len(prob)):
        clean &= (prob[e] >= 0) & (abs(reward[e]) < np.inf)
    for c in range(len(first_edge) - 1):
        total = 0.0
        for e in range(np.uint64(first_edge[c]), np.uint64(first_edge[c + 1])):
            total += prob[e]
        clean &= abs(total - 1) <= KEPT
    return clean


def _refuse_or_scale(game: BaseGame, table: Table) -> None:
    """Refuse numbers that are out of range, and scale probabilities to sum to 1."""
    graph = table.graph
    for sound, what, numbers in (
        (table.prob >= 0, "probability", table.prob),
        (np.isfinite(table.reward), "reward", table.reward),
    ):
        if not sound.all():
            edge = int(sound.argmin())
            where = name_choice(game, table, int(graph.first_edge.searchsorted(edge, "right")) - 1)
            raise InputError(
                f"An outcome of {where} has the {what} {numbers[edge]}. Probabilities must be "
                "from 0 to 1 and rewards finite."
            )
    total = table.mean(np.ones(len(table.prob)))
    off = np.abs(total - 1)
    if not off.max() <= REFUSED:
        choice = int((off <= REFUSED).argmin())
        raise InputError(
            f"The probabilities of {name_choice(game, table, choice)} sum to {total[choice]:.12g}, "
            "not 1. Look for a missing or repeated outcome, and compute them in float64."
        )
    table.prob[:] /= graph.per_edge(total)


def check_table(game: BaseGame, table: Table) -> None:
    """Refuse broken rules. Probabilities that nearly sum to 1 are scaled in place."""
    if not _are_clean(table.graph.first_edge, table.prob, table.reward):
        _refuse_or_scale(game, table)
    if not len(table.legal):
        raise InputError("This game never asks for an action. Give it a state that does.")
    if not table.legal.all():
        stuck = ~table.legal.any(axis=1)
        if stuck.any():
            where = game.describe(table.decision_states[:, stuck.argmax()].tolist())
            raise InputError(f"No action is legal at {where}. Allow one, or end the game before.")
        if game.forfeit is None and table.reward.min() < 0:
            raise InputError(
                "This game has illegal actions and negative rewards, so the usual forfeit of 0 "
                "would reward an illegal move. Set `forfeit` on the class to a reward no better "
                "than the worst return."
            )
