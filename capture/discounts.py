"""Environments that play their discount out as a chance of stopping, asked about another one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..core.checks import InputError
from ..envs.batch import batch_of
from ..envs.single import GameEnv, playing, problem_of
from ..games.game import StoppingMDP
from .wrappers.stack import VectorStack


@contextmanager
def playing_under(stack: VectorStack, discount: float | None) -> Iterator[float | None]:
    """Have the games stop as `discount` says, so that wrappers are captured over those rules.

    It yields the discount that is still to be applied.
    """
    if discount is None:
        yield None
        return
    bares = (getattr(each, "unwrapped", each) for each in stack.members)
    ours = (each for each in bares if isinstance(each, GameEnv))
    stopping = {id(each): each for each in ours if isinstance(problem_of(each).game, StoppingMDP)}
    with ExitStack() as exits:
        for bare in stopping.values():
            if (problem := problem_of(bare).with_discount(discount)) is not problem_of(bare):
                exits.enter_context(playing(bare, problem))
        yield None if stopping else discount


def check_plays_under(env: object, discount: float | None) -> None:
    """Refuse to score real episodes that stop otherwise. `env` is bare, or a vector of ours."""
    batch = batch_of(env)
    problem = problem_of(env) if isinstance(env, GameEnv) else batch and batch.problem
    game = problem and problem.game
    if isinstance(game, StoppingMDP) and discount not in (None, game.goes_on):
        raise InputError(
            f"discount is {discount}, but with two players that is the chance that play goes on "
            f"after each move, and in this environment's episodes it is {game.goes_on}. Set "
            "`discount` on the game's class, or leave it out here."
        )
