"""Refusing to let wrappers read, from a fast copy, the `info` that only its original gives."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import gymnasium as gym

from ...core.checks import InputError
from ...core.spaces import Env
from ...core.user_code import blame
from ...envs.single import GameEnv
from ...exact.problem import Problem
from ...games.explicit import ExplicitMDP

WAY_FORWARD = (
    "Make the environment anew to shape rewards by those, or name a function that returns it, "
    "with its wrappers, as the game"
)


def missing_keys(problem: Problem) -> frozenset[Hashable]:
    """Return the keys of `info` that the problem's original environment gives, and copies lack."""
    keys = problem.game.info_keys if isinstance(problem.game, ExplicitMDP) else frozenset()
    return keys - {"action_mask", "terminal_observation", "TimeLimit.truncated"}


class _Info(dict[Hashable, Any]):
    """An `info` that refuses any question about the keys that are `missing` from it."""

    missing: frozenset[Hashable] = frozenset()

    def __missing__(self, key: Hashable) -> NoReturn:
        self.__contains__(key)
        raise KeyError(key)

    def __contains__(self, key: Hashable) -> bool:
        is_there = super().__contains__(key)
        if key in self.missing and not is_there:
            raise InputError(
                f"a wrapper reads info[{key!r}], but a study plays a fast copy of the game, "
                f"without its info and attributes. {WAY_FORWARD}"
            )
        return is_there

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class GuardInfo(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper whose `info` raises an error if it is asked for a `missing` key in any way."""

    def __init__(self, env: Env, missing: frozenset[Hashable]) -> None:
        super().__init__(env)
        self._missing = missing

    def _guarded(self, result: tuple[Any, ...]) -> Any:
        info = _Info(result[-1])
        info.missing = self._missing
        return *result[:-1], info

    def reset(self, **arguments: Any) -> Any:
        return self._guarded(self.env.reset(**arguments))

    def step(self, action: Any) -> Any:
        return self._guarded(self.env.step(action))


@contextmanager
def explaining_fast_copies(problem: Problem) -> Iterator[None]:
    """Say why, if an agent fails for want of what only the original environment has."""
    try:
        yield
    except (KeyError, AttributeError) as error:
        lacks_key = isinstance(error, KeyError) and missing_keys(problem) & set(error.args[:1])
        lacks_attribute = isinstance(getattr(error, "obj", None), GameEnv)
        if not (lacks_key or (lacks_attribute and isinstance(problem.game, ExplicitMDP))):
            raise
        raise InputError(
            f"{blame(error) or repr(error)}. An agent is given a fast copy of the game, without "
            f"its info and attributes. {WAY_FORWARD}."
        ) from error
