"""Values of real code by trying every draw, in a way that shares nothing with the capture.

Environments are copied whole by pickling, and a uniform draw takes the middle of each quarter, so
thresholds must be quarters. The code under test may draw from `np_random`, `np.random` or `random`.
"""

import pickle
import random
from collections import defaultdict
from unittest import mock

import numpy as np

SMALLEST = 1e-14


class Undecided(BaseException):
    pass


class Scripted:
    """A generator whose outcomes are written down beforehand."""

    script = iter(())

    def pick(self, probs):
        i = next(Scripted.script, None)
        if i is None:
            raise Undecided(probs)
        return i

    def random(self):
        return (self.pick([0.25] * 4) + 0.5) / 4

    uniform = random

    def integers(self, low, high=None):
        low, high = (0, low) if high is None else (low, high)
        return low + self.pick([1 / (high - low)] * (high - low))

    def choice(self, items, p=None):
        return items[self.pick(p or [1 / len(items)] * len(items))]

    def binomial(self, n, p):
        return sum(self.pick([1 - p, p]) for _ in range(n))

    def shuffle(self, items):
        items[:] = [items.pop(self.integers(len(items))) for _ in range(len(items))]


def outcomes(saved, call):
    """(probability, the environment afterwards, what `call` gave) for each way that it can go."""
    waiting, draws = [((), 1.0)], Scripted()
    with (
        mock.patch.multiple(np.random, random=draws.random, randint=draws.integers),
        mock.patch.multiple(random, random=draws.random, choice=draws.choice),
    ):
        found = []
        for script, p in waiting:
            env, Scripted.script = pickle.loads(saved), iter(script)
            try:
                result = call(env)
            except Undecided as undecided:
                branches = enumerate(undecided.args[0])
                waiting += [((*script, i), p * q) for i, q in branches if p * q > SMALLEST]
            else:
                found.append((p, pickle.dumps(env), result))
    return found


def _key(observation):
    return pickle.dumps(np.asarray(observation, dtype=float).tolist())


def _starts(env):
    """By first observation: it, and the chance of each environment that shows it."""
    env = pickle.loads(pickle.dumps(env))
    env.unwrapped.np_random = Scripted()
    groups = {}
    for p, saved, (seen, _) in outcomes(pickle.dumps(env), lambda e: e.reset()):
        groups.setdefault(_key(seen), (seen, defaultdict(float)))[1][saved] += p
    return groups.values()


def _worth(envs, action, onward):
    total, groups = 0.0, {}
    for saved, weight in envs.items():
        for p, after, (seen, reward, *over, _) in outcomes(saved, lambda e: e.step(action)):
            total += weight * p * reward
            if not any(over):
                group = groups.setdefault((_key(seen), reward), (seen, defaultdict(float)))
                group[1][after] += weight * p
    return total + sum(onward(*group) for group in groups.values())


def policy_value(env, policy):
    """`policy` takes a batch of observations. Episodes must be short."""

    def value(seen, envs):
        return _worth(envs, int(policy(np.array([seen]))[0]), value)

    return sum(value(*start) for start in _starts(env))


def best_value(env):
    """That of the best agent which remembers observations and rewards."""

    def value(_, envs):
        return max(_worth(envs, action, value) for action in range(env.action_space.n))

    return sum(value(*start) for start in _starts(env))
