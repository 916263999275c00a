"""Merging the states of a game that differ in nothing that play can show: its bisimulation.

An environment often keeps what no longer matters, such as the last round's moves. No seat may know
all of that, and then its state would never seem to be common knowledge. States are split by what
they show and pay, and then by the classes that their outcomes lead to, until no class splits.
"""

import numpy as np

from ...core.arrays import Ints, row_hashes
from ...games.seated import SeatedMDP, numbered_together


def _classes(game: SeatedMDP) -> Ints:
    """Return each state's class. Those of deciding states come first."""
    rows, width = game.mask.shape
    told = np.append(game.told, np.full(len(game.paid) - rows, game.told.max() + 1))
    shown = np.column_stack([game.paid + 0.0, game.shown, game.cut])
    classes = numbered_together(told, np.unique(shown, axis=0, return_inverse=True)[1])
    outcomes = np.column_stack([game.choice % width, game.prob.view(np.int64), game.successor])
    while True:
        outcomes[:, 2], sums = classes[game.successor], np.zeros(len(classes), np.uint64)
        sums[:rows] = np.add.reduceat(row_hashes(outcomes.view(np.uint64)), game.first_outcome[:-1])
        finer = numbered_together(classes, np.unique(sums, return_inverse=True)[1])
        if finer.max() == classes.max():
            return classes
        classes = finer


def merged(game: SeatedMDP) -> SeatedMDP:
    """Return the game with one state for each class. Its `source` must know no states."""
    classes, width = _classes(game), game.mask.shape[1]
    kept = np.unique(classes, return_index=True)[1]
    deciding, (state, action) = kept[kept < len(game.mask)], np.divmod(game.choice, width)
    is_kept = kept[classes[state]] == state
    choice, after = (classes[state] * width + action)[is_kept], classes[game.successor[is_kept]]
    outcome = numbered_together(choice, after)
    one = np.unique(outcome, return_index=True)[1]
    return game.with_states(
        kept,
        choice[one],
        np.bincount(outcome, game.prob[is_kept]),
        after[one],
        np.bincount(classes, game.start),
        told=game.told[deciding],
    )
