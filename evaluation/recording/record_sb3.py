"""`RecordRegret` for a Stable-Baselines3 `VecEnv`. It is apart so that torch loads only for one."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from ...capture.wrappers.roles import only_records
from ...core.actions import one_after_another
from ...core.arrays import Array
from .regret_log import Recorder


@only_records
class VecRegret(Recorder, VecEnvWrapper):
    """`RecordRegret` for an SB3 `VecEnv`."""

    def reset(self) -> VecEnvObs:
        given = self.unwrapped._options  # by `set_options`, for each environment
        return self._log.reset(next(filter(None, given), None))

    def step_async(self, actions: Array) -> None:
        kept = one_after_another(self.action_space, actions, is_batch=False)
        self._pending = self._log.positions(), kept
        self._log.tracker.call("step_async", actions)

    def step_wait(self) -> VecEnvStepReturn:
        result = self._log.tracker.call("step_wait")
        dones = np.asarray(result[2], dtype=bool)
        self._log.charge(*self._pending, dones, dones)
        return result
