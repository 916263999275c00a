"""From whatever a user calls an environment to the problem inside it, as its agent sees it."""

from collections.abc import Mapping
from typing import Any

from ..core.checks import InputError, probability
from ..envs.foreign import Foreign
from ..envs.problems import problem_for
from ..envs.registry import as_game, is_game
from ..envs.single import GameEnv
from ..exact.derived import with_limits
from ..exact.problem import Problem
from ..policies.view import View, refusal
from .discounts import playing_under
from .search.expansions import Options
from .vectors import unwrap
from .views import checked_view, view_from


def _made(env: Any, settings: Mapping[str, Any]) -> tuple[Any, float | None]:
    """A problem or an environment, and the discount that `settings` name."""
    env = as_game(env)
    if isinstance(env, Foreign):
        env, discount = env.make(settings)
        return env, None if discount is None else probability("discount", discount)
    if is_game(env):
        return problem_for(env, settings), None
    if settings:
        raise InputError(
            f"The settings {', '.join(settings)} cannot change an environment that is made already."
            " Give them when you make it, or pass its name."
        )
    return env, None


def made_env(
    env: Any, discount: float | None, settings: Mapping[str, Any]
) -> tuple[Any, float | None]:
    """A problem or an environment, from those or the name or class of one; and the discount."""
    env = as_game(env)
    if isinstance(env, Foreign) and discount is not None and env.takes("discount"):
        raise InputError(
            f"discount={discount} could be {env.name}'s own setting or the discount on rewards. "
            "Make the environment yourself, and pass that."
        )
    env, named = _made(env, settings)
    return env, named if discount is None else probability("discount", discount)


def view_of(
    env: Any, discount: float | None = None, settings: Mapping[str, Any] | None = None
) -> View:
    """`env` is an environment, a vector of them, or the name or class of either or of a game."""
    env, discount = made_env(env, discount, settings or {})
    if isinstance(env, Problem):
        return View.of(with_limits(env, None, discount))
    with playing_under(env, discount) as left:
        return checked_view(env, left)


def baked_problem(env: Any, settings: Mapping[str, Any], options: Options) -> Problem:
    """One that has the wrappers in it, so that our simulators can play it."""
    env, discount = _made(env, settings)
    if isinstance(env, Problem):
        if options.key is None and options.seeds is None:
            return env
        env = GameEnv(env)
    found = unwrap(env, options)
    if found.wrappers:
        raise refusal(", ".join(found.wrappers), "is around a vector, where it cannot be captured")
    return view_from(found, discount).problem


def named_problem(game: Any, settings: Mapping[str, Any]) -> Problem:
    """For a game or an environment as commands and studies name one."""
    return baked_problem(game, settings, Options())
