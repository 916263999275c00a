"""Noticing that a policy reads the episode under way in an environment that it is not playing.

A study scores a policy in fresh copies of the game, while the agent's own environments stand still.
A policy that asks one of those for its state would be scored on stale answers. So every environment
that exists is made to report which of its fields a user's code reads. A field that only describes
the environment, or that sums up many episodes as running statistics do, may be read.
"""

import gc
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from types import FrameType
from typing import Any

import gymnasium as gym
from gymnasium.wrappers.vector import NormalizeObservation

from ...core.checks import InputError
from ...core.randomness import seeded_globally
from ...core.spaces import Env
from ...envs.simulators.base import watched_by
from ...envs.single import OVER_FIELD, SIMULATOR_FIELD, GameEnv
from ..random_play import random_play
from ..workers import pickled_whole
from ..wrappers.roles import is_vec_normalize, library_class, sb3

PLAYED_STEPS = 100
_WHOLE = "__reduce_ex__"  # what copying an object reads
_DESCRIPTIONS = {"env", "venv", "envs", "num_envs", "spec", "_cached_spec", "metadata", "_metadata"}
_DESCRIPTIONS |= {"class_attributes", "render_mode"}
# Code that reads an environment for whoever called it.
_LIBRARIES = {"cloudpickle", "gymnasium", "numpy", "sb3_contrib", "stable_baselines3", "torch"}
_LIBRARIES |= sys.stdlib_module_names
_OUR_ENVS = {"exactgym.envs.single", "exactgym.envs.vector", "exactgym.envs.sb3_vector"}

_reads: dict[int, set[str]] = {}  # by the id of each environment that is being watched
_taken_over: set[int] = set()  # those that a user's code has put in a state of its own choice


def _is_for_a_user(frame: FrameType | None) -> bool:
    """Return whether a user's code, and not ours, is the nearest caller outside the libraries."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module not in _OUR_ENVS and module.partition(".")[0] not in _LIBRARIES:
            return not module.startswith("exactgym.")
        if frame.f_code is GameEnv.state_of.__code__:  # its answer is the same in every state
            return False
        frame = frame.f_back
    return False


@cache
def _reporting(kind: Any) -> type:
    """Return a subclass whose instances note what users' code reads from them and writes."""

    def read(env: object, name: str) -> object:
        if name == "__class__":
            return kind
        if id(env) in _reads and id(env) not in _taken_over and _is_for_a_user(sys._getframe(1)):
            if name in ("reset", "set_state"):
                _taken_over.add(id(env))
            _reads[id(env)].add(name)
        return kind.__getattribute__(env, name)

    def write(env: object, name: str, value: object) -> None:
        if _is_for_a_user(sys._getframe(1)):
            _taken_over.add(id(env))
        kind.__setattr__(env, name, value)

    methods = {"__getattribute__": read, "__setattr__": write}
    return type(kind.__name__, (kind,), {"__slots__": (), "__module__": kind.__module__, **methods})


def _every_environment() -> list[object]:
    objects, bases = gc.get_objects(), {gym.Env, gym.vector.VectorEnv, sb3("VecEnv")}
    kinds = {kind for kind in set(map(type, objects)) if not bases.isdisjoint(kind.__mro__)}
    return [each for each in objects if type(each) in kinds]


def _values_in_play(env: Env, names: set[str]) -> list[dict[str, object]]:
    """Return those fields after each reset and step of seeded random play."""
    values = []
    with seeded_globally(0), watched_by(None):
        for result in random_play(env, PLAYED_STEPS):
            if isinstance(result, Exception):
                raise result
            values.append(deepcopy({name: vars(env)[name] for name in names}))
    return values


def _of_the_episode(env: object, names: set[str]) -> set[str]:
    """Return the fields that vary in play, and that the same play gives the same values again."""
    if not isinstance(env, gym.Env):
        is_normaliser = is_vec_normalize(env) or library_class(env) is NormalizeObservation
        return {name for name in names if name.startswith("old_") or not is_normaliser}
    if isinstance(env, GameEnv):
        return names & {SIMULATOR_FIELD, OVER_FIELD}
    try:
        twin = pickle.loads(pickled_whole(env))
        first, again = (_values_in_play(twin, names) for _ in range(2))
        own = {name: [pickle.dumps(each[name]) for each in again] for name in names}
    except Exception:  # then nothing shows that they stand still
        return names
    return {
        name
        for name in names
        if len(set(own[name])) > 1 and pickle.dumps(first[-1][name]) == own[name][-1]
    }


def _check(env: object, read: set[str]) -> None:
    """Refuse if any of the fields that were `read` belongs to the episode under way."""
    names = {name for name in read & vars(env).keys() - _DESCRIPTIONS if "_space" not in name}
    if _WHOLE in read or (names and (names := _of_the_episode(env, names))):
        what = "all" if _WHOLE in read else ", ".join(sorted(names))
        what = "the state" if isinstance(env, GameEnv) else what
        raise InputError(
            f"The policy, or a wrapper's function, reads {what} of the agent's own "
            f"{type(env).__name__}. That stands still while the policy is scored in other copies "
            "of the game, so its score would be wrong. Have it act on its observations, and take "
            "`action_masks` or `episode_start` as arguments if it needs them."
        )


@contextmanager
def refusing_live_reads() -> Iterator[None]:
    """Afterwards, refuse if a user's code has read an episode of any environment made before."""
    envs = _every_environment()
    kinds: list[Any] = [type(each) for each in envs]
    reads = {id(each): set[str]() for each in envs}
    _reads.update(reads)
    try:
        for env, kind in zip(envs, kinds, strict=True):
            object.__setattr__(env, "__class__", _reporting(kind))
        yield
    finally:
        for env, kind in zip(envs, kinds, strict=True):
            object.__setattr__(env, "__class__", kind)
        _reads.clear()
        _taken_over.clear()
    for env in envs:
        _check(env, reads[id(env)])
