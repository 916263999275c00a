"""Entry points that `roles.py` and `stack.py` are replacing."""

from typing import Any

import gymnasium as gym

from .roles import is_vector as is_vector
from .stack import VectorStack, library_stepper

MONITORS = {"VectorWrapper", "RecordEpisodeStatistics", "RecordVideo", "HumanRendering"}
MONITORS |= {"DictInfoToList", "VecMonitor", "VecCheckNan", "VecVideoRecorder"}
MONITORS |= {"VectorRegret", "VecRegret"}
SHOWING = {"VectorObservationWrapper", "VectorizeTransformObservation", "NormalizeObservation"}


def vector_stepper(env: Any) -> str | None:
    """`library_stepper` for a vector environment or wrapper, of Gymnasium's or of SB3's."""
    if isinstance(env, gym.vector.VectorEnv):
        return library_stepper(env)
    pays = ("normalize_reward",) * hasattr(type(env), "normalize_reward")  # in a `VecNormalize`
    return library_stepper(env, ("step", "step_async", "step_wait", "reset", *pays))


def parts_of(env: Any) -> tuple[list[Any], list[Any]]:
    stack = VectorStack(env)
    return stack.vectors, stack.members
