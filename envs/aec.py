"""The PettingZoo environment, for two agents that take turns."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.checks import InputError
from ..core.spaces import Space
from ..exact.problems.from_rules import BothSeats, GameTable
from ..games.base import VectorGame
from ..games.explicit import ExplicitMDP
from . import render
from .problems import rules_for
from .simulators.table import TableSimulator

try:
    from pettingzoo import AECEnv
except ModuleNotFoundError as error:
    raise InputError(
        "This needs PettingZoo. In the project's folder, run: pip install '.[pettingzoo]'"
    ) from error


class GameAECEnv(AECEnv):  # type: ignore[misc]
    """A game of two as a PettingZoo environment. `make_aec_env` describes it."""

    def __init__(self, game: object, render_mode: str | None = None, **settings: object) -> None:
        super().__init__()
        rules, _ = rules_for(game, settings)
        if rules.players != 2 or not isinstance(rules, VectorGame | ExplicitMDP):
            raise InputError(
                f"{game!r} is not a finite game in which two players take turns. Give one "
                "that is, such as your own with players = 2."
            )
        if "opponent" in settings:
            raise InputError("Both players are agents here, so there is no opponent to set.")
        self.metadata = render.METADATA | {"name": "exactgym_v0", "is_parallelizable": False}
        self.render_mode = render.checked_mode(render_mode)
        self._problem = BothSeats(GameTable(rules))
        self._simulator = TableSimulator(self._problem, 1)
        self.possible_agents = ["player_0", "player_1"]
        self.observation_spaces, self.action_spaces = {}, {}
        for agent in self.possible_agents:  # each gets new spaces, so that they are seeded apart
            self.observation_spaces[agent] = self._problem.interface.observation_space
            self.action_spaces[agent] = self._problem.interface.action_space

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Array:
        self._simulator.require_started()
        game, state = self._problem.game, self._simulator.states()
        return game.observe(state if agent == "player_0" else game.swap(state))[0]

    def _hand_over(self) -> None:
        """Select the agent whose turn it is, and give only that one any legal actions."""
        second = 2 * self._simulator.rows[0] >= len(self._problem.index)
        self.agent_selection = self.possible_agents[int(second)]
        mask = self._simulator.masks()[0].astype(np.int8)
        self.infos = {a: {"action_mask": mask * (a == self.agent_selection)} for a in self.agents}

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        if seed is not None:
            self._simulator.seed([seed])
        self._simulator.reset(options=options)
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._hand_over()

    def step(self, action: int | None) -> None:
        self._simulator.require_started()
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        (reward,), (done,) = self._simulator.step([action])
        self._cumulative_rewards[self.agent_selection] = 0.0
        rest = self._problem.game.total * done - reward
        self.rewards = {"player_0": float(reward), "player_1": float(rest)}
        self.terminations = dict.fromkeys(self.agents, bool(done))
        self._hand_over()
        self._accumulate_rewards()

    def render(self) -> Any:
        return render.frames(self._simulator, self.render_mode)[0]

    def close(self) -> None:
        """Do nothing, since nothing is held open."""
