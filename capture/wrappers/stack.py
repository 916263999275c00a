"""One environment and its wrappers, each known by the code that it really runs."""

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from ...core.arrays import Array

_LIBRARIES = ("gymnasium.", "stable_baselines3.", "sb3_contrib.", "exactgym.")


class Role(Enum):
    PASSES = auto()  # steps and resets as it is told to, and keeps nothing
    COUNTS = auto()  # also keeps counts, which others may read
    RECORDS = auto()  # also writes, draws or checks, so it is left out of a capture
    LIMITS = auto()
    SCALES = auto()  # a running normaliser of rewards, which is seen through since its scale drifts
    REWARD = auto()  # changes rewards, through `reward`
    OBSERVATION = auto()  # changes observations, through `observation`
    ACTION = auto()  # changes actions, through `action`
    OTHER = auto()


_ROLES = {
    "Wrapper": Role.PASSES,
    "OrderEnforcing": Role.COUNTS,
    "RecordEpisodeStatistics": Role.COUNTS,
    "Autoreset": Role.COUNTS,
    "PassiveEnvChecker": Role.RECORDS,
    "RecordVideo": Role.RECORDS,
    "RenderCollection": Role.RECORDS,
    "HumanRendering": Role.RECORDS,
    "Monitor": Role.RECORDS,
    "RegretWrapper": Role.RECORDS,
    "TimeLimit": Role.LIMITS,
    "RewardWrapper": Role.REWARD,
    "NormalizeReward": Role.SCALES,
    "ObservationWrapper": Role.OBSERVATION,
    "ActionWrapper": Role.ACTION,
}
MONITORS = {name for name, role in _ROLES.items() if role in (Role.COUNTS, Role.RECORDS)}


def library_owner(function: Any) -> str | None:
    """The library class, or function, in whose source `function` was written; else None."""
    function = getattr(function, "__func__", function)
    if not getattr(function, "__globals__", {}).get("__name__", "").startswith(_LIBRARIES):
        return None
    return function.__code__.co_qualname.rpartition(".")[0] or function.__name__


def library_stepper(thing: Any, methods: tuple[str, ...] = ("step", "reset")) -> str | None:
    """The library class whose `methods` `thing` runs. None if one of them is someone else's."""
    if vars(thing).keys() & methods:
        return None
    owners = {library_owner(getattr(type(thing), name)) for name in methods}
    # A library class may leave one method to its base class.
    named = [kind.__name__ for kind in type(thing).__mro__ if kind.__name__ in owners]
    return named[0] if len(set(named)) == len(owners) else None


def role_of(wrapper: Any) -> Role:
    role = _ROLES.get(library_stepper(wrapper) or "", Role.OTHER)
    if role is Role.LIMITS and "_max_episode_steps" not in vars(wrapper):
        return Role.OTHER
    return role


class Stack:
    """`wrappers` run from the outermost inwards."""

    def __init__(self, env: Any, bare: Any = None) -> None:
        """`bare` is a wrapper that is to count as the environment itself."""
        self.env, self.wrappers, self.bare = env, [], env
        while isinstance(self.bare, gym.Wrapper) and self.bare is not bare:
            self.wrappers.append(self.bare)
            self.bare = self.bare.env
        self.roles = [role_of(wrapper) for wrapper in self.wrappers]

    def having(self, *roles: Role) -> list[Any]:
        return [w for w, role in zip(self.wrappers, self.roles, strict=True) if role in roles]

    @property
    def layers(self) -> list[Any]:
        """From the bare environment outwards."""
        return [self.bare, *reversed(self.wrappers)]

    @property
    def changing(self) -> tuple[str, ...]:
        """The names of the wrappers that change more than rewards and the time limit."""
        return tuple(
            type(each).__name__ for each in self.having(Role.OBSERVATION, Role.ACTION, Role.OTHER)
        )

    @property
    def name(self) -> str:
        wrappers = f" under {', '.join(self.changing)}" * bool(self.changing)
        return type(self.bare).__name__ + wrappers

    @property
    def limit(self) -> int | None:
        return min((each._max_episode_steps for each in self.having(Role.LIMITS)), default=None)

    @cached_property
    def action_masks(self) -> Callable[[], Any] | None:
        """The outermost layer's, as sb3-contrib finds it. Our games without masks have none."""
        found = (getattr(each, "action_masks", None) for each in reversed(Stack(self.env).layers))
        method = next(filter(callable, found), None)
        is_ours = library_owner(method) == "GameEnv"
        return None if is_ours and not self.env.unwrapped._problem.game.masked else method

    def normalisers(self) -> list[Callable[[Array], Array]]:
        """What each running normaliser now does to a batch of rewards, the outermost first."""
        return [normalising(wrapper) for wrapper in self.having(Role.SCALES)]


def normalising(wrapper: Any) -> Callable[[Array], Array]:
    """What one of Gymnasium's `NormalizeReward` does, with its statistics of the moment."""
    return lambda rewards: rewards / np.sqrt(wrapper.return_rms.var + wrapper.epsilon)
