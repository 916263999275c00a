"""`RecordRegret` for a Stable-Baselines3 `VecEnv`. It is apart so that torch loads only for one."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper

from ...core.arrays import Array
from ...core.checks import InputError
from .ledger import Recorder


class VecRegret(Recorder, VecEnvWrapper):
    def reset(self) -> Any:
        observations = self._ledger.tracker.watch(self.venv, "reset")
        self._ledger.restart()
        return observations

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise InputError(
            f"Setting {attr_name!r} could change the problem that RecordRegret measures against. "
            "Set it on the environment inside (`.venv`), and wrap that in a new RecordRegret."
        )

    def step_async(self, actions: Array) -> None:
        self._pending = self._ledger.places(), np.array(actions)
        self._ledger.tracker.watch(self.venv, "step_async", actions)

    def step_wait(self) -> Any:
        result = self._ledger.tracker.watch(self.venv, "step_wait")
        dones = np.asarray(result[2], dtype=bool)
        self._ledger.charge(*self._pending, dones, dones)
        return result
