"""`RecordRegret` for a Stable-Baselines3 `VecEnv`. It is apart so that torch loads only for one."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper

from ...core.arrays import Array
from .regret_totals import Recorder


class VecRegret(Recorder, VecEnvWrapper):
    def reset(self) -> Any:
        given = self.unwrapped._options  # by `set_options`, for each environment
        return self._ledger.reset(next(filter(None, given), None))

    def step_async(self, actions: Array) -> None:
        self._pending = self._ledger.places(), np.array(actions)
        self._ledger.tracker.watch(self.venv, "step_async", actions)

    def step_wait(self) -> Any:
        result = self._ledger.tracker.watch(self.venv, "step_wait")
        dones = np.asarray(result[2], dtype=bool)
        self._ledger.charge(*self._pending, dones, dones)
        return result
