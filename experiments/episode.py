"""One episode played by a person, with the exact cost of each choice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..envs.registry import find_game
from ..envs.render import frames
from ..envs.simulators.base import Simulator
from ..envs.simulators.dispatch import simulator_for
from ..exact.problem import Problem
from .task import Task, make_task


@dataclass(frozen=True)
class Move:
    state: str
    choice: str
    best: str
    cost: float


@dataclass(frozen=True)
class Episode:
    problem: Problem
    moves: list[Move]
    payoff: float
    last_frame: str | None  # None if the player quit

    @property
    def cost(self) -> float:
        return sum(move.cost for move in self.moves)


class Player(Protocol):
    def begin(self, task: Task, problem: Problem, optimum: float) -> None: ...

    def choose(self, problem: Problem, frame: str, legal: list[int]) -> Any:
        """An action, or None to quit. `legal` lists the discrete ones."""

    def hear(self, problem: Problem, move: Move, best_value: float) -> None:
        """`best_value` is that of the best choice, which the move fell short of by its cost."""


def _priced(problem: Problem, simulator: Simulator, action: Any, step: int) -> tuple[Move, float]:
    """The move, and the value of the best one."""
    game, state = problem.game, simulator.states()[:, 0].tolist()
    if problem.grid is None:  # by state, since several may look alike
        row = problem.index.row_of(state) + len(problem.index) * step * (
            problem.objective.stages > 1
        )
        q, best = problem.optimum.q[row], problem.optimum.actions[row]
    else:
        q, best = (each[0] for each in problem.advise(simulator.observe()))
    if problem.box:
        most, value = float(problem.optimum.values[row]), float(problem.box.q(action, row))
        best = problem.policy("optimal")(simulator.states())[0]  # not rounded to float32
    else:
        most, value = float(q[best]), float(q[action])
    names = game.name_action(action), game.name_action(best)
    return Move(game.describe(state), *names, max(most - value, 0)), most


def play_episode(
    game: str, settings: Mapping[str, Any], seed: int | None, player: Player
) -> Episode:
    """`seed` gives the episode that `env.reset(seed=seed)` would."""
    task, problem = make_task(find_game(game), settings)
    player.begin(task, problem, problem.value()[0])
    simulator = simulator_for(problem.unlimited, 1)
    simulator.seed([seed])
    simulator.reset()
    moves: list[Move] = []
    payoff, over = 0.0, False
    while not over:
        action = 0  # any will do, if the opponent won before my first move
        if not simulator.decided()[0]:
            legal = np.flatnonzero(simulator.masks()[0]).tolist()
            action = player.choose(problem, frames(simulator, "ansi")[0], legal)
            if action is None:
                return Episode(problem, moves, payoff, None)
            move, best_value = _priced(problem, simulator, action, len(moves))
            moves.append(move)
            player.hear(problem, move, best_value)
        (reward,), (over,) = simulator.step([action])
        payoff, over = payoff + float(reward), over or len(moves) == problem.objective.horizon
    return Episode(problem, moves, payoff, frames(simulator, "ansi")[0])
