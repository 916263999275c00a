"""Games from tables made elsewhere: Gymnasium's `P`, and arrays as pymdptoolbox lays them out."""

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


def list_transitions(table: Any, states: int, actions: int, start: Any) -> ExplicitMDP:
    """From `table[state][action] = [(probability, next state, reward, done), ...]`."""
    rows = []
    for s in range(states):
        for a in range(actions):
            try:
                found = [(s * actions + a, p, t, r, done) for p, t, r, done in table[s][a]]
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"P has no sound entry for state {s}, action {a} ({error!r}). Each must list "
                    "(probability, next state, reward, done)."
                ) from None
            rows += found
    choice, prob, successor, reward, ends = np.array(rows, dtype=np.float64).reshape(-1, 5).T
    outside = ~np.isin(successor, np.arange(states))
    if outside.any():
        i = outside.argmax()
        s, a = divmod(int(choice[i]), actions)
        raise InputError(
            f"In P, state {s}, action {a} leads to state {successor[i]:g}, but states run from 0 "
            f"to {states - 1}."
        )
    return _unmasked(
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
