"""An environment, or a vector of them, taken apart into its wrappers and what they wrap."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from ...core.arrays import Array
from ...core.loaded import loaded
from ...core.spaces import Space
from ...envs.batch import batch_of
from ...envs.single import GameEnv, problem_of
from ...envs.vector import GameVectorEnv
from .roles import CHANGING, Role, is_vector, library_class, role_of, runs, sb3


def inner_field(wrapper: object) -> str:
    """Return the name of the attribute that holds what a wrapper wraps."""
    return "venv" if isinstance(wrapper, sb3("VecEnvWrapper")) else "env"


def inner_of(wrapper: object) -> Any:
    """Return what a wrapper wraps."""
    return getattr(wrapper, inner_field(wrapper))


def single_spaces(env: Any) -> tuple[Space, Space]:
    """Return the observation and action spaces of one environment, or of one in a vector."""
    if isinstance(env, gym.vector.VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def names_of(wrappers: Iterable[object]) -> tuple[str, ...]:
    """Return the names of their classes, for messages."""
    return tuple(type(each).__name__ for each in wrappers)


def normalising(wrapper: Any) -> Callable[[Array], Array]:
    """Return what one of Gymnasium's `NormalizeReward` does, with its statistics of the moment."""
    return lambda rewards: rewards / np.sqrt(wrapper.return_rms.var + wrapper.epsilon)


class _Wrapped:
    """Something with wrappers, from the outermost inwards, and the roles that they have now."""

    def __init__(self, env: Any, wrappers: list[Any]) -> None:
        self.env, self.wrappers = env, wrappers
        self.roles = [role_of(wrapper) for wrapper in wrappers]

    def having(self, *roles: Role) -> list[Any]:
        """Return the wrappers with one of these roles, from the outermost inwards."""
        return [w for w, role in zip(self.wrappers, self.roles, strict=True) if role in roles]


class Stack(_Wrapped):
    """One environment and its wrappers.

    Attributes:
        bare: the environment inside them, or the wrapper that was given to count as that.
    """

    def __init__(self, env: Any, bare: object = None, called: str = "") -> None:
        wrappers, self.bare, self._called = [], env, called
        while isinstance(self.bare, gym.Wrapper) and self.bare is not bare:
            wrappers.append(self.bare)
            self.bare = self.bare.env
        super().__init__(env, wrappers)

    @property
    def layers(self) -> list[Any]:
        """The bare environment, and then the wrappers from the innermost outwards."""
        return [self.bare, *reversed(self.wrappers)]

    @property
    def changing(self) -> tuple[str, ...]:
        """The names of the wrappers that may change observations or actions."""
        return names_of(self.having(*CHANGING))

    @property
    def name(self) -> str:
        """What messages call the environment."""
        wrappers = f" under {', '.join(self.changing)}" * bool(self.changing)
        return (self._called or type(self.bare).__name__) + wrappers

    @property
    def limit(self) -> int | None:
        """The shortest time limit."""
        return min((each._max_episode_steps for each in self.having(Role.LIMITS)), default=None)

    @property
    def has_step(self) -> bool:
        """Whether any layer has a `step` that does something."""
        step = getattr(self.bare, "step", None)
        return bool(self.having(Role.OTHER)) or not (step is None or runs(step, gym.Env.step))

    @cached_property
    def action_masks(self) -> Callable[[], Any] | None:
        """The outermost such method, as sb3-contrib finds it; None for a game with no masks."""
        found = (getattr(each, "action_masks", None) for each in reversed(Stack(self.env).layers))
        method = next(filter(callable, found), None)
        is_unmasked = self._is_games(method) and not problem_of(self.env.unwrapped).game.masked
        return None if is_unmasked else method

    def _is_games(self, masks: Any) -> bool:
        """Return whether a method is the `action_masks` of our `GameEnv` inside the wrappers."""
        inside = getattr(self.env, "unwrapped", None)
        return runs(masks, GameEnv.action_masks) and masks.__self__ is inside

    @property
    def has_own_masks(self) -> bool:
        """Whether there is an `action_masks` method other than that of our `GameEnv`."""
        return not (self.action_masks is None or self._is_games(self.action_masks))

    def normalisers(self) -> list[Callable[[Array], Array]]:
        """Return what each running normaliser now does to rewards, the outermost first."""
        return [normalising(wrapper) for wrapper in self.having(Role.SCALES)]


class Hosting(Enum):
    """Where a vector's environments are, if it steps them by a library's code."""

    IN_PROCESS = auto()  # a single environment counts as this too
    IN_WORKERS = auto()
    NATIVE = auto()  # one of our simulators plays them all
    UNKNOWN = auto()


def _hosting(vector: object) -> Hosting:
    known: dict[type | None, Hosting] = {
        gym.vector.SyncVectorEnv: Hosting.IN_PROCESS,
        sb3("DummyVecEnv"): Hosting.IN_PROCESS,
        gym.vector.AsyncVectorEnv: Hosting.IN_WORKERS,
        sb3("SubprocVecEnv"): Hosting.IN_WORKERS,
        GameVectorEnv: Hosting.NATIVE,
        loaded("exactgym.envs.sb3_vector", "GameVecEnv"): Hosting.NATIVE,
    }
    return known.get(library_class(vector), Hosting.UNKNOWN)


class VectorStack(_Wrapped):
    """A vector of environments and the wrappers around the whole of it.

    A single environment counts as the only member of a vector that has no wrappers.

    Attributes:
        vector: the vector inside the wrappers; None for a single environment.
        hosting: where its environments are.
        members: those of them that are in this process, each with its own wrappers.
        batch: what plays them, if the vector is one of ours.
    """

    def __init__(self, env: Any) -> None:
        wrappers, inner = [], env
        while isinstance(inner, (gym.vector.VectorWrapper, sb3("VecEnvWrapper"))):
            wrappers.append(inner)
            inner = inner_of(inner)
        super().__init__(env, wrappers)
        self.vector: Any = None
        self.hosting, self.members = Hosting.IN_PROCESS, [env]
        if is_vector(env):
            self.vector, self.hosting = inner, _hosting(inner)
            self.members = list(inner.envs) if self.hosting is Hosting.IN_PROCESS else []
        self.batch = batch_of(self.vector)

    @property
    def vectors(self) -> list[Any]:
        """The wrappers from the outermost inwards, and then the vector."""
        return [] if self.vector is None else [*self.wrappers, self.vector]

    @property
    def member_layers(self) -> list[Any]:
        """The `layers` of every member."""
        return [layer for each in self.members for layer in Stack(each).layers]

    @property
    def has_workers(self) -> bool:
        """Whether the environments are out of this process's reach."""
        return not self.members and self.batch is None
