"""The true error of two off-policy estimators, which see only data from random play."""

import gymnasium as gym
import numpy as np

import exactgym

EPISODES, DATASETS = 200, 100

env = gym.make("exactgym/DiceRace-v0", target=8)
target = exactgym.evaluate(env, "rule-of-thumb")

data = exactgym.collect(env, "random", EPISODES * DATASETS, seed=0)
data["ratio"] = target.probabilities[data.row, data.action] / data.probability
episodes = data.groupby("episode").agg(weight=("ratio", "prod"), earned=("reward", "sum"))
weight, earned = (episodes[name].to_numpy().reshape(DATASETS, -1) for name in episodes)

estimators = {
    "ordinary": (weight * earned).mean(axis=1),
    "weighted": (weight * earned).sum(axis=1) / weight.sum(axis=1).clip(min=1e-300),
}
print(f"true value {target.value:.4f}; {DATASETS} datasets of {EPISODES} episodes")
for name, estimates in estimators.items():
    errors = estimates - target.value
    print(f"{name}: bias {errors.mean():+.4f}, root mean square {np.sqrt(np.mean(errors**2)):.4f}")
