"""Making a game from matrices, with every row checked and every edge copied once."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, allocate
from ...core.checks import InputError, one_of, probability
from ...core.limits import reserve_table
from ...core.threads import in_parts
from . import kernels, layouts
from .game import MatrixMDP
from .layouts import Csr

NOT_BY_EDGE = np.empty(0)
BATCH = 40_000  # entries of one matrix that are copied at a time


def _parts(matrix: Csr) -> tuple[Array, Array, Array]:
    flat = np.ascontiguousarray
    return flat(matrix.indptr), flat(matrix.indices), flat(matrix.data)


def _broken(a: int) -> InputError:
    return InputError(
        f"The sparse matrix of action {a} has indices that lie outside it. Build it again, with "
        "its full shape."
    )


def _unsound(where: str, row: Array, fix: str) -> InputError:
    """Return the error for probabilities that `tidied` refuses."""
    wrong = ~(row >= -kernels.allowances(row)[1])
    if wrong.any():
        return InputError(
            f"An outcome of {where} has the probability {row[wrong.argmax()]}. Probabilities must "
            "be from 0 to 1."
        )
    return InputError(f"The probabilities of {where} sum to {row.sum():.12g}, not 1. {fix}")


def _fault(matrix: Csr, s: int, a: int, reward: float) -> InputError:
    """Return the error for the row of state `s` and action `a`, which `survey` has refused."""
    indptr, indices, data = _parts(matrix)
    if (np.diff(indptr) < 0).any() or ((indices < 0) | (indices >= matrix.shape[0])).any():
        return _broken(a)
    where, row = f"'action {a}' at state {s}", data[indptr[s] : indptr[s + 1]]
    if kernels.tidied(row)[0] >= 0:
        return InputError(
            f"An outcome of {where} has the reward {reward}. A reward must be finite, or minus "
            "infinity where the action is unavailable."
        )
    fix = "Look for a missing or repeated outcome. Only a row of zeros marks an unavailable action."
    if np.allclose(matrix.sum(axis=0), 1):
        fix = "The matrix's columns do, so it may be transposed. Write:\nP = [p.T for p in P]"
    return _unsound(where, row, fix)


def _by_entry(matrix: Csr, rewards: Csr, a: int) -> tuple[Array, Array]:
    """Return the reward of each entry of `matrix`, and for each row its most extreme one.

    That is minus infinity if any outcome pays it, or else the greatest in size, or NaN.
    """
    try:
        entries = matrix.tocoo(copy=False)
    except ValueError:
        raise _broken(a) from None
    by_entry, extreme = np.zeros(entries.nnz), np.zeros(matrix.shape[0])
    if entries.nnz:
        by_entry[:] = np.ravel(rewards[entries.row, entries.col])
    occurs = entries.data > 0
    with np.errstate(invalid="ignore"):
        np.maximum.at(extreme, entries.row[occurs], np.abs(by_entry[occurs]))
    extreme[entries.row[occurs & (by_entry == -np.inf)]] = -np.inf
    return by_entry, extreme


def _check_dead_ends(flags: Array, empty: Array, reward: Array) -> None:
    """Refuse a state that has no actions but a reward, since any reading of it is a guess."""
    doubtful = empty & (flags & kernels.FILLED > 0)
    if not doubtful.any():
        return
    s = int(doubtful.argmax())
    amount = reward[s, (reward[s] != 0).argmax()]
    other = "pay that on the way in" if np.isfinite(amount) else "give it an action"
    raise InputError(
        f"No action is available at state {s}, and it has the reward {amount:g}. If play ends "
        f"there for nothing, name it with terminal=[{s}]; otherwise {other}."
    )


def _opening(start: object, states: int) -> tuple[Array, Array, float]:
    """Return the states that play starts in, their chances, and by how much their sum misses 1."""
    chances = layouts.start_from(start, states)
    where = np.flatnonzero(chances != 0)
    count, total = kernels.tidied(chances[where])
    if count <= 0:
        raise _unsound("the start", chances, "Divide them by their sum.")
    where = where[chances[where] > 0]
    return where, chances[where], abs(total - 1)


def _are_alike(a: MatrixMDP, b: MatrixMDP) -> bool:
    names = "mask", "terminal", "first_edge", "successor", "prob", "paid"
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in names)


def read_matrices(
    P: Any, R: object, discount: float, start: object, terminal: object, layout: str | None
) -> MatrixMDP:
    """Return the game for the arguments of `from_arrays`.

    Where P's shape does not tell its layout, both are read, and neither is guessed.
    """
    read = partial(_read, P, R, discount, start, terminal)
    if layout is not None or not layouts.is_cube(P):
        return read(None if layout is None else one_of("layout", layout, layouts.LAYOUTS))
    try:
        by_state = read("states")
    except InputError:
        return read("actions")
    try:
        by_action = read("actions")
    except InputError as error:
        raise InputError(
            f'If the first axis of P is states, pass layout="states". {error}'
        ) from None
    if not _are_alike(by_action, by_state):
        raise InputError(
            f"P has shape {tuple(P.shape)}, with as many states as actions, and it is a different "
            'MDP by each reading. Pass layout="actions" if it is P[action, state, next state], as '
            'in pymdptoolbox; or layout="states" if it is P[state, action, next state], as in '
            "QuantEcon."
        )
    return by_action


def _read(
    P: object, R: object, discount: float, start: object, terminal: object, layout: str | None
) -> MatrixMDP:
    """Return the game in one layout."""
    matrices = layouts.transitions_from(P, R, layout)
    states, actions = shape = matrices[0].shape[0], len(matrices)
    discount, entries = probability("discount", discount), sum(each.nnz for each in matrices)
    reserve_table(states, entries, "the number of states or actions")
    opening, ends = _opening(start, states), layouts.terminal_from(terminal, states)

    rewards, by_choice = layouts.rewards_from(R, *shape, layout), np.zeros(states * actions + 1)
    reward, by_entry = by_choice[:-1].reshape(shape), [NOT_BY_EDGE] * actions
    if isinstance(rewards, list):
        for a, matrix in enumerate(matrices):
            by_entry[a], reward[:, a] = _by_entry(matrix, rewards[a], a)
    else:
        reward[:] = rewards
    given = _Given(matrices, by_choice, by_entry, isinstance(rewards, list), opening, ends)
    with suppress(InputError, _NotPlain):  # most rows are plain, and need be read only once
        return _tabulated(given, discount, trusts=True)
    return _tabulated(given, discount, trusts=False)


class _Given(NamedTuple):
    """The arguments of `from_arrays` in one form, with the rows not yet checked."""

    matrices: list[Csr]
    by_choice: Array  # the rewards, or each choice's most extreme one; and 0 for the start
    by_entry: list[Array]  # the rewards of each matrix's entries, ...
    is_by_edge: bool  # ... if they were given so
    opening: tuple[Array, Array, float]
    terminal: Array


class _NotPlain(Exception):
    """A row that was taken on trust has an entry that is not positive, or does not sum to 1."""


def _tabulated(given: _Given, discount: float, trusts: bool) -> MatrixMDP:
    """Check and copy the rows. Play ends on entering a state that can only stay, for nothing."""
    matrices, by_choice, by_entry, is_by_edge, (starts, chances, miss), ends = given
    shape = (states := len(ends)), len(matrices)
    reward, rows = by_choice[:-1].reshape(shape), list(enumerate(map(_parts, matrices)))
    first_edge, listed = np.empty(len(by_choice) + 1, np.int64), np.empty(shape, dtype=bool)
    width, flags = first_edge[1:-1].reshape(shape), np.zeros(states, np.uint8)

    def survey(*span: int) -> list[int]:
        return [
            kernels.survey(*row, reward, ends, width, listed, flags, trusts, *span) for row in rows
        ]

    work = reward.size * 2 if trusts else sum(len(row[1][2]) for row in rows)
    faults = (enumerate(part) for part in in_parts(survey, states, work))
    for a, s in sorted(fault for part in faults for fault in part if fault[1] >= 0):
        raise _fault(matrices[a], s, a, reward[s, a])
    first_edge[0], first_edge[-1] = 0, len(starts)
    np.cumsum(first_edge, out=first_edge)

    empty = ~ends & (flags & kernels.AVAILABLE == 0)
    _check_dead_ends(flags, empty, reward)
    ends, idle = ends | empty, flags & kernels.MOVES == 0
    endings = np.flatnonzero(idle | (flags & kernels.MASKED > 0))
    ending, arrival = np.empty(states, np.uint32), np.arange(states, dtype=np.uint32)
    ending[endings] = states + 1 + np.arange(len(endings))
    arrival[idle] = ending[idle]

    edges = int(first_edge[-1])
    successor, prob = allocate((edges, np.uint32), (edges, float))
    table = first_edge, successor, prob, np.zeros(edges) if is_by_edge else by_choice

    def copy(first: int, stop: int) -> list[list[float]]:
        """Copy a few states at a time, so that their part of the table stays in the cache."""
        where, step = (listed, arrival, ending, table), 1 + BATCH * reward.size // edges
        spans = [(begin, min(begin + step, stop)) for begin in range(first, stop, step)]
        return [
            [kernels.copy_rows(a, row, by_entry[a], *where, *span) for a, row in rows]
            for span in spans
        ]

    misses = np.concatenate(in_parts(copy, states, edges))
    if misses.min() < 0:
        raise _broken(int(misses.min(axis=0).argmin()))
    if trusts and misses.max() > kernels.SLACK:
        raise _NotPlain
    successor[-len(starts) :], prob[-len(starts) :] = starts, chances
    if max(miss, misses.max()) > 1e-15:
        in_parts(partial(kernels.normalise, first_edge, prob), len(by_choice), edges)
    if not listed.all():
        reward[~listed] = 0
        listed[ends] = True
    return MatrixMDP(listed, ends, *table, endings, discount, int(empty.sum()))
