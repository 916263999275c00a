"""Resetting and stepping someone's environment, and reading what comes back."""

import inspect
import math
import operator
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from ...core.arrays import Array
from ...core.checks import InputError
from ...core.heap import is_tensor
from ...core.spaces import Space, action_sizes, parts, split
from ...envs.single import GameEnv, problem_of, set_simulator, simulator_of
from ..chance.paths import Chance
from ..chance.signals import Refusal
from ..chance.tree import Habits
from ..decks.cards import DeckHabits
from ..generators.own_games import list_draws
from ..state.sandbox import Sandbox
from ..wrappers.masks import KEY, is_taxi, masks_given
from ..wrappers.recorders import silenced, stepped_past, with_running_totals
from ..wrappers.roles import Role, is_monitor, role_of
from ..wrappers.stack import Stack
from .interface import OLD_GYM, action_makers
from .reset_options import reset_arguments

TERMINATED, TRUNCATED = "terminated", "truncated"
_INTEGERS = frozenset({int, np.int64, bool})
_REWARDS = frozenset({float, int, np.float64, np.float32, np.int64})
_DESCRIPTIONS = {EnvSpec, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box}
_DESCRIPTIONS |= {spaces.Tuple, spaces.Dict}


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
    """A sandbox for one whole environment. Recorders and normalisers of rewards are left out.

    With `skips_counting`, listing also leaves out time limits and the other wrappers that only
    count, where no wrapper outside them has a `step` of its own.

    Attributes:
        skipped_limit: the shortest of those time limits, which the search must then apply.
        habits: what listing has shown of the environment's draws.
        decks: what it has shown of its shuffles.
        has_formulas: False once arithmetic on a step counter has failed for some step.
    """

    def __init__(self, stack: Stack, with_masks: bool = True, skips_counting: bool = False) -> None:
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
        outside = Stack(stack.env, readers[0] if readers else None)
        self._skipped = outside.having(Role.COUNTS, Role.LIMITS) * skips_counting
        self.skipped_limit = outside.limit if skips_counting else None
        left_out = [*self._recorders, *stack.having(Role.SCALES), *self._skipped]
        for wrapper in left_out:
            self.forbid(wrapper, "but that wrapper is left out. Keep what you need in your own.")
        self.quiet += [each for each in left_out if not any(each is w for w in self._reporting)]
        self.quiet += [each for each in self.heap.objects if type(each) in _DESCRIPTIONS]
        self.habits, self.decks, self.has_formulas = Habits(), DeckHabits(), True
        self._taxi_masks: dict[int, bytes] = {}  # those that were Taxi's own, by state
        self._mask_width = cache(lambda: sum(action_sizes(self.action_space)))
        self._percepts: dict[Hashable, Percept] = {}
        self._outermost = self.env  # the first layer that is really stepped

    def actions(self) -> list[Callable[[], Any]]:
        """Return the actions by number, each as a function that gives a fresh one."""
        return action_makers(self.action_space)

    def _prepare(self, chance: Chance | None) -> None:
        super()._prepare(chance)
        normalisers = [] if self.normalises else self.stack.having(Role.SCALES)
        left_out = [*self._recorders, *normalisers, *(self._skipped if chance else ())]
        ids = set(map(id, left_out)) - set(map(id, self._reporting))

        def first_kept(layer: Any) -> Any:
            return first_kept(layer.env) if id(layer) in ids else layer

        for wrapper in left_out:
            if id(wrapper) in ids:
                vars(wrapper).update(stepped_past(wrapper, first_kept(wrapper)))
            elif chance is not None:
                vars(wrapper).update(with_running_totals(wrapper))
        self._outermost = first_kept(self.env)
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
        if not self._is_taxi:
            return False
        if type(bare.s) not in _INTEGERS or self._taxi_masks.get(bare.s) != mask.tobytes():
            if not np.array_equal(mask, bare.action_mask(bare.s)):
                return False
            self._taxi_masks[bare.s] = mask.tobytes()
        return True

    def _mask(self, observation: object, info: object) -> bytes | None:
        if self.has_masks and not self._with_masks:
            return None
        try:
            mask = masks_given(self._masks, observation, info, self.action_space)
        except Exception as error:
            raise Crash("reading its action masks failed") from error
        self.has_masks |= mask is not None
        if mask is None or not self._with_masks:
            return None
        fits, is_advice = len(mask) == self._mask_width(), self._is_advice(mask)
        if not (fits or is_advice):
            raise Refusal(
                f"has action masks of {len(mask)} flags, which do not fit {self.action_space}. "
                "Give the outermost wrapper an action_masks() of its own."
            )
        self.masks_bind |= not is_advice
        return mask.tobytes() if fits else None

    def _percept(self, observation: Any, info: object, ending: str | None) -> Percept:
        self.info = info
        if type(info) is dict:
            self.info_keys.update(info)
        kind = type(observation)
        is_plain = kind in _INTEGERS or (
            kind is tuple and _INTEGERS.issuperset(map(type, observation))
        )
        if is_plain and type(info) is dict and (ending or not (self._masks or KEY in info)):
            if (known := self._percepts.get((observation, ending))) is None:
                known = Percept(self._by_part(observation), None, ending)
                self._percepts[observation, ending] = known
            return known
        return Percept(
            self._by_part(observation), None if ending else self._mask(observation, info), ending
        )

    def _by_part(self, observation: object) -> tuple[Hashable, ...]:
        try:
            return tuple(map(_part, self._parts, split(self.observation_space, observation)))
        except (LookupError, TypeError, ValueError) as error:
            raise Crash(f"its observation does not fit {self.observation_space}") from error

    def reset(self, seed: int | None = None) -> Percept:
        """Reset the environment, and return what it shows."""
        arguments = ({} if seed is None else {"seed": seed}) | reset_arguments()
        try:
            given = self._outermost.reset(**arguments)
        except Exception as error:
            if any(_was_miscalled(env, error) for env in (*self.roots, *self._envs)):
                raise Refusal(
                    f"has a reset() that does not take Gymnasium's arguments ({error}). Write "
                    "reset(self, *, seed=None, options=None)."
                ) from None
            raise Crash("reset() failed") from error
        if not (type(given) is tuple and len(given) == 2 and isinstance(given[1], dict)):
            raise Refusal(f"has a reset() that does not return (observation, info). {OLD_GYM}")
        return self._percept(*given, None)

    def step(self, action: object, is_last: bool = False) -> tuple[Percept, Any]:
        """Step the environment, and return what it shows and the reward.

        That is a float, or what `as_reward` gives for one of our placeholders. With `is_last` the
        episode is truncated here.
        """
        try:
            given = self._outermost.step(action)
        except Exception as error:
            raise Crash(f"step({action}) failed") from error
        if not (isinstance(given, (tuple, list)) and len(given) == 5):
            raise Refusal(
                "has a step() that does not return (observation, reward, terminated, truncated, "
                f"info). {OLD_GYM}"
            )
        observation, reward, terminated, truncated, info = given
        self.reward_types.add(kind := type(reward))
        if kind not in _REWARDS or not math.isfinite(reward := float(reward)):
            reward = _unusual_reward(reward, action)
        ending = TERMINATED if terminated else TRUNCATED if truncated or is_last else None
        return self._percept(observation, info, ending), reward


def _unusual_reward(reward: Any, action: object) -> Any:
    """Return a reward that is not a plain finite number as `Driver.step` gives it, or refuse it."""
    try:
        reward = reward.item() if type(reward) is np.ndarray or is_tensor(reward) else reward
        if hasattr(type(reward), "as_reward"):
            return reward.as_reward()
        reward = float(reward)
    except (TypeError, ValueError) as error:
        raise Crash(f"the reward of step({action}) is not a number") from error
    if not math.isfinite(reward):
        raise Refusal(f"gives the reward {reward} for the action {action}. Make it finite.")
    return reward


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
