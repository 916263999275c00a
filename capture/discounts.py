"""Environments that play their discount out as a chance of stopping, asked about another one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..core.checks import InputError
from ..core.randomness import replaced
from ..envs.simulators.dispatch import simulator_for
from ..envs.single import GameEnv
from ..games.game import StoppingMDP
from .wrappers.vector_mappings import parts_of


@contextmanager
def playing_under(env: Any, discount: float | None) -> Iterator[float | None]:
    """Have `env` stop as `discount` says, so that its wrappers are captured over those rules.

    Gives the discount that is still to be applied.
    """
    if discount is None:
        yield None
        return
    bares = {id(bare): bare for bare in (getattr(e, "unwrapped", e) for e in parts_of(env)[1])}
    stopping = [
        bare
        for bare in bares.values()
        if isinstance(bare, GameEnv) and isinstance(bare._problem.game, StoppingMDP)
    ]
    with ExitStack() as stack:
        for bare in stopping:
            problem = bare._problem.with_discount(discount)
            if problem is not bare._problem:
                stack.enter_context(replaced(bare, "_problem", problem))
                stack.enter_context(replaced(bare, "_simulator", simulator_for(problem, 1)))
        yield None if stopping else discount


def check_plays_under(env: Any, discount: float | None) -> None:
    """Refuse to score real episodes that stop otherwise. `env` is bare, or a vector of ours."""
    if discount is None:
        return
    if "_batch" in vars(env):
        game = env._batch.problem.game
    else:
        game = env._problem.game if isinstance(env, GameEnv) else None
    if isinstance(game, StoppingMDP) and discount != game.goes_on:
        raise InputError(
            f"discount is {discount}, but with two players that is the chance that play goes on "
            f"after each move, and in this environment's episodes it is {game.goes_on}. Set "
            "`discount` on the game's class, or leave it out here."
        )
