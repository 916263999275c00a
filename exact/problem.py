"""What an agent faces: a game with its opponent, if any, fixed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Lookup
from ..core.checks import InputError, one_of
from ..core.limits import TIE
from ..games.base import Array, Rule, Rules


class Optimum(NamedTuple):
    """The best that can be done, by row."""

    value: float
    error: float
    values: Array
    q: Array  # (rows, actions); for a `Box` action, by `Problem.menu`
    actions: Array


class Noisy(NamedTuple):
    """A random `Box` action: `action(rows, z)` for standard normal z, monotone in z."""

    action: Callable[[Array, Array], Array]


def as_probabilities(choices: Array, actions: int) -> Array:
    return choices if choices.ndim == 2 else 1.0 * (choices[:, None] == np.arange(actions))


def tied(q: Array, legal: Array | bool = True) -> Array:
    """Which actions count as optimal."""
    allowed = np.where(legal, q, -np.inf)
    best = allowed.max(axis=1, keepdims=True)
    return allowed >= best - TIE * np.maximum(1, np.abs(best))


class Play:
    """How one policy fares, by row. Only `value`, `error` and `values` are found at once."""

    value: float
    error: float
    values: Array
    choices: Array  # actions (rows,), probabilities (rows, actions), or median `Box` actions

    def __init__(self, problem: "Problem") -> None:
        self.problem = problem

    @cached_property
    def visits(self) -> Array:
        """Expected visits, discounted; infinite where play stays for ever."""
        raise NotImplementedError

    @cached_property
    def q(self) -> Array:
        """The worth of each action when this policy plays on."""
        raise NotImplementedError

    @cached_property
    def length(self) -> float:
        """Expected steps in an episode."""
        raise NotImplementedError

    @property
    def emphasis(self) -> Array:
        """Weights for a mean over decisions: the visits, or if play never ends, its tail alone."""
        endless = np.isinf(self.visits)
        return 1.0 * endless if endless.any() else self.visits

    @property
    def capped_visits(self) -> Array:
        """For ranking: visits, with a large number standing in for infinitely many."""
        return np.nan_to_num(self.visits, posinf=1e6)

    @cached_property
    def probabilities(self) -> Array:
        return as_probabilities(self.choices, self.problem.optimum.q.shape[1])

    @cached_property
    def costs(self) -> Array:
        """What one visit loses against the best action, if play were perfect afterwards."""
        best = self.problem.optimum
        return (self.probabilities * (best.values[:, None] - best.q)).sum(axis=1)

    @cached_property
    def regrets(self) -> Array:
        return self.visits * self.costs

    @cached_property
    def right(self) -> Array:
        """The chance that the action is optimal."""
        return (self.probabilities * tied(self.problem.optimum.q)).sum(axis=1)


class Problem:
    """Subclasses give `states`, `optimum` and `play`.

    A *row* is a decision state. Under a time limit, arrays by row hold `layers` copies of the
    states, one for each step.
    """

    layers = 1
    finite = True  # whether `states` lists every state that play can meet
    discount = 1.0
    meaning: Array | None = None  # (rows, actions): the game's own action, if wrappers renamed them

    def __init__(self, game: Rules, opponent: str | Rule | None = None) -> None:
        self.game = game
        self.actions = game.actions
        self.opponent: Any = None
        if game.players == 2:
            opponent = game.opponent if opponent is None else opponent
            self.opponent = self.opponent_name(opponent) if isinstance(opponent, str) else opponent

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what can be worked out again."""
        kind = type(self)
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }

    def opponent_name(self, name: str) -> str:
        name = one_of("opponent", name, self.opponent_names())
        return "equilibrium" if name == "optimal" else name

    @cached_property
    def states(self) -> Array:
        """(coordinates, rows)"""
        raise NotImplementedError

    @cached_property
    def final_states(self) -> Array:
        """The states that an episode's last observation can show."""
        return self.states[:, :0]

    @cached_property
    def optimum(self) -> Optimum:
        raise NotImplementedError

    def play(self, policy: Rule) -> Play:
        raise NotImplementedError

    def check_size(self) -> None:
        """Refuse now, if training would later find the game too big."""

    def play_by_row(self, choices: Array) -> Play:
        return self.play(lambda state: choices)

    def equilibrium(self, state: Array) -> Array:
        raise NotImplementedError

    def against(self, opponent: str | Rule, other_side: bool = False) -> "Problem":
        """The same game with another opponent; `other_side` swaps the two seats."""
        raise NotImplementedError

    def limited(self, horizon: int | None, discount: float | None) -> "Problem":
        """This problem under a time limit or another discount."""
        if horizon is None and discount in (None, 1):
            return self
        what = "a discount" if horizon is None else f"TimeLimit({horizon})"
        raise InputError(
            f"{type(self.game).__name__} cannot be solved exactly under {what}. Remove it."
        )

    def remapped(self, meaning: Array) -> "Problem":
        """This problem where action a, in row r, stands for meaning[r, a]."""
        raise NotImplementedError

    def value(self) -> tuple[float, float]:
        """The optimum from the start and its error bound, by the quickest way."""
        return self.optimum.value, self.optimum.error

    @cached_property
    def space(self) -> int | tuple[Array, Array]:
        stated = self.game.space
        if stated is not None:
            return stated
        seen = np.concatenate([self.observations, self.game.observe(self.final_states)])
        if seen.ndim == 1:
            return int(seen.max()) + 1
        low, high = seen.min(axis=0), seen.max(axis=0)
        return low, np.where(high > low, high, low + 1)

    @cached_property
    def observations(self) -> Array:
        seen = np.ascontiguousarray(self.game.observe(self.states))
        seen = seen.astype(np.int64 if seen.ndim == 1 else np.float32, copy=False)
        seen.flags.writeable = False
        return seen

    @cached_property
    def legal(self) -> Array:
        return self.game.legal(self.states)

    def observe(self, state: Array) -> Array:
        return self.observations if state is self.states else self.game.observe(state)

    def legal_in(self, state: Array) -> Array:
        return self.legal if state is self.states else self.game.legal(state)

    @cached_property
    def _by_state(self) -> Lookup:
        return Lookup(self.states.T)

    @cached_property
    def _by_observation(self) -> Lookup:
        return Lookup(np.concatenate([self.observations, self.game.observe(self.final_states)]))

    def row_of(self, state: tuple[Any, ...]) -> int:
        fits = len(state) == len(self.states)
        row = int(self._by_state.find(np.array([state]))[0]) if fits else -1
        if row < 0:
            where = self.game.describe(state) if fits else state
            raise InputError(f"Play never asks for an action at {where}. Choose another state.")
        return row

    def rows_seen(self, observations: Array) -> Array:
        """The row of each observation; past the last row for one that ends an episode."""
        return self._by_observation.require(observations)

    def advice(self, rows: Array, step: int, best: Array | None = None) -> tuple[Array, Array]:
        """Optimal q and actions for rows from `rows_seen`; all zero once the episode is over."""
        count = self.states.shape[1]
        live = (rows < count) & (step < self.layers)
        at = np.where(live, rows + step * count, 0)
        q, actions = self.optimum.q[at], (self.optimum.actions if best is None else best)[at]
        q[~live], actions[~live] = 0, 0
        return q, actions

    def advise(self, observations: Array, step: int = 0) -> tuple[Array, Array]:
        return self.advice(self.rows_seen(observations), step)

    def own_action(self, row: int, action: Any) -> Any:
        """An action of this problem as the game knows it."""
        return action if self.meaning is None else self.meaning[row % len(self.meaning), action]

    def policies(self) -> dict[str, Rule]:
        named = {"optimal": self._optimal}
        if self.game.players == 2:
            named["equilibrium"] = self.equilibrium
        return {**named, "random": self._random, **self.game.policies()}

    def opponent_names(self) -> list[str]:
        return list(self.policies())

    def policy(self, name: str) -> Rule:
        named = self.policies()
        return named[one_of("policy", name, named)]

    def _optimal(self, state: Array) -> Any:
        return self.optimum.actions

    def _random(self, state: Array) -> Any:
        legal = self.legal_in(state)
        return legal / legal.sum(axis=1, keepdims=True)
