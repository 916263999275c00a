"""The MDP that an agent faces: a game with its opponent, if any, fixed."""

from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError, one_of
from ..games.base import BaseGame, Policy
from .actions import ActionSpace
from .described import row_described, split_step
from .opponents import Opponent
from .optimum import Optimum
from .policy_values import PolicyValues
from .states import ObservationIndex, StateIndex


class Problem:
    """Subclasses give `states`, `optimum` and `evaluate_choices`. Nothing is solved until asked.

    A *row* is a decision state. Under a time limit, arrays by row hold one block of the states for
    each step.
    """

    finite = True  # whether `states` lists every state that play can meet

    def __init__(
        self,
        game: BaseGame,
        action_space: ActionSpace,
        opponent: Opponent | None = None,
        *,
        discount: float = 1.0,
        horizon: int | None = None,
        action_map: Array | None = None,
    ) -> None:
        self.game, self.action_space, self.opponent = game, action_space, opponent
        self.discount, self.horizon = discount, horizon
        self.action_map = action_map  # (states, actions): the game's own, if wrappers renamed them
        self.stages = horizon or 1  # blocks of rows

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what can be worked out again."""
        kind = type(self)
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }

    def __deepcopy__(self, _: Any) -> "Problem":
        """It never changes, and Gymnasium copies whatever a spec holds."""
        return self

    @property
    def unlimited(self) -> "Problem":
        """This problem without its time limit, which a simulator leaves to its environment."""
        return self

    @property
    def root(self) -> "Problem":
        """This problem as a simulator plays it: with its rewards, but before any time limit,
        discount, or wrapper of actions or masks changed it. Rows are the same."""
        return self

    @property
    def bare(self) -> "Problem":
        """`root`, before any wrapper changed its rewards."""
        return self

    @property
    def stated_discount(self) -> float:
        """As a user gives it. Where the table plays it out as a chance, `discount` is 1."""
        return self.discount

    @cached_property
    def states(self) -> Array:
        """(coordinates, rows)"""
        raise NotImplementedError

    @cached_property
    def final_states(self) -> Array:
        """The states that an episode's last observation can show."""
        return self.states[:, :0]

    @property
    def start_probs(self) -> Array:
        """By row, the chance of being an episode's first decision."""
        raise NotImplementedError

    @cached_property
    def index(self) -> StateIndex:
        return StateIndex(self.game, self.states)

    @cached_property
    def by_observation(self) -> ObservationIndex:
        return ObservationIndex(self.index.observations, self.game.observe(self.final_states))

    @cached_property
    def raises(self) -> Array | None:
        """By row and action, whether the environment raises an error; None if it never does."""
        own = self.game._raises(self.states) if self.finite else None
        if own is None or self.action_map is None:
            return own
        return np.take_along_axis(own, self.action_map, axis=1)

    def observe(self, states: Array) -> Array:
        """Where states are not finite the index is left alone, since listing them means solving."""
        return self.index.observe(states) if self.finite else self.game.observe(states)

    def legal_in(self, states: Array) -> Array:
        return self.index.legal_in(states) if self.finite else self.game.legal(states)

    @cached_property
    def optimum(self) -> Optimum:
        raise NotImplementedError

    def value(self) -> tuple[float, float]:
        """The optimum from the start and its error bound, by the quickest way."""
        return self.optimum.value, self.optimum.error

    def advise(self, observations: Array, step: int = 0) -> tuple[Array, Array]:
        """The optimal q and actions; all zero once the episode is over."""
        return self.optimum.at(self.by_observation.rows_of(observations), len(self.index), step)

    def nearest_rows(self, states: Array) -> Array:
        """Where states are not finite, the rows that stand for them."""
        return self.index.rows_of(states)

    def state_showing(self, observations: Array) -> Array:
        """The states that give these observations, where no two look alike."""
        states = np.concatenate([self.states, self.final_states], axis=1)
        return states[:, self.by_observation.rows_of(observations)]

    def read_state(self, value: Any) -> tuple[Any, ...]:
        """A state from what a user gives: as the game reads one, or in the words that it prints."""
        if self.game._reads_text or not (isinstance(value, str) and self.finite):
            return self.game.read_state(value)
        try:
            return self.game.read_state(value)
        except (ValueError, TypeError, LookupError):  # a user's `read_state` may expect numbers
            row = row_described(self.index, value)
        words, step = split_step(value)
        if row is None and step is not None:
            state = self.read_state(words)
            if step > 0:
                raise InputError(f"state is {value!r}, but here it is step 0. Leave the step out.")
            return state
        if row is None:
            raise InputError(
                f"state is {value!r}, but play never asks for an action there: it is already over "
                f"or cannot be reached. Give a state such as {self.index.describe(0)!r}."
            )
        return tuple(self.states[:, row].tolist())

    def read_step(self, value: Any) -> tuple[Any, int]:
        """What a user gave, without the step that `describe_row` adds to it; and that step."""
        words, step = split_step(value) if self.horizon and isinstance(value, str) else (value, 0)
        if step and step >= self.stages:
            raise InputError(
                f"state is {value!r}, but the time limit ends play after step {self.stages - 1}."
            )
        return words, step or 0

    def around(self, states: Array) -> "Problem":
        """The problem to ask about `states`: this one, unless its rows lack some that it can value.

        The other has them as its rows, and only `index`, `optimum` and what follows from those.
        """
        return self

    def around_observations(self, observations: Array) -> "Problem":
        """The same, for the states that give these."""
        return self

    def describe_row(self, row: int) -> str:
        step, state = divmod(row, len(self.index))
        return self.index.describe(state) + ("" if self.horizon is None else f" on step {step}")

    def action_values_at(self, state: tuple[Any, ...], step: int = 0) -> tuple[Array, Array]:
        """The actions to weigh in one state, and the optimal q of each."""
        row = self.index.row_of(state)
        legal = np.flatnonzero(self.index.legal[row])
        return legal, self.optimum.q[row + step * len(self.index), legal]

    def evaluate(self, policy: str | Policy) -> PolicyValues:
        acting = self.policy(policy) if isinstance(policy, str) else policy
        return self.evaluate_choices(acting(self.states))

    def evaluate_choices(self, choices: Any) -> PolicyValues:
        """From what a policy gave for `states`."""
        raise NotImplementedError

    def policies(self) -> dict[str, Policy]:
        named: dict[str, Policy] = {"optimal": self._optimal}
        if self.game.players == 2:
            named["equilibrium"] = self._equilibrium
        return {**named, "random": self._random, **self.game.policies()}

    def policy(self, name: str) -> Policy:
        named = self.policies()
        return named[one_of("policy", name, named)]

    def _optimal(self, states: Array) -> Any:
        return self.index.select(self.optimum.actions, states)

    def _random(self, states: Array) -> Any:
        legal = self.legal_in(states)
        return legal / legal.sum(axis=1, keepdims=True)

    def _equilibrium(self, states: Array) -> Array:
        raise NotImplementedError

    def against(self, opponent: str | Policy, other_side: bool = False) -> "Problem":
        """The same game with another opponent; `other_side` swaps the two seats."""
        raise NotImplementedError

    def with_discount(self, discount: float) -> "Problem":
        """The problem to apply that discount to, where the table depends on it."""
        return self

    def check_size(self) -> None:
        """Refuse now, if training would later find the game too big."""

    def coarse(self) -> "Problem":
        """A stand-in that is quick enough to search with. A finite problem is its own."""
        return self


def observation_bounds(problem: Problem) -> int | tuple[Array, Array]:
    """How many observations there are, or their bounds: as the game states, or as they occur."""
    if (stated := problem.game.space) is not None:
        return stated
    seen = np.concatenate([problem.index.observations, problem.game.observe(problem.final_states)])
    if seen.ndim == 1:
        return int(seen.max()) + 1
    low, high = seen.min(axis=0), seen.max(axis=0)
    return low, np.where(high > low, high, low + 1)
