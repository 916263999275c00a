"""Games from Gymnasium's transition tables, `P`."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from .explicit import ExplicitMDP
from .matrices.kernels import SLACK, tidied
from .matrices.layouts import start_from


def _tidy(row: Array) -> Array:
    """Return probabilities without their rounding errors, or unchanged if more is wrong."""
    if (row >= 0).all() and abs(row.sum() - 1) <= SLACK:
        return row
    count, total = tidied(row)
    return np.maximum(row, 0) / total if count > 0 else row


def _unsound(choice: Array, prob: Array, reward: Array, choices: int) -> Array:
    """Return for each choice whether its probabilities or its rewards are at fault."""
    total = np.bincount(choice, prob + 0 * reward + 2 * (prob < 0), choices)
    return ~(np.abs(total - 1) <= SLACK)


def _entries(table: Any, s: int, a: int, states: int) -> list[tuple[float, int, float, bool]]:
    """Return the checked outcomes of action `a` in state `s`."""
    try:
        found = [(float(p), t, float(r), bool(*done)) for p, t, r, *done in table[s][a]]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"P has no sound entry for state {s}, action {a} ({error!r}). Each must list "
            "(probability, next state, reward, done)."
        ) from None
    for _, t, _, _ in found:
        if not (isinstance(t, Real) and 0 <= float(t) < states and t == int(float(t))):
            raise InputError(
                f"In P, state {s}, action {a} leads to state {t}, but states run from 0 to "
                f"{states - 1}."
            )
    return found


def _reached(game: ExplicitMDP) -> Array:
    """Return for each state whether play can come to ask for an action there."""
    from scipy.sparse import csgraph, csr_array

    states, actions = game.mask.shape
    goes, starts = (game.prob != 0) & ~game.ends, np.flatnonzero(game.start)
    source = np.append(game.choice[goes] // actions, np.full(len(starts), states))
    edges = np.ones(len(source)), (source, np.append(game.successor[goes], starts))
    found = csgraph.breadth_first_order(csr_array(edges, (states + 1,) * 2), states)[0]
    return np.isin(np.arange(states), found)


def _ending_at(game: ExplicitMDP, idle: Array) -> ExplicitMDP:
    """Return `game` where every action in the `idle` states ends play for nothing."""
    actions = game.mask.shape[1]
    kept, added = ~idle[game.choice // actions], np.flatnonzero(idle.repeat(actions))
    new = {"choice": added, "prob": 1.0, "successor": added // actions, "reward": 0.0, "ends": True}
    order = np.argsort(np.append(game.choice[kept], added), kind="stable")
    columns: dict[str, Any] = {
        name: np.append(getattr(game, name)[kept], np.broadcast_to(value, added.shape))[order]
        for name, value in new.items()
    }
    return replace(game, **columns)


def list_transitions(table: Any, states: int, actions: int, start: object) -> ExplicitMDP:
    """Return the MDP with `table[state][action] = [(probability, next state, reward, done), ...]`.

    `done` may be left out. A row that is missing or unsound is no fault if play never uses it.
    """
    rows = []
    faults: dict[int, InputError] = {}
    for s in range(states):
        for a in range(actions):
            try:
                rows += [(s * actions + a, *entry) for entry in _entries(table, s, a, states)]
            except InputError as fault:
                faults.setdefault(s, fault)
    choice, prob, successor, reward, ends = np.array(rows, dtype=np.float64).reshape(-1, 5).T
    choice, prob = choice.astype(np.int64), prob.copy()
    for doubtful in np.flatnonzero(_unsound(choice, prob, reward, states * actions)):
        span = slice(*choice.searchsorted([doubtful, doubtful + 1]))
        prob[span] = _tidy(prob[span])
    game = ExplicitMDP(
        labels=range(states),
        action_names=tuple(f"action {a}" for a in range(actions)),
        mask=np.ones((states, actions), dtype=bool),
        start=_tidy(start_from(start, states)),
        choice=choice,
        prob=prob,
        successor=successor.astype(np.int64),
        reward=reward,
        ends=ends != 0,
    )
    unsound = _unsound(choice, prob, reward, states * actions).reshape(states, actions).any(axis=1)
    if not unsound.any():
        return game
    reached = _reached(game)
    for s in faults:
        if reached[s]:
            raise faults[s]
    return _ending_at(game, unsound & ~reached)
