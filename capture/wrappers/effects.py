"""The role of a wrapper with a `step` of its own, as observed in play.

All that goes into it and comes out of it is compared with what the environment inside it takes and
gives. Rewards and infos are not compared.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from .roles import Role
from .stack import inner_of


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


class RoleObserver:
    """An observer of throwaway copies of one wrapper, whose methods it replaces for good."""

    def __init__(self, copies: Sequence[Any]) -> None:
        self._logs, self._has_own_spaces = [], False
        for wrapper in copies:
            inner = inner_of(wrapper)
            self._logs.append((_Log(wrapper).entries, _Log(inner).entries))
            self._has_own_spaces |= wrapper.observation_space != inner.observation_space
            self._has_own_spaces |= wrapper.action_space != inner.action_space

    def _differ(self, name: str) -> bool:
        return not all(
            data_equivalence(outer[name], inner[name], exact=True) for outer, inner in self._logs
        )

    def role(self) -> Role:
        """Return the role that play has shown so far.

        It is `OTHER` if they changed observations or actions, else `LIMITS` if they ended episodes,
        and else `REWARD`.
        """
        if self._has_own_spaces or self._differ("actions") or self._differ("observations"):
            return Role.OTHER
        return Role.LIMITS if self._differ("endings") else Role.REWARD
