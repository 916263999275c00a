"""Which models our loops can train, and what they do in place of SB3's `learn`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .on_policy import OnPolicy
from .replay import Replay
from .stream import Stream

LEARNERS: dict[str, Any] = {
    "ppo": OnPolicy,
    "maskable-ppo": OnPolicy,
    "a2c": OnPolicy,
    "dqn": Replay,
    "qr-dqn": Replay,
}
_ONLY_IN_SB3 = ("use_sde", "clip_range_vf", "target_kl")


def can_train(algorithm: str, model: Any) -> bool:
    return (
        algorithm in LEARNERS
        and model.n_envs > 1
        and isinstance(model.action_space, spaces.Discrete | spaces.Box)
        and all(getattr(model, name, None) in (None, False) for name in _ONLY_IN_SB3)
        and not (LEARNERS[algorithm] is Replay and model.n_steps > 1)
    )


def learn(
    algorithm: str, model: Any, own: Mapping[str, Any], callbacks: list[Any], seed: int
) -> None:
    """Callbacks hear of each rollout, and not of each step. The model's buffer stays empty."""
    total, callback = model._setup_learn(own["steps"], callbacks)
    masked = algorithm == "maskable-ppo"
    stream = Stream(model.env._batch, own["reward_scale"], own["reward_shift"], masked)
    learner = LEARNERS[algorithm](model, stream, np.random.default_rng([seed, 1]))
    callback.on_training_start({}, {})
    while model.num_timesteps < total:
        callback.on_rollout_start()
        samples = learner.collect()
        model._update_current_progress_remaining(model.num_timesteps, total)
        learner.update(samples)
    callback.on_training_end()
    model._last_obs = model._last_episode_starts = None  # so that a later `learn` starts afresh
