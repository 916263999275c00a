"""The role of each wrapper, single or vector, known by the code that it really runs.

A wrapper has the role of a library class only if it steps and resets by that class's very methods,
with none replaced, extended or mixed in. All other code is `Role.OTHER`, and must be observed.
"""

import inspect
from enum import Enum, auto
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
from gymnasium import wrappers

from ...core.heap import names_in
from ...core.loaded import loaded

_LIBRARIES = ("gymnasium.", "stable_baselines3.", "sb3_contrib.", "exactgym.")
Class = TypeVar("Class", bound=type)


class Role(Enum):
    """What a wrapper's `step` and `reset` do."""

    PASSES = auto()  # steps and resets as it is told to, and keeps nothing
    COUNTS = auto()  # also keeps counts, which others may read
    RECORDS = auto()  # also writes, draws or checks, so it is left out of a capture
    LIMITS = auto()  # truncates episodes after a number of steps
    SCALES = auto()  # a running normaliser of rewards, which is seen through since its scale drifts
    REWARD = auto()  # changes rewards, through its `mapping_method`
    OBSERVATION = auto()  # changes observations, through its `mapping_method` if it has one
    ACTION = auto()  # changes actions, through its `mapping_method`
    OTHER = auto()


PASSIVE = (Role.PASSES, Role.COUNTS, Role.RECORDS)  # they change nothing but infos
CHANGING = (Role.OBSERVATION, Role.ACTION, Role.OTHER)  # they may change observations or actions


class _Kind(NamedTuple):
    role: Role
    mapping_method: str | None = None


def sb3(name: str) -> Any:
    """Return one of SB3's classes of vectors and their wrappers, as `loaded` does."""
    return loaded("stable_baselines3.common.vec_env", name)


def _sb3_monitor() -> Any:
    return loaded("stable_baselines3.common.monitor", "Monitor")


_KINDS: dict[type, _Kind] = {
    gym.Wrapper: _Kind(Role.PASSES),
    wrappers.OrderEnforcing: _Kind(Role.COUNTS),
    wrappers.RecordEpisodeStatistics: _Kind(Role.COUNTS),
    wrappers.Autoreset: _Kind(Role.COUNTS),
    wrappers.PassiveEnvChecker: _Kind(Role.RECORDS),
    wrappers.RecordVideo: _Kind(Role.RECORDS),
    wrappers.RenderCollection: _Kind(Role.RECORDS),
    wrappers.HumanRendering: _Kind(Role.RECORDS),
    wrappers.TimeLimit: _Kind(Role.LIMITS),
    wrappers.NormalizeReward: _Kind(Role.SCALES),
    gym.RewardWrapper: _Kind(Role.REWARD, "reward"),
    gym.ObservationWrapper: _Kind(Role.OBSERVATION, "observation"),
    gym.ActionWrapper: _Kind(Role.ACTION, "action"),
    gym.vector.VectorWrapper: _Kind(Role.PASSES),
    wrappers.vector.DictInfoToList: _Kind(Role.PASSES),
    wrappers.vector.RecordEpisodeStatistics: _Kind(Role.COUNTS),
    wrappers.vector.HumanRendering: _Kind(Role.RECORDS),
    # Gymnasium 1.2.0 lacks this one.
    loaded("gymnasium.wrappers.vector", "RecordVideo"): _Kind(Role.RECORDS),
    wrappers.vector.NormalizeReward: _Kind(Role.SCALES),
    gym.vector.VectorRewardWrapper: _Kind(Role.REWARD, "rewards"),
    gym.vector.VectorObservationWrapper: _Kind(Role.OBSERVATION, "observations"),
    wrappers.vector.VectorizeTransformObservation: _Kind(Role.OBSERVATION, "observations"),
    wrappers.vector.NormalizeObservation: _Kind(Role.OBSERVATION, "observations"),
    gym.vector.VectorActionWrapper: _Kind(Role.ACTION, "actions"),
}


def _sb3_kinds() -> dict[type, _Kind]:
    return {
        _sb3_monitor(): _Kind(Role.RECORDS),
        sb3("VecMonitor"): _Kind(Role.COUNTS),
        sb3("VecCheckNan"): _Kind(Role.RECORDS),
        sb3("VecVideoRecorder"): _Kind(Role.RECORDS),
        sb3("VecNormalize"): _Kind(Role.OBSERVATION, "normalize_obs"),
        sb3("VecExtractDictObs"): _Kind(Role.OBSERVATION),
        sb3("VecTransposeImage"): _Kind(Role.OBSERVATION, "transpose_observations"),
    }


def only_records(wrapper_class: Class) -> Class:
    """Declare that one of our own wrapper classes has `Role.RECORDS`."""
    _KINDS[wrapper_class] = _Kind(Role.RECORDS)
    return wrapper_class


def is_library_code(function: object) -> bool:
    """Return whether a function or a method was written in Gymnasium, SB3 or exactgym."""
    module = getattr(getattr(function, "__func__", function), "__globals__", {})
    return str(module.get("__name__")).startswith(_LIBRARIES)


def runs(method: object, function: object) -> bool:
    """Return whether `method` is that very function of a library, bound or not."""
    return getattr(method, "__func__", method) is function and is_library_code(function)


def is_vector(env: object) -> bool:
    """Return whether `env` is a vector of environments, in Gymnasium's manner or in SB3's."""
    return isinstance(env, gym.vector.VectorEnv) or hasattr(type(env), "step_wait")


def stepping_methods(env: object) -> tuple[str, ...]:
    """Return the names of the methods by which an environment or a wrapper is played."""
    is_async = hasattr(type(env), "step_wait")
    return ("reset", "step", "step_async", "step_wait") if is_async else ("reset", "step")


@lru_cache(256)
def _helpers(library: type, methods: tuple[str, ...]) -> frozenset[str]:
    """Return the names of the other methods of a class that `methods` may call, at any depth."""
    kind = _KINDS.get(library) or _sb3_kinds().get(library)
    found = list(methods)
    for method in found:
        for name in names_in(getattr(library, method).__code__):
            is_method = isinstance(inspect.getattr_static(library, name, None), FunctionType)
            if is_method and name not in found:
                found.append(name)
    return frozenset(found).difference(methods, [kind and kind.mapping_method])


def library_class(env: object) -> type | None:
    """Return the class as which an environment or a wrapper steps; None if any code is a user's.

    That is the first of its bases to define a stepping method. Every other such method must be one
    that this class inherits, since `super()` would reach one that was mixed in. The methods that
    those call must be the library's too, but for its `mapping_method`, which is observed.
    """
    names = stepping_methods(env)
    bases = [base for base in type(env).__mro__ if not vars(base).keys().isdisjoint(names)]
    if not bases or getattr(env, "__dict__", {}).keys() & names:
        return None
    methods = (vars(base)[name] for base in bases for name in names if name in vars(base))
    is_unmixed = all(base in bases[0].__mro__ for base in bases)
    if not (is_unmixed and all(map(is_library_code, methods))):
        return None
    helpers = (getattr(env, name) for name in _helpers(bases[0], names))
    return bases[0] if all(map(is_library_code, helpers)) else None


def _kind_of(wrapper: Any) -> _Kind:
    steps_as, other = library_class(wrapper), _Kind(Role.OTHER)
    if steps_as is wrappers.TimeLimit and "_max_episode_steps" not in vars(wrapper):
        return other
    if steps_as is sb3("VecNormalize") and not wrapper.norm_obs:
        return _Kind(Role.SCALES) if is_library_code(wrapper.normalize_obs) else other
    return other if steps_as is None else _KINDS.get(steps_as) or _sb3_kinds().get(steps_as, other)


def role_of(wrapper: object) -> Role:
    """Return the role of a wrapper of one environment or of a vector."""
    return _kind_of(wrapper).role


def mapping_method(wrapper: object) -> str | None:
    """Return the name of the method by which a wrapper maps observations, actions or rewards."""
    return _kind_of(wrapper).mapping_method


def is_monitor(wrapper: object) -> bool:
    """Return whether it steps as SB3's `Monitor`, whose `info["episode"]` others may read."""
    return library_class(wrapper) is _sb3_monitor()


def is_vec_normalize(wrapper: object) -> bool:
    """Return whether it steps as SB3's `VecNormalize`, which scales rewards in either role."""
    return library_class(wrapper) is sb3("VecNormalize")


def stacks_frames(wrapper: object) -> bool:
    """Return whether it steps as a library's frame stack, whose role is `OTHER`."""
    return library_class(wrapper) in (wrappers.FrameStackObservation, sb3("VecFrameStack"))


def is_lossless(wrapper: object) -> bool:
    """Return whether it is known to show all that the environment inside it shows, and no more."""
    return type(wrapper) in (
        wrappers.FrameStackObservation,
        wrappers.FlattenObservation,
        wrappers.NormalizeObservation,
        wrappers.ReshapeObservation,
        wrappers.RescaleObservation,
    ) or library_class(wrapper) in (
        wrappers.vector.NormalizeObservation,
        sb3("VecFrameStack"),
        sb3("VecNormalize"),
        sb3("VecTransposeImage"),
    )


def is_pettingzoo(env: object) -> bool:
    """Return whether it is a PettingZoo environment, AEC or Parallel."""
    return isinstance(env, (loaded("pettingzoo", "AECEnv"), loaded("pettingzoo", "ParallelEnv")))


def is_aec(env: object) -> bool:
    """Return whether a PettingZoo environment is stepped agent by agent."""
    return hasattr(type(env), "agent_iter")


def has_open_seats(env: object) -> bool:
    """Return whether it is a game of PettingZoo's or OpenSpiel's, where no seat is the agent's."""
    return is_pettingzoo(env) or isinstance(env, loaded("pyspiel", "Game"))
