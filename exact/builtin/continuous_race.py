"""The continuous dice race, by finite volumes.

Each player's way from their start to the target is cut into n equal cells. A score is either
still at the start (level 0) or taken to be spread evenly over a cell (levels 1 to n), which makes
the race a finite game whose value differs from the true one by O(1/n²). A policy is asked at two
points of each cell, placed by a low-discrepancy sequence so that its borders do not line up with
the grid. Richardson extrapolation from n/2 and n cells removes the 1/n² term. The error estimate
is how far that moved from the extrapolation one grid coarser, and at least a tenth of the change
from n/2 to n cells. The grid is refined until the estimate is under 1e-4.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, as_probabilities
from ...core.checks import InputError
from ...core.limits import reserve, warn_inexact
from ...core.progress import show_progress
from ...games.base import Policy, State
from ...games.builtin.continuous_race import ContinuousDiceRace
from ...games.builtin.densities import DEFAULT
from ..actions import DiscreteActions
from ..opponents import Opponent, read_opponent
from ..problem import GridProblem, Problem
from ..problems.unlisted import Unlisted
from ..values.optimum import Optimum, tied
from ..values.policy_values import PolicyValues
from .finite_volumes import Moves, backward_row, cell_moves, forward_row

TOLERANCE = 1e-4
MAX_CELLS = 2048
# How a cell's point moves from level to level: by the golden ratio along a row or column, and by
# powers of the plastic number along a diagonal, which is where policies tend to have borders.
JITTER = np.array(
    [[0.7548776662 - 0.6180339887, 0.6180339887], [0.6180339887, 0.569840291 - 0.6180339887]]
)
BEST = np.empty((0, 0, 0))  # in place of a policy: play the best die


class _Grid(NamedTuple):
    """A solved or evaluated grid. Arrays are [my level, their level], from the mover's side."""

    value: float
    mine: Array
    theirs: Array
    q: Array
    their_q: Array


class ContinuousRaceProblem(GridProblem):
    """The continuous dice race against one opponent."""

    game: ContinuousDiceRace
    opponent: Opponent

    def __init__(self, game: ContinuousDiceRace, opponent: str | Policy | None = None) -> None:
        super().__init__(game, DiscreteActions(game.actions), read_opponent(game, opponent))
        guest = self.opponent.name == "standard" and "standard" not in game.actions
        self.their_dice = DEFAULT[:1] if guest else game.dice

    def _from(self, start: State) -> "ContinuousRaceProblem":
        """Return this problem, unsolved, from another start."""
        opponent = self.opponent.name or self.opponent.policy
        return ContinuousRaceProblem(replace(self.game, start=(start[0], start[1])), opponent)

    def against(self, opponent: str | Policy, other_side: bool = False) -> Problem:
        game = self.game
        if other_side:
            first = game.turns == "coin" or not game.first
            game = replace(game, start=game.start[::-1], first=first)
        return ContinuousRaceProblem(game, opponent)

    def _points(
        self, n: int, start: tuple[float, ...], u: Array | float = 0.5, v: Array | float = 0.5
    ) -> Array:
        """Return (2, (n + 1)²) scores: the point at fractions u and v through each cell."""
        level = np.indices((n + 1, n + 1)).reshape(2, -1)
        through = np.maximum(level - 1 + np.stack(np.broadcast_arrays(u, v, level[0])[:2]), 0)
        origin = np.array(start)[:, None]
        return origin + (self.game.target - origin) * through * (level > 0) / n

    def _on_grid(self, policy: Policy, n: int, start: tuple[float, ...], dice: int) -> Array:
        """Return a policy's mean probabilities over two points of each cell."""
        u, v = (0.3 + JITTER @ np.indices((n + 1, n + 1)).reshape(2, -1)) % 1
        total = np.zeros((len(u), dice))
        for points in (self._points(n, start, u, v), self._points(n, start, 1 - u, 1 - v)):
            for first in range(0, len(u), 50_000):
                part = slice(first, first + 50_000)
                total[part] += as_probabilities(policy(points[:, part]), dice) / 2
        return total.reshape(n + 1, n + 1, dice)

    def their_policy(self, state: Array) -> Array:
        """Return the opponent's picks among `their_dice`, in states seen from their side."""
        if len(self.their_dice) == 1:
            return np.zeros(state.shape[1], np.int64)
        return (self.opponent.policy or self.policy(str(self.opponent.name)))(state)

    @cached_property
    def _setups(self) -> dict[int, tuple[Moves, Moves, Array]]:
        return {}

    def _setup(self, n: int) -> tuple[Moves, Moves, Array]:
        """Return my moves, their moves and their policy on n cells."""
        if n not in self._setups:
            game = self.game
            reserve(
                (130 + 85 * max(len(game.dice), len(self.their_dice))) * n * n,
                f"target (now {game.target:g}) or the number of dice",
            )
            theirs = BEST
            if self.opponent.name != "equilibrium":
                dice = len(self.their_dice)
                theirs = self._on_grid(self.their_policy, n, game.start[::-1], dice)
            mine = cell_moves(game.dice, game.target - game.start[0], n)
            their_moves = cell_moves(self.their_dice, game.target - game.start[1], n)
            self._setups[n] = mine, their_moves, theirs
        return self._setups[n]

    @property
    def _again(self) -> float:
        """The chance that the player who has rolled rolls next."""
        return 0.5 if self.game.turns == "coin" else 0.0

    def _backward(self, n: int, policy: Policy | Array) -> _Grid:
        """Solve the race on n cells by backward induction, for `policy` or the BEST."""
        me, them, theirs = self._setup(n)
        mine = (
            self._on_grid(policy, n, self.game.start, len(me.odds)) if callable(policy) else policy
        )
        after_me, after_them, waiting = (
            np.zeros((n + 1, n + 1)),
            np.zeros(n + 1),
            np.zeros((n + 1, n + 1)),
        )
        q, their_q = (np.zeros((n + 1, n + 1, len(side.odds))) for side in (me, them))
        for i in range(n, -1, -1):
            backward_row(
                i,
                *me,
                *them[:2],
                mine,
                theirs,
                self._again,
                after_me,
                after_them,
                q,
                their_q,
                waiting,
            )
            show_progress(f"Solving on {n} cells", n - i, n)
        value = after_them[0] if self.game.first else after_me[0, 0]
        return _Grid(float(value), mine, theirs, q, their_q)

    def _refined(
        self, solve: Callable[[int], _Grid], n: int
    ) -> tuple[dict[int, _Grid], float, float]:
        """Refine from n cells until the error is small. Return the grids, value and error."""
        grids = {size: solve(size) for size in (n // 4, n // 2, n)}
        while True:
            coarse, middle, fine = (grids[size].value for size in (n // 4, n // 2, n))
            value, before = fine + (fine - middle) / 3, middle + (middle - coarse) / 3
            error = max(abs(value - before), abs(fine - middle) / 10, 1e-6)
            if error <= TOLERANCE or 2 * n > MAX_CELLS:
                opening = (4 * grids[n].q[0, 0] - grids[n // 2].q[0, 0]) / 3
                for grid in grids.values():
                    grid.q[0, 0] = opening.clip(0, 1)
                value = min(max(value, 0.0), 1.0)
                if error > TOLERANCE:
                    warn_inexact(value, error)
                return grids, value, error
            n *= 2
            grids[n] = solve(n)

    @cached_property
    def _solved(self) -> tuple[int, _Grid, float]:
        """The number of cells that the optimum needs, its grid, and its error."""
        game = self.game
        # A grid whose cells hide a die's spread would agree with coarser ones and still be wrong.
        spread = min(
            np.ptp(d.quantile(np.array([0.1, 0.9]))) for d in (*game.dice, *self.their_dice)
        )
        needed = 4 * (game.target - min(game.start)) / spread
        if needed > MAX_CELLS:
            raise InputError(
                f"target={game.target:g} is too far for a die whose rolls spread over only "
                f"{spread:.3g}: it needs more than {MAX_CELLS} cells. Lower target or widen the "
                "die."
            )
        grids, value, error = self._refined(
            lambda n: self._backward(n, BEST), 1 << max(7, int(np.ceil(np.log2(needed))))
        )
        return max(grids), grids[max(grids)]._replace(value=value), error

    @property
    def cells(self) -> int:
        return self._solved[0]

    @cached_property
    def states(self) -> Array:
        return self._points(self.cells, self.game.start)

    @cached_property
    def optimum(self) -> Optimum:
        _, grid, error = self._solved
        q = grid.q.reshape(-1, grid.q.shape[2])
        return Optimum(grid.value, error, q.max(axis=1), q, tied(q).argmax(axis=1))

    def q_between(self, state: Array) -> Array:
        """Return Q* at any scores, interpolated between the cells' centres."""
        from scipy.ndimage import map_coordinates

        n, q, origin = self.cells, self._solved[1].q, np.array(self.game.start)[:, None]
        cells = n * (state - origin) / (self.game.target - origin)
        if (cells < -1e-3).any():
            raise InputError(
                f"The scores {self.game.describe(state[:, cells.min(axis=0).argmin()].tolist())}"
                f" lie before start={self.game.start}. Solve with a start that is not past them."
            )
        level = np.where(cells < 0.5, 2 * cells, cells + 0.5)
        return np.stack(
            [
                map_coordinates(each, level, order=1, mode="nearest")
                for each in q.transpose(2, 0, 1)
            ],
            1,
        )

    def nearest_rows(self, states: Array) -> Array:
        n, origin = self.cells, np.array(self.game.start)[:, None]
        mine, theirs = np.ceil(n * (states - origin) / (self.game.target - origin)).astype(int)
        return np.where(
            states.max(axis=0) < self.game.target, mine * (n + 1) + theirs, (n + 1) ** 2
        )

    def state_showing(self, observations: Array) -> Array:
        return self.game.scores(observations)

    def advise(self, observations: Array, step: int = 0) -> tuple[Array, Array]:
        state = self.game.scores(observations)
        q = self.q_between(state) * (state.max(axis=0) < self.game.target)[:, None]
        return q, tied(q).argmax(axis=1)

    def around(self, states: Array) -> Problem:
        if (self.index.find(states) >= 0).all():
            return self
        q = np.stack([self.action_values_at(tuple(state))[1] for state in states.T.tolist()])
        best = Optimum(
            float(q[0].max()), self.optimum.error, q.max(axis=1), q, tied(q).argmax(axis=1)
        )
        return Unlisted(self, states, self.game.legal(states), best)

    def action_values_at(self, state: State, step: int = 0) -> tuple[Array, Array]:
        """Return the actions and Q* of each, solved afresh from `state`."""
        observation = self.game.observe(np.array(state)[:, None])
        return np.arange(self.action_space.n), self._from(state).advise(observation)[0][0]

    def _optimal(self, state: Array) -> Array:
        return tied(self.q_between(state)).argmax(axis=1)

    @cached_property
    def _minimax(self) -> "ContinuousRaceProblem":
        low = min(self.game.start)
        return ContinuousRaceProblem(replace(self.game, start=(low, low)), "equilibrium")

    def _equilibrium(self, state: Array) -> Array:
        return self._minimax._optimal(state)

    def evaluate(self, policy: str | Policy) -> PolicyValues:
        acting = self.policy(policy) if isinstance(policy, str) else policy
        if acting == self._optimal:
            n, grid, error = self._solved
            mine = as_probabilities(self.optimum.actions, self.action_space.n).reshape(grid.q.shape)
            return GridPolicyValues(self, grid._replace(mine=mine), grid.value, error)
        n = self.cells
        grids, value, error = self._refined(lambda size: self._backward(size, acting), n)
        return GridPolicyValues(self, grids[n], value, error)

    def coarse(self) -> "ContinuousRaceProblem":
        rough = self._from(self.game.start)
        rough._solved = 128, rough._backward(128, BEST), np.inf
        return rough

    def evaluate_choices(self, choices: Array) -> PolicyValues:
        """Return a policy's values on this grid alone, without an error estimate."""
        side = self.cells + 1
        grid = self._backward(
            self.cells, as_probabilities(choices, self.action_space.n).reshape(side, side, -1)
        )
        return GridPolicyValues(self, grid, grid.value, np.inf)

    def forward(self, grid: _Grid) -> Array:
        """Return the visits to each cell under the grid's policies."""
        n, (me, them, theirs) = self.cells, self._setup(self.cells)
        if theirs is BEST:
            theirs = 1.0 * (grid.their_q.argmax(axis=2)[..., None] == np.arange(len(them.odds)))
        after_me, visits = np.zeros((n + 1, n + 1)), np.zeros((n + 1, n + 1))
        after_me[0, 0] = not self.game.first
        for i in range(n + 1):
            after_them = np.eye(1, n + 1)[0] * (i == 0 and self.game.first)
            forward_row(
                i, *me[:2], *them[:2], grid.mine, theirs, self._again, after_me, after_them, visits
            )
        return visits.ravel()

    def unplayed(self, grid: _Grid) -> float:
        """Return the chance that the opponent wins before I ever roll."""
        _, them, theirs = self._setup(self.cells)
        mass = np.eye(1, self.cells + 1)[0] * (self._again or not self.game.first)
        lost = 0.0
        for j in range(len(mass)):
            mix = (
                np.eye(len(them.odds))[grid.their_q[j, 0].argmax()]
                if theirs is BEST
                else theirs[j, 0]
            )
            moves = self._again * (mix @ them.odds[:, j])
            rolls = mass[j] / (1 - moves[j])
            mass, lost = mass + rolls * moves, lost + rolls * (mix @ them.wins[:, j])
        return float(lost)


class GridPolicyValues(PolicyValues):
    """A policy's values on the finest grid, with the extrapolated value from the start."""

    def __init__(
        self, problem: ContinuousRaceProblem, grid: _Grid, value: float, error: float
    ) -> None:
        super().__init__(lambda: problem.optimum)
        self._problem = problem
        self._grid, self.value, self.error = grid, value, error
        self.choices, self.q = (x.reshape(-1, x.shape[2]) for x in (grid.mine, grid.q))
        self.values = (self.choices * self.q).sum(axis=1)

    @cached_property
    def visits(self) -> Array:
        return self._problem.forward(self._grid)

    @cached_property
    def length(self) -> float:
        return float(self.visits.sum()) + self._problem.unplayed(self._grid)
