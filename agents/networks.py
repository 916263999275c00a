"""Reading an SB3 network's own action distribution."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from ..envs.policies import Reader
from ..envs.view import View
from ..exact.problem import Noisy, as_probabilities
from ..games.base import Array
from ..games.checks import InputError


@contextmanager
def resting(model: Any, gradients: bool = False) -> Iterator[Any]:
    """The model's network in evaluation mode, which is undone afterwards."""
    network = getattr(model, "policy", model)
    training = network.training
    network.set_training_mode(False)
    try:
        with torch.set_grad_enabled(gradients):
            yield network
    finally:
        network.set_training_mode(training)


def tensor(network: Any, observations: Array) -> torch.Tensor:
    return network.obs_to_tensor(observations.copy())[0]


def floats(values: torch.Tensor) -> Array:
    return values.detach().cpu().numpy().astype(np.float64)


def q_network(network: Any) -> Any:
    """The function from observations to action values of a DQN or QR-DQN, or None."""
    if hasattr(network, "quantile_net"):
        return lambda x: network.quantile_net(x).mean(dim=1)
    return getattr(network, "q_net", None)


def noisy_action(view: View, mean: Array, spread: Array, squashed: bool) -> Noisy:
    """PPO clips its Gaussian to the space; SAC squashes its own with tanh."""
    space = view.action_space
    assert isinstance(space, spaces.Box)
    low, high = float(space.low[0]), float(space.high[0])

    def action(rows: Array, z: Array) -> Array:
        drawn = mean[rows] + spread[rows] * z
        if squashed:
            drawn = low + (high - low) * (np.tanh(drawn) + 1) / 2
        drawn = drawn.clip(low, high)
        return drawn if view.act is None else view.act(rows, drawn)

    return Noisy(action)


class SampledReader(Reader):
    """A network as it acts under `predict(deterministic=False)`."""

    def __init__(self, policy: Any, view: View) -> None:
        super().__init__(policy, view)
        network = getattr(policy, "policy", policy)
        if getattr(getattr(network, "actor", network), "use_sde", False):
            raise InputError(
                "With use_sde one noise draw lasts for many steps, so the sampled policy is not a "
                "function of the state. Use deterministic=True."
            )

    def ask(self, observations: Array, **extra: Any) -> Any:
        with resting(self.policy) as network:
            if q_network(network) is not None:
                count, explore = (
                    len(self.view.problem.actions),
                    getattr(self.policy, "exploration_rate", 0.0),
                )
                greedy = as_probabilities(super().ask(observations), count)
                return (1 - explore) * greedy + explore / count
            if self.view.problem.actions:
                law = network.get_distribution(tensor(network, observations), **extra)
                return floats(law.distribution.probs)
        return super().ask(observations)  # TD3 adds noise only while it trains

    def __call__(self, state: Array) -> Array | Noisy:
        if self.view.problem.actions:
            return super().__call__(state)
        with resting(self.policy) as network:
            x = tensor(network, self.view.observe(state))
            if hasattr(network, "get_distribution"):
                normal = network.get_distribution(x).distribution
                mean, spread = normal.mean, normal.stddev
            elif hasattr(network.actor, "get_action_dist_params"):
                mean, log_spread, _ = network.actor.get_action_dist_params(x)
                spread = log_spread.exp()
            else:
                return super().__call__(state)
            return noisy_action(
                self.view, floats(mean)[:, 0], floats(spread)[:, 0], network.squash_output
            )
