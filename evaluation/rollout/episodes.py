"""Playing a fixed number of whole episodes, in waves that start together."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, whole
from ...core.progress import show_progress
from .costs import Places
from .players import Move, Player
from .rollout_envs import RolloutEnv

WIDEST = 4096  # episodes side by side
FAINT = 1e-6  # an episode that goes on is cut once its discount has fallen this low
LONGEST = 100_000  # steps


class Step(NamedTuple):
    """Arrays are by place in the arena. Only the `live` ones count."""

    first: int  # the number of the episode in place 0
    step: int
    weight: float  # the discount so far
    live: Array
    places: Places
    move: Move
    rewards: Array
    terminated: Array
    truncated: Array
    is_cut: bool  # whether we stop them here, for the discount


def generator_for(seed: Any) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole("seed", seed, 0, 2**200))


def play(
    arena: RolloutEnv, player: Player, episodes: int, width: int
) -> Generator[Step, None, None]:
    """`width` count in each wave. While a step is yielded, the arena is where that left it."""
    problem = arena.problem
    longest = problem.objective.horizon or max(LONGEST, 10 * len(problem.index))
    for first in range(0, episodes, width):
        live, weight = np.arange(arena.count) < min(width, episodes - first), 1.0
        arena.reset()
        player.begin()
        for step in range(longest):
            places = arena.places()
            move = player.move(arena, places, live, step)
            rewards, terminated, truncated = arena.step(places, move.given, move.own)
            is_cut = (
                weight * problem.objective.discount < FAINT and problem.objective.horizon is None
            )
            if is_cut or step + 1 == problem.objective.horizon:
                truncated = np.ones(arena.count, dtype=bool)
            yield Step(
                first, step, weight, live, places, move, rewards, terminated, truncated, is_cut
            )
            done = terminated | truncated
            live, weight = live & ~done, weight * problem.objective.discount
            if not live.any():
                break
            arena.carry_on(done)
        else:
            raise InputError(
                f"An episode had not ended after {longest:,} steps, so this agent may never finish "
                "one. Add a time limit, or a lower discount."
            )
        show_progress("Playing episodes", min(first + width, episodes), episodes)
