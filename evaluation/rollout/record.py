"""`RecordRegret`: the regret of whatever is playing an environment, with no access to it."""

from abc import ABC
from typing import Any

import gymnasium as gym
import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError
from .regret_totals import Recorder


class RecordRegret(Recorder, ABC):
    """Wraps a Gymnasium environment, a vector of them or an SB3 `VecEnv`, and changes nothing.

    An episode's regret is the discounted sum of V*(s) - Q*(s, a) over its steps. Its mean is the
    true regret of whatever chose the actions, exploration included.

    Args:
        env: as for `estimate`, but made already.
        discount: as for `solve`.
    """

    def __new__(cls, env: Any, *, discount: float | None = None) -> "RecordRegret":
        kind: Any = RegretWrapper if isinstance(env, gym.Env) else VectorRegret
        if hasattr(type(env), "step_wait") and not isinstance(env, gym.vector.VectorEnv):
            from .record_sb3 import VecRegret

            kind = VecRegret
        elif not isinstance(env, gym.Env | gym.vector.VectorEnv):
            raise InputError(
                f"env is {env!r}. Give a Gymnasium environment or vector environment, as gym.make "
                "and gym.make_vec give, or an SB3 VecEnv."
            )
        return RecordRegret.register(kind)(env, discount=discount)


class RegretWrapper(Recorder, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Stored `EnvSpec`s name it by this path."""

    def __init__(self, env: Any, *, discount: float | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, discount=discount)
        super().__init__(env, discount=discount)

    def reset(self, **arguments: Any) -> Any:
        return self._ledger.reset(arguments.get("options"), **arguments)

    def step(self, action: Any) -> Any:
        places = self._ledger.places()
        result = self._ledger.tracker.watch(self.env, "step", action)
        self._ledger.charge(places, action, *np.array(result[2:4], dtype=bool).reshape(2, 1))
        return result


class VectorRegret(Recorder, gym.vector.VectorWrapper):
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return self._ledger.reset(options, seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        ledger = self._ledger
        places = ledger.places()
        result = ledger.tracker.watch(self.env, "step", actions)
        ledger.charge(places, actions, result[2], result[3])
        return result

    @property
    def autoreset_mode(self) -> Any:
        return self.metadata["autoreset_mode"]

    def action_masks(self) -> Array:
        """Those of our native vector environment."""
        return self.env.action_masks()  # type: ignore[attr-defined]
