"""Stable-Baselines3's zips and `VecNormalize` files, read without running code from them."""

import base64
import json
import zipfile
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from ...core.checks import InputError
from ...core.limits import reserve
from ...core.randomness import seeded_globally
from ...core.spaces import Space
from .pickles import Described, NeedsCode, describe, rebuild

# A zip does not name its algorithm, but these have a class of policy each. DDPG loads as TD3.
_BY_POLICY: tuple[Any, ...] = (DQN, SAC, TD3, QRDQN, TQC, CrossQ, ARS, MaskablePPO, RecurrentPPO)
# A2C shares its policies with these, which have a field each.
_BY_FIELD: dict[str, Any] = {"clip_range": PPO, "cg_damping": TRPO}

# The fields that decide how a model acts, and those that its diagnosis reads.
_ACTING = ("observation_space", "action_space", "use_sde", "sde_sample_freq", "exploration_rate")
_DIAGNOSED = ("gamma", "gae_lambda", "num_timesteps", "_last_obs", "_last_original_obs")
_OURS = ("exactgym_rewards", "exactgym_flattens")
_FOR_TRAINING = ("optimizer_class", "optimizer_kwargs", "device")  # among a policy's arguments
_SCALING = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _stock_classes() -> dict[str, type]:
    """Return the policies, feature extractors and activation functions that a zip may name."""
    policies = [each for kind in (*_BY_POLICY, A2C) for each in kind.policy_aliases.values()]
    extractors = FlattenExtractor, NatureCNN, CombinedExtractor
    activations = [getattr(torch.nn, name) for name in torch.nn.modules.activation.__all__]
    stock = (*policies, *extractors, *activations, torch.nn.Identity)
    return {_full_name(kind): kind for kind in stock}


def _read(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        reserve(3 * archive.getinfo(name).file_size, "the size of the model")
        return archive.read(name)


def _check_no_method_replaced(kind: type, fields: Iterable[str]) -> None:
    for name in fields:
        if callable(getattr(kind, name, None)):
            raise NeedsCode(f"its own {name}()")


def _described(entry: Any) -> Any:
    """Return an entry of a zip's `data`, which is JSON or else a pickle inside JSON."""
    if isinstance(entry, dict) and ":serialized:" in entry:
        return describe(base64.b64decode(entry[":serialized:"]))
    return entry


def _algorithm(policy: type, fields: Iterable[str]) -> Any:
    """Return the class of the algorithm that has this class of policy and these fields."""
    for kind in _BY_POLICY:
        if policy in kind.policy_aliases.values():
            return kind
    return next((kind for field, kind in _BY_FIELD.items() if field in fields), A2C)


def reshaped(space: Space, shape: Sequence[int]) -> Space:
    """Return a `Box` or a `MultiDiscrete` in another shape, and any other space as it is."""
    if isinstance(space, spaces.Box):
        low, high = space.low.reshape(shape), space.high.reshape(shape)
        return spaces.Box(low, high, dtype=space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.reshape(shape), space.dtype)
    return space


def take_shapes(model: Any, observed: Sequence[int], acted: Sequence[int]) -> None:
    """Have `model` take a `Box` of no axes, and give `MultiDiscrete` actions of several.

    SB3 builds neither, so the zips of our own training hold flat spaces, and these shapes apart.
    """
    model.exactgym_shapes = [list(observed), list(acted)]
    for each in (model, model.policy):
        each.observation_space = reshaped(each.observation_space, observed)
        each.action_space = reshaped(each.action_space, acted)
    if isinstance(model.observation_space, spaces.Box) and not observed:
        for module in list(model.policy.modules()):
            if isinstance(module, FlattenExtractor):
                layers: Any = torch.nn.Sequential(torch.nn.Unflatten(0, (-1, 1)), module.flatten)
                module.flatten = layers


def load_zip(path: Path) -> Any:
    """Return the model in a zip that `model.save` wrote, to act with but not to train on.

    It is built anew from stock classes. One that needs any other code is refused.
    """
    data, stock = json.loads(_read(path, "data")), _stock_classes()
    policy = rebuild(_described(data["policy_class"]), stock)
    kind = _algorithm(policy, data)
    _check_no_method_replaced(kind, data)
    arguments = _described(data["policy_kwargs"])
    arguments = arguments.items if isinstance(arguments, Described) else arguments
    arguments = {name: each for name, each in arguments.items() if name not in _FOR_TRAINING}

    model = kind(policy, None, device="cpu", _init_setup_model=False)
    for name in data.keys() & {*_ACTING, *_DIAGNOSED, *_OURS}:
        setattr(model, name, rebuild(_described(data[name])))
    model.policy_kwargs = rebuild(arguments, stock)
    model.n_envs, model.buffer_size, model.target_entropy = 1, 1, 0.0  # only training reads these
    with seeded_globally(0):  # so that the first weights take nothing from the caller's streams
        model._setup_model()
    load_weights(model, path, None)
    if "exactgym_shapes" in data:
        take_shapes(model, *data["exactgym_shapes"])
    return model


def load_weights(model: Any, path: Path, exploration_rate: float | None) -> None:
    """Give `model` the weights in such a zip."""
    weights = BytesIO(_read(path, "policy.pth"))
    model.policy.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    if exploration_rate is not None:
        model.exploration_rate = exploration_rate


def _fields_of(described: Any, kind: type) -> dict[str, Any]:
    if not isinstance(described, Described) or described.name != _full_name(kind):
        raise NeedsCode(getattr(described, "name", "another kind of object"))
    _check_no_method_replaced(kind, described.state)
    return dict(described.state)


def _restore_moments(running: Any, saved: Any) -> None:
    """Give a `RunningMeanStd`, or a dict of them, the means and variances that were saved."""
    if isinstance(running, dict):
        for key, each in running.items():
            _restore_moments(each, saved[key])
        return
    moments = rebuild(_fields_of(saved, RunningMeanStd))
    if (shape := np.shape(moments["mean"])) != running.mean.shape:
        raise InputError(f"they are of shape {shape}, and its observations {running.mean.shape}")
    running.mean, running.var, running.count = (moments[k] for k in ("mean", "var", "count"))


def _normalized(env: VecEnv, statistics: Path) -> VecNormalize:
    saved = _fields_of(describe(statistics.read_bytes()), VecNormalize)
    options = rebuild({name: saved[name] for name in _SCALING})
    scaled = VecNormalize(env, False, norm_obs_keys=rebuild(saved.get("norm_obs_keys")), **options)
    if scaled.norm_obs:
        _restore_moments(scaled.obs_rms, saved["obs_rms"])
    _restore_moments(scaled.ret_rms, saved["ret_rms"])
    return scaled


def under_saved_wrappers(env: VecEnv, statistics: Path | None, frames: int) -> VecEnv:
    """Return `env` under the `VecNormalize` saved at `statistics`, and then a frame stack."""
    if statistics is not None:
        try:
            env = _normalized(env, statistics)
        except Exception as error:  # a damaged pickle can raise anything
            raise InputError(
                f"{statistics} does not hold statistics for this game ({error}). Give the file "
                "that VecNormalize.save() wrote, and the settings that it was trained with. If it "
                "needs code that you trust, read it in Python with VecNormalize.load(path, envs), "
                "and pass that environment to exactgym.evaluate."
            ) from None
    return VecFrameStack(env, frames) if frames > 1 else env
