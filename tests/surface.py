"""The values and seeded episodes of the `-v0` ids, in the form that `fixtures/release-1` has."""

import hashlib

import gymnasium as gym
import numpy as np

import exactgym
from helpers import ROOT, batch, case, sb3_batch

FIXTURES = ROOT / "tests/fixtures"


def _digest(steps):
    """Rounded, so that the last bit of a logarithm on another processor does not count."""
    numbers = np.concatenate([np.ravel(part).astype(float) for step in steps for part in step])
    return hashlib.sha256((numbers.round(2) + 0.0).tobytes()).hexdigest()[:16]


def play_single(env):
    steps = [env.reset(seed=1)[:1]]
    for action in _actions(env.action_space, 1):
        steps.append(env.step(action[0])[:4])
        if any(steps[-1][2:]):
            steps.append(env.reset()[:1])
    return _digest(steps)


def play_native(envs):
    first, actions = envs.reset(seed=1)[:1], _actions(envs.single_action_space, envs.num_envs)
    return _digest([first, *(envs.step(each)[:4] for each in actions)])


def _play_sb3(envs):
    first, actions = [envs.reset()], _actions(envs.action_space, envs.num_envs)
    return _digest([first, *(envs.step(each)[:3] for each in actions)])


def _actions(space, count):
    pattern = np.arange(30 * count).reshape(30, count) ** 2 // 7
    if isinstance(space, gym.spaces.Box):
        return (pattern[..., None] % 8 / 8 - 1).astype(np.float32)
    return pattern % space.n


def seeded_episodes(name):
    return {
        "single": play_single(case(name)),
        "native": play_native(batch(name, 3, max_episode_steps=5)),
        "sb3": _play_sb3(sb3_batch(name, 3, seed=1, max_episode_steps=5, random_starts=0.3)),
    }


def values(name):
    results = {policy: exactgym.evaluate(case(name), policy) for policy in ("optimal", "random")}
    return {policy: result.value for policy, result in results.items()}
