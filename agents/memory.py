"""About how much memory an agent's settings ask for, so that too much is refused before training.

The figures count what grows with a setting, in bytes. A table of action values is left out, since
the game's own table is larger and has been allowed for.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from gymnasium import spaces

from ..core.limits import reserve
from ..core.spaces import action_sizes
from ..exact.problem import Problem

PER_ENVIRONMENT = 400
PER_ROUND = 100
PER_WEIGHT = 40  # with its gradient, Adam's moments, a target network, an average and a saved copy
PER_UNIT = 24  # of a layer, for each sample of a batch that is differentiated
_SIZES = {"critic_arch", "n_critics", "n_quantiles"}
# Stable-Baselines3's own defaults, where settings leave them.
_ON_POLICY = {"n_steps": 2048, "batch_size": 64, "net_arch": [64, 64], "n_critics": 1}
_DQN = {"batch_size": 32, "net_arch": [64, 64], "train_freq": 4, "n_critics": 0}
_ACTOR_CRITIC = {"batch_size": 256, "net_arch": [400, 300], "train_freq": 1, "n_critics": 2}


def _input_space(problem: Problem) -> spaces.Space[Any]:
    return problem.interface.flattened.observation_space


def bytes_per_sample(problem: Problem) -> int:
    """Of a replay buffer or a rollout: two observations, and the rest."""
    space = _input_space(problem)
    assert space.dtype is not None
    return 2 * math.prod(space.shape or ()) * space.dtype.itemsize + 60


def reserve_for_table(settings: Mapping[str, Any]) -> None:
    needs = {
        "n_envs": PER_ENVIRONMENT * min(settings["n_envs"], settings["steps"] // 200),
        "rounds": PER_ROUND * settings.get("rounds", 0),
    }
    _reserve(needs)


def reserve_for_network(
    algorithm: str, problem: Problem, given: Mapping[str, Any], one_hot: bool = False
) -> None:
    """Refuse settings that need more than the limit.

    Args:
        one_hot: whether a `Discrete` observation is spelt out, as in SB3's own loops.
    """
    is_on_policy = algorithm in ("ppo", "maskable-ppo", "a2c")
    usual = _ON_POLICY if is_on_policy else _DQN if "dqn" in algorithm else _ACTOR_CRITIC
    settings: dict[str, Any] = {"n_envs": 1, "steps": 0, **usual, **given}
    envs, space, actions = settings["n_envs"], _input_space(problem), problem.interface.action_space
    inputs, sample = spaces.flatdim(space), bytes_per_sample(problem)
    outputs = 1 if isinstance(actions, spaces.Box) else sum(action_sizes(actions))
    quantiles = settings.get("n_quantiles", 200) if algorithm == "qr-dqn" else 1

    actor = [inputs, *settings["net_arch"], outputs * quantiles]
    critic = [inputs, *settings.get("critic_arch", settings["net_arch"]), 1]
    weights, units = 0, quantiles**2
    for count, layers in ((1, actor), (settings["n_critics"], critic)):
        weights += count * sum(1000 + fan_in * fan_out for fan_in, fan_out in pairwise(layers))
        units += count * sum(layers[1:])
    is_looked_up = isinstance(space, spaces.Discrete) and not one_hot
    per_row = PER_UNIT * units + (0 if is_looked_up else 12 * inputs)

    sizes = " or ".join(["net_arch", *sorted(given.keys() & _SIZES)])
    needs = {
        "n_envs": envs * (PER_ENVIRONMENT + sample + 4 * sum(actor[is_looked_up:])),
        sizes: PER_WEIGHT * weights,
    }
    if algorithm == "a2c":  # its batch is the whole rollout
        needs["n_steps or n_envs"] = envs * given.get("n_steps", 5) * (sample + per_row)
    elif is_on_policy:
        rollout = envs * settings["n_steps"]
        needs["n_steps or n_envs"] = rollout * (sample + 4 * outputs + 4 * sum(critic[1:]))
        needs[f"batch_size or {sizes}"] = min(settings["batch_size"], rollout) * per_row
    else:
        needs["buffer_size"] = sample * given.get("buffer_size", min(settings["steps"], 10**6))
        needs["train_freq or n_envs"] = 100 * envs * settings["train_freq"]
        needs[f"batch_size or {sizes}"] = settings["batch_size"] * per_row
    _reserve(needs)


def _reserve(needs: Mapping[str, float]) -> None:
    """`needs` are by the settings that lower them."""
    reserve(sum(needs.values()), f"the agent's {max(needs, key=needs.__getitem__)}")
