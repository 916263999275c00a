"""An actor-critic with generalised advantage estimation, in plain PyTorch, for a study to train.

exactgym run examples/gae_sweep.toml --out runs/gae-sweep
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn


def network(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


def train(
    make_vec: Callable[..., Any],
    steps: int,
    gae_lambda: float = 0.8,
    entropy_bonus: float = 0.01,
    learning_rate: float = 0.02,
    num_envs: int = 512,
    rollout: int = 8,
) -> Iterator[tuple[int, nn.Module, dict[str, Any]]]:
    envs = make_vec(num_envs)
    seen = torch.as_tensor(envs.reset()[0])
    actor, critic = network(seen.shape[1], envs.single_action_space.n), network(seen.shape[1], 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()])
    ended = torch.zeros(num_envs, dtype=torch.bool)
    updates = max(steps // (num_envs * rollout), 1)
    yield 0, actor, {}

    for update in range(1, updates + 1):
        batch = []
        for _ in range(rollout):
            with torch.no_grad():
                action = torch.multinomial(actor(seen).softmax(1), 1)[:, 0]
            after, reward, terminated, _, _ = envs.step(action.numpy())
            playing, ended = ~ended, torch.as_tensor(terminated)  # after an end, a step only resets
            batch.append((seen, action, torch.as_tensor(reward).float(), playing, ~ended))
            seen = torch.as_tensor(after)
        states, actions, rewards, playing, goes_on = map(torch.stack, zip(*batch, strict=True))

        values = critic(torch.cat([states, seen[None]]))[..., 0]
        advantages = rewards + goes_on * values[1:].detach() - values[:-1].detach()
        for t in reversed(range(rollout - 1)):
            advantages[t] += gae_lambda * goes_on[t] * advantages[t + 1]

        choice = torch.distributions.Categorical(logits=actor(states))
        entropy = choice.entropy()[playing].mean()
        value_loss = ((advantages + values[:-1].detach() - values[:-1]) ** 2)[playing].mean()
        gain = (advantages * choice.log_prob(actions))[playing].mean() + entropy_bonus * entropy
        optimizer.param_groups[0]["lr"] = learning_rate * (1 - (update - 1) / updates)
        optimizer.zero_grad()
        (value_loss - gain).backward()
        optimizer.step()

        if 20 * update // updates > 20 * (update - 1) // updates:
            metrics = {"value loss": value_loss, "entropy": entropy}
            yield update * num_envs * rollout, actor, metrics
