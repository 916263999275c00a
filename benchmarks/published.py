"""Solving other people's environments as they are installed, and holding each to real play.

Each is tried in a process of its own. Random play and the solution's `predict` then play real
episodes, in a loop that shares no code with ours, and a value is wrong if it lies over
`STANDARD_ERRORS` from their mean return.
"""

import contextlib
import copy
import importlib
import math
import re
import time
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import exactgym
from measure import duration, header, in_a_process, row

LISTED: dict[str, list[str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
EPISODES, SECONDS, FEWEST = 20_000, 4.0, 100  # of real play, for each policy
LONGEST = 100_000  # steps, after which an episode is taken never to end
STANDARD_ERRORS = 4.5


def make(package: str, name: str) -> gym.Env:
    """Return an environment as its package's own README makes it."""
    module = importlib.import_module(package.replace("-", "_"))
    if package == "bsuite":
        from shimmy.bsuite_compatibility import BSuiteCompatibilityV0

        return BSuiteCompatibilityV0(module.load_from_id(name))
    if package == "bettermdptools":
        from bettermdptools.envs.blackjack_wrapper import BlackjackWrapper

        return BlackjackWrapper(gym.make("Blackjack-v1"))
    if package == "mo-gymnasium":
        from mo_gymnasium.wrappers import LinearReward

        env = module.make(name)
        count = env.unwrapped.reward_space.shape[0]
        return LinearReward(env, weight=np.arange(1, count + 1) / count)
    if package == "gym-classics":
        module.register("gymnasium")
    return gym.make(name)


def real_returns(env: gym.Env, act: Callable[[Any, Any], tuple[Any, Any]]) -> np.ndarray:
    returns, deadline = [], time.monotonic() + SECONDS
    env.reset(seed=1)
    fewest = FEWEST
    while len(returns) < fewest or (len(returns) < EPISODES and time.monotonic() < deadline):
        (observation, _), memory, total = env.reset(), None, 0.0
        for _ in range(LONGEST):
            action, memory = act(observation, memory)
            observation, reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        else:
            fewest = 2
        returns.append(total)
    return np.array(returns)


def held_to_play(value: float, returns: np.ndarray) -> tuple[str, bool]:
    """Return the two figures side by side, and whether they agree."""
    mean, spread = returns.mean(), returns.std(ddof=1) / math.sqrt(len(returns))
    # An event too rare to have been met can still move the value by about this much.
    unmet = 3 * max(np.abs(returns).max(), 1.0) / len(returns)
    agrees = abs(value - mean) <= STANDARD_ERRORS * spread + unmet
    return f"{value:.5g} ({mean:.4g} ± {2 * spread:.1g})", agrees


def trial(package: str, name: str) -> list[str]:
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(None):
        env = make(package, name)
    started = time.perf_counter()
    try:
        best = exactgym.solve(env)
        seconds = duration(time.perf_counter() - started)
        at_random = exactgym.evaluate(env, "random").value
    except exactgym.InputError as refusal:
        reason = re.split(r"[.:] |, so ", str(refusal))[0]
        return ["", duration(time.perf_counter() - started), "", "", f"Refused: {reason}"]

    def predict(observation: Any, memory: Any) -> tuple[Any, Any]:
        action, memory = best.predict(observation, memory)
        return action.item() if np.ndim(action) == 0 else action, memory

    sampler = copy.deepcopy(env.action_space)  # some environments seed theirs as they do themselves
    sampler.seed(2)
    random_play = held_to_play(at_random, real_returns(env, lambda *_: (sampler.sample(), None)))
    best_play = held_to_play(best.low, real_returns(env, predict))
    verdict = f"Bracket, up to {best.high:.5g}" if best.is_upper_bound else "Solved"
    verdict = verdict if random_play[1] and best_play[1] else "**Wrong**"
    return [f"{len(best.values):,}", seconds, random_play[0], best_play[0], verdict]


def published(options: Any) -> None:
    header("Package", "Environment", "States", "Time", "Random play", "The solution", "Result")
    for package, names in LISTED.items():
        for name in names:
            if not options.problems or {package, name} & set(options.problems):
                row(package, f"`{name}`", *in_a_process(trial, package, name))
