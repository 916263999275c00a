"""An SB3 callback that scores the model exactly while it trains."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from ..core.checks import whole
from ..evaluation.api import evaluate


class ExactCallback(BaseCallback):
    """Logs `exact/value`, `exact/optimal` and `exact/regret`, and keeps them in `curve`.

    It only watches: it draws no random numbers and never changes the model.

    Args:
        env: where to score; by default the training environment, wrappers included.
        every: timesteps between scores. There is also one before training and one after it.
        deterministic: as for `evaluate`.
    """

    def __init__(
        self, env: Any = None, every: int = 10_000, deterministic: bool = True, verbose: int = 0
    ) -> None:
        super().__init__(verbose)
        self.curve: list[dict[str, float]] = []  # each has steps, value, optimal and regret
        self._env, self._every, self._deterministic = env, whole("every", every, 1), deterministic

    def _record(self) -> None:
        env = self.training_env if self._env is None else self._env
        result = evaluate(env, self.model, self._deterministic)
        point = {"value": result.value, "optimal": result.optimal, "regret": result.regret}
        for name, number in point.items():
            self.logger.record(f"exact/{name}", number)
        self.logger.dump(self.model.num_timesteps)
        if self.curve and self.curve[-1]["steps"] == self.model.num_timesteps:
            self.curve.pop()
        self.curve.append({"steps": self.model.num_timesteps, **point})
        if self.verbose:
            print(
                f"{self.model.num_timesteps:,} steps: value {result.value:.6f}, regret "
                f"{'at most ' * result.is_upper_bound}{result.regret:.6f}"
            )

    def _on_training_start(self) -> None:
        self._record()

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps // self._every > self.curve[-1]["steps"] // self._every:
            self._record()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._record()
