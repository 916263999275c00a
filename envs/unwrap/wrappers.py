"""What each wrapper does to a problem: nothing, something that can be followed exactly, or
something that cannot, for which it is refused by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import vector

from ...core.arrays import Array
from ...policies.view import refusal

LIBRARIES = ("gymnasium.", "stable_baselines3.", "sb3_contrib.", "exactgym.")
BOOKKEEPING = frozenset(
    {
        *("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Autoreset"),
        *("RecordVideo", "RenderCollection", "HumanRendering", "DictInfoToList"),
        *("Monitor", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
    }
)


def _stepper(wrapper: Any) -> str | None:
    """The name of the library class whose stepping `wrapper` uses; None if it has its own."""
    for kind in type(wrapper).__mro__:
        if {"step", "reset", "step_wait", "step_async"} & set(vars(kind)):
            return kind.__name__ if kind.__module__.startswith(LIBRARIES) else None
    return None


@contextmanager
def _frozen(wrapper: Any) -> Iterator[None]:
    """Keep running statistics as they are."""
    updating = getattr(wrapper, "update_running_mean", None)
    if isinstance(updating, bool):
        wrapper.update_running_mean = False
    try:
        yield
    finally:
        if isinstance(updating, bool):
            wrapper.update_running_mean = updating


def _still(wrapper: Any, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(value: Any) -> Any:
        with _frozen(wrapper):
            return method(value)

    return call


def _in_batches(method: Callable[[Array], Any], size: int) -> Callable[[Array], Array]:
    """A vector wrapper's method for any number of rows; it takes exactly `size` at a time."""

    def call(rows: Array) -> Array:
        padded = np.resize(rows, (-(-len(rows) // size) * size, *rows.shape[1:]))
        parts = [np.array(method(part)) for part in np.split(padded, len(padded) // size)]
        return np.concatenate(parts)[: len(rows)]

    return call


@dataclass
class Effects:
    """The sum of a stack of wrappers. Lists run from the outermost wrapper inwards."""

    horizon: int | None = None
    observation: list[Callable[[Any], Any]] = field(default_factory=list)  # one at a time
    observations: list[Callable[[Array], Array]] = field(default_factory=list)  # batches
    action: list[Callable[[Any], Any]] = field(default_factory=list)
    actions: list[Callable[[Array], Array]] = field(default_factory=list)
    rewards: list[Callable[[Array], Array]] = field(default_factory=list)
    mask: Callable[[], Any] | None = None
    normalized: bool = False
    names: list[str] = field(default_factory=list)

    def branch(self) -> "Effects":
        """A copy to which one environment of a vector can add its own wrappers."""
        lists: dict[str, Any] = {k: list(v) for k, v in vars(self).items() if isinstance(v, list)}
        return replace(self, **lists)

    def limit(self, steps: int | None) -> None:
        if steps is not None:
            self.horizon = steps if self.horizon is None else min(self.horizon, steps)

    def add(self, wrapper: Any) -> None:
        name, stepper = type(wrapper).__name__, _stepper(wrapper)
        if self.mask is None and isinstance(wrapper, gym.Wrapper):
            self.mask = getattr(wrapper, "action_masks", None)
        if stepper in BOOKKEEPING or stepper in ("Wrapper", "VectorWrapper"):
            return
        if stepper == "TimeLimit":
            self.limit(wrapper._max_episode_steps)
        elif stepper == "RewardWrapper":
            self.rewards.append(np.vectorize(wrapper.reward, otypes=[float]))
        elif stepper == "VectorRewardWrapper":
            self.rewards.append(_in_batches(wrapper.rewards, wrapper.num_envs))
        elif stepper == "NormalizeReward":
            self.rewards.append(lambda r: r / np.sqrt(wrapper.return_rms.var + wrapper.epsilon))
        elif stepper == "VecNormalize":
            self.rewards.append(wrapper.normalize_reward)
            if wrapper.norm_obs:
                self.observations.append(wrapper.normalize_obs)
                self.normalized = True
                self.names.append(name)
        else:
            self._add_transform(wrapper, name, stepper)

    def _add_transform(self, wrapper: Any, name: str, stepper: str | None) -> None:
        if stepper == "ObservationWrapper":
            self.observation.append(_still(wrapper, wrapper.observation))
        elif stepper == "ActionWrapper":
            self.action.append(wrapper.action)
        elif stepper == "VectorObservationWrapper" or (
            stepper == "NormalizeObservation" and isinstance(wrapper, vector.VectorWrapper)
        ):
            self.observations.append(
                _in_batches(_still(wrapper, wrapper.observations), wrapper.num_envs)
            )
        elif stepper == "VectorActionWrapper":
            self.actions.append(_in_batches(wrapper.actions, wrapper.num_envs))
        elif "Stack" in name:
            raise refusal(name, "shows past observations, which are not part of the state")
        else:
            raise refusal(name)
        self.names.append(name)
