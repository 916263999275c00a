"""Games from tables made elsewhere: Gymnasium's `P`, and arrays as pymdptoolbox lays them out."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError, is_list, probability, whole
from .explicit import ExplicitMDP


def _start(start: Any, states: int) -> Array:
    if not is_list(start):
        return np.eye(1, states, whole("start", start, 0, states - 1))[0]
    chances = np.asarray(start, dtype=np.float64)
    if chances.shape != (states,):
        raise InputError(
            f"start has shape {chances.shape}. Give one state's number, or {states} probabilities."
        )
    return chances


def _unmasked(
    states: int, actions: int, start: Any, discount: float, **outcomes: Any
) -> ExplicitMDP:
    return ExplicitMDP(
        labels=range(states),
        action_names=tuple(f"action {a}" for a in range(actions)),
        mask=np.ones((states, actions), dtype=bool),
        start=_start(start, states),
        discount=probability("discount", discount),
        **outcomes,
    )


def _entries(table: Any, s: int, a: int, states: int) -> list[tuple[float, int, float, bool]]:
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
    """By state, whether play can come to ask for an action there."""
    from scipy.sparse import csgraph, csr_array

    states, actions = game.mask.shape
    goes, starts = (game.prob != 0) & ~game.ends, np.flatnonzero(game.start)
    source = np.append(game.choice[goes] // actions, np.full(len(starts), states))
    edges = np.ones(len(source)), (source, np.append(game.successor[goes], starts))
    found = csgraph.breadth_first_order(csr_array(edges, (states + 1,) * 2), states)[0]
    return np.isin(np.arange(states), found)


def _ending_at(game: ExplicitMDP, idle: Array) -> ExplicitMDP:
    """`game` where every action in the `idle` states ends play for nothing."""
    actions = game.mask.shape[1]
    kept, added = ~idle[game.choice // actions], np.flatnonzero(idle.repeat(actions))
    new = {"choice": added, "prob": 1.0, "successor": added // actions, "reward": 0.0, "ends": True}
    order = np.argsort(np.append(game.choice[kept], added), kind="stable")
    columns: dict[str, Any] = {
        name: np.append(getattr(game, name)[kept], np.broadcast_to(value, added.shape))[order]
        for name, value in new.items()
    }
    return replace(game, **columns)


def without_unreached(game: ExplicitMDP) -> ExplicitMDP:
    reached = _reached(game)
    return game if reached.all() else _ending_at(game, ~reached)


def list_transitions(table: Any, states: int, actions: int, start: Any) -> ExplicitMDP:
    """From `table[state][action] = [(probability, next state, reward, done), ...]`.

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
    game = _unmasked(
        states,
        actions,
        start,
        1.0,
        choice=choice.astype(np.int64),
        prob=prob,
        successor=successor.astype(np.int64),
        reward=reward,
        ends=ends != 0,
    )
    total = np.bincount(game.choice, prob + 0 * reward + 2 * (prob < 0), states * actions)
    unsound = ~(np.abs(total - 1) <= 1e-9).reshape(states, actions).all(axis=1)
    if not unsound.any():
        return game
    reached = _reached(game)
    for s in faults:
        if reached[s]:
            raise faults[s]
    return _ending_at(game, unsound & ~reached)


def _matrices(name: str, value: Any) -> list[Any]:
    from scipy import sparse

    try:
        matrices = [sparse.csr_array(each, dtype=np.float64) for each in value]
    except (TypeError, ValueError):
        matrices = []
    shapes = sorted({matrix.shape for matrix in matrices})
    if len(shapes) != 1 or shapes[0] != (shapes[0][0],) * 2 or not shapes[0][0]:
        raise InputError(
            f"{name} holds matrices of shape {shapes or 'unknown'}, but it must hold one square "
            "matrix for each action, all of one size: shape (actions, states, states)."
        )
    return matrices


def _rewards(given: Any, states: int, actions: int, s: Array, a: Array, t: Array) -> Array:
    from scipy import sparse

    given = given.toarray() if sparse.issparse(given) else given
    head: Any = next(iter(given), 0) if is_list(given) else 0
    if sparse.issparse(head) or (is_list(head) and is_list(next(iter(head), 0))):
        matrices = _matrices("R", given)
        shape = (len(matrices), *matrices[0].shape)
        if shape == (actions, states, states):
            return np.asarray(sparse.vstack(matrices, format="csr")[a * states + s, t]).ravel()
    else:
        try:
            dense = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"R is not an array of numbers ({error}).") from None
        shape = dense.shape
        if shape in ((states,), (states, actions)):
            return dense[s] if dense.ndim == 1 else dense[s, a]
    raise InputError(
        f"R has shape {shape}, but with {states} states and {actions} actions it must be "
        f"({states},), ({states}, {actions}) or ({actions}, {states}, {states})."
    )


def list_arrays(transitions: Any, rewards: Any, discount: float, start: Any) -> ExplicitMDP:
    """From one transition matrix for each action. A state that only idles ends the episode."""
    from scipy import sparse

    matrices = _matrices("P", transitions)
    actions, states = len(matrices), matrices[0].shape[0]
    stacked = sparse.vstack(matrices, format="coo")
    stacked.eliminate_zeros()
    (a, s), t = np.divmod(stacked.row.astype(np.int64), states), stacked.col.astype(np.int64)
    reward = _rewards(rewards, states, actions, s, a, t)
    idle = np.bincount(s, weights=(s != t) | (reward != 0), minlength=states) == 0
    return _unmasked(
        states,
        actions,
        start,
        discount,
        choice=s * actions + a,
        prob=stacked.data,
        successor=t,
        reward=reward,
        ends=idle[t],
    )
