"""TorchRL's PPO on a short dice race. The three lines marked `glue` are all that exactgym asks.

pip install torchrl
python examples/torchrl_ppo.py
"""

import torch
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.envs import GymEnv
from torchrl.modules import OneHotCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import exactgym  # glue

GAME, TARGET, UPDATES = "exactgym/DiceRace-v0", 8, 15

torch.manual_seed(0)
torch.set_num_threads(1)
env = GymEnv(GAME, target=TARGET)  # glue
env.set_seed(0)
width, actions = env.observation_spec["observation"].shape[-1], env.action_spec.shape[-1]
logits = nn.Sequential(nn.Linear(width, 32), nn.Tanh(), nn.Linear(32, actions))
actor = ProbabilisticActor(
    TensorDictModule(logits, ["observation"], ["logits"]),
    in_keys=["logits"],
    distribution_class=OneHotCategorical,
    return_log_prob=True,
)
critic = ValueOperator(nn.Sequential(nn.Linear(width, 32), nn.Tanh(), nn.Linear(32, 1)))
advantage = GAE(gamma=1.0, lmbda=0.5, value_network=critic)
loss = ClipPPOLoss(actor, critic, normalize_advantage=True)
optimizer = torch.optim.Adam(loss.parameters(), lr=1e-2)

for update in range(UPDATES):
    with torch.no_grad():
        batch = advantage(env.rollout(500, actor, break_when_any_done=False))
    for _ in range(10):
        parts = loss(batch)
        optimizer.zero_grad()
        (parts["loss_objective"] + parts["loss_critic"] + parts["loss_entropy"]).backward()
        optimizer.step()
    result = exactgym.evaluate(GAME, logits, False, output="logits", target=TARGET)  # glue
    print(f"update {update} regret {result.regret:.5f}")
