"""A problem's spaces, and its observations, actions and masks to and from numbers."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from ..core.actions import as_predicted
from ..core.arrays import Array
from ..core.spaces import Numbering, Space, read_batch
from ..games.base import BaseGame
from ..games.captured import CapturedMDP
from ..games.explicit import ExplicitMDP
from .actions import ActionSpace, DiscreteActions
from .states import StateIndex


class HasStates(Protocol):
    """What an interface reads from its problem."""

    game: BaseGame
    action_map: Array | None

    @property
    def action_space(self) -> ActionSpace: ...
    @property
    def index(self) -> StateIndex: ...
    @property
    def final_states(self) -> Array: ...
    def observe(self, states: Array) -> Array: ...
    def legal_in(self, states: Array) -> Array: ...


@dataclass(frozen=True)
class Interface:
    """The interface of a game whose own observations and action numbers are what an agent meets.

    Attributes:
        shows_state: whether an observation always tells which row play is in.
    """

    _problem: HasStates
    shows_state = True

    @property
    def observation_space(self) -> Space:
        """The space that the game states, or else the least one that holds what it shows."""
        problem = self._problem
        bounds = problem.game.space
        if bounds is None:
            finals = problem.game.observe(problem.final_states)
            every = np.concatenate([problem.index.observations, finals])
            low, high = every.min(axis=0), every.max(axis=0)
            if every.ndim == 1:
                return spaces.Discrete(int(high) + 1)
            bounds = low, np.where(high > low, high, low + 1)
        if isinstance(bounds, int):
            return spaces.Discrete(bounds)
        return spaces.Box(*bounds, dtype=np.float32)

    @property
    def action_space(self) -> Space:
        actions = self._problem.action_space
        if isinstance(actions, DiscreteActions):
            return spaces.Discrete(actions.n)
        return spaces.Box(-1, 1, (1,), np.float32)

    @property
    def flattened(self) -> "Interface":
        """This interface with observations that an MLP can take."""
        return self

    def observations(self, states: Array) -> Array:
        """Return what the environment shows in each state, packed as `core.spaces` says."""
        return self._problem.observe(states)

    def read_observations(self, given: object) -> tuple[Array, bool]:
        """Return a user's observation or batch in the game's own form, and whether it was one."""
        array, shape = np.asarray(given), self._problem.index.observations.shape[1:]
        return array.reshape(-1, *shape), array.shape == shape

    def own_observations(self, packed: Array) -> Array:
        """Return the game's own form of observations that the environment has shown."""
        return packed

    def actions(self, numbers: Array, is_single: bool) -> Any:
        """Return what `step` takes for these action numbers: the first action, or a batch."""
        return numbers[0] if is_single else numbers

    def masks(self, states: Array) -> Array:
        """Return the action masks that the environment gives in each state."""
        given = self._given_masks(states) if self._problem.action_map is None else None
        return self._problem.legal_in(states) if given is None else given

    def _given_masks(self, states: Array) -> Array | None:
        return None

    @property
    def masks_bind(self) -> bool:
        """Whether the optimum keeps to the masks. Taxi's are only advice."""
        return True

    @property
    def masked_actions_forfeit(self) -> bool:
        """Whether a masked action ends the episode. In someone's environment it runs `step`."""
        return True


@dataclass(frozen=True)
class ListedInterface(Interface):
    """The interface of a game that lists its outcomes, and may have an environment's own masks."""

    _game: ExplicitMDP

    def _given_masks(self, states: Array) -> Array | None:
        return None if self._game.masks is None else self._game.masks[states[0]]

    @property
    def masks_bind(self) -> bool:
        return self._game.masks_bind

    @property
    def masked_actions_forfeit(self) -> bool:
        return self._game.masks is None


@dataclass(frozen=True)
class CapturedInterface(ListedInterface):
    """The interface of a captured environment, whose game only numbers what the agent meets."""

    _game: CapturedMDP
    _numbering: Numbering
    shows_state = False

    @property
    def observation_space(self) -> Space:
        return copy.deepcopy(self._numbering.observation_space)

    @property
    def action_space(self) -> Space:
        is_renamed = self._problem.action_map is not None
        return super().action_space if is_renamed else copy.deepcopy(self._numbering.action_space)

    @property
    def flattened(self) -> Interface:
        return replace(self, _numbering=self._numbering.flattened)

    def observations(self, states: Array) -> Array:
        return self._numbering.observations[self._problem.observe(states)]

    def read_observations(self, given: object) -> tuple[Array, bool]:
        packed, is_single = read_batch(self._numbering.observation_space, given)
        return self.own_observations(packed), is_single

    def own_observations(self, packed: Array) -> Array:
        return self._numbering.numbers_of(packed)

    def actions(self, numbers: Array, is_single: bool) -> Any:
        numbering = self._numbering
        return as_predicted(numbering.action_space, numbering.actions[numbers], is_single)

    def _given_masks(self, states: Array) -> Array:
        return self._game.action_masks(states)

    @property
    def masked_actions_forfeit(self) -> bool:
        return False


def interface_of(problem: HasStates) -> Interface:
    """Return the interface that suits the problem's game."""
    game = problem.game
    if isinstance(game, CapturedMDP):
        return CapturedInterface(problem, game, game.numbering)
    return ListedInterface(problem, game) if isinstance(game, ExplicitMDP) else Interface(problem)
