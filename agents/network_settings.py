"""The settings that each of Stable-Baselines3's algorithms takes, with a value of the right kind.

They are listed here so that a study can be checked without importing torch. A test holds the lists
to SB3's signatures.
"""

from typing import Any

ACTIVATIONS = {"relu": "ReLU", "tanh": "Tanh", "elu": "ELU", "silu": "SiLU"}  # in torch.nn

# Our own settings for networks, with values that change nothing. `settings.toml` explains them.
OWN: dict[str, Any] = {
    "steps": 0,
    "n_envs": 1,
    "random_starts": 0.0,
    "episode_steps": 0,
    "reward_scale": 1.0,
    "reward_shift": 0.0,
    "average": 0.0,
    "learning_rate_decay": 1.0,
    "ent_coef_decay": 1.0,
    "log_std_fall": 0.0,
    "noise": 0.0,
}
NETWORK = (
    *("net_arch", "critic_arch", "activation", "log_std_init", "ortho_init"),
    *("n_quantiles", "n_critics"),
)
# Those that still matter once a model is trained.
LASTING = (*NETWORK, "gamma", "gae_lambda", "use_sde", "reward_scale", "reward_shift")


def _kinds(numbers: str = "", whole: str = "", flags: str = "", auto: str = "") -> dict[str, Any]:
    listed = (numbers, 0.0), (whole, 0), (flags, False), (auto, "auto")
    return {name: example for names, example in listed for name in names.split()}


_ALL = _kinds(
    "learning_rate gamma random_starts reward_scale reward_shift average learning_rate_decay",
    "steps n_envs episode_steps n_steps",
) | {"net_arch": [], "activation": ""}
_ON_POLICY = _ALL | _kinds(
    "gae_lambda ent_coef ent_coef_decay vf_coef max_grad_norm",
    flags="normalize_advantage ortho_init",
)
_OFF_POLICY = _ALL | _kinds(
    "tau",
    "buffer_size learning_starts batch_size train_freq gradient_steps",
    "optimize_memory_usage",
)
_CLIPPED = _kinds("clip_range clip_range_vf target_kl", "batch_size n_epochs")
_GAUSSIAN = _kinds("log_std_init", "sde_sample_freq", "use_sde")
_DQN = _OFF_POLICY | _kinds(
    "exploration_fraction exploration_initial_eps exploration_final_eps max_grad_norm",
    "target_update_interval",
)
_A2C = _kinds("log_std_fall rms_prop_eps", flags="use_rms_prop")
_SAC = _kinds(
    "noise ent_coef_decay",
    "target_update_interval n_critics",
    "use_sde_at_warmup",
    "ent_coef target_entropy",
)
_TD3 = _kinds("noise target_policy_noise target_noise_clip", "policy_delay n_critics")

ACCEPTED: dict[str, dict[str, Any]] = {
    "ppo": _ON_POLICY | _CLIPPED | _GAUSSIAN | _kinds("log_std_fall"),
    "a2c": _ON_POLICY | _GAUSSIAN | _A2C,
    "maskable-ppo": _ON_POLICY | _CLIPPED,
    "dqn": _DQN,
    "qr-dqn": _DQN | _kinds(whole="n_quantiles"),
    "sac": _OFF_POLICY | _GAUSSIAN | _SAC | {"critic_arch": []},
    "td3": _OFF_POLICY | _TD3,
}
