"""What a wrapper with a `step` of its own does, as seen in play.

All that goes into it and comes out of it is compared with what the environment inside it takes and
gives. Rewards and infos are not compared.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from enum import Enum, auto
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence


class Effect(Enum):
    NONE = auto()  # on anything but rewards and infos
    ENDS = auto()  # it ends episodes by a rule of its own, and does no more
    CHANGES = auto()  # it changes observations or actions


class _Log:
    """The actions, observations and endings of one environment or SB3 vector, from now on."""

    def __init__(self, env: Any) -> None:
        self.entries: dict[str, list[Any]] = defaultdict(list)
        self._is_single = isinstance(env, gym.Env)
        for name in ("reset", "step") if self._is_single else ("reset", "step_async", "step_wait"):
            vars(env)[name] = partial(self._call, name, getattr(env, name))

    def _call(self, name: str, method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        if name in ("step", "step_async"):
            self.entries["actions"].append(np.ravel([*arguments, *named.values()][0]).tolist())
        result = method(*arguments, **named)
        if name != "step_async":
            is_alone = name == "reset" and not self._is_single
            self.entries["observations"].append(deepcopy(result if is_alone else result[0]))
        if name in ("step", "step_wait"):
            ended = result[2] or result[3] if self._is_single else result[2]
            self.entries["endings"].append(np.ravel(ended).tolist())
        return result


class Effects:
    """Watches throwaway copies of one wrapper, whose methods it replaces for good."""

    def __init__(self, copies: Sequence[Any]) -> None:
        self._logs, self._has_own_spaces = [], False
        for wrapper in copies:
            inner = wrapper.env if isinstance(wrapper, gym.Wrapper) else wrapper.venv
            self._logs.append((_Log(wrapper).entries, _Log(inner).entries))
            self._has_own_spaces |= wrapper.observation_space != inner.observation_space
            self._has_own_spaces |= wrapper.action_space != inner.action_space

    def _differ(self, name: str) -> bool:
        return not all(
            data_equivalence(outer[name], inner[name], exact=True) for outer, inner in self._logs
        )

    def seen(self) -> Effect:
        if self._has_own_spaces or self._differ("actions") or self._differ("observations"):
            return Effect.CHANGES
        return Effect.ENDS if self._differ("endings") else Effect.NONE
