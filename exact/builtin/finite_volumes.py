"""A race between scores that are cut into cells: a die's moves, and kernels for one row."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import summing
from ...games.builtin.densities import Density


@summing(numpy=np.dot)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@summing
def _mix(stay: Array, onward: Array, policy: Array, loop: float, sign: float) -> float:
    """Return the mean of stay · loop + onward under `policy`; without one, the best for `sign`."""
    total = 0.0 if len(policy) else -np.inf
    for d in range(len(stay)):
        q = stay[d] * loop + onward[d]
        total = total + policy[d] * q if len(policy) else max(total, sign * q)
    return total if len(policy) else sign * total


@summing(work=lambda _, my_moves, *__: 20 * my_moves[..., 0].size)
def backward_row(
    i: int,
    my_moves: Array,
    my_reach: Array,
    my_wins: Array,
    their_moves: Array,
    their_reach: Array,
    mine: Array,
    theirs: Array,
    again: float,
    after_me: Array,
    after_them: Array,
    q: Array,
    their_q: Array,
    waiting: Array,
) -> None:
    """Write the values at my level i. after_me[j, i] and after_them[j] follow a player's roll.

    `again` is the chance that the same player rolls next. A roll can stay inside its cell, so
    the two players' values there depend on each other and are iterated.
    """
    n = q.shape[1]
    my_onward, their_onward = np.empty(len(my_moves)), np.empty(len(their_moves))
    my_stay, their_stay, none = my_moves[:, i, i].copy(), np.empty(len(their_moves)), np.empty(0)
    for j in range(n - 1, -1, -1):
        for d in range(len(my_moves)):
            ahead = slice(i + 1, min(n, i + my_reach[d]))
            my_onward[d] = my_wins[d, i] + _dot(my_moves[d, i][ahead], after_me[j][ahead])
        for d in range(len(their_moves)):
            ahead = slice(j + 1, min(n, j + their_reach[d]))
            their_onward[d] = _dot(their_moves[d, j][ahead], after_them[ahead])
            their_stay[d] = their_moves[d, j, j]
        me, them = mine[i, j] if len(mine) else none, theirs[j, i] if len(theirs) else none
        v = w = 0.5
        for _ in range(10_000):
            before = v
            v = _mix(my_stay, my_onward, me, again * v + (1 - again) * w, 1.0)
            last, w = w, _mix(their_stay, their_onward, them, again * w + (1 - again) * v, -1.0)
            if abs(v - before) + abs(w - last) < 1e-15:
                break
        after_me[j, i], after_them[j] = again * v + (1 - again) * w, again * w + (1 - again) * v
        waiting[i, j] = w
        for d in range(len(my_moves)):
            q[i, j, d] = my_stay[d] * after_me[j, i] + my_onward[d]
        for d in range(len(their_moves)):
            their_q[j, i, d] = 1 - their_stay[d] * after_them[j] - their_onward[d]


@summing(work=lambda _, my_moves, my_reach, *__: my_moves.shape[1] * my_reach.sum())
def forward_row(
    i: int,
    my_moves: Array,
    my_reach: Array,
    their_moves: Array,
    their_reach: Array,
    mine: Array,
    theirs: Array,
    again: float,
    after_me: Array,
    after_them: Array,
    visits: Array,
) -> None:
    """Write the visits at my level i, from the probability that arrives by either player's roll."""
    n = len(visits)
    for j in range(n):
        a = b = 0.0
        for d in range(len(my_moves)):
            a += mine[i, j, d] * my_moves[d, i, i]
        for d in range(len(their_moves)):
            b += theirs[j, i, d] * their_moves[d, j, j]
        to_me = again * after_me[j, i] + (1 - again) * after_them[j]
        to_them = again * after_them[j] + (1 - again) * after_me[j, i]
        det = (1 - again * a) * (1 - again * b) - (1 - again) ** 2 * a * b
        visits[i, j] = x = ((1 - again * b) * to_me + (1 - again) * b * to_them) / det
        y = ((1 - again * a) * to_them + (1 - again) * a * to_me) / det
        for d in range(len(my_moves)):
            if mine[i, j, d] > 0:
                for k in range(i + 1, min(n, i + my_reach[d])):
                    after_me[j, k] += x * mine[i, j, d] * my_moves[d, i, k]
        for d in range(len(their_moves)):
            if theirs[j, i, d] > 0:
                for k in range(j + 1, min(n, j + their_reach[d])):
                    after_them[k] += y * theirs[j, i, d] * their_moves[d, j, k]


class Moves(NamedTuple):
    """The chance that each die moves a score from one level to another, or wins."""

    odds: Array  # [die, from level, to level]
    reach: Array  # by die: it never climbs this many levels
    wins: Array  # [die, level]


def cell_moves(dice: tuple[Density, ...], distance: float, n: int) -> Moves:
    """Return the dice's moves on `n` cells that span `distance`."""
    from scipy.linalg import toeplitz

    h, odds, reach = distance / n, np.zeros((len(dice), n + 1, n + 1)), []
    for d, die in enumerate(dice):
        # From a cell, the chance of climbing at most k is the mean of the cdf over cell k.
        within = die.cdf(h * (np.arange(n)[:, None] + (np.arange(256) + 0.5) / 256)).mean(axis=1)
        climbs = np.diff(within, prepend=0)
        odds[d, 0, 1:] = np.diff(die.cdf(h * np.arange(n + 1)))
        odds[d, 1:, 1:] = toeplitz(np.eye(1, n)[0] * climbs[0], climbs)
        reach.append(3 + np.flatnonzero(np.append(1.0, climbs))[-1])
    return Moves(odds, np.array(reach), 1 - odds.sum(axis=2))
