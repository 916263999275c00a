"""The table of a game whose outcomes are listed already."""

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, offsets
from ...core.limits import reserve_table
from ...games.explicit import ExplicitMDP
from ..solver.graph import Graph
from .table import CHANCE, DECISION, FINAL, Table


def from_lists(game: ExplicitMDP) -> Table:
    """Return the game's table. A masked action with no listed outcome forfeits."""
    (rows, actions), is_listed = game.mask.shape, game.mask.flatten()
    is_listed[game.choice] = True
    barred = np.flatnonzero(~is_listed)
    reserve_table(rows, len(game.prob) + len(barred), "the number of states or actions")
    kept = slice(None) if game.prob.all() else game.prob != 0
    starts = np.flatnonzero(game.start)

    def column(listed: Array, forfeits: ArrayLike, opening: ArrayLike) -> Array:
        parts = np.broadcast_to(forfeits, barred.shape), np.broadcast_to(opening, starts.shape)
        is_narrow = listed.dtype == np.int32  # numbers of a large table, which have room to spare
        return np.concatenate([listed[kept], *parts], dtype=np.int32 if is_narrow else None)

    choice = column(game.choice, barred, rows * actions)
    order = np.argsort(choice, kind="stable")
    first_edge = offsets(np.bincount(choice, minlength=rows * actions + 1))
    del choice
    label, ends = column(game.successor, barred // actions, starts), column(game.ends, True, False)
    endings, ending = np.unique(label[ends], return_inverse=True)
    label[ends] = rows + 1 + ending
    kind = np.repeat(np.array([DECISION, CHANCE, FINAL], np.int8), [rows, 1, len(endings)])
    graph = Graph(
        offsets(np.array([actions, 1, 0])[kind]),
        first_edge,
        label[order].astype(np.uint32),
    )
    return Table(
        graph,
        np.concatenate([np.arange(rows), [0], endings])[None],
        kind,
        column(game.prob, 1.0, game.start[starts])[order],
        column(game.reward, float(game.forfeit or 0), 0.0)[order],
        game.mask,
        rows,
        None if game.passes is None else column(game.passes, False, not game.first)[order],
        noise=game.noise and game.noise._replace(kinds=column(game.noise.kinds, -1, -1)[order]),
    )
