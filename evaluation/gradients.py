"""The exact policy gradient, and a sampled estimate to hold against it.

    ∇J = Σ_s visits(s) · Σ_a ∇π(a | s) · Q^π(s, a)

J is the game's own payoff under the sampled policy. Visits and Q^π are exact; ∇π is torch's.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ..core.checks import InputError, probability
from ..envs.simulators.continuous import simulator_for
from ..exact.box_problem import PaceProblem
from ..exact.problem import Noisy
from ..games.base import Array
from ..policies.functions import Reader, is_network
from ..policies.sb3 import SampledReader, floats, resting, tensor
from ..policies.view import View
from .critics import shown_rewards


def has_gradient(model: Any) -> bool:
    return is_network(model) and hasattr(getattr(model, "policy", model), "get_distribution")


def _gradient(network: Any, parts: Iterable[torch.Tensor]) -> Array:
    """Of the sum of `parts`, flat. The network's own `.grad` is left alone."""
    weights = list(network.parameters())
    return sum(  # type: ignore[return-value]
        np.concatenate(
            [floats(g).ravel() for g in torch.autograd.grad(part, weights, materialize_grads=True)]
        )
        for part in parts
    )


def _weighted(values: torch.Tensor, weights: Array) -> torch.Tensor:
    return (values.double() * torch.as_tensor(weights, device=values.device)).sum()


def exact_gradient(view: View, model: Any) -> Array:
    if not has_gradient(model):
        raise InputError("Only PPO, MaskablePPO and A2C models have a policy gradient here.")
    problem, reader = view.problem, SampledReader(model, view)
    choices = reader(problem.states) if problem.finite else None
    play = problem.play(reader if choices is None else lambda state: choices)
    if not np.isfinite(play.visits).all():
        raise InputError(
            "This policy can play for ever, so its value has no gradient. Add a discount."
        )
    with resting(model, gradients=True) as network:
        if isinstance(problem, PaceProblem):
            assert isinstance(choices, Noisy)
            z, weight, wins = problem.quadrature(choices, problem.pieces(choices), 16)
            normal = network.get_distribution(
                tensor(network, view.observe(problem.states))
            ).distribution
            scale = play.visits / floats(normal.stddev)[:, 0]  # the score function of a Gaussian
            by_mean, by_spread = (scale * (weight * wins * x).sum(axis=1) for x in (z, z**2 - 1))
            return _gradient(
                network,
                [_weighted(normal.mean[:, 0], by_mean) + _weighted(normal.stddev[:, 0], by_spread)],
            )
        advantage = np.where(play.visits[:, None] > 0, play.q - play.values[:, None], 0)
        push = (
            (play.visits[:, None] * advantage)
            .reshape(problem.layers, -1, play.q.shape[1])
            .sum(axis=0)
        )
        return _gradient(
            network,
            (
                _weighted(
                    network.get_distribution(tensor(network, seen), **masks).distribution.probs,
                    push[k * reader.batch : (k + 1) * reader.batch],
                )
                for k, (seen, masks) in enumerate(reader.batches(problem.states))
            ),
        )


def sampled_gradient(
    view: View, model: Any, steps: int, gae_lambda: float | None, seed: int
) -> Array:
    """By generalised advantage estimation, from whole episodes and with its own random numbers."""
    problem, masked = view.problem, Reader(model, view).masked
    if (
        view.act is not None
        or problem.meaning is not None
        or problem.layers > 1
        or not hasattr(model, "gamma")
    ):
        raise InputError(
            "A gradient is only sampled for a whole model, without action wrappers or a time limit."
            " Pass your own estimate."
        )
    decay = model.gamma * probability(
        "gae_lambda", model.gae_lambda if gae_lambda is None else gae_lambda
    )
    length = problem.play(SampledReader(model, view)).length
    if not np.isfinite(length):
        raise InputError("Episodes never end under this policy, so whole ones cannot be sampled.")
    simulator, dice = (
        simulator_for(problem, max(1, round(steps / length))),
        np.random.default_rng(seed),
    )
    simulator.seed(int(dice.integers(2**63)))
    simulator.reset()
    pay, shift = shown_rewards(view, model)
    envs, trail = np.arange(simulator.count), []

    def law(network: Any, x: torch.Tensor, masks: Array) -> Any:
        return network.get_distribution(x, **({"action_masks": masks} if masked else {}))

    with resting(model) as network:
        while len(envs):
            x, masks = (
                tensor(network, view.observe(simulator.states(envs))),
                simulator.masks()[envs],
            )
            own = law(network, x, masks).distribution
            if problem.actions:
                drawn = (
                    dice.random((len(envs), 1)) > floats(own.probs).cumsum(axis=1)[:, :-1]
                ).sum(axis=1)
            else:
                drawn = floats(own.mean) + floats(own.stddev) * dice.standard_normal((len(envs), 1))
            actions = np.zeros((simulator.count, *drawn.shape[1:]), drawn.dtype)
            actions[envs] = drawn if problem.actions else drawn.clip(-1, 1)
            rewards, done = (each[envs] for each in simulator.step(actions))
            values = floats(network.predict_values(x))[:, 0]
            trail.append((x, masks, drawn, pay(rewards) + shift * done, values, done))
            envs = envs[~done]

    advantages, later, next_values = [], np.empty(0), np.empty(0)
    for *_, rewards, values, done in reversed(trail):
        advantage = rewards - values
        advantage[~done] += model.gamma * next_values + decay * later
        advantages.append(advantage)
        later, next_values = advantage, values
    x, masks = torch.cat([t[0] for t in trail]), np.concatenate([t[1] for t in trail])
    drawn, weights = np.concatenate([t[2] for t in trail]), np.concatenate(advantages[::-1])
    with resting(model, gradients=True) as network:
        parts = (
            _weighted(
                law(network, x[at], masks[at]).log_prob(
                    torch.as_tensor(drawn[at], device=x.device)
                ),
                weights[at],
            )
            for first in range(0, len(x), 4096)
            for at in [slice(first, first + 4096)]
        )
        return _gradient(network, parts) / simulator.count


def cosine(exact: Array, estimate: Any, model: Any) -> float:
    """NaN if either vector is 0."""
    if isinstance(estimate, list | tuple):
        weights = list(getattr(model, "policy", model).parameters())
        if len(estimate) == len(weights):
            parts = [
                torch.zeros_like(w) if g is None else g
                for g, w in zip(estimate, weights, strict=True)
            ]
            estimate = torch.cat([torch.as_tensor(part).flatten() for part in parts])
    vector = floats(torch.as_tensor(estimate))
    if vector.shape != exact.shape:
        raise InputError(
            f"The estimate has shape {vector.shape}, but the policy has {len(exact)} weights. Give "
            "one flat vector, or one gradient for each of model.policy.parameters()."
        )
    size = np.linalg.norm(exact) * np.linalg.norm(vector)
    return float(exact @ vector / size) if size else float("nan")
