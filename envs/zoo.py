"""The PettingZoo environments of our own games and of fast copies.

Each holds a `GameEnv` whose one agent makes every seat's moves, so that wrappers around it can be
captured as those around any game of ours are.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from ..core.actions import numbers_taken
from ..core.arrays import Array, Floats
from ..core.checks import InputError
from ..core.spaces import Space, one_by_one
from ..exact.dispatch import make_problem
from ..exact.problem import Problem, TabularProblem
from ..exact.seats.game import SeatedGame
from ..games.base import VectorGame
from ..games.explicit import ExplicitMDP
from . import render
from .problems import rules_for
from .seated import seated_for
from .single import GameEnv, simulator_of

try:
    from pettingzoo import AECEnv, ParallelEnv
except ModuleNotFoundError as error:
    raise InputError(
        "This needs PettingZoo. In the project's folder, run: pip install '.[pettingzoo]'"
    ) from error

Options = dict[str, Any] | None


def _number_of(space: Space, action: Any) -> int:
    try:
        return int(numbers_taken(space, [action])[0])
    except InputError:
        raise InputError(
            f"The action {action!r:.80} is not in {space}. Give one that is."
        ) from None


class GameAECEnv(AECEnv):  # type: ignore[misc]
    """What the AEC environments share. `make_aec_env` describes them."""

    def __init__(
        self,
        problem: TabularProblem,
        spaces: dict[Any, tuple[Space, Space]],
        render_mode: str | None,
    ) -> None:
        super().__init__()
        self.metadata = render.METADATA | {"name": "exactgym_v0", "is_parallelizable": False}
        self._referee = GameEnv(problem, render_mode)
        self.render_mode, self.possible_agents = self._referee.render_mode, list(spaces)
        self.observation_spaces = {agent: seen for agent, (seen, _) in spaces.items()}
        self.action_spaces = {agent: actions for agent, (_, actions) in spaces.items()}

    @property
    def np_random(self) -> np.random.Generator:
        """The generator that seeds its episodes."""
        return self._referee.np_random

    def observation_space(self, agent: Any) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> Space:
        return self.action_spaces[agent]

    def _states(self) -> Array:
        """Return the referee's state, as a batch of one."""
        simulator_of(self._referee).require_started()
        return simulator_of(self._referee).states()

    def _mover(self) -> int:
        raise NotImplementedError

    def _info(self, seat: int, is_over: bool) -> dict[str, Any]:
        raise NotImplementedError

    def _number(self, action: Any) -> Any:
        """Return the referee's action for the mover's."""
        return action

    def _paid(self, reward: float, is_over: bool) -> tuple[Floats, Array]:
        """Return by seat the reward for the step that paid the referee this, and if it is cut."""
        raise NotImplementedError

    def _hand_over(self, reward: float, is_over: bool) -> None:
        """Pay every agent, and select the one whose turn it is."""
        paid, cut = self._paid(reward, is_over)
        self.rewards = dict(zip(self.agents, paid.tolist(), strict=True))
        self.truncations = dict(zip(self.agents, (cut & is_over).tolist(), strict=True))
        self.terminations = dict(zip(self.agents, (~cut & is_over).tolist(), strict=True))
        self.agent_selection = self.agents[self._mover()]
        self.infos = {agent: self._info(seat, is_over) for seat, agent in enumerate(self.agents)}
        self._accumulate_rewards()

    def reset(self, seed: int | None = None, options: Options = None) -> None:
        self._referee.reset(seed=seed, options=options)
        self.agents, self._skip_agent_selection = list(self.possible_agents), None
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._hand_over(0.0, False)

    def step(self, action: Any) -> None:
        simulator_of(self._referee).require_started()
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        _, reward, is_over, _, _ = self._referee.step(self._number(action))
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._hand_over(reward, is_over)

    def render(self) -> Any:
        return self._referee.render()

    def close(self) -> None:
        """Do nothing, since nothing is held open."""


class TurnsAECEnv(GameAECEnv):
    """A game of two whose rules are written from the mover's side."""

    def __init__(self, against_random: Problem, render_mode: str | None) -> None:
        self.against_random, problem = against_random, against_random.both_seats
        assert problem is not None
        own = problem.interface  # each agent gets new spaces, so that they are seeded apart
        spaces = {f"player_{i}": (own.observation_space, own.action_space) for i in range(2)}
        super().__init__(problem, spaces, render_mode)
        self.problem = problem

    def observe(self, agent: str) -> Array:
        game, state = self.problem.game, self._states()
        return game.observe(state if agent == "player_0" else game.swap(state))[0]

    def _mover(self) -> int:
        simulator: Any = simulator_of(self._referee)
        return int(2 * simulator.rows[0] >= len(self.problem.index))

    def _info(self, seat: int, is_over: bool) -> dict[str, Any]:
        mask = self._referee.action_masks().astype(np.int8)
        return {"action_mask": mask * (seat == self._mover())}

    def _paid(self, reward: float, is_over: bool) -> tuple[Floats, Array]:
        return np.array([reward, self.problem.game.total * is_over - reward]), np.zeros(2, bool)


class SeatedAECEnv(GameAECEnv):
    """A listed game of any number of seats."""

    def __init__(self, seated: SeatedGame, render_mode: str | None) -> None:
        own = {seat.name: seat.numbering for seat in seated.game.seats}
        spaces = {name: deepcopy((n.observation_space, n.action_space)) for name, n in own.items()}
        super().__init__(seated.referee, spaces, render_mode)
        self.seated, self.metadata["is_parallelizable"] = seated, seated.game.moves_together

    @property
    def _state(self) -> int:
        return int(self._states()[0, 0])

    def _view_of(self, seat: int) -> int:
        """Return the state that a seat is shown. In a round, that is where it is to act."""
        game, state = self.seated.game, self._state
        while game.moves_together and state < len(game.mask) and game.mover[state] < seat:
            state = game.ahead[state]
        return state

    def observe(self, agent: Any) -> Any:
        game, seat = self.seated.game, self.possible_agents.index(agent)
        numbering = game.seats[seat].numbering
        packed = numbering.observations[game.shown[self._view_of(seat), seat], None]
        shown = one_by_one(numbering.observation_space, packed)[0]
        return np.int64(shown) if type(shown) is int else shown

    def _mover(self) -> int:
        game, state = self.seated.game, self._state
        return int(game.mover[state]) if state < len(game.mask) else 0

    def _info(self, seat: int, is_over: bool) -> dict[str, Any]:
        game, state = self.seated.game, self._view_of(seat)
        flags = np.zeros(game.seats[seat].mask_width, np.int8)
        if game.flags is not None and not is_over and game.mover[state] == seat:
            flags[:] = game.flags[state, : len(flags)]
        return {} if game.flags is None else {"action_mask": flags}

    def _number(self, action: Any) -> int:
        number = _number_of(self.action_space(self.agent_selection), action)
        if not self.seated.game.listed[self._state, number]:
            raise InputError(
                f"The action {action!r:.80} is masked, and this game does not take it."
            )
        return number

    def _paid(self, reward: float, is_over: bool) -> tuple[Floats, Array]:
        return self.seated.game.paid[self._state], self.seated.game.cut[self._state]


class GameParallelEnv(ParallelEnv):  # type: ignore[misc]
    """A game whose seats all move at the same time. `make_parallel_env` describes it."""

    def __init__(self, turns: GameAECEnv) -> None:
        if not turns.metadata["is_parallelizable"]:
            raise InputError(
                "In this game the players do not always move at the same time. Use make_aec_env."
            )
        self.turns, self.metadata, self.render_mode = turns, turns.metadata, turns.render_mode
        self.possible_agents, self.agents = turns.possible_agents, list[Any]()
        self.observation_spaces, self.action_spaces = turns.observation_spaces, turns.action_spaces

    @property
    def np_random(self) -> np.random.Generator:
        """The generator that seeds its episodes."""
        return self.turns.np_random

    def observation_space(self, agent: Any) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> Space:
        return self.action_spaces[agent]

    def _observations(self) -> dict[Any, Any]:
        return {agent: self.turns.observe(agent) for agent in self.possible_agents}

    def reset(self, seed: int | None = None, options: Options = None) -> tuple[Any, Any]:
        self.turns.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observations(), self.turns.infos

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise ResetNeeded("No episode is under way. Call reset() before a step.")
        turns, rewards = self.turns, dict.fromkeys(self.agents, 0.0)
        for agent in self.agents:  # so that a wrong one leaves the round unplayed
            if agent not in actions:
                raise InputError(f"actions has none for {agent!r}. Give one for every agent.")
            _number_of(self.action_space(agent), actions[agent])
        for agent in self.agents:
            turns.step(actions[agent])
            rewards = {each: rewards[each] + turns.rewards[each] for each in rewards}
            if turns.terminations[agent] or turns.truncations[agent]:
                self.agents = []
                break
        return self._observations(), rewards, turns.terminations, turns.truncations, turns.infos

    def render(self) -> Any:
        return self.turns.render()

    def close(self) -> None:
        """Do nothing, since nothing is held open."""


def aec_env_for(game: object, render_mode: str | None, settings: Mapping[str, Any]) -> GameAECEnv:
    """Carry out `make_aec_env`."""
    if (seated := seated_for(game, settings)) is not None:
        return SeatedAECEnv(seated, render_mode)
    rules, _ = rules_for(game, settings)
    if rules.players != 2 or not isinstance(rules, VectorGame | ExplicitMDP):
        raise InputError(
            f"{game!r} is not a finite game of two players. Give one that is, such as your own "
            "with players = 2."
        )
    if "opponent" in settings:
        raise InputError("Both players are agents here, so there is no opponent to set.")
    return TurnsAECEnv(make_problem(rules, "random"), render_mode)
