"""Resetting and stepping someone's environment, and reading what comes back."""

import inspect
import math
import operator
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.spaces import Space, action_sizes, all_actions, parts, split
from ...envs.single import GameEnv, problem_of, set_simulator, simulator_of
from ..chance.branches import Chance
from ..chance.own_games import list_draws
from ..chance.signals import Refusal
from ..state.sandbox import Sandbox
from ..wrappers.masks import is_taxi, masks_given
from ..wrappers.recorders import silenced, stepped_past, with_running_totals
from ..wrappers.roles import Role, is_monitor, role_of
from ..wrappers.stack import Stack
from .reset_options import reset_arguments

MAX_ACTIONS = 100_000
TERMINATED, TRUNCATED = "terminated", "truncated"
_OLD_GYM = (
    "That is how the old `gym` did it. Port it to Gymnasium, or wrap it in shimmy's "
    "GymV21CompatibilityV0."
)


class Percept(NamedTuple):
    """All that a reset or a step shows, besides its reward."""

    observation: tuple[Hashable, ...]  # by part
    mask: bytes | None
    ending: str | None

    def truncated(self) -> "Percept":
        """Return what is shown in its place at the time limit."""
        return self if self.ending else Percept(self.observation, None, TRUNCATED)


FAILED = Percept((), None, "failed")  # where a masked action leads, if `step` raises for it


class Crash(Exception):
    """The error for a call that failed in the environment's own code, which is its cause."""


def _part(space: Any, value: Any) -> Hashable:
    """Return a number, a text, or an array's type and bytes, in the space's type if exact."""
    if type(space) is spaces.Discrete:
        return operator.index(value.item() if type(value) is np.ndarray else value)
    if isinstance(value, str):
        return str(value)
    given = np.asarray(value)
    if given.dtype != space.dtype or given.shape != space.shape:
        if space.shape is None:
            raise TypeError(f"{type(space).__name__} spaces are not covered")
        given = given.astype(np.float64 if given.dtype.hasobject else given.dtype)
        given = given.reshape(space.shape)
        if np.array_equal(cast := given.astype(space.dtype), given):
            given = cast
    return given.dtype.str, (given + 0 if given.dtype.kind == "f" else given).tobytes()  # no -0.0


def hashable_parts(space: Space, observation: object) -> tuple[Hashable, ...]:
    """Return one observation as a `Percept` holds it."""
    return tuple(map(_part, (part for _, part in parts(space)), split(space, observation)))


def read_part(space: Any, part: Any) -> Any:
    """Return the value of one hashable part of an observation."""
    return np.frombuffer(part[1], part[0]).reshape(space.shape) if type(part) is tuple else part


def check_interface(stack: Stack) -> None:
    """Refuse at once what is no Gymnasium environment, or has actions that cannot be listed."""
    env, name = stack.env, type(stack.bare).__name__
    both = [getattr(env, each, None) for each in ("observation_space", "action_space")]
    if any(type(space).__module__.startswith("gym.") for space in both):
        raise InputError(f"{name} has the spaces of `gym`, not of `gymnasium`. {_OLD_GYM}")
    if not (all(isinstance(space, spaces.Space) for space in both) and hasattr(env, "__dict__")):
        inside = next((n for n in ("env", "_env", "unwrapped") if hasattr(env, n)), None)
        hint = f" If it wraps one, pass that, perhaps its `{inside}`." if inside else ""
        raise InputError(
            f"{env!r:.80} is not a Gymnasium environment: it lacks Gymnasium's observation_space or"
            f" action_space. Give an environment, a vector of them, an id or a game's name.{hint}"
        )
    space = env.action_space
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind = "continuous, " * isinstance(space, spaces.Box)
        raise InputError(
            f"{stack.name} cannot be solved: its actions are {kind}{space}, and only Discrete and "
            "MultiDiscrete ones can be listed. Offer a finite choice, as DiscretizeAction does."
        )
    if math.prod(action_sizes(space)) > MAX_ACTIONS:
        raise InputError(
            f"{stack.name} has {math.prod(action_sizes(space)):,} actions, over the limit of "
            f"{MAX_ACTIONS:,}. Offer fewer."
        )


def _was_miscalled(env: object, error: Exception) -> bool:
    """Return whether `error` can have come from calling a `reset` that is not Gymnasium's."""
    reset = getattr(env, "reset", None)
    if not (isinstance(error, TypeError) and callable(reset)):
        return False
    running = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    if getattr(reset, "__code__", None) in running:
        return False
    try:
        inspect.signature(reset).bind()
        inspect.signature(reset).bind(seed=None, options=None)
    except TypeError:
        return True
    return False


class Driver(Sandbox):
    """A sandbox for one whole environment. Recorders and normalisers of rewards are left out."""

    def __init__(self, stack: Stack, with_masks: bool = True) -> None:
        super().__init__(stack.layers)
        self.stack, self.env, self._with_masks = stack, stack.env, with_masks
        self.normalises = False  # whether normalisers of rewards run after all
        self.reward_types: set[type] = set()  # those that `step` has given
        self.info_keys: set[str] = set()  # those that `reset` and `step` have given
        self.has_masks = stack.action_masks is not None  # or once a step has shown some
        self.masks_bind = False  # until masks are seen that are more than advice
        self.observation_space = self.env.observation_space
        self.action_space = self.env.action_space
        self._parts = [space for _, space in parts(self.observation_space)]
        self._masks, self._is_taxi = stack.action_masks, is_taxi(stack.bare)
        self._envs = [each for each in self.heap.objects if issubclass(type(each), gym.Env)]
        wrappers = (each for each in self._envs if isinstance(each, gym.Wrapper))
        self._recorders = [each for each in wrappers if role_of(each) is Role.RECORDS]
        # Wrappers with a `step` of their own are given the `info` of the monitors inside them.
        readers = stack.having(Role.OTHER)
        inside = Stack(readers[0], stack.bare).wrappers if readers else []
        self._reporting = [each for each in inside if is_monitor(each)]
        for wrapper in (*self._recorders, *stack.having(Role.SCALES)):
            self.forbid(wrapper, "but that wrapper is left out. Keep what you need in your own.")

    def actions(self) -> list[Callable[[], Any]]:
        """Return the actions by number, each as a function that gives a fresh one."""
        listed = all_actions(self.action_space)
        return [each.copy if each.ndim else each.item for each in listed]

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        normalisers = [] if self.normalises else self.stack.having(Role.SCALES)
        for wrapper in (*self._recorders, *normalisers):
            if not any(wrapper is each for each in self._reporting):
                vars(wrapper).update(stepped_past(wrapper))
            elif chance is not None:
                vars(wrapper).update(with_running_totals(wrapper))
        for env in self._envs:
            if isinstance(env, GameEnv) and chance is not None:
                list_draws(env, chance)
            elif isinstance(env, GameEnv):  # a new simulator has no starts that only serve training
                set_simulator(env, simulator_of(env).fresh())
            vars(env).update(silenced(env))

    def _is_advice(self, mask: Array) -> bool:
        """Return whether these masks are Taxi's own, or those of a fast copy of it."""
        if self._masks is not None:
            is_games = not self.stack.has_own_masks
            return is_games and not problem_of(self.env.unwrapped).interface.masks_bind
        bare = self.stack.bare
        return self._is_taxi and np.array_equal(mask, bare.action_mask(bare.s))

    def _mask(self, observation: object, info: object) -> bytes | None:
        if self.has_masks and not self._with_masks:
            return None
        try:
            mask = masks_given(self._masks, observation, info)
        except Exception as error:
            raise Crash("reading its action masks failed") from error
        self.has_masks |= mask is not None
        if mask is None or not self._with_masks:
            return None
        fits, is_advice = len(mask) == sum(action_sizes(self.action_space)), self._is_advice(mask)
        if not (fits or is_advice):
            raise Refusal(
                f"has action masks of {len(mask)} flags, which do not fit {self.action_space}. "
                "Give the outermost wrapper an action_masks() of its own."
            )
        self.masks_bind |= not is_advice
        return mask.tobytes() if fits else None

    def _percept(self, observation: object, info: object, ending: str | None) -> Percept:
        try:
            by_part = tuple(map(_part, self._parts, split(self.observation_space, observation)))
        except (LookupError, TypeError, ValueError) as error:
            raise Crash(f"its observation does not fit {self.observation_space}") from error
        if type(info) is dict:
            self.info_keys.update(info)
        return Percept(by_part, None if ending else self._mask(observation, info), ending)

    def reset(self, seed: int | None = None) -> Percept:
        """Reset the environment, and return what it shows."""
        arguments = ({} if seed is None else {"seed": seed}) | reset_arguments()
        try:
            given = self.env.reset(**arguments)
        except Exception as error:
            if any(_was_miscalled(env, error) for env in (*self.roots, *self._envs)):
                raise Refusal(
                    f"has a reset() that does not take Gymnasium's arguments ({error}). Write "
                    "reset(self, *, seed=None, options=None)."
                ) from None
            raise Crash("reset() failed") from error
        if not (type(given) is tuple and len(given) == 2 and isinstance(given[1], dict)):
            raise Refusal(f"has a reset() that does not return (observation, info). {_OLD_GYM}")
        return self._percept(*given, None)

    def step(self, action: object) -> tuple[Percept, float]:
        """Step the environment, and return what it shows and the reward."""
        try:
            given = self.env.step(action)
        except Exception as error:
            raise Crash(f"step({action}) failed") from error
        if not (isinstance(given, tuple | list) and len(given) == 5):
            raise Refusal(
                "has a step() that does not return (observation, reward, terminated, truncated, "
                f"info). {_OLD_GYM}"
            )
        observation, reward, terminated, truncated, info = given
        self.reward_types.add(type(reward))
        try:
            reward = float(reward.item() if type(reward) is np.ndarray else reward)
        except (TypeError, ValueError) as error:
            raise Crash(f"the reward of step({action}) is not a number") from error
        if not math.isfinite(reward):
            raise Refusal(f"gives the reward {reward} for the action {action}. Make it finite.")
        ending = TERMINATED if terminated else TRUNCATED if truncated else None
        return self._percept(observation, info, ending), reward


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn what stops a capture of the environment `name` into the error that its user sees."""
    try:
        yield
    except Refusal as refusal:
        raise InputError(f"{name} {refusal}") from None
    except Crash as crash:
        cause = crash.__cause__
        raise InputError(
            f"{name} cannot be solved, since {crash} ({type(cause).__name__}: {cause}). Every "
            "action is tried in every state, unless its masks rule it out; mend that call."
        ) from cause
