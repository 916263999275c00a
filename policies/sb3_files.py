"""Stable-Baselines3's zips."""

import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.save_util import json_to_data

from ..core.checks import InputError

# A zip does not name its algorithm, but these have a class of policy each. DDPG loads as TD3.
_BY_POLICY: tuple[Any, ...] = (sb3.DQN, sb3.SAC, sb3.TD3, sb3_contrib.QRDQN, sb3_contrib.TQC)
_BY_POLICY += (
    sb3_contrib.CrossQ,
    sb3_contrib.ARS,
    sb3_contrib.MaskablePPO,
    sb3_contrib.RecurrentPPO,
)
# The others have a field each, as do those whose policy is of a class that is all the user's own.
_BY_FIELD: dict[str, Any] = {
    "clip_range": sb3.PPO,
    "cg_damping": sb3_contrib.TRPO,
    "n_delta": sb3_contrib.ARS,
    "n_quantiles": sb3_contrib.QRDQN,
    "exploration_rate": sb3.DQN,
    "target_entropy": sb3.SAC,
    "policy_delay": sb3.TD3,
}
# What only training needs. Schedules may be pickled from a package that is not installed here.
_UNUSED: dict[str, Any] = {"buffer_size": 1, "n_envs": 1, "learning_rate": 1e-3, "clip_range": 0.2}
_UNUSED |= dict.fromkeys(("lr_schedule", "clip_range_vf", "replay_buffer_class"))
_UNUSED |= {"replay_buffer_kwargs": {}, "delta_std": 0.05, "delta_std_schedule": None}


def _algorithm(data: dict[str, Any]) -> Any:
    if any(kind.__module__.startswith("sbx.") for kind in data["policy_class"].__mro__):
        raise InputError("it is SBX's; load it in Python and pass it to exactgym.evaluate")
    for kind in _BY_POLICY:
        if issubclass(data["policy_class"], tuple(kind.policy_aliases.values())):
            return kind
    return next((kind for field, kind in _BY_FIELD.items() if field in data), sb3.A2C)


def load_zip(path: Path) -> Any:
    """The model in a zip that `model.save` wrote. It is unpickled."""
    with zipfile.ZipFile(path) as archive:
        kind = _algorithm(json_to_data(archive.read("data").decode(), _UNUSED))
    with path.open("rb") as file:
        return kind.load(file, device="cpu", custom_objects=_UNUSED)


def load_weights(model: Any, path: Path, exploration_rate: float | None) -> None:
    """Give `model` the weights in such a zip. Nothing is unpickled."""
    with zipfile.ZipFile(path) as archive:
        weights = BytesIO(archive.read("policy.pth"))
    model.policy.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    if exploration_rate is not None:
        model.exploration_rate = exploration_rate
