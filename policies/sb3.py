"""The one module that reads the insides of Stable-Baselines3's models, and of their zips.

A *model* is an algorithm such as `PPO`, or its `policy` alone; its *network* is that policy.
"""

import copy
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.common.vec_env import VecTransposeImage

from ..core.arrays import Array, as_probabilities
from ..core.checks import InputError
from ..core.jit import kernel
from ..core.spaces import all_actions
from ..exact.actions import BoxActions
from ..exact.box_problem import ContinuousPolicy
from .base import Critic, Parameters, PolicyAdapter
from .functions import PredictAdapter, recurrent
from .view import View

_PLAIN_LAYERS = (torch.nn.Linear, torch.nn.Tanh, torch.nn.ReLU, torch.nn.ELU, torch.nn.SiLU)


def is_model(thing: Any) -> bool:
    return isinstance(thing, BaseAlgorithm | BasePolicy)


def _network(model: Any) -> Any:
    return getattr(model, "policy", model)


def _floats(values: torch.Tensor) -> Array:
    return values.detach().cpu().numpy().astype(np.float64)


def _weighted(values: torch.Tensor, weights: Array) -> torch.Tensor:
    return (values.double() * torch.as_tensor(weights, device=values.device)).sum()


def _probs(law: Any) -> torch.Tensor:
    """By action number, from a distribution over `Discrete` or `MultiDiscrete` actions."""
    laws = getattr(law, "distributions", None) or law.distribution
    joint, *others = (each.probs for each in (laws if isinstance(laws, list) else [laws]))
    for probs in others:
        joint = (joint.double()[:, :, None] * probs.double()[:, None]).flatten(1)
    return joint


def _q_network(network: Any) -> Any:
    """The function from observations to action values of a DQN or QR-DQN, or None."""
    if hasattr(network, "quantile_net"):
        return lambda x: network.quantile_net(x).mean(dim=1)
    return getattr(network, "q_net", None)


def _was_normalized(model: Any) -> bool:
    """A saved model lacks VecNormalize's statistics, but its last observations give them away."""
    scaling = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    if scaling is not None:
        return bool(scaling.norm_obs)
    last, space = getattr(model, "_last_obs", None), getattr(model, "observation_space", None)
    if getattr(model, "_last_original_obs", None) is None or not isinstance(space, spaces.Box):
        return False
    return bool(((last < space.low) | (last > space.high)).any())


def check_usable(model: Any, view: View) -> None:
    if hasattr(_network(model), "lstm_actor"):
        raise recurrent()
    if _was_normalized(model) and not view.normalized:
        raise InputError(
            "This model was trained under VecNormalize, but here its observations would not be "
            "scaled. Evaluate it on that VecNormalize environment; as an opponent, wrap it in "
            "a function that calls normalize_obs first."
        )


def adapt(model: Any, view: View, deterministic: bool) -> PolicyAdapter:
    if getattr(model, "exactgym_flattens", False):  # our own training leaves this
        view = view.flattened()
    if deterministic and _is_stock_actor_critic(model):
        return _LogitAdapter(model, view)  # it checks the logits, which is quicker
    weights = (each.detach().cpu().numpy() for each in _network(model).parameters())
    if not all(np.isfinite(each).all() for each in weights):
        raise InputError("This model's weights hold NaN or infinity: its training diverged.")
    return (_GreedyAdapter if deterministic else _SampledAdapter)(model, view)


class _GreedyAdapter(PredictAdapter):
    repeatable = True
    _resting = False

    def __init__(self, model: Any, view: View) -> None:
        super().__init__(model, view)
        check_usable(model, view)
        self.network = _network(model)
        self.can_sample = not getattr(
            getattr(self.network, "actor", self.network), "use_sde", False
        )
        self.exploration_rate = getattr(model, "exploration_rate", None)
        # Small enough to stay in cache, one-hot observations included.
        self.batch_size = max(16, min(2048, 2**22 // spaces.flatdim(view.observation_space)))

    def fits(self, trained: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
        """SB3 turns images channels first, and its models turn what they are given to match."""
        if isinstance(trained, spaces.Dict) and isinstance(given, spaces.Dict):
            same_keys = trained.keys() == given.keys()
            return same_keys and all(self.fits(trained[key], given[key]) for key in given)
        is_turned = is_image_space(given) and not is_image_space_channels_first(given)  # type: ignore[arg-type]
        turned = VecTransposeImage.transpose_space(given) if is_turned else given  # type: ignore[arg-type]
        return super().fits(trained, given) or trained == turned

    @contextmanager
    def resting(self, gradients: bool = False) -> Iterator[Any]:
        """The network in evaluation mode, which is undone afterwards."""
        switches, training = not self._resting, self.network.training
        if switches:
            self.network.set_training_mode(False)
            self._resting = True
        try:
            with torch.set_grad_enabled(gradients):
                yield self.network
        finally:
            if switches:
                self._resting = False
                self.network.set_training_mode(training)

    def tensor(self, observations: Array) -> torch.Tensor:
        return self.network.obs_to_tensor(self.handed(observations))[0]

    def distribution(self, observations: Array, **masks: Any) -> Any:
        """An actor-critic's. Call it while `resting`."""
        return self.network.get_distribution(self.tensor(observations), **masks)

    def _estimate(self, function: Any, observations: Array) -> Array:
        with self.resting():
            parts = [function(self.tensor(seen)) for _, seen, _ in self.batches(observations)]
        return np.concatenate([_floats(part) for part in parts])

    def _q_at_greedy_action(self, x: torch.Tensor) -> torch.Tensor:
        return self.network.critic(x, self.network.actor._predict(x, True))[0]

    @property
    def critic(self) -> Critic | None:
        network = self.network
        state_values, action_values = getattr(network, "predict_values", None), _q_network(network)
        if hasattr(network, "critic"):
            action_values = self._q_at_greedy_action
        if not hasattr(self.source, "gamma") or not (state_values or action_values):
            return None
        return Critic(
            "V" if state_values else "Q",
            partial(self._estimate, state_values or action_values),
            float(self.source.gamma),
            *getattr(self.source, "exactgym_rewards", ()),  # our own training leaves these
        )

    @property
    def parameters(self) -> Parameters | None:
        return _ActorParameters(self) if hasattr(self.network, "get_distribution") else None

    def version(self) -> int:
        return sum(weights._version for weights in self.network.parameters())  # torch counts edits

    def frozen(self) -> PolicyAdapter:
        return adapt(copy.deepcopy(self.network), self.view, self.scored == "greedy")

    def zipped(self) -> bytes | None:
        if not isinstance(self.source, BaseAlgorithm):
            return None
        buffer = BytesIO()
        self.source.save(buffer)
        return buffer.getvalue()


def _is_stock_actor_critic(model: Any) -> bool:
    """Whether predict() is known to be the argmax of the actor's layers, in any mode."""
    network = _network(model)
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


class _LogitAdapter(_GreedyAdapter):
    """A stock PPO or A2C network's greedy actions, without the cost of its distribution."""

    def ask(self, observations: Array, **extra: Any) -> Any:
        network, actions = self.network, np.empty(len(observations), np.int64)
        x = torch.from_numpy(observations.astype(np.float32)).to(network.action_net.weight.device)
        with torch.no_grad():
            logits = network.action_net(network.mlp_extractor.forward_actor(x)).cpu()
        _clear_winners(logits.numpy(), actions)
        close = np.flatnonzero(actions < 0)
        if len(close):
            near = logits[close]
            if not torch.isfinite(near).all():
                raise InputError("This model gives NaN or infinite logits: its training diverged.")
            # Rounded step for step as predict() does.
            actions[close] = (
                (near - near.logsumexp(-1, keepdim=True)).softmax(-1).argmax(-1).numpy()
            )
        return actions


class _SampledAdapter(_GreedyAdapter):
    """A model as it acts under `predict(deterministic=False)`."""

    scored = "sampled"

    def __init__(self, model: Any, view: View) -> None:
        super().__init__(model, view)
        if not self.can_sample:
            raise InputError(
                "With use_sde one noise draw lasts for many steps, so the sampled policy is not a "
                "function of the state. Use deterministic=True."
            )

    def ask(self, observations: Array, **extra: Any) -> Any:
        space = self.view.problem.action_space
        if isinstance(space, BoxActions):
            return super().ask(observations)  # TD3 adds noise only while it trains
        with self.resting() as network:
            if _q_network(network) is None:
                return _floats(_probs(self.distribution(observations, **extra)))
            greedy = as_probabilities(super().ask(observations), space.n)
        epsilon = self.exploration_rate or 0.0
        return (1 - epsilon) * greedy + epsilon / space.n

    def _gaussian(self, observations: Array) -> tuple[Array, Array] | None:
        if (parameters := self.parameters) is not None:
            return parameters.gaussian(observations)
        with self.resting() as network:
            if not hasattr(network.actor, "get_action_dist_params"):
                return None
            mean, log_std, _ = network.actor.get_action_dist_params(self.tensor(observations))
            return _floats(mean), _floats(log_std.exp())

    def __call__(self, states: Array) -> Array | ContinuousPolicy:
        view, space = self.view, self.view.action_space
        gaussian = self._gaussian(view.observe(states)) if isinstance(space, spaces.Box) else None
        if gaussian is None:
            return super().__call__(states)
        assert isinstance(space, spaces.Box)
        (mean, std), low, high = gaussian, float(space.low[0]), float(space.high[0])

        def action(z: Array) -> Array:
            """PPO clips its Gaussian to the space; SAC squashes its own with tanh."""
            drawn = mean + std * z
            if self.network.squash_output:
                drawn = low + (high - low) * (np.tanh(drawn) + 1) / 2
            return view.own_actions(states, drawn.clip(low, high))

        return ContinuousPolicy(action)


class _ActorParameters:
    """The `Parameters` of an actor-critic, in the order of `model.policy.parameters()`."""

    def __init__(self, policy: _GreedyAdapter) -> None:
        self._policy, self._weights = policy, list(policy.network.parameters())
        self.gae_lambda: float | None = getattr(policy.source, "gae_lambda", None)

    def probabilities(self, observations: Array, masks: Array) -> Array:
        policy = self._policy
        ((_, seen, masked),) = policy.batches(observations, masks, len(observations))
        with policy.resting():
            return _floats(_probs(policy.distribution(seen, **masked)))

    def gaussian(self, observations: Array) -> tuple[Array, Array]:
        with self._policy.resting():
            normal = self._policy.distribution(observations).distribution
            return _floats(normal.mean), _floats(normal.stddev)

    def _gradient(
        self,
        objective: Callable[[Any, slice], torch.Tensor],
        batches: Iterable[tuple[slice, Array, dict[str, Any]]],
    ) -> Array:
        """Of the sum of objective(distribution, part). The network's `.grad` is left alone."""
        total = np.zeros(sum(weights.numel() for weights in self._weights))
        with self._policy.resting(gradients=True):
            for part, seen, masked in batches:
                scalar = objective(self._policy.distribution(seen, **masked), part)
                by_tensor = torch.autograd.grad(scalar, self._weights, materialize_grads=True)
                total += np.concatenate([_floats(each).ravel() for each in by_tensor])
        return total

    def probability_gradient(self, observations: Array, masks: Array, weights: Array) -> Array:
        def objective(law: Any, part: slice) -> torch.Tensor:
            return _weighted(_probs(law), weights[part])

        return self._gradient(objective, self._policy.batches(observations, masks))

    def gaussian_gradient(self, observations: Array, by_mean: Array, by_std: Array) -> Array:
        def objective(law: Any, part: slice) -> torch.Tensor:
            mean, std = law.distribution.mean[:, 0], law.distribution.stddev[:, 0]
            return _weighted(mean, by_mean[part]) + _weighted(std, by_std[part])

        return self._gradient(objective, self._policy.batches(observations))

    def log_prob_gradient(
        self, observations: Array, masks: Array, actions: Array, weights: Array
    ) -> Array:
        if isinstance(space := self._policy.view.action_space, spaces.MultiDiscrete):
            actions = all_actions(space)[actions]

        def objective(law: Any, part: slice) -> torch.Tensor:
            taken = torch.as_tensor(actions[part], device=self._policy.network.device)
            return _weighted(law.log_prob(taken), weights[part])

        return self._gradient(objective, self._policy.batches(observations, masks, 4096))

    def flatten(self, gradient: Any) -> Array:
        if isinstance(gradient, list | tuple) and len(gradient) == len(self._weights):
            parts = [
                torch.zeros_like(weights) if each is None else torch.as_tensor(each)
                for each, weights in zip(gradient, self._weights, strict=True)
            ]
            gradient = torch.cat([part.flatten() for part in parts])
        return _floats(torch.as_tensor(gradient))


# By the package that holds the policy's class; the zip does not name its algorithm.
_FAMILIES = {
    "dqn": "DQN",
    "qrdqn": "QRDQN",
    "sac": "SAC",
    "tqc": "TQC",
    "td3": "TD3",
    "maskable": "MaskablePPO",
}


def _algorithm(data: Mapping[str, Any]) -> str:
    parts = data["policy_class"]["__module__"].split(".")
    if "recurrent" in parts:
        return "RecurrentPPO"
    for part in parts:
        if part in _FAMILIES:
            return _FAMILIES[part]
    hints = {
        "clip_range": "PPO",
        "cg_damping": "TRPO",
        "n_quantiles": "QRDQN",
        "exploration_rate": "DQN",
    }
    hints |= {"target_entropy": "SAC", "policy_delay": "TD3"}
    return next((name for key, name in hints.items() if key in data), "A2C")


def load_zip(path: Path) -> Any:
    """The model in a zip that `model.save` wrote. It is unpickled."""
    import sb3_contrib

    with zipfile.ZipFile(path) as archive:
        name = _algorithm(json.loads(archive.read("data")))
    kind = getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)
    with path.open("rb") as file:
        return kind.load(file, device="cpu", custom_objects={"buffer_size": 1, "n_envs": 1})


def load_weights(model: Any, path: Path, exploration_rate: float | None) -> None:
    """Give `model` the weights in such a zip. Nothing is unpickled."""
    with zipfile.ZipFile(path) as archive:
        weights = BytesIO(archive.read("policy.pth"))
    model.policy.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    if exploration_rate is not None:
        model.exploration_rate = exploration_rate
