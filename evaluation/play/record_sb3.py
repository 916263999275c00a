"""`RecordRegret` for a Stable-Baselines3 `VecEnv`. It is apart so that torch loads only for one."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper

from ...core.arrays import Array
from .ledger import Recorder


class VecRegret(Recorder, VecEnvWrapper):
    def reset(self) -> Any:
        with self._ledger.tracker.watching():
            observations = self.venv.reset()
        self._ledger.restart()
        return observations

    def step_async(self, actions: Array) -> None:
        self._pending = self._ledger.places(), np.array(actions)
        with self._ledger.tracker.watching():
            self.venv.step_async(actions)

    def step_wait(self) -> Any:
        with self._ledger.tracker.watching():
            result = self.venv.step_wait()
        self._ledger.charge(*self._pending, np.asarray(result[2], dtype=bool))
        return result
