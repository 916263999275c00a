"""A one-player table with its chance nodes multiplied out, for other libraries."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..core.arrays import Array
from .problem import TabularProblem
from .tables.eliminate_chance import NextStops, eliminate_chance


class Arrays(NamedTuple):
    """A finite game in the layout that pymdptoolbox and `from_arrays` use.

    States are the rows of `solve(env).observations`, then one state in which all play ends. The
    value from the start is `start_reward + start @ values`.

    Attributes:
        P: for each action, a sparse (states, states) matrix of transition probabilities.
        R: (states, actions) mean rewards; minus infinity for a masked action.
        discount: the game's discount.
        start: the distribution of the first decision's state.
        start_reward: what is earned before the first decision, as when the opponent moves first.
    """

    P: list[Any]
    R: Array
    discount: float
    start: Array
    start_reward: float


def to_arrays(problem: TabularProblem) -> Arrays:
    """Return the problem's matrices."""
    from scipy import sparse

    table = problem.table
    rows, actions = table.legal.shape
    opening = table.graph.first_choice[table.opening]
    odds, weighted_reward = eliminate_chance(table, np.append(table.choice.T.ravel(), opening))
    merged = sparse.hstack([odds[:, :rows], odds[:, rows:].sum(axis=1)[:, None]], format="csr")
    rest = sparse.csr_array(([1.0], ([0], [rows])), shape=(1, rows + 1))
    earned = weighted_reward.sum(axis=1)
    rewards = np.where(problem.index.legal, earned[:-1].reshape(actions, rows).T, -np.inf)
    return Arrays(
        [
            sparse.csr_matrix(sparse.vstack([merged[a * rows : (a + 1) * rows], rest]))
            for a in range(actions)
        ],
        np.vstack([rewards, np.zeros(actions)]),
        problem.objective.discount,
        merged[[-1]].toarray()[0],
        float(earned[-1]),
    )


class Transitions(Mapping[int, dict[int, list[tuple[float, int, float, bool]]]]):
    """Gymnasium's table `P[state][action] = [(probability, next state, reward, done), ...]`.

    A state is its observation where that is `Discrete` and tells states apart. Otherwise it is its
    row of `solve(env).observations`, and the states that end an episode are numbered after those.
    A reward is the mean of those that come with its next state.
    """

    def __init__(self, problem: TabularProblem) -> None:
        self._table = table = problem.table
        self._rows, self._actions = table.legal.shape
        self._numbers = np.arange(self._rows + len(table.finals))
        self._count = len(self._numbers)
        interface, space = problem.interface, problem.interface.observation_space
        if isinstance(space, spaces.Discrete) and space.start == 0:
            observed = interface.observations(problem.all_states)
            is_own = interface.shows_state or len(np.unique(observed[: self._rows])) == self._rows
            if is_own and 0 <= observed.min() <= observed.max() < space.n:
                self._numbers, self._count = observed, int(space.n)
        self._row = np.full(self._count, -1)
        self._row[self._numbers[: self._rows]] = np.arange(self._rows)

    @cached_property
    def _matrices(self) -> NextStops:
        opening = self._table.graph.first_choice[self._table.opening]
        return eliminate_chance(self._table, np.append(self._table.choice.ravel(), opening))

    def _outcomes(self, choice: int) -> list[tuple[float, int, float, bool]]:
        odds, weighted_reward = (
            dict(zip(m.indices[span].tolist(), m.data[span].tolist(), strict=True))
            for m in self._matrices
            for span in [slice(*m.indptr[choice : choice + 2])]
        )
        return [
            (p, int(self._numbers[stop]), weighted_reward.get(stop, 0.0) / p, stop >= self._rows)
            for stop, p in odds.items()
            if p
        ]

    def start(self) -> Array:
        """Return the distribution of the first state."""
        chances = np.zeros(self._count)
        for p, state, _, _ in self._outcomes(self._rows * self._actions):
            chances[state] += p
        return chances

    def __getitem__(self, state: int) -> dict[int, list[tuple[float, int, float, bool]]]:
        if not 0 <= state < self._count:
            raise KeyError(state)
        row, actions = self._row[state], range(self._actions)
        if row < 0:
            return {a: [(1.0, int(state), 0.0, True)] for a in actions}
        return {a: self._outcomes(row * self._actions + a) for a in actions}

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._count))

    def __len__(self) -> int:
        return self._count
