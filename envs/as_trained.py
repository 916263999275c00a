"""A problem under copies of the wrappers that an SB3 model was trained in.

Only those that change what it sees, does or may do are copied. Rewards, time limits and starts
are the problem's own, and the training environment is never stepped, since training may go on.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from ..core.checks import InputError
from ..core.entropy import seeded_globally
from ..core.taps import tapping
from ..core.user_code import takes
from ..exact.problem import Problem
from ..policies.view import View
from .api import environment_for
from .sb3_vector import GameVecEnv
from .single import GameEnv
from .unwrap.resolve import view_of
from .unwrap.stack import MONITORS, Role, Stack, library_stepper, role_of
from .unwrap.vector_wrappers import MONITORS as VECTOR_MONITORS
from .unwrap.vector_wrappers import vector_stepper
from .unwrap.vectors import parts_of, wrapper_names

WATCHED_STEPS = 200


def _around(env: gym.Env[Any, Any], wrappers: Sequence[Any]) -> gym.Env[Any, Any]:
    """`wrappers` run from the innermost outwards."""
    for wrapper in wrappers:
        inside = Stack(wrapper.env)
        stand_ins = {id(layer): env for layer in inside.wrappers} | {id(inside.bare): env.unwrapped}
        env = copy.deepcopy(wrapper, stand_ins | {id(wrapper.env): env})
    return env


def _changes(wrapper: Any, inner: gym.Env[Any, Any]) -> tuple[bool, bool]:
    """Whether a wrapper with a `step` of its own is seen to change observations, and actions."""
    shows = wrapper.observation_space != wrapper.env.observation_space
    acts = wrapper.action_space != wrapper.env.action_space
    if shows or acts:
        return shows, acts
    env, seen, done = _around(inner, [wrapper]), list[Any](), list[Any]()

    def after_step(result: Any, action: Any) -> None:
        seen.append(copy.deepcopy(result[0]))
        done.append(action)

    def after_reset(result: Any, *_: Any) -> None:
        seen.append(copy.deepcopy(result[0]))

    env.action_space.seed(0)
    with seeded_globally(0), tapping([(inner, "step", after_step), (inner, "reset", after_reset)]):
        is_over = True
        for step in range(WATCHED_STEPS):
            action, done[:] = env.action_space.sample(), []
            result: Any = env.reset(seed=step) if is_over else env.step(action)
            shows |= not data_equivalence(result[0], seen[-1], exact=True)
            acts |= not is_over and not (len(done) == 1 and bool((done[0] == action).all()))
            is_over = any(result[2:4])
    return shows, acts


class _Relay(gym.Wrapper[Any, Any, Any, Any]):
    """Hands on the agent's own action, whatever the wrappers above it have made of that."""

    given: Any

    def step(self, action: Any) -> Any:
        return self.env.step(self.given)


class _Relayed(gym.Wrapper[Any, Any, Any, Any]):
    """`wrappers` in their own order, around an `env` that renames the agent's actions itself."""

    def __init__(self, env: gym.Env[Any, Any], wrappers: Sequence[Any]) -> None:
        self._relay = _Relay(env)
        self._relay.action_space = env.unwrapped.action_space
        super().__init__(_around(self._relay, wrappers))

    def step(self, action: Any) -> Any:
        self._relay.given = action
        return self.env.step(action)


@dataclass(frozen=True)
class Training:
    """Each list runs from the innermost wrapper outwards."""

    problem: Problem
    singles: list[Any]  # around each environment
    vectors: list[Any]  # around their vector
    left_out: list[str]  # the names of those that may matter, and are not copied

    @property
    def remembers(self) -> bool:
        """Whether what the model sees may depend on the past."""
        stacks = "VecFrameStack" in map(vector_stepper, self.vectors)
        return stacks or Role.OTHER in map(role_of, self.singles)

    @property
    def note(self) -> str:
        if not self.left_out:
            return ""
        return f"It was trained under {', '.join(self.left_out)}, and is scored without that."

    @property
    def acting(self) -> list[Any]:
        return [each for each in self.singles if role_of(each) is Role.ACTS]

    def view(self) -> View | None:
        """None if the wrappers make another problem of it, as one that draws noise does."""
        with suppress(InputError):
            view = view_of(self.env(1))
            return view if view.problem.root is self.problem.root else None
        return None

    def without_actions(self) -> "Training":
        kept = [each for each in self.singles if each not in self.acting]
        names = [type(each).__name__ for each in self.acting]
        return Training(self.problem, kept, self.vectors, self.left_out + names)

    def _member(self) -> gym.Env[Any, Any]:
        return _around(environment_for(self.problem), self.singles)

    def played(self, count: int) -> tuple[VecEnv, int]:
        """With the action wrappers innermost, and how many wrappers lie around those."""
        acting = self.acting
        showing = [each for each in self.singles if each not in acting]
        inside = self.singles[: self.singles.index(acting[-1])] if acting else []
        if all(map(library_stepper, inside)):  # no library's wrapper of observations reads actions
            return replace(self, singles=acting + showing).env(count), len(showing)
        core = replace(self, singles=acting)._member
        members = DummyVecEnv([lambda: _Relayed(core(), self.singles)] * count)
        return self._wrapped(members), len(self.singles) + 2

    def env(self, count: int) -> VecEnv:
        if self.singles:
            return self._wrapped(DummyVecEnv([self._member] * count))
        return self._wrapped(GameVecEnv(self.problem, count))

    def _wrapped(self, env: VecEnv) -> VecEnv:
        for wrapper in self.vectors:
            if vector_stepper(wrapper) == "VecFrameStack":
                stacked = wrapper.stacked_obs
                is_first = getattr(stacked, "channels_first", None)  # a dict's parts have their own
                order = None if is_first is None else "first" if is_first else "last"
                env = VecFrameStack(env, stacked.n_stack, order)
            else:
                scaled = copy.deepcopy(wrapper)  # which leaves its environments behind
                scaled.set_venv(env)
                env = scaled
        return env


def _single_wrappers(member: Any, problem: Problem, masked: bool) -> tuple[list[Any], list[str]]:
    """Those to copy, and the names of those that change actions in a way of their own."""
    stack, kept, left_out = Stack(member), list[Any](), []
    is_ours = isinstance(stack.bare, GameEnv)
    if not is_ours or stack.bare._problem.game._interface is not problem.game._interface:
        return [], []  # it made the game anew, so these wrappers are in the problem already
    inner = partial(environment_for, problem)
    for wrapper in reversed(stack.wrappers):
        matters, acts = role_of(wrapper) in (Role.SHOWS, Role.ACTS), False
        if role_of(wrapper) is Role.OTHER:
            matters, acts = _changes(wrapper, _around(inner(), kept))
        if matters or (masked and hasattr(wrapper, "action_masks")):
            kept.append(wrapper)
        elif acts:
            left_out.append(type(wrapper).__name__)
    return kept, left_out


def training_of(model: Any, problem: Problem) -> Training:
    env, masked = model.get_env(), takes(model.predict, "action_masks")
    if env is None:
        return Training(problem, [], [], [])
    (*around, vector), members = parts_of(env)
    singles, left_out = _single_wrappers(members[0], problem, masked) if members else ([], [])
    if vector_stepper(vector) == "SubprocVecEnv" and not vector.closed:
        with suppress(OSError, EOFError):
            names = wrapper_names(vector.env_method("__str__", indices=0)[0])
            left_out += [name for name in names if name not in {*MONITORS, "TimeLimit"}]
    vectors = []
    for wrapper in reversed(around):
        stepper = vector_stepper(wrapper)
        if stepper == "VecFrameStack" or (stepper == "VecNormalize" and wrapper.norm_obs):
            vectors.append(wrapper)
        elif stepper not in {*VECTOR_MONITORS, "VecNormalize", "VecTransposeImage"}:
            left_out.append(type(wrapper).__name__)
    return Training(problem, singles, vectors, left_out)
