"""What a moment of random play shows of a game that has no settings of its own."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from ..envs.simulators.table import TableSimulator
from ..exact.problem import TabularProblem

EPISODES, STEPS = 256, 64
_sizes: WeakKeyDictionary[TabularProblem, float] = WeakKeyDictionary()


def reward_size(problem: TabularProblem) -> float:
    """The largest reward met from the real start, as the nearest power of two, or 1.

    The seed is fixed, since the result is part of a run's settings. Masked actions are not taken.
    """
    if problem not in _sizes:
        simulator, rng, most = TableSimulator(problem, EPISODES), np.random.default_rng(0), 0.0
        simulator.seed(0)
        simulator.reset()
        ended = np.zeros(EPISODES, dtype=bool)
        for _ in range(STEPS):
            masks = simulator.masks()
            rewards, ended = simulator.step((masks * rng.random(masks.shape)).argmax(1), ended)
            most = max(most, float(np.abs(rewards).max()))
        _sizes[problem] = 2.0 ** round(math.log2(most)) if most else 1.0
    return _sizes[problem]
