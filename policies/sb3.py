"""Reading an SB3 network's own action distribution."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor

from ..core.checks import InputError
from ..core.jit import kernel
from ..exact.problem import Noisy, as_probabilities
from ..games.base import Array
from .functions import Reader
from .view import View

_PLAIN_LAYERS = (torch.nn.Linear, torch.nn.Tanh, torch.nn.ReLU, torch.nn.ELU, torch.nn.SiLU)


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


def is_stock_actor_critic(model: Any) -> bool:
    """Whether predict() is known to be the argmax of the actor's layers, in any mode."""
    network = getattr(model, "policy", model)
    return (
        type(network) is ActorCriticPolicy
        and type(model).predict in (BaseAlgorithm.predict, ActorCriticPolicy.predict)
        and not {"predict", "_predict", "get_distribution"} & {*vars(model), *vars(network)}
        and isinstance(network.action_space, spaces.Discrete)
        and isinstance(network.observation_space, spaces.Box)
        and len(network.observation_space.shape) == 1
        and type(network.pi_features_extractor) is FlattenExtractor
        and type(network.mlp_extractor) is MlpExtractor
        and all(type(layer) in _PLAIN_LAYERS for layer in network.mlp_extractor.policy_net)
    )


@kernel
def _clear_winners(logits: Array, actions: Array) -> None:
    """Each row's argmax; -1 where float32 probabilities might tie, or a logit is not finite."""
    for i in range(len(logits)):
        best, top, second, size = 0, -np.inf, -np.inf, 1.0
        for a in range(logits.shape[1]):
            x = logits[i, a]
            best, second, size = a if x > top else best, max(second, min(top, x)), size + abs(x)
            top = max(top, x)
        actions[i] = best if top - second > 1e-6 * size else -1


class LogitReader(Reader):
    """A stock PPO or A2C network's greedy actions, without the cost of its distribution."""

    def ask(self, observations: Array, **extra: Any) -> Any:
        network, actions = (
            getattr(self.policy, "policy", self.policy),
            np.empty(len(observations), np.int64),
        )
        with torch.no_grad():
            x = torch.from_numpy(observations.astype(np.float32)).to(
                network.action_net.weight.device
            )
            logits = network.action_net(network.mlp_extractor.forward_actor(x)).cpu()
            _clear_winners(logits.numpy(), actions)
            if len(close := np.flatnonzero(actions < 0)):
                if not np.isfinite(rest := logits.numpy()[close]).all():
                    raise InputError(
                        "This model gives NaN or infinite logits: its training diverged."
                    )
                near = torch.from_numpy(rest)  # rounded step for step as predict() does
                actions[close] = (
                    (near - near.logsumexp(-1, keepdim=True)).softmax(-1).argmax(-1).numpy()
                )
        return actions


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
