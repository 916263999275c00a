"""An actor-critic in plain PyTorch, in one file as CleanRL would write it, scored exactly.

python examples/plain_torch_agent.py --steps 2000000
"""

import argparse

import gymnasium as gym
import torch
from torch import nn

import exactgym


def network(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2_000_000, help="samples to learn from")
    parser.add_argument("--num-envs", type=int, default=2048, help="games played at once")
    parser.add_argument("--target", type=int, default=20, help="the score that wins the race")
    parser.add_argument("--learning-rate", type=float, default=0.01, help="falls linearly to 0")
    parser.add_argument("--entropy", type=float, default=0.005, help="weight of the entropy bonus")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    torch.set_num_threads(1)
    envs = gym.make_vec("exactgym/DiceRace-v0", args.num_envs, target=args.target)
    observation, _ = envs.reset(seed=args.seed)
    width = observation.shape[1]
    actor, critic = network(width, envs.single_action_space.n), network(width, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()])

    updates = max(args.steps // args.num_envs, 1)
    playing = torch.ones(args.num_envs)  # 0 for the step that only resets a finished game
    for update in range(updates):
        if (
            update % max(updates // 10, 1) == 0
        ):  # the score is only printed: the agent never sees it
            print(
                f"{update * args.num_envs:>10,} steps  regret"
                f" {exactgym.evaluate(envs, actor, output='logits').regret:.5f}"
            )
        here = torch.as_tensor(observation)
        choice = torch.distributions.Categorical(logits=actor(here))
        action = choice.sample()
        observation, reward, terminated, _, _ = envs.step(action.numpy())

        goes_on = torch.as_tensor(~terminated).float()
        with torch.no_grad():
            ahead = goes_on * critic(torch.as_tensor(observation))[:, 0]
        advantage = torch.as_tensor(reward).float() + ahead - critic(here)[:, 0]
        gain = advantage.detach() * choice.log_prob(action) + args.entropy * choice.entropy()
        loss = (playing * (advantage**2 - gain)).mean()
        playing = goes_on

        optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - update / updates)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    result = exactgym.evaluate(envs, actor, output="logits")
    for mistake in result.mistakes(3):
        print(mistake)
    print(f"value {result.value:.5f} optimal {result.optimal:.5f} regret {result.regret:.5f}")


if __name__ == "__main__":
    main()
