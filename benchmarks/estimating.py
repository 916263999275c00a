"""How honest and how narrow `estimate` is, and what `RecordRegret` costs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from playing import ENVS, RACE, stepping

import exactgym
from measure import Work, row, versus

TRIALS, EPISODES = 1000, 1000


def _agents(env: Any) -> dict[str, Any]:
    """By row, the optimal policy with a share of random actions."""
    best, anything = (exactgym.evaluate(env, name).probabilities for name in ("optimal", "random"))
    shares = {"random": 1, "20% random": 0.2, "1% random": 0.01, "0.01% random": 1e-4}
    return {name: (1 - share) * best + share * anything for name, share in shares.items()}


def _judge(label: str, env: Any, agent: Any) -> None:
    truth = exactgym.evaluate(env, agent)
    trials = [exactgym.estimate(env, agent, episodes=EPISODES, seed=s) for s in range(TRIALS)]
    covered = np.mean([each.low <= truth.value <= each.high for each in trials])
    width = float(np.mean([each.high - each.low for each in trials]))
    plain = (2 * 1.96 * truth.return_std / width) ** 2  # episodes, for a normal interval as wide
    times = float(f"{plain / EPISODES:.3g}")
    row(label, f"{truth.regret:.2g}", f"{covered:.1%}", f"{width:.2g}", f"{times:,g}×")


def intervals() -> None:
    print()
    row("Agent", "True regret", "Coverage", "Mean width", "Episodes that plain sampling needs")
    row(*["---"] * 5)
    race = gym.make(RACE)
    for agent, steps in (("ppo", 3_000_000), ("q-learning", 30_000_000)):
        model = exactgym.train(race, agent, steps=steps)
        table = exactgym.evaluate(race, model).probabilities  # the same play, and quicker
        _judge(f"Dice race, {agent} after {steps // 10**6} million steps", race, table)
    games = {
        "Dice race": race,
        "Pig to 20": gym.make("exactgym/Pig-v0", target=20),
        "FrozenLake without its limit": exactgym.from_env("FrozenLake-v1").unwrapped,
    }
    for name, env in games.items():
        for label, agent in _agents(env).items():
            _judge(f"{name}, {label}", env, agent)
    print()


def _race_steps(wrap: Callable[[Any], Any] | None, target: int) -> Work:
    envs = gym.make_vec(RACE, ENVS, target=target, observation="scores")
    return stepping(envs if wrap is None else wrap(envs), 300)


def recording() -> None:
    ours, bare = partial(_race_steps, exactgym.RecordRegret), partial(_race_steps, None)
    work = "A million steps of the dice race under `RecordRegret`"
    versus(work, ours, [{"the same without it": bare}], [10, 100, 316])
