"""An SB3 callback that scores the model while it trains: exactly if it can, and else by playing."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from ..capture.training.as_trained import in_this_process
from ..core.checks import InputError, flag, whole
from ..evaluation.api import evaluate
from ..evaluation.result import Evaluation
from ..evaluation.rollout.estimate import Estimate, estimate
from ..evaluation.seats.api import exploitability
from ..policies.base import NotExact

SEED = 2**32  # of each estimate; SB3 trains with no seed this large


def _figures(result: Evaluation | Estimate) -> dict[str, float]:
    """Return the figures of one score, which are also its names in the log."""
    names = ["value", "optimal", "regret", *["regret_low"] * result.is_upper_bound]
    names += ["low", "high"] * isinstance(result, Estimate)
    return {name: getattr(result, name) for name in names}


def _in_words(figures: dict[str, float]) -> str:
    value, regret = f"value {figures['value']:.6f}", f"{figures['regret']:.6f}"
    if "regret_low" in figures:
        regret = f"{figures['regret_low']:.6f} to {regret}"
    if "low" not in figures:
        exploited = figures.get("exploitability")
        return f"{value}, regret {regret}" + (
            "" if exploited is None else f", exploitability {exploited:.6f}"
        )
    interval = f"95% interval {figures['low']:.6f} to {figures['high']:.6f}"
    return f"estimated {value} ({interval}), estimated regret {regret}"


class ExactCallback(BaseCallback):
    """A Stable-Baselines3 callback that logs exact scores while a model trains.

    It logs `exact/value`, `exact/optimal` and `exact/regret`. While the optimum is only known
    within a bracket, the regret lies between `exact/regret_low` and that.

    Where `evaluate` refuses, as for a recurrent model with too many histories, `estimate` is used.
    The same figures are then logged under `estimate/`, with the value's 95% interval as
    `estimate/low` and `estimate/high`.

    It only watches: it takes no random numbers from training, and changes neither the model nor
    its environment.

    Args:
        env: Where to score; by default the training environment, wrappers included. If both are
            under `VecNormalize`, its statistics are replaced by those of training.
        every: The timesteps between scores. There is also one before training and one after it.
        deterministic: As for `evaluate`.
        verbose: With 1, each score is also printed.
        episodes: How many are played for each estimate.
        exploitability: Whether to log `exact/exploitability` too, with the model in both seats of
            its constant-sum game. The agent `self-play` always has that.

    Attributes:
        curve: The scores so far. Each is a dict with `steps` and the figures that are logged. So
            only an estimate has `low` and `high`.
    """

    def __init__(
        self,
        env: Any = None,
        every: int = 10_000,
        deterministic: bool = True,
        verbose: int = 0,
        *,
        episodes: int = 1000,
        exploitability: bool = False,
    ) -> None:
        super().__init__(verbose)
        self.curve: list[dict[str, float]] = []
        self._env, self._every, self._deterministic = env, whole("every", every, 1), deterministic
        self._episodes = whole("episodes", episodes, 2, 10**8)
        self._exploits = flag("exploitability", exploitability)
        self._refused: object = None  # an environment that was too large, or could not be captured

    def _result(self, env: object, model: object) -> Evaluation | Estimate:
        if env is not self._refused:
            try:
                return evaluate(env, model, self._deterministic)
            except InputError as refusal:
                self._refused = None if isinstance(refusal, NotExact) else env
        env, greedy = in_this_process(env), self._deterministic
        return estimate(env, model, episodes=self._episodes, seed=SEED, deterministic=greedy)

    def _score(
        self, env: object, model: object, steps: int, plays_both_seats: bool = False
    ) -> dict[str, float]:
        env = env if self._env is None else self._env
        figures = _figures(self._result(env, model))
        if self._exploits or plays_both_seats:
            figures["exploitability"] = exploitability(env, model, self._deterministic)
        if self.curve and self.curve[-1]["steps"] == steps:
            self.curve.pop()
        self.curve.append({"steps": steps, **figures})
        if self.verbose:
            print(f"{steps:,} steps: {_in_words(figures)}")
        return figures

    def _is_due(self, steps: int) -> bool:
        return not self.curve or steps // self._every > self.curve[-1]["steps"] // self._every

    def _take_over_statistics(self) -> None:
        training = self.model.get_vec_normalize_env()
        apart = unwrap_vec_normalize(self._env) if isinstance(self._env, VecEnv) else None
        if training is not None and apart is not None and apart is not training:
            for name in vars(training).keys() & {"obs_rms", "ret_rms"}:
                setattr(apart, name, deepcopy(getattr(training, name)))

    def _record(self) -> None:
        self._take_over_statistics()
        env = vars(self.training_env).get("scored_on", self.training_env)  # `train` leaves this
        figures = self._score(env, self.model, self.model.num_timesteps)
        kind = "estimate" if "low" in figures else "exact"
        for name, number in figures.items():
            self.logger.record(f"{'exact' if name == 'exploitability' else kind}/{name}", number)
        self.logger.dump(self.model.num_timesteps)

    def _on_training_start(self) -> None:
        self._record()

    def _on_rollout_start(self) -> None:
        if self._is_due(self.model.num_timesteps):
            self._record()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._record()


def as_callbacks(given: Any) -> list[BaseCallback]:
    """Return a list of callbacks, from whatever SB3's `learn` takes."""
    listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for each in listed:
        if isinstance(each, type) or not (isinstance(each, BaseCallback) or callable(each)):
            raise InputError(
                f"callback is {each!r}. Give one of SB3's callbacks, such as ExactCallback(), a "
                "list of them, or a function of locals and globals."
            )
    return [each if isinstance(each, BaseCallback) else ConvertCallback(each) for each in listed]


def table_watcher(
    given: object, env: object, steps: int, plays_both_seats: bool
) -> tuple[int, Callable[[int, Any], None]]:
    """Return `learn`'s `points` and `watch`, to run callbacks for a tabular agent."""
    callbacks = [each for each in as_callbacks(given) if isinstance(each, ExactCallback)]
    if len(callbacks) < len(as_callbacks(given)):
        raise InputError("A tabular agent is not SB3's, so its only callback is ExactCallback.")

    def watch(taken: int, model: object) -> None:
        for callback in callbacks:
            if taken == 0 or taken >= steps or callback._is_due(taken):
                callback._score(env, model, taken, plays_both_seats)

    return max((-(-steps // each._every) for each in callbacks), default=1), watch
